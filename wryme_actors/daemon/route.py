"""What a route is. A function's signature says all that the server, client and document need.

Its first parameter is the supervisor, or the window that the query names. Positional parameters
come from the query, keyword-only ones from the JSON body, and those in `HEADERS` from a header.
A parameter named `wait` makes the route a long poll.
"""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Generic, NewType, TypeVar

import attrs
import msgspec

from wryme_actors import Supervisor, Window, WindowGone
from wryme_actors.daemon import shapes

T = TypeVar("T", covariant=True)
Emit = Callable[[bytes], Awaitable[None]]
Metrics = NewType("Metrics", str)  # text for Prometheus, which is sent as it is

HEADERS = {"idempotency_key": "Idempotency-Key", "last_event_id": "Last-Event-ID"}
SHORT_WAIT = 1  # seconds; a request that waits no longer than this does not count as a long poll


@attrs.frozen
class Stream:
    """An answer that is written piece by piece. Until the first piece, it may still fail."""

    run: Callable[[Emit], Awaitable[None]]


@attrs.frozen
class Route(Generic[T]):
    method: str
    path: str
    handler: Callable[..., Awaitable[T]]
    on_window: bool
    hints: dict[str, Any]  # each parameter's type, by its name
    parameters: dict[str, type[msgspec.Struct]]  # by place: "query", "header" and "body"
    returns: Any

    @property
    def media_type(self) -> str:
        others = {Stream: "text/event-stream", Metrics: "text/plain; version=0.0.4"}
        return others.get(self.returns, "application/json")

    async def run(self, supervisor: Supervisor, arguments: dict[str, Any]) -> T:
        if not self.on_window:
            return await self.handler(supervisor, **arguments)
        others = dict(arguments)
        return await self.handler(await existing_window(supervisor, others.pop("window")), **others)


def route(method: str, path: str) -> Callable[[Callable[..., Awaitable[T]]], Route[T]]:
    def describe(handler: Callable[..., Awaitable[T]]) -> Route[T]:
        signature = inspect.signature(handler)
        subject, *given = signature.parameters.values()
        if on_window := subject.annotation is Window:
            given.insert(0, subject.replace(name="window", annotation=str))
        fields: dict[str, list[Any]] = {"query": [], "header": [], "body": []}
        for one in given:
            place = "body" if one.kind is one.KEYWORD_ONLY else "query"
            default = msgspec.NODEFAULT if one.default is one.empty else one.default
            field = (one.name, shapes.checked_type(one.annotation), default)
            fields["header" if one.name in HEADERS else place].append(field)
        parameters = {
            place: msgspec.defstruct(
                f"{handler.__name__}_{place}".title().replace("_", ""),
                found,
                kw_only=True,
                forbid_unknown_fields=True,
                rename=HEADERS,
            )
            for place, found in fields.items()
        }
        hints = {one.name: one.annotation for one in given}
        returns = signature.return_annotation
        return Route(method, path, handler, on_window, hints, parameters, returns)

    return describe


async def existing_window(supervisor: Supervisor, name: str) -> Window:
    if window := await supervisor.find(name):
        return window
    raise WindowGone(f"there is no window named {name!r}")
