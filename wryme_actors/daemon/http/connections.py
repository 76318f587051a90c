"""Who may hold a connection to the daemon, and for how long.

These rules keep clients from using up the descriptors that turns need, and from locking each
other out:

- At most `Connections.limit` connections are open. One more is answered with 503 and closed.
- Event streams take at most three quarters of those places, and together with long polls at most
  seven eighths. The rest are always left for short requests.
- Visitors' requests take at most half, so that the public cannot lock the staff out.
- A connection that is not being answered has a deadline, and sending bytes slowly does not move it.
- When all places are taken, a connection that has sat idle gives its place to the newcomer.
"""

import contextlib
import http
import logging
import math
import os
import resource
from collections.abc import Iterator, Mapping
from typing import Any

import trio

from wryme_actors import Limits
from wryme_actors.daemon.http import shapes
from wryme_actors.daemon.http.problems import (
    HttpRefusal,
    Problem,
    TooManyConnections,
    UploadTooSlow,
)

log = logging.getLogger("wryme_actors")

# All in seconds.
_KEEP_ALIVE = 30  # longer than clients keep an idle connection, or both would close it at once
_STRANGER_GRACE = 1  # how long a connection that has not shown the token is sure of its place
_IDLE_GRACE = 5  # the same for an idle one that has; httpx reuses a connection for this long
_LINGER = 1  # how long a refused client has to read the refusal
_WARNING_INTERVAL = 60


