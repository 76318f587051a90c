"""A window that a daemon serves, and its turns."""

import datetime
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar, overload

import attrs

from wryme_actors import ApprovalNeeded, Entry, Image, Limits, Pending, Reply, WindowInfo, Withheld
from wryme_actors.daemon import routes
from wryme_actors.daemon.client.book import RemoteBook
from wryme_actors.daemon.client.caller import Caller
from wryme_actors.daemon.client.events import RemoteEvents, watch
from wryme_actors.store.items import Busy
from wryme_actors.turn import asking

T = TypeVar("T")


@attrs.frozen
class RemoteWindow:
    name: str
    _caller: Caller = attrs.field(repr=False)  # adds this window's name to each call
    _limits: Limits = attrs.field(repr=False)

    @property
    def book(self) -> RemoteBook:
        return RemoteBook(self._caller)

    async def say(
        self,
        text: str,
        *,
        key: str | int | None = None,
        images: Iterable[Image] = (),
        busy: Busy = "wait",
        schema: dict[str, Any] | None = None,
    ) -> "RemoteTurn":
        shown = list(images) if isinstance(images, Iterable) else images  # the daemon refuses that
        said = await self._caller.call(
            routes.turns.say, text=text, key=key, images=shown, busy=busy, schema=schema
        )
        return self.turn(said.turn)

    @overload
    async def ask(
        self,
        text: str,
        *,
        key: str | int | None = None,
        images: Iterable[Image] = (),
        busy: Busy = "wait",
    ) -> Reply: ...
    @overload
    async def ask(
        self,
        text: str,
        *,
        into: type[T],
        key: str | int | None = None,
        images: Iterable[Image] = (),
        busy: Busy = "wait",
    ) -> T: ...
    async def ask(
        self,
        text: str,
        *,
        into: type[T] | None = None,
        key: str | int | None = None,
        images: Iterable[Image] = (),
        busy: Busy = "wait",
    ) -> Reply | T:
        return await asking.ask(self.say, into, self._limits.corrections, text, key, images, busy)

    async def deliver(
        self,
        text: str,
        *,
        key: str | int | None = None,
        wake: bool = True,
        after: float | datetime.timedelta | None = None,
        at: datetime.datetime | None = None,
        cron: str | None = None,
        zone: str | None = None,
    ) -> int:
        when = {"after": after, "at": at, "cron": cron, "zone": zone}
        return await self._caller.call(
            routes.turns.deliver, text=text, key=key, wake=bool(wake), **when
        )

    def turn(self, number: int) -> "RemoteTurn":
        return RemoteTurn(self.name, number, self._caller)

    async def cancel(self) -> None:
        await self._caller.call(routes.turns.cancel)

    async def idle(self) -> None:
        await self._caller.poll(routes.turns.idle)

    async def retry(self) -> "RemoteTurn | None":
        number = await self._caller.call(routes.turns.retry)
        return self.turn(number) if number else None

    async def history(self, start: int = 0, *, limit: int | None = None) -> list[Entry]:
        stored = await self._caller.collect(
            routes.windows.history,
            limit,
            lambda found: {"start": found[-1].position + 1 if found else start},
        )
        return [event.entry for event in stored]

    def watch(self) -> AbstractAsyncContextManager[RemoteEvents]:
        return watch(self._caller)

    async def info(self) -> WindowInfo:
        return await self._caller.call(routes.windows.info)

    async def pending(self) -> list[Pending]:
        return await self._caller.call(routes.turns.pending)

    async def timers(self) -> list[Pending]:
        return [item for item in await self.pending() if item.due]

    async def cancel_timer(self, id: int) -> bool:
        return await self._caller.call(routes.turns.cancel_timer, id=id)

    async def approvals(self) -> list[ApprovalNeeded]:
        return await self._caller.call(routes.turns.approvals)

    async def approve(self, call_id: str) -> None:
        await self._caller.call(routes.turns.approve, call_id=call_id)

    async def deny(self, call_id: str, reason: str = "") -> None:
        await self._caller.call(routes.turns.deny, call_id=call_id, reason=reason)

    async def withheld(self) -> list[Withheld]:
        return await self._caller.call(routes.windows.withheld)

    async def restore(self, id: int) -> bool:
        return await self._caller.call(routes.windows.restore, id=id)

    async def delete(self) -> None:
        await self._caller.call(routes.windows.delete)


@attrs.frozen
class RemoteTurn:
    window: str
    number: int
    _caller: Caller = attrs.field(repr=False, eq=False)

    async def wait(self) -> Reply:
        return await self._caller.poll(routes.turns.reply, turn=self.number)
