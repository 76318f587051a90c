"""wryme-actors as it comes: a SQLite file with fsync on, and a watcher on every window."""

import contextlib
import functools

from tests.bench.contenders import QUESTION
from tests.bench.contenders.on_trio import gather, run
from wryme_actors import Limits, Shop, Station, Text, TurnEnded, open_supervisor

__all__ = ["gather", "opened", "run"]


@contextlib.asynccontextmanager
async def opened(url, protocol, model, store):
    async with supervisor_for(url, protocol, model, store) as supervisor:
        yield functools.partial(window, supervisor)


def supervisor_for(url, protocol, model, store):
    return open_supervisor(
        store=store,
        shops=[Shop(name="mock", url=url, protocol=protocol)],
        stations=[Station(name="main", model=model)],
        limits=Limits(streams=16_384),
    )


async def window(supervisor, name, turns):
    handle = await supervisor.window(name)
    for _ in range(turns):
        await handle.ask(QUESTION)

    async def ask(text):
        pieces = []
        async with handle.watch() as events:
            await handle.say(text)
            async for event in events:
                if isinstance(event, Text):
                    pieces.append(event.text)
                elif isinstance(event, TurnEnded):
                    break
        return "".join(pieces)

    return ask
