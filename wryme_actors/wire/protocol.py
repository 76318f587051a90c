"""What a wire protocol provides. Nothing outside its folder knows how it spells anything."""

import functools
import importlib
from collections.abc import Callable
from typing import Protocol

import attrs

from wryme_actors.config.protocols import PROTOCOLS
from wryme_actors.history.replay import Line
from wryme_actors.wire import loose
from wryme_actors.wire.decoder import Decoder, Expected
from wryme_actors.wire.faults import Remedy
from wryme_actors.wire.loose import Json
from wryme_actors.wire.request import Request


class Encoder(Protocol):
    """One conversation as bytes. Each line is encoded once, however often it is sent."""

    def add(self, line: Line) -> None: ...

    def body(self, request: Request) -> tuple[bytes, Expected]:
        """The request with all the lines so far, and what it implies for its response."""


@attrs.frozen
class ModelPage:
    names: list[str]
    next_query: str | None = None  # It asks for the next page, if there is one.


def model_names(listing: object) -> list[str]:
    found = loose.tables(listing.get("data") if isinstance(listing, dict) else listing)
    return [name for model in found if (name := loose.label(model.get("id")))]


@attrs.frozen(kw_only=True, eq=False)
class WireProtocol:
    headers: Callable[[str], dict[str, str]]  # It is given the shop's key, which may be empty.
    encoder: Callable[[frozenset[Remedy]], Encoder]
    decoder: Callable[[Expected], Decoder]
    models: Callable[[object], ModelPage]  # It reads the answer to `GET /models`.
    can_enforce: Callable[[Json], bool] = lambda schema: True  # It is given a portable schema.


@functools.cache
def protocol_named(name: str) -> WireProtocol:
    found: WireProtocol = importlib.import_module(PROTOCOLS[name].package).PROTOCOL
    return found
