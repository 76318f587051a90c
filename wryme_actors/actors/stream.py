"""A protocol stream: one HTTP response, with bytes in and typed messages out.

It owns the connection and the decoder, and waits on the network and on its turn's mailbox. It sends
any number of `Deltas`, and then exactly one `Finished` or `Failed`, even when it is cancelled. It
knows no tools and no history. It is never restarted, since its turn decides what comes next.
"""

import math
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

import attrs
import trio
from msgspec import Struct, field, structs

from wryme_actors.config.limits import Limits
from wryme_actors.config.protocols import PROTOCOLS
from wryme_actors.config.secrets import Secrets
from wryme_actors.history.entries import Hosted, Part
from wryme_actors.replies import Usage
from wryme_actors.transport.connections import ShopConnections
from wryme_actors.transport.pacing import Pacer, end_of_pause
from wryme_actors.transport.receipt import Receipt
from wryme_actors.transport.response import ConnectionFault, ResponseBody
from wryme_actors.wire.decoder import Answer, Decoder, Live
from wryme_actors.wire.faults import FILTERED, Fault
from wryme_actors.wire.renderer import Rendered

T = TypeVar("T")

_MAILBOX = 4
_LINGER = 0.05  # The body's end is awaited for this long, so that the connection can be reused.
_LARGE_READ = 16_384  # After this many bytes more may be waiting, so no pause follows.
_OPENING_EVENTS = 16  # Past these, an answer is under way even if it has nothing to show.


class Deltas(Struct, frozen=True):
    """All that has arrived since the last batch."""

    pieces: list[Live]


class Finished(Struct, frozen=True):
    answer: Answer
    receipt: Receipt

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.answer.parts

    @property
    def usage(self) -> Usage:
        return self.answer.usage


class Failed(Struct, frozen=True):
    """The response did not finish. There is no `fault` if the stream was cancelled."""

    fault: Fault | None
    parts: tuple[Part, ...]
    usage: Usage
    receipt: Receipt
    deltas: int = 0  # At least so many had come.


StreamMessage = Deltas | Finished | Failed


def start_stream(
    nursery: trio.Nursery,
    shop: ShopConnections,
    request: Rendered,
    limits: Limits,
    secrets: Secrets,
    watched: Callable[[], bool] = lambda: True,
) -> trio.MemoryReceiveChannel[StreamMessage]:
    """The caller must read the channel to its end, shielded, or close it."""
    send, receive = trio.open_memory_channel[StreamMessage](_MAILBOX)
    body = ResponseBody(decoder := request.decoder(), limits)
    stream = _ProtocolStream(request, decoder, body, limits, secrets, watched, send)
    nursery.start_soon(stream.run, shop, name="protocol stream")
    return receive


