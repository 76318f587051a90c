"""The book of a window that a daemon serves."""

import attrs

from wryme_actors import Page, Refused
from wryme_actors.daemon import routes
from wryme_actors.daemon.client.caller import Caller


@attrs.frozen
class RemoteBook:
    _caller: Caller = attrs.field(repr=False)

    async def pages(self) -> list[Page]:
        return await self._caller.call(routes.book.list_pages)

    async def find(self, query: str, *, limit: int = 6) -> list[Page]:
        return await self._caller.call(routes.book.find_pages, query=query, limit=limit)

    async def read(self, topic: str) -> Page | None:
        return await self._caller.call(routes.book.read_page, topic=topic)

    async def thread(self, topic: str) -> str:
        return await self._caller.call(routes.book.read_thread, topic=topic)

    async def write(self, page: Page) -> None:
        if not isinstance(page, Page):
            raise Refused(f"the page must be of type Page, not {type(page).__name__}")
        fields = attrs.asdict(page, filter=attrs.filters.exclude("inked"))  # the store sets that
        await self._caller.call(routes.book.write_page, **fields)

    async def delete(self, topic: str) -> bool:
        return await self._caller.call(routes.book.delete_page, topic=topic)
