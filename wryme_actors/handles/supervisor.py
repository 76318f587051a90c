"""A handle on all the windows."""

import contextlib
import datetime
import os
from collections.abc import AsyncIterator, Callable, Iterable
from pathlib import Path

import attrs
import trio

from wryme_actors.bus.watchers import Events
from wryme_actors.errors import Refused
from wryme_actors.handles import checks
from wryme_actors.handles.feed import Feed
from wryme_actors.handles.runtime import Runtime
from wryme_actors.handles.state import State
from wryme_actors.handles.window import Window
from wryme_actors.store import usage, windows
from wryme_actors.store.reader import in_pages
from wryme_actors.store.usage import DailyUsage
from wryme_actors.store.windows import WindowInfo
from wryme_actors.tools.definition import Tool


@attrs.frozen(kw_only=True)
class Statistics:
    """This supervisor, just now. `commits` and `restarts` count from its start."""

    windows_awake: int
    turns_running: int
    streams_open: int
    streams_waiting: int
    jobs_running: int
    watchers: int
    writes_waiting: int
    commits: int
    restarts: int


class Supervisor:
    def __init__(self, runtime: Runtime) -> None:
        self.limits = runtime.limits
        self.stations = tuple(runtime.roster.stations)  # their names
        self._runtime = runtime
        self._writer = runtime.writer
        self._reader = runtime.reader
        self._keeper = runtime.keeper

    async def window(
        self,
        name: str,
        *,
        station: str | None = None,
        circle: str | None = None,
        tools: Iterable[str | Callable[..., object] | Iterable[Tool]] | None = None,
    ) -> Window:
        """Get or create a window. Settings that are given are stored, and hold from its next turn.

        A new window has the first station and all the tools, and is alone in its circle.
        """
        self._name("a window", name)
        if circle is not None:
            self._name("a circle", circle)
        if station is not None:
            station = self._runtime.roster.choose(station).name
        names = None
        if tools is not None:
            if isinstance(tools, str | Tool):
                raise Refused("tools must be a list of tools or of their names")
            names = self._runtime.toolbox.names(tools)
        win = await self._writer.commit(windows.ensure, name, station, circle, names)
        return Window(name, win, self._runtime)

    async def find(self, name: str) -> Window | None:
        """The window of that name, if there is one."""
        win = await self._reader.read(windows.find, self._name("a window", name))
        return None if win is None else Window(name, win, self._runtime)

    async def windows(self, start: int = 0, *, limit: int | None = None) -> list[WindowInfo]:
        """The stored windows, oldest first."""
        start, limit = checks.count("start", start), checks.limit(limit)
        return await in_pages(
            lambda after, most: self._reader.read(windows.listing, start, after, most), limit
        )

    @contextlib.asynccontextmanager
    async def watch(self) -> AsyncIterator[Events]:
        with self._runtime.watchers.watch(None) as events:
            yield events

    def feed(self, name: str) -> Feed:
        return Feed(self._name("a feed", name), self._runtime)

    def state(self, name: str) -> State:
        return State(self._name("a state", name), self._runtime)

    async def usage(
        self, *, window: str | None = None, day: datetime.date | None = None
    ) -> list[DailyUsage]:
        """Tokens for each window and UTC day."""
        if window is not None:
            self._name("a window", window)
        if day is not None and type(day) is not datetime.date:  # a datetime would match no day
            raise Refused(f"day must be a date, not {type(day).__name__}")
        found = await in_pages(
            lambda after, most: self._reader.read(usage.daily, window, day, after, most)
        )
        return sorted(found, key=lambda daily: daily.day)

    async def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy a SQLite store to a new file, while work goes on."""
        await trio.to_thread.run_sync(self._runtime.database.backup, Path(path))

    def statistics(self) -> Statistics:
        lines = [shop.line.statistics() for shop in self._runtime.router.shops.values()]
        return Statistics(
            windows_awake=len(self._keeper.awake),
            turns_running=self._runtime.places.turns_running,
            streams_open=sum(line.borrowed_tokens for line in lines),
            streams_waiting=sum(line.tasks_waiting for line in lines),
            jobs_running=len(self._runtime.jobs),
            watchers=len(self._runtime.watchers),
            writes_waiting=self._writer.backlog,
            commits=self._writer.commits,
            restarts=self._keeper.restarts,
        )

    def _name(self, whose: str, name: str) -> str:
        return checks.text(f"{whose}'s name", name, self.limits.message_bytes)
