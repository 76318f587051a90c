"""Times everything in a store of a year, and in one of a tenth of a year. It prints a table.

    python -m tests.bench.aged [sqlite] [postgres]

Building the stores takes about ten minutes. If AGED names a folder, they are kept there.
Both stores are served by this process and take turns, so that a slow second is slow for both.
"""

import collections
import contextlib
import gc
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

import trio

from tests.bench.__main__ import RUNS, table
from tests.bench.aged import bot, cases, year
from tests.bench.scale import opened
from tests.console.browser import SIZES, chromium
from tests.postgres import server
from wryme_actors.store.to_postgres import copy_store

DAYS = (36, 364)
ROUNDS, FEW_ROUNDS, TARGET = 7 * RUNS, 3 * RUNS, 1.5
_OF_A_WINDOW = ("", "/turns", "/book", "/files", "/settings", "/rehearse")
VIEWS = {
    **{view: {} for view in ("overview", "windows", "waiting", "people", "books", "review")},
    **{f"window{part}": {"name": cases.OLD} for part in _OF_A_WINDOW},
    "window/turn": {"name": cases.OLD, "turn": 3},
    "person": {"id": cases.PERSON},
    "book": {"circle": year.name_of(3, 8)},
    "search": {},
    "words": {},
}
_LOADED = """async () => {
  do await new Promise(requestAnimationFrame);
  while (!document.querySelector(".shell main") || document.querySelector(".skeleton"));
}"""


def built(folder):
    now = time.time()
    for days in DAYS:
        if not (path := Path(folder, f"{days} days.db")).exists():
            trio.run(
                year.build, unfinished := path.with_suffix(".part"), days, year.WINDOWS_A_DAY, now
            )
            unfinished.rename(path)
        yield path


async def measure(stores, folder):
    """Returns the seconds of each case, in each store."""
    seconds = collections.defaultdict(lambda: ([], []))

    def timer(side, way=""):
        async def timed(name, call):
            began = time.perf_counter()
            try:
                return await call
            finally:
                seconds[name, way][side].append(time.perf_counter() - began)

        return timed

    async def start_and_stop(store):
        async with opened("http://127.0.0.1:9/v1", store, "unused"):
            pass

    for _ in range(ROUNDS):
        for side, store in enumerate(stores):
            await timer(side)("start and stop", start_and_stop(store))
    async with contextlib.AsyncExitStack() as stack:
        bots = [
            await stack.enter_async_context(bot.running(store, Path(folder, f"files {side}")))
            for side, store in enumerate(stores)
        ]
        gc.disable()  # or else a collection would fall on the same few cases in every round
        for round in range(ROUNDS):
            for side, one in enumerate(bots):
                gc.collect()
                await cases.operations(one.local, timer(side), f"own-{round}")
                await cases.operations(one.remote, timer(side, "route"), f"remote-{round}")
                await cases.own_process(one, timer(side), f"own-{round}")
                await cases.routes(one, timer(side), f"route-{round}")
        gc.enable()
        links = [(await one.http.post("/console/link")).json()["path"] for one in bots]
        urls = [str(one.http.base_url) for one in bots]
        await trio.to_thread.run_sync(_views, urls, links, seconds)
        for side, one in enumerate(bots):
            await cases.everywhere(one.local, timer(side))
    return seconds


def _views(urls, links, seconds):
    with chromium() as browser:
        pages = [browser.new_context(**SIZES["desktop"]).new_page() for _ in urls]
        for page, url, link in zip(pages, urls, links, strict=True):
            page.goto(url + link)
            page.evaluate(_LOADED)
        for view, query in [*VIEWS.items()] * FEW_ROUNDS:
            for side, (page, url) in enumerate(zip(pages, urls, strict=True)):
                began = time.perf_counter()
                with page.expect_event("framenavigated"):
                    page.evaluate(
                        "to => { location = to }", f"{url}/console/#/{view}?{urlencode(query)}"
                    )
                page.evaluate(_LOADED)
                seconds[f"#/{view}", "view"][side].append(time.perf_counter() - began)


def report(database, seconds):
    rows = []
    for (name, way), both in seconds.items():
        young, old = (1e3 * statistics.median(some) for some in both)
        rows.append((old / young, f"{name} ({way})" if way else name, young, old, name))
    flat = [ratio for ratio, *_, name in rows if name not in cases.WHOLE_STORE]
    print(
        f"{database}: {sum(ratio <= TARGET for ratio, *_ in rows)} of {len(rows)} cases take at"
        f" most {TARGET}× as long in the old store. The median is {statistics.median(flat):.2f}×.\n"
    )
    shown = [one for one in sorted(rows, reverse=True) if one[0] > 1.25]
    head = [f"Over 1.25× on {database}", "Young, ms", "Old, ms", "Old ÷ young"]
    table(head, ((name, young, old, f"{ratio:.1f}×") for ratio, name, young, old, _ in shown))


def main(*chosen):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = os.environ["XDG_DATA_HOME"] = folder
        Path(kept := os.environ.get("AGED", folder)).mkdir(exist_ok=True)
        paths = [*built(kept)]
        if not chosen or "sqlite" in chosen:
            copies = [shutil.copy(path, Path(folder, f"copy of {path.name}")) for path in paths]
            os.sync()
            report("SQLite", trio.run(measure, [*map(str, copies)], folder))
        if not chosen or "postgres" in chosen:
            with server.running(max_wal_size="8GB") as postgres:
                for path, url in zip(paths, urls := [postgres.fresh() for _ in paths], strict=True):
                    copy_store(path, url)
                for upkeep in ("VACUUM", "CHECKPOINT"):  # as the server would long since have done
                    server.query(postgres.url("admin"), upkeep)
                report("PostgreSQL", trio.run(measure, urls, folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
