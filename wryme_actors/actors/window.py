"""A window that is awake.

It owns its history in memory and its running turn, and waits on the writer and its own children.
It holds nothing that the store does not, so it can crash, or sleep, and start again from there.
"""

from collections.abc import Callable

import attrs
import trio

from wryme_actors.actors import turn
from wryme_actors.actors.ledger import Ledger
from wryme_actors.actors.runtime import Runtime
from wryme_actors.history.entries import Entry
from wryme_actors.history.transcript import Transcript
from wryme_actors.store import codec, turns
from wryme_actors.wire.renderer import Renderer

_DECODED_AT_ONCE = 256


async def decoded(bodies: list[str]) -> list[Entry]:
    """Stored entries, a few at a time, so that a long history stalls no other window."""
    entries: list[Entry] = []
    for at in range(0, len(bodies), _DECODED_AT_ONCE):
        await trio.lowlevel.checkpoint()
        entries += map(codec.decode, bodies[at : at + _DECODED_AT_ONCE])
    return entries


@attrs.frozen
class Look:
    """Something may be due. The store knows what, so one of these is as good as many."""


class WindowActor:
    def __init__(self, runtime: Runtime, win: int, working: trio.CapacityLimiter) -> None:
        self.scope = trio.CancelScope()
        self.gone = trio.Event()
        self._runtime = runtime
        self._win = win
        self._working = working
        self._send, self._mailbox = trio.open_memory_channel[Look](1)
        self._cancelled = 0
        self._turn = (0, trio.CancelScope())

    @property
    def has_mail(self) -> bool:
        return self._mailbox.statistics().current_buffer_used > 0

    def poke(self) -> None:
        if not self.has_mail:
            self._send.send_nowait(Look())

    def cancel(self, number: int) -> None:
        """This may come before the actor has heard that the turn began."""
        self._cancelled = max(self._cancelled, number)
        if self._turn[0] <= self._cancelled:
            self._turn[1].cancel()

    async def run(self, crowded: Callable[[], bool]) -> None:
        """Returns when the window has been idle for long enough to sleep."""
        transcript, renderer = Transcript(), Renderer()
        while True:
            async with self._working:
                known = transcript.start + len(transcript.entries)
                begun = await self._runtime.writer.insist(
                    self._win, turns.begin, known, self._runtime.terms
                )
                if begun:
                    if begun.position != known:
                        transcript, renderer = Transcript(begun.position), Renderer()
                    await self._take_turn(begun, transcript, renderer)
            with trio.move_on_after(0 if crowded() else self._runtime.limits.sleep_after) as idle:
                await self._mailbox.receive()
            if idle.cancelled_caught:
                if not self.has_mail:
                    return
                self._mailbox.receive_nowait()

    async def _take_turn(
        self, begun: turns.Begun, transcript: Transcript, renderer: Renderer
    ) -> None:
        transcript.extend(await decoded(begun.bodies))
        begun.bodies.clear()
        if begun.briefing:
            transcript.extend(begun.briefing.entries)
        self._turn = begun.row.turns, trio.CancelScope()
        self.cancel(begun.row.cancelled)
        ledger = Ledger(self._runtime, begun.row, transcript)
        await turn.run(ledger, renderer, begun.briefing, self._turn[1])
