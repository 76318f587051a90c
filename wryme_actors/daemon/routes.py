"""The HTTP API. Each docstring is the route's description in the OpenAPI document.

A window is named in the query, since a path cannot hold every name: "", "..", "a/b".
"""

import contextlib
import datetime
import functools
from typing import Annotated, Any

import attrs
import trio
from msgspec import Meta

from wryme_actors import (
    ApprovalNeeded,
    DailyUsage,
    Image,
    Pending,
    Refused,
    Reply,
    Stored,
    StoreError,
    Supervisor,
    Window,
    WindowGone,
    WindowInfo,
    WrymeError,
)
from wryme_actors.daemon import openapi, streams
from wryme_actors.daemon.table import Route, Stream, route
from wryme_actors.store.items import Busy

PAGE = 1000
_ACK_PATIENCE = 5
_COUNTERS = ("commits", "restarts")

Count = Annotated[int, Meta(ge=0)]
Number = Annotated[int, Meta(ge=1)]
Limit = Annotated[int, Meta(ge=0, le=PAGE)]
Seconds = Annotated[float, Meta(ge=0, le=3600)]
Key = Annotated[str, Meta(min_length=1)]


@attrs.frozen
class Said:
    """The message is stored. `reply` is there if the turn ended within `wait`."""

    turn: int
    reply: Reply | None


async def existing(supervisor: Supervisor, name: str) -> Window:
    if window := await supervisor.find(name):
        return window
    raise WindowGone(f"there is no window named {name!r}")


@route("GET", "/windows")
async def windows(supervisor: Supervisor, start: Count = 0, limit: Limit = 100) -> list[WindowInfo]:
    """A page of the windows, oldest first."""
    return await supervisor.windows(start, limit=limit)


@route("PUT", "/window")
async def create(
    supervisor: Supervisor,
    window: str,
    *,
    station: str | None = None,
    circle: str | None = None,
    tools: list[str] | None = None,
) -> WindowInfo:
    """Get or create a window, and change the settings that are given."""
    made = await supervisor.window(window, station=station, circle=circle, tools=tools)
    return await made.info()


@route("GET", "/window")
async def info(window: Window) -> WindowInfo:
    """A window's settings and state."""
    return await window.info()


@route("DELETE", "/window")
async def delete(window: Window) -> None:
    """Stop the window's turn and jobs, and remove all that is stored of it."""
    await window.delete()


@route("POST", "/say")
async def say(
    window: Window,
    wait: Seconds = 0,
    idempotency_key: Key | None = None,
    *,
    text: str,
    images: tuple[Image, ...] = (),
    busy: Busy = "wait",
    key: str | int | None = None,
) -> Said:
    """Store a message, and wait up to `wait` seconds for the reply.

    A repeated key, in the header or in the body, gives the first message's turn.
    """
    turn = await window.say(text, key=_key(key, idempotency_key), images=images, busy=busy)
    if wait:
        with contextlib.suppress(WrymeError):  # an error would say that nothing was stored
            return Said(turn.number, await reply.handler(window, turn.number, wait))
    return Said(turn.number, None)


@route("GET", "/reply")
async def reply(window: Window, turn: Number, wait: Seconds = 0) -> Reply | None:
    """How a turn ended, or null if it has not ended within `wait` seconds."""
    state = await window.info()
    settled = turn <= state.turns - state.running or state.broken
    with trio.CancelScope() if settled else trio.move_on_after(wait):
        return await window.turn(turn).wait()
    return None


@route("POST", "/deliver")
async def deliver(
    window: Window,
    idempotency_key: Key | None = None,
    *,
    text: str,
    wake: bool = True,
    after: float | None = None,
    at: datetime.datetime | None = None,
    cron: str | None = None,
    zone: str | None = None,
    key: str | int | None = None,
) -> int:
    """Store an event and give its id. With `after` (seconds), `at` or `cron`, it is a timer."""
    return await window.deliver(
        text, key=_key(key, idempotency_key), wake=wake, after=after, at=at, cron=cron, zone=zone
    )


@route("GET", "/pending")
async def pending(window: Window) -> list[Pending]:
    """The messages, deliveries and timers that have yet to enter history."""
    return await window.pending()


@route("DELETE", "/timer")
async def cancel_timer(window: Window, id: int) -> bool:
    """Cancel a timer. False if there is none with that id."""
    return await window.cancel_timer(id)


@route("POST", "/cancel")
async def cancel(window: Window) -> None:
    """Cancel the running turn, if there is one, and answer when it has ended."""
    await window.cancel()


