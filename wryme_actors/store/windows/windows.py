"""Making, listing and deleting windows, and notes between those of one circle."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from wryme_actors.config.roster import Roster
from wryme_actors.errors import Refused
from wryme_actors.history.entries import Delivery
from wryme_actors.history.sources import Sources, person
from wryme_actors.history.text import storable
from wryme_actors.store import changes as history
from wryme_actors.store.book import books
from wryme_actors.store.engine import erasures
from wryme_actors.store.engine.database import Lost, Tx
from wryme_actors.store.engine.signals import Changed, Deleted, Signal
from wryme_actors.store.folders import ledger
from wryme_actors.store.history import blobs, sourced, usage
from wryme_actors.store.prefixes import next_windows
from wryme_actors.store.queue import items, wakeups
from wryme_actors.store.row import Row, digest, hour_of
from wryme_actors.store.settings import Changes, Known, Settings, as_json, check_together
from wryme_actors.store.windows import accounts

_OWNED = (
    *("items", "keys", "turns", "approvals", "jobs", "delegates", "traces", "state", "sourced"),
    *("rehearsed", "kept_turns"),
)
_PRUNABLE = (
    "active <= ? AND running = 0 AND backlog = 0 AND retry_at IS NULL AND root IS NULL"
    " AND draft = 0 AND NOT EXISTS (SELECT 1 FROM jobs WHERE win = windows.id)"
    # A window that holds threads and has had no turn is the archive of an imported book.
    " AND (turns > 0 OR NOT EXISTS (SELECT 1 FROM spans WHERE win = windows.id))"
)


@attrs.frozen(kw_only=True)
class WindowInfo(Settings):
    """A window's settings and state. A setting is None, or empty, where it has the default."""

    name: str
    turns: int
    entries: int
    pending: int
    running: bool
    waiting: str | None  # why the running turn is parked
    broken: str | None
    paused: bool = False
    exposed: bool = False  # Its model can see outside text, so a call that acts waits for a person.
    parent: str | None = None  # the window that this one works for, as a delegate
    failed_turns: int = 0  # in a row, up to the latest that ended
    last_active: datetime.datetime | None = None


def find(tx: Tx, name: str) -> int | None:
    return tx.value("SELECT id FROM windows WHERE digest = ?", digest(name))  # type: ignore[no-any-return]


def ensure(tx: Tx, name: str, changes: Mapping[str, Any], known: Known | None = None) -> int:
    """Get or make a window, and change some of its settings."""
    if (win := find(tx, name)) and (row := tx.peek(win)):
        old, new = row.settings, attrs.evolve(row.settings, **_linked(tx, changes))
        if not changes or repr(new) == repr(old):  # By `==`, a 1 in its data would be True.
            return win
    row = insert(tx, digest(name), name)
    if not row.circle:  # It is new.
        usage.inherit(tx, row)
    configure(tx, row, changes, known)
    return row.id


def change(tx: Tx, row: Row, changes: Changes, known: Known) -> WindowInfo:
    configure(tx, row, changes.applied(row.settings, known), known)
    return info(tx, row)


def insert(tx: Tx, key: str, name: str) -> Row:
    """If another node has just made the window, this returns that one."""
    sql = (
        "INSERT INTO windows (digest, name_json, active, active_hour, home)"
        " VALUES (?, 'null', ?, ?, (SELECT home FROM nodes WHERE id = ?))"
        " ON CONFLICT (digest) DO UPDATE SET digest = excluded.digest RETURNING id"
    )
    row = tx.window(tx.value(sql, key, tx.now, hour_of(tx.now), tx.node))
    row.take_name(name)
    return row


def configure(tx: Tx, row: Row, changes: Mapping[str, Any], known: Known | None = None) -> None:
    """The settings that result must fit together, if it is `known` what to check them against."""
    before, circle = row.settings, row.circle
    row.settings = after = attrs.evolve(before, **_linked(tx, changes))
    if known:
        check_together(after, known)
    books.follow_circle(tx, row, circle)
    if circle == row.own_circle != row.circle:
        ledger.hand_over(tx, circle, row.circle)
    if after.person != before.person:
        sourced.note(tx, row, person(after.person))
    if after.station != before.station:
        wakeups.reschedule(tx, row)  # Another node may have to run it now.
    if row.running:  # Its turn, or a delegate's, may be parked and now have a larger budget.
        tx.signals += map(Changed, _with_delegates(tx, row.id))


def _linked(tx: Tx, changes: Mapping[str, Any]) -> Mapping[str, Any]:
    """An account that is linked stands for its person."""
    id = changes.get("person")
    return {**changes, "person": accounts.person_of(tx, id)} if id else changes


def _with_delegates(tx: Tx, win: int) -> Iterator[int]:
    yield win
    sql = "SELECT win FROM delegates JOIN windows ON id = win WHERE parent = ? AND running = 1"
    for (child,) in tx.run(sql, win):
        yield from _with_delegates(tx, child)


