"""A handle as another thread sees it: each method runs in Trio, and gives proxies for handles."""

import asyncio
import collections
import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from typing import Any, Self

import trio

from wryme_actors import Book, Events, Feed, Stopped, Turn, Window
from wryme_actors.portal.thread import TrioThread

_HANDLES = (Window, Turn, Book, Feed, Events)  # all else that a method returns is plain data
_BATCH = 256


class BlockingProxy:
    """For plain code: a call returns its result, `with` enters and `for` iterates."""

    def __init__(self, target: Any, thread: TrioThread) -> None:
        self._target = target
        self._thread = thread
        self._items = collections.deque[Any]()
        self._fetch: Future[list[Any]] | None = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` and `match` see the handle's class."""
        return type(self._target)

    def __repr__(self) -> str:
        return repr(self._target)

    def __eq__(self, other: object) -> bool:
        return bool(self._target == getattr(other, "_target", other))

    def __hash__(self) -> int:
        return hash(self._target)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._target, name)
        return self._method(found) if inspect.ismethod(found) else self._wrap(found)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        while not self._items:
            if not self._take(self._fetching()):
                raise StopIteration
        return self._items.popleft()

    def _method(self, method: Callable[..., Any]) -> Callable[..., Any]:
        return functools.partial(self._call, method)

    def _call(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        future = self._thread.submit(functools.partial(method, *args, **kwargs))
        try:
            return self._wrap(future.result())
        finally:
            future.cancel()  # after Ctrl-C

    def _wrap(self, value: Any) -> Any:
        if isinstance(value, AbstractAsyncContextManager):
            return self._manager(value)
        return type(self)(value, self._thread) if isinstance(value, _HANDLES) else value

    def _manager(self, manager: AbstractAsyncContextManager[Any]) -> Any:
        return self._entering(manager)

    @contextlib.contextmanager
    def _entering(self, manager: AbstractAsyncContextManager[Any]) -> Iterator[Any]:
        """A handle's manager never waits and opens no cancel scope, so any task may leave it."""
        value = self._call(manager.__aenter__)
        try:
            yield value
        finally:
            with contextlib.suppress(Stopped):
                self._call(manager.__aexit__, None, None, None)

    def _fetching(self) -> Future[list[Any]]:
        """A fetch outlives a reader that is cancelled, so a timeout loses no event and no reply."""
        self._fetch = self._fetch or self._thread.submit(functools.partial(_ready, self._target))
        return self._fetch

    def _take(self, fetch: Future[list[Any]]) -> bool:
        """Wait for a fetch, and keep its items unless another reader has. False at the end."""
        error = fetch.exception()
        if fetch is self._fetch:
            self._fetch = None
            if not error:
                self._items += fetch.result()
        # As in Trio, a watcher ends with its supervisor, and a feed raises.
        ends = (StopAsyncIteration, Stopped) if isinstance(self, Events) else StopAsyncIteration
        if error and not isinstance(error, ends):
            raise error
        return not error


class AsyncProxy(BlockingProxy):
    """For asyncio: what is async in Trio is async here. The rest never waits, so it may block."""

    __iter__ = None  # type: ignore[assignment]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        while not self._items:
            if not self._fetch:
                self._arrival = asyncio.wrap_future(self._fetching())
                self._arrival.add_done_callback(asyncio.Future.exception)  # `_take` raises it
            fetch = self._fetching()
            await asyncio.wait([self._arrival])
            if not self._take(fetch):
                raise StopAsyncIteration
        return self._items.popleft()

    def _method(self, method: Callable[..., Any]) -> Callable[..., Any]:
        async def call(*args: Any, **kwargs: Any) -> Any:
            future = self._thread.submit(functools.partial(method, *args, **kwargs))
            return self._wrap(await asyncio.wrap_future(future))

        return call if inspect.iscoroutinefunction(method) else super()._method(method)

    @contextlib.asynccontextmanager
    async def _manager(self, manager: AbstractAsyncContextManager[Any]) -> AsyncIterator[Any]:
        with self._entering(manager) as value:
            yield value


async def _ready(items: AsyncIterator[Any]) -> list[Any]:
    """The next item, and those that need no waiting: a trip between threads for each is slow."""
    batch = [await anext(items)]
    # The cancel can run only once this task yields. An error will come again at the next fetch.
    with trio.CancelScope() as scope, contextlib.suppress(Exception):
        trio.lowlevel.current_trio_token().run_sync_soon(scope.cancel)
        while len(batch) < _BATCH:
            batch.append(await anext(items))
    return batch
