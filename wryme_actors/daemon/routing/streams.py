"""Events as SSE. A window's stream gives each stored entry once and in order, across resumes."""

from collections.abc import Awaitable, Callable

from wryme_actors import Event, Refused, Stored, Window
from wryme_actors.daemon.auth.access import Access
from wryme_actors.daemon.http.shapes import frame
from wryme_actors.daemon.routing.route import Emit

_PAGE = 100


async def history_page(window: Window, start: int, limit: int) -> list[Stored]:
    entries = enumerate(await window.history(start, limit=limit), start)
    return [Stored(window.name, entry.turn, position, entry) for position, entry in entries]


async def all_events(access: Access, emit: Emit) -> None:
    async with access.watch() as events:
        await emit(b":\n\n")  # This begins the answer.
        async for event in events:
            await emit(frame(event))


async def window_events(
    window: Window,
    last: int | None,
    emit: Emit,
    page: Callable[[Window, int, int], Awaitable[list[Stored]]] = history_page,
    sift: Callable[[Event], Event | None] = lambda event: event,
) -> None:
    """`page` and `sift` give what the reader may see of past entries, and of a live event."""

    async def replay(start: int, stop: int) -> None:
        for first in range(start, stop, _PAGE):
            for event in await page(window, first, min(_PAGE, stop - first)):
                await emit(frame(event, event.position))

    # The watch starts before the entries are counted, so that none can fall between the two.
    # An entry that is both counted and announced is skipped when its event comes.
    async with window.watch() as events:
        newest = (await window.info()).entries - 1
        last = newest if last is None else last
        if last > newest:
            raise Refused(f"there is no entry {last} to resume after; the window has {newest + 1}")
        await emit(b"id: %d\n\n" % last)  # a place to resume from, even if no event comes
        await replay(last + 1, newest + 1)
        async for event in events:
            if isinstance(event, Stored):
                if event.position <= newest:
                    continue
                # Entries that another node stored may have come with no event.
                await replay(newest + 1, event.position)
                newest = event.position
            if shown := sift(event):
                await emit(frame(shown, newest))
