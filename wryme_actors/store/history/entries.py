"""The table of entries. An entry that is added to a live window goes through `store.changes`.

A *lull* is a run of entries that holds nothing but quiet heartbeats and their omissions. A year of
those is long, so each such omission has the start of its lull in a column, and readers skip it.
"""

import bisect
from collections.abc import Iterator
from typing import TypeVar

from wryme_actors.history.entries import Entry, Message, Omission, Summary
from wryme_actors.history.standing import Numbered, Removals, standing
from wryme_actors.store.engine import codec
from wryme_actors.store.engine.database import Corrupt, Tx
from wryme_actors.store.engine.deferred import insertion
from wryme_actors.store.row import Row

R = TypeVar("R", Summary, Omission)

_PAGE = 64
_INSERT = insertion("entries", ("win", "position", "body", "revises", "lull"))


def insert(tx: Tx, row: Row, entry: Entry) -> None:
    insert_stored(tx, row, codec.encode(entry), revises(entry), lull(tx, row.id, row.length, entry))


def insert_stored(tx: Tx, row: Row, body: str, revises: int | None, lull: int | None) -> None:
    tx.defer(_INSERT, (row.id, row.length, body, revises, lull))
    row.add_entry(tx.now)


def lull(tx: Tx, win: int, position: int, entry: Entry) -> int | None:
    """The start of the lull that ends with this entry, if one does."""
    if not (isinstance(entry, Omission) and (entry.reason, entry.stop) == ("heartbeat", position)):
        return None
    revised = dict(
        tx.run(
            "SELECT position, lull FROM entries"
            " WHERE win = ? AND position >= ? AND position < ? AND revises IS NOT NULL",
            *(win, entry.start - 1, position),
        )
    )
    before: int | None = revised.pop(entry.start - 1, None)
    return None if revised else entry.start if before is None else before


def revises(entry: Entry) -> int | None:
    """A summary or an omission has its `start` in a column, by which an index finds it."""
    return entry.start if isinstance(entry, Summary | Omission) else None


def bodies(tx: Tx, win: int, start: int, stop: int) -> list[str]:
    """Entries as stored. Decoding them is left to the caller, outside the transaction."""
    if start >= stop:
        return []
    sql = "SELECT text_of(body) FROM entries WHERE win = ? AND position >= ? AND position < ?"
    return [body for (body,) in tx.run(sql + " ORDER BY position", win, start, stop)]


def decoded(tx: Tx, win: int, start: int, stop: int) -> list[Entry]:
    return [codec.decode(body) for body in bodies(tx, win, start, stop)]


def page(tx: Tx, row: Row, start: int, stop: int) -> list[str]:
    return bodies(tx, row.id, start, stop)


def length(tx: Tx, row: Row) -> int:
    return row.length


def at(tx: Tx, row: Row, position: int) -> Entry | None:
    found = decoded(tx, row.id, max(position, 0), min(position + 1, row.length))
    return found[0] if found else None


def revisions(tx: Tx, win: int, start: int = 0, below: int = 2**62) -> list[tuple[int, Entry]]:
    """The summaries and omissions from position `start` on that begin below `below`."""
    found = tx.run(
        "SELECT position, text_of(body) FROM entries"
        " WHERE win = ? AND position >= ? AND revises < ? ORDER BY position",
        *(win, start, below),
    )
    return [(position, codec.decode(body)) for position, body in found]


def of_kind(tx: Tx, win: int, kind: type[R], start: int) -> list[tuple[int, R]]:
    return [(at, entry) for at, entry in revisions(tx, win, start) if isinstance(entry, kind)]


def ever_said(tx: Tx, win: int, start: int, stop: int) -> list[Numbered]:
    """The entries in a range that stand, or that only a clear has taken from the model."""
    found = dict(enumerate(map(readable, bodies(tx, win, start, stop)), start))
    found |= revisions(tx, win, start, below=stop) if found else []
    clears = {at for at, e in found.items() if isinstance(e, Omission) and e.reason == "cleared"}
    return standing(one for one in found.items() if one[0] not in clears)


def readable(body: str) -> Entry:
    """Other windows read what is derived from this one, so a corrupt entry must not spoil that."""
    try:
        return codec.decode(body)
    except Corrupt as error:
        return Message(f"[{error}]")


def first_of_turn(tx: Tx, row: Row, turn: int) -> int:
    """The position of the first entry of that turn or a later one."""
    return bisect.bisect_left(
        range(row.length), turn, key=lambda position: getattr(at(tx, row, position), "turn", 0)
    )


def rest_of_turn(tx: Tx, row: Row, start: int, turn: int) -> list[Numbered]:
    return [*enumerate(decoded(tx, row.id, start, first_of_turn(tx, row, turn + 1)), start)]


def page_back(tx: Tx, row: Row, start: int, stop: int) -> list[tuple[int, int, str]]:
    """The last few entries of a range, the last first, and none from inside a lull.

    Each has its position, the position at which the next one back stops, and its stored form.
    """
    found = []
    for position, lull, body in tx.run(
        "SELECT position, lull, text_of(body) FROM entries"
        " WHERE win = ? AND position >= ? AND position < ? ORDER BY position DESC",
        *(row.id, max(start, stop - _PAGE), stop),
    ):
        if position < stop:
            stop = position if lull is None else lull
            found.append((position, stop, body))
    return found


def backwards(tx: Tx, row: Row) -> Iterator[tuple[int, str]]:
    """The entries as stored, with their positions, from the last to the first, less the lulls."""
    stop = row.length
    while some := page_back(tx, row, 0, stop):
        yield from ((position, body) for position, _, body in some)
        stop = some[-1][1]


def last_standing(tx: Tx, row: Row) -> Iterator[tuple[int, Entry]]:
    """The entries that no edit has removed, the last first, without omissions and summaries."""
    removals = Removals()
    for position, body in backwards(tx, row):
        if removals.covering(position) and "Omission" not in body:
            continue  # Decoding all that a long rewind covers would hold up other windows.
        entry = codec.decode(body)
        if removals.spare(position, entry) and not isinstance(entry, Summary):
            yield position, entry
        if removals.cleared:
            return


def overwrite(tx: Tx, row: Row, position: int, entry: Entry) -> None:
    """Only erasing may do this, and it must then append an omission that says so."""
    sql = "UPDATE entries SET body = ? WHERE win = ? AND position = ?"
    tx.run(sql, tx.private(codec.encode(entry)), row.id, position)
