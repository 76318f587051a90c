"""The queue: messages, deliveries and timers, from their acceptance until they enter history."""

import datetime
import math
from collections.abc import Mapping
from typing import Literal

import attrs

from wryme_actors.errors import Refused
from wryme_actors.history import attachments
from wryme_actors.history.entries import Delivery, Entry, Message
from wryme_actors.history.events import Notice
from wryme_actors.history.text import mint_id
from wryme_actors.store import blobs, codec, usage
from wryme_actors.store.database import Tx
from wryme_actors.store.row import SELECT, Row, digest
from wryme_actors.store.signals import Changed, Due, TurnCancelled
from wryme_actors.store.when import When

Busy = Literal["wait", "steer", "interrupt"]
NOW = When()


@attrs.frozen
class Pending:
    """Something that has yet to enter history. `due` is set for a timer."""

    id: int
    source: str  # "message", or a delivery's source
    sender: str | None
    text: str
    wake: bool
    due: datetime.datetime | None
    cron: str | None


def say(
    tx: Tx,
    row: Row,
    message: Message,
    key: str | None,
    busy: Busy,
    urls: Mapping[str, str] | None = None,
) -> int:
    """Accept a message with its attachments' `urls`. Returns the turn that will answer it."""
    if (first := repeated(tx, row, "say", key)) is not None:
        return first
    check_room(tx, row, wakes=True)
    turn = max(row.next_turn, row.turns + 1)
    if message.schema is not None:  # its answer has a shape, so it shares its turn with no other
        turn += holds_message(tx, row, turn, since=turn)
        row.next_turn = turn + 1
    elif busy == "steer" and row.running and row.cancelled < row.turns and not row.shaped:
        turn = row.turns
    elif turn <= row.cancelled:  # that turn has not begun, and is already cancelled
        turn = row.next_turn = row.cancelled + 1
    blobs.keep(tx, row.id, message, urls or {})
    _insert(tx, row, message, turn=turn)
    remember(tx, row, "say", key, turn)
    if busy == "interrupt" and row.running:
        cancel(tx, row)
    return turn


def deliver(
    tx: Tx,
    row: Row,
    delivery: Delivery,
    key: str | None,
    wake: bool,
    when: When = NOW,
    hops: int = 0,
) -> int:
    if (first := repeated(tx, row, "deliver", key)) is not None:
        return first
    if when.cron and len(when.cron) > (most := tx.limits.cron_chars):
        raise Refused(f"a cron schedule has at most {most} characters (Limits.cron_chars)")
    wake = wake and _may_wake(tx, row, delivery, hops)
    check_room(tx, row, wakes=wake and when.first(tx.now) <= tx.now)
    item = _insert(tx, row, delivery, wake=wake, hops=hops, when=when)
    remember(tx, row, "deliver", key, item)
    return item


def pass_on(tx: Tx, row: Row, delivery: Delivery, hops: int) -> bool:
    """Queue a note or a job's result, and return whether its chain may still wake a window."""
    wake = _may_wake(tx, row, delivery, hops)
    _insert(tx, row, delivery, wake=wake, hops=hops)
    return wake


def _may_wake(tx: Tx, row: Row, delivery: Delivery, hops: int) -> bool:
    wake = hops <= tx.limits.chain
    if not wake:
        text = (
            f"a {delivery.source} is stored but wakes nobody: notes, jobs and short reminders have"
            f" woken {tx.limits.chain} turns in a row (Limits.chain)"
        )
        tx.announce(row, Notice(row.name, row.turns, text))
    return wake


def check_room(tx: Tx, row: Row, *, wakes: bool) -> None:
    """An idle window always takes what `wakes` it, since nothing else would empty its queue."""
    if row.backlog >= tx.limits.waiting and not (wakes and idle(tx, row) and row.broken is None):
        raise Refused(f"{row.backlog} items already wait for window {row.name!r} (Limits.waiting)")


def idle(tx: Tx, row: Row) -> bool:
    return not row.running and (row.due is None or row.due > tx.now)


def cancel(tx: Tx, row: Row) -> int | None:
    """Tell the running turn to stop, or the one about to begin, and return its number."""
    turn = row.next_to_run
    if not (row.running or holds_message(tx, row, turn)):
        return None
    row.cancelled = turn
    tx.signals.append(TurnCancelled(row.id, turn))
    if row.due is not None:  # No node runs it yet, so perhaps no actor is there to hear the above.
        tx.signals.append(_due(row, 0))
    return turn


def holds_message(tx: Tx, row: Row, turn: int, since: int = 0) -> bool:
    sql = "SELECT 1 FROM items WHERE win = ? AND turn BETWEEN ? AND ? LIMIT 1"
    return bool(row.backlog and tx.value(sql, row.id, since, turn))


def holds_shaped_question(tx: Tx, row: Row) -> bool:
    """Whether the turn that has just begun is one that `say` has kept for a single message."""
    if row.next_turn <= row.turns:
        return False
    found = tx.run("SELECT body FROM items WHERE win = ? AND turn = ? LIMIT 1", row.id, row.turns)
    return any(getattr(codec.decode(body), "schema", None) is not None for (body,) in found)