@route("POST", "/retry")
async def retry(window: Window) -> int | None:
    """Answer what a failed turn left, or revive a broken window. Gives the turn, if one runs."""
    turn = await window.retry()
    return turn.number if turn else None


@route("GET", "/idle")
async def idle(window: Window, wait: Annotated[float, Meta(gt=0, le=3600)] = 30) -> bool:
    """True as soon as no turn is running or due, and false after `wait` seconds."""
    with trio.move_on_after(wait) as waiting:
        await window.idle()
    return not waiting.cancelled_caught


@route("GET", "/approvals")
async def approvals(window: Window) -> list[ApprovalNeeded]:
    """The calls that wait to be approved or denied."""
    return await window.approvals()


@route("POST", "/approve")
async def approve(window: Window, *, call_id: str) -> None:
    """Let a call run."""
    await window.approve(call_id)


@route("POST", "/deny")
async def deny(window: Window, *, call_id: str, reason: str = "") -> None:
    """The call is not run, and the model is told so, with the reason."""
    await window.deny(call_id, reason)


@route("GET", "/history")
async def history(window: Window, start: int = 0, limit: Limit = 100) -> list[Stored]:
    """A page of entries from position `start`, which counts from the end if it is negative."""
    if start < 0:
        start = max(0, start + (await window.info()).entries)
    return await streams.stored(window, start, limit)


@route("GET", "/events")
async def events(
    supervisor: Supervisor,
    window: str | None = None,
    last_event_id: Annotated[int, Meta(ge=-1)] | None = None,
) -> Stream:
    """Server-sent events of one window, or of all. A `Problem` event ends the stream.

    In one window's stream, an id is the position of the last stored entry so far. With
    `Last-Event-ID`, the stream begins with the entries after it; -1 gives them all.
    """
    if window is not None:
        found = await existing(supervisor, window)
        return Stream(functools.partial(streams.of_window, found, last_event_id))
    if last_event_id is not None:
        raise Refused("only one window's events can be resumed; for all windows, use a feed")
    return Stream(functools.partial(streams.of_all, supervisor))


@route("GET", "/feed")
async def feed(
    supervisor: Supervisor, name: str, limit: Limit = 100, wait: Seconds = 0
) -> list[Reply]:
    """The oldest replies that this feed has not acknowledged. Waits up to `wait` for one."""
    replies = supervisor.feed(name)
    with trio.move_on_after(wait):
        await anext(replies)
    return await replies.unacknowledged(limit)


@route("POST", "/ack")
async def ack(supervisor: Supervisor, name: str, *, id: int) -> None:
    """Never give this reply to this feed again, nor any before it."""
    with trio.move_on_after(_ACK_PATIENCE):  # by itself it would wait out a full disk
        return await supervisor.feed(name).ack(id)
    raise StoreError("the store takes no writes just now. Is the disk full?")


@route("GET", "/usage")
async def usage(
    supervisor: Supervisor, window: str | None = None, day: datetime.date | None = None
) -> list[DailyUsage]:
    """Tokens for each window and UTC day."""
    return await supervisor.usage(window=window, day=day)


@route("GET", "/stations")
async def stations(supervisor: Supervisor) -> tuple[str, ...]:
    """The stations' names. The first is the default."""
    return supervisor.stations


@route("GET", "/health")
async def health(supervisor: Supervisor) -> dict[str, str]:
    """Succeeds if the supervisor runs and its store can be read."""
    await supervisor.windows(limit=1)
    return {"status": "ok"}


@route("GET", "/metrics")
async def metrics(supervisor: Supervisor) -> str:
    """The supervisor's statistics, for Prometheus."""
    lines = []
    for field, value in attrs.asdict(supervisor.statistics()).items():
        name, kind = (f"{field}_total", "counter") if field in _COUNTERS else (field, "gauge")
        lines.append(f"# TYPE wryme_{name} {kind}\nwryme_{name} {value}\n")
    return "".join(lines)


@route("GET", "/openapi.json")
async def document(supervisor: Supervisor) -> dict[str, Any]:
    """The OpenAPI document."""
    return openapi.document(ROUTES)


def _key(in_body: str | int | None, in_header: str | None) -> str | int | None:
    if in_body is not None and in_header is not None:
        raise Refused("give either the Idempotency-Key header or a key in the body")
    return in_header or in_body


ROUTES = [value for value in list(globals().values()) if isinstance(value, Route)]
