"""The queue: it wakes each window when something is due for it.

What waits is in the store (`store/items.py`), put there by its sender through the writer, so that
senders share commits and this actor never waits for one at a time. It owns only the alarm, and
after a crash, or when its mailbox overflows, it looks at the store afresh.
"""

from collections.abc import Callable

import trio

from wryme_actors.actors.writer import Writer, persist
from wryme_actors.store import items
from wryme_actors.store.signals import Due, Signal

# Timers are set by the wall clock, which may be changed, and goes on while the machine sleeps.
_LONGEST_ALARM = 600.0


class Queue:
    def __init__(self, writer: Writer, mailbox: int, wake: Callable[[Due], None]) -> None:
        self._writer = writer
        self._wake = wake
        self._send, self._mailbox = trio.open_memory_channel[Due](mailbox)
        self._alarm = trio.CancelScope()

    def hear(self, signal: Signal) -> None:
        if isinstance(signal, Due):
            try:
                self._send.send_nowait(signal)
            except trio.WouldBlock:
                self.rescan()

    def rescan(self) -> None:
        self._alarm.cancel()

    async def run(self) -> None:
        while True:
            self._alarm = trio.CancelScope()
            windows, delay = await persist(lambda: self._writer.call(items.scan))
            for due in windows:
                self._wake(due)
            if delay is not None:
                self._ring_in(delay)
            with self._alarm:
                async for first in self._mailbox:
                    waiting = self._mailbox.statistics().current_buffer_used
                    for due in [first, *(self._mailbox.receive_nowait() for _ in range(waiting))]:
                        if due.delay:
                            self._ring_in(due.delay)
                        else:
                            self._wake(due)

    def _ring_in(self, delay: float) -> None:
        deadline = trio.current_time() + min(delay, _LONGEST_ALARM)
        self._alarm.deadline = min(self._alarm.deadline, deadline)
