"""A protocol stream: one HTTP response, bytes in and typed events out.

It owns the connection and waits on the network. It knows no tools and no history, and it is never
restarted: it reports one outcome, and its window decides.

One task receives and another decodes. The decoder gets to run just when the receiver has to wait
for the network, so it takes all that has arrived in one piece, and holds nothing back.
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
        url, body = self._counter.url(self._request.dialect.path), self._request.body
        try:
            async with (
                self._counter.client() as client,
                client.stream("POST", url, content=body, headers=_HEADERS) as response,
            ):
                if not response.is_success:
                    raise await self._refusal(response)
                self._last_byte = trio.current_time()
                async for chunk in response.aiter_bytes():
                    self._unread.append(chunk)
                    self._arrived.set()
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ConfigError) as error:
            self._broke = _network(error)
        except Fault as fault:
            self._broke = fault
        self._receiving = False
        self._arrived.set()

    async def _decode(self) -> Answer:
        # The alarm is moved on only when it rings, so that a chunk sets no timer.
        while self._receiving and trio.current_time() < self._linger_until:
            with trio.move_on_at(self._deadline()) as alarm:
                while self._receiving:
                    await self._arrived.wait()
                    self._read()
                    if self.decoder.ended:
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
        if decoder.ended:  # on Chat, the usage comes after the finish reason
            wait = _LINGER if decoder.closed else self._limits.grace
            self._linger_until = min(self._linger_until, now + wait)

    def _deadline(self) -> float:
        """When to stop waiting. Raises a `Fault` if the shop has been silent for too long."""
        if self.decoder.ended:
            return self._linger_until
        deadline, what, seconds = min(
            (self._last_byte + self._limits.byte_silence, "byte", self._limits.byte_silence),
            (self._last_event + self._limits.event_silence, "event", self._limits.event_silence),
        )
        if deadline <= trio.current_time():
            advice = f"try later, or raise Limits.{what}_silence"
            raise Fault(f"no {what} came for {seconds:g} s", advice, passing=True)
        return deadline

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
