"""The thread that serves one database connection for as long as it is open.

Trio's shared threads would do, until tools had used up all that the process may have. This one is
there already, and a trip to it takes one turn of the scheduler in place of three.
"""

import contextlib
import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import trio
from msgspec import Struct, field

from wryme_actors.store.engine.database import Database

T = TypeVar("T")


class _Trip(Struct, eq=False):
    """A function on its way to the thread, and what came of it."""

    function: Callable[[], Any]
    wanted: bool = True
    done: trio.Event = field(default_factory=trio.Event)
    result: Any = None
    error: BaseException | None = None


class DatabaseThread:
    def __init__(self, name: str) -> None:
        self._token = trio.lowlevel.current_trio_token()
        self._work = queue.SimpleQueue[_Trip | None]()
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    async def run(self, function: Callable[[], T]) -> T:
        """Functions run one at a time, in order. A cancel stops only one that has not begun."""
        self._work.put(trip := _Trip(function))
        try:
            await trip.done.wait()
        finally:
            trip.wanted = False
        if trip.error is not None:
            raise trip.error
        result: T = trip.result
        return result

    async def aclose(self) -> None:
        """Wait for the work that is left, and let the thread end."""
        with trio.CancelScope(shield=True):
            await self.run(lambda: None)
        self._work.put(None)

    def _serve(self) -> None:
        while trip := self._work.get():
            if trip.wanted:
                try:
                    trip.result = trip.function()
                except BaseException as error:
                    trip.error = error
                with contextlib.suppress(trio.RunFinishedError):
                    self._token.run_sync_soon(trip.done.set)
            del trip  # It may hold a whole history.


async def in_thread(function: Callable[..., T], *arguments: object) -> T:
    """For work that would stall the event loop. Others may have used up Trio's shared limiter."""
    return await trio.to_thread.run_sync(function, *arguments, limiter=trio.CapacityLimiter(1))


async def close_in_thread(database: Database) -> None:
    with trio.CancelScope(shield=True):
        await in_thread(database.close)
