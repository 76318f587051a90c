"""Building a JSON body around a long list of items that are already encoded."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec

from wryme_actors.wire.loose import Json

_encode = msgspec.json.encode


class Growth(NamedTuple):
    """A body is known to begin with so many bytes of an `earlier` one."""

    earlier: bytes
    same: int


NO_GROWTH = Growth(b"", 0)


class Items:
    """A conversation's items as JSON, each followed by a comma. Its length is in bytes."""

    def __init__(self) -> None:
        self._encoded = bytearray()
        self.growth = NO_GROWTH  # This is about the latest body.
        self._last: tuple[object, Growth] = None, NO_GROWTH

    def __len__(self) -> int:
        return len(self._encoded)

    def extend(self, items: Iterable[Json]) -> None:
        for item in items:
            self._encoded += _encode(item)
            self._encoded += b","

    def body(self, head: Json, key: str, first: list[Json], tail: Json, skip: int = 0) -> bytes:
        """The body with the items after `first`, less their first `skip` bytes."""
        opening, end = _frame(head, key, tail)
        opening += b"".join(_encode(item) + b"," for item in first)
        body = b"".join([opening, memoryview(self._encoded)[skip:-1], end])
        self.growth = self._last[1] if self._last[0] == (opening, skip) else NO_GROWTH
        self._last = (opening, skip), Growth(body, len(body) - len(end))
        return body


def joined(head: Json, key: str, items: Iterable[bytes | memoryview], tail: Json) -> bytes:
    """An object with `head`, then under `key` a list whose inside is `items`, and then `tail`.

    What varies belongs in the tail, so that the bytes before the items never change.
    """
    opening, end = _frame(head, key, tail)
    return b"".join([opening, *items, end])


def _frame(head: Json, key: str, tail: Json) -> tuple[bytes, bytes]:
    tail = merged({name: head[name] for name in tail if name in head}, tail)
    head = {name: value for name, value in head.items() if name not in tail}
    end = b"]," + _encode(tail)[1:] if tail else b"]}"
    return _encode({**head, key: []})[:-2], end


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def merged(fields: Json, more: Mapping[str, object]) -> Json:
    """`more` wins, but it adds to a table or a list, such as `reasoning` or `include`."""
    found = dict(fields)
    for key, value in more.items():
        match found.get(key), value:
            case dict() as ours, dict():
                found[key] = ours | value
            case list() as ours, list():
                found[key] = ours + [item for item in value if item not in ours]
            case _:
                found[key] = value
    return found
