"""Routes that describe the daemon as a whole."""

import datetime
from typing import Annotated

from msgspec import Meta

from wryme_actors import DailyUsage, Limits, Supervisor
from wryme_actors.daemon.access import Access
from wryme_actors.daemon.route import Metrics, route
from wryme_actors.daemon.routes.parameters import Key

_GROUP = "(window|prefix|model|day)"
Groups = Annotated[str, Meta(pattern=f"^({_GROUP}(,{_GROUP})*)?$")]


@route("GET", "/usage", needs="read")
async def usage(
    access: Access,
    window: str | None = None,
    day: datetime.date | None = None,
    since: datetime.date | None = None,
    prefix: str | None = None,
    by: Groups = "window,day",
    separator: Key = "/",
) -> list[DailyUsage]:
    """Tokens and cost, summed `by` any of window, prefix, model and UTC day."""
    groups = by.split(",") if by else []
    return await access.usage(
        window=window, day=day, since=since, prefix=prefix, by=groups, separator=separator
    )


@route("GET", "/stations", needs=None)
async def stations(access: Access) -> tuple[str, ...]:
    """The stations' names. The first is the default."""
    return access.stations


@route("GET", "/health", needs=None)
async def health(access: Access) -> dict[str, str]:
    """Succeeds if the supervisor runs and its store can be read."""
    await access.windows(limit=1)
    return {"status": "ok"}


@route("GET", "/metrics", needs="read")
async def metrics(supervisor: Supervisor) -> Metrics:
    """This node's counts and timings, for Prometheus."""
    from wryme_actors.daemon.metrics import exposition  # The client must work without the extra.

    return Metrics(await exposition(supervisor))


@route("GET", "/limits", needs=None)
async def limits(access: Access) -> Limits:
    """The limits that the supervisor was opened with."""
    return access.limits
