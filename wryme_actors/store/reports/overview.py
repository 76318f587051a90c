"""Looking across all the windows: a searchable list of them, and what waits in them.

The usual order, by activity, has an index. An index for each other order would slow every turn, so
those, and a search for words, read every window. These reads therefore go through the scanner.
"""

import json
from collections import Counter
from typing import Any, Literal, get_args

import attrs

from wryme_actors.replies import Usage
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.history import usage
from wryme_actors.store.prefixes import of_its_window, shortlist
from wryme_actors.store.queue import queued
from wryme_actors.store.queue.jobs import Job
from wryme_actors.store.queue.queued import Pending
from wryme_actors.store.reports.names import matching
from wryme_actors.store.row import Row

State = Literal["running", "waiting", "held", "paused", "failed", "broken", "idle"]
Order = Literal["active", "name", "turns", "cost", "tokens"]

# A parked turn has only its sentence to say why: see `usage.exhausted` and `store.delegates`.
# A delegate that has done its task is kept paused, which nobody needs to attend to.
_STATE = """CASE
    WHEN broken IS NOT NULL THEN 'broken'
    WHEN running = 0 AND paused = 1 AND root IS NULL THEN 'paused'
    WHEN running = 0 THEN CASE WHEN failed_turns > 0 THEN 'failed' ELSE 'idle' END
    WHEN waiting IS NULL OR waiting = 'a delegate is at work' THEN 'running'
    WHEN substr(waiting, 9, 6) = 'budget' THEN 'held'
    ELSE 'waiting' END"""
# Three indexes together hold every window that is not idle: see the invariants in `store/row.py`.
_RUNNING = (
    "SELECT id FROM windows WHERE owner IS NOT NULL UNION SELECT id FROM windows WHERE due = 0"
)
_NOT_IDLE = (
    f"{_RUNNING} UNION SELECT id FROM windows"
    " WHERE broken IS NOT NULL OR failed_turns > 0 OR (paused = 1 AND root IS NULL)"
)
_SPENT = "(SELECT coalesce(sum({}), 0) FROM spending WHERE win = windows.id)"
_ORDERS: dict[Order, str] = {
    "active": "active_hour {0}, active",
    "name": "lower(text_of(name_json))",
    "turns": "turns",
    "cost": _SPENT.format("cost"),
    "tokens": _SPENT.format("input_tokens + output_tokens"),
}


@attrs.frozen(kw_only=True)
class ListedWindow:
    """A window in a list. `why` explains its state, and `usage` is all that it has used.

    `known_cost` leaves out the tokens that have no price. A delegate's use is its parent's.
    """

    name: str
    state: State
    why: str | None
    station: str | None
    parent: str | None
    turns: int
    last_active: float | None  # This is in seconds since 1970.
    usage: Usage
    known_cost: float


@attrs.frozen
class FoundWindows:
    """One page. `counts` has how many of all the matches are in each state."""

    windows: list[ListedWindow]
    counts: dict[str, int]


@attrs.frozen
class PendingIn:
    window: str
    pending: Pending


@attrs.frozen
class JobIn:
    window: str
    job: Job


@attrs.frozen(kw_only=True)
class Backlog:
    """The first of each kind of thing that waits. `counts` has how many there are of each."""

    timers: list[PendingIn]
    queued: list[PendingIn]
    jobs: list[JobIn]
    held: list[ListedWindow]
    counts: dict[str, int]


def search(
    tx: Tx,
    prefix: str,
    query: str = "",
    state: State | None = None,
    order: Order = "active",
    descending: bool = True,
    start: int = 0,
    limit: int = 50,
) -> FoundWindows:
    where, values = matching(prefix, query)
    counts = _counts(tx, prefix, query)
    if state:
        where, values = f"{where} AND {_STATE} = ?", [*values, state]
        where += "" if state == "idle" else f" AND id IN ({_NOT_IDLE})"
    if not limit or start >= (counts[state] if state else sum(counts.values())):
        return FoundWindows([], counts)
    direction = "DESC" if descending else "ASC"
    found = tx.run(
        f"SELECT id FROM windows WHERE {where}"
        f" ORDER BY {_ORDERS[order].format(direction)} {direction}, id {direction}"
        " LIMIT ? OFFSET ?",
        *(*values, limit, start),
    )
    return FoundWindows([listed(tx, row) for (win,) in found if (row := tx.peek(win))], counts)


