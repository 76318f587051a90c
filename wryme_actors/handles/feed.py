"""A durable feed: every ended turn, in order, until it is acknowledged."""

import collections
import contextlib
from typing import Self

import trio

from wryme_actors import checks
from wryme_actors.bus.signals import ANY_TURN
from wryme_actors.errors import StoreError
from wryme_actors.replies import Reply
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.engine.patience import until_available
from wryme_actors.store.history import feed
from wryme_actors.store.reader import Reader
from wryme_actors.turn.runtime import Runtime

_PAGE = 32
_LOOKS = 20
_LONGEST_QUIET = 256  # After so many turns outside its prefix, a feed stores that it is past them.


class Feed:
    """Iterate for replies, and `ack` each once it is dealt with. A new name starts at the first."""

    def __init__(self, name: str, runtime: Runtime, prefix: str | None = None) -> None:
        self.name = name
        self._prefix = prefix
        # An ack covers all earlier replies, so each prefix has a place of its own.
        self._key = f"{name}\0{prefix}" if prefix else name
        self._runtime = runtime
        self._place = 0
        self._ready = collections.deque[tuple[int, Reply]]()
        self._quiet = range(0)  # No turn within the prefix has one of these places.

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Reply:
        while True:
            if not self._ready:
                self._ready += await self._next_page(self._place, _PAGE)
            # Files are loaded for one reply at a time, and a cancel meanwhile loses nothing.
            place, reply = first = self._ready[0]
            reply = await self._with_files(reply)
            if self._ready and self._ready[0] is first:  # or else another task has taken it
                self._place = place
                self._ready.popleft()
                return reply

    async def unacknowledged(self, limit: int = 100) -> list[Reply]:
        """The oldest replies that are still to be dealt with, without waiting for any."""
        found: list[Reply] = []
        after, most = None, checks.count("limit", limit)
        # The daemon cuts a page short if its files are large, so only an empty one is the last.
        while most > len(found) and (page := await self._read(after, min(most - len(found), 128))):
            found += [await self._with_files(reply) for _, reply in page]
            after = page[-1][0]
        return found

    async def ack(self, reply: Reply | int) -> None:
        """Never yield this reply again, nor any before it. It may be given by its id."""
        id = reply.id if isinstance(reply, Reply) else checks.instance("the id", reply, int)
        writer = self._runtime.writer
        await until_available(lambda: writer.commit(feed.acknowledge, self._key, id), writer.outage)

    async def _page(self, after: int, limit: int, wait: float) -> list[tuple[int, Reply]]:
        """Replies with their places, for the daemon's client, which keeps its own place."""
        found = None
        with trio.move_on_after(wait):
            found = await self._next_page(after, limit)
        page, room = [], self._runtime.limits.sent_bytes
        for place, reply in found or await self._read(after, limit):
            page.append((place, reply := await self._with_files(reply)))
            room -= sum(len(file.url) for file in reply.files)
            if room < 0:
                break
        return page

    async def _with_files(self, reply: Reply) -> Reply:
        if all(file.url.startswith("data:") for file in reply.files):  # as the daemon sends them
            return reply
        return await until_available(lambda: self._runtime.reader.with_files(reply))

    async def _next_page(self, after: int, most: int) -> list[tuple[int, Reply]]:
        return await self._runtime.bus.until(ANY_TURN, lambda: self._read(after, most))

    async def _read(self, after: int | None, most: int) -> list[tuple[int, Reply]]:
        reader, writer = self._runtime.reader, self._runtime.writer
        settled = 0
        if self._runtime.database.shared and await reader.read(feed.lacks_places):
            try:
                await writer.commit(feed.give_places, 2**31 if self._prefix else most)
            except StoreError:  # The database takes no writes, and the replies are still wanted.
                if not (settled := await _last_settled(reader)):
                    raise
        # A prefix that has been quiet for months must not have others' turns read again each time.
        wanted = (after or 0) + 1
        first = self._quiet.stop if wanted in self._quiet else wanted

        def read(tx: Tx) -> tuple[int, int, list[tuple[int, Reply]]]:
            last = feed.last_place(tx) if self._prefix and most else 0
            found = feed.read(tx, self._key, first - 1, most, settled, self._prefix)
            return feed.acknowledged(tx, self._key) if last else 0, last, found

        acknowledged, last, found = await reader.read(read)
        if not found:
            self._quiet = range(wanted, last + 1)
            if acknowledged >= wanted - 1 and last - acknowledged > _LONGEST_QUIET:
                await self._store_place(acknowledged, last)
        return found

    async def _store_place(self, acknowledged: int, last: int) -> None:
        """A window that is out of a token's reach may yet come within it, so its turns stay."""
        plain = str(self._prefix)
        for place, _ in await self._runtime.reader.read(feed.read, self._key, 0, 1, 0, plain):
            last = min(last, place - 1)
        if last > acknowledged:
            with contextlib.suppress(StoreError):  # Other handles then read those turns again.
                await self._runtime.writer.commit(feed.advance, self._key, last)


async def _last_settled(reader: Reader) -> int:
    """Other turns may be trying to end, but each try that the database refuses is short."""
    for _ in range(_LOOKS):
        if settled := await reader.read(feed.last_settled):
            return settled
    return 0
