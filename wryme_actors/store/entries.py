"""A window's history: append-only, and counted for the budgets and the book as it grows."""

from collections.abc import Iterable

import attrs

from wryme_actors.book.pages import row_text
from wryme_actors.history import attachments
from wryme_actors.history.attachments import E
from wryme_actors.history.entries import Entry, Result, Step, Summary
from wryme_actors.history.events import Stored
from wryme_actors.store import blobs, codec, usage
from wryme_actors.store.database import Tx
from wryme_actors.store.row import Row


def append(tx: Tx, row: Row, entries: Iterable[Entry]) -> list[Entry]:
    """Store entries in the latest turn, and return them stamped, with references for images."""
    stamped = [attrs.evolve(_kept(tx, row, entry), turn=row.turns, at=tx.now) for entry in entries]
    for entry in stamped:
        tx.run("INSERT INTO entries VALUES (?, ?, ?)", row.id, row.length, codec.encode(entry))
        tx.announce(row, Stored(row.name, row.turns, row.length, entry))
        row.length += 1
        if isinstance(entry, Step | Summary):
            usage.count(tx, row, entry.usage)
        if isinstance(entry, Summary):
            row.start = entry.start
        if text := row_text(entry):
            row.unfiled_rows += 1
            row.quiet_rows += 1
            row.unfiled_bytes += len(text.encode())
    return stamped


def _kept(tx: Tx, row: Row, entry: Entry) -> Entry:
    """Store a result's images. Those of a message were stored when it entered the queue."""
    if isinstance(entry, Result) and attachments.of(entry):
        entry, urls = attachments.set_apart(entry)
        blobs.keep(tx, row.id, entry, urls)
    return entry


def bodies(tx: Tx, win: int, start: int, stop: int) -> list[str]:
    """Entries as stored. Decoding them is left to the caller, outside the transaction."""
    if start >= stop:
        return []
    sql = "SELECT body FROM entries WHERE win = ? AND position >= ? AND position < ?"
    return [body for (body,) in tx.run(sql + " ORDER BY position", win, start, stop)]


def page(tx: Tx, row: Row, start: int, stop: int) -> list[str]:
    return bodies(tx, row.id, start, stop)


def length(tx: Tx, row: Row) -> int:
    return row.length


def at(tx: Tx, row: Row, position: int) -> Entry | None:
    found = bodies(tx, row.id, max(position, 0), min(position + 1, row.length))
    return codec.decode(found[0]) if found else None


def of_kind(tx: Tx, row: Row, kind: type[E], start: int = 0) -> list[tuple[int, E]]:
    """The entries of one class with their positions, without decoding all the others."""
    sql = "SELECT position, body FROM entries WHERE win = ? AND position >= ? AND body LIKE ?"
    likely = tx.run(f"{sql} ORDER BY position", row.id, start, f'%"kind":"{kind.__name__}"%')
    decoded = ((position, codec.decode(body)) for position, body in likely)
    return [(position, entry) for position, entry in decoded if isinstance(entry, kind)]
