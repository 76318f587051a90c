"""What a route is. A function's signature says all that the server, client and document need.

Its first parameter is the supervisor, or the window that the query names. Positional parameters
come from the query, keyword-only ones from the JSON body, and those in `HEADERS` from there.
"""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import attrs
import msgspec

from wryme_actors import Window, errors
from wryme_actors.daemon import shapes

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])
Emit = Callable[[bytes], Awaitable[None]]

HEADERS = {"idempotency_key": "Idempotency-Key", "last_event_id": "Last-Event-ID"}
STATUSES: dict[type[errors.WrymeError], int] = {
    errors.Refused: 400,
    errors.ConfigError: 400,
    errors.WindowGone: 404,
    errors.WindowBroken: 409,
    errors.StoreError: 503,
    errors.Stopped: 503,
}


@attrs.frozen
class Problem:
    """Why a request failed. `error` is the name of the library's exception."""

    error: str
    message: str

    @classmethod
    def of(cls, error: errors.WrymeError) -> "Problem":
        public = next(base for base in type(error).__mro__ if base.__module__ == errors.__name__)
        return cls(public.__name__, str(error))

    def exception(self) -> errors.WrymeError:
        return getattr(errors, self.error, errors.WrymeError)(self.message)


@attrs.frozen
class Stream:
    """An answer that is written piece by piece. Until the first piece, it may yet fail."""

    run: Callable[[Emit], Awaitable[None]]


@attrs.frozen
class Route:
    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    on_window: bool
    parameters: dict[str, type[msgspec.Struct]]  # by place: "query", "header" and "body"
    returns: Any

    @property
    def media_type(self) -> str:
        others = {Stream: "text/event-stream", str: "text/plain; version=0.0.4"}
        return others.get(self.returns, "application/json")


def route(method: str, path: str) -> Callable[[Handler], Route]:
    def describe(handler: Handler) -> Route:
        signature = inspect.signature(handler)
        subject, *rest = signature.parameters.values()
        on_window = subject.annotation is Window
        fields: dict[str, list[Any]] = {"query": [], "header": [], "body": []}
        if on_window:
            fields["query"].append(("window", str))
        for one in rest:
            place = "body" if one.kind is one.KEYWORD_ONLY else "query"
            default = msgspec.NODEFAULT if one.default is one.empty else one.default
            field = (one.name, shapes.mirror(one.annotation), default)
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
        return Route(method, path, handler, on_window, parameters, signature.return_annotation)

    return describe