def take(
    tx: Tx,
    row: Row,
    room: float = math.inf,
    text_room: float = math.inf,
    *,
    deliveries: bool,
    first: bool = False,
) -> list[Entry]:
    """Remove what is ready for the running turn. The caller must append it, in this transaction.

    A turn's `first` input sets how far it is from outside input. Later input can only add to
    that, unless it is from outside itself.
    """
    if not row.backlog:
        return []
    ready = tx.run(
        "SELECT id, size, attached, wake, hops, cron, zone FROM items WHERE win = ? AND due <= ?"
        f" AND (turn <= ?{' OR turn IS NULL' if deliveries else ''}) ORDER BY due, id",
        *(row.id, tx.now, row.turns),
    )
    taken: list[Entry] = []
    chains = []
    for item, size, attached, wake, hops, cron, zone in ready:
        room, text_room = room - size - attached, text_room - size
        if min(room, text_room) < 0 and taken:
            break
        if cron is None:
            body = tx.value("DELETE FROM items WHERE id = ? RETURNING body", item)
            row.backlog -= 1
        else:
            due = _next_firing(tx, row, When(cron=cron, zone=zone))
            body = tx.value("UPDATE items SET due = ? WHERE id = ? RETURNING body", due, item)
        entry = codec.decode(body)
        if isinstance(entry, Delivery):
            entry = attrs.evolve(entry, id=mint_id())
            row.wake_attempts = max(row.wake_attempts, wake)
        taken.append(entry)
        chains += [hops] if wake else []
    if chains:
        row.hops = min(chains) if first or 0 in chains else max(row.hops, *chains)
    return taken


def pending(
    tx: Tx, row: Row, after: tuple[float, int] | None, most: int
) -> list[tuple[tuple[float, int], Pending]]:
    """A page of what waits, in the order in which it will enter history."""
    sql = (
        "SELECT id, body, wake, due, cron FROM items WHERE win = ? AND (due, id) > (?, ?)"
        " ORDER BY due, id LIMIT ?"
    )
    found = []
    for item, body, wake, due, cron in tx.run(sql, row.id, *(after or (-1.0, 0)), most):
        entry = codec.decode(body)
        assert isinstance(entry, Message | Delivery)
        source, sender = getattr(entry, "source", "message"), getattr(entry, "sender", None)
        time = datetime.datetime.fromtimestamp(due, datetime.UTC) if due else None
        waiting = Pending(item, source, sender, entry.text, bool(wake), time, cron)
        found.append(((due, item), waiting))
    return found


def cancel_timer(tx: Tx, row: Row, timer: int) -> bool:
    sql = "DELETE FROM items WHERE win = ? AND id = ? AND due > 0 RETURNING 1"
    if not (0 < timer < 2**63 and tx.value(sql, row.id, timer)):
        return False
    row.backlog -= 1
    reschedule(tx, row)
    tx.signals.append(Changed(row.id))
    return True


def reschedule(tx: Tx, row: Row) -> None:
    """Work out afresh when the window must next run."""
    row.due = None
    if row.running:
        _wake_at(tx, row, 0)
        return
    sql = "SELECT due FROM items WHERE win = ? AND wake = 1 ORDER BY due LIMIT 1"
    times = (tx.value(sql, row.id) if row.backlog else None, row.retry_at)
    if known := [time for time in times if time is not None]:
        _wake_at(tx, row, min(known))


def due_windows(
    tx: Tx, after: tuple[float, int] | None, most: int
) -> list[tuple[tuple[float, int], Due]]:
    """A page of the windows that are due, the longest overdue first. The next to be due is last."""
    sql = f"{SELECT} WHERE (due, id) > (?, ?) ORDER BY due, id LIMIT ?"
    found = []
    for values in tx.run(sql, *(after or (-1.0, 0)), most):
        row = Row(*values)
        assert row.due is not None
        found.append(((row.due, row.id), _due(row, max(0, row.due - tx.now))))
        if row.due > tx.now:
            break
    return found


def _next_firing(tx: Tx, row: Row, when: When) -> float:
    """Counted from now, so that a schedule fires once for all the times that it missed."""
    try:
        return when.first(tx.now)
    except Refused as error:  # the zone may be unknown to this machine, or since an upgrade
        text = f"the schedule {when.cron!r} next fires in 24 hours: {error}"
        tx.announce(row, Notice(row.name, row.turns, text))
        return tx.now + usage.DAY


def _wake_at(tx: Tx, row: Row, time: float) -> None:
    if row.owner is None and row.broken is None and (row.due is None or time < row.due):
        row.due = time
        tx.signals.append(_due(row, max(0, time - tx.now)))


def _due(row: Row, delay: float) -> Due:
    cancelled = row.cancelled if row.cancelled >= row.next_to_run else None
    return Due(row.id, row.name, row.station, delay, row.home, cancelled)


def _insert(
    tx: Tx,
    row: Row,
    entry: Message | Delivery,
    *,
    turn: int | None = None,
    wake: bool = True,
    hops: int = 0,
    when: When = NOW,
) -> int:
    due, sizes = when.first(tx.now), (len(entry.text.encode()), attachments.size(entry))
    item: int = tx.value(
        "INSERT INTO items (win, turn, due, wake, hops, cron, zone, size, attached, body)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
        *(row.id, turn, due, int(wake), hops, when.cron, when.zone, *sizes, codec.encode(entry)),
    )
    row.backlog += 1
    if wake:
        _wake_at(tx, row, due)
    return item


def repeated(tx: Tx, row: Row, verb: str, key: str | None) -> int | None:
    sql = "SELECT answer FROM keys WHERE win = ? AND digest = ?"
    return None if key is None else tx.value(sql, row.id, digest(f"{verb} {key}"))


def remember(tx: Tx, row: Row, verb: str, key: str | None, answer: int) -> None:
    if key is not None:
        tx.run("INSERT INTO keys VALUES (?, ?, ?)", row.id, digest(f"{verb} {key}"), answer)
