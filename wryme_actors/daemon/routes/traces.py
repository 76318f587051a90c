"""Routes that show how a window's turns went."""

from wryme_actors import Job, Reply, Trace, Window
from wryme_actors.daemon.route import Exact, route
from wryme_actors.daemon.routes.parameters import Count, Limit, Number


@route("GET", "/replies", needs="read")
async def replies(window: Window, start: Count = 1, limit: Limit = 100) -> list[Reply]:
    """A page of how each turn ended, from the turn numbered `start`."""
    return await window.replies(start, limit=limit)


@route("GET", "/trace", needs="read")
async def trace(window: Window, turn: Number) -> Trace:
    """A turn's attempts and calls, as far as they are stored."""
    return await window.trace(turn)


@route("GET", "/request", needs="administer")
async def request(window: Window, turn: Number, attempt: int = -1, redacted: bool = False) -> Exact:
    """The body of one of a turn's attempts, as the bytes that were sent.

    It shows the station's prompt and the tools, so reading is not right enough. A body that held
    a key can be had only `redacted`.
    """
    return Exact(await window.request(turn, attempt, redacted=redacted))


@route("GET", "/jobs", needs="read")
async def jobs(window: Window) -> list[Job]:
    """The window's jobs that are running, on any node."""
    return await window.jobs()