class _ProtocolStream(Struct, eq=False):
    _request: Rendered
    _decoder: Decoder
    _body: ResponseBody
    _limits: Limits
    _secrets: Secrets
    _watched: Callable[[], bool]
    _turn: trio.MemorySendChannel[StreamMessage]
    _pacer: Pacer = field(default_factory=Pacer.of_this_loop)
    _receipt: Receipt = field(default_factory=Receipt)
    _last_byte: float = field(default_factory=trio.current_time)
    _last_event: float = field(default_factory=trio.current_time)
    _first_delta: float = math.inf
    _linger_until: float = math.inf

    async def run(self, shop: ShopConnections) -> None:
        outcome: Answer | Fault | None = None
        with self._turn, self._pacer:
            try:
                outcome = await self._answer(shop)
            except Fault as fault:
                outcome = fault
            finally:
                last = self._last_message(outcome)  # first, since it frees text that was held back
                await self._send_deltas()
                await self._send(last)

    def _last_message(self, outcome: Answer | Fault | None) -> Finished | Failed:
        parts = outcome.parts if isinstance(outcome, Answer) else self._decoder.partial()
        parts = tuple(map(self._without_keys, parts))
        self._receipt.first_event = self._body.first_event
        if isinstance(outcome, Answer):
            why = outcome.cut_short and self._secrets.redact(outcome.cut_short)
            return Finished(structs.replace(outcome, parts=parts, cut_short=why), self._receipt)
        deltas = max(0, self._decoder.events - _OPENING_EVENTS)
        return Failed(outcome, parts, self._decoder.usage, self._receipt, deltas)

    def _without_keys(self, part: T) -> T | Hosted:
        """A hosted call's error or output may echo the credentials that the shop was given."""
        if not isinstance(part, Hosted):
            return part
        return Hosted(*self._secrets.redact_content(attrs.astuple(part, recurse=False)))

    async def _answer(self, shop: ShopConnections) -> Answer:
        request = self._request
        path, probe = PROTOCOLS[request.protocol].path, request.until != "end"
        with trio.move_on_at(self._deadline()) as alarm:
            try:
                async with shop.client.send(
                    path, request.body, probe=probe, receipt=self._receipt
                ) as chunks:
                    await self._read(chunks, alarm)
            except ConnectionFault:
                if not (self._decoder.ended or self._has_enough()):
                    raise
        if self._has_enough():
            return Answer((), self._decoder.usage, None, None)
        if alarm.cancelled_caught and self._linger_until == math.inf:
            raise self._silence()
        answer = self._body.finish()
        if probe and answer.cut_short == FILTERED:
            raise Fault("the model refused to answer")
        return answer

    async def _read(self, chunks: AsyncIterator[bytes], alarm: trio.CancelScope) -> None:
        self._last_byte = trio.current_time()
        alarm.deadline = self._deadline()
        async for data in chunks:
            self._decode(data)
            await self._send_deltas()
            now = self._last_byte
            resume = now if len(data) >= _LARGE_READ else self._next_read(now)
            alarm.deadline = self._deadline() + (resume - now)  # A pause is not the shop's silence.
            if resume > now:
                await self._pacer.sleep_until(resume)

    def _decode(self, data: bytes) -> None:
        decoder, events = self._decoder, self._decoder.events
        now = self._last_byte = trio.current_time()
        self._body.feed(data)
        if decoder.events != events:
            self._last_event = now
        if self._has_enough():
            self._linger_until = now
        elif decoder.closed:
            self._linger_until = min(self._linger_until, now + _LINGER)
        elif decoder.ended:  # Chat's finish reason is followed by the usage, or even by more text.
            self._linger_until = self._last_event + self._limits.grace

    def _next_read(self, now: float) -> float:
        """When to read again. The first delta and the end never wait, and early deltas hardly."""
        if self._decoder.events > _OPENING_EVENTS:
            self._first_delta = min(self._first_delta, now)
        if not self._pacer.pressure or self._linger_until < math.inf:
            return now
        pause = self._pacer.pause(self._limits.read_delay, watched=self._watched())
        return end_of_pause(now, min(pause, (now - self._first_delta) / 2))

    def _has_enough(self) -> bool:
        """A probe hangs up as soon as it knows that it was not refused."""
        if self._request.until == "event":
            return self._decoder.events > 0
        return self._request.until == "output" and self._decoder.has_output()

    def _deadline(self) -> float:
        if self._linger_until < math.inf:
            return self._linger_until
        limits = self._limits
        return min(self._last_byte + limits.byte_silence, self._last_event + limits.event_silence)

    def _silence(self) -> Fault:
        limits = self._limits
        _, what, seconds = min(
            (self._last_byte + limits.byte_silence, "byte", limits.byte_silence),
            (self._last_event + limits.event_silence, "event", limits.event_silence),
        )
        advice = f"try later, or raise Limits.{what}_silence"
        return Fault(f"no {what} came for {seconds:g} s", advice, passing=True)

    async def _send_deltas(self) -> None:
        if pieces := self._decoder.take_live():
            self._first_delta = min(self._first_delta, self._last_byte)
            await self._send(Deltas([*map(self._without_keys, pieces)]))

    async def _send(self, message: StreamMessage) -> None:
        try:
            self._turn.send_nowait(message)  # This spares a trip through the scheduler.
        except trio.WouldBlock:
            with trio.CancelScope(shield=True):
                await self._turn.send(message)
