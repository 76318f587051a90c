"""One workload on one contender, in a fresh process. It prints its figures as JSON.

    python -m tests.bench.work CONTENDER URL PROTOCOL WORKLOAD SIZE

A contender's module has `run` and `gather`, from its event loop, and `opened`. That yields a
function which makes a window with some turns behind it, and returns the window's `ask`.
"""

import importlib
import json
import resource
import sys
import tempfile
import time
from pathlib import Path

from tests.bench.contenders import QUESTION, SMALL, SMALL_DELTAS, WORD


def peak_mb():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def median(values):
    return sorted(values)[len(values) // 2]


async def cost(asks, deltas):
    """The CPU seconds of one turn, on all threads, as the median over these."""
    spent = []
    for ask in asks:
        began = time.process_time()
        text = await ask(QUESTION)
        spent.append(time.process_time() - began)
        assert text.split() == [WORD.strip()] * deltas, text
    return median(spent)


async def start(contender, opened, size):
    imported = time.process_time()
    async with opened("deltas=20") as window:
        await cost([await window("first", 0)], 20)
        return {"import": imported * 1e3, "first": time.process_time() * 1e3}


async def delta(contender, opened, size):
    async with opened(f"deltas={size}") as window:
        asks = [await window(str(n), 0) for n in range(6)]
        await cost(asks[:1], size)
        return {"delta": await cost(asks[1:], size) / size * 1e6}


async def turn(contender, opened, size):
    """Each window takes one turn unmeasured, then some whose histories average `size` messages."""
    windows, turns = (15, 3) if size < 100 else (1, 9)
    async with opened("deltas=20") as window:
        asks = [await window(str(n), size // 2 - turns // 2 - 1) for n in range(windows)]
        await cost(asks, 20)
        return {"turn": await cost([ask for ask in asks for _ in range(turns)], 20) * 1e3}


async def crowd(contender, opened, size):
    async with opened("deltas=100,gap=0.02") as window:
        first, *asks = [await window(str(n), 0) for n in range(size + 1)]
        await cost([first], 100)
        began = time.process_time()
        await contender.gather([lambda ask=ask: cost([ask], 100) for ask in asks])
        return {"crowd": time.process_time() - began, "memory": peak_mb()}


async def live(contender, opened, size):
    """Windows start over 4 s, and get 400 deltas each. Meanwhile another takes small turns."""
    import trio  # The peers have no Trio, and do not run this.

    replies, small_turns = [], []
    cpu = getattr(contender, "cpu", time.process_time)

    async def timed(ask, question, deltas, seconds):
        began = time.perf_counter()
        text = await ask(question)
        seconds.append(time.perf_counter() - began)
        assert text == WORD * deltas, text

    async with opened("deltas=400,gap=0.02") as window:
        other, *asks = [await window(str(n), 0) for n in range(size + 1)]
        await other(SMALL)
        began, start = cpu(), trio.current_time()

        async def one(number):
            await trio.sleep_until(start + 4 * number / size)
            await timed(asks[number], QUESTION, 400, replies)

        async with trio.open_nursery() as nursery:
            for number in range(size):
                nursery.start_soon(one, number)
            await trio.sleep(4)  # Small turns count only while most of the windows stream.
            while len(replies) < size / 2:
                await timed(other, SMALL, SMALL_DELTAS, small_turns)
                await trio.sleep(0.2)
        spent = cpu() - began
    return {"cpu": spent, "reply": median(replies), "small": median(small_turns)}


def main(name, url, protocol, workload, size):
    contender = importlib.import_module(f"tests.bench.contenders.{name}")
    work = {work.__name__: work for work in (start, delta, turn, crowd, live)}[workload]
    with tempfile.TemporaryDirectory() as folder:

        def opened(model):
            return contender.opened(url, protocol, model, Path(folder) / "store.db")

        print(json.dumps(contender.run(work, contender, opened, int(size))))


if __name__ == "__main__":
    main(*sys.argv[1:])
