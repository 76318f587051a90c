"""The console on a large store, in Chromium. It prints a Markdown table.

python -m tests.bench.console [WINDOWS [ENTRIES [SECONDS]]]

SECONDS is the length of each stretch of turns. Stretches with the console open and with it closed
take turns, so that a drift in the machine's speed falls on both.
"""

import contextlib
import statistics
import sys
import tempfile
import time

import psutil
import trio

from tests.bench.scale import each, opened
from tests.console.browser import SIZES, Daemon, chromium

ROUNDS = 4


async def fill(store, windows, entries):
    answer = "Here is **one** answer.\n\n- with a list\n- and `code`\n\nNumber {}."
    roles = ("user", "assistant")
    async with opened("http://127.0.0.1:9/v1", store, "unused") as supervisor:
        await each(lambda number: supervisor.window(f"customer/{number}"), range(windows))
        said = [{"role": roles[n % 2], "content": answer.format(n)} for n in range(entries)]
        await supervisor.import_window("long", said)


def appears(context, address, text):
    """The median seconds from a new tab's first request until the text is on its screen."""
    taken = []
    for _ in range(5):
        with context.new_page() as page:
            began = time.perf_counter()
            page.goto(address, wait_until="commit")
            page.evaluate(SHOWN, text)
            taken.append(time.perf_counter() - began)
    return statistics.median(taken)


SHOWN = """async text => {
  do await new Promise(requestAnimationFrame); while (!document.body?.textContent.includes(text));
  await new Promise(requestAnimationFrame);
}"""


def turns(daemon, seconds):
    """Take turns one after another. Gives their count, their seconds and the daemon's CPU time."""
    process, count, began = psutil.Process(daemon.process.pid), 0, time.perf_counter()
    cpu = sum(process.cpu_times()[:2])
    while time.perf_counter() < began + seconds:
        daemon.say("watched" if count % 50 == 0 else f"busy/{began}/{count // 5}", "hello")
        count += 1
    return count, time.perf_counter() - began, sum(process.cpu_times()[:2]) - cpu


def slowdown(context, daemon, address, seconds):
    closed, shown = [], []
    with context.new_page() as page:
        for where, runs in [("about:blank", closed), (address, shown)] * ROUNDS:
            page.goto(where)
            time.sleep(2)  # Loading the page is measured above, and this is about keeping it open.
            runs.append(turns(daemon, seconds))

    def change(index):
        before, after = (
            1e3 * sum(one[index] for one in runs) / sum(one[0] for one in runs)
            for runs in (closed, shown)
        )
        return f"{before:.1f} ms closed, {after:.1f} ms open ({after / before - 1:+.1%})"

    return f"{change(1)}; the daemon's CPU {change(2)}"


def main(windows=100_000, entries=20_000, seconds=10):
    with tempfile.TemporaryDirectory() as folder:
        trio.run(fill, store := f"{folder}/store.db", windows, entries)
        with contextlib.closing(Daemon(store)) as daemon, chromium() as browser:
            context = browser.new_context(**SIZES["desktop"])
            with context.new_page() as page:
                page.goto(daemon.link())
                page.wait_for_selector(".tiles")
            print("| Measure | Figure |\n|---|---|")
            for title, view, query, text in (
                ("A view with no data", "words", {}, "A server that runs"),
                (f"The list of {windows:,} windows", "windows", {}, "customer/"),
                ("The same, by cost", "windows", {"order": "cost"}, "customer/"),
                ("The same, searched", "windows", {"query": "mer/77"}, "customer/77"),
                (f"The end of {entries:,} entries", "window", {"name": "long"}, f"{entries - 1}."),
            ):
                taken = appears(context, daemon.address(view, **query), text)
                print(f"| {title} appears in | {taken * 1e3:.0f} ms |", flush=True)
            turns(daemon, 1)
            for view, query in (("overview", {}), ("windows", {}), ("window", {"name": "watched"})):
                figure = slowdown(context, daemon, daemon.address(view, **query), seconds)
                print(f"| A turn's mean time, with `#/{view}` | {figure} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
