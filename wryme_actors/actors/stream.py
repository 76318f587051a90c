"""A protocol stream: one HTTP response, bytes in and typed events out.

It owns the connection and waits on the network. It knows no tools and no history, and it is never
restarted: it reports one outcome, and its window decides.

One task receives and another decodes. The decoder gets to run just when the receiver has to wait
for the network, so it takes all that has arrived in one piece, and holds nothing back.
"""

import math
from collections.abc import Callable

import trio

from wryme_actors.actors.counter import Counter
from wryme_actors.config.limits import Limits
from wryme_actors.wire.decoder import Answer, Decoder, Live
from wryme_actors.wire.faults import Fault
from wryme_actors.wire.renderer import Rendered

_LINGER = 0.05  # seconds to wait for the body's end, after which the connection could be reused


class Stream:
    def __init__(
        self, counter: Counter, request: Rendered, limits: Limits, show: Callable[[Live], None]
    ) -> None:
        self.decoder: Decoder = request.dialect.decoder(limits, request.expected)
        self._counter = counter
        self._request = request
        self._limits = limits
        self._show = show
        self._unread: list[bytes] = []
        self._arrived = trio.Event()
        self._receiving = True
        self._broke: Fault | None = None
        self._last_byte = self._last_event = 0.0
        self._linger_until = math.inf

    async def answer(self) -> Answer:
        """Run the actor, and return or raise its outcome. The connection is then free."""
        async with self._counter.turn_in_line(), trio.open_nursery() as nursery:
            self._last_byte = self._last_event = trio.current_time()
            nursery.start_soon(self._receive, name="protocol stream")
            try:
                outcome: Answer | Fault = await self._decode()
            except Fault as fault:  # raised below, or the nursery would put it in a group
                outcome = fault
            nursery.cancel_scope.cancel()
        for live in self.decoder.take_live():
            self._show(live)
        if isinstance(outcome, Fault):
            raise outcome
        return outcome

    async def _receive(self) -> None:
        path, body = self._request.dialect.path, self._request.body
        try:
            async with self._counter.client.send(path, body) as chunks:
                self._last_byte = trio.current_time()
                async for chunk in chunks:
                    self._unread.append(chunk)
                    self._arrived.set()
        except Fault as fault:
            self._broke = fault
            # Before this stream gives up its place, so that the next in line honours it too.
            self._counter.close_for(fault.retry_after or 0)
        self._receiving = False
        self._arrived.set()

    async def _decode(self) -> Answer:
        # The alarm is moved on only when it rings, so that a chunk sets no timer.
        while self._receiving and trio.current_time() < self._linger_until:
            with trio.move_on_at(self._deadline()) as alarm:
                while self._receiving:
                    await self._arrived.wait()
                    self._read()
                    if self._linger_until < math.inf:
                        alarm.deadline = self._linger_until
            self._read()
        if self._broke and not self.decoder.ended:
            raise self._broke
        return self.decoder.finish()

    def _read(self) -> None:
        self._arrived = trio.Event()
        if not self._unread:
            return
        decoder, events, data = self.decoder, self.decoder.events, b"".join(self._unread)
        self._unread.clear()
        self._last_byte = now = trio.current_time()
        decoder.feed(data)
        if decoder.events != events:
            self._last_event = now
        for live in decoder.take_live():
            self._show(live)
        if decoder.closed:
            self._linger_until = min(self._linger_until, now + _LINGER)
        elif decoder.ended:  # Chat's finish reason is followed by the usage, or even by more
            self._linger_until = self._last_event + self._limits.grace

    def _deadline(self) -> float:
        """When to stop waiting. Raises a `Fault` if the shop has been silent for too long."""
        if self._linger_until < math.inf:
            return self._linger_until
        deadline, what, seconds = min(
            (self._last_byte + self._limits.byte_silence, "byte", self._limits.byte_silence),
            (self._last_event + self._limits.event_silence, "event", self._limits.event_silence),
        )
        if deadline <= trio.current_time():
            advice = f"try later, or raise Limits.{what}_silence"
            raise Fault(f"no {what} came for {seconds:g} s", advice, passing=True)
        return deadline
