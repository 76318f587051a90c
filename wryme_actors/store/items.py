"""The queue: messages, deliveries and timers, from their acceptance until they enter history.

A message has the number of the turn that will answer it. Words that are only appended have such a
number too, which keeps them in order with the messages, but they wake nobody.
"""

import datetime
import math
from collections.abc import Mapping
from typing import Literal

import attrs

from wryme_actors.errors import Refused
from wryme_actors.history import attachments
from wryme_actors.history.entries import Delivery, Entry, Message, Step
from wryme_actors.history.events import Notice
from wryme_actors.history.text import mint_id
from wryme_actors.store import blobs, codec, entries, settings, usage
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
    source: str  # "message", a delivery's source, or "answer" for the assistant's appended words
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
    traceparent: str | None = None,
) -> int:
    """Accept a message with its attachments' `urls`. Returns the turn that will answer it."""
    if (first := repeated(tx, row, "say", key)) is not None:
        return first
    check_room(tx, row, wakes=True)
    turn = max(row.next_turn, row.turns + 1)
    if message.schema is not None:  # its answer has a shape, so it shares its turn with no other
        turn += holds_message(tx, row, turn, since=turn)
        row.next_turn = turn + 1
    elif busy == "steer" and _may_steer(row):
        turn = row.turns
    elif turn <= row.cancelled:  # that turn has not begun, and is already cancelled
        turn = row.next_turn = row.cancelled + 1
    blobs.keep(tx, row.id, message, urls or {})
    insert(tx, row, message, turn=turn, traceparent=traceparent)
    remember(tx, row, "say", key, turn)
    if busy == "interrupt" and row.running:
        cancel(tx, row)
    return turn


def _may_steer(row: Row) -> bool:
    return bool(row.running) and row.cancelled < row.turns and not (row.shaped or row.paused)


def append(tx: Tx, row: Row, words: Message | Step, key: str | None) -> None:
    """Add words to the history now, or else after the running turn and the messages that wait."""
    if repeated(tx, row, "append", key) is not None:
        return
    sql = "SELECT max(turn) FROM items WHERE win = ?"
    behind = tx.value(sql, row.id) if row.backlog else None
    if row.running or behind:
        check_room(tx, row, wakes=False)
        insert(tx, row, words, turn=max(behind or 0, row.turns + 1), wake=False)
    else:
        entries.append(tx, row, [words])
        if isinstance(words, Step):
            settle(tx, row)
    remember(tx, row, "append", key, 0)


def settle(tx: Tx, row: Row) -> None:
    """What a failed turn left unanswered is no longer there to be answered."""
    row.retry_at, row.wake_attempts = None, 0
    reschedule(tx, row)


def deliver(
    tx: Tx,
    row: Row,
    delivery: Delivery,
    key: str | None,
    wake: bool,
    when: When = NOW,
    hops: int = 0,
    *,
    replace: bool = False,
    traceparent: str | None = None,
) -> int:
    if (first := repeated(tx, row, "deliver", key)) is not None and not replace:
        return first
    if when.cron and len(when.cron) > (most := tx.limits.cron_chars):
        raise Refused(f"a cron schedule has at most {most} characters (Limits.cron_chars)")
    wake = wake and _may_wake(tx, row, delivery, hops)
    due = when.first(tx.now)  # A schedule that is refused must leave the old one as it was.
    if first is None or not _remove(tx, row, first):
        check_room(tx, row, wakes=wake and due <= tx.now)
    traceparent = None if due else traceparent  # A timer's turn is a trace of its own.
    item = insert(tx, row, delivery, wake=wake, hops=hops, when=when, traceparent=traceparent)
    remember(tx, row, "deliver", key, item)
    return item


def pass_on(tx: Tx, row: Row, delivery: Delivery, hops: int) -> bool:
    """Queue a note or a job's result, and return whether its chain may still wake a window."""
    wake = _may_wake(tx, row, delivery, hops)
    insert(tx, row, delivery, wake=wake, hops=hops)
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
    wakes = wakes and row.broken is None and not row.paused
    if row.backlog >= tx.limits.waiting and not (wakes and idle(tx, row)):
        raise Refused(f"{row.backlog} items already wait for window {row.name!r} (Limits.waiting)")


