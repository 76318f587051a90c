"""The types of parameter that several routes share, with the bounds that the daemon checks."""

from typing import Annotated

from msgspec import Meta

PAGE = 1000  # the most items in one answer

Count = Annotated[int, Meta(ge=0)]
Number = Annotated[int, Meta(ge=1)]
Limit = Annotated[int, Meta(ge=0, le=PAGE)]
Seconds = Annotated[float, Meta(ge=0, le=3600)]
Key = Annotated[str, Meta(min_length=1)]
