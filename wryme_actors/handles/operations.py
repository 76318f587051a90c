"""`@operation`: a handle's method that the daemon serves too.

The method is the only place where an operation is written. Its route, its entry in the OpenAPI
document and the client's method all follow from its signature and its docstring, by these rules:

- A GET or a DELETE has its arguments in the query. Others have them in a JSON body.
- A `Turn` is sent as its number, a `Window` as its `WindowInfo`, and a `timedelta` in seconds.
- With a `limit` that may be None, the route gives a page, and the client reads on from `start`.
- An optional `key` may come in the header `Idempotency-Key`.
- `by` is the name of the caller's token, unless the caller gives another.
- `prefix` is narrowed to the token's. The names in `NAMES` must be within the token's prefix.
  An operation of the supervisor that has none of these needs a token with no prefix.
"""

from collections.abc import Callable, Collection
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct

F = TypeVar("F", bound=Callable[..., Any])

Right = Literal["read", "say", "approve", "administer"]
PAGE = 1000  # the most items in one answer
NAMES = ("window", "circle", "person", "account", "usage_as")

# The bounds in these types are for the daemon and its document. A handle checks its own input.
Count = Annotated[int, Meta(ge=0)]
Number = Annotated[int, Meta(ge=1)]
Limit = Annotated[int, Meta(ge=0, le=PAGE)]
Query = Annotated[str, Meta(max_length=200)]
# This only describes an id, so that both kinds of handle give the same error.
_ID_SCHEMA = {"minLength": 1, "maxLength": 256, "pattern": r"[^\s\x1c-\x1f\x85]"}
Person = Annotated[str, Meta(extra_json_schema=_ID_SCHEMA)]


class Operation(Struct, frozen=True):
    method: str
    path: str
    needs: Right
    in_query: Collection[str]
    id: str | None


def operation(
    method: str, path: str, *, needs: Right, in_query: Collection[str] = (), id: str | None = None
) -> Callable[[F], F]:
    """`needs` is the right that a token must have. `id` is its name in OpenAPI, if another."""

    def declare(function: F) -> F:
        vars(function)["operation"] = Operation(method, path, needs, in_query, id)
        return function

    return declare


def declared(handle: type) -> list[Callable[..., Any]]:
    """The methods of a class that are operations, in the order of their writing."""
    return [method for method in vars(handle).values() if hasattr(method, "operation")]
