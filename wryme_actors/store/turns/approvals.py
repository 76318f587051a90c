"""Calls that wait for the application to approve them, or to give their result.

An approval is stored with its step, and claimed just before the call runs, so a call that is still
in the table has certainly not begun. A delegate's calls are shown and decided in its root window.
"""

import json
import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

import attrs
from msgspec import Struct

from wryme_actors.errors import Refused
from wryme_actors.history.entries import Call
from wryme_actors.history.events import ApprovalNeeded
from wryme_actors.history.text import storable
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.engine.deferred import deletion
from wryme_actors.store.engine.signals import Announced, Changed
from wryme_actors.store.history import usage
from wryme_actors.store.prefixes import has_prefix
from wryme_actors.store.row import Row, digest

_WAITING = ("a call needs approval", "a call waits for its result")
_OPEN = "verdict IS NULL AND (expires IS NULL OR expires > ?)"
_CLEAR = deletion("approvals", "win")
_IN_WINDOW = "(win = ? OR approvals.root = ?)"


class Verdict(Struct, frozen=True):
    """`text` is the reason for a denial, or the result of a call that was resolved or failed."""

    kind: Literal["approved", "denied", "resolved", "failed", "expired"]
    text: str = ""
    by: str | None = None


class Guarded(NamedTuple):
    seconds: float | None  # for which the call may wait
    reason: str | None = None


def request(tx: Tx, row: Row, calls: Mapping[Call, Guarded], *, external: bool = False) -> None:
    """Asking twice changes nothing. A tool that is allowed for good is approved at once."""
    tx.fence(row)
    for call, (seconds, reason) in calls.items():
        expires = None if seconds in (None, math.inf) else tx.now + (seconds or 0)
        if not external and call.name in usage.payer(tx, row).settings.allowed:
            put_off(tx, row, call, None)
        elif _insert(tx, row, call, external, expires, reason):
            row.wait_for(_WAITING[external])
            _announce(tx, row, "win = ? AND call_id = ?", row.id, call.id)


def put_off(tx: Tx, row: Row, call: Call, by: str | None) -> None:
    """Note that a call may run and has not begun, so that after a stop it runs all the same."""
    tx.fence(row)
    _insert(tx, row, call, False, None, None)
    sql = "UPDATE approvals SET verdict = 'approved', decided_by = ? WHERE win = ? AND call_id = ?"
    tx.run(sql, tx.private(by), row.id, call.id)


def undecided(tx: Tx, row: Row) -> list[ApprovalNeeded]:
    return [event for _, event in _listed(tx, _IN_WINDOW, row.id, row.id)]


def everywhere(
    tx: Tx, prefix: str | None, feed: str | None, after: int | None, most: int
) -> list[tuple[int, ApprovalNeeded]]:
    """A page of all windows' undecided calls, less those that the `feed` has acknowledged."""
    condition, *named = has_prefix(prefix, "text_of(top.name_json)", "top")
    where = f"{condition} AND approvals.id > ?"
    told = "" if feed is None else f"%{digest(feed)}%"
    return _listed(tx, f"{where} AND told || ' ' NOT LIKE ?", *named, after or 0, told, most=most)


def acknowledge(tx: Tx, feed: str, window: str, call_id: str, external: bool) -> None:
    """A call that waits for approval, and then for its result, is acknowledged for each."""
    tx.run(
        "UPDATE approvals SET told = told || ? WHERE call_id = ? AND external = ?"
        " AND told NOT LIKE ? AND coalesce(root, win) = (SELECT id FROM windows WHERE digest = ?)",
        *(digest(feed), storable(call_id), int(external), f"%{digest(feed)}%", digest(window)),
    )


