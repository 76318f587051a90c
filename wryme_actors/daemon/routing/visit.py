"""One request and its answer, whichever route it is for."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from wryme_actors import WrymeError
from wryme_actors.daemon.auth.access import Access
from wryme_actors.daemon.http import shapes
from wryme_actors.daemon.http.connections import Connection
from wryme_actors.daemon.http.problems import HttpRefusal, Problem

T = TypeVar("T")

NO_STORE = {"Cache-Control": "no-store"}
_HEARTBEAT = 15  # seconds; proxies drop a connection that is silent for long
_BYTES_PER_ESCAPE = len(r"\u0000")  # the most bytes of JSON for one byte of text
_BYTES_OF_OTHER_FIELDS = 64 * 1024
_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),  # or nginx holds events back until its buffer is full
)


class Visit(Request):
    """Starlette's request, with the caller's access and the means to answer."""

    access: Access  # The endpoint sets this, unless the route needs no token.

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        super().__init__(scope, receive)
        self.connection = Connection.of(scope)
        # This makes the last event of a stream that fails. A route may replace it.
        self.error_event: Callable[[WrymeError], bytes] = lambda e: shapes.frame(Problem.of(e))
        self.stream_headers: list[tuple[bytes, bytes]] = [*_STREAM_HEADERS]
        self._send_message = send
        self._has_begun = self._is_streaming = self._has_events = False

    async def read_body(self, most: int, limit: str) -> bytes:
        """The body, unless it has over `most` bytes. The refusal names the `limit`."""
        body = bytearray()
        if int(self.headers.get("content-length", 0)) <= most:
            async with contextlib.aclosing(self.stream()) as chunks:
                async for chunk in chunks:
                    body += chunk
                    if len(body) > most:
                        break
                else:
                    return bytes(body)
        raise HttpRefusal(413, f"the body has over {most} bytes ({limit})")

    async def read_message(self) -> bytes:
        """A body that has room for the longest message that the caller may send, with its files."""
        limits = self.access.limits
        if self.access.grant.visitor is not None:
            return await self.read_body(limits.visitor_body_bytes, "Limits.visitor_body_bytes")
        most = (
            _BYTES_PER_ESCAPE * limits.message_bytes + limits.image_bytes + _BYTES_OF_OTHER_FIELDS
        )
        return await self.read_body(most, "from Limits.message_bytes and Limits.image_bytes")

    async def unless_hung_up(self, work: Callable[[], Awaitable[T]]) -> T:
        """Do the work. If the client leaves first, cancel it and raise `ClientDisconnect`.

        Once the work has sent an event, a comment follows at every heartbeat.
        """

        async def cancel_on_hangup() -> None:
            while True:
                with trio.move_on_after(_HEARTBEAT):
                    await until_hangup(self.receive)
                    nursery.cancel_scope.cancel()
                    return
                if self._has_events:
                    await self.emit(b":\n\n")

        failure: Exception = ClientDisconnect()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(cancel_on_hangup)
            try:
                return await work()
            except WrymeError as error:
                failure = error  # Raised here, it would come out in an exception group.
            finally:
                nursery.cancel_scope.cancel()
        raise failure

    async def emit(self, events: bytes) -> None:
        """Send server-sent events. The first ones begin the answer, with status 200."""
        if not self._has_begun:
            self._has_begun = self._is_streaming = True
            start = {"type": "http.response.start", "status": 200, "headers": self.stream_headers}
            await self._send_message(start)
        await self._send_message({"type": "http.response.body", "body": events, "more_body": True})
        self._has_events = True

    async def finish(self, response: Response | None, error: WrymeError | None = None) -> None:
        """Send the response. If a stream has begun, end that instead, with the error if any."""
        if self._is_streaming:
            self._is_streaming = False
            last = self.error_event(error) if error else b""
            await self._send_message({"type": "http.response.body", "body": last})
        elif response and not self._has_begun:
            self._has_begun = True
            await response(self.scope, self.receive, self._send_message)


async def until_hangup(receive: Receive) -> None:
    """Discard what is left of the request, and wait until the client has gone."""
    while (await receive())["type"] != "http.disconnect":
        pass
