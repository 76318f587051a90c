"""What the daemon does on a signal."""

import contextlib
import logging
import signal
from collections.abc import AsyncIterator, Callable

import trio

from wryme_actors import Config, Supervisor, WrymeError

log = logging.getLogger("wryme_actors")


@contextlib.asynccontextmanager
async def obeyed(load: Callable[[], Config]) -> AsyncIterator[Callable[[Supervisor], None]]:
    """Cancel the block on SIGTERM or SIGINT, and `load` new settings on SIGHUP.

    The block gets a function to call with its supervisor. From then on a stop first drains that,
    while the block goes on answering requests. A second signal does not wait.
    """
    running: Supervisor | None = None

    def attach(supervisor: Supervisor) -> None:
        nonlocal running
        running = supervisor
        nursery.start_soon(_reload_on, hangups, supervisor, load)

    async def drain(supervisor: Supervisor) -> None:
        log.info("stopping, once the running tool calls have ended")
        await supervisor.drain()
        nursery.cancel_scope.cancel()

    async def stop() -> None:
        await anext(stops)
        if running:
            nursery.start_soon(drain, running)
            await anext(stops)
        nursery.cancel_scope.cancel()

    with (
        trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as stops,
        trio.open_signal_receiver(signal.SIGHUP) as hangups,
    ):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(stop)
            yield attach
            nursery.cancel_scope.cancel()


async def _reload_on(
    hangups: AsyncIterator[int], supervisor: Supervisor, load: Callable[[], Config]
) -> None:
    async for _ in hangups:
        try:
            config = load()
            await supervisor.configure(shops=config.shops, stations=config.stations)
        except WrymeError as error:
            log.error("the old shops and stations stay, since the new ones failed: %s", error)
        else:
            log.warning("reloaded; the stations are %s", ", ".join(supervisor.stations))
