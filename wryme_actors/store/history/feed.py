"""The replies of turns that have ended, and how far each named feed has acknowledged them.

On a shared store, nodes commit in any order, so a turn's id cannot be a cursor: a lower one may yet
appear. There, turns get their `place` just before a feed first reads them, under a lock that ending
a turn never needs. With one writer, ids are in the order of committing, so a turn that has no place
stands at its id, and reading writes nothing.
"""

import json
from collections.abc import Sequence
from typing import Any

import msgspec

from wryme_actors.replies import Reply, Status, Usage
from wryme_actors.store import schema
from wryme_actors.store.engine import codec
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.engine.deferred import insertion, update
from wryme_actors.store.history import usage as spending
from wryme_actors.store.prefixes import has_prefix, of_its_window
from wryme_actors.store.row import Row, digest

_COLUMNS = ("turn", "status", "text", "error", "details", *spending.COLUMNS)
_HIDDEN = 0  # A turn with this place is before the start of every feed.
_WRITTEN, _READ = ", ".join(_COLUMNS), schema.readable("turns", _COLUMNS)
_SELECT = f"SELECT place, turns.id, {of_its_window('text_of(name_json)')}, {_READ} FROM turns"
_DETAILS = ("warnings", "citations", "files", "trigger", "data", "rating")
_ADVANCE = (
    "INSERT INTO feeds VALUES (?, ?) ON CONFLICT (digest) DO UPDATE SET place = excluded.place"
    " WHERE feeds.place < excluded.place"
)
_PUT = insertion(
    "turns",
    ("win", "place", *_COLUMNS),
    "ON CONFLICT (win, turn) DO UPDATE"
    " SET text = excluded.text, error = excluded.error, details = excluded.details",
)
_PLACE = update("turns", ["place"])
_LAST_PLACE = ""  # a row of `feeds` that no name's digest can be
_UNPLACED = 2**52  # A cursor of this plus a turn's id stands just past that turn, wherever it goes.


def add(
    tx: Tx,
    row: Row,
    status: Status,
    text: str,
    error: str | None,
    usage: Usage,
    *,
    hidden: bool = False,
    **details: Any,
) -> Reply:
    """End the latest turn. `details` are the reply's other fields."""
    cause = row.cause
    details |= {"trigger": cause.trigger, "data": cause.data}
    values = _values(row.turns, status, text, error, usage, details)
    place = _HIDDEN if hidden or not row.settings.feed else None
    id = tx.value(
        f"INSERT INTO turns (win, place, ended, seconds, {_WRITTEN})"
        f" VALUES (?, ?, ?, ?{', ?' * len(values)}) RETURNING id",
        *(row.id, place, tx.now, max(0, tx.now - row.began) if row.began else None),
        *_private(tx, values),
    )
    return _reply(id, row.name_json, *values)


def put(tx: Tx, row: Row, reply: Reply) -> None:
    """Rewrite a reply. If the window has none for that turn, add it where no feed finds it."""
    details = {name: getattr(reply, name) for name in _DETAILS}
    values = _values(reply.turn, reply.status, reply.text, reply.error, reply.usage, details)
    _put(tx, row, values)


def copy(tx: Tx, row: Row, source: int, turns: range) -> None:
    """Add some of another window's replies, where no feed finds them."""
    sql = f"SELECT {_READ} FROM turns WHERE win = ? AND turn >= ? AND turn < ? ORDER BY turn"
    for values in tx.run(sql, source, turns.start, turns.stop):
        _put(tx, row, values)


def _put(tx: Tx, row: Row, values: Sequence[Any]) -> None:
    tx.defer(_PUT, (row.id, _HIDDEN, *values), key=(row.id, values[0]))


def _private(tx: Tx, values: Sequence[Any]) -> list[Any]:
    named = zip(_COLUMNS, values, strict=True)
    return [tx.private(one) if name in schema.PRIVATE["turns"] else one for name, one in named]


def reply(tx: Tx, row: Row, turn: int) -> Reply:
    return _reply(*tx.run(f"{_SELECT} WHERE win = ? AND turn = ?", row.id, turn)[0][1:])


def of_window(
    tx: Tx, row: Row, first: int, after: int | None, most: int
) -> list[tuple[int, Reply]]:
    """A page of a window's replies, from turn `first` on."""
    sql = f"{_SELECT} WHERE win = ? AND turn > ? ORDER BY turn LIMIT ?"
    found = [_reply(*values[1:]) for values in tx.run(sql, row.id, after or first - 1, most)]
    return [(one.turn, one) for one in found]


