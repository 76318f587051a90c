"""The edits that change what a window's model sees, or that answer in its place.

Each edit is one operation on a window that runs no turn. If one is running, `when_idle` cancels it,
and holds the next turn back for a moment. The caller waits for the turn to end, and asks again.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

import attrs
from msgspec import Struct

from wryme_actors.errors import Refused
from wryme_actors.history.entries import (
    PERSON,
    Delivery,
    Entry,
    Message,
    Omission,
    Step,
    Words,
    sources_of,
)
from wryme_actors.history.events import TurnStarted
from wryme_actors.history.sources import Sources, joined, people
from wryme_actors.history.standing import standing
from wryme_actors.replies import Reply, SentFile, Status, Usage
from wryme_actors.store import changes
from wryme_actors.store.cause import Caller, Cause
from wryme_actors.store.engine import codec
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.engine.signals import Changed
from wryme_actors.store.history import entries, feed
from wryme_actors.store.queue import arrivals, items, keys, wakeups
from wryme_actors.store.row import Row, digest
from wryme_actors.store.turns import removals, turns

T = TypeVar("T")


class Done(Struct, Generic[T], frozen=True, eq=False):
    result: T


def when_idle(tx: Tx, row: Row, edit: Callable[[Tx, Row], T], about: int) -> Done[T] | int:
    """Returns the edit's result, or else the number of the turn that must end first.

    The turn that the edit is `about` is cancelled even if it has yet to begin.
    """
    if row.running or row.turns < about:
        items.cancel(tx, row, for_edit=True)
        return row.next_to_run
    if not row.burst:  # Then any hold was for this edit, and not for a debounce.
        row.end_hold()
    try:
        return Done(edit(tx, row))
    finally:
        wakeups.reschedule(tx, row)
        tx.signals.append(Changed(row.id))


def check_turn(tx: Tx, row: Row, turn: int) -> None:
    if turn > row.turns + items.holds_message(tx, row, row.turns + 1):
        raise Refused(f"window {row.name!r} has no turn {turn}; it has had {row.turns}")


def rewind(tx: Tx, row: Row, turn: int) -> None:
    start, text = entries.first_of_turn(tx, row, turn), f"Rewound to before turn {turn}."
    changes.append(tx, row, [Omission(text, "rewound", start, row.length)])
    items.settle(tx, row)


def undo_rewind(tx: Tx, row: Row) -> bool:
    if found := undoable(tx, row):
        _, edit = found
        changes.append(
            tx, row, [Omission("The rewind was undone.", "undone", edit.start, edit.stop)]
        )
    return bool(found)


def undoable(tx: Tx, row: Row) -> tuple[int, Omission] | None:
    """The latest rewind that holds, with its position, unless anything has been said since."""
    undone = set()
    for position, body in entries.backwards(tx, row):
        if not isinstance(edit := codec.decode(body), Omission):
            break
        if edit.reason == "undone":
            undone.add(edit.subject)
        elif edit.removes and edit.subject not in undone:
            return (position, edit) if edit.reason == "rewound" and not row.running else None
    return None


def message_at(tx: Tx, row: Row, position: int) -> Message:
    """A message that the model can still see, or sees a summary of."""
    found = entries.at(tx, row, position)
    if not isinstance(found, Message) or found.erased:
        raise Refused(f"window {row.name!r} has no message at position {position}")
    later = entries.revisions(tx, row.id, position, below=position + 1)
    if position not in dict(standing([(position, found), *later])):
        raise Refused(f"the message at position {position} was rewound, edited or cleared")
    return found


def replace_message(
    tx: Tx, row: Row, position: int, text: str, key: str | None, caller: Caller
) -> int:
    """Rewind to a message, and ask it anew ahead of all that waits. Returns the turn that will."""
    if first := keys.repeated(tx, row, "edit", key):
        return first
    old = message_at(tx, row, position)
    why = f"The message at position {position} was edited."
    changes.append(tx, row, [Omission(why, "rewound", position, row.length)])
    row.retry_never()
    new = attrs.evolve(old, text=text, at=0, turn=0, clock=None)
    turn = items.say(tx, row, new, None, "wait", None, caller)
    # Items that are due together go by their ids, and no other has one below zero.
    sql = "UPDATE items SET id = -id WHERE id = (SELECT max(id) FROM items WHERE win = ?)"
    tx.run(sql, row.id)
    keys.remember(tx, row, "edit", key, turn)
    return turn


def clear(tx: Tx, row: Row) -> None:
    changes.append(tx, row, [Omission("The conversation was cleared.", "cleared", 0, row.length)])
    items.settle(tx, row)


def check_latest(tx: Tx, row: Row, turn: int | None) -> None:
    if turn not in (None, row.turns):
        raise Refused(f"turn {turn} is not the latest in window {row.name!r}")


def regenerate(tx: Tx, row: Row, turn: int | None = None) -> int:
    """Leave out all since the last question but its deliveries. Returns the turn that answers."""
    check_latest(tx, row, turn)
    gone: list[int] = []
    question: Entry | None = None
    sources: list[Sources] = []
    for position, entry in entries.last_standing(tx, row):
        if question and (entry.turn != question.turn or isinstance(question, Message)):
            break
        if isinstance(entry, Message | Delivery):
            question = entry
        else:
            gone.append(position)
        sources.append(sources_of(entry))
    if question is None:
        raise Refused(f"window {row.name!r} has no question to answer again")
    removals.omit_each(tx, row, "regenerated", "The answer was asked for again.", gone)
    before = feed.reply(tx, row, question.turn) if question.turn else None
    cause = Cause(trigger=before.trigger, data=[*before.data]) if before else Cause()
    sender = question.sender if isinstance(question, Message) else row.cause.sender
    row.cause = attrs.evolve(cause, sender=sender, sources=people(joined(*sources)))
    row.retry_now()
    return row.turns + 1


def answered(tx: Tx, row: Row, key: str | None) -> Reply | None:
    turn = keys.repeated(tx, row, "answer", key)
    return None if turn is None else feed.reply(tx, row, turn)


def answer(tx: Tx, row: Row, text: str, files: tuple[SentFile, ...], key: str | None) -> Reply:
    """A whole turn, in which a person's words stand for the model's."""
    if first := answered(tx, row, key):
        return first
    if row.turns and feed.reply(tx, row, row.turns).status in (Status.COMPLETED, Status.INCOMPLETE):
        row.cause = Cause(sender=row.cause.sender, sources=row.cause.sources)
    row.begin_turn(tx.now)
    tx.announce(row, TurnStarted(row.name, row.turns))
    taken = arrivals.take(tx, row, deliveries=True, first=True, last=True)
    step = turns.with_sources(row, Step((Words(text),), PERSON, sent=files))
    changes.append(tx, row, [*taken, step, *arrivals.take_appended(tx, row)])
    keys.remember(tx, row, "answer", key, row.turns)
    row.retry_never()
    return turns.close(tx, row, turns.Ending(Status.COMPLETED, text), Usage(), ())


def position_of(tx: Tx, row: Row, key: str) -> int | None:
    """Where the entry is that was said or appended with this key, unless it is erased."""
    said, appended = (keys.repeated(tx, row, verb, key) for verb in ("say", "append"))
    # A fork or an import has the entries, and none of the keys.
    start = entries.first_of_turn(tx, row, said if said and appended is None else appended or 0)
    found = tx.run(
        "SELECT position, text_of(body) FROM entries"
        " WHERE win = ? AND position >= ? AND text_of(body) LIKE ? ORDER BY position DESC",
        *(row.id, start, f"%{digest(key)}%"),
    )
    keyed = [(at, e) for at, body in found if (e := codec.decode(body)).key_digest == digest(key)]
    if not keyed and (said, appended) != (None, None):
        # An entry of format 2 bears no digest, so only its turn can tell which it is.
        rest = entries.rest_of_turn(tx, row, start, said or 0)
        keyed = [one for one in rest if type(one[1]) is Message]
        if not said or len(keyed) != 1:
            raise Refused("that message is older than `retract`; find its position, and erase that")
    return next((at for at, entry in keyed if not entry.erased), None)
