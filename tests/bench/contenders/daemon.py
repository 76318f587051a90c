"""wryme-actors as a daemon in a process of its own, read by its client. The CPU is the daemon's."""

import contextlib
import functools
import sys

import psutil
import trio

from tests.bench.contenders import ours
from tests.bench.contenders.on_trio import gather, run
from tests.bench.process import spawn
from wryme_actors.daemon import collector, serve
from wryme_actors.daemon.client import connect

__all__ = ["cpu", "gather", "opened", "run"]


def cpu():
    (daemon,) = psutil.Process().children()
    return sum(daemon.cpu_times()[:2])


@contextlib.asynccontextmanager
async def opened(url, protocol, model, store):
    async def window(name, turns):
        # A client each, as separate programs would have.
        return await ours.window(await stack.enter_async_context(connect(store)), name, turns)

    with spawn("contenders.daemon", url, protocol, model, store) as daemon:
        await trio.to_thread.run_sync(daemon.stdout.readline)
        async with contextlib.AsyncExitStack() as stack:
            yield window


async def main(url, protocol, model, store):
    def ready(url, token):
        collector.tune()  # as `wryme serve` does
        print(url, flush=True)

    async with (
        ours.supervisor_for(url, protocol, model, store) as supervisor,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(functools.partial(serve, supervisor, store=store, port=0, ready=ready))
        await trio.to_thread.run_sync(sys.stdin.read)
        nursery.cancel_scope.cancel()


if __name__ == "__main__":
    trio.run(main, *sys.argv[1:])