def read(
    tx: Tx, name: str, after: int, most: int, settled: int = 0, prefix: str | None = None
) -> list[tuple[int, Reply]]:
    """Replies with their places, from past both `after` and what the feed has acknowledged.

    Turns that have no place yet follow, up to the id `settled`, in the order that they will get.
    """
    condition, *named = has_prefix(prefix)

    def select(where: str, *values: object) -> list[Any]:
        sql = f"{_SELECT} WHERE {of_its_window(condition)} AND {where} LIMIT ?"
        return tx.run(sql, *named, *values)

    last_read = 0
    if after > _UNPLACED:
        match tx.run("SELECT place FROM turns WHERE id = ?", after - _UNPLACED):
            case [(None,)]:
                last_read = after - _UNPLACED
            case found:  # If the turn was deleted, what is not acknowledged comes again.
                after = found[0][0] if found else 0
    after = max(after, acknowledged(tx, name))
    rows = select("place > ? ORDER BY place", after, most)
    if not tx.database.shared:
        where = "place IS NULL AND turns.id > ? ORDER BY turns.id"
        rows += [(row[1], *row[1:]) for row in select(where, after, most - len(rows))]
    elif settled:
        where = "place IS NULL AND turns.id > ? AND turns.id <= ? ORDER BY turns.id"
        unplaced = select(where, last_read, settled, most - len(rows))
        rows += [(_UNPLACED + row[1], *row[1:]) for row in unplaced]
    return [(place, _reply(*rest)) for place, *rest in rows]


def acknowledged(tx: Tx, name: str) -> int:
    return tx.value("SELECT place FROM feeds WHERE digest = ?", digest(name)) or 0


def advance(tx: Tx, name: str, place: int) -> None:
    tx.run(_ADVANCE, digest(name), place)


def last_place(tx: Tx) -> int:
    """No turn that a later read finds anew has a place up to this."""
    if tx.database.shared:
        return tx.value("SELECT place FROM feeds WHERE digest = ?", _LAST_PLACE) or 0
    return tx.value("SELECT max(id) FROM turns") or 0


def acknowledge(tx: Tx, name: str, id: int) -> None:
    if not 0 < id < 2**63:
        return
    if tx.database.shared:  # The reply may have come from `ask`, and so have no place yet.
        give_places(tx, tx.value("SELECT count(*) FROM turns WHERE place IS NULL AND id <= ?", id))
    if place := tx.value("SELECT coalesce(place, id) FROM turns WHERE id = ?", id):
        advance(tx, name, place)


def lacks_places(tx: Tx) -> bool:
    return bool(tx.run("SELECT 1 FROM turns WHERE place IS NULL LIMIT 1"))


def last_settled(tx: Tx) -> int:
    """On PostgreSQL, an id below which no more turns can commit, or 0 while one is being stored."""
    sql = (
        "SELECT max(id) FROM turns WHERE NOT EXISTS (SELECT FROM pg_locks"
        " WHERE relation = 'turns'::regclass AND mode = 'RowExclusiveLock')"
    )
    return tx.value(sql) or 0


def keep_places(tx: Tx) -> None:
    """Write down the places of a store that had one writer, and is now to be shared."""
    tx.run("UPDATE turns SET place = id WHERE place IS NULL")
    sql = "SELECT max(place) FROM (SELECT place FROM turns UNION ALL SELECT place FROM feeds) AS p"
    if last := tx.value(sql):
        tx.run(_ADVANCE, _LAST_PLACE, last)


def give_places(tx: Tx, most: int) -> None:
    unplaced = "SELECT id FROM turns WHERE place IS NULL ORDER BY id LIMIT ?"
    if not (most and tx.run(unplaced, 1)):
        return
    last = tx.value(
        "INSERT INTO feeds VALUES (?, 0)"
        " ON CONFLICT (digest) DO UPDATE SET place = feeds.place RETURNING place",
        _LAST_PLACE,
    )
    for (id,) in tx.run(unplaced, most):  # read again, now that the lock is ours
        tx.defer(_PLACE, (last := last + 1, id))
    tx.run(_ADVANCE, _LAST_PLACE, last)


def _values(
    turn: int, status: Status, text: str, error: str | None, usage: Usage, details: dict[str, Any]
) -> tuple[Any, ...]:
    """Most turns have no details, so they share one column."""
    given = {name: value for name, value in details.items() if value and value != "message"}
    return turn, status.value, text, error, codec.encode_fields(given), *spending.to_columns(usage)


def _reply(
    id: int, name: str, turn: int, status: str, text: str, error: Any, details: str, *tokens: int
) -> Reply:
    try:
        fields = {"status": Status(status), **codec.decode_fields(details, Reply)}
    except (ValueError, TypeError, msgspec.DecodeError):
        # It must not block other windows' replies.
        warning = f"this reply is corrupt, or from a later release; its status is {status!r}"
        known = next((one for one in Status if one == status), Status.FAILED)
        fields = {"status": known, "warnings": (warning,)}
    return Reply(
        id=id,
        window=json.loads(name),
        turn=turn,
        text=text,
        error=error,
        usage=spending.from_columns(*tokens),
        **fields,
    )
