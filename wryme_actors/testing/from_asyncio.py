"""The scripted shop in an asyncio test.

The shop runs on a Trio thread of its own. What the test wrote, which is the callables in its
replies and the events that they stall on, runs on the test's loop.
"""

import asyncio
import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from typing import Any, ParamSpec

import attrs
import trio

from wryme_actors.testing import shop
from wryme_actors.testing.actions import Stall
from wryme_actors.testing.request import Request
from wryme_actors.testing.shop import ScriptedShop

P = ParamSpec("P")
_Opened = AbstractAsyncContextManager[ScriptedShop]
# Replies are typed `Any` below, because mypy crashes when this module names the recursive `Reply`.


@attrs.frozen
class _ForeignEvent:
    """An event of one loop, which the other can wait for."""

    event: Any
    run_at_home: Callable[[Callable[[], Any]], Awaitable[Any]]

    def set(self) -> None:
        self.event.set()

    def is_set(self) -> bool:
        return bool(self.event.is_set())

    async def wait(self) -> None:
        if not self.is_set():
            await self.run_at_home(self.event.wait)


class _ShopProxy:
    """Stands for the `ScriptedShop`, whose other attributes any thread may use."""

    def __init__(self, fake: ScriptedShop, portal: Any) -> None:
        self._fake = fake
        self._portal = portal
        self._loop = asyncio.get_running_loop()
        self.default = fake.default
        written = list(fake._script)
        fake._script.clear()
        self.script(*written)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._fake, name)

    @property
    def default(self) -> Any:
        return self._default

    @default.setter
    def default(self, reply: Any) -> None:
        self._default, self._fake.default = reply, self._for_trio(reply)

    @property
    def requests(self) -> list[Request]:
        for request in self._fake.requests:
            self._for_asyncio(request)
        return self._fake.requests

    def script(self, *replies: Any) -> None:
        self._fake.script(*map(self._for_trio, replies))

    async def request(self, n: int) -> Request:
        return self._for_asyncio(await self._in_trio(functools.partial(self._fake.request, n)))

    def _for_asyncio(self, request: Request) -> Request:
        if isinstance(request.closed, trio.Event):
            request.closed = _ForeignEvent(request.closed, self._in_trio)  # type: ignore[assignment]
        return request

    def _for_trio(self, reply: Any) -> Any:
        if isinstance(reply, list | tuple):
            return [self._for_trio(part) for part in reply]
        if isinstance(reply, Stall) and reply.until is not None:
            return Stall(_ForeignEvent(reply.until, self._in_asyncio))  # type: ignore[arg-type]
        if not callable(reply):
            return reply

        async def make(request: Request) -> Any:
            made = reply(self._for_asyncio(request))
            return self._for_trio(await made if inspect.isawaitable(made) else made)

        return lambda request: self._in_asyncio(functools.partial(make, request))

    async def _in_trio(self, function: Callable[[], Any]) -> Any:
        return await asyncio.wrap_future(self._portal.start_task_soon(function))

    async def _in_asyncio(self, function: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        token, ended = trio.lowlevel.current_trio_token(), trio.Event()
        future = asyncio.run_coroutine_threadsafe(function(), self._loop)

        def report(_: object) -> None:
            with contextlib.suppress(trio.RunFinishedError):
                token.run_sync_soon(ended.set)

        future.add_done_callback(report)
        try:
            await ended.wait()
            return future.result()
        finally:
            future.cancel()  # The client has hung up, or the shop is closing.


@contextlib.asynccontextmanager
async def _on_a_thread(opened: _Opened) -> AsyncIterator[Any]:
    import anyio.from_thread

    # Starting and stopping block the loop for a moment, and neither waits for the loop.
    with (
        anyio.from_thread.start_blocking_portal("trio") as portal,
        portal.wrap_async_context_manager(opened) as fake,
    ):
        yield _ShopProxy(fake, portal)


def _on_either_loop(opener: Callable[P, _Opened]) -> Callable[P, _Opened]:
    @functools.wraps(opener)
    @contextlib.asynccontextmanager
    async def open_shop(*args: P.args, **kwargs: P.kwargs) -> AsyncIterator[ScriptedShop]:
        opened = opener(*args, **kwargs)
        async with opened if trio.lowlevel.in_trio_task() else _on_a_thread(opened) as fake:
            yield fake

    return open_shop


open_shop = _on_either_loop(shop.open_shop)
