"""Accepting messages, deliveries and timers into the queue, and calling them off.

A message has the number of the turn that will answer it. Words that are only appended have such a
number too, which keeps them in order with the messages, but they wake nobody.
"""

from collections.abc import Mapping
from typing import Literal

import attrs

from wryme_actors.errors import Refused
from wryme_actors.history import attachments, view
from wryme_actors.history.entries import Delivery, Entry, Message, Step, sources_of
from wryme_actors.history.events import Notice
from wryme_actors.store import changes
from wryme_actors.store.cause import Caller
from wryme_actors.store.engine import codec, erasures
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.engine.signals import Changed, TurnCancelled
from wryme_actors.store.history import blobs, sourced
from wryme_actors.store.queue import keys, state, wakeups
from wryme_actors.store.queue.arrivals import INSERT, Item
from wryme_actors.store.row import Row, digest
from wryme_actors.timers import When

Busy = Literal["wait", "steer", "interrupt"]
NOW, NOBODY = When(), Caller()


def say(
    tx: Tx,
    row: Row,
    message: Message,
    key: str | None,
    busy: Busy,
    urls: Mapping[str, str] | None = None,
    caller: Caller = NOBODY,
) -> int:
    """Accept a message with its attachments' `urls`. Returns the turn that will answer it."""
    if (first := keys.repeated(tx, row, "say", key)) is not None:
        return first
    check_room(tx, row, wakes=True)
    turn = row.open_turn
    if message.schema is not None:  # Its answer has a shape, so it shares its turn with no other.
        turn += holds_message(tx, row, turn, since=turn)
        row.keep_turn(turn)
    elif busy == "steer" and row.takes_news and not row.shaped:
        turn = row.turns
    blobs.keep(tx, row.id, message, urls or {})
    insert(tx, row, _signed(row, message, key), turn=turn, caller=caller)
    keys.remember(tx, row, "say", key, turn)
    if busy == "interrupt" and row.running:
        cancel(tx, row)
    return turn


def append(tx: Tx, row: Row, words: Message | Step, key: str | None) -> None:
    """Add words to the history now, or else after the running turn and the messages that wait."""
    if keys.repeated(tx, row, "append", key) is not None:
        return
    words = _signed(row, words, key)
    sql = "SELECT max(turn) FROM items WHERE win = ?"
    behind = tx.value(sql, row.id) if row.backlog else None
    if row.running or behind:
        check_room(tx, row, wakes=False)
        insert(tx, row, words, turn=max(behind or 0, row.turns + 1), wake=False)
    else:
        changes.append(tx, row, [words])
        if isinstance(words, Step):
            settle(tx, row)
    keys.remember(tx, row, "append", key, row.turns)


def _signed(row: Row, words: Message | Step, key: str | None) -> Message | Step:
    """An entry bears its key's digest, by which `retract` finds it, and a message its speaker."""
    if row.person and isinstance(words, Message) and words.person is None:
        words = attrs.evolve(words, person=row.settings.person)
    return words if key is None else attrs.evolve(words, key_digest=digest(key))


def erase_waiting(tx: Tx, row: Row, key: str) -> bool:
    """Erase the waiting message that has this key."""
    sql = "SELECT id, text_of(body) FROM items WHERE win = ? AND text_of(body) LIKE ?"
    for id, body in tx.run(sql, row.id, f"%{digest(key)}%"):
        if (message := codec.decode(body)).key_digest == digest(key) and not message.erased:
            erase(tx, row, id, message)
            return True
    return False


def withdraw(tx: Tx, row: Row, id: int) -> bool:
    sql = "SELECT text_of(body) FROM items WHERE win = ? AND id = ?"
    body = tx.value(sql, row.id, id) if abs(id) < 2**63 else None
    if waits := body is not None and not (entry := codec.decode(body)).erased:
        erase(tx, row, id, entry)
        tx.signals.append(Changed(row.id))
    return waits


def erase(tx: Tx, row: Row, id: int, entry: Entry) -> None:
    """Destroy an item. A message keeps its place, since it has a turn."""
    if isinstance(entry, Delivery):
        _remove(tx, row, id)
    else:
        sql = "UPDATE items SET body = ?, size = 0, attached = 0 WHERE id = ?"
        tx.run(sql, tx.private(codec.encode(view.erased(entry))), id)
    blobs.release(tx, row.id, entry)
    erasures.request(tx)


def settle(tx: Tx, row: Row) -> None:
    """Call off any retry, since what a failed turn left has been answered or removed."""
    row.retry_never()
    wakeups.reschedule(tx, row)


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
    caller: Caller = NOBODY,
) -> int:
    if (first := keys.repeated(tx, row, "deliver", key)) is not None and not replace:
        return first
    if when.cron and len(when.cron) > (most := tx.limits.cron_chars):
        raise Refused(f"a cron schedule has at most {most} characters (Limits.cron_chars)")
    when.check_period(tx.now, tx.limits.shortest_period)
    wake = wake and _may_wake(tx, row, delivery, hops)
    due = when.first(tx.now)
    if first is None or not _remove(tx, row, first):
        check_room(tx, row, wakes=wake and due <= tx.now)
    if due:  # A timer's turn is a trace of its own.
        caller = caller._replace(traceparent=None)
    item = insert(tx, row, delivery, wake=wake, hops=hops, when=when, caller=caller)
    keys.remember(tx, row, "deliver", key, item)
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
    """Refuse an item if the queue is full.

    An idle window always takes an item that `wakes` it, since nothing else would empty its queue.
    """
    wakes = wakes and row.broken is None and not row.paused
    if row.backlog >= tx.limits.waiting and not (wakes and row.is_idle(tx.now)):
        raise Refused(f"{row.backlog} items already wait for window {row.name!r} (Limits.waiting)")


