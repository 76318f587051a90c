"""Reading the store, on a connection and a thread of its own, so that no read holds up a write.

A write returns only once it is committed, so a caller sees its own writes. Anything long is read in
pages, between which other reads and other windows go on.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, ParamSpec, TypeVar

import attrs
import trio

from wryme_actors.config.limits import Limits
from wryme_actors.errors import Stopped, StoreError, WindowGone
from wryme_actors.history import attachments
from wryme_actors.history.entries import Entry, Omission
from wryme_actors.history.standing import Numbered
from wryme_actors.replies import Reply
from wryme_actors.store.engine import codec
from wryme_actors.store.engine.database import (
    Corrupt,
    Damaged,
    Database,
    OnStore,
    OnWindow,
    Operation,
    Tx,
    commit,
)
from wryme_actors.store.engine.patience import Outage
from wryme_actors.store.engine.thread import DatabaseThread, close_in_thread
from wryme_actors.store.history import blobs, entries
from wryme_actors.store.queue import queued
from wryme_actors.store.queue.queued import Pending

P = ParamSpec("P")
T = TypeVar("T")

_PAGE = 128
_DECODED_AT_ONCE = 16  # While the event loop decodes, the writer's thread cannot run.


@attrs.define(eq=False, slots=False)
class Reader:
    """It opens a connection of its own to the database at its first read, unless `open` has."""

    _database: Database
    _limits: Limits
    _on_damage: Callable[[Damaged], None]
    _outage: Outage
    _connection: Database | None = None
    _thread: DatabaseThread = attrs.Factory(lambda: DatabaseThread("wryme reader"))
    _closed: bool = False

    async def open(self) -> None:
        await self._thread.run(self._connected)

    async def read(self, look: OnStore[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        operation = Operation(lambda tx: look(tx, *args, **kwargs))
        if self._closed:
            raise Stopped("the supervisor has stopped")
        try:
            await self._thread.run(lambda: self._run(operation))
        except Damaged as error:
            self._on_damage(error)
            raise StoreError(*error.args) from None
        if isinstance(operation.error, StoreError):
            self._outage.hits(self, operation.error)
        else:
            self._outage.spares(self)
        return operation.unwrap()

    async def read_on(
        self, win: int, look: OnWindow[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Read about one window. Raises `WindowGone` if it was deleted."""
        return await self.read(lambda tx: look(tx, tx.window(win), *args, **kwargs))

    async def entries(
        self, win: int, start: int, stop: int, *, attached: bool = False
    ) -> list[Entry]:
        """Part of a history. Unless `attached`, it has references in place of its attachments."""
        found: list[Entry] = []
        for first in range(start, stop, _PAGE):
            page = await self.read_on(win, entries.page, first, min(first + _PAGE, stop))
            for at in range(0, len(page), _DECODED_AT_ONCE):
                bodies = enumerate(page[at : at + _DECODED_AT_ONCE], first + at)
                some = [_decoded(position, body) for position, body in bodies]
                found += await self.with_attachments(some) if attached else some
                await trio.lowlevel.checkpoint()
        return found

    async def to_send(self, win: int, start: int, stop: int) -> list[Numbered]:
        """Part of a history, in which one omission stands for each lull."""
        found: list[Numbered] = []
        while stop > start and (page := await self.read_on(win, entries.page_back, start, stop)):
            for position, stop, body in page:
                entry = _decoded(position, body)
                if stop < position and isinstance(entry, Omission):
                    entry = attrs.evolve(entry, start=stop)
                found.append((position, entry))
                if not len(found) % _DECODED_AT_ONCE:
                    await trio.lowlevel.checkpoint()
        return found[::-1]

    async def pending(self, win: int) -> list[Pending]:
        """What waits in a window's queue, in the order in which it will enter history."""
        found = await in_pages(lambda after, most: self.read_on(win, queued.pending, after, most))
        return [*{item.id: item for item in found}.values()]  # A schedule may move between pages.

    async def urls(self, references: Iterable[str]) -> dict[str, str]:
        found = {}
        for reference in dict.fromkeys(references):
            if (url := await self.read(blobs.load, reference)) is None:
                raise WindowGone("the window was deleted")
            found[reference] = url
        return found

    async def with_attachments(self, stored: Sequence[Entry]) -> list[Entry]:
        """Entries as the application sees them."""
        urls = await self.urls(attachments.references(stored))
        return [attachments.with_urls(entry, urls) for entry in stored] if urls else list(stored)

    async def with_files(self, reply: Reply) -> Reply:
        """A reply as the application sees it. A file that has just been erased is left out."""
        files = []
        for file in reply.files:
            if url := await self.read(blobs.load, file.url):
                files.append(attrs.evolve(file, url=url))
        return attrs.evolve(reply, files=tuple(files)) if reply.files else reply

    def hurry(self) -> None:
        if self._connection:
            self._connection.hurry()

    async def aclose(self) -> None:
        """Refuse further reads, wait for the one that is under way, and close the connection."""
        self._closed = True
        self.hurry()
        await self._thread.aclose()
        if self._connection and self._connection is not self._database:
            await close_in_thread(self._connection)

    def _connected(self) -> Database:
        self._connection = self._connection or self._database.for_reading()
        return self._connection

    def _run(self, operation: Operation[Any]) -> None:
        if self._closed:
            raise Stopped("the supervisor has stopped")
        commit(lambda: Tx(self._connected(), self._limits, node=0), [operation])


def _decoded(position: int, body: str) -> Entry:
    try:
        return codec.decode(body)
    except Corrupt as error:
        raise Corrupt(f"{error} (position {position} of the window's history)") from None


async def in_pages(
    page: Callable[[Any, int], Awaitable[Sequence[tuple[object, T]]]], limit: int = 2**62
) -> list[T]:
    """Gather a listing. `page(after, most)` gives the items past a key, each with its own key.

    The first key is None, and a short page is the last.
    """
    found: list[T] = []
    after = None
    while True:
        keyed = await page(after, min(_PAGE, limit - len(found)))
        found += (item for _, item in keyed)
        if len(keyed) < _PAGE:
            return found
        after = keyed[-1][0]
