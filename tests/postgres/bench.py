"""Turns per second on one and on two nodes, and what a turn costs the database.

    .venv/bin/python -m tests.postgres.bench [SECONDS]

It starts a PostgreSQL with default settings, and the benchmark's mock shop. In each node process,
windows ask in a closed loop and get a one-word reply, so the store is nearly all of the work.
"""

import contextlib
import json
import subprocess
import sys
import time
from collections import Counter

import psutil
import trio

from tests.postgres import server
from wryme_actors import Shop, Station, open_supervisor

WINDOWS = 200  # on all nodes together
TURNS = 20  # of each, before a new one takes its place
WARM_UP = 3.0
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

    shops, stations = (
        [Shop(name="mock", url=url)],
        [Station(name="s", model="deltas=1", shop="mock")],
    )
    async with (
        open_supervisor(store=store, shops=shops, stations=stations) as supervisor,
        trio.open_nursery() as nursery,
    ):
        for place in range(int(windows)):
            nursery.start_soon(talk, place)
        print("ready", flush=True)
        await trio.lowlevel.wait_readable(sys.stdin)
        nursery.cancel_scope.cancel()


def spawn(*arguments):
    """Leaving the block closes its input, which stops it."""
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def cpu(*processes):
    seconds = 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])  # with that of the children that have ended
    return seconds


def measure(postgres, url, nodes, windows, seconds):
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
            stack.enter_context(spawn(__spec__.name, "node", n, store, url, windows // nodes))
            for n in range(nodes)
        ]
        for process in processes:
            assert process.stdout.readline(), "a node failed to start"
        time.sleep(WARM_UP)
        before = counts()
        time.sleep(seconds)
        used = counts() - before
    turns = used["turns"]
    return {
        "nodes": nodes,
        "windows": windows,
        "turns a second": round(turns / used["seconds"]),
        "node ms": round(1000 * used["nodes"] / turns, 2),
        "database ms": round(1000 * used["database"] / turns, 2),
        "statements": round(used["statements"] / turns, 1),
        "commits": round(used["commits"] / turns, 2),
        "WAL bytes": round(used["wal"] / turns),
        "stored bytes": round(used["stored"] / turns),
    }


def main(seconds="12"):
    with (
        server.running(shared_preload_libraries="pg_stat_statements") as postgres,
        spawn("tests.bench.shop") as shop,
    ):
        server.query(postgres.url("admin"), "CREATE EXTENSION pg_stat_statements")
        url = f"http://127.0.0.1:{int(shop.stdout.readline())}/v1"
        print("Costs are for one turn.")
        for nodes, windows in ((1, 1), (1, WINDOWS), (2, WINDOWS)):
            print(json.dumps(measure(postgres, url, nodes, windows, float(seconds))), flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["node"]:
        trio.run(node, *sys.argv[2:])
    else:
        main(*sys.argv[1:])
