"""The supervisor's handles, for a store that a daemon serves. See those for what each call does."""

import contextlib
import datetime
import json
import os
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from typing import Any, Self
from urllib.parse import urlencode

import attrs
import httpx
import trio

from wryme_actors import (
    ApprovalNeeded,
    DailyUsage,
    Entry,
    Event,
    Image,
    Pending,
    Refused,
    Reply,
    Status,
    Stopped,
    Tool,
    TurnError,
    WindowGone,
    WindowInfo,
    WrymeError,
)
from wryme_actors.daemon import routes, shapes
from wryme_actors.daemon.address import Files
from wryme_actors.daemon.table import Problem, Route, Stream
from wryme_actors.store.items import Busy

__all__ = ["connect"]

_WAIT = 600  # seconds of one long poll
_GREETING = 10  # seconds in which a daemon that is not stuck answers


@contextlib.asynccontextmanager
async def connect(store: str | os.PathLike[str]) -> AsyncIterator["RemoteSupervisor | None"]:
    """The daemon that serves the store, or None if there is none."""
    files = Files.of(store)
    if not (url := files.find()):
        yield None
        return
    # No TLS is spoken, and loading the certificates would be the slowest part of a command.
    transport = httpx.AsyncHTTPTransport(verify=False, limits=httpx.Limits(max_connections=None))
    async with httpx.AsyncClient(transport=transport, trust_env=False, timeout=None) as http:
        line = Line(files, http)
        with trio.move_on_after(_GREETING) as greeting:
            stations = await line.call(routes.stations)
        if greeting.cancelled_caught:
            raise Stopped(f"the daemon at {url} does not answer")
        yield RemoteSupervisor(line, stations)


@attrs.frozen
class Line:
    """Calls a route. Each call looks for the daemon afresh, since it may have died or moved."""

    files: Files
    http: httpx.AsyncClient

    async def call(self, route: Route, **arguments: object) -> Any:
        response = await self._send(route, arguments)
        return route.returns and shapes.load(response.json(), route.returns)

    @contextlib.asynccontextmanager
    async def watch(self, window: str | None) -> AsyncIterator["RemoteEvents"]:
        response = await self._send(routes.events, {"window": window})
        async with contextlib.aclosing(response), _read_events(response) as channel:
            yield RemoteEvents(channel)

    async def _send(self, route: Route, arguments: dict[str, object]) -> httpx.Response:
        if not (url := self.files.find()):
            raise Stopped("the daemon has stopped")
        given = {name: value for name, value in arguments.items() if value is not None}
        in_query = route.parameters["query"].__struct_fields__
        query = {name: given.pop(name) for name in in_query if name in given}
        try:
            request = self.http.build_request(
                route.method,
                f"{url}{route.path}?{urlencode(query, errors='surrogatepass')}",
                content=shapes.encode(given) if given else None,
                headers={"Authorization": f"Bearer {self.files.read_token()}"},
            )
            response = await self.http.send(request, stream=route.returns is Stream)
            if not response.is_success:
                await response.aread()
                raise _failure(response)
        except httpx.InvalidURL:
            raise Refused("the name is too long for a URL") from None
        except httpx.TransportError as error:
            raise Stopped(f"the daemon at {url} has stopped") from error
        return response


def _failure(response: httpx.Response) -> WrymeError:
    if response.headers.get("content-type") != "application/json":
        return WrymeError(f"the daemon answered with status {response.status_code}; see its log")
    return Problem(**response.json()).exception()


@trio.as_safe_channel
async def _read_events(response: httpx.Response) -> AsyncGenerator[Event | Problem, None]:
    """Runs in a task of its own, so that a timeout around one event does not end the stream."""
    kinds: dict[str, type] = {**shapes.EVENTS, "Problem": Problem}
    kind = None
    with contextlib.suppress(httpx.TransportError):  # the daemon stopped, which ends a watch
        async for line in response.aiter_lines():
            match line.partition(": "):
                case ("event", _, name):
                    kind = kinds.get(name)
                case ("data", _, data) if kind:
                    yield shapes.load(json.loads(data), kind)


@attrs.frozen
class RemoteEvents:
    _channel: trio.abc.ReceiveChannel[Event | Problem]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if isinstance(event := await anext(self._channel), Problem):
            raise event.exception()
        return event


