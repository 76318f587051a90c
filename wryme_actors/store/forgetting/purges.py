"""Destroying all that came from one source, in steps that are short and safe to repeat.

A purge is stored before any of it is done, and removed only when a look finds nothing left. So it
outlives a crash, and it also catches what turns make from the source while it is under way.
"""

import collections
from collections.abc import Collection, Iterable

import attrs
from msgspec import Struct, field

from wryme_actors.history.entries import Entry, Message, Result, Step, sources_of
from wryme_actors.history.sources import Source, Sources, person
from wryme_actors.history.standing import Numbered
from wryme_actors.history.transcript import unanswered
from wryme_actors.memory.pages import TOPIC, all_lines, without
from wryme_actors.replies import Status
from wryme_actors.store.book import books, pages, threads
from wryme_actors.store.engine import codec, erasures
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.engine.signals import Changed
from wryme_actors.store.folders import ledger
from wryme_actors.store.history import entries, ratings, sourced, traces
from wryme_actors.store.queue import items, jobs, wakeups
from wryme_actors.store.row import Row
from wryme_actors.store.turns import erasing, turns
from wryme_actors.store.windows import windows

_PAGES_AT_ONCE, _ENTRIES_AT_ONCE = 16, 256
_STOPPED = "Cancelled: the turn was stopped, so this call may or may not have taken effect."
_REACHED = "WHERE source = ? AND part BETWEEN ? AND ?"
_IN_WINDOW = f"{_REACHED} AND win = ?"


class Purge(Struct, frozen=True):
    id: int
    source: str
    least: int  # of its parts
    most: int

    def reaches(self, sources: Iterable[Source]) -> bool:
        keys = sourced.keys(sources)
        return any(key == self.source and self.least <= part <= self.most for key, part in keys)

    @property
    def is_of_person(self) -> bool:
        return self.source.startswith("@")

    @property
    def rows(self) -> tuple[str, int, int]:
        """The values for `_REACHED`."""
        return self.source, self.least, self.most


class Progress(Struct, frozen=True, kw_only=True, eq=False):
    """What one step has destroyed, and how the next is to go on."""

    destroyed: collections.Counter[str] = field(default_factory=collections.Counter)
    win: int | None = None  # This window is not yet finished.
    position: int = 0  # Its entries before here are.
    waits: bool = False  # Its turn must end first.


def owed(tx: Tx) -> list[Purge]:
    sql = "SELECT id, source, first_part, last_part FROM purges ORDER BY id"
    return [Purge(*found) for found in tx.run(sql)]


def step(tx: Tx, purge: Purge, before: Progress, *, patient: bool) -> Progress | None:
    """Returns None once all is done. A `patient` step lets someone else's turn run on."""
    source = purge.source
    sql = "SELECT page FROM sourced_pages WHERE source = ? LIMIT ?"
    if found := tx.run(sql, source, _PAGES_AT_ONCE):
        gone = [line for (page,) in found for line in _purge_page(tx, purge, page)]
        return Progress(destroyed=_tally(tx, "lines", gone))
    if tx.run("DELETE FROM state WHERE person = ? RETURNING 1", source):
        erasures.request(tx)
    win = tx.value("SELECT min(id) FROM windows WHERE person = ?", source)
    if not (win := win or tx.value(f"SELECT win FROM sourced {_REACHED} LIMIT 1", *purge.rows)):
        lines = sum(len(all_lines(page)) for _, page in pages.of_book(tx, source))
        if books.delete_circle(tx, source):
            return Progress(destroyed=collections.Counter(lines=lines))
        if purge.is_of_person and (files := ledger.doom_person(tx, source)):
            return Progress(destroyed=_tally(tx, "files", files))
        tx.run("DELETE FROM purges WHERE id = ?", purge.id)
        return None
    for row in tx.lock([win]):  # Another node may have deleted it just now.
        if row.person == source or row.draft:
            windows.delete(tx, row)
            return Progress(destroyed=collections.Counter(windows=1))
        if row.running and not (_set_aside(tx, row, purge) or _stop(tx, row, purge, patient)):
            return Progress(win=win, waits=True)
        return _purge_window(tx, row, purge, before.position if before.win == win else 0)
    return Progress()


def _purge_page(tx: Tx, purge: Purge, id: int) -> list[Sources]:
    """Returns the sources of each line that it has removed."""
    circle = tx.value("SELECT circle FROM pages WHERE id = ?", id) or ""
    threads.lock_book(tx, circle)
    if not (page := pages.by_id(tx, id)):
        return []
    left = without(page, purge.reaches)
    if purge.reaches(page.line_sources.get(TOPIC, ())):  # Then it reaches every line too.
        pages.remove(tx, circle, id)
    else:
        pages.put(tx, circle, left)
        erasures.request(tx)
    return [*filter(purge.reaches, (page.line_sources.get(line, ()) for line in all_lines(page)))]


