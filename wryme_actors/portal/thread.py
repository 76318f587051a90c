"""A thread that runs Trio, holds one context manager open, and takes calls from other threads.

A call is a future, and cancelling the future cancels the call. Every future is settled, at the
latest with `Stopped`, so nobody waits on a thread that has ended. Trio never blocks on a caller.
"""

import atexit
import contextlib
import inspect
import logging
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import AbstractAsyncContextManager
from typing import Any

import trio

from wryme_actors import Stopped

log = logging.getLogger("wryme_actors")

_EXIT_WAIT = 5.0  # seconds


class TrioThread:
    def __init__(self, manager: AbstractAsyncContextManager[Any]) -> None:
        self.entered = Future[Any]()
        self._wanted = Future[None]()
        self._ended = Future[None]()
        self._ended.set_running_or_notify_cancel()  # a stop cannot be called off
        # This is a daemon thread so that the program can always exit. If it exits with the
        # supervisor still open, that gets a while to stop. Past that, the stop counts as a crash.
        self._thread = threading.Thread(target=self._run, args=[manager], name="wryme", daemon=True)
        self._process = os.getpid()
        atexit.register(self._stop_at_exit)
        self._thread.start()

    def _stop_at_exit(self) -> None:
        self.stop()
        self._thread.join(_EXIT_WAIT)

    def _absence(self) -> str | None:
        """Why the thread can never answer, although it has not ended."""
        if os.getpid() != self._process:
            return (
                f"this portal was opened in process {self._process}, and does not survive a fork:"
                " open it after forking, or reach one supervisor through its daemon"
            )
        return "Python is exiting" if sys.is_finalizing() else None

    def check_present(self) -> None:
        if why := self._absence():
            raise Stopped(why)

    def stop(self) -> Future[None]:
        """Ask the thread to exit the context manager, and return a future for the thread's end.

        If the manager raised an exception after it was entered, the future has that exception.
        """
        if self._absence():
            nothing = Future[None]()
            nothing.set_result(None)
            return nothing
        self.entered.cancel()
        self._wanted.cancel()
        return self._ended

    def submit(self, function: Callable[[], Any]) -> Future[Any]:
        """Call a plain or async function in Trio, once `entered` is done."""
        self.check_present()
        if threading.current_thread() is self._thread:
            raise RuntimeError(
                "this call would block the supervisor's own thread:"
                " make the tool a plain function, or open the portal with `async with`"
            )
        future = Future[Any]()

        def spawn() -> None:
            try:
                trio.lowlevel.spawn_system_task(_answer, future, function, name="portal call")
            except RuntimeError:
                _fail(future)

        try:
            self._token.run_sync_soon(spawn)
        except trio.RunFinishedError:
            _fail(future)
        return future

    def _run(self, manager: AbstractAsyncContextManager[Any]) -> None:
        try:
            trio.run(self._hold, manager)
        except BaseException as error:
            if self.entered.done() and not self.entered.cancelled():
                log.error("the supervisor has failed, and leaving its block will raise: %r", error)
                self._ended.set_exception(error)
                return
            _fail(self.entered, error)
        finally:
            atexit.unregister(self._stop_at_exit)
        self._ended.set_result(None)

    async def _hold(self, manager: AbstractAsyncContextManager[Any]) -> None:
        self._token = trio.lowlevel.current_trio_token()
        with _while_pending(self.entered):
            async with manager as value:
                _succeed(self.entered, value)
                # A stop cancels only this inner scope, so the manager exits normally and can
                # stop the actors in order.
                with _while_pending(self._wanted):
                    await trio.sleep_forever()


async def _answer(future: Future[Any], function: Callable[[], Any]) -> None:
    try:
        with _while_pending(future):
            value = function()
            _succeed(future, await value if inspect.isawaitable(value) else value)
    except Exception as error:
        _fail(future, error)
    finally:
        if not future.done():  # Trio cancels its system tasks as it ends
            _fail(future)


def _while_pending(future: Future[Any]) -> trio.CancelScope:
    """Return a cancel scope that is cancelled when the future is, from any thread."""
    scope, token = trio.CancelScope(), trio.lowlevel.current_trio_token()

    def forward(future: Future[Any]) -> None:
        if future.cancelled():
            with contextlib.suppress(trio.RunFinishedError):
                token.run_sync_soon(scope.cancel)

    future.add_done_callback(forward)
    return scope


def _succeed(future: Future[Any], value: object) -> None:
    with contextlib.suppress(InvalidStateError):  # the caller may have just cancelled it
        future.set_result(value)


def _fail(future: Future[Any], error: BaseException | None = None) -> None:
    with contextlib.suppress(InvalidStateError):
        future.set_exception(error or Stopped("the supervisor has stopped"))
