"""The application's way to a circle's book."""

from typing import TYPE_CHECKING

import attrs

from wryme_actors.actors.eraser import Eraser
from wryme_actors.actors.writer import Writer
from wryme_actors.book.pages import Page
from wryme_actors.handles import checks
from wryme_actors.store import pages
from wryme_actors.store.reader import Reader, in_pages

if TYPE_CHECKING:
    from wryme_actors.store.importing import OldBook


@attrs.frozen
class Book:
    """The book of a window's circle. Topics are compared without regard to case."""

    _win: int = attrs.field(repr=False)
    _writer: Writer = attrs.field(repr=False)
    _reader: Reader = attrs.field(repr=False)
    _eraser: Eraser = attrs.field(repr=False)
    _thread_chars: int = attrs.field(repr=False)

    async def pages(self) -> list[Page]:
        """All of them, the most recently inked first."""
        found = await in_pages(
            lambda after, most: self._reader.read_on(self._win, pages.newest_made, after, most)
        )
        return sorted(found, key=lambda page: page.inked or 0, reverse=True)

    async def find(self, query: str, *, limit: int = 6) -> list[Page]:
        checks.instance("the query", query, str)
        return await self._reader.read_on(
            self._win, pages.find, query, checks.count("limit", limit)
        )

    async def read(self, topic: str) -> Page | None:
        return await self._reader.read_on(self._win, pages.get, topic)

    async def thread(self, topic: str) -> str:
        """The end of what was filed under the topic, as the model reads it."""
        return await self._reader.read_on(self._win, pages.thread, topic, self._thread_chars)

    async def write(self, page: Page) -> None:
        """Make a page, or replace its lists. This inks it, and keeps its thread."""
        checks.instance("the page", page, Page)
        await self._writer.commit_on(self._win, pages.write, attrs.evolve(page, inked=None))

    async def delete(self, topic: str) -> bool:
        """Returns whether there was such a page. Histories keep what was said."""
        async with self._eraser.erasing():
            return await self._writer.commit_on(self._win, pages.delete, topic)

    async def _take_in(self, old: "OldBook") -> tuple[int, int]:
        """Add what is new in a book that was kept elsewhere. Returns how many rows and pages."""
        from wryme_actors.store import importing  # Few programs need it.

        rows = 0
        while added := await self._writer.commit_on(self._win, importing.add_rows, old, 1_000):
            rows += added
        new = [
            await self._writer.commit_on(self._win, importing.add_page, old, p) for p in old.pages
        ]
        return rows, sum(new)
