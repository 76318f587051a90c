"""A feed that a daemon serves."""

import collections
from typing import Self

from wryme_actors import Reply
from wryme_actors.daemon import routes
from wryme_actors.daemon.client.caller import Caller
from wryme_actors.daemon.routes.feeds import FeedItem

_READ_AHEAD = 32  # replies


class RemoteFeed:
    """The place of the last reply given is kept here, so it outlasts a restart of the daemon."""

    def __init__(self, name: str, prefix: str | None, caller: Caller) -> None:
        self.name = name
        self._which = {"name": name, "prefix": prefix}
        self._caller = caller
        self._place = 0
        self._ready = collections.deque[FeedItem]()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Reply:
        if not self._ready:
            self._ready += await self._caller.poll(
                routes.feeds.feed_page, after=self._place, limit=_READ_AHEAD, **self._which
            )
        item = self._ready.popleft()
        self._place = item.place
        return item.reply

    async def unacknowledged(self, limit: int = 100) -> list[Reply]:
        items = await self._caller.collect(
            routes.feeds.feed_page,
            limit,
            lambda found: self._which | {"after": found[-1].place if found else 0},
        )
        return [item.reply for item in items]

    async def ack(self, reply: Reply | int) -> None:
        id = reply.id if isinstance(reply, Reply) else reply
        await self._caller.call_until_stored(routes.feeds.ack, id=id, **self._which)
