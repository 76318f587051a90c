"""Events as SSE. A window's stream gives each stored entry once and in order, across resumes."""

import trio

from wryme_actors import Event, Events, Refused, Stored, Supervisor, Window
from wryme_actors.daemon import shapes
from wryme_actors.daemon.table import Emit

_PAGE = 100
_HEARTBEAT = 15  # seconds; proxies drop a connection that is silent for long
_COMMENT = b":\n\n"


def frame(value: object, id: int | None = None) -> bytes:
    head = f"event: {type(value).__name__}\n" + ("" if id is None else f"id: {id}\n")
    return b"%sdata: %s\n\n" % (head.encode(), shapes.encode(value))


async def stored(window: Window, start: int, limit: int) -> list[Stored]:
    entries = enumerate(await window.history(start, limit=limit), start)
    return [Stored(window.name, entry.turn, position, entry) for position, entry in entries]


async def of_all(supervisor: Supervisor, emit: Emit) -> None:
    async with supervisor.watch() as events:
        await emit(_COMMENT)
        while event := await _next(events, emit):
            await emit(frame(event))


async def of_window(window: Window, last: int | None, emit: Emit) -> None:
    # Watch first and count second: then each entry is in the history, among the events, or both.
    async with window.watch() as events:
        newest = (await window.info()).entries - 1
        last = newest if last is None else last
        if last > newest:
            raise Refused(f"there is no entry {last} to resume after; the window has {newest + 1}")
        await emit(b"id: %d\n\n" % last)  # a place to resume from, even if no event comes
        await _replay(window, last + 1, newest + 1, emit)
        while event := await _next(events, emit):
            if isinstance(event, Stored):
                if event.position <= newest:
                    continue
                await _replay(window, newest + 1, event.position, emit)  # another node's
                newest = event.position
            await emit(frame(event, newest))


async def _replay(window: Window, start: int, stop: int, emit: Emit) -> None:
    for first in range(start, stop, _PAGE):
        for event in await stored(window, first, min(_PAGE, stop - first)):
            await emit(frame(event, event.position))


async def _next(events: Events, emit: Emit) -> Event | None:
    while True:
        with trio.move_on_after(_HEARTBEAT):
            return await anext(events, None)
        await emit(_COMMENT)
