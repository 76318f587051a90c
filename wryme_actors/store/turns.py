"""A turn's life in the store: begin, brief, record, end.

A node owns a window from `begin` to `end`, and every write in between is fenced. What a window
holds in memory is only a cache, which it brings up to date after `begin`.
"""

import json
from collections.abc import Callable, Sequence

import attrs

from wryme_actors.book.pages import PROD, Page, wants_prod
from wryme_actors.errors import WindowBroken
from wryme_actors.history.entries import Call, Delivery, Entry
from wryme_actors.history.events import Notice, TurnEnded, TurnStarted
from wryme_actors.history.text import mint_id
from wryme_actors.replies import Citation, Reply, Status, Usage
from wryme_actors.store import approvals, codec, entries, feed, items, pages, usage
from wryme_actors.store.database import Tx
from wryme_actors.store.row import Row
from wryme_actors.store.signals import Changed


@attrs.frozen
class Intake:
    """What a window's station and tools mean for the input that it takes in."""

    room: float  # bytes of input between two steps, attachments included
    text_room: float  # bytes of text among those, which the model's context must hold
    prod: str | None  # the station's setting, if the window has the book


@attrs.frozen
class Briefing:
    """What the next request needs from the store."""

    entries: list[Entry]
    pages: list[Page]
    prod: bool
    parked_for: float  # seconds until the budget renews, if it is spent


@attrs.frozen
class Begun:
    row: Row
    earlier: int  # the length of the history before the briefing's entries
    briefing: Briefing | None  # none for a resumed turn, which may owe results first


@attrs.frozen(kw_only=True)
class Record:
    """What a turn has to write down since it last did."""

    known: int  # the length of the history, as far as the turn knows
    entries: Sequence[Entry]
    wasted: Usage  # tokens that no entry carries
    warnings: Sequence[str]  # all of the turn's, so far
    prodded: bool = False


@attrs.frozen
class Ending:
    status: Status
    text: str = ""
    error: str | None = None
    passing: bool = False  # a later try may well succeed
    answered: bool = False  # the model had its say, so it can be asked for more
    citations: tuple[Citation, ...] = ()


def begin(tx: Tx, row: Row, intake: Callable[[Row], Intake]) -> Begun | None:
    """Start or resume a turn, if one is due."""
    if row.owner != tx.node and (row.due is None or row.due > tx.now or not tx.may_claim(row)):
        return None
    earlier, resumed = row.length, bool(row.running)
    if not resumed:
        row.turns, row.running, row.resumes = row.turns + 1, 1, 0
        row.shaped = int(items.holds_shaped_question(tx, row))
    row.owner, row.due, row.retry_at = tx.node, None, None
    tx.announce(row, TurnStarted(row.name, row.turns, resumed))
    briefing = None if resumed else brief(tx, row, row.length, intake(row), first=True)
    return Begun(attrs.evolve(row), earlier, briefing)


def brief(tx: Tx, row: Row, known: int, intake: Intake, *, first: bool = False) -> Briefing:
    """Move what waits from the queue into history. One transaction does both, or neither."""
    tx.fence(row)
    alive = row.cancelled < row.turns  # or a delivery would enter a turn that answers nothing
    ready = items.take(tx, row, intake.room, intake.text_room, deliveries=alive, first=first)
    taken = _since(tx, row, known) + entries.append(tx, row, ready)
    prod = bool(intake.prod) and wants_prod(row.unfiled_rows, row.unfiled_bytes, row.quiet_rows)
    if prod and intake.prod == "delivery":
        taken += entries.append(tx, row, [Delivery(PROD, "book", id=mint_id())])
        prod, row.quiet_rows = False, 0
    row.waiting = usage.exhausted(tx, row)
    if row.waiting:
        tx.announce(row, Notice(row.name, row.turns, f"the window waits: {row.waiting}"))
    parked_for = usage.DAY - tx.now % usage.DAY if row.waiting else 0
    return Briefing(taken, pages.opened(tx, row) if intake.prod else [], prod, parked_for)


def record(tx: Tx, row: Row, new: Record, guarded: Sequence[Call] = ()) -> list[Entry]:
    """Append entries, and return all that the turn lacks. `guarded` calls wait for approval."""
    tx.fence(row)
    if new.prodded:
        row.quiet_rows = 0
    stored = _since(tx, row, new.known) + entries.append(tx, row, new.entries)
    usage.count(tx, row, new.wasted)
    row.warnings_json = json.dumps(new.warnings)
    approvals.request(tx, row, guarded)
    return stored


def end(tx: Tx, row: Row, new: Record, ending: Ending, spent: Usage) -> tuple[list[Entry], bool]:
    """Append the last entries and end the turn, unless it owes a message an answer.

    `spent` is the whole turn's usage.
    """
    stored = record(tx, row, new)
    if ending.answered and items.holds_message(tx, row, row.turns):
        return stored, False
    stored += entries.append(tx, row, items.take(tx, row, deliveries=False))
    approvals.clear(tx, row)
    limits = tx.limits
    if ending.passing and 0 < row.wake_attempts <= limits.wake_retries:
        delay = min(
            limits.wake_backoff * 2 ** min(row.wake_attempts - 1, 64), limits.longest_wake_backoff
        )
        row.retry_at, row.wake_attempts = tx.now + delay, row.wake_attempts + 1
        text = f"the turn is tried again in {delay:g} s"
        tx.announce(row, Notice(row.name, row.turns, text, outage=True))
    else:
        row.wake_attempts = 0
    row.running, row.owner, row.waiting = 0, None, None
    row.warnings_json = "[]"
    if ending.status != Status.CANCELLED:
        row.failed_turns = row.failed_turns + 1 if ending.status == Status.FAILED else 0
    reply = feed.add(
        tx,
        row,
        ending.status,
        ending.text,
        ending.error,
        spent,
        warnings=new.warnings,
        citations=ending.citations,
    )
    tx.announce(row, TurnEnded(row.name, row.turns, reply))
    items.reschedule(tx, row)
    return stored, True


def reply(tx: Tx, row: Row, turn: int) -> Reply | None:
    if turn <= row.turns - row.running:
        return feed.reply(tx, row, turn)
    _check_whole(row)
    return None


def idle(tx: Tx, row: Row) -> bool:
    _check_whole(row)
    return items.idle(tx, row)


def retry(tx: Tx, row: Row) -> int | None:
    """Revive a broken window, or answer what a failed turn left. Returns the turn that will."""
    revived, row.broken = row.broken is not None, None
    if not row.running and row.turns and feed.reply(tx, row, row.turns).status == Status.FAILED:
        row.retry_at = 0
    elif not revived:
        return None
    items.reschedule(tx, row)
    return row.turns if row.running else row.turns + 1 if row.due == 0 else None


def mark_broken(tx: Tx, row: Row, why: str) -> None:
    if row.owner in (None, tx.node):
        row.broken, row.owner, row.due = why, None, None
        tx.announce(row, Notice(row.name, row.turns, f"the window is broken: {why}"))
        tx.signals.append(Changed(row.id))


def _since(tx: Tx, row: Row, known: int) -> list[Entry]:
    """What others, such as an operator, have added to the history during the turn."""
    return [codec.decode(body) for body in entries.bodies(tx, row.id, known, row.length)]


def _check_whole(row: Row) -> None:
    if row.broken is not None:
        raise WindowBroken(f"window {row.name!r} is broken ({row.broken}); retry() revives it")
