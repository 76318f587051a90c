"""One measure of size, age or delay, in a fresh process. It prints its figures as JSON.

python -m tests.bench.scale MEASURE URL STORE SIZE
"""

import contextlib
import gc
import itertools
import json
import random
import statistics
import string
import sys
import time
from collections import Counter
from pathlib import Path

import psutil
import trio

from tests.bench.contenders import QUESTION
from tests.bench.contenders.on_trio import gather
from tests.bench.process import allow_files
from wryme_actors import (
    File,
    Limits,
    Page,
    Refused,
    Shop,
    Station,
    Text,
    TurnEnded,
    open_supervisor,
    tools,
)

PROCESS = psutil.Process()


def opened(url, store, model, limits=Limits(), kit=(), **dials):  # noqa: B008
    shops, stations = [Shop(name="mock", url=url)], [Station(name="main", model=model, **dials)]
    return open_supervisor(store=store, shops=shops, stations=stations, limits=limits, tools=kit)


def megabytes():
    gc.collect()
    return PROCESS.memory_info().rss / 1e6


def percentiles(name, seconds):
    cuts = statistics.quantiles(seconds, n=100, method="inclusive")
    return {f"{name}, median ms": cuts[49] * 1e3, f"{name}, 99th percentile ms": cuts[98] * 1e3}


async def each(work, numbers, at_once=500):
    async def worker():
        for number in remaining:
            await work(number)

    remaining = iter(numbers)
    await gather([worker] * at_once)


async def fill(url, store, size):
    """Windows for `asleep`, each with a timer that is a day away."""

    async def make(number):
        await (await supervisor.window(str(number))).deliver("tea", after=86_400)

    async with opened(url, store, "deltas=1") as supervisor:
        await each(make, range(size))
    return {}


async def asleep(url, store, size):
    began = time.perf_counter()
    async with opened(url, store, "deltas=1") as supervisor:
        await supervisor.window("0")
        started = time.perf_counter() - began
        await trio.sleep(11)  # by which Trio's idle worker threads have ended
        trio.lowlevel.add_instrument(wakes := Wakes())
        began = time.process_time()
        await trio.sleep(10)
        return {
            "start-up, ms": started * 1e3,
            "wake-ups in 10 idle seconds": wakes.count - 1,  # one ends the sleep above
            "CPU in them, ms": (time.process_time() - began) * 1e3,
            "memory, MB": megabytes(),
        }


class Wakes(trio.abc.Instrument):
    count = 0

    def after_io_wait(self, timeout):
        self.count += 1


async def delay(url, store, size):
    """Each delta says when it was sent, and the first is sent as the request arrives."""
    to_request, to_watcher = [], []

    async def stream(number):
        window = await supervisor.window(str(number), station="crowd")
        await trio.sleep(2 * number / size)
        async with window.watch() as events:
            await window.say(QUESTION)
            async for event in events:
                if isinstance(event, TurnEnded):
                    await window.say(QUESTION)

    shops = [Shop(name="mock", url=url)]
    models = {"probe": "deltas=5,gap=0.02,stamps=1", "crowd": "deltas=100,gap=0.02"}
    stations = [Station(name=name, model=model) for name, model in models.items()]
    async with (
        open_supervisor(store=store, shops=shops, stations=stations) as supervisor,
        trio.open_nursery() as nursery,
    ):
        for number in range(size):
            nursery.start_soon(stream, number)
        window = await supervisor.window("probe")
        await window.ask(QUESTION)
        await trio.sleep(3)
        async with window.watch() as events:
            for _ in range(200):
                delivered, stamps = time.monotonic(), []
                await window.deliver("tea")
                while not isinstance(event := await anext(events), TurnEnded):
                    if isinstance(event, Text):
                        stamps += (new := list(map(float, event.text.split())))
                        to_watcher += [time.monotonic() - stamp for stamp in new]
                to_request.append(stamps[0] - delivered)
        nursery.cancel_scope.cancel()
    return percentiles("deliver to request", to_request) | percentiles("to watcher", to_watcher)


