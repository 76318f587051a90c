"""The history writer.

It owns the one connection, and commits all that is in its mailbox in one transaction, off the
event loop. It waits on the database alone: what it tells the other actors never blocks. It is
shielded, and stops only when its mailbox is closed and empty. If it crashes, every call fails.
"""

import collections
import contextlib
import logging
import weakref
from collections.abc import Awaitable, Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import attrs
import trio

from wryme_actors.actors.lease import Lease
from wryme_actors.config.limits import Limits
from wryme_actors.errors import Stopped, StoreError
from wryme_actors.history.events import TurnEnded
from wryme_actors.store.database import Database, Operation, Tx, commit
from wryme_actors.store.row import Row
from wryme_actors.store.signals import Announced, Changed, Deleted, Missed, Signal

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger("wryme_actors")

ANY_TURN = 0  # the topic of every ended turn; any other is a window's id
_FIRST_WAIT, _LONGEST_WAIT = 0.05, 2.0


@attrs.frozen
class Run:
    operation: Operation
    done: trio.Event = attrs.Factory(trio.Event)


@attrs.define
class Bell:
    """Rung once, by the next signal that someone may be waiting for."""

    rung: trio.Event = attrs.Factory(trio.Event)
    signal: Signal | None = None


class Writer:
    def __init__(self, database: Database, limits: Limits) -> None:
        self.database = database
        self.node = 0
        self.lease = Lease()
        self.commits = 0
        self.listeners: list[Callable[[Signal], None]] = []
        self._limits = limits
        self._send, self._mailbox = trio.open_memory_channel[Run](limits.mailbox)
        self._bells = weakref.WeakValueDictionary[int, Bell]()
        self._untold = collections.deque[Signal]()
        self._thread = trio.CapacityLimiter(1)

    async def run(self) -> None:
        batch: list[Run] = []
        try:
            with trio.CancelScope(shield=True):
                async for first in self._mailbox:
                    await self._commit(batch := [first, *self._waiting()])
        finally:
            for run in [*batch, *self._waiting()]:
                if not run.done.is_set():
                    run.operation.error = Stopped("the supervisor has stopped")
                    run.done.set()
            self._mailbox.close()
            self._ring_all()

    def close(self) -> None:
        self.database.hurry()
        self._send.close()

    @property
    def backlog(self) -> int:
        return self._mailbox.statistics().current_buffer_used

    async def call(
        self, run: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run an operation, and return once it is committed. If cancelled, it may yet be."""
        return await self._submit(Operation(lambda tx: run(tx, *args, **kwargs)))  # type: ignore[no-any-return]

    async def on(
        self,
        win: int,
        run: Callable[Concatenate[Tx, Row, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        operation = Operation(lambda tx: run(tx, tx.window(win), *args, **kwargs), win)
        return await self._submit(operation)  # type: ignore[no-any-return]

    async def insist(
        self,
        win: int,
        run: Callable[Concatenate[Tx, Row, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Like `on`, but it outlasts a full disk, and if it is cancelled nothing was written."""

        async def attempt() -> T:
            with trio.CancelScope(shield=True):
                result = await self.on(win, run, *args, **kwargs)
            return result  # noqa: RET504

        return await persist(attempt)

    async def alone(self, run: Callable[[Tx], T]) -> T:
        """In a transaction of its own, for an operation that finds out which windows to lock."""
        operation = Operation(run)
        with trio.CancelScope(shield=True):
            await self._commit([Run(operation)])
        return operation.unwrap()  # type: ignore[no-any-return]

    def nudge(self) -> None:
        """Make sure that a transaction is to come, since each brings the other nodes' signals."""
        if not self.backlog:
            with contextlib.suppress(trio.BrokenResourceError):
                self._send.send_nowait(Run(Operation(lambda tx: None)))

    def bell(self, topic: int) -> Bell:
        """Take this before looking at the store, so that no change can slip in between."""
        return self._bells.setdefault(topic, Bell())

    async def until(self, topic: int, look: Callable[[], Awaitable[T | None]]) -> T:
        while True:
            bell = self.bell(topic)
            if found := await persist(look):
                return found
            await bell.rung.wait()

    async def _submit(self, operation: Operation) -> Any:
        run = Run(operation)
        try:
            await self._send.send(run)
        except (trio.ClosedResourceError, trio.BrokenResourceError):
            raise Stopped("the supervisor has stopped") from None
        await run.done.wait()
        return operation.unwrap()

    def _waiting(self) -> list[Run]:
        return [self._mailbox.receive_nowait() for _ in range(self.backlog)]

    async def _commit(self, batch: list[Run]) -> None:
        signals = await trio.to_thread.run_sync(
            commit,
            lambda: Tx(self.database, self._limits, self.node),
            [run.operation for run in batch],
            limiter=self._thread,
        )
        self.commits += 1
        self._untold.extend(signals)  # one line for all commits, since `alone` may come in between
        told = 0
        while self._untold:
            self._tell(self._untold.popleft())
            if 8 * (told := told + 1) >= self._limits.watcher_events:
                await trio.lowlevel.checkpoint()  # or a big commit would overrun prompt watchers
                told = 0
        for run in batch:
            run.done.set()

    def _tell(self, signal: Signal) -> None:
        for listener in self.listeners:
            listener(signal)
        match signal:
            case Announced(win, TurnEnded()):
                self._ring(win, signal)
                self._ring(ANY_TURN, signal)
            case Changed(win) | Deleted(win):
                self._ring(win, signal)
            case Missed():
                self._ring_all()

    def _ring_all(self) -> None:
        for topic in list(self._bells):
            self._ring(topic, None)

    def _ring(self, topic: int, signal: Signal | None) -> None:
        if bell := self._bells.pop(topic, None):
            bell.signal = signal
            bell.rung.set()


async def persist(attempt: Callable[[], Awaitable[T]]) -> T:
    """Try until the store takes it. Nothing says when a disk has room again, so this must ask."""
    wait = _FIRST_WAIT
    while True:
        try:
            return await attempt()
        except StoreError as error:
            if wait == _FIRST_WAIT:
                log.error("work waits for the store: %s", error)
        await trio.sleep(wait)
        wait = min(2 * wait, _LONGEST_WAIT)
