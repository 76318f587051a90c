"""A lean transport for httpx: one connection, straight to the shop, for one request at a time.

It is several times cheaper than httpx's own, and each chunk that it yields is all that has arrived.
The connection is kept only if both the request and the response went through whole. Closing never
waits, so a cancel cannot leave a connection open. No request is sent twice: the shop may have read
it, so that is for the turn to decide, and for its trace to show.
"""

import math
import ssl
from typing import Self

import httpx
import trio

from wryme_actors.transport.http11 import ResponseParser, request_bytes
from wryme_actors.transport.sockets import Socket

# Many servers close a connection after five idle seconds, and a request must not cross that.
_LONGEST_IDLE = 4.0
# A reader that stays away this long after so few bytes has paused, and is not just busy with them.
_PAUSE, _FEW_BYTES = 0.01, 16_384


class DirectTransport(httpx.AsyncBaseTransport):
    """All of its requests must be to one origin, and state their length."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._last: _Exchange | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        message = request_bytes(request, await request.aread())
        await trio.lowlevel.checkpoint_if_cancelled()
        # No other task runs between the check of a kept connection and the sending on it.
        kept = self._last and self._last.release()
        self._last = _Exchange(kept or await self._connect(request))
        return await self._last.start(message)

    async def aclose(self) -> None:
        if self._last:
            self._last.close()

    async def _connect(self, request: httpx.Request) -> Socket:
        url, timeout = request.url, request.extensions["timeout"]["connect"]
        tls, usual_port = (self._tls, 443) if url.scheme == "https" else (None, 80)
        with trio.move_on_after(timeout):
            try:
                return await Socket.connect(url.raw_host.decode(), url.port or usual_port, tls)
            except (OSError, UnicodeError) as error:
                raise httpx.ConnectError(str(error)) from error
        raise httpx.ConnectTimeout(f"no answer came in {timeout:g} s")


class _Exchange(httpx.AsyncByteStream):
    """One request and its response. It owns the socket until `release`, and yields the body."""

    def __init__(self, socket: Socket) -> None:
        self._parser = ResponseParser()
        self._socket: Socket | None = socket
        self._sent = False
        self._idle_since = 0.0
        self._paused_after = math.inf

    async def start(self, message: bytes) -> httpx.Response:
        parser = self._parser
        try:
            await self._send(memoryview(message))
            while parser.status is None:
                await self._receive()
        except BaseException:
            self.close()
            raise
        return httpx.Response(parser.status, headers=parser.headers, stream=self)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if self._socket and trio.current_time() >= self._paused_after:
            # More has probably come and other tasks have run, so the scheduler can be skipped.
            await trio.lowlevel.checkpoint_if_cancelled()
            self._read(self._socket)
        while not (body := self._parser.take_body()):
            if self._parser.ended:
                raise StopAsyncIteration
            await self._receive()
        self._paused_after = trio.current_time() + _PAUSE if len(body) < _FEW_BYTES else math.inf
        return body

    async def aclose(self) -> None:
        self._idle_since = trio.current_time()
        if not (self._sent and self._parser.reusable):
            self.close()

    def release(self) -> Socket | None:
        """Give up the socket, if it can carry another request, or else close it."""
        if self._socket and trio.current_time() - self._idle_since < _LONGEST_IDLE:
            self._read(self._socket)  # Whatever came while it was idle, even the end, spoils it.
            if self._parser.reusable:
                socket, self._socket = self._socket, None
                return socket
        self.close()
        return None

    def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None

    async def _send(self, unsent: memoryview) -> None:
        """A shop may refuse a large request early, and then hang up or just stop reading."""
        socket, parser = self._socket, self._parser
        assert socket
        try:
            while unsent := socket.send_nowait(unsent):
                await socket.wait_readable_or_writable()
                self._read(socket)
                if parser.error or parser.ended or (parser.status or 0) >= 300:
                    return
        except OSError:
            return  # Its answer may be there to read. If not, reading fails too.
        self._sent = True

    async def _receive(self) -> None:
        if self._parser.error:
            raise self._parser.error
        assert self._socket
        await self._socket.wait_readable()
        self._read(self._socket)

    def _read(self, socket: Socket) -> None:
        received: list[bytes] = []
        broken = None
        try:
            is_open = socket.receive_nowait(received)
        except OSError as error:
            broken = httpx.ReadError(str(error))
        if received:
            self._parser.feed(b"".join(received))
        if broken:
            self._parser.fail(broken)
        elif not is_open:
            self._parser.feed_end()
