"""Calls that wait for the application's word. Each is stored with its step, and claimed to run."""

from collections.abc import Sequence

import attrs

from wryme_actors.errors import Refused
from wryme_actors.history.entries import Call
from wryme_actors.history.events import ApprovalNeeded
from wryme_actors.history.text import storable
from wryme_actors.store.database import Tx
from wryme_actors.store.row import Row
from wryme_actors.store.signals import Changed

_WAITING = "a call needs approval"


@attrs.frozen
class Verdict:
    approved: bool
    reason: str = ""


def request(tx: Tx, row: Row, calls: Sequence[Call]) -> None:
    for call in calls:
        sql = "INSERT INTO approvals (win, call_id, name, arguments) VALUES (?, ?, ?, ?)"
        tx.run(sql, row.id, call.id, call.name, call.arguments)
        tx.announce(row, ApprovalNeeded(row.name, row.turns, call.id, call.name, call.arguments))
        row.waiting = _WAITING


def undecided(tx: Tx, row: Row) -> list[ApprovalNeeded]:
    sql = "SELECT call_id, name, arguments FROM approvals WHERE win = ? AND verdict IS NULL"
    found = tx.run(sql + " ORDER BY id", row.id)
    return [ApprovalNeeded(row.name, row.turns, *call) for call in found]


def decide(tx: Tx, row: Row, call_id: str, verdict: Verdict) -> None:
    if not tx.value(
        "UPDATE approvals SET verdict = ?, reason = ?"
        " WHERE win = ? AND call_id = ? AND verdict IS NULL RETURNING 1",
        *("approved" if verdict.approved else "denied", verdict.reason, row.id, storable(call_id)),
    ):
        raise Refused(f"no call {call_id!r} waits for approval in window {row.name!r}")
    row.waiting = _WAITING if undecided(tx, row) else None
    tx.signals.append(Changed(row.id))


def unclaimed(tx: Tx, row: Row) -> set[str]:
    """The calls that have certainly not run. Watchers hear again of those that still wait."""
    for event in undecided(tx, row):
        tx.announce(row, event)
    return {id for (id,) in tx.run("SELECT call_id FROM approvals WHERE win = ?", row.id)}


def claim(tx: Tx, row: Row, call_id: str) -> Verdict | None:
    """Take a decision, if there is one. An approved call counts as begun from here on."""
    tx.fence(row)
    where = "FROM approvals WHERE win = ? AND call_id = ?"
    [(verdict, reason)] = tx.run(f"SELECT verdict, reason {where}", row.id, call_id)
    if verdict == "approved":
        tx.run(f"DELETE {where}", row.id, call_id)
    return Verdict(verdict == "approved", reason) if verdict else None


def clear(tx: Tx, row: Row) -> None:
    tx.run("DELETE FROM approvals WHERE win = ?", row.id)
