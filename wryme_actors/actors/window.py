"""A window that is awake.

It owns its conversation in memory, and runs one turn at a time as a child task. While the turn
waits on the shop, the writer or a tool, the window goes on reading its mailbox. It holds nothing
that the store does not, so it can crash, or sleep, and start again from there.
"""

from collections.abc import Callable
from typing import Protocol

import trio
from msgspec import Struct

from wryme_actors.actors.mailbox import take_all
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.row import Row
from wryme_actors.store.turns.turns import Begun


class Wake(Struct, frozen=True):
    """Something may be due. The store knows what, so one of these is as good as many."""

    station: str | None


class Cancel(Struct, frozen=True):
    """End this turn as cancelled. The message may come before the turn has begun."""

    turn: int


class Stop(Struct, frozen=True):
    """Leave the running turn as it is, to be resumed later or elsewhere, and go to sleep."""


WindowMessage = Wake | Cancel | Stop
_MAILBOX = 8


class Conversation(Protocol):
    begun: Begun | None  # The next `take_turn` goes on from this.

    async def take_turn(
        self, station: str | None, scope_of: Callable[[int], trio.CancelScope]
    ) -> None:
        """Run the turn that is due, if any. A `Cancel` for a turn cancels `scope_of(turn)`."""

    def may_begin_early(self) -> bool:
        """Whether the next turn may begin in someone else's commit, before `take_turn`."""

    def begin_early(self, tx: Tx, row: Row) -> Begun | None:
        """An operation. Once it is committed, its result must be put in `begun`."""


class WindowActor:
    def __init__(self) -> None:
        self.gone = trio.Event()
        self.task: trio.lowlevel.Task | None = None  # the one that takes a turn just now
        self.conversation: Conversation | None = None
        self._send, self._mailbox = trio.open_memory_channel[WindowMessage](_MAILBOX)
        self._wake: Wake | None = None
        self._stopping = False
        self._cancelled = 0
        self._turn = 0, trio.CancelScope()

    # The loop

    async def run(self, conversation: Conversation, idle_seconds: Callable[[], float]) -> None:
        """Returns when it is told to stop, or has been idle for long enough to sleep."""
        self.conversation = conversation
        while not self._stopping:
            if self._mailbox.statistics().current_buffer_used:  # It may hold a `Stop`.
                self._handle(self._mailbox.receive_nowait())
            elif self._wake:
                await self._take_turn(conversation, self._wake)
            else:
                with trio.move_on_after(idle_seconds()) as idle:
                    self._handle(await self._mailbox.receive())
                if idle.cancelled_caught:
                    return

    async def _take_turn(self, conversation: Conversation, wake: Wake) -> None:
        async def turn() -> None:
            self.task = trio.lowlevel.current_task()
            try:
                await conversation.take_turn(wake.station, self._scope_of)
            finally:
                self.task = None
            if self._wake is wake:  # It is kept until now, so that a crash takes the turn again.
                self._wake = None
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(turn, name="turn")
            while not self._stopping:
                self._handle(await self._mailbox.receive())
            nursery.cancel_scope.cancel()

    def _handle(self, message: WindowMessage) -> None:
        match message:
            case Wake():
                self._wake = message
            case Cancel(turn):
                self._cancelled = max(self._cancelled, turn)
                self._cancel_if_told()
            case Stop():
                self._stopping = True

    def _scope_of(self, turn: int) -> trio.CancelScope:
        self._turn = turn, trio.CancelScope()
        self._cancel_if_told()
        return self._turn[1]

    def _cancel_if_told(self) -> None:
        turn, scope = self._turn
        if turn <= self._cancelled:
            scope.cancel()

    # The handle

    @property
    def turn(self) -> int:
        """The number of the turn that `task` runs, or expects to."""
        return self._turn[0]

    def post(self, message: WindowMessage) -> None:
        """This never waits. In a full mailbox, the latest of each kind stands for the others."""
        try:
            self._send.send_nowait(message)
        except trio.WouldBlock:
            waiting = [*self.unread(), message]
            latest = {type(one): one for one in waiting}
            for one in waiting:
                if latest[type(one)] is one:
                    self._send.send_nowait(one)

    def unread(self) -> list[WindowMessage]:
        """Empty the mailbox."""
        return take_all(self._mailbox)
