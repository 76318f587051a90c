"""The types of parameter that several routes share, with the bounds that the daemon checks."""

from typing import Annotated

from msgspec import Meta

from wryme_actors import Refused

PAGE = 1000  # the most items in one answer

Count = Annotated[int, Meta(ge=0)]
Number = Annotated[int, Meta(ge=1)]
Limit = Annotated[int, Meta(ge=0, le=PAGE)]
Seconds = Annotated[float, Meta(ge=0, le=3600)]
Key = Annotated[str, Meta(min_length=1)]


def one_key(in_body: str | int | None, in_header: str | None) -> str | int | None:
    if in_body is not None and in_header is not None:
        raise Refused("give either the Idempotency-Key header or a key in the body")
    return in_header or in_body