@attrs.frozen
class RemoteSupervisor:
    _line: Line = attrs.field(repr=False)
    stations: tuple[str, ...]

    async def window(
        self,
        name: str,
        *,
        station: str | None = None,
        circle: str | None = None,
        tools: Iterable[str | Tool] | None = None,
    ) -> "RemoteWindow":
        names = None if tools is None else [getattr(tool, "name", tool) for tool in tools]
        made = await self._line.call(
            routes.create, window=name, station=station, circle=circle, tools=names
        )
        return RemoteWindow(made.name, self._line)

    async def find(self, name: str) -> "RemoteWindow | None":
        window = RemoteWindow(name, self._line)
        try:
            await window.info()
        except WindowGone:
            return None
        return window

    async def windows(self, start: int = 0, *, limit: int | None = None) -> list[WindowInfo]:
        return await _pages(
            lambda found, most: self._line.call(
                routes.windows, start=start + len(found), limit=most
            ),
            limit,
        )

    def watch(self) -> AbstractAsyncContextManager[RemoteEvents]:
        return self._line.watch(None)

    async def usage(
        self, *, window: str | None = None, day: datetime.date | None = None
    ) -> list[DailyUsage]:
        return list(await self._line.call(routes.usage, window=window, day=day))


@attrs.frozen
class RemoteWindow:
    name: str
    _line: Line = attrs.field(repr=False)

    async def say(
        self,
        text: str,
        *,
        key: str | int | None = None,
        images: Iterable[Image] = (),
        busy: Busy = "wait",
    ) -> "RemoteTurn":
        said = await self._call(routes.say, text=text, key=key, images=list(images), busy=busy)
        return self.turn(said.turn)

    async def ask(
        self,
        text: str,
        *,
        key: str | int | None = None,
        images: Iterable[Image] = (),
        busy: Busy = "wait",
    ) -> Reply:
        reply = await (await self.say(text, key=key, images=images, busy=busy)).wait()
        if reply.status in (Status.FAILED, Status.CANCELLED):
            raise TurnError(reply)
        return reply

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
        return int(await self._call(routes.deliver, text=text, key=key, wake=bool(wake), **when))

    def turn(self, number: int) -> "RemoteTurn":
        return RemoteTurn(self.name, number, self._line)

    async def cancel(self) -> None:
        await self._call(routes.cancel)

    async def idle(self) -> None:
        while not await self._call(routes.idle, wait=_WAIT):
            pass

    async def retry(self) -> "RemoteTurn | None":
        number = await self._call(routes.retry)
        return self.turn(number) if number else None

    async def history(self, start: int = 0, *, limit: int | None = None) -> list[Entry]:
        stored = await _pages(
            lambda found, most: self._call(
                routes.history, start=found[-1].position + 1 if found else start, limit=most
            ),
            limit,
        )
        return [event.entry for event in stored]

    def watch(self) -> AbstractAsyncContextManager[RemoteEvents]:
        return self._line.watch(self.name)

    async def info(self) -> WindowInfo:
        info: WindowInfo = await self._call(routes.info)
        return info

    async def pending(self) -> list[Pending]:
        return list(await self._call(routes.pending))

    async def timers(self) -> list[Pending]:
        return [item for item in await self.pending() if item.due]

    async def cancel_timer(self, id: int) -> bool:
        return bool(await self._call(routes.cancel_timer, id=id))

    async def approvals(self) -> list[ApprovalNeeded]:
        return list(await self._call(routes.approvals))

    async def approve(self, call_id: str) -> None:
        await self._call(routes.approve, call_id=call_id)

    async def deny(self, call_id: str, reason: str = "") -> None:
        await self._call(routes.deny, call_id=call_id, reason=reason)

    async def delete(self) -> None:
        await self._call(routes.delete)

    async def _call(self, route: Route, **arguments: object) -> Any:
        return await self._line.call(route, window=self.name, **arguments)


@attrs.frozen
class RemoteTurn:
    window: str
    number: int
    _line: Line = attrs.field(repr=False, eq=False)

    async def wait(self) -> Reply:
        reply: Reply | None = None
        while not reply:
            reply = await self._line.call(
                routes.reply, window=self.window, turn=self.number, wait=_WAIT
            )
        return reply


async def _pages(
    fetch: Callable[[list[Any], int], Awaitable[list[Any]]], limit: int | None
) -> list[Any]:
    """Call `fetch(found so far, most)` until there are `limit` things, or no more."""
    found: list[Any] = []
    while True:
        page = await fetch(
            found, routes.PAGE if limit is None else min(routes.PAGE, limit - len(found))
        )
        found += page
        if len(page) < routes.PAGE:
            return found
