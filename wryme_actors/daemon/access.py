"""The supervisor as one caller may use it.

Routes and mounted applications get an `Access`, never the supervisor, so none of them has to
remember the prefix:

- A name outside the prefix is refused before the store is asked, so the answer is the same whether
  or not there is such a window.
- Lists, events, feeds and usage hold only the windows within the prefix.
- A circle shares its book and its notes. So a circle's name must be within the prefix too, and a
  window that the owner has put in a circle outside it is refused.
- A tool such as the shell reaches everything. So a new window gets only the grant's tools.

Rights are another matter. A route states the one that it needs, and other code calls `require`.
"""

import contextlib
import datetime
import json
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any, Self

import attrs

from wryme_actors import (
    DailyUsage,
    Event,
    Events,
    Feed,
    Limits,
    Reply,
    Supervisor,
    Window,
    WindowGone,
    WindowInfo,
)
from wryme_actors.daemon.grants import Grant, Right
from wryme_actors.daemon.problems import Forbidden
from wryme_actors.daemon.tokens import Tokens

SCOPE_KEY = "wryme.access"
_FOREIGN_CIRCLE = "(outside)"


@attrs.frozen
class Access:
    grant: Grant
    token_id: str = attrs.field(repr=False)  # names the token, and cannot be used in its place
    _supervisor: Supervisor = attrs.field(repr=False)
    _tokens: Tokens = attrs.field(repr=False)

    @staticmethod
    def of(scope: Mapping[str, Any]) -> "Access":
        """That of an ASGI scope or a Starlette request which has passed `Gate.guard`."""
        access: Access = scope[SCOPE_KEY]
        return access

    def require(self, *rights: Right) -> None:
        for right in rights:
            if right not in self.grant.rights:
                raise Forbidden(f"this token lacks the right {right!r}")

    def within(self, name: str, what: str = "window") -> str:
        """Return the name, or refuse it if it is outside the prefix."""
        if not self.grant.reaches(name):
            raise Forbidden(
                f"this token reaches only {what}s whose names begin with {self.grant.prefix!r}"
            )
        return name

    @property
    def whole(self) -> Supervisor:
        """The supervisor itself, for a token that has no prefix."""
        if self.grant.prefix:
            raise Forbidden("this concerns all windows, so it needs a token with no prefix")
        return self._supervisor

    @property
    def tokens(self) -> Tokens:
        if not self.grant.owner:
            raise Forbidden("only the daemon's own token may manage tokens")
        return self._tokens

    @property
    def limits(self) -> Limits:
        return self._supervisor.limits

    @property
    def stations(self) -> tuple[str, ...]:
        return self._supervisor.stations

    async def find(self, name: str) -> Window | None:
        window = await self._supervisor.find(self.within(name))
        if window and self.grant.prefix and self._in_foreign_circle(await window.info()):
            raise Forbidden(f"the window {name!r} is in a circle that this token does not reach")
        return window

    async def existing(self, name: str) -> Window:
        if window := await self.find(name):
            return window
        raise WindowGone(f"there is no window named {name!r}")

    async def window(
        self,
        name: str,
        *,
        circle: str | None = None,
        tools: Iterable[str] | None = None,
        **settings: Any,
    ) -> Window:
        """Get or create a window, as `Supervisor.window` does."""
        found = await self.find(name)
        if circle is not None:
            self.within(circle, "circle")
        if tools is not None:
            tools = self._chosen(tools)
        elif "*" not in self.grant.tools:
            # Left out, they would be all the tools if the window were deleted just now.
            tools = (await found.info()).tools if found else self._default_tools()
        return await self._supervisor.window(name, circle=circle, tools=tools, **settings)

    async def windows(self, start: int = 0, *, limit: int | None = None) -> list[WindowInfo]:
        if not self.grant.prefix:
            return await self._supervisor.windows(start, limit=limit)
        found = [one for one in await self._supervisor.windows() if self.grant.reaches(one.name)]
        return [
            attrs.evolve(one, circle=_FOREIGN_CIRCLE) if self._in_foreign_circle(one) else one
            for one in found[start:][:limit]
        ]

    @contextlib.asynccontextmanager
    async def watch(self) -> AsyncIterator["_EventsWithin"]:
        async with self._supervisor.watch() as events:
            yield _EventsWithin(events, self.grant)

    def feed(self, name: str) -> Feed:
        """Each prefix has feed names of its own, so that none can acknowledge for another."""
        if not (prefix := self.grant.prefix):
            return self._supervisor.feed(name)
        feed = _FeedWithin(json.dumps([prefix, name]), self._supervisor._runtime)
        feed.prefix = prefix
        return feed

    async def usage(
        self, *, window: str | None = None, day: datetime.date | None = None
    ) -> list[DailyUsage]:
        if window is not None:
            self.within(window)
        found = await self._supervisor.usage(window=window, day=day)
        return [one for one in found if self.grant.reaches(one.window)]

    def _in_foreign_circle(self, info: WindowInfo) -> bool:
        return info.circle is not None and not self.grant.reaches(info.circle)

    def _chosen(self, tools: Iterable[str]) -> list[str]:
        chosen = list(tools)
        for tool in chosen:
            if not self.grant.may_choose(tool):
                raise Forbidden(f"this token may not give a window the tool {tool!r}")
        return chosen

    def _default_tools(self) -> list[str]:
        return [*filter(self.grant.may_choose, self._supervisor._runtime.toolbox.select(None))]


@attrs.frozen
class _EventsWithin:
    _events: Events
    _grant: Grant

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._grant.reaches((event := await anext(self._events)).window):
            pass
        return event


class _FeedWithin(Feed):
    prefix: str

    async def _read(self, after: int | None, most: int) -> list[tuple[int, Reply]]:
        found: list[tuple[int, Reply]] = []
        while len(found) < most and (page := await super()._read(after, most)):
            found += [item for item in page if item[1].window.startswith(self.prefix)]
            after = page[-1][0]
        return found[:most]
