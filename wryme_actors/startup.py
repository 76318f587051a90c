"""The order of starting and stopping.

The parts start in this order: the store with its writer, the tools, this node's place in the store,
the jobs, the windows, the eraser and the queue. Each is put on one exit stack, so they stop in
reverse. A stop first drains the tool calls that are running. The queue then goes early, so that
nothing new is woken, and the writer goes last, so that all which the others finished is stored.
"""

import contextlib
import functools
import logging
import os
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import AsyncExitStack

import trio

from wryme_actors.actors.eraser import Eraser
from wryme_actors.actors.indexer import Indexer
from wryme_actors.actors.jobs import Jobs
from wryme_actors.actors.keeper import Keeper
from wryme_actors.actors.queue import Queue
from wryme_actors.actors.writer import Writer
from wryme_actors.bus.signals import Bus
from wryme_actors.bus.watchers import Watchers
from wryme_actors.cluster.lease import Lease
from wryme_actors.config.limits import Limits
from wryme_actors.config.roster import Roster
from wryme_actors.config.station import Station
from wryme_actors.errors import Stopped, StoreError
from wryme_actors.hooks import HookChain
from wryme_actors.nurseries import background_nursery
from wryme_actors.search import Searcher
from wryme_actors.store import postgres
from wryme_actors.store.engine.database import Database, Tx
from wryme_actors.store.engine.patience import Outage, until_available
from wryme_actors.store.engine.signals import Due
from wryme_actors.store.engine.thread import close_in_thread
from wryme_actors.store.forgetting import purges
from wryme_actors.store.reader import Reader
from wryme_actors.store.sqlite.database import SQLite
from wryme_actors.store.windows import nodes
from wryme_actors.tools.context import Host
from wryme_actors.tools.context_folder import places_of
from wryme_actors.tools.run import processes
from wryme_actors.tools.tool_sets import Tools, ToolSets
from wryme_actors.transport.setup import Setup
from wryme_actors.turn.conversation import Conversation
from wryme_actors.turn.places import Places
from wryme_actors.turn.requests.quirks import Quirks
from wryme_actors.turn.runtime import Runtime
from wryme_actors.turn.transcriber import Transcriber

log = logging.getLogger("wryme_actors")

_TURNS_PERIOD = 0.5  # seconds between looks at the turns that a replaced tool set waits for


async def start(
    stack: AsyncExitStack,
    store: str | os.PathLike[str],
    roster: Roster,
    tools: Iterable[Tools] | Mapping[str, Tools],
    hooks: HookChain,
    limits: Limits,
    only: Collection[str] | None = None,
    embedding: Station | str | None = None,
    transcribing: Station | str | None = None,
    *,
    read_only: bool = False,
) -> Runtime:
    lease, bus = Lease(), Bus(limits.watcher_events)
    database, writer, reader, scanner = await _open_store(
        stack, store, limits, lease, bus, read_only
    )
    nursery = await stack.enter_async_context(background_nursery())
    tool_sets = ToolSets(nursery, limits, functools.partial(_turns_ended, scanner))
    stack.push_async_callback(tool_sets.aclose)
    async with tool_sets.replacing(tools):
        pass
    demos = {name: await _demo(stack) for name, shop in roster.shops.items() if not shop.url}
    setup = Setup(roster, demos, limits)

    async def join() -> bool:
        """Returns whether a node before this one may have left processes behind."""
        lease.node, unclean = await writer.commit(
            nodes.join, [*setup.roster.stations], only is None
        )
        return unclean

    if not read_only:
        unclean = await join()
        stack.push_async_callback(_leave, database, writer)
        if unclean:
            await trio.to_thread.run_sync(processes.end_orphans, database.identity, limits.grace)

    watchers = Watchers(limits.watcher_events, reader)
    stack.callback(watchers.stop)
    stack.push_async_callback(setup.aclose)

    indexer, embedder = Indexer(writer, reader, scanner, limits, database.shared), None
    if embedding is not None:
        from wryme_actors.actors.embedder import Embedder

        station = setup.specialist("embedder", embedding)
        embedder = Embedder(station, setup, writer, scanner, limits, database.shared)
        indexer.lead(embedder.wake)
        await writer.commit(lambda tx: tx.database.prepare_for_vectors())
    searcher = Searcher(scanner, indexer, embedder, limits, read_only)
    listener = None if transcribing is None else setup.specialist("transcriber", transcribing)

    on_disk = stack.enter_context(
        places_of(database.identity, lambda: runtime.toolbox.select(None).values())
    )
    # All later rosters share this one's secrets.
    host = functools.partial(
        Host, limits, roster.secrets, hooks, writer, reader, lease.held, searcher, on_disk
    )
    nursery = await stack.enter_async_context(background_nursery())
    jobs = Jobs(nursery, writer, database.identity, host)
    nursery.start_soon(jobs.run, name="jobs")

    nursery = await stack.enter_async_context(background_nursery())
    keeper = Keeper(nursery, lambda win: Conversation(runtime, win), writer, limits, roster.redact)
    stack.push_async_callback(keeper.aclose)
    writer.rider_for = keeper.rider_for
    bus.subscribe(watchers.hear, jobs.hear, keeper.hear)

    runtime: Runtime = Runtime(
        limits=limits,
        setup=setup,
        hooks=hooks,
        tool_sets=tool_sets,
        database=database,
        writer=writer,
        reader=reader,
        scanner=scanner,
        eraser=Eraser(database, writer, limits.drain),
        searcher=searcher,
        bus=bus,
        watchers=watchers,
        jobs=jobs,
        keeper=keeper,
        places=Places(limits.awake),
        quirks=Quirks(limits),
        transcriber=Transcriber(listener, setup, writer, reader, limits),
    )
    if not read_only:
        nursery = await stack.enter_async_context(background_nursery())
        # No window may run before the application can watch it. But on a shared store, a purge
        # that a crash has left may have to wait for this node to bury a dead one.
        needs_node = database.shared and bool(await reader.read(purges.owed))
        if not needs_node:
            await nursery.start(runtime.eraser.run, name="eraser")
        _start_queue(nursery, runtime, lease, join, only)
        bus.subscribe(indexer.hear)
        nursery.start_soon(keeper.restarting, "the indexer", indexer.run, name="indexer")
        if embedder:
            nursery.start_soon(keeper.restarting, "the embedder", embedder.run, name="embedder")
        if needs_node:
            await nursery.start(runtime.eraser.run, name="eraser")
    return runtime


