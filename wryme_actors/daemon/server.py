"""Hypercorn's Trio connections, under an accept loop of our own.

Hypercorn's loop will not do in a process that holds a supervisor. It shields its writes, so one
client that has stopped reading delays a stop for good, and a fault in one connection ends all.
"""

import contextlib
import ipaddress
import logging
import os
import socket
from collections.abc import AsyncIterator
from typing import Any

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState

from wryme_actors import WrymeError

log = logging.getLogger("wryme_actors")


@contextlib.asynccontextmanager
async def listening(host: str, port: int) -> AsyncIterator[tuple[str, list[trio.SocketListener]]]:
    """The URL that reaches the listeners from this machine, and the listeners."""
    failure = f"cannot listen on {host} port {port}"
    if not 0 <= port < 2**16:
        raise WrymeError(f"{failure}: a port is from 0 to 65535")
    try:
        listeners = await trio.open_tcp_listeners(port, host=host)
    except (socket.gaierror, UnicodeError):
        raise WrymeError(f"{failure}: there is no such host") from None
    except OSError as error:
        raise WrymeError(f"{failure}: {os.strerror(error.errno or 0).lower()}") from None
    with contextlib.ExitStack() as stack:
        for listener in listeners:
            stack.enter_context(listener.socket)
        host, port, *_ = listeners[0].socket.getsockname()
        if ipaddress.ip_address(host).is_unspecified:
            host = "::1" if ":" in host else "127.0.0.1"
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}", listeners


async def run(app: Any, listeners: list[trio.SocketListener]) -> None:
    config = Config.from_mapping(
        errorlog=log,
        include_server_header=False,
        h11_max_incomplete_size=128 * 1024,  # room for the longest URL that httpx sends
        keep_alive_timeout=30,  # longer than clients keep theirs, or both would close at once
    )
    context = WorkerContext(None)

    async def connection(stream: Any) -> None:
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_close_when_cancelled, stream)
                await TCPServer(ASGIWrapper(app), config, context, ConnectionState({}), stream)
                nursery.cancel_scope.cancel()
        except* Exception as errors:
            # Not its message, which may quote a header, and so the token.
            log.warning("a client's connection failed: %s", type(errors.exceptions[0]).__name__)

    await trio.serve_listeners(connection, listeners)


async def _close_when_cancelled(stream: trio.SocketStream) -> None:
    with contextlib.closing(stream.socket):  # which wakes a write that is stuck
        await trio.sleep_forever()