def idle(tx: Tx, row: Row) -> bool:
    """What is only held back for a moment, as by a debounce, counts as due."""
    return not row.running and (row.due is None or row.due > max(tx.now, row.hold))


def end_burst(tx: Tx, row: Row) -> None:
    """If a running turn has taken in all that a debounce held back, the next input begins anew."""
    sql = "SELECT 1 FROM items WHERE win = ? AND due = 0 AND wake = 1 LIMIT 1"
    if row.burst and not tx.value(sql, row.id):
        row.burst, row.hold = 0, 0


def pause(tx: Tx, row: Row, paused: bool) -> None:
    row.paused = int(paused)
    reschedule(tx, row)
    tx.signals.append(Changed(row.id))


def cancel(tx: Tx, row: Row, *, even_if_paused: bool = False) -> int | None:
    """Tell the running turn to stop, or the one about to begin, and return its number."""
    turn = row.next_to_run
    may_begin = even_if_paused or not row.paused
    if not (row.running or (may_begin and holds_message(tx, row, turn))):
        return None
    row.cancelled = turn
    tx.signals.append(TurnCancelled(row.id, turn))
    row.due = None
    _wake_at(tx, row, 0)  # If no node runs it yet, perhaps no actor is there to hear the above.
    return turn


def holds_message(tx: Tx, row: Row, turn: int, since: int = 0) -> bool:
    sql = "SELECT 1 FROM items WHERE win = ? AND wake = 1 AND turn BETWEEN ? AND ? LIMIT 1"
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
    heartbeats: bool = False,
    first: bool = False,
    last: bool = False,
) -> list[Entry]:
    """Remove what is ready for the running turn. The caller must append it, in this transaction.

    A turn's `first` input sets how far it is from outside input. Later input can only add to
    that, unless it is from outside itself. No request follows its `last`. `heartbeats` are taken
    only if nothing else wakes the turn, or their NO_REPLY could stand for a real answer.
    """
    if not row.backlog:
        return []
    ready = tx.run(
        "SELECT id, size, attached, wake, hops, cron, zone, traceparent, is_heartbeat, is_answer"
        " FROM items WHERE win = ? AND due <= ?"
        f" AND (turn <= ?{' OR turn IS NULL' if deliveries else ''}) ORDER BY due, id",
        *(row.id, tx.now, row.turns),
    )
    if not heartbeats or any(wake and not beat for _, _, _, wake, *_, beat, _ in ready):
        ready = [one for one in ready if not one[-2]]
    while ready and ready[-1][-1] and not last:  # No request may end in the assistant's words.
        ready.pop()
    taken: list[Entry] = []
    chains, woke = [], []
    for item, size, attached, wake, hops, cron, zone, traceparent, *_ in ready:
        room, text_room = room - size - attached, text_room - size
        if min(room, text_room) < 0 and taken and not isinstance(taken[-1], Step):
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
        if wake:
            chains.append(hops)
            woke.append((entry, traceparent))
    if woke:
        row.hops = min(chains) if first or 0 in chains else max(row.hops, *chains)
        row.cause_json = settings.encode(row.cause.after(woke, row.length if first else None))
    return taken


def take_appended(tx: Tx, row: Row) -> list[Entry]:
    """Remove the appended words that waited only for a turn to end, and for no message."""
    sql = "SELECT id, wake FROM items WHERE win = ? AND turn IS NOT NULL ORDER BY id"
    taken = []
    for item, wake in tx.run(sql, row.id) if row.backlog else ():
        if wake:
            break
        taken.append(codec.decode(tx.value("DELETE FROM items WHERE id = ? RETURNING body", item)))
        row.backlog -= 1
    return taken


def pending(
    tx: Tx, row: Row, after: tuple[float, int] | None, most: int
) -> list[tuple[tuple[float, int], Pending]]:
    """A page of what waits, in the order in which it will enter history."""
    sql = (
        "SELECT id, body, wake, due, cron FROM items WHERE win = ? AND (due, id) > (?, ?)"
        " ORDER BY due, id LIMIT ?"
    )
    return [
        ((due, item), as_pending(item, body, wake, due, cron))
        for item, body, wake, due, cron in tx.run(sql, row.id, *(after or (-1.0, 0)), most)
    ]


