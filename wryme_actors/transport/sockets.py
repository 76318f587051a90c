"""A TCP connection, with or without TLS, from which one read takes all that has arrived.

Trio's `SSLStream` goes through the scheduler for each TLS record, and a shop sends a record for
each delta. So Trio connects and waits, and the reading is done on the standard library's socket.
"""

import contextlib
import socket
import ssl
from collections.abc import Awaitable, Callable
from typing import Self

import trio
from trio.lowlevel import notify_closing, wait_readable, wait_writable

_READ_AT_ONCE = 65_536
_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Socket:
    """For one task at a time. Its methods raise `OSError`."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        self._encrypted = isinstance(connected, ssl.SSLSocket)

    @classmethod
    async def connect(cls, host: str, port: int, tls: ssl.SSLContext | None) -> Self:
        stream = await trio.open_tcp_stream(host, port)
        with contextlib.ExitStack() as on_failure:
            plain = on_failure.enter_context(socket.socket(fileno=stream.socket.detach()))
            plain.setblocking(False)
            connected = plain
            if tls:
                connected = on_failure.enter_context(
                    tls.wrap_socket(plain, server_hostname=host, do_handshake_on_connect=False)
                )
                await _shake_hands(connected)
            on_failure.pop_all()
        return cls(connected)

    def send_nowait(self, data: memoryview) -> memoryview:
        """Returns what there was no room for, which must be what is sent next."""
        with contextlib.suppress(*_NOT_READY):
            while data:
                data = data[self._socket.send(data) :]
        return data

    def receive_nowait(self, into: list[bytes]) -> bool:
        """Returns False at the end of the stream. What came before an error is in `into` too."""
        room = _READ_AT_ONCE
        try:
            # Each call asks for more than a TLS record holds, so that none is left half read,
            # where `wait_readable` could not see it.
            while data := self._socket.recv(_READ_AT_ONCE):
                into.append(data)
                room -= len(data)
                if room <= 0 or not self._encrypted:
                    return True
        except _NOT_READY:
            return True
        return False

    async def wait_readable(self) -> None:
        await wait_readable(self._socket)

    async def wait_readable_or_writable(self) -> None:
        async def wait(until: Callable[[socket.socket], Awaitable[None]]) -> None:
            await until(self._socket)
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(wait, wait_readable)
            await wait(wait_writable)

    def close(self) -> None:
        notify_closing(self._socket)
        self._socket.close()


async def _shake_hands(connection: ssl.SSLSocket) -> None:
    while True:
        try:
            return connection.do_handshake()
        except ssl.SSLWantReadError:
            await wait_readable(connection)
        except ssl.SSLWantWriteError:
            await wait_writable(connection)
