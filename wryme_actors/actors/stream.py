"""A protocol stream: one HTTP response, bytes in and typed events out.

It owns the connection and waits on the network. It knows no tools and no history, and it is never
restarted: it reports one outcome, and its window decides. The window keeps both silence clocks,
so that reading a chunk sets no timer.
"""

import contextlib
import email.utils
import math
import time
from collections.abc import Callable

import httpx
import trio

from wryme_actors.actors.counter import Counter
from wryme_actors.config.limits import Limits
from wryme_actors.errors import ConfigError
from wryme_actors.wire import faults
from wryme_actors.wire.decoder import Answer, Decoder, Live
from wryme_actors.wire.faults import Fault
from wryme_actors.wire.renderer import Rendered

_LONGEST_ERROR = 65_536
_LINGER = 0.05  # seconds to wait for the body's end, after which the connection could be reused
_HEADERS = {"content-type": "application/json", "accept": "text/event-stream"}


class Stream:
    def __init__(
        self, counter: Counter, request: Rendered, limits: Limits, show: Callable[[Live], None]
    ) -> None:
        self.decoder: Decoder = request.dialect.decoder(limits, request.expected)
        self._counter = counter
        self._request = request
        self._limits = limits
        self._show = show
        self._last_byte = self._last_event = 0.0

    async def answer(self) -> Answer:
        """Run the actor, and return or raise its outcome. The connection is then free."""
        send, outcomes = trio.open_memory_channel[Answer | Fault](1)
        async with self._counter.turn_in_line(), trio.open_nursery() as nursery:
            self._last_byte = self._last_event = trio.current_time()
            nursery.start_soon(self._run, send, name="protocol stream")
            outcome = await self._watch(outcomes)
            nursery.cancel_scope.cancel()
        if isinstance(outcome, Fault):
            raise outcome
        return outcome

    async def _watch(self, outcomes: trio.MemoryReceiveChannel[Answer | Fault]) -> Answer | Fault:
        while True:
            deadline, what, seconds = min(
                (self._last_byte + self._limits.byte_silence, "byte", self._limits.byte_silence),
                (
                    self._last_event + self._limits.event_silence,
                    "event",
                    self._limits.event_silence,
                ),
            )
            if deadline <= trio.current_time() and not self.decoder.ended:
                advice = f"try later, or raise Limits.{what}_silence"
                return Fault(f"no {what} came for {seconds:g} s", advice, passing=True)
            with trio.move_on_at(math.inf if self.decoder.ended else deadline):
                return await outcomes.receive()

    async def _run(self, outcomes: trio.MemorySendChannel[Answer | Fault]) -> None:
        try:
            try:
                await self._exchange()
            except (httpx.HTTPError, httpx.InvalidURL, OSError, ConfigError) as error:
                if not self.decoder.ended:
                    raise _network(error) from None
            outcomes.send_nowait(self.decoder.finish())
        except Fault as fault:
            outcomes.send_nowait(fault)
        for live in self.decoder.take_live():
            self._show(live)

    async def _exchange(self) -> None:
        url, body = self._counter.url(self._request.dialect.path), self._request.body
        with trio.CancelScope() as after_the_end:
            async with (
                self._counter.client() as client,
                client.stream("POST", url, content=body, headers=_HEADERS) as response,
            ):
                if not response.is_success:
                    raise await self._refusal(response)
                self._last_byte = trio.current_time()
                async with contextlib.aclosing(response.aiter_bytes()) as chunks:  # type: ignore[type-var]
                    async for chunk in chunks:
                        self._read(chunk, after_the_end)

    def _read(self, chunk: bytes, after_the_end: trio.CancelScope) -> None:
        decoder, events = self.decoder, self.decoder.events
        self._last_byte = now = trio.current_time()
        decoder.feed(chunk)
        if decoder.events != events:
            self._last_event = now
        for live in decoder.take_live():
            self._show(live)
        if decoder.ended:  # on Chat, the usage comes after the finish reason
            wait = _LINGER if decoder.closed else self._limits.grace
            after_the_end.deadline = min(after_the_end.deadline, now + wait)

    async def _refusal(self, response: httpx.Response) -> Fault:
        body = ""
        with trio.move_on_after(self._limits.connect_timeout), contextlib.suppress(httpx.HTTPError):
            body = await body_of(response, _LONGEST_ERROR)
        fault = faults.from_body(response.status_code, body)
        if fault.passing and (asked := _retry_after(response.headers)) is not None:
            # Set before this stream gives up its place, so that the next in line honours it too.
            fault.retry_after = min(asked, self._limits.longest_backoff)
            until = trio.current_time() + fault.retry_after
            self._counter.closed_until = max(self._counter.closed_until, until)
        return fault


async def body_of(response: httpx.Response, most: int) -> str:
    body = bytearray()
    async with contextlib.aclosing(response.aiter_bytes()) as chunks:  # type: ignore[type-var]
        async for chunk in chunks:
            body += chunk
            if len(body) >= most:
                break
    return body[:most].decode("utf-8-sig", errors="replace")


def _retry_after(headers: httpx.Headers) -> float | None:
    for name, read in (
        ("retry-after-ms", lambda value: float(value) / 1000),
        ("retry-after", float),
        (
            "retry-after",
            lambda date: email.utils.parsedate_to_datetime(date).timestamp() - time.time(),
        ),
    ):
        with contextlib.suppress(KeyError, ValueError, OverflowError):
            return max(0.0, read(headers[name]))
    return None


def _network(error: Exception) -> Fault:
    # Trio's errors have no words, and httpx passes that on. The system's error is under them.
    deepest: BaseException = error
    while not str(deepest) and (under := deepest.__cause__ or deepest.__context__):
        deepest = under
    cause = str(deepest) or type(error).__name__
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return Fault(cause, "for a private authority, set SSL_CERT_FILE or SSL_CERT_DIR")
    if isinstance(error, ConfigError | httpx.InvalidURL | httpx.LocalProtocolError):
        return Fault(cause, "check the shop's url and headers, and the environment")
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
        return Fault(
            f"cannot connect: {cause}", "check its url, and that it is running", passing=True
        )
    return Fault(f"the connection broke: {cause}", "try later", passing=True)
