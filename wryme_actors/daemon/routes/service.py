"""Routes that describe the daemon as a whole."""

import datetime

import attrs

from wryme_actors import DailyUsage, Limits, Supervisor
from wryme_actors.daemon.access import Access
from wryme_actors.daemon.route import Metrics, route

_COUNTERS = ("commits", "restarts")  # the other statistics are gauges


@route("GET", "/usage", needs="read")
async def usage(
    access: Access, window: str | None = None, day: datetime.date | None = None
) -> list[DailyUsage]:
    """Tokens for each window and UTC day."""
    return await access.usage(window=window, day=day)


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
    """The supervisor's statistics, for Prometheus."""
    lines = []
    for field, value in attrs.asdict(supervisor.statistics()).items():
        name, kind = (f"{field}_total", "counter") if field in _COUNTERS else (field, "gauge")
        lines.append(f"# TYPE wryme_{name} {kind}\nwryme_{name} {value}\n")
    return Metrics("".join(lines))


@route("GET", "/limits", needs=None)
async def limits(access: Access) -> Limits:
    """The limits that the supervisor was opened with."""
    return access.limits
