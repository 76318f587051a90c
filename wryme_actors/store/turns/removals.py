"""Removing chosen entries from the model's view."""

from collections.abc import Iterable
from typing import Literal

from wryme_actors.history import standing
from wryme_actors.history.entries import PERSON, Delivery, Entry, Message, Omission, Step
from wryme_actors.store import changes
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.history import entries
from wryme_actors.store.row import Row

Reason = Literal["regenerated", "heartbeat"]

_NO_REPLY = "NO_REPLY"


def omit_each(tx: Tx, row: Row, reason: Reason, text: str, positions: Iterable[int]) -> list[Entry]:
    """Append one omission for each run of positions."""
    omissions = (Omission(text, reason, run.start, run.stop) for run in standing.runs(positions))
    return changes.append(tx, row, omissions)


def is_no_reply(text: str) -> bool:
    """Models dress the word up, as in `NO_REPLY.` or **no_reply**."""
    return text.strip(" \t\r\n.!*`\"'[]").upper().replace(" ", "_") == _NO_REPLY


def omit_heartbeat(tx: Tx, row: Row, start: int) -> list[Entry]:
    """Leave out the heartbeats from `start` on, and the answer. Other input there must stay."""

    def stays(entry: Entry) -> bool:
        if isinstance(entry, Delivery):
            return not entry.heartbeat
        return isinstance(entry, Message) or (isinstance(entry, Step) and entry.origin == PERSON)

    since = enumerate(entries.decoded(tx, row.id, start, row.length), start)
    gone = [position for position, entry in since if not stays(entry)]
    return omit_each(tx, row, "heartbeat", "A heartbeat needed no reply.", gone)