def as_pending(item: int, body: str, wake: int, due: float, cron: str | None) -> Pending:
    entry = codec.decode(body)
    source = "answer" if isinstance(entry, Step) else getattr(entry, "source", "message")
    time = datetime.datetime.fromtimestamp(due, datetime.UTC) if due else None
    return Pending(item, source, getattr(entry, "sender", None), entry.text, bool(wake), time, cron)


def cancel_timer(tx: Tx, row: Row, timer: int) -> bool:
    return _is_timer(tx, row, timer) and _remove(tx, row, timer)


def fire_timer(tx: Tx, row: Row, timer: int) -> bool:
    """Make a timer due now. A schedule then goes on as before."""
    if found := _is_timer(tx, row, timer):
        tx.run("UPDATE items SET due = ? WHERE id = ?", tx.now, timer)
        reschedule(tx, row)
    return found


def _is_timer(tx: Tx, row: Row, id: int) -> bool:
    sql = "SELECT 1 FROM items WHERE win = ? AND id = ? AND due > 0"
    return 0 < id < 2**63 and bool(tx.value(sql, row.id, id))


def _remove(tx: Tx, row: Row, id: int) -> bool:
    if not tx.value("DELETE FROM items WHERE win = ? AND id = ? RETURNING 1", row.id, id):
        return False
    row.backlog -= 1
    reschedule(tx, row)
    tx.signals.append(Changed(row.id))
    return True


def longest_wait(tx: Tx) -> float:
    """The seconds since the oldest input that would wake a window became due.

    What a dismissed delegate has left waits for ever, and so does not count.
    """
    sql = (
        "SELECT min(CASE WHEN due > accepted THEN due ELSE accepted END) FROM items"
        " WHERE wake = 1 AND due <= ? AND accepted > 0"
        " AND NOT EXISTS (SELECT 1 FROM windows WHERE id = win AND paused = 1 AND root IS NOT NULL)"
    )
    return max(0.0, tx.now - (tx.value(sql, tx.now) or tx.now))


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
    """A turn that has begun, or must end as cancelled, waits for neither a pause nor a hold."""
    if not row.running and row.cancelled < row.next_to_run:
        if row.paused:
            return
        if row.hold > tx.now:
            time = max(time, row.hold)
    if row.owner is None and row.broken is None and (row.due is None or time < row.due):
        row.due = time
        tx.signals.append(_due(row, max(0, time - tx.now)))


def _due(row: Row, delay: float) -> Due:
    cancelled = row.cancelled if row.cancelled >= row.next_to_run else None
    return Due(row.id, row.root_name, row.station, delay, row.home, cancelled)


def insert(
    tx: Tx,
    row: Row,
    entry: Entry,
    *,
    turn: int | None = None,
    wake: bool = True,
    hops: int = 0,
    when: When = NOW,
    traceparent: str | None = None,
) -> int:
    due, sizes = when.first(tx.now), (len(entry.text.encode()), attachments.size(entry))
    is_heartbeat = wake and isinstance(entry, Delivery) and entry.heartbeat
    item: int = tx.value(
        "INSERT INTO items (win, turn, due, wake, hops, cron, zone, size, attached, body,"
        " accepted, is_answer, is_heartbeat, traceparent)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
        *(row.id, turn, due, int(wake), hops, when.cron, when.zone, *sizes, codec.encode(entry)),
        *(tx.now, int(isinstance(entry, Step)), int(is_heartbeat), traceparent),
    )
    row.backlog, row.active = row.backlog + 1, tx.now
    if wake and not due and (quiet := row.settings.debounce):
        row.burst = row.burst or tx.now
        row.hold = min(tx.now + quiet, row.burst + quiet * tx.limits.debounces)
        reschedule(tx, row)
    elif wake:
        _wake_at(tx, row, due)
    return item


def repeated(tx: Tx, row: Row, verb: str, key: str | None) -> int | None:
    sql = "SELECT answer FROM keys WHERE win = ? AND digest = ?"
    return None if key is None else tx.value(sql, row.id, digest(f"{verb} {key}"))


def remember(tx: Tx, row: Row, verb: str, key: str | None, answer: int) -> None:
    if key is not None:
        tx.run(
            "INSERT INTO keys VALUES (?, ?, ?)"
            " ON CONFLICT (win, digest) DO UPDATE SET answer = excluded.answer",
            *(row.id, digest(f"{verb} {key}"), answer),
        )
