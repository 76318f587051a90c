"""The operations by which a node runs a turn.

It calls `begin` once, `brief` before each later request, `record` to store steps and results on the
way, and `end` to store the last step with the reply. A node owns a window from `begin` to `end`,
and a write from any other node is refused. What the window holds in memory is only a cache, which
it brings up to date after `begin`.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence

import attrs
from msgspec import Struct

from wryme_actors.errors import WindowBroken
from wryme_actors.history import attachments
from wryme_actors.history.clock import Clock
from wryme_actors.history.entries import (
    PERSON,
    Call,
    Delivery,
    Entry,
    Omission,
    Result,
    Step,
    Summary,
)
from wryme_actors.history.events import Notice, TurnEnded, TurnStarted
from wryme_actors.history.sources import Sources, joined
from wryme_actors.history.text import mint_id
from wryme_actors.memory.pages import PROD, Page
from wryme_actors.replies import Citation, Reply, SentFile, Status, Usage
from wryme_actors.store import changes
from wryme_actors.store.book import pages
from wryme_actors.store.cause import Cause
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.engine.signals import Changed
from wryme_actors.store.history import entries, feed, sourced, traces, usage
from wryme_actors.store.history.traces import Traced
from wryme_actors.store.queue import arrivals, items, wakeups
from wryme_actors.store.row import Row, values_of
from wryme_actors.store.turns import approvals, delegates, removals
from wryme_actors.store.turns.approvals import Guarded


class Intake(Struct, frozen=True, eq=False):
    """What a window's station and tools mean for the input that it takes in."""

    room: float  # bytes of input between two steps, attachments included
    text_room: float  # bytes of text among those, which the model's context must hold
    prod: str | None  # the station's setting, if the window has the book
    clock: Clock | None = None  # if the model is told the time


class Briefing(Struct, frozen=True, eq=False):
    """What the next request needs from the store."""

    entries: list[Entry]
    pages: list[Page]
    prod: bool
    parked_for: float  # seconds until the budget renews, if it is spent
    cause: Cause
    exposure: Sources


class Begun(Struct, frozen=True, eq=False):
    row: Row
    earlier: int  # the length of the history before the briefing's entries
    briefing: Briefing | None  # none for a resumed turn, which may owe results first
    spent: Usage  # by a resumed turn, so far


class Record(Struct, frozen=True, kw_only=True, eq=False):
    """What a turn has to write down since it last did."""

    known: int  # the length of the history, as far as the turn knows
    entries: Sequence[Entry]
    traced: Sequence[Traced]
    warnings: Sequence[str]  # all of the turn's, so far
    prodded: bool = False


class Ending(Struct, frozen=True, eq=False):
    status: Status
    text: str = ""
    error: str | None = None
    passing: bool = False  # The failure may pass, so a retry may succeed.
    answered: bool = False  # the model had its say, so it can be asked for more
    citations: tuple[Citation, ...] = ()


def begin(tx: Tx, row: Row, intake: Callable[[Row], Intake]) -> Begun | None:
    """Start or resume a turn, if one is due."""
    if row.owner != tx.node and (row.due is None or row.due > tx.now or not tx.may_claim(row)):
        return None
    earlier, resumed = row.length, bool(row.running)
    if not resumed:
        row.begin_turn(tx.now, shaped=items.holds_shaped_question(tx, row))
    asked_again = row.retry_at is not None and row.retry_at <= tx.now
    row.take_over(tx.node)
    tx.announce(row, TurnStarted(row.name, row.turns, resumed))
    if resumed:
        return Begun(Row(*values_of(row)), earlier, None, traces.spent(tx, row))
    briefing = brief(tx, row, row.length, intake(row), first=True, heartbeats=not asked_again)
    return Begun(Row(*values_of(row)), earlier, briefing, Usage())


def brief(
    tx: Tx,
    row: Row,
    known: int,
    intake: Intake,
    *,
    first: bool = False,
    heartbeats: bool = False,
    parked: bool = False,
) -> Briefing:
    """Move what waits from the queue into history. One transaction does both, or neither."""
    tx.fence(row)
    ready = arrivals.take(
        *(tx, row, intake.room, intake.text_room),
        deliveries=row.takes_news,
        heartbeats=heartbeats,
        first=first,
        clock=intake.clock,
    )
    taken = _catch_up(tx, row, known, ready)
    if intake.prod == "delivery" and row.wants_prod:
        taken += changes.append(tx, row, [Delivery(PROD, "book", id=mint_id())])
        row.put_off_prod()
    before = row.waiting
    row.wait_for(usage.exhausted(tx, row))
    if row.waiting and (row.waiting != before or not parked):
        tx.announce(row, Notice(row.name, row.turns, f"the window waits: {row.waiting}"))
    parked_for = usage.DAY - tx.now % usage.DAY if row.waiting else 0
    opened = pages.opened(tx, row) if intake.prod else []
    if in_prompt := joined(*(page.sources for page in opened)):
        # This turn's traces will hold the pages, even if it stores no more entries.
        sourced.note(tx, row, in_prompt, first=max(0, row.length - 1))
        row.see(in_prompt)
    prod = bool(intake.prod) and row.wants_prod
    return Briefing(taken, opened, prod, parked_for, row.cause, row.exposure)


