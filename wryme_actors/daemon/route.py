"""What a route is. A function's signature says all that the server, client and document need.

Its first parameter is what the caller gets to work on: its `Access`, the `Window` that the query
names, the whole `Supervisor` (for a token with no prefix) or the `Tokens` (for the owner).
Positional parameters come from the query, keyword-only ones from the JSON body, and those in
`HEADERS` from a header. A parameter named `wait` makes the route a long poll.
"""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Generic, NewType, TypeVar

import attrs
import msgspec

from wryme_actors import Supervisor, Window
from wryme_actors.daemon import shapes
from wryme_actors.daemon.access import Access
from wryme_actors.daemon.grants import Right
from wryme_actors.daemon.tokens import Tokens

T = TypeVar("T", covariant=True)
Emit = Callable[[bytes], Awaitable[None]]
Metrics = NewType("Metrics", str)  # text for Prometheus, which is sent as it is
Exact = NewType("Exact", bytes)  # JSON that is sent byte for byte

HEADERS = {"idempotency_key": "Idempotency-Key", "last_event_id": "Last-Event-ID"}
SHORT_WAIT = 1  # seconds; a request that waits no longer than this does not count as a long poll

_SUBJECTS: dict[type, Callable[[Access], object]] = {
    Access: lambda access: access,
    Supervisor: lambda access: access.whole,
    Tokens: lambda access: access.tokens,
}


@attrs.frozen
class Stream:
    """An answer that is written piece by piece. Until the first piece, it may still fail."""

    run: Callable[[Emit], Awaitable[None]]


@attrs.frozen
class Route(Generic[T]):
    method: str
    path: str
    handler: Callable[..., Awaitable[T]]
    needs: Right | None  # None lets in any token
    subject: type  # of the handler's first parameter
    hints: dict[str, Any]  # each parameter's type, by its name
    defaults: dict[str, Any]
    parameters: dict[str, type[msgspec.Struct]]  # by place: "query", "header" and "body"
    returns: Any

    @property
    def media_type(self) -> str:
        others = {Stream: "text/event-stream", Metrics: "text/plain; version=0.0.4"}
        return others.get(self.returns, "application/json")

    async def run(self, access: Access, arguments: dict[str, Any]) -> T:
        others = dict(arguments)
        if self.subject is Window:
            return await self.handler(await access.existing(others.pop("window")), **others)
        return await self.handler(_SUBJECTS[self.subject](access), **others)

    def is_default(self, name: str, value: object) -> bool:
        default, given = self.defaults.get(name), tuple(value) if type(value) is list else value
        return type(given) is type(default) and given == default

    def admit(self, access: Access) -> None:
        """Refuse a caller that may not use this route, whatever its arguments."""
        if self.needs:
            access.require(self.needs)
        if self.subject is not Window:
            _SUBJECTS[self.subject](access)


def route(
    method: str, path: str, *, needs: Right | None
) -> Callable[[Callable[..., Awaitable[T]]], Route[T]]:
    def describe(handler: Callable[..., Awaitable[T]]) -> Route[T]:
        signature = inspect.signature(handler)
        subject, *given = signature.parameters.values()
        if subject.annotation is Window:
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
        defaults = {one.name: one.default for one in given}
        described = (hints, defaults, parameters, signature.return_annotation)
        return Route(method, path, handler, needs, subject.annotation, *described)

    return describe
