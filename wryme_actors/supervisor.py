"""The two ways to open a store.

`startup` brings in all that runs, so it is imported late: a client of the daemon, or a command that
only prints its help, needs none of it.
"""

import contextlib
import os
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import AsyncExitStack

import attrs

from wryme_actors.config.limits import Limits
from wryme_actors.config.roster import Roster, checked
from wryme_actors.config.shop import Shop
from wryme_actors.config.station import Station
from wryme_actors.handles.supervisor import Supervisor
from wryme_actors.hooks import HookChain, Hooks
from wryme_actors.tools.tool_sets import Tools


@contextlib.asynccontextmanager
async def open_supervisor(
    *,
    store: str | os.PathLike[str],
    shops: Iterable[Shop],
    stations: Iterable[Station],
    tools: Iterable[Tools] | Mapping[str, Tools] = (),
    limits: Limits = Limits(),  # noqa: B008
    only: Collection[str] | None = None,
    hooks: Hooks | Iterable[Hooks] = (),
    embedder: Station | str | None = None,
    transcriber: Station | str | None = None,
) -> AsyncIterator[Supervisor]:
    """Run the windows of a store for as long as the block lasts.

    Leaving it stops gracefully, and an unfinished turn resumes at the next start. With `only`,
    just the windows of those names take turns, and the others' work waits. With an
    `embedder`, which is a station whose shop serves `/embeddings`, search also goes by meaning.
    With a `transcriber`, whose shop serves `/audio/transcriptions`, a message may hold recordings.
    """
    from wryme_actors import startup

    limits = attrs.evolve(limits)  # `configure` changes this copy in place.
    roster = checked(Roster(shops, stations), limits)
    chain = HookChain(hooks, limits.hook_timeout)
    if only is not None:
        only = {only} if isinstance(only, str) else set(only)
    async with AsyncExitStack() as stack:
        runtime = await startup.start(
            stack, store, roster, tools, chain, limits, only, embedder, transcriber
        )
        # These run first at a stop, which must not wait for a database that does not answer.
        stack.callback(runtime.reader.hurry)
        stack.callback(runtime.database.hurry)
        try:
            yield Supervisor(runtime)
        except Exception:  # A cancel or a Ctrl-C waits for nothing.
            await runtime.drain.run(limits.drain)
            raise
        await runtime.drain.run(limits.drain)


@contextlib.asynccontextmanager
async def inspect_store(store: str | os.PathLike[str]) -> AsyncIterator[Supervisor]:
    """Read a store, even one that is in use. Nothing runs, and a write raises `StoreError`."""
    from wryme_actors import startup

    async with AsyncExitStack() as stack:
        yield Supervisor(
            await startup.start(
                stack, store, Roster((), ()), (), HookChain(), Limits(), read_only=True
            )
        )
