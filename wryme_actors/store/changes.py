"""Every change to a window's history, and the one seam through which derived data follows it.

A history changes only by growing, or by being deleted whole. An edit appends an `Omission`, and so
does erasing, once it has overwritten the entry. So a *follower* that hears of each appended entry
also hears of all that is removed from view or erased. To derive something new from the history,
write a module like `store/book/follower.py`, and call it here:

- `appended` says that an entry is now the last of a history. Nothing is said of a draft's entries.
- `deleted` says that a window is about to go, and all that was derived from it must go too.
- `rebuild` derives it all afresh. The result must be the same as that of following each entry.

A follower runs inside the writer's transaction, for which every window waits. So one with much to
do only notes there which positions are stale, and reads them later with `entries.ever_said`.
"""

from collections.abc import Iterable

import attrs

from wryme_actors.history import attachments, standing
from wryme_actors.history.entries import PERSON, Entry, Omission, Result, Step, Summary, sources_of
from wryme_actors.history.events import Stored
from wryme_actors.history.sources import Source, Sources, marks
from wryme_actors.store.book import follower as book
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.history import blobs, entries, sourced
from wryme_actors.store.row import Row
from wryme_actors.store.search import follower as search


def append(tx: Tx, row: Row, new: Iterable[Entry]) -> list[Entry]:
    """Store entries in the latest turn and announce them. Returns them as they are stored."""
    stamped = [
        attrs.evolve(_kept(tx, row, one), turn=row.turns, at=one.at or tx.now) for one in new
    ]
    for entry in stamped:
        tx.announce(row, Stored(row.name, row.turns, row.length, entry))
        add(tx, row, entry)
    return stamped


def add(tx: Tx, row: Row, entry: Entry) -> None:
    """Store an entry with the turn and the time that it has, and announce nothing."""
    if not isinstance(entry, Step) or entry.origin == PERSON:  # A model's step only inherits.
        sourced.note(tx, row, sources_of(entry))
    entries.insert(tx, row, entry)
    if isinstance(entry, Omission) and entry.reason == "undone":
        row.send_from(standing.first_sent(entries.revisions(tx, row.id)), reload=True)
        rebuild(tx, row)
        return
    row.see(entry.sources)
    if isinstance(entry, Omission) and row.exposure and (entry.removes or entry.reason == "erased"):
        row.see(exposure(tx, row), only=True)
    match entry:
        case Summary(start=start) | Omission(reason="cleared", stop=start):
            row.send_from(start)
        # A summary may be of some of the entries that an edit removes, and then it is void.
        case Omission() if entry.reason == "erased" or (entry.removes and entry.start < row.start):
            row.send_from(standing.first_sent(entries.revisions(tx, row.id)), reload=True)
    book.appended(tx, row, entry)
    search.appended(tx, row, entry)


def delete(tx: Tx, row: Row) -> None:
    book.deleted(tx, row)
    search.deleted(tx, row)
    tx.run("DELETE FROM entries WHERE win = ?", row.id)


def rebuild(tx: Tx, row: Row, exposed: Sources | None = None) -> None:
    row.see(exposure(tx, row) if exposed is None else exposed, only=True)
    book.rebuild(tx, row)
    search.rebuild(tx, row)


def exposure(tx: Tx, row: Row) -> Sources:
    """Work it out from the history. A model's step has the marks of all that came before it."""
    seen: list[Source] = []
    for _, entry in entries.last_standing(tx, row):
        seen[:0] = marks(entry.sources)
        if isinstance(entry, Step) and entry.origin != PERSON and not entry.erased:
            break
    return tuple(seen)


def _kept(tx: Tx, row: Row, entry: Entry) -> Entry:
    """Store an entry's files. Those of a message were stored when it entered the queue."""
    if isinstance(entry, Result | Step) and (entry.sent or attachments.of(entry)):
        entry, urls = attachments.set_apart(entry)
        blobs.keep(tx, row.id, entry, urls)
        if entry.sent:
            row.note_sending()
    return entry
