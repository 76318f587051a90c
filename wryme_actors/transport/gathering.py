"""Reading a response from httpx's own transport in few pieces, without holding any of it back.

That transport hands over each HTTP chunk by itself, even when thousands have arrived together. So
one task gathers chunks for as long as it need not wait, and the reader takes them all at once.
"""

import contextlib
from collections.abc import AsyncIterator
from typing import Self

import httpx
import trio

_MOST_UNREAD = 65_536


@contextlib.asynccontextmanager
async def gathered(chunks: AsyncIterator[bytes]) -> AsyncIterator[AsyncIterator[bytes]]:
    gathering, raised = _Gathering(), None
    async with trio.open_nursery() as nursery:
        nursery.start_soon(gathering.run, chunks, name="gathering")
        try:
            yield gathering
        except Exception as error:
            raised = error  # The nursery would put it in a group.
        nursery.cancel_scope.cancel()
    if raised:
        raise raised


class _Gathering:
    def __init__(self) -> None:
        self._unread = bytearray()
        self._end: Exception | None = None
        self._arrived = trio.Event()
        self._taken = trio.Event()

    async def run(self, chunks: AsyncIterator[bytes]) -> None:
        try:
            # It is always left by an exception from within, since only that closes all of the
            # generators that httpx has nested. `aclose` would close the outermost alone.
            async for chunk in chunks:
                self._unread += chunk
                self._arrived.set()
                if len(self._unread) >= _MOST_UNREAD:
                    await self._until_taken()
            self._end = StopAsyncIteration()
        except (httpx.HTTPError, OSError) as error:
            self._end = error
        self._arrived.set()

    async def _until_taken(self) -> None:
        """A cancel ends the wait, and is raised again by the next read from the socket."""
        self._taken = trio.Event()
        with contextlib.suppress(trio.Cancelled):
            await self._taken.wait()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        while not self._unread:
            if self._end:
                raise self._end
            self._arrived = trio.Event()
            await self._arrived.wait()
        data = bytes(self._unread)
        self._unread.clear()
        self._taken.set()
        return data