def end_burst(tx: Tx, row: Row) -> None:
    """If a running turn has taken in all that a debounce held back, the next input begins anew."""
    sql = "SELECT 1 FROM items WHERE win = ? AND due = 0 AND wake = 1 LIMIT 1"
    if row.burst and not tx.value(sql, row.id):
        row.end_hold()


def pause(tx: Tx, row: Row, paused: bool) -> None:
    row.pause(paused)
    wakeups.reschedule(tx, row)
    tx.signals.append(Changed(row.id))


def cancel(tx: Tx, row: Row, *, for_edit: bool = False) -> int | None:
    """Tell the running turn to stop, or the one about to begin, and return its number."""
    turn = row.next_to_run
    may_begin = for_edit or not row.paused
    if not (row.running or (may_begin and holds_message(tx, row, turn))):
        return None
    row.cancel(for_edit=for_edit)
    tx.signals.append(TurnCancelled(row.id, turn))
    wakeups.reschedule(tx, row)  # If no node runs it yet, perhaps no actor is there to hear that.
    return turn


def holds_message(tx: Tx, row: Row, turn: int, since: int = 0) -> bool:
    """Whether a message waits for one of the turns from `since` to `turn`."""
    sql = "SELECT 1 FROM items WHERE win = ? AND wake = 1 AND turn BETWEEN ? AND ? LIMIT 1"
    return bool(row.backlog and tx.value(sql, row.id, since, turn))


def holds_shaped_question(tx: Tx, row: Row) -> bool:
    """Whether the turn that is about to begin is one that `say` has kept for a single message."""
    if row.next_turn <= row.next_to_run:
        return False
    sql = "SELECT text_of(body) FROM items WHERE win = ? AND turn = ? LIMIT 1"
    found = tx.run(sql, row.id, row.next_to_run)
    return any(getattr(codec.decode(body), "schema", None) is not None for (body,) in found)


def cancel_timer(tx: Tx, row: Row, timer: int) -> bool:
    return _is_timer(tx, row, timer) and _remove(tx, row, timer)


def revoke(tx: Tx, name: str, key: str) -> bool:
    """Delete a value of the state, and cancel the timers that it holds."""
    deleted = state.delete(tx, name, key)
    sql = "SELECT win, id FROM items WHERE holder = ? AND due > 0"
    held = tx.run(sql, state.holder(name, key))
    rows = {row.id: row for row in tx.lock({win for win, _ in held})}
    for win, timer in held:
        if (row := rows.get(win)) and _remove(tx, row, timer):
            text = f"timer {timer} is cancelled, since the token that set it was revoked"
            tx.announce(row, Notice(row.name, row.turns, text))
    return deleted


def fire_timer(tx: Tx, row: Row, timer: int, key: str | None = None) -> bool:
    """Make a timer due now. A schedule then goes on as before."""
    if keys.repeated(tx, row, "fire", key) == timer:
        return True
    if found := _is_timer(tx, row, timer):
        tx.run("UPDATE items SET due = ? WHERE id = ?", tx.now, timer)
        keys.remember(tx, row, "fire", key, timer)
        wakeups.reschedule(tx, row)
    return found


def _is_timer(tx: Tx, row: Row, id: int) -> bool:
    sql = "SELECT 1 FROM items WHERE win = ? AND id = ? AND due > 0"
    return 0 < id < 2**63 and bool(tx.value(sql, row.id, id))


def _remove(tx: Tx, row: Row, id: int) -> bool:
    if not tx.value("DELETE FROM items WHERE win = ? AND id = ? RETURNING 1", row.id, id):
        return False
    row.remove_item()
    wakeups.reschedule(tx, row)
    tx.signals.append(Changed(row.id))
    return True


def insert(
    tx: Tx,
    row: Row,
    entry: Entry,
    *,
    turn: int | None = None,
    wake: bool = True,
    hops: int = 0,
    when: When = NOW,
    caller: Caller = NOBODY,
) -> int:
    """Returns the id of a delivery. Nobody asks for that of a message."""
    due, sizes = when.first(tx.now), (len(entry.text.encode()), attachments.size(entry))
    if due and caller.holder:
        state.hold(tx, caller.holder)
    is_heartbeat = wake and isinstance(entry, Delivery) and entry.heartbeat
    item = Item(
        *(row.id, turn, due, int(wake), hops, when.cron, when.zone, *sizes, tx.now),
        *(int(isinstance(entry, Step)), int(is_heartbeat), *caller, codec.encode(entry)),
    )
    id = 0
    if turn is None:
        id = tx.value(f"{INSERT.sql} RETURNING id", *item[:-1], tx.private(item.body))
    else:  # If its turn begins in this transaction, it goes straight into the history.
        tx.defer(INSERT, item, key=(row.id, row.backlog))
    row.add_item(tx.now)
    sourced.note(tx, row, sources_of(entry))
    if wake and not due and (quiet := row.settings.debounce):
        row.debounce(tx.now, quiet, tx.limits)
        wakeups.reschedule(tx, row)
    elif wake:
        wakeups.wake_at(tx, row, due)
    return id
