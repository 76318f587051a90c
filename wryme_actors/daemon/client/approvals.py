"""A feed of the calls that wait for a person, which a daemon serves."""

import collections
from typing import Self

from wryme_actors import ApprovalNeeded
from wryme_actors.daemon import routes
from wryme_actors.daemon.client.caller import Caller
from wryme_actors.daemon.routes.people import WaitingCall
from wryme_actors.handles import checks


class RemoteApprovalFeed:
    """The calls that were given and still wait are kept here, and named in each poll."""

    def __init__(self, name: str, prefix: str | None, caller: Caller) -> None:
        self.name = name
        self._prefix = prefix
        self._caller = caller
        self._seen: set[WaitingCall] = set()
        self._ready = collections.deque[ApprovalNeeded]()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> ApprovalNeeded:
        if not self._ready:
            waiting = await self._caller.poll(
                routes.people.approval_news, name=self.name, prefix=self._prefix, seen=[*self._seen]
            )
            self._ready += (one for one in waiting if WaitingCall.of(one) not in self._seen)
            self._seen = {*map(WaitingCall.of, waiting)}
        return self._ready.popleft()

    async def unacknowledged(self, limit: int = 100) -> list[ApprovalNeeded]:
        most = checks.count("limit", limit)
        news = routes.people.approval_news
        return (await self._caller.call(news, name=self.name, prefix=self._prefix))[:most]

    async def ack(self, approval: ApprovalNeeded) -> None:
        checks.instance("the approval", approval, ApprovalNeeded)
        call = {
            "window": approval.window,
            "call_id": approval.call_id,
            "external": approval.external,
        }
        await self._caller.call_until_stored(routes.people.ack_approval, name=self.name, **call)