class Connections:
    """The open connections of one daemon."""

    def __init__(self, limits: Limits) -> None:
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self.limit = limits.connections
        if files != resource.RLIM_INFINITY:  # Streams to shops may take three quarters of them.
            self.limit = min(self.limit, files // 8)
        self.upload_timeout = limits.upload_timeout
        self._open: set[Connection] = set()
        self._streams = self._long_requests = self._lingering = self._visitors = 0
        self._next_warning = -math.inf

    async def admit(self, stream: trio.SocketStream) -> "Connection | None":
        """Give the client a place, which `release` frees, or else answer it with 503."""
        if len(self._open) >= self.limit:
            self._close_one_idle()
        if len(self._open) < self.limit:
            self._open.add(connection := Connection(stream, self))
            return connection
        refusal = self._refusal(self.limit, "connections")
        # Lingering holds a descriptor too, so in a flood most clients are closed at once.
        linger = self._lingering <= self.limit // 8
        self._lingering += linger
        try:
            await _refuse(stream, refusal, linger=linger)
        finally:
            self._lingering -= linger
        return None

    def release(self, connection: "Connection") -> None:
        self._open.discard(connection)

    @contextlib.contextmanager
    def long_request(self, *, is_stream: bool) -> Iterator[None]:
        """Count an event stream or a long poll, or raise if it would take too many places."""
        if is_stream and self._streams >= (most := max(1, self.limit * 3 // 4)):
            raise self._refusal(most, "event streams")
        if self._long_requests >= (most := max(1, self.limit * 7 // 8)):
            raise self._refusal(most, "event streams and long polls")
        self._streams += is_stream
        self._long_requests += 1
        try:
            yield
        finally:
            self._streams -= is_stream
            self._long_requests -= 1

    @contextlib.contextmanager
    def visitors_request(self) -> Iterator[None]:
        if self._visitors >= (most := max(1, self.limit // 2)):
            raise self._refusal(most, "visitors' requests")
        self._visitors += 1
        try:
            yield
        finally:
            self._visitors -= 1

    def _close_one_idle(self) -> None:
        now = trio.current_time()
        idle = [one for one in self._open if one.keeps_place_until <= now]
        if idle:
            chosen = min(idle, key=lambda one: (one.authenticated, one.keeps_place_until))
            chosen.lifetime.cancel()
            self.release(chosen)

    def _refusal(self, most: int, what: str) -> TooManyConnections:
        message = (
            f"the daemon has its most of {most} {what} open, which follows from"
            " Limits.connections and an eighth of ulimit -n"
        )
        if trio.current_time() >= self._next_warning:
            self._next_warning = trio.current_time() + _WARNING_INTERVAL
            log.warning("clients are being refused: %s", message)
        return TooManyConnections(message)


class Connection:
    """One client's connection. Hypercorn uses it as its stream, so it sees when bytes arrive.

    The application reports each request through `request`. Outside of one, the connection is
    either idle or receiving a request's headers, and `close_when_overdue` times both.
    """

    def __init__(self, stream: trio.SocketStream, connections: Connections) -> None:
        self.socket = stream.socket
        self.send_eof, self.aclose = stream.send_eof, stream.aclose
        self.long_request = connections.long_request
        self.visitors_request = connections.visitors_request
        self.authenticated = False
        self.lifetime = trio.CancelScope()  # cancel it to close the connection
        self.input_ended = trio.Event()
        self._stream = stream
        self.upload_timeout = connections.upload_timeout
        self._opened = self._idle_since = trio.current_time()
        self._upload_deadline: float | None = None  # set while a request's headers are arriving
        self._requests = 0  # those being answered; HTTP/2 can have several
        self._is_http2 = False
        self._timer = trio.CancelScope(
            deadline=self._opened + min(_KEEP_ALIVE, self.upload_timeout)
        )

    @staticmethod
    def of(scope: Mapping[str, Any]) -> "Connection":
        """The connection on which an ASGI request came."""
        connection: Connection = scope["state"]["connection"]
        return connection

    @property
    def keeps_place_until(self) -> float:
        """The time from which this connection may be closed to make room for another."""
        if self._requests:
            return math.inf
        if self.authenticated:
            return self._idle_since + _IDLE_GRACE
        return self._opened + _STRANGER_GRACE

    async def send_all(self, data: bytes) -> None:
        """An event nearly always fits at once, which spares a trip through the scheduler."""
        try:
            sent = os.write(self.socket.fileno(), data)
        except OSError:
            sent = 0  # Trio then waits for room, or names the fault.
        if sent < len(data):
            await self._stream.send_all(memoryview(data)[sent:])

    async def receive_some(self, max_bytes: int) -> bytes | bytearray:
        data: bytes | bytearray = b""
        with contextlib.suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            data = await self._stream.receive_some(max_bytes)
        if not data:
            self.input_ended.set()
            if self._is_http2:  # An answer that is still unsent would wait for the client for ever.
                self.lifetime.cancel()
        elif not (self._requests or self._is_http2) and self._upload_deadline is None:
            self._idle_since = trio.current_time()
            self._timer.deadline = self._upload_deadline = self._idle_since + self.upload_timeout
        return data

    @contextlib.contextmanager
    def request(self, http_version: str) -> Iterator[float]:
        """Wraps a request from the end of its headers. Gives the time by which its body is due."""
        deadline = self._upload_deadline or trio.current_time() + self.upload_timeout
        self._upload_deadline, self._timer.deadline = None, math.inf
        self._is_http2 = http_version == "2"
        self._requests += 1
        try:
            yield deadline
        finally:
            self._requests -= 1
            if not self._requests:
                self._idle_since = trio.current_time()
                self._timer.deadline = self._idle_since + _KEEP_ALIVE

    async def close_when_overdue(self) -> None:
        """Also closes the socket when it is cancelled, which wakes a write that is stuck."""
        with contextlib.closing(self.socket):
            with self._timer:
                await trio.sleep_forever()
            # An idle client would take a 408 for the answer to its next request.
            if self._upload_deadline is not None:
                await _refuse(self._stream, UploadTooSlow(self.upload_timeout), linger=False)
            self.lifetime.cancel()


async def _refuse(stream: trio.SocketStream, refusal: HttpRefusal, *, linger: bool) -> None:
    """Answer a request that has not been read, and close the socket.

    Closing with unread input resets the connection, and some clients then miss the answer. With
    `linger`, input is discarded for a moment first.
    """
    body = shapes.encode(Problem.of(refusal)) + b"\n"
    headers = refusal.headers | {"Content-Type": "application/json", "Content-Length": len(body)}
    head = f"HTTP/1.1 {refusal.status} {http.HTTPStatus(refusal.status).phrase}\r\n"
    head += "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    gone = (trio.BrokenResourceError, trio.ClosedResourceError, trio.BusyResourceError)
    with contextlib.closing(stream.socket), contextlib.suppress(*gone), trio.move_on_after(_LINGER):
        await stream.send_all(f"{head}\r\n".encode() + body)
        if linger:
            await stream.send_eof()
            while await stream.receive_some():
                pass