def _counts(tx: Tx, prefix: str, query: str) -> dict[str, int]:
    where, values = matching(prefix, query)
    if prefix or query:
        total = tx.value(f"SELECT count(*) FROM windows WHERE {where}", *values)
    else:  # Without a condition, the database need not look at the rows.
        drafts = tx.value("SELECT count(*) FROM windows WHERE draft = 1")
        total = tx.value("SELECT count(*) FROM windows") - drafts
    busy = Counter(_states(tx, _NOT_IDLE, prefix, query).values())
    return dict.fromkeys(get_args(State), 0) | busy | {"idle": total - busy.total()}


def _states(tx: Tx, among: str, prefix: str, query: str = "") -> dict[int, str]:
    """Those of the windows that a query finds, less the idle ones."""
    where, values = matching(prefix, query, by_family=False)
    sql = f"SELECT id, {of_its_window(_STATE, where, 'busy.id')} FROM ({among}) AS busy"
    return {win: state for win, state in tx.run(sql, *values) if state not in (None, "idle")}


def listed(tx: Tx, row: Row) -> ListedWindow:
    sums = ", ".join(f"coalesce(sum({column}), 0)" for column in usage.COLUMNS)
    [spent] = tx.run(f"SELECT {sums} FROM spending WHERE win = ?", row.id)
    state = tx.value(f"SELECT {_STATE} FROM windows WHERE id = ?", row.id)
    why = row.broken or row.waiting
    if state == "failed":
        sql = "SELECT text_of(error) FROM turns WHERE win = ? AND turn = ?"
        why = tx.value(sql, row.id, row.turns)
    return ListedWindow(
        name=row.name,
        state=state,
        why=why,
        station=row.station,
        parent=next(reversed(row.settings.ancestors), None),
        turns=row.turns,
        last_active=row.active or None,
        usage=usage.from_columns(*spent),
        known_cost=usage.from_columns(*spent[:-1], 0).cost or 0,
    )


def backlog(tx: Tx, prefix: str, most: int) -> Backlog:
    where, values = matching(prefix, "", by_family=False)
    inside = f"{shortlist(tx, prefix)} AND {of_its_window(where)}"
    counts: dict[str, int] = {}

    def first(kind: str, table: str, wanted: str, columns: str) -> list[Any]:
        """The rows are in the order of their first two columns, and end with the window's name."""
        source = f"FROM {table} WHERE {wanted} AND {inside}"
        counted = (source, *values) if prefix else (f"FROM {table} WHERE {wanted}",)
        counts[kind] = tx.value(f"SELECT count(*) {counted[0]}", *counted[1:])
        sql = f"SELECT {columns}, {of_its_window('text_of(name_json)')} {source}"
        return tx.run(f"{sql} ORDER BY 1, 2 LIMIT ?", *values, most)

    def pending(kind: str, condition: str) -> list[PendingIn]:
        rows = first(kind, "items", condition, "items.due, items.id, text_of(body), wake, cron")
        return [
            PendingIn(json.loads(name), queued.as_pending(id, body, wake, due, cron))
            for due, id, body, wake, cron, name in rows
        ]

    jobs = first("jobs", "jobs", "1 = 1", "started, jobs.id, text_of(what)")
    rows = (tx.peek(win) for win, state in _states(tx, _RUNNING, prefix).items() if state == "held")
    held = sorted(filter(None, rows), key=lambda row: (row.active, row.id), reverse=True)
    counts["held"] = len(held)
    return Backlog(
        timers=pending("timers", "items.due > 0"),
        queued=pending("queued", "items.due = 0"),
        jobs=[JobIn(json.loads(name), Job(id, what, tx.now - at)) for at, id, what, name in jobs],
        held=[listed(tx, row) for row in held[:most]],
        counts=counts,
    )
