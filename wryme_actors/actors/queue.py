"""The queue: it wakes each window when something is due for it.

What waits is in the store (`store/queue/items.py`). Senders put it there through the writer, so
that they share commits. This actor owns only the alarm, and waits only on the reader. After a
crash, or when its mailbox has overflowed, it looks at the store afresh, so it cannot lose anything.
"""

import math
from collections.abc import Callable

import trio
from msgspec import Struct

from wryme_actors.actors.mailbox import take_all
from wryme_actors.store.engine.patience import until_available
from wryme_actors.store.engine.signals import Due, Signal
from wryme_actors.store.queue import wakeups
from wryme_actors.store.reader import Reader, in_pages

# Timers are set by the wall clock, which may be changed, and goes on while the machine sleeps.
_LONGEST_ALARM = 600.0


class Rescan(Struct, frozen=True):
    """Look at the store for all that is due."""


class Queue:
    def __init__(self, reader: Reader, mailbox: int, wake: Callable[[Due], None]) -> None:
        self._reader = reader
        self._wake = wake
        self._send, self._mailbox = trio.open_memory_channel[Due | Rescan](mailbox)
        self._alarm = math.inf

    # The loop

    async def run(self) -> None:
        messages: list[Due | Rescan] = [Rescan()]
        while True:
            if Rescan() in messages or self._alarm <= trio.current_time():
                self._alarm = math.inf
                messages = [*await until_available(self._scan)]
            for due in messages:
                assert isinstance(due, Due)
                if due.delay:
                    rings = trio.current_time() + min(due.delay, _LONGEST_ALARM)
                    self._alarm = min(self._alarm, rings)
                else:
                    self._wake(due)
            messages = [Rescan()]
            with trio.move_on_at(self._alarm):
                messages = [await self._mailbox.receive(), *take_all(self._mailbox)]

    async def _scan(self) -> list[Due]:
        return await in_pages(
            lambda after, most: self._reader.read(wakeups.due_windows, after, most)
        )

    # The handle

    def post(self, message: Due | Rescan) -> None:
        """This never waits. One `Rescan` takes the place of a full mailbox, and says the same."""
        try:
            self._send.send_nowait(message)
        except trio.WouldBlock:
            take_all(self._mailbox)
            self._send.send_nowait(Rescan())

    def hear(self, signal: Signal) -> None:
        if isinstance(signal, Due):
            self.post(signal)
