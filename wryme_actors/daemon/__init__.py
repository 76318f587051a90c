"""A supervisor behind HTTP. `serve` needs the extra of that name, and `client` needs none.

A request passes through `server` (the socket), `connections` (the limits), `app` (the router and
the token) and `endpoint` (its arguments), to a function in `routes`. The client and the OpenAPI
document are built on the same functions' signatures, and `shapes` holds the JSON for all three.
"""

import os
from collections.abc import Callable
from pathlib import Path

from wryme_actors import Supervisor
from wryme_actors.config import extras
from wryme_actors.daemon import address

__all__ = ["serve"]


async def serve(
    supervisor: Supervisor,
    *,
    store: str | os.PathLike[str],
    host: str = "127.0.0.1",
    port: int = 8765,
    ready: Callable[[str, Path], object] = lambda url, token_path: None,
) -> None:
    """Serve until cancelled. Port 0 picks a free one.

    `store` is the supervisor's, and says where the token and the address are kept.
    """
    with extras.needed("serve"):
        from wryme_actors.daemon import app, server

    async with server.listening(host, port) as (url, listeners):
        files = address.Files.of(store)
        application = app.application(supervisor, files.ensure_token())
        with files.announce(url):
            ready(url, files.token)
            await server.run(application, listeners, supervisor.limits)
