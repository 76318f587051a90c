"""What commands need around the API: a Trio run, signals, and a supervisor to talk to."""

import contextlib
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from typing import TypeVar, TypeVarTuple

import click
import trio

from wryme_actors import Supervisor, Window, WrymeError, open_supervisor
from wryme_actors.cli.options import CIRCLE, Options
from wryme_actors.supervisor import Tools

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_EXPECTED = (WrymeError, OSError, ImportError, click.ClickException, KeyboardInterrupt)


def run(command: Callable[[*Ts], Awaitable[T]], *arguments: *Ts) -> T:
    """`trio.run`, but an expected error comes out as itself, whichever task raised it."""
    try:
        return trio.run(command, *arguments)
    except BaseExceptionGroup as group:
        if group.split(_EXPECTED)[1]:
            raise
        first: BaseException = group
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        raise first from None


async def until_signal(work: Callable[[], Awaitable[object]], *signals: signal.Signals) -> int:
    """Do the work. If a signal comes first, cancel it, and return the signal's number."""
    caught = 0

    async def listen(arriving: AsyncIterator[int]) -> None:
        nonlocal caught
        caught = await anext(arriving)
        nursery.cancel_scope.cancel()

    with trio.open_signal_receiver(*signals) as arriving:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(listen, arriving)
            await work()
            nursery.cancel_scope.cancel()
    return caught


@contextlib.asynccontextmanager
async def reach(
    given: Options,
    *,
    tools: Callable[[], Iterable[Tools]] = tuple,
    only: Collection[str] | None = None,
) -> AsyncIterator[Supervisor]:
    """The daemon that serves the store, or else a supervisor of our own."""
    config = given.load()
    async with open_supervisor(
        store=given.store, shops=config.shops, stations=config.stations, tools=tools(), only=only
    ) as supervisor:
        yield supervisor


async def enter(supervisor: Supervisor, name: str, station: str | None = None) -> Window:
    """A new window joins the command's circle. An old one stays where it is."""
    circle = None if await supervisor.find(name) else CIRCLE
    return await supervisor.window(name, station=station, circle=circle)
