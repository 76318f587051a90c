"""All that a request is made from, besides the transcript."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

import attrs

from wryme_actors.config.limits import Limits
from wryme_actors.config.station import Station
from wryme_actors.history.entries import Origin
from wryme_actors.history.replay import Line
from wryme_actors.wire.decoder import Decoder, Expected
from wryme_actors.wire.faults import Remedy
from wryme_actors.wire.loose import Json


@attrs.frozen(kw_only=True)
class Request:
    origin: Origin
    station: Station
    turn: int = 0
    system: str = ""
    tools: Sequence[Json] = ()  # each with a name, a description and parameters
    schema: Json | None = None
    final: bool = False  # the model must answer without calling tools
    warm: bool = False
    remedies: frozenset[Remedy] = frozenset()


class Dialect(Protocol):
    """How one protocol spells a request. An instance encodes one conversation, in order."""

    path: ClassVar[str]
    items_key: ClassVar[str]

    def __init__(self, remedies: frozenset[Remedy]) -> None: ...

    def items(self, line: Line) -> list[Json]: ...

    def head(self, request: Request) -> tuple[Json, list[Json]]:
        """The fields that stay the same from request to request, and any items that go first."""

    def schema(self, schema: Json) -> Json:
        """The fields that ask for a structured answer."""

    def decoder(self, limits: Limits, expected: Expected) -> Decoder: ...


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}
