"""The handles of `wryme_actors.api`, for a store that a daemon serves.

The local handles say what each call does.
"""

import contextlib
import os
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import httpx
import trio

from wryme_actors import Limits, Refused, Stopped, api
from wryme_actors.daemon import routes
from wryme_actors.daemon.address import Files
from wryme_actors.daemon.client.caller import Caller
from wryme_actors.daemon.client.supervisor import RemoteSupervisor as RemoteSupervisor
from wryme_actors.daemon.client.window import RemoteTurn as RemoteTurn
from wryme_actors.daemon.client.window import RemoteWindow as RemoteWindow

__all__ = ["connect"]

_CONNECT_TIMEOUT = 10  # seconds in which a daemon that is not stuck answers


@contextlib.asynccontextmanager
async def connect(store: str | os.PathLike[str]) -> AsyncIterator[RemoteSupervisor | None]:
    """The daemon that serves the store, or None if there is none."""
    files = Files.of(store)
    if not (url := files.find()):
        yield None
        return
    # An idle connection counts toward the daemon's limit, so only a few are kept.
    pool = httpx.Limits(max_connections=None, max_keepalive_connections=4)
    # No TLS is spoken, and loading the certificates would be the slowest part of a command.
    transport = httpx.AsyncHTTPTransport(verify=False, limits=pool)
    async with httpx.AsyncClient(transport=transport, trust_env=False, timeout=None) as http:
        caller = Caller(files, http)
        with trio.move_on_after(_CONNECT_TIMEOUT) as connecting:
            stations = await caller.call(routes.service.stations)
            limits = Limits()
            with contextlib.suppress(Refused):  # A daemon of the first release has no such route.
                limits = await caller.call(routes.service.limits)
        if connecting.cancelled_caught:
            raise Stopped(f"the daemon at {url} does not answer")
        yield RemoteSupervisor(caller, stations, limits)


if TYPE_CHECKING:

    def _remote_handles_conform(remote: RemoteSupervisor) -> api.Supervisor:
        """Every other handle is reached from the supervisor, so mypy checks them all here."""
        return remote
