"""`Limits.awake`: how many turns of one station may be at work, or in line for its shop.

A turn that waits for a shop's answer, a person, a budget or a retry holds no place. One that is in
line keeps its place, because whoever needs that place would only join the same line. So a flood of
due windows stays in the store, and a hung shop holds up no other station.
"""

import collections
import contextlib
from collections.abc import Iterator

import trio


class Places:
    def __init__(self, most: int) -> None:
        self.turns_running = 0
        self._by_station = collections.defaultdict[str | None, trio.CapacityLimiter](
            lambda: trio.CapacityLimiter(most)
        )

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Count a turn from its beginning to its end, with or without a place."""
        self.turns_running += 1
        try:
            yield
        finally:
            self.turns_running -= 1

    def at(self, station: str | None) -> "Place":
        return Place(self._by_station[station])


class Place:
    """One turn's claim. Taking it twice, or leaving it twice, changes nothing."""

    def __init__(self, limiter: trio.CapacityLimiter) -> None:
        self._limiter = limiter
        self._asking: trio.Lock | None = None  # Most turns never wait, so it is made late.
        self._held = False

    async def take(self) -> None:
        if self._held:
            return
        if self._limiter.available_tokens and not self._asking:
            self._limiter.acquire_on_behalf_of_nowait(self)  # This spares the scheduler a trip.
            self._held = True
            return
        self._asking = self._asking or trio.Lock()
        async with self._asking:  # Several calls of one step may ask at once.
            if not self._held:
                await self._limiter.acquire_on_behalf_of(self)
                self._held = True

    def leave(self) -> None:
        if self._held:
            self._limiter.release_on_behalf_of(self)
            self._held = False
