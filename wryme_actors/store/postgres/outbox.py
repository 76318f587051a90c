"""How signals reach the other nodes: as a row that commits with the changes that they tell of.

A row's id comes from a counter that stays locked until the commit. So ids are in the order of
committing and have no gaps, a reader's cursor is one number, and a gap proves that rows expired
unread. The lock costs little: NOTIFY, which is only the doorbell, takes a global one anyway.
"""

import json
import logging
from collections.abc import Sequence
from typing import Any

import attrs

from wryme_actors.history import events
from wryme_actors.history.entries import Entry, Usage
from wryme_actors.store import codec, signals
from wryme_actors.store.signals import Missed, Signal

log = logging.getLogger("wryme_actors")

CHANNEL = "wryme"
KEPT = 60.0  # seconds

POST = f"""
    WITH counted AS (UPDATE wryme SET posted = posted + 1 RETURNING posted)
    INSERT INTO signals SELECT posted, ?, clock_timestamp(), ? FROM counted
    RETURNING pg_notify('{CHANNEL}', writer::text)
"""
EXPIRE = """
    DELETE FROM signals WHERE id <= coalesce(
        (SELECT min(id) - 1 FROM signals WHERE at > now() - make_interval(secs => ?)),
        (SELECT posted FROM wryme)
    )
"""
_READ = """
    SELECT posted, id, CASE WHEN writer != ? THEN body END
    FROM wryme LEFT JOIN signals ON id > ? ORDER BY id
"""
_KINDS = {
    name: kind
    for name, kind in (vars(events) | vars(signals) | {"Usage": Usage}).items()
    if isinstance(kind, type) and attrs.has(kind)
}


@attrs.define
class Reader:
    writer: int
    cursor: int

    def question(self) -> tuple[str, Sequence[object]]:
        return _READ, (self.writer, self.cursor)

    def merge(self, rows: list[Any], own: list[Signal]) -> list[Signal]:
        """Every node's new signals in the order of committing, given our last transaction's."""
        posted, bodies = rows[0][0], [body for _, id, body in rows if id is not None]
        merged: list[Signal] = [] if len(bodies) == posted - self.cursor else [Missed()]
        self.cursor = posted
        for body in bodies:
            if body is None:
                merged, own = merged + own, []
            else:
                merged += _decode(body)
        return merged + own


def encode(sent: list[Signal]) -> str:
    # Not msgspec, because a window's name may hold a lone surrogate.
    return json.dumps(sent, default=_plain, separators=(",", ":"))


def _decode(body: str) -> list[Signal]:
    """This runs after a commit, where an exception would have the batch written again."""
    try:
        return json.loads(body, object_hook=_typed)  # type: ignore[no-any-return]
    except Exception as error:
        log.error("cannot read a node's signals (%s); is it another release?", type(error).__name__)
        return [Missed()]


def _plain(value: Any) -> dict[str, Any]:
    if isinstance(value, Entry):
        return {"Entry": codec.encode(value)}
    return {type(value).__name__: attrs.astuple(value, recurse=False)}


def _typed(plain: dict[str, Any]) -> object:
    [(name, values)] = plain.items()
    if name == "Entry":
        return codec.decode(values)
    kind = _KINDS[name]
    fields = dict(zip(attrs.fields_dict(kind), values, strict=True))
    if kind is events.Reply:
        fields["status"] = events.Status(fields["status"])
    return kind(**fields)
