"""What a wire protocol provides. Nothing outside its folder knows how it spells anything."""

import functools
import importlib
from collections.abc import Callable, Collection
from typing import Protocol

from msgspec import Struct, field

from wryme_actors.config.protocols import PROTOCOLS
from wryme_actors.history.replay import Line
from wryme_actors.wire import loose
from wryme_actors.wire.decoder import Decoder, Expected
from wryme_actors.wire.faults import Remedy
from wryme_actors.wire.loose import Json
from wryme_actors.wire.request import Request


class Encoder(Protocol):
    """One conversation as bytes. Each line is encoded once, however often it is sent.

    Where thinking is signed, `thoughts_left_out` counts what the latest body had to do without.
    """

    def add(self, line: Line) -> None: ...

    def body(self, request: Request) -> tuple[bytes, Expected]:
        """The request with all the lines so far, and what it implies for its response."""


class ModelPage(Struct, frozen=True):
    names: list[str]
    next_query: str | None = None  # It asks for the next page, if there is one.
    models: list[Json] = field(default_factory=list)  # This is all that the page says of each.


def model_page(listing: object, next_query: str | None = None) -> ModelPage:
    found = loose.tables(listing.get("data") if isinstance(listing, dict) else listing)
    names = [name for model in found if (name := loose.label(model.get("id")))]
    return ModelPage(names, next_query, found)


class WireProtocol(Struct, frozen=True, kw_only=True, eq=False):
    headers: Callable[[str], dict[str, str]]  # It is given the shop's key, which may be empty.
    encoder: Callable[[frozenset[Remedy]], Encoder]
    decoder: Callable[[Expected], Decoder]
    models: Callable[[object], ModelPage] = model_page  # It reads the answer to `GET /models`.
    can_enforce: Callable[[Json], bool] = lambda schema: True  # It is given a portable schema.
    sampling: Collection[str] = ()  # It can send these of the dials in `station.SAMPLING`.
    thinks_when_forced: bool = True  # A model may reason before a call that it is made to make.
    # It finds the response's `id` and `model` in the first event.
    heading: Callable[[Json], object] = lambda event: event
    # It reads the system prompt and our own tools back from a body, so that it can be rehearsed.
    preamble: Callable[[Json], tuple[str, list[Json]]] | None = None


@functools.cache
def protocol_named(name: str) -> WireProtocol:
    found: WireProtocol = importlib.import_module(PROTOCOLS[name].package).PROTOCOL
    return found
