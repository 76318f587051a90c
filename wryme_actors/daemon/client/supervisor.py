"""All the windows that a daemon serves."""

import datetime
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager

import attrs

from wryme_actors import DailyUsage, Limits, Refused, Tool, WindowGone, WindowInfo
from wryme_actors.daemon import routes
from wryme_actors.daemon.client.caller import Caller
from wryme_actors.daemon.client.events import RemoteEvents, watch
from wryme_actors.daemon.client.feed import RemoteFeed
from wryme_actors.daemon.client.tokens import RemoteTokens
from wryme_actors.daemon.client.window import RemoteWindow


@attrs.frozen
class RemoteSupervisor:
    """`stations` and `limits` are those that the daemon had when the client connected."""

    _caller: Caller = attrs.field(repr=False)
    stations: tuple[str, ...]
    limits: Limits = attrs.field(repr=False)

    async def window(
        self,
        name: str,
        *,
        station: str | None = None,
        circle: str | None = None,
        tools: Iterable[str | Callable[..., object] | Iterable[Tool]] | None = None,
    ) -> RemoteWindow:
        if isinstance(tools, str | Tool):
            raise Refused("tools must be a list of tools or of their names")
        names = None if tools is None else list(_tool_names(tools))
        made = await self._caller.call(
            routes.windows.create, window=name, station=station, circle=circle, tools=names
        )
        return self._window(made.name)

    async def find(self, name: str) -> RemoteWindow | None:
        window = self._window(name)
        try:
            await window.info()
        except WindowGone:
            return None
        return window

    async def windows(self, start: int = 0, *, limit: int | None = None) -> list[WindowInfo]:
        return await self._caller.collect(
            routes.windows.windows, limit, lambda found: {"start": start + len(found)}
        )

    def watch(self) -> AbstractAsyncContextManager[RemoteEvents]:
        return watch(self._caller)

    def feed(self, name: str) -> RemoteFeed:
        return RemoteFeed(name, self._caller)

    async def usage(
        self, *, window: str | None = None, day: datetime.date | None = None
    ) -> list[DailyUsage]:
        return await self._caller.call(routes.service.usage, window=window, day=day)

    @property
    def tokens(self) -> RemoteTokens:
        return RemoteTokens(self._caller)

    def _window(self, name: str) -> RemoteWindow:
        return RemoteWindow(name, attrs.evolve(self._caller, window=name), self.limits)


def _tool_names(tools: Iterable[object]) -> Iterator[object]:
    """The daemon has the tools, so only their names are sent. It refuses what is no name."""
    for tool in tools:
        if isinstance(tool, Iterable) and not isinstance(tool, str):
            yield from _tool_names(tool)
        else:
            yield getattr(tool, "name", None) or getattr(tool, "__name__", tool)
