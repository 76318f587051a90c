"""The one door. Actors start in order and stop in reverse: writer, jobs, windows, queue."""

import contextlib
import logging
import os
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any

import attrs
import trio

from wryme_actors.actors.jobs import Jobs
from wryme_actors.actors.keeper import Keeper
from wryme_actors.actors.queue import Queue
from wryme_actors.actors.runtime import Runtime
from wryme_actors.actors.shops import Shops
from wryme_actors.actors.watchers import Watchers
from wryme_actors.actors.writer import Writer
from wryme_actors.config.limits import Limits
from wryme_actors.config.roster import Roster
from wryme_actors.config.shop import Shop
from wryme_actors.config.station import Station
from wryme_actors.errors import ConfigError, Stopped, StoreError
from wryme_actors.handles.supervisor import Supervisor
from wryme_actors.store import nodes, postgres
from wryme_actors.store.database import Database
from wryme_actors.store.signals import Due
from wryme_actors.store.sqlite import SQLite
from wryme_actors.tools import processes
from wryme_actors.tools.definition import Tool, tool
from wryme_actors.tools.toolbox import Toolbox

log = logging.getLogger("wryme_actors")

Tools = Callable[..., Any] | Iterable[Tool] | AbstractAsyncContextManager[Iterable[Tool]]


@contextlib.asynccontextmanager
async def open_supervisor(
    *,
    store: str | os.PathLike[str],
    shops: Iterable[Shop],
    stations: Iterable[Station],
    tools: Iterable[Tools] = (),
    limits: Limits = Limits(),  # noqa: B008
    only: Collection[str] | None = None,
) -> AsyncIterator[Supervisor]:
    """Run the windows of a store for as long as the block lasts.

    Leaving it stops gracefully, and an unfinished turn resumes at the next start. With `only`,
    just the windows of those names take turns, and the others' work waits.
    """
    roster = Roster(shops, stations)
    if not (roster.shops and roster.stations):
        raise ConfigError("a supervisor needs at least one shop and one station")
    async with AsyncExitStack() as stack:
        writer = await stack.enter_async_context(_writing(store, limits, read_only=False))
        toolbox = Toolbox([one for given in tools for one in await _tools(given, stack)])
        served = [await _served(shop, stack) for shop in roster.shops.values()]
        await stack.enter_async_context(_joined(writer, roster, limits, only is None))
        runtime, keeper = await _start(stack, writer, roster, served, toolbox, limits)

        def wake(due: Due) -> None:
            if only is None or due.name in only:
                keeper.wake(due.win)

        nursery = await stack.enter_async_context(_nursery())
        if writer.database.shared:
            from wryme_actors.actors.cluster import Cluster

            cluster = Cluster(runtime, keeper, wake, only is None)
            queue = cluster.queue
            writer.listeners.append(cluster.hear)
            nursery.start_soon(keeper.restarting, "the cluster", cluster.run, name="cluster")
        else:
            queue = Queue(writer, limits.mailbox, wake)
        writer.listeners.append(queue.hear)
        nursery.start_soon(keeper.restarting, "the queue", queue.run, name="queue")
        stack.callback(writer.database.hurry)
        yield Supervisor(runtime, keeper)


@contextlib.asynccontextmanager
async def inspect_store(store: str | os.PathLike[str]) -> AsyncIterator[Supervisor]:
    """Read a store, even one that is in use. Nothing runs, and a write raises `StoreError`."""
    limits = Limits()
    async with AsyncExitStack() as stack:
        writer = await stack.enter_async_context(_writing(store, limits, read_only=True))
        yield Supervisor(*await _start(stack, writer, Roster((), ()), [], Toolbox(()), limits))


async def _start(
    stack: AsyncExitStack,
    writer: Writer,
    roster: Roster,
    shops: list[Shop],
    toolbox: Toolbox,
    limits: Limits,
) -> tuple[Runtime, Keeper]:
    watchers, counters = Watchers(limits.watcher_events), Shops(shops, limits)
    stack.callback(watchers.stop)
    stack.push_async_callback(counters.aclose)
    jobs = Jobs(await stack.enter_async_context(_nursery()), writer, limits, roster)
    runtime = Runtime(
        limits=limits,
        roster=roster,
        toolbox=toolbox,
        writer=writer,
        watchers=watchers,
        shops=counters,
        jobs=jobs,
    )
    keeper = Keeper(await stack.enter_async_context(_nursery()), runtime)
    writer.listeners += [watchers.hear, jobs.hear, keeper.hear]
    return runtime, keeper


@contextlib.asynccontextmanager
async def _writing(
    store: str | os.PathLike[str], limits: Limits, *, read_only: bool
) -> AsyncIterator[Writer]:
    database = await trio.to_thread.run_sync(_open, store, limits, read_only)
    try:
        writer = Writer(database, limits)
        async with _nursery() as nursery:
            nursery.start_soon(writer.run, name="history writer")
            with contextlib.closing(writer):
                yield writer
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(database.close)


def _open(store: str | os.PathLike[str], limits: Limits, read_only: bool) -> Database:
    if os.fspath(store).startswith(postgres.SCHEMES):
        return postgres.connect(os.fspath(store), limits.lease, read_only=read_only)
    if not os.fspath(store) or "://" in os.fspath(store):
        raise StoreError('a store is a path, ":memory:" or a postgresql:// URL')
    return SQLite(store, read_only=read_only)


@contextlib.asynccontextmanager
async def _joined(
    writer: Writer, roster: Roster, limits: Limits, sharing: bool
) -> AsyncIterator[None]:
    writer.node, unclean = await writer.call(nodes.join, list(roster.stations), sharing)
    try:
        if unclean:
            await trio.to_thread.run_sync(
                processes.end_orphans, writer.database.identity, limits.grace
            )
        yield
    finally:
        writer.database.hurry()
        with trio.CancelScope(shield=True):
            try:
                await writer.call(nodes.leave)
            except (StoreError, Stopped) as error:
                log.error("this stop will look like a crash, which loses nothing: %s", error)


async def _tools(given: Tools, stack: AsyncExitStack) -> Iterable[Tool]:
    if isinstance(given, AbstractAsyncContextManager):
        return await stack.enter_async_context(given)
    found = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(map(callable, found)):
        raise ConfigError(f"{given!r} is not a tool, a function or a tool set")
    if any(
        getattr(one, "__module__", "").startswith("wryme_actors.")
        for one in found
        if not isinstance(one, Tool)
    ):
        raise ConfigError("a tool set is made by calling it, as in tools=[shell()]")
    return [one if isinstance(one, Tool) else tool(one) for one in found]


async def _served(shop: Shop, stack: AsyncExitStack) -> Shop:
    """The demo shop, which has no url, is a scripted one on loopback."""
    if shop.url:
        return shop
    from wryme_actors.testing import demo, open_shop

    scripted = await stack.enter_async_context(open_shop(default=demo.reply, record=False))
    return attrs.evolve(shop, url=scripted.url, trust_env=False)


@contextlib.asynccontextmanager
async def _nursery() -> AsyncIterator[trio.Nursery]:
    """Cancels its tasks when the block ends, and adds no group around a lone exception."""
    with _lone_exception():
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.cancel()


@contextlib.contextmanager
def _lone_exception() -> Iterator[None]:
    try:
        yield
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        lone = group.exceptions[0]
    else:
        return
    context = lone.__context__
    try:
        raise lone
    finally:
        lone.__context__ = context  # and not the group, which Python has just put there