async def long_history(url, store, size):
    """A window for `beside_history`. Each turn takes in a batch of deliveries, an entry each."""
    async with opened(url, store, "deltas=1") as supervisor:
        window = await supervisor.window("long")
        for done in range(0, size, 5_000):
            batch = range(done, min(done + 5_000, size))
            await each(lambda number: window.deliver(f"event {number}", wake=False), batch)
            await window.ask(QUESTION)
    return {}


async def beside_history(url, store, size):
    """How long one window's `deliver` takes, while another's whole history is read over and over.

    The event loop may also be blocked between two deliveries, so the longest pause is reported too.
    """
    lengths, pauses = [], []

    async def deliveries(name, enough):
        window, seconds = await supervisor.window(name), []
        while len(seconds) < 500 or not enough():
            paused = time.perf_counter()
            await trio.sleep(0.005)
            began = time.perf_counter()
            await window.deliver("tea", wake=False)
            seconds.append(time.perf_counter() - began)
            pauses.append(began - paused)
        return percentiles(name, seconds) | {f"{name}, worst ms": max(seconds) * 1e3}

    async def read():
        window = await supervisor.window("long")
        while True:
            lengths.append(len(await window.history()))

    async with opened(url, store, "deltas=1") as supervisor, trio.open_nursery() as nursery:
        quiet = await deliveries("quiet deliver", lambda: True)
        nursery.start_soon(read)
        busy = await deliveries("deliver beside history()", lambda: len(lengths) >= 3)
        nursery.cancel_scope.cancel()
    assert min(lengths) >= size, lengths
    pairs = zip(("median", "99th percentile", "worst"), busy.values(), quiet.values(), strict=True)
    ratios = {f"beside ÷ quiet, {name} (target: 5)": slow / fast for name, slow, fast in pairs}
    others = {"longest pause of 5 ms, ms": max(pauses) * 1e3, "whole reads": len(lengths)}
    return quiet | busy | ratios | others


