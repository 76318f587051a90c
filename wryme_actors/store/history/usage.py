"""Tokens and money by window, day and model. Days are UTC, so that all nodes agree on them.

Money is stored as a whole number of billionths, so that no sum drifts. What a delegate uses is
counted for the window at the top of those that it works for.
"""

import datetime
import json
from collections.abc import Collection, Iterable

import attrs

from wryme_actors.replies import COST_DIGITS, Usage
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.engine.deferred import summing
from wryme_actors.store.prefixes import has_prefix, within
from wryme_actors.store.row import Row, digest
from wryme_actors.value import Value

DAY = 86_400
COLUMNS = (
    *("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens", "cache_write_tokens"),
    *("cost", "unpriced"),
)
# In SQL, "+ 0" keeps an index from being walked just for the sake of its order.
GROUPS = {"window": "win + 0", "prefix": "win + 0", "model": "model", "day": "day"}
_UNITS = 10**COST_DIGITS
_DELETED = "(deleted)"
_NO_WINDOW = 2**52  # No window has an id as high as this.
_NAME = "coalesce(text_of(windows.name_json), deleted_windows.name_json)"
_ADD = summing("spending", ("win", "day", "model"), COLUMNS)
# The day's total outlives deleted windows. It is kept by node, so that nodes share no row.
_ADD_TO_DAY = summing("spent", ("day", "node"), ("tokens", "cost"))
_WINDOWS_DAY = (
    "SELECT sum(input_tokens + output_tokens), sum(cost) FROM spending WHERE win = ? AND day = ?"
)
_STORES_DAY = "SELECT sum(tokens), sum(cost) FROM spent WHERE day = ?"
_AMONG = (
    "win IN (SELECT id FROM windows WHERE {} UNION ALL SELECT win FROM deleted_windows WHERE {})"
)


@attrs.frozen
class DailyUsage(Value):
    """What one group used. A field that the usage was not grouped by is None.

    In a grouping by prefix, `window` is the prefix.
    """

    window: str | None
    day: datetime.date | None
    usage: Usage
    model: str | None = None


def to_columns(usage: Usage) -> tuple[int, ...]:
    return (
        *(usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.reasoning_tokens),
        *(usage.cache_write_tokens, round((usage.cost or 0) * _UNITS), int(usage.cost is None)),
    )


def from_columns(*values: int) -> Usage:
    *tokens, written, cost, unpriced = map(int, values)
    return Usage(*tokens, cache_write_tokens=written, cost=None if unpriced else cost / _UNITS)


def count(tx: Tx, row: Row, model: str, usage: Usage) -> None:
    _count(tx, row.root or row.id, model, usage)


def count_apart(tx: Tx, account: str, model: str, usage: Usage) -> None:
    """Count what no window has used, under a name that is kept as a deleted window's is."""
    key = digest(account)
    win = tx.value(
        "INSERT INTO deleted_windows VALUES (?, ?, ?)"
        " ON CONFLICT (digest) DO UPDATE SET name_json = excluded.name_json RETURNING win",
        *(_NO_WINDOW + int(key[:12], 16), key, json.dumps(account)),
    )
    _count(tx, win, model, usage)


def _count(tx: Tx, win: int, model: str, usage: Usage) -> None:
    if not (usage.total_tokens or usage.cost):
        return
    day, values = _today(tx), to_columns(usage)
    tx.add(_ADD, (win, day, model), values)
    tx.add(_ADD_TO_DAY, (day, tx.node), (usage.total_tokens, values[COLUMNS.index("cost")]))


def payer(tx: Tx, row: Row) -> Row:
    """The window whose budget this one spends."""
    return (row.root and tx.peek(row.root)) or row


def exhausted(tx: Tx, row: Row | None) -> str | None:
    """Why the window, or else the store, may make no more requests today.

    A window's own budget overrides the limits'.
    """
    paying, limits = row and payer(tx, row), tx.limits
    own = paying.settings.budget if paying else {}
    for index, kind in enumerate(("tokens", "cost")):
        windows = getattr(limits, f"window_day_{kind}") if paying else None
        source = "the window's own" if kind in own else f"Limits.window_day_{kind}"
        for most, name, sql, values in (
            (own.get(kind, windows), source, _WINDOWS_DAY, [paying and paying.id]),
            (getattr(limits, f"day_{kind}"), f"Limits.day_{kind}", _STORES_DAY, []),
        ):
            if most is None:
                continue
            spent = int(tx.run(sql, *values, _today(tx))[0][index] or 0)
            if (spent / _UNITS if kind == "cost" else spent) >= most:
                budget = f"{most:g} in money" if kind == "cost" else f"{most} tokens"
                return f"today's budget of {budget} is spent ({name}); it renews at 00:00 UTC"
    return None


