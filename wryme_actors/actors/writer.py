"""The history writer.

It owns the one connection that writes. It commits all that is in its mailbox in one transaction,
off the event loop, and puts what was committed on the bus before it answers anyone. It waits on the
database alone. It is shielded, and stops only when its mailbox is closed and empty. If it crashes,
every call fails and the supervisor stops.
"""

import contextlib
import time
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, Protocol, TypeVar

import trio
from msgspec import Struct, field

from wryme_actors.actors.mailbox import take_all
from wryme_actors.bus.signals import Bus
from wryme_actors.errors import Stopped, StoreError
from wryme_actors.store.engine.database import Damaged, OnStore, OnWindow, Operation, Tx, commit
from wryme_actors.store.engine.patience import Outage, until_available
from wryme_actors.store.engine.thread import DatabaseThread
from wryme_actors.telemetry import Observers

P = ParamSpec("P")
T = TypeVar("T")

_CLOSED = (trio.ClosedResourceError, trio.BrokenResourceError)


class Commit(Struct, frozen=True, eq=False):
    """`done` is set when the operation has its result or its error."""

    operation: Operation[Any]
    alone: bool = False  # It shares its transaction with no other.
    done: trio.Event = field(default_factory=trio.Event)


class Rider(Protocol):
    """An operation that joins a batch as its last. Nobody waits for it, and it may fail unheard."""

    def run(self, tx: Tx) -> None: ...

    def committed(self) -> None: ...


class Writer:
    def __init__(
        self, begin: Callable[[], Tx], bus: Bus, mailbox: int, outage: Outage | None = None
    ) -> None:
        self.outage = outage or Outage()
        self.commits = 0
        self.observers = Observers()
        # It is told which windows a batch will change.
        self.rider_for: Callable[[Iterable[int | None]], Rider | None] = lambda wins: None
        self._begin = begin
        self._bus = bus
        self._send, self._mailbox = trio.open_memory_channel[Commit](mailbox)
        self._under_way: list[Commit] = []
        self._thread = DatabaseThread("wryme writer")

    # The loop

    async def run(self) -> None:
        try:
            with trio.CancelScope(shield=True):
                async for first in self._mailbox:
                    self._under_way = messages = [first, *take_all(self._mailbox)]
                    for batch in _batches(messages):
                        await self._commit(batch)
                    self._under_way = []
        finally:
            left = [*self._under_way]
            while self.backlog:  # Each message that is taken lets in one that waited for room.
                left += take_all(self._mailbox)
            for message in left:
                if not message.done.is_set():
                    message.operation.error = Stopped("the supervisor has stopped")
                    message.done.set()
            self._mailbox.close()
            await self._thread.aclose()

    async def _commit(self, batch: list[Commit]) -> None:
        operations = [message.operation for message in batch]
        rider = self.rider_for(operation.win for operation in operations)
        riding = [Operation(rider.run)] if rider else []
        start = time.perf_counter()
        signals = await self._thread.run(lambda: commit(self._begin, operations + riding))
        self.observers.tell(lambda observer: observer.committed(time.perf_counter() - start))
        self.commits += 1
        self._report(operations)
        await self._bus.publish(signals)
        if rider and not riding[0].error:
            rider.committed()
        for message in batch:
            message.done.set()

    def _report(self, operations: list[Operation[Any]]) -> None:
        """Any commit proves that the database is there. Only a write proves that it has room."""
        for operation in operations:
            if isinstance(operation.error, StoreError):
                self.outage.hits("commits" if operation.unreachable else "writes", operation.error)
        if not any(isinstance(operation.error, StoreError) for operation in operations):
            self.outage.spares("commits")
            if any(operation.wrote for operation in operations):
                self.outage.spares("writes")

    # The handle

    @property
    def backlog(self) -> int:
        return self._mailbox.statistics().current_buffer_used

    def close(self) -> None:
        self._send.close()

    async def commit(self, change: OnStore[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run an operation, and return once it is committed. If cancelled, it may yet be."""
        return await self._ask(Operation(lambda tx: change(tx, *args, **kwargs)))

    async def commit_on(
        self, win: int, change: OnWindow[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """The same for one window, which is locked. Raises `WindowGone` if it was deleted."""
        operation = Operation(lambda tx: change(tx, tx.window(win), *args, **kwargs), win)
        return await self._ask(operation)

    async def commit_until_stored(
        self, win: int, change: OnWindow[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like `commit_on`, but it outlasts a full disk. If it is cancelled, nothing is written."""

        async def attempt() -> T:
            with trio.CancelScope(shield=True):
                result = await self.commit_on(win, change, *args, **kwargs)
            return result  # noqa: RET504

        return await until_available(attempt, self.outage)

    async def commit_alone(self, change: OnStore[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """In a transaction of its own, for an operation that finds out which windows to lock."""
        return await self._ask(Operation(lambda tx: change(tx, *args, **kwargs)), alone=True)

    async def between_commits(self, upkeep: Callable[[], T]) -> T:
        """Use the connection outside any transaction. Writes wait, so this must be short."""
        return await self._thread.run(upkeep)

    def commit_soon(self) -> None:
        """Make sure that a transaction is to come, since each brings the other nodes' signals."""
        if not self.backlog:
            self._post(lambda tx: None)

    def stop_for(self, damage: Damaged) -> None:
        """The reader has found the store damaged, and writing on could make that worse."""

        def fail(tx: Tx) -> None:
            raise damage

        self._post(fail)

    async def announced(self, win: int) -> None:
        """A read can see a commit before the bus has had it. This waits for the window's."""
        for message in self._under_way:
            if message.operation.win == win:
                await message.done.wait()

    def _post(self, change: Callable[[Tx], None]) -> None:
        """Nobody waits for this, and it is dropped if the mailbox is full or closed."""
        with contextlib.suppress(trio.WouldBlock, *_CLOSED):
            self._send.send_nowait(Commit(Operation(change)))

    async def _ask(self, operation: Operation[T], *, alone: bool = False) -> T:
        message = Commit(operation, alone)
        await trio.lowlevel.checkpoint_if_cancelled()
        try:
            try:
                self._send.send_nowait(message)  # This spares a trip through the scheduler.
            except trio.WouldBlock:
                await self._send.send(message)
        except _CLOSED:
            raise Stopped("the supervisor has stopped") from None
        await message.done.wait()
        return operation.unwrap()


def _batches(messages: list[Commit]) -> list[list[Commit]]:
    shared = [message for message in messages if not message.alone]
    return [[message] for message in messages if message.alone] + ([shared] if shared else [])