async def age(url, store, size):
    """One window, on a shop that refuses more than 4,096 tokens."""
    figures, endings = {}, Counter()
    async with opened(url, store, "deltas=20,context=4096", context=4_096) as supervisor:
        window = await supervisor.window("old")
        for fifth in range(1, 6):
            began = time.process_time()
            for _ in range(size // 5):
                endings[(await (await window.say(QUESTION)).wait()).status] += 1
            if fifth in (1, 5):
                cost = (time.process_time() - began) / (size // 5)
                figures[f"ms a turn, up to turn {fifth * size // 5:,}"] = cost * 1e3
                figures[f"MB at turn {fifth * size // 5:,}"] = megabytes()
    return figures | {
        "turns not completed": size - endings["completed"],
        "stored bytes a turn": Path(store).stat().st_size / size,
    }


async def find(url, store, size):
    """Pages of 60 words, and queries of 1 to 4, drawn from 20,000 words by Zipf's law."""
    chance = random.Random(0)
    words = [
        "".join(chance.choices(string.ascii_lowercase, k=chance.randint(3, 9)))
        for _ in range(20_000)
    ]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def some(count):
        return " ".join(chance.choices(words, cum_weights=weights, k=count))

    async with opened(url, store, "deltas=1") as supervisor:
        book = (await supervisor.window("reader")).book
        await each(
            lambda n: book.write(Page(f"{some(2)} {n}", facts=[some(10) for _ in range(6)])),
            range(size),
        )
        seconds = []
        for query in [some(chance.randint(1, 4)) for _ in range(500)]:
            began = time.perf_counter()
            await book.find(query)
            seconds.append(time.perf_counter() - began)
    return percentiles("find", seconds)


async def cancel(url, store, size):
    async with opened(url, store, "deltas=100,gap=60") as supervisor:
        windows = [await supervisor.window(str(number)) for number in range(size)]
        before = PROCESS.num_fds()
        async with supervisor.watch() as events:
            await gather([lambda window=window: window.say(QUESTION) for window in windows])
            for _ in windows:
                while not isinstance(await anext(events), Text):
                    pass
        streams, began = PROCESS.num_fds() - before, time.perf_counter()
        await gather([window.cancel for window in windows])
        return {
            "connections open": streams,
            "cancelled in, ms": (time.perf_counter() - began) * 1e3,
            "connections left": PROCESS.num_fds() - before,
        }


async def few_files(url, store, size):
    allow_files(1_024)
    endings, most = Counter(), 0

    async def ask(number):
        nonlocal most
        turn = await (await supervisor.window(str(number))).say(QUESTION)
        endings[(await turn.wait()).status] += 1
        most = max(most, supervisor.statistics().streams_open)

    async with opened(url, store, "deltas=10,gap=0.2", Limits(retries=0)) as supervisor:
        await each(ask, range(size), at_once=size)
    return {"most streams open": most, "turns not completed": size - endings["completed"]}


async def soak(url, store, minutes):
    """100 people talk, deliver, cancel, edit, fork, search and rate, and are then forgotten.

    Their windows have a zone, recall, a book and files. A tenth of requests meet a fault.
    """
    chance, turns, figures = random.Random(0), Counter(), {}
    limits = Limits(backoff=0.05, byte_silence=1, sleep_after=1)

    async def read_back(window, turn):
        if (await window.trace(turn)).attempts:
            await window.request(turn)

    async def fork(window, turn):
        twin = await window.fork(f"{window.name} forked")
        await (await twin.say(QUESTION, sender="someone")).wait()
        await twin.delete()

    async def take_over(window, turn):
        await window.pause()
        await window.say(QUESTION)
        await window.answer("By hand.")
        await window.resume()

    async def edit(window, turn):
        position = (await window.info()).entries
        await window.append(QUESTION)
        with contextlib.suppress(Refused):  # A timer's turn may have come first.
            await (await window.edit(position, "And tomorrow?")).wait()

    others = [
        fork,
        edit,
        lambda window, turn: window.search("weather"),
        lambda window, turn: window.rate(turn, 1, "Good."),
        lambda window, turn: window.book.write(Page("weather", facts=["It rains."])),
        lambda window, turn: window.say(
            "Read this.", files=[File.from_bytes(b"a,b", "text/csv", "a")]
        ),
        lambda window, turn: window.deliver("A stranger's words.", outside=True),
        lambda window, turn: supervisor.rehearse("main", window=window.name, limit=1),
        take_over,
        lambda window, turn: window.rewind(turn),
        lambda window, turn: window.regenerate(),
        lambda window, turn: window.clear(),
        lambda window, turn: window.deliver("beat", heartbeat=True, key="beat", replace=True),
    ]

    async def user(place):
        for generation in itertools.count():
            name = f"{place}/{generation}"
            window = await supervisor.window(name, prompt="Be brief.", person=name, zone="UTC")
            for _ in range(chance.randint(1, 30)):
                turn = await window.say(QUESTION)
                await trio.sleep(chance.random() / 2)
                if (lot := chance.random()) < 0.2:
                    await window.cancel()
                elif lot < 0.4:
                    await window.deliver("tea", after=chance.random())
                turns[(await turn.wait()).status] += 1
                await (chance.choice(others) if lot > 0.7 else read_back)(window, turn)
                await trio.sleep(2 * chance.random())
            await (window.delete() if generation % 2 else supervisor.forget(name))

    async def watch():
        async with supervisor.watch() as events:
            async for _ in events:
                pass

    model = "deltas=20,gap=0.02,faults=0.1"
    kit = [tools.book(), tools.recall(), tools.files(f"{store}-files")]
    async with opened(url, store, model, limits, kit) as supervisor, trio.open_nursery() as nursery:
        nursery.start_soon(watch)
        nursery.start_soon(anext, supervisor.feed("quiet", prefix="nobody/"))
        for place in range(100):
            nursery.start_soon(user, place)
        for quarter in range(1, 5):
            samples = []
            for _ in range(30):
                await trio.sleep(minutes / 2)
                tasks = trio.lowlevel.current_statistics().tasks_living
                connections = len(PROCESS.net_connections())
                samples.append((megabytes(), tasks, connections, PROCESS.num_fds()))
            means = [round(statistics.mean(column)) for column in zip(*samples, strict=True)]
            figures[f"MB, tasks, connections and files, quarter {quarter}"] = str(means)[1:-1]
        nursery.cancel_scope.cancel()
    return figures | {f"turns {status}": count for status, count in turns.items()}


if __name__ == "__main__":
    measure, url, store, size = sys.argv[1:]
    print(json.dumps(trio.run(globals()[measure], url, store, int(size))))
