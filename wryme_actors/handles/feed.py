"""A durable feed: every ended turn, in order, until it is acknowledged."""

import collections
from collections.abc import Awaitable
from typing import Self

import trio

from wryme_actors.actors.writer import ANY_TURN, Writer, persist
from wryme_actors.handles import checks
from wryme_actors.history.events import Reply
from wryme_actors.store import feed

_PAGE = 32


class Feed:
    """Iterate for replies, and `ack` each once it is dealt with. A new name starts at the first."""

    def __init__(self, name: str, writer: Writer) -> None:
        self.name = name
        self._writer = writer
        self._place = 0
        self._ready = collections.deque[tuple[int, Reply]]()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Reply:
        if not self._ready:
            page = await self._writer.until(
                ANY_TURN, lambda: self._writer.call(feed.read, self.name, self._place, _PAGE)
            )
            self._ready.extend(page)
        self._place, reply = self._ready.popleft()
        return reply

    async def unacknowledged(self, limit: int = 100) -> list[Reply]:
        """The oldest replies that are still to be dealt with, without waiting for any."""
        found = await self._writer.call(feed.read, self.name, 0, checks.count("limit", limit))
        return [reply for _, reply in found]

    async def ack(self, reply: Reply | int) -> None:
        """Never yield this reply again, nor any before it. It may be given by its id."""
        id = reply.id if isinstance(reply, Reply) else checks.instance("the id", reply, int)
        await persist(lambda: self._writer.call(feed.acknowledge, self.name, id))

    async def _page(self, after: int, limit: int, wait: float) -> list[tuple[int, Reply]]:
        """Replies with their places, for the daemon's client, which keeps its own place."""

        def read() -> Awaitable[list[tuple[int, Reply]]]:
            return self._writer.call(feed.read, self.name, after, limit)

        with trio.move_on_after(wait):
            return await self._writer.until(ANY_TURN, read)
        return await read()
