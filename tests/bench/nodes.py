"""Turns per second on one and on two nodes, and what a turn costs the database.

It starts a PostgreSQL with default settings. In each node process, windows ask in a closed loop
and get a one-word reply, so the store is much of the work.
"""

import contextlib
import sys
import time
from collections import Counter
from statistics import median

import psutil
import trio

from tests.bench.process import spawn
from tests.bench.scale import opened
from tests.postgres import server

WINDOWS = 200  # on all nodes together
TURNS = 20  # of each, before a new one takes its place
WARM_UP, SECONDS = 3, 10
RATE = "Turns a second"
_COUNTS = """
    SELECT (SELECT sum(calls) FROM pg_stat_statements), pg_current_wal_lsn() - '0/0',
    (SELECT count(*) FROM turns), (SELECT posted FROM wryme), (
        SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables
        WHERE schemaname = current_schema() AND relname != 'signals'
    )
"""


async def node(name, store, url, windows):
    async def talk(place):
        for generation in range(10**9):
            window = await supervisor.window(f"{name} {place} {generation}")
            for _ in range(TURNS):
                await window.ask("Say one word.")

    async with opened(url, store, "deltas=1") as supervisor, trio.open_nursery() as nursery:
        for place in range(int(windows)):
            nursery.start_soon(talk, place)
        print("ready", flush=True)
        await trio.lowlevel.wait_readable(sys.stdin)
        nursery.cancel_scope.cancel()


def cpu(*processes):
    seconds = 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])  # with that of the children that have ended
    return seconds


def measure(postgres, url, nodes, windows, **where):
    store = postgres.fresh()
    admin = store.replace("//wryme:", "//admin:") + ",public"

    def counts():
        names = ("statements", "wal", "turns", "commits", "stored")
        return Counter(
            dict(zip(names, map(float, server.query(admin, _COUNTS)[0]), strict=True)),
            seconds=time.monotonic(),
            database=cpu(postgres.process, *postgres.process.children()),
            nodes=cpu(*(psutil.Process(process.pid) for process in processes)),
        )

    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(spawn("nodes", n, store, url, windows // nodes, **where))
            for n in range(nodes)
        ]
        for process in processes:
            assert process.stdout.readline(), "a node failed to start"
        time.sleep(WARM_UP)
        before = counts()
        time.sleep(SECONDS)
        used = counts() - before
    turns = used["turns"]
    return {
        "Nodes": nodes,
        "Windows": windows,
        RATE: turns / used["seconds"],
        "Node CPU, ms": 1000 * used["nodes"] / turns,
        "Database CPU, ms": 1000 * used["database"] / turns,
        "Statements": used["statements"] / turns,
        "Commits": used["commits"] / turns,
        "WAL bytes": used["wal"] / turns,
        "Stored bytes": used["stored"] / turns,
    }


def costs(url, runs, other):
    """The medians of some runs. Another checkout, which needs psycopg, takes turns with ours."""

    def run(*size):
        found = measure(postgres, url, *size)
        if other:
            theirs = measure(
                postgres, url, *size, python=other / ".venv/bin/python", checkout=other
            )
            found["Turns a second ÷ the other's"] = found[RATE] / theirs[RATE]
        return found

    with server.running(shared_preload_libraries="pg_stat_statements") as postgres:
        server.query(postgres.url("admin"), "CREATE EXTENSION pg_stat_statements")
        sizes = (1, 1), (1, WINDOWS), (2, WINDOWS)
        found = [[run(*size) for _ in range(runs)] for size in sizes]
    return [{key: median(one[key] for one in some) for key in some[0]} for some in found]


if __name__ == "__main__":
    trio.run(node, *sys.argv[1:])