def decide(tx: Tx, row: Row, call_id: str, verdict: Verdict, always: bool = False) -> None:
    """Any call can be denied. Otherwise an external one is resolved, and another is approved."""
    where = f"{_IN_WINDOW} AND call_id = ? AND {_OPEN}"
    values = (row.id, row.id, storable(call_id), tx.now)
    sql = f"SELECT id, win, external, text_of(name) FROM approvals WHERE {where}"
    if not (found := tx.run(sql + tx.database.for_update, *values)):
        raise Refused(f"no call {call_id!r} waits for approval in window {row.name!r}")
    id, win, external, name = found[0]
    if verdict.kind != "denied" and external == (verdict.kind == "approved"):
        needed = "its result, through resolve" if external else "approve or deny"
        raise Refused(f"call {call_id!r} waits for {needed}")
    sql = "UPDATE approvals SET verdict = ?, reason = ?, decided_by = ? WHERE id = ?"
    tx.run(sql, verdict.kind, tx.private(verdict.text), tx.private(verdict.by), id)
    if always and name not in (allowed := row.settings.allowed):
        row.settings = attrs.evolve(row.settings, allowed=[*allowed, name])
    if win == row.id:
        _note_waiting(tx, row)
    tx.signals.append(Changed(win))


def unclaimed(tx: Tx, row: Row) -> set[str]:
    """The calls that have certainly not run. Watchers hear again of those that still wait."""
    _announce(tx, row, "win = ?", row.id)
    sql = "SELECT call_id FROM approvals WHERE win = ? AND external = 0"
    return {id for (id,) in tx.run(sql, row.id)}


def claim(tx: Tx, row: Row, call_id: str) -> Verdict | float:
    """Take the decision, or else the seconds left for one. An approved call now counts as begun."""
    tx.fence(row)
    where = "WHERE win = ? AND call_id = ?"
    expire = (
        f"UPDATE approvals SET verdict = 'expired' {where} AND verdict IS NULL AND expires <= ?"
    )
    tx.run(expire, row.id, call_id, tx.now)
    sql = f"SELECT verdict, text_of(reason), text_of(decided_by), expires FROM approvals {where}"
    [(kind, text, by, expires)] = tx.run(sql, row.id, call_id)
    if kind is None:
        return math.inf if expires is None else float(expires - tx.now)
    if kind == "approved":
        tx.run(f"DELETE FROM approvals {where}", row.id, call_id)
    _note_waiting(tx, row)
    return Verdict(kind, text or "", by)


def clear(tx: Tx, row: Row) -> None:
    tx.defer(_CLEAR, [row.id])


def _insert(
    tx: Tx, row: Row, call: Call, external: bool, expires: float | None, why: str | None
) -> bool:
    if tx.value("SELECT 1 FROM approvals WHERE win = ? AND call_id = ?", row.id, call.id):
        return False
    tx.run(
        "INSERT INTO approvals (win, call_id, name, arguments, external, expires, root, why)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        *(row.id, call.id, tx.private(call.name), tx.private(call.arguments)),
        *(int(external), expires, row.root, tx.private(why)),
    )
    return True


def _note_waiting(tx: Tx, row: Row) -> None:
    external = tx.value(
        f"SELECT min(external) FROM approvals WHERE win = ? AND {_OPEN}", row.id, tx.now
    )
    row.wait_for(None if external is None else _WAITING[external])


def _announce(tx: Tx, row: Row, where: str, *values: object) -> None:
    tx.save()
    tx.signals += (Announced(row.root or row.id, event) for _, event in _listed(tx, where, *values))


def _listed(
    tx: Tx, where: str, *values: object, most: int = 2**62
) -> list[tuple[int, ApprovalNeeded]]:
    rows = tx.run(
        "SELECT approvals.id, text_of(top.name_json), top.turns, text_of(own.name_json),"
        " call_id, text_of(name), text_of(arguments), external, expires, text_of(why)"
        " FROM approvals JOIN windows AS own ON own.id = win"
        " JOIN windows AS top ON top.id = coalesce(approvals.root, win)"
        f" WHERE {where} AND {_OPEN} ORDER BY approvals.id LIMIT ?",
        *(*values, tx.now, most),
    )
    found = []
    for id, top, turn, own, call_id, name, arguments, external, expires, why in rows:
        delegate = None if own == top else json.loads(own)
        call = (call_id, name, arguments, bool(external), expires, delegate, why)
        found.append((id, ApprovalNeeded(json.loads(top), turn, *call)))
    return found
