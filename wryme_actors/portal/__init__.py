"""The supervisor's API for asyncio (`async with`) and for synchronous code (`with`).

The supervisor runs on a Trio thread of its own, and the caller gets proxies for its handles.
"""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager
from typing import Any, ParamSpec

import anyio

from wryme_actors import Limits, Supervisor, supervisor
from wryme_actors.portal.host import Host
from wryme_actors.portal.proxy import AsyncProxy, BlockingProxy
from wryme_actors.portal.thread import TrioThread

__all__ = ["inspect_store", "open_supervisor"]

P = ParamSpec("P")


class _Portal:
    """A supervisor that is yet to be opened, by either kind of `with`."""

    def __init__(self, opener: Callable[..., Any], settings: dict[str, Any]) -> None:
        self._blocking = _blocking(opener, settings)
        self._async = _async(opener, settings)

    def __enter__(self) -> Any:
        return self._blocking.__enter__()

    def __exit__(self, *exception: Any) -> None:
        self._blocking.__exit__(*exception)

    async def __aenter__(self) -> Supervisor:
        return await self._async.__aenter__()

    async def __aexit__(self, *exception: Any) -> None:
        await self._async.__aexit__(*exception)


@contextlib.contextmanager
def _blocking(opener: Callable[..., Any], settings: dict[str, Any]) -> Iterator[Any]:
    thread = TrioThread(opener(**settings))
    try:
        yield BlockingProxy(thread.entered.result(), thread)
    finally:
        thread.stop().result()


@contextlib.asynccontextmanager
async def _async(opener: Callable[..., Any], settings: dict[str, Any]) -> AsyncIterator[Supervisor]:
    async with contextlib.AsyncExitStack() as stack:
        if "tools" in settings:
            host = Host(settings.get("limits", Limits()).grace)
            settings |= {"tools": [await host.adopt(given, stack) for given in settings["tools"]]}
        thread = TrioThread(opener(**settings))
        try:
            proxy: Any = AsyncProxy(await asyncio.wrap_future(thread.entered), thread)
            yield proxy
        finally:
            # Under anyio, which Starlette uses, a cancelled task is cancelled again at every
            # await. Without the shield it would not wait for the supervisor to stop.
            with anyio.CancelScope(shield=True):
                await _despite_cancels(asyncio.wrap_future(thread.stop()))


async def _despite_cancels(future: asyncio.Future[None]) -> None:
    """Wait for the future, and only then pass on a cancel that came meanwhile."""
    cancelled = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancelled = error
    future.result()
    if cancelled:
        raise cancelled


def _through_portal(
    opener: Callable[P, AbstractAsyncContextManager[Supervisor]],
) -> Callable[P, _Portal]:
    @functools.wraps(opener)
    def opened(*args: P.args, **settings: P.kwargs) -> _Portal:
        return _Portal(functools.partial(opener, *args), settings)

    return opened


open_supervisor = _through_portal(supervisor.open_supervisor)
inspect_store = _through_portal(supervisor.inspect_store)
