"""A node that talks to every window as fast as it answers, and writes what it does in a journal."""

import itertools
import logging
import random
import sys
from pathlib import Path

import trio

from tests.crash.child import Journal
from wryme_actors import Limits, Shop, Station, StoreError, open_supervisor, tool
from wryme_actors.tools import notes

WINDOWS = [f"w{n}" for n in range(24)]


async def main(name, store, url, path):
    """Runs until its input closes. Its name is its prompt, and that of a station of its own."""
    journal, rng = Journal(Path(path)), random.Random(name)

    async def work(token: str) -> str:
        journal.write("ran", token)
        await trio.sleep(rng.uniform(0, 0.05))
        return f"did {token}"

    async def chatter(window):
        for n in itertools.count():
            token, how = f"input-{name}-{window}-{n}", rng.choice([{"busy": "wait"}, {}])
            journal.write("sent", window, token, how)
            try:
                handle = await supervisor.window(window, circle="all")
                await (handle.say if how else handle.deliver)(token)
            except StoreError:
                journal.write("refused", token)
                await trio.sleep(0.2)
            else:
                journal.write("accepted", token)
                with trio.move_on_after(1):
                    await handle.idle()

    async with (
        open_supervisor(
            store=store,
            shops=[Shop(name="shop", url=url)],
            stations=[Station(name=n, model="scripted", prompt=name) for n in ("main", name)],
            tools=[tool(work), tool(work, name="errand", background=True), notes()],
            limits=Limits(resumes=100),
        ) as supervisor,
        trio.open_nursery() as nursery,
    ):
        for window in WINDOWS:
            nursery.start_soon(chatter, window)
        await trio.lowlevel.wait_readable(sys.stdin)
        nursery.cancel_scope.cancel()
    assert not supervisor.statistics().restarts


if __name__ == "__main__":
    logging.basicConfig(format=f"%(asctime)s {sys.argv[1]}: %(message)s")
    trio.run(main, *sys.argv[1:])
