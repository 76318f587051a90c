"""Tokens by window and by day. Days are UTC, so that all nodes agree on them."""

import datetime
import json

import attrs

from wryme_actors.replies import Usage
from wryme_actors.store.database import Tx
from wryme_actors.store.row import Row, digest

DAY = 86_400
TOKENS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")
_DELETED = "(deleted)"
_ADD = (
    "INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (win, day) DO UPDATE SET "
    + ", ".join(f"{column} = usage.{column} + excluded.{column}" for column in TOKENS)
)


@attrs.frozen
class DailyUsage:
    window: str
    day: datetime.date
    usage: Usage


def count(tx: Tx, row: Row, usage: Usage) -> None:
    if not usage.total_tokens:
        return
    day = _today(tx)
    tx.run(_ADD, row.id, day, *attrs.astuple(usage)[:4])
    # The day's total outlives deleted windows. It is kept by node, so that nodes share no row.
    tx.run(
        "INSERT INTO spent VALUES (?, ?, ?)"
        " ON CONFLICT (day, node) DO UPDATE SET tokens = spent.tokens + excluded.tokens",
        *(day, tx.node, usage.total_tokens),
    )


def exhausted(tx: Tx, row: Row) -> str | None:
    """Why the window may make no more requests today."""
    mine = "SELECT input_tokens + output_tokens FROM usage WHERE day = ? AND win = ?"
    everyone = "SELECT sum(tokens) FROM spent WHERE day = ?"
    for name, limit, sql, values in (
        ("window_day_tokens", tx.limits.window_day_tokens, mine, [row.id]),
        ("day_tokens", tx.limits.day_tokens, everyone, []),
    ):
        if limit is not None and (tx.value(sql, _today(tx), *values) or 0) >= limit:
            return (
                f"today's budget of {limit} tokens is spent (Limits.{name}); it renews at 00:00 UTC"
            )
    return None


def daily(
    tx: Tx, window: str | None, day: datetime.date | None, after: tuple[int, str] | None, most: int
) -> list[tuple[tuple[int, str], DailyUsage]]:
    """A page of the days' usage, by window and then by day."""
    conditions, values = ["(win, day) > (?, ?)"], [*(after or (0, ""))]
    if window is not None:
        conditions.append(
            "win = (SELECT id FROM windows WHERE digest = ?"
            " UNION ALL SELECT win FROM deleted_windows WHERE digest = ?)"
        )
        values += [digest(window)] * 2
    if day is not None:
        conditions.append("day = ?")
        values.append(day.isoformat())
    rows = tx.run(
        f"SELECT win, name_json, day, {', '.join(TOKENS)} FROM usage LEFT JOIN windows ON id = win"
        f" WHERE {' AND '.join(conditions)} ORDER BY win, day LIMIT ?",
        *(*values, most),
    )
    found = []
    for win, stored, date, *tokens in rows:
        name = json.loads(stored) if stored else _DELETED if window is None else window
        used = DailyUsage(name, datetime.date.fromisoformat(date), Usage(*tokens))
        found.append(((win, date), used))
    return found


def keep_nameless(tx: Tx, row: Row) -> None:
    """The window is being deleted. What it has spent stays, under a digest of its name."""
    if tx.run("SELECT 1 FROM usage WHERE win = ? LIMIT 1", row.id):
        tx.run("INSERT INTO deleted_windows VALUES (?, ?)", row.id, digest(row.name))


def inherit(tx: Tx, row: Row) -> None:
    """A new window takes over what a deleted one of its name has spent."""
    if old := tx.value("SELECT win FROM deleted_windows WHERE digest = ?", digest(row.name)):
        tx.run("DELETE FROM deleted_windows WHERE win = ?", old)
        tx.run("UPDATE usage SET win = ? WHERE win = ?", row.id, old)


def _today(tx: Tx) -> str:
    return datetime.datetime.fromtimestamp(tx.now, datetime.UTC).date().isoformat()
