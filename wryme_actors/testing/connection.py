"""The server's end of one HTTP/1.1 connection."""

import contextlib

import h11
import trio


class Connection:
    """Writes are buffered until `flush`, so that a whole reply can go in one packet."""

    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream = stream
        self._http = h11.Connection(h11.SERVER)
        self._unsent = bytearray()

    @property
    def responding(self) -> bool:
        return self._http.our_state is h11.SEND_BODY

    async def next_request(self) -> tuple[h11.Request, bytes] | None:
        """The next request and its body, or None once the connection is of no more use."""
        if self._http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            self._http.start_next_cycle()
        if self._http.our_state is not h11.IDLE:
            return None
        body = bytearray()
        while True:
            match self._http.next_event():
                case h11.Request() as event:
                    head = event
                case h11.Data(data=data):
                    body += data
                case h11.EndOfMessage():
                    return head, bytes(body)
                case h11.ConnectionClosed():
                    return None
                case _:
                    self._http.receive_data(bytes(await self._stream.receive_some()))

    async def cancel_on_hang_up(self, scope: trio.CancelScope) -> None:
        with contextlib.suppress(trio.BrokenResourceError):
            async for data in self._stream:
                self._http.receive_data(bytes(data))
        scope.cancel()

    def begin(self, status: int, content_type: str, *headers: tuple[str, str]) -> None:
        head = h11.Response(status_code=status, headers=[("content-type", content_type), *headers])
        self._unsent += self._http.send(head)

    def write(self, data: bytes) -> None:
        if data:
            self._unsent += self._http.send(h11.Data(data))

    def end(self) -> None:
        self._unsent += self._http.send(h11.EndOfMessage())

    async def flush(self) -> None:
        unsent, self._unsent = self._unsent, bytearray()
        # If the client has hung up, the task that reads from it notices, so this one need not.
        with contextlib.suppress(trio.BrokenResourceError):
            await self._stream.send_all(unsent)
