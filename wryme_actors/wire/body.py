"""Building a JSON body around a long list of items that are already encoded."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from wryme_actors.wire.loose import Json

_encode = msgspec.json.encode


class Items:
    """A conversation's items as JSON, each followed by a comma. Its length is in bytes."""

    def __init__(self) -> None:
        self._encoded = bytearray()

    def __len__(self) -> int:
        return len(self._encoded)

    def extend(self, items: Iterable[Json]) -> None:
        for item in items:
            self._encoded += _encode(item)
            self._encoded += b","

    def body(self, head: Json, key: str, first: list[Json], tail: Json, skip: int = 0) -> bytes:
        """The body with the items after `first`, less their first `skip` bytes."""
        before = [_encode(item) + b"," for item in first]
        return joined(head, key, [*before, memoryview(self._encoded)[skip:-1]], tail)


def joined(head: Json, key: str, items: Iterable[bytes | memoryview], tail: Json) -> bytes:
    """An object with `head`, then under `key` a list whose inside is `items`, and then `tail`.

    What varies belongs in the tail, so that the bytes before the items never change.
    """
    tail = merged({name: head[name] for name in tail if name in head}, tail)
    head = {name: value for name, value in head.items() if name not in tail}
    end = b"]," + _encode(tail)[1:] if tail else b"]}"
    return b"".join([_encode({**head, key: []})[:-2], *items, end])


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