def info(tx: Tx, row: Row) -> WindowInfo:
    own, active = row.settings, datetime.datetime.fromtimestamp(row.active, datetime.UTC)
    return WindowInfo(
        **as_json(own),
        name=row.name,
        turns=row.turns,
        entries=row.length,
        pending=row.backlog,
        running=bool(row.running),
        waiting=row.waiting,
        broken=row.broken,
        paused=bool(row.paused),
        exposed=bool(row.exposure),
        parent=own.ancestors[-1] if own.ancestors else None,
        failed_turns=row.failed_turns,
        last_active=active if row.active else None,
    )


def check_caps(tx: Tx, roster: Roster) -> None:
    """Refuse stations on which some window's cap on cost could not hold."""
    for row in tx.peek_where("capped = 1"):
        if "cost" in row.settings.budget and roster.find(row.station):
            roster.check_priced(row.station, f"the cap on cost of window {row.name!r}")


def listing(
    tx: Tx, prefix: str | None, skip: int, after: int | None, most: int
) -> list[tuple[int, WindowInfo]]:
    """A page of the windows, oldest first. The first page begins after `skip` of them."""
    where, values = next_windows(prefix, after)
    found = tx.peek_where(f"{where} LIMIT ? OFFSET ?", *values, most, 0 if after else skip)
    return [(row.id, info(tx, row)) for row in found]


def delete(tx: Tx, row: Row, usage_as: str | None = None) -> list[int]:
    """Delete a window with its delegates, and theirs. Returns the ids of all."""
    children = tx.lock_found("SELECT win FROM delegates WHERE parent = ?", row.id)
    gone = [win for child in children for win in delete(tx, child)]
    history.delete(tx, row)
    blobs.forget_window(tx, row.id)
    ledger.doom(tx, row.own_circle)
    usage.keep(tx, row, usage_as)
    tx.signals[:] = [signal for signal in tx.signals if signal.win != row.id]
    forget_copies(tx, row, Deleted(row.id))
    for table in _OWNED:
        tx.run(f"DELETE FROM {table} WHERE win = ?", row.id)
    tx.run("DELETE FROM windows WHERE id = ?", row.id)
    if not row.draft:  # Another window may have a draft's name.
        sourced.purge_copies(tx, row)
    tx.forget(row)
    tx.signals.append(Deleted(row.id))
    return [*gone, row.id]


def forget_copies(tx: Tx, row: Row, instead: Signal) -> None:
    """Something is erased from the window, so reach the copies that are on their way elsewhere.

    A node that has yet to read the signals about the window gets the one given `instead`.
    """
    tx.save()
    for draft in tx.lock_found("SELECT id FROM windows WHERE draft = 1 AND source = ?", row.id):
        if draft.draft:  # Another node may have given it its name meanwhile.
            delete(tx, draft)
    tx.database.replace_signals(row.id, instead)
    erasures.request(tx)


def prunable(
    tx: Tx, idle_for: float, after: tuple[int, int] | None, most: int
) -> list[tuple[tuple[int, int], int]]:
    found = tx.run(
        f"SELECT active_hour, id FROM windows WHERE {_PRUNABLE} AND active_hour <= ?"
        " AND (active_hour, id) > (?, ?) ORDER BY active_hour, id LIMIT ?",
        *(before := tx.now - idle_for, hour_of(max(0, before)), *(after or (0, 0)), most),
    )
    return [((hour, id), id) for hour, id in found]


def prune(tx: Tx, wins: Sequence[int], idle_for: float) -> int:
    """Delete those that are still idle, now that they are locked. Returns how many."""
    rows = tx.lock(wins)
    tx.save()
    sql = f"SELECT 1 FROM windows WHERE {_PRUNABLE} AND id = ?"
    return len([delete(tx, row) for row in rows if tx.value(sql, tx.now - idle_for, row.id)])


def neighbours(tx: Tx, row: Row, most: int) -> dict[str, str | None]:
    """Their names, each with the person to whom it is private."""
    found = tx.peek_where("circle = ? AND id != ? ORDER BY id LIMIT ?", row.circle, row.id, most)
    return {one.name: one.settings.person for one in found}


def no_neighbour(name: str) -> Refused:
    """The same whether or not such a window exists in some other circle."""
    return Refused(f"there is no other window named {name!r} in this circle; see list_windows")


def send_note(tx: Tx, to: Row, sender: int, text: str, sources: Sources) -> bool:
    # The sender is read and not locked, or two nodes sending to each other would deadlock.
    tx.save()
    if not (row := next(tx.peek_where("id = ? AND owner = ?", sender, tx.node), None)):
        raise Lost("the sending window has moved to another node")
    if row.circle != to.circle or row.id == to.id:
        raise no_neighbour(to.name)
    items.check_room(tx, to, wakes=row.hops < tx.limits.chain)
    note = Delivery(text, "note", storable(row.name), sources=sources)
    return items.pass_on(tx, to, note, row.hops + 1)