def record(tx: Tx, row: Row, new: Record, guarded: Mapping[Call, Guarded]) -> list[Entry]:
    """Append entries, and return all that the turn lacks. `guarded` calls wait for approval."""
    tx.fence(row)
    if new.prodded:
        row.put_off_prod()
    stored = _catch_up(tx, row, new.known, [with_sources(row, one) for one in new.entries])
    traces.add(tx, row, new.traced)
    if row.delegated:
        delegates.dismiss(tx, row, {one.call_id for one in new.entries if isinstance(one, Result)})
    row.note_warnings(new.warnings)
    approvals.request(tx, row, guarded)
    return stored


def with_sources(row: Row, entry: Entry) -> Entry:
    """An entry that the running turn has made. All that follows inherits what it brings in."""
    if isinstance(entry, Summary | Omission):
        return entry
    sources = row.made_from
    row.draw_on(entry.sources)
    return attrs.evolve(entry, sources=joined(sources, entry.sources)) if sources else entry


def end(
    tx: Tx, row: Row, new: Record, ending: Ending, spent: Usage
) -> tuple[list[Entry], Reply | None]:
    """Append the last entries and end the turn, unless it owes a message an answer.

    `spent` is the whole turn's usage. The reply is None if a steering message keeps the turn open.
    """
    stored = record(tx, row, new, {})
    if ending.answered and items.holds_message(tx, row, row.turns):
        return stored, None
    heartbeat_at = row.cause.heartbeat_at
    silent = ending.status == Status.COMPLETED and removals.is_no_reply(ending.text)
    if hidden := silent and heartbeat_at is not None and not _sent(tx, row):
        stored += removals.omit_heartbeat(tx, row, heartbeat_at or 0)
    left = arrivals.take(tx, row, deliveries=False, last=True) + arrivals.take_appended(tx, row)
    stored += changes.append(tx, row, left)
    approvals.clear(tx, row)
    worth_retrying = ending.passing and not (left and isinstance(left[-1], Step))
    if worth_retrying and (delay := row.retry_later(tx.now, tx.limits)) is not None:
        text = f"the turn is tried again in {delay:g} s"
        tx.announce(row, Notice(row.name, row.turns, text, outage=True))
    else:
        row.retry_never()
    return stored, close(tx, row, ending, spent, new.warnings, hidden=hidden)


def close(
    tx: Tx, row: Row, ending: Ending, spent: Usage, warnings: Sequence[str], *, hidden: bool = False
) -> Reply:
    """End the turn with its one reply. No feed has a reply that is `hidden`."""
    items.end_burst(tx, row)
    row.end_turn(ending.status, tx.now)
    reply = feed.add(
        *(tx, row, ending.status, ending.text, ending.error, spent),
        hidden=hidden,
        warnings=warnings,
        citations=ending.citations,
        files=_sent(tx, row),
    )
    tx.announce(row, TurnEnded(row.name, row.turns, reply))
    wakeups.reschedule(tx, row)
    return reply


def reply(tx: Tx, row: Row, turn: int) -> Reply | None:
    if turn <= row.turns - row.running:
        return feed.reply(tx, row, turn)
    _check_whole(row)
    return None


def idle(tx: Tx, row: Row) -> bool:
    _check_whole(row)
    return row.is_idle(tx.now)


def retry(tx: Tx, row: Row) -> int | None:
    """Revive a broken window, or answer what a failed turn left. Returns the turn that will."""
    revived = row.broken is not None
    row.revive()
    if not row.running and row.turns and left_unanswered(tx, row, Status.FAILED):
        row.retry_now()
    elif not revived:
        return None
    wakeups.reschedule(tx, row)
    return row.next_to_run if row.retry_at == 0 or not row.is_idle(tx.now) else None


def mark_broken(tx: Tx, row: Row, why: str) -> None:
    if row.owner in (None, tx.node):
        row.break_down(why)
        tx.announce(row, Notice(row.name, row.turns, f"the window is broken: {why}"))
        tx.signals.append(Changed(row.id))


def left_unanswered(tx: Tx, row: Row, status: Status) -> bool:
    """Whether the latest turn ended in that way, and nobody has since answered it or rewound it."""
    if feed.reply(tx, row, row.turns).status != status:
        return False
    for _, entry in entries.last_standing(tx, row):
        if not (isinstance(entry, Step) and entry.outcome == "failed"):
            return not isinstance(entry, Step) or (
                entry.turn == row.turns and entry.origin != PERSON
            )
    return False


def _sent(tx: Tx, row: Row) -> tuple[SentFile, ...]:
    """The latest turn's files. They are read from the store, since a summary may hide some."""
    if row.last_sending != row.turns:
        return ()
    latest = (entries.readable(body) for _, body in entries.backwards(tx, row))
    own = [*itertools.takewhile(lambda entry: entry.turn == row.turns, latest)]
    return tuple(dict.fromkeys(attachments.sent(reversed(own))))


def _catch_up(tx: Tx, row: Row, known: int, new: Sequence[Entry]) -> list[Entry]:
    """Append entries. Returns them after what others, such as an operator, have added meanwhile."""
    return entries.decoded(tx, row.id, known, row.length) + changes.append(tx, row, new)


def _check_whole(row: Row) -> None:
    if row.broken is not None:
        raise WindowBroken(f"window {row.name!r} is broken ({row.broken}); retry() revives it")