def summed(
    tx: Tx,
    window: str | None,
    prefix: str | None,
    days: tuple[datetime.date, datetime.date] | None,
    by: Collection[str],
) -> list[DailyUsage]:
    """The usage from the first of `days` to the last. What it is not summed `by` is arbitrary."""
    conditions, values = ["1 = 1"], list[object]()

    def require(condition: str, *more: object) -> None:
        conditions.append(condition)
        values.extend(more)

    if days:
        require("day BETWEEN ? AND ?", *(day.isoformat() for day in days))
    if window is not None:
        require(_AMONG.format("digest = ?", "digest = ?"), *[digest(window)] * 2)
    if prefix and (days or window is not None):
        require(*has_prefix(prefix, _NAME))
    elif prefix:
        living, own = within(prefix)
        deleted, *theirs = has_prefix(prefix, "name_json", None)
        require(_AMONG.format(living, f"name_json IS NOT NULL AND {deleted}"), *own, *theirs)
    keys = [GROUPS[group] for group in GROUPS if group in by]
    rows = tx.run(
        f"SELECT min(day), min(win), min(model), min({_NAME}),"
        f" {', '.join(f'sum({column})' for column in COLUMNS)} FROM spending"
        " LEFT JOIN deleted_windows USING (win) LEFT JOIN windows ON id = win"
        f" WHERE {' AND '.join(conditions)} GROUP BY {', '.join(keys) or 'unpriced'}"
        " ORDER BY 1, 2, 3",
        *values,
    )
    found = []
    for day, _, model, stored, *counts in rows:
        name = json.loads(stored) if stored else _DELETED if window is None else window
        date = datetime.date.fromisoformat(day)
        found.append(DailyUsage(name, date, from_columns(*counts), model))
    return found


def grouped(rows: Iterable[DailyUsage], by: Collection[str], separator: str) -> list[DailyUsage]:
    """Sum the rows. A name's prefix is all of it up to and with its first `separator`."""
    sums: dict[tuple[object, ...], Usage] = {}
    for row in rows:
        prefix = "".join(str(row.window).partition(separator)[:2]) if "prefix" in by else None
        key = (
            row.window if "window" in by else prefix,
            row.day if "day" in by else None,
            (row.model or None) if "model" in by else None,
        )
        sums[key] = sums.get(key, Usage()) + row.usage
    return [DailyUsage(name, day, used, model) for (name, day, model), used in sums.items()]  # type: ignore[arg-type]


def keep(tx: Tx, row: Row, account: str | None) -> None:
    """The window is being deleted, and what it has spent stays.

    That is kept under a digest of the window's name, or else under the name of an `account`.
    """
    if not (spent := tx.run("DELETE FROM spending WHERE win = ? RETURNING *", row.id)):
        return
    name, shown = (row.name, None) if account is None else (account, json.dumps(account))
    win = tx.value(
        "INSERT INTO deleted_windows VALUES (?, ?, ?)"
        " ON CONFLICT (digest) DO UPDATE"
        " SET name_json = coalesce(excluded.name_json, deleted_windows.name_json) RETURNING win",
        *(row.id, digest(name), shown),
    )
    for _, day, model, *counts in spent:
        tx.add(_ADD, (win, day, model), counts)


def inherit(tx: Tx, row: Row) -> None:
    """A new window takes over what a deleted one of its name has spent."""
    if old := tx.value("SELECT win FROM deleted_windows WHERE digest = ?", digest(row.name)):
        tx.run("DELETE FROM deleted_windows WHERE win = ?", old)
        tx.run("UPDATE spending SET win = ? WHERE win = ?", row.id, old)


def _today(tx: Tx) -> str:
    return datetime.datetime.fromtimestamp(tx.now, datetime.UTC).date().isoformat()
