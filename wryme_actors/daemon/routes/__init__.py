"""The HTTP API. Each route's docstring is its description in the OpenAPI document.

A window is named in the query, since a path cannot hold every name: "", "..", "a/b".

To offer a new method of a handle, state it in `wryme_actors.api`, write a function with `@route`
in one of these modules, and call that route from the client. Validation, JSON and the OpenAPI
document all follow from the function's signature. `needs` is the right that a caller must have.
"""

from typing import Any

from wryme_actors.daemon import openapi
from wryme_actors.daemon.access import Access
from wryme_actors.daemon.route import Route, route
from wryme_actors.daemon.routes import (
    book,
    editing,
    feeds,
    overview,
    people,
    service,
    tokens,
    traces,
    turns,
    windows,
)
from wryme_actors.daemon.routes.parameters import PAGE

__all__ = [
    "PAGE",
    "ROUTES",
    "book",
    "editing",
    "feeds",
    "people",
    "service",
    "tokens",
    "traces",
    "turns",
    "windows",
]


@route("GET", "/openapi.json", needs=None)
async def document(access: Access) -> dict[str, Any]:
    """The OpenAPI document."""
    return openapi.document(ROUTES)


ROUTES: list[Route[Any]] = [
    value
    for module in (windows, turns, people, editing, traces, book, feeds, service, tokens, overview)
    for value in vars(module).values()
    if isinstance(value, Route)
] + [document]