def _set_aside(tx: Tx, row: Row, purge: Purge) -> bool:
    """Take a turn that only waits from its node, if the copies are all in earlier turns.

    It then resumes from the store as it would after a restart, with its approvals.
    """
    if purge.is_of_person or (row.owner and not row.waiting) or row.cancelled >= row.turns:
        return False
    own = entries.decoded(tx, row.id, entries.first_of_turn(tx, row, row.turns), row.length)
    waiting = {id for (id,) in tx.run("SELECT call_id FROM approvals WHERE win = ?", row.id)}
    is_at_work = any(call.id not in waiting for call in unanswered(own))
    if is_at_work or any(purge.reaches(entry.sources) for entry in own):
        return False
    row.release(crashed=False)
    return True


def _stop(tx: Tx, row: Row, purge: Purge, patient: bool) -> bool:
    """Have the running turn end, and return whether it has. Someone else's is asked again later."""
    is_doomed = purge.reaches(row.made_from)
    if patient and row.owner and not (is_doomed or row.waiting):
        return False
    if row.cancelled < row.turns and not is_doomed:
        sql = f"UPDATE sourced SET stopped = ? {_IN_WINDOW}"
        tx.run(sql, row.turns, *purge.rows, row.id)
    items.cancel(tx, row, for_edit=True)
    if row.owner:
        return False
    # No node runs it, and perhaps none will, as when a command forgets someone in a stopped store.
    start = entries.first_of_turn(tx, row, row.turns)
    calls = unanswered(entries.decoded(tx, row.id, start, row.length))
    results = [Result(call.id, call.name, _STOPPED, False) for call in calls]
    row.take_over(tx.node)
    last = turns.Record(known=row.length, entries=results, traced=(), warnings=())
    turns.end(tx, row, last, turns.Ending(Status.CANCELLED), traces.spent(tx, row))
    return True


def _purge_window(tx: Tx, row: Row, purge: Purge, start: int) -> Progress:
    place = *purge.rows, row.id
    [(first, stopped)] = tx.run(
        f"SELECT min(first), max(stopped) FROM sourced {_IN_WINDOW}", *place
    )
    if first is None:  # Another node was quicker.
        return Progress()
    start = max(start, first)
    stop = min(start + _ENTRIES_AT_ONCE, row.length)
    some = enumerate(map(entries.readable, entries.bodies(tx, row.id, start, stop)), start)
    doomed = [(at, entry) for at, entry in some if purge.reaches(sources_of(entry))]
    quoting = [_step_of(tx, row, at) for at, entry in doomed if _quotes(entry, purge)]
    doomed = sorted(dict(doomed + quoting).items())
    finished = stop == row.length
    if doomed:
        erasing.erase_entries(tx, row, doomed)
    destroyed = _counted(tx, [entry for _, entry in doomed])
    if finished:
        destroyed += _purge_waiting(tx, row, purge)
        for reply in ratings.rated(tx, row):
            if reply.rating and purge.reaches(person(reply.rating.person)):
                ratings.rate(tx, row, reply.turn, None)
        turn = getattr(entries.at(tx, row, first), "turn", row.turns)
        erasing.erase_echoes(tx, row, first, turn)
        left = tuple(one for one in row.cause.sources if not purge.reaches([one]))
        row.cause = attrs.evolve(row.cause, sources=left)
        tx.run(f"DELETE FROM sourced {_IN_WINDOW}", *place)
        if stopped and stopped == row.turns and turns.left_unanswered(tx, row, Status.CANCELLED):
            row.retry_now()
        if not row.burst:
            row.end_hold()
    else:
        row.hold_for_edit(tx.now)
    wakeups.reschedule(tx, row)
    tx.signals.append(Changed(row.id))
    return Progress(destroyed=destroyed, win=None if finished else row.id, position=stop)


def _quotes(entry: Entry, purge: Purge) -> bool:
    quotes = (source for source in entry.sources if source.kind == "quote")
    return isinstance(entry, Result) and purge.reaches(quotes)


def _step_of(tx: Tx, row: Row, result: int) -> Numbered:
    earlier = ((at, erasing.entry_at(tx, row, at)) for at in reversed(range(result)))
    return next(one for one in earlier if isinstance(one[1], Step))


def _purge_waiting(tx: Tx, row: Row, purge: Purge) -> collections.Counter[str]:
    found = tx.run("SELECT id, text_of(body) FROM items WHERE win = ?", row.id)
    waiting = ((id, codec.decode(body)) for id, body in found)
    doomed = {id: entry for id, entry in waiting if purge.reaches(sources_of(entry))}
    for id, entry in doomed.items():
        items.erase(tx, row, id, entry)
    return _counted(tx, doomed.values()) + collections.Counter(
        derived=jobs.abandon(tx, row, purge.reaches)
    )


def _counted(tx: Tx, doomed: Collection[Entry]) -> collections.Counter[str]:
    derived = [one.sources for one in doomed if not isinstance(one, Message) or one.person is None]
    return _tally(tx, "derived", derived) + collections.Counter(messages=len(doomed) - len(derived))


def _tally(tx: Tx, kind: str, doomed: Collection[Sources]) -> collections.Counter[str]:
    return collections.Counter({kind: len(doomed), "shared": sourced.count_shared(tx, doomed)})
