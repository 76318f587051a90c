"""A thread that runs Trio, holds one supervisor open, and takes calls from other threads.

A call is a future, and cancelling the future cancels the call. Every future is settled, at the
latest with `Stopped`, so nobody waits on a thread that has ended. Trio never blocks on a caller.
"""

import atexit
import contextlib
import contextvars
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

from wryme_actors import Stopped, Supervisor

log = logging.getLogger("wryme_actors")

_EXIT_WAIT = 5.0  # seconds


class _Hurry(BaseException):
    """Leaves the supervisor's block as Ctrl-C would: in order, but with no drain."""


class TrioThread:
    def __init__(self) -> None:
        self.entered = Future[Any]()
        self._wanted = Future[None]()
        self._patient = Future[None]()
        self._ended = Future[None]()
        self._ended.set_running_or_notify_cancel()  # a stop cannot be called off
        self._process = os.getpid()

    def start(self, manager: AbstractAsyncContextManager[Supervisor]) -> None:
        # This is a daemon thread so that the program can always exit. If it exits with the
        # supervisor still open, that gets a while to stop. Past that, the stop counts as a crash.
        self._thread = threading.Thread(target=self._run, args=[manager], name="wryme", daemon=True)
        atexit.register(self._stop_at_exit)
        self._thread.start()

    def _stop_at_exit(self) -> None:
        self.hurry()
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

    def hurry(self) -> None:
        """A stop, whether it has begun or not, is not to wait for the calls that are running."""
        if not self._absence():
            self._patient.cancel()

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
        """Call a plain or async function in Trio, with the caller's context variables."""
        self.check_present()
        if threading.current_thread() is self._thread:
            raise RuntimeError(
                "this call would block the supervisor's own thread:"
                " make the tool a plain function, or open the portal with `async with`"
            )
        future, context = Future[Any](), contextvars.copy_context()

        def spawn() -> None:
            try:
                trio.lowlevel.spawn_system_task(
                    _answer, future, function, name="portal call", context=context
                )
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

    async def _hold(self, manager: AbstractAsyncContextManager[Supervisor]) -> None:
        self._token = trio.lowlevel.current_trio_token()
        try:
            with _while_pending(self.entered):
                async with manager as supervisor:
                    _succeed(self.entered, supervisor)
                    # A stop cancels only these inner scopes, so the actors can stop in order.
                    with _while_pending(self._wanted):
                        await trio.sleep_forever()
                    with _while_pending(self._patient) as draining:
                        await supervisor.drain()
                    if draining.cancelled_caught:
                        raise _Hurry
        except* _Hurry:
            pass


async def settled(value: Any) -> Any:
    """The result of a function that may be plain or async."""
    return await value if inspect.isawaitable(value) else value


async def _answer(future: Future[Any], function: Callable[[], Any]) -> None:
    try:
        with _while_pending(future):
            _succeed(future, await settled(function()))
    except (Exception, SystemExit) as error:  # A hook's `run` raises whatever its tool does.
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