async def _open_store(
    stack: AsyncExitStack,
    store: str | os.PathLike[str],
    limits: Limits,
    lease: Lease,
    bus: Bus,
    read_only: bool,
) -> tuple[Database, Writer, Reader, Reader]:
    database = await trio.to_thread.run_sync(_connect, store, limits, read_only)
    stack.push_async_callback(close_in_thread, database)
    outage = Outage(logged=not read_only)
    writer = Writer(lambda: Tx(database, limits, lease.node), bus, limits.mailbox, outage)
    # Damage stops a supervisor, since writing on could make it worse. Reading on cannot.
    on_damage = (lambda _: None) if read_only else writer.stop_for
    reader = Reader(database, limits, on_damage, outage)
    # Reads of a whole table have their own reader, so that no turn's reads wait behind them.
    scanner = Reader(database, limits, on_damage, Outage(logged=False))
    stack.push_async_callback(scanner.aclose)
    stack.callback(bus.notify_all)  # Whoever waits then looks again, and finds all stopped.
    stack.push_async_callback(reader.aclose)
    nursery = await stack.enter_async_context(background_nursery())
    nursery.start_soon(writer.run, name="history writer")
    stack.callback(writer.close)
    stack.callback(database.hurry)
    await reader.open()
    return database, writer, reader, scanner


def _connect(store: str | os.PathLike[str], limits: Limits, read_only: bool) -> Database:
    if os.fspath(store).startswith(postgres.SCHEMES):
        return postgres.connect(os.fspath(store), limits.lease, read_only=read_only)
    if not os.fspath(store) or "://" in os.fspath(store):
        raise StoreError('a store is a path, ":memory:" or a postgresql:// URL')
    return SQLite(store, read_only=read_only)


async def _leave(database: Database, writer: Writer) -> None:
    database.hurry()
    with trio.CancelScope(shield=True):
        try:
            await writer.commit(nodes.leave)
        except (StoreError, Stopped) as error:
            log.error("this stop will look like a crash, which loses nothing: %s", error)


def _start_queue(
    nursery: trio.Nursery,
    runtime: Runtime,
    lease: Lease,
    join: Callable[[], Awaitable[bool]],
    only: Collection[str] | None,
) -> None:
    def wake(due: Due) -> None:
        if only is None or due.name in only:
            runtime.keeper.wake(due)

    if runtime.database.shared:
        from wryme_actors.cluster.node import Node  # It needs psycopg, which is an extra.

        node = Node(runtime, lease, wake, join)
        queue = node.queue
        runtime.bus.subscribe(node.hear)
        nursery.start_soon(runtime.keeper.restarting, "the node", node.run, name="node")
    else:
        queue = Queue(runtime.reader, runtime.limits.mailbox, wake)
    runtime.bus.subscribe(queue.hear)
    nursery.start_soon(runtime.keeper.restarting, "the queue", queue.run, name="queue")


async def _turns_ended(reader: Reader) -> None:
    """Wait for the turns that are running now."""

    async def running() -> set[tuple[int, ...]]:
        sql = "SELECT id, turns FROM windows WHERE running = 1"
        return await until_available(lambda: reader.read(lambda tx: {*map(tuple, tx.run(sql))}))

    with contextlib.suppress(Stopped, StoreError):
        turns = await running()
        while turns := turns & await running():  # noqa: ASYNC110, since this is rare
            await trio.sleep(_TURNS_PERIOD)


async def _demo(stack: AsyncExitStack) -> str:
    """Serve a demo shop, which is a scripted one on loopback, and return its url."""
    from wryme_actors.testing import demo, open_shop

    return (await stack.enter_async_context(open_shop(default=demo.reply, record=False))).url
