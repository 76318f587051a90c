"""Taking what is ready out of the queue, for a turn to append to the history."""

import math
from typing import NamedTuple

import attrs

from wryme_actors.errors import Refused
from wryme_actors.history.clock import Clock
from wryme_actors.history.entries import Delivery, Entry, Message, Step
from wryme_actors.history.events import Notice
from wryme_actors.history.text import mint_id
from wryme_actors.store.cause import Caller
from wryme_actors.store.engine import codec
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.engine.deferred import insertion
from wryme_actors.store.history import usage
from wryme_actors.store.row import Row
from wryme_actors.timers import When


class Item(NamedTuple):
    """A row of the table `items`, less its id."""

    win: int
    turn: int | None  # the turn that will take it; a delivery goes to any
    due: float  # 0 is now
    wake: int
    hops: int
    cron: str | None
    zone: str | None
    size: int
    attached: int
    accepted: float
    is_answer: int
    is_heartbeat: int
    traceparent: str | None
    holder: str | None
    body: str


INSERT = insertion("items", Item._fields)
_WITHOUT_BODY = ", ".join(Item._fields[:-1])


def take(
    tx: Tx,
    row: Row,
    room: float = math.inf,
    text_room: float = math.inf,
    *,
    deliveries: bool,
    heartbeats: bool = False,
    first: bool = False,
    last: bool = False,
    clock: Clock | None = None,
) -> list[Entry]:
    """Remove what is ready for the running turn. The caller must append it, in this transaction.

    It stops when `room` or `text_room`, in bytes, is used up. `first` says that the turn has taken
    nothing yet, so that this input sets `Row.hops`. Later input can only raise that, unless it
    comes from outside. `last` says that no request follows. `heartbeats` are taken only if nothing
    else wakes the turn, or the model's NO_REPLY to them could stand for a real answer. With a
    `clock`, each message and delivery says what time it is.
    """
    if not row.backlog:
        return []
    ready = _ready(tx, row, deliveries)
    if not heartbeats or any(item.wake and not item.is_heartbeat for _, item in ready):
        ready = [(id, item) for id, item in ready if not item.is_heartbeat]
    while ready and ready[-1][1].is_answer and not last:  # No request may end in the model's words.
        ready.pop()
    taken: list[Entry] = []
    chains, woke = [], []
    for id, item in ready:
        room, text_room = room - item.size - item.attached, text_room - item.size
        if min(room, text_room) < 0 and taken and not isinstance(taken[-1], Step):
            break
        schedule = When(cron=item.cron, zone=item.zone) if item.cron else None
        entry = _take_one(tx, row, id, item.body, schedule)
        if clock and isinstance(entry, Message | Delivery) and not entry.erased:
            entry = attrs.evolve(entry, clock=clock.reading(tx.now, max(item.accepted, item.due)))
        if isinstance(entry, Delivery):
            entry = attrs.evolve(entry, id=mint_id())
        taken.append(entry)
        if item.wake and (heartbeats or not entry.erased):  # A retry still has its own question.
            chains.append(item.hops)
            woke.append((entry, Caller(item.traceparent, item.holder)))
    if woke:
        hops = min(chains) if first or 0 in chains else max(row.hops, *chains)
        row.take_in(woke, hops, first=first)
    return taken


def take_appended(tx: Tx, row: Row) -> list[Entry]:
    """Remove the appended words that waited only for a turn to end, and for no message."""
    sql = "SELECT id, wake FROM items WHERE win = ? AND turn IS NOT NULL ORDER BY id"
    taken = []
    for id, wake in tx.run(sql, row.id) if row.backlog else ():
        if wake:
            break
        taken.append(_take_one(tx, row, id))
    return taken


def _ready(tx: Tx, row: Row, deliveries: bool) -> list[tuple[int | None, Item]]:
    """The items with their ids. A lone message that came in this transaction has none yet."""
    alone = row.backlog == 1 and tx.deferred(INSERT).get((row.id, 0))
    if alone and alone.turn <= row.turns:
        return [(None, alone)]
    body = "text_of(body)" if row.backlog == 1 else "''"  # Many might not fit in memory.
    found = tx.run(
        f"SELECT id, {_WITHOUT_BODY}, {body} FROM items WHERE win = ? AND due <= ?"
        f" AND (turn <= ?{' OR turn IS NULL' if deliveries else ''}) ORDER BY due, id",
        *(row.id, tx.now, row.turns),
    )
    return [(id, Item(*values)) for id, *values in found]


def _take_one(
    tx: Tx, row: Row, id: int | None, body: str = "", schedule: When | None = None
) -> Entry:
    entry = codec.decode(body or tx.value("SELECT text_of(body) FROM items WHERE id = ?", id))
    if schedule:
        tx.run("UPDATE items SET due = ? WHERE id = ?", _next_firing(tx, row, schedule), id)
        return entry
    if id is None:
        del tx.deferred(INSERT)[row.id, 0]
    else:
        tx.run("DELETE FROM items WHERE id = ?", id)
    row.remove_item()
    return entry


def _next_firing(tx: Tx, row: Row, when: When) -> float:
    """Counted from now, so that a schedule fires once for all the times that it missed."""
    try:
        shortest = tx.limits.shortest_period
        return when.first(tx.now + shortest * when.is_too_frequent(tx.now, shortest))
    except Refused as error:  # the zone may be unknown to this machine, or since an upgrade
        text = f"the schedule {when.cron!r} next fires in 24 hours: {error}"
        tx.announce(row, Notice(row.name, row.turns, text))
        return tx.now + usage.DAY
