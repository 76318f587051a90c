"""Runs an asyncio program's async tools on that program's own event loop.

Such tools may use clients that belong to the loop. The library's own tools stay in Trio.
"""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from typing import Any

import attrs
import trio

from wryme_actors import Tool, tool


class Host:
    def __init__(self, grace: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._grace = grace

    async def adopt(self, given: Any, stack: AsyncExitStack) -> Any:
        """Wrap one element of `tools`, so that the program's async code runs on its loop.

        Anything unrecognised is returned as it is, for the supervisor to refuse with its own error.
        """
        if isinstance(given, AbstractAsyncContextManager) and not _is_ours(given):
            given = await stack.enter_async_context(given)
        if isinstance(given, Iterable) and not isinstance(given, str):
            return [await self.adopt(one, stack) for one in given]
        if callable(given) and not _is_ours(given):
            given = tool(given)
        if isinstance(given, Tool) and not _is_ours(given.function):
            return attrs.evolve(given, function=self._bridged(given.function))
        return given

    def _bridged(self, function: Callable[..., Any]) -> Callable[..., Any]:
        async def on_the_loop(**arguments: Any) -> Any:
            return await self._run(lambda: function(**arguments))

        def in_a_thread(**arguments: Any) -> Any:
            # A plain function may return an awaitable, as a lambda around an async one does.
            value = function(**arguments)
            return self._run(lambda: value) if inspect.isawaitable(value) else value

        return on_the_loop if inspect.iscoroutinefunction(function) else in_a_thread

    async def _run(self, call: Callable[[], Awaitable[Any]]) -> Any:
        """Run `call` as a task on the asyncio loop, and wait for it from Trio.

        If the wait is cancelled, the task is cancelled too, and gets the grace period to clean up.
        """
        token, ended = trio.lowlevel.current_trio_token(), trio.Event()
        started = Future[asyncio.Task[Any]]()

        async def run() -> Any:
            try:
                return await call()
            except SystemExit as error:  # asyncio would let this stop the program's loop
                raise RuntimeError(f"the tool called sys.exit({error.code!r})") from error

        def report(task: asyncio.Task[Any]) -> None:
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(ended.set)

        def start() -> None:
            task = self._loop.create_task(run(), context=self._context.copy())
            task.add_done_callback(report)
            started.set_result(task)

        self._loop.call_soon_threadsafe(start)
        try:
            await ended.wait()
        except trio.Cancelled:
            # A loop that has been closed raises RuntimeError, and runs nothing any more.
            with suppress(RuntimeError), trio.move_on_after(self._grace, shield=True):
                self._loop.call_soon_threadsafe(lambda: started.result().cancel())
                await ended.wait()
            raise
        return started.result().result()


def _is_ours(given: object) -> bool:
    return str(getattr(given, "__module__", "")).startswith("wryme_actors.")
