"""The supervisors that use the store. What a node held is freed when it leaves or is found dead."""

import json
from collections.abc import Sequence

from wryme_actors.store import items, jobs
from wryme_actors.store.database import Tx

_LOST = "The job was lost in a restart. It is no longer running, and how far it got is unknown."


def join(tx: Tx, stations: Sequence[str]) -> tuple[int, bool]:
    """Returns this node's id, and whether one before it may have left processes behind."""
    # The lock on a store that is not shared proves that every other node is dead.
    dead = [] if tx.database.shared else tx.run("SELECT id FROM nodes")
    for (node,) in dead:
        bury(tx, node, crashed=True)
    for (win,) in tx.run("SELECT id FROM windows WHERE broken IS NOT NULL ORDER BY id"):
        row = tx.window(win)
        row.broken = None
        items.reschedule(tx, row)
    sql = "INSERT INTO nodes (stations, seen) VALUES (?, ?) RETURNING id"
    return tx.value(sql, json.dumps(stations), tx.now), tx.database.shared or bool(dead)


def leave(tx: Tx) -> None:
    bury(tx, tx.node, crashed=False)


def bury(tx: Tx, node: int, *, crashed: bool) -> None:
    tx.save()
    tx.run("DELETE FROM nodes WHERE id = ?", node)
    owned = [win for (win,) in tx.run("SELECT id FROM windows WHERE owner = ?", node)]
    lost = tx.run("SELECT win, id FROM jobs WHERE node = ? ORDER BY started", node)
    tx.lock(owned + [win for win, _ in lost])
    for row in map(tx.window, owned):
        if row.owner == node:
            row.owner = None
            row.resumes += crashed and row.waiting is None  # a parked turn caused no crash
            items.reschedule(tx, row)
    for win, job in lost:
        jobs.finish(tx, tx.window(win), job, _LOST)
