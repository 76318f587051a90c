"""Reading a response in as few pieces as possible, without holding any of it back.

httpx hands over each HTTP chunk by itself, even when thousands have arrived together. So one task
gathers chunks for as long as it need not wait, and the reader gets to run just when it must.
"""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager

import trio

from wryme_actors.wire.faults import Fault


class Download:
    """`run` is a task of its own. What it holds is bounded by one read from the socket."""

    def __init__(self) -> None:
        self.ended = False
        self.fault: Fault | None = None  # This says why it ended, if the response was not whole.
        self.last_heard = trio.current_time()
        self._unread: list[bytes] = []
        self._arrived = trio.Event()

    async def run(self, response: AbstractAsyncContextManager[AsyncIterator[bytes]]) -> None:
        try:
            async with response as chunks:
                self.last_heard = trio.current_time()
                async for chunk in chunks:
                    self._unread.append(chunk)
                    self._arrived.set()
        except Fault as fault:
            self.fault = fault
        self.ended = True
        self._arrived.set()

    async def wait(self) -> None:
        """Return when there is something to take, or nothing more will come."""
        await self._arrived.wait()

    def take(self) -> bytes:
        if not self.ended:
            self._arrived = trio.Event()
        if self._unread:
            self.last_heard = trio.current_time()
        data = b"".join(self._unread)
        self._unread.clear()
        return data
