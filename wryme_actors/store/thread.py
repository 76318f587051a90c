"""The thread that serves one database connection for as long as it is open.

Trio's shared threads would do, until tools had used up all that the process may have. This one is
there already, and a trip to it takes one turn of the scheduler in place of three.
"""

import contextlib
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import trio

T = TypeVar("T")


class DatabaseThread:
    def __init__(self, name: str) -> None:
        self._token = trio.lowlevel.current_trio_token()
        self._work = queue.SimpleQueue[tuple[Callable[[], Any], Future[Any], trio.Event] | None]()
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    async def run(self, function: Callable[[], T]) -> T:
        """Functions run one at a time, in order. A cancel stops only one that has not begun."""
        result, done = Future[T](), trio.Event()
        self._work.put((function, result, done))
        try:
            await done.wait()
        except trio.Cancelled:
            result.cancel()
            raise
        return result.result()

    async def aclose(self) -> None:
        """Wait for the work that is left, and let the thread end."""
        with trio.CancelScope(shield=True):
            await self.run(lambda: None)
        self._work.put(None)

    def _serve(self) -> None:
        while work := self._work.get():
            function, result, done = work
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(function())
                except BaseException as error:
                    result.set_exception(error)
                with contextlib.suppress(trio.RunFinishedError):
                    self._token.run_sync_soon(done.set)
            del work, function, result  # They may hold a whole history.


async def in_thread(function: Callable[..., T], *arguments: object) -> T:
    """For work that would stall the event loop. Others may have used up Trio's shared limiter."""
    return await trio.to_thread.run_sync(function, *arguments, limiter=trio.CapacityLimiter(1))
