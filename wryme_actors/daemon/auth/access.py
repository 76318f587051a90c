"""The supervisor as one caller may use it.

Routes get an `Access`, never the supervisor, so none of them has to
remember the prefix:

- A name outside the prefix is refused before the store is asked, so the answer is the same whether
  or not there is such a window.
- Lists, events, feeds, approvals and usage hold only the windows that `find` would give.
- A circle shares its book and its notes. So a circle's name must be within the prefix too, and a
  window that the owner has put in a circle outside it is refused. The same holds for a person.
- A tool such as the shell reaches everything. So a new window gets only the grant's tools.

Rights are another matter. A route states the one that it needs, and other code calls `require`.
"""

import contextlib
import json
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from typing import Any, Self

import attrs

from wryme_actors import (
    ApprovalFeed,
    Brain,
    Event,
    Events,
    Feed,
    Heart,
    Limits,
    Supervisor,
    Text,
    TurnEnded,
    TurnStarted,
    Window,
    WindowGone,
    WindowInfo,
)
from wryme_actors.daemon.auth.grants import SHARING, Grant, out_of_reach
from wryme_actors.daemon.auth.tokens import Tokens
from wryme_actors.daemon.http.problems import Forbidden
from wryme_actors.handles import copies
from wryme_actors.handles.operations import Right
from wryme_actors.handles.overview import Overview
from wryme_actors.store.prefixes import Confined
from wryme_actors.store.windows import accounts


@attrs.frozen
class Access:
    grant: Grant
    token_id: str = attrs.field(repr=False)  # names the token, and cannot be used in its place
    _supervisor: Supervisor = attrs.field(repr=False)
    _tokens: Tokens = attrs.field(repr=False)

    def require(self, *rights: Right) -> None:
        for right in rights:
            if right not in self.grant.rights:
                raise Forbidden(f"this token lacks the right {right!r}")

    def within(self, name: str, what: str = "window") -> str:
        """Return the name, or refuse it if it is outside the prefix."""
        if self.grant.visitor not in (None, name):
            raise Forbidden("a visitor's token reaches only its own window")
        if not self.grant.reaches(name):
            raise Forbidden(
                f"this token reaches only {what}s whose names begin with {self.grant.prefix!r}"
            )
        return name

    def require_no_prefix(self) -> None:
        if self.grant.prefix:
            raise Forbidden("this concerns all windows, so it needs a token with no prefix")

    @property
    def whole(self) -> Supervisor:
        """The supervisor itself, for a token that has no prefix."""
        self.require_no_prefix()
        return self._supervisor

    @property
    def unchecked(self) -> Supervisor:
        """The supervisor, for a call whose names and prefix have been fitted to the grant."""
        return self._supervisor

    @property
    def tokens(self) -> Tokens:
        if not self.grant.owner:
            raise Forbidden("only the daemon's own token may manage any but visitors' tokens")
        return self._tokens

    @property
    def visitors(self) -> Tokens:
        """The tokens, for a call that has been confined to this token's own visitors."""
        return self._tokens

    @property
    def limits(self) -> Limits:
        return self._supervisor.limits

    @property
    def stations(self) -> tuple[str, ...]:
        return self._supervisor.stations

    @property
    def overview(self) -> Overview:
        return Overview(self._supervisor._runtime, self.narrowed(None))

    async def find(self, name: str) -> Window | None:
        window = await self._supervisor.find(self.within(name))
        if window and self.grant.prefix and out_of_reach(await window.info(), self.grant.prefix):
            raise Forbidden(
                f"the window {name!r} has a circle or a person that this token does not reach"
            )
        return window

    async def reaches(self, name: str) -> bool:
        """Whether `find` would give the window. With no prefix, it need not still exist."""
        with contextlib.suppress(Forbidden, WindowGone):
            return not self.grant.prefix or await self.find(name) is not None
        return False

    async def existing(self, name: str) -> Window:
        if window := await self.find(name):
            return window
        raise WindowGone(f"there is no window named {name!r}")

    async def opened(self, name: str) -> Window:
        return await self.find(name) or await self.window(name)

    async def visited(self, name: str | None) -> Window:
        """A visitor's window, which its requests need not name."""
        assert self.grant.visitor is not None
        return await self.opened(self.grant.visitor if name is None else name)

    def are_harmless(self, tools: Collection[str]) -> bool:
        known = self._supervisor._runtime.toolbox.select(tools)
        return all(name in known and known[name].harmless for name in tools)

    async def window(self, name: str, **settings: Any) -> Window:
        """Get or create a window, as `Supervisor.window` does. Tools are given by name."""
        found = await self.find(name)
        await self._check_reach(settings)
        if settings.get("tools") is None and self._has_limited_tools:
            # Left out, they would be all the tools if the window were deleted just now.
            settings["tools"] = (await found.info()).tools if found else self._default_tools()
        return await self._supervisor.window(name, **settings)

    async def change(self, name: str, changes: dict[str, Any], **more: Any) -> WindowInfo:
        window = await self.existing(name)
        if changes.keys() - {"station"}:
            self.require("administer")
        await self._check_reach(changes)
        self.check_dials(changes.get("dials"))
        self.check_dials({"extra": changes.get("dials.extra")})
        if changes.get("tools", ()) is None and self._has_limited_tools:
            changes = changes | {"tools": self._default_tools()}
        return await window.change(changes, **more)

    async def fork(self, source: str, name: str, **where: Any) -> Window:
        window = await self.existing(source)
        tools = (await window.info()).tools
        if tools is None and self._has_limited_tools:
            raise Forbidden(f"this token may not copy {source!r}, which has every tool")
        await self._check_reach({"tools": tools})
        return await window.fork(self.within(name), **where)

    async def import_window(self, name: str, data: object) -> Window:
        async def vet(settings: dict[str, Any]) -> dict[str, Any]:
            await self._check_reach(settings)
            self.check_dials(settings.get("dials"))
            if settings.get("tools") is None and self._has_limited_tools:
                return settings | {"tools": self._default_tools()}
            return settings

        await self.find(name)
        runtime = self._supervisor._runtime
        return Window(name, await copies.import_window(runtime, name, data, vet), runtime)

    def check_dials(self, dials: object) -> None:
        """Call this on dials that the caller wrote.

        `extra` goes to the shop as it is, and could name what the shop keeps for other windows.
        """
        if self.grant.prefix and isinstance(dials, dict) and dials.get("extra"):
            raise Forbidden("a token with a prefix may not set the dial 'extra'")

    @contextlib.asynccontextmanager
    async def watch(self) -> AsyncIterator["_EventsWithin"]:
        async with self._supervisor.watch() as events:
            yield _EventsWithin(events, self)

    def feed(self, name: str, *, prefix: str | None = None) -> Feed:
        return self._supervisor.feed(self._own_feed(name), prefix=self.narrowed(prefix))

    def approval_feed(self, name: str, *, prefix: str | None = None) -> ApprovalFeed:
        return self._supervisor.approval_feed(self._own_feed(name), prefix=self.narrowed(prefix))

    def narrowed(self, prefix: str | None) -> str:
        """The longer of the grant's prefix and one that the caller asks for."""
        own = self.grant.prefix
        longer = own if prefix is None or own.startswith(prefix) else self.within(prefix)
        return Confined(longer, len(own))

    def _own_feed(self, name: str) -> str:
        """Each prefix has feed names of its own, so that none can acknowledge for another."""
        return json.dumps([self.grant.prefix, name]) if self.grant.prefix else name

    async def _check_reach(self, settings: Mapping[str, Any]) -> None:
        """What is of the wrong type is refused too, either here or by the supervisor."""
        for setting in SHARING:
            if isinstance(name := settings.get(setting), str) and name:
                self.within(name, setting)
        if self.grant.prefix and isinstance(id := settings.get("person"), str):
            person = await self._supervisor._runtime.reader.read(accounts.person_of, id)
            if person != id and not self.grant.reaches(person):
                raise Forbidden(f"{id!r} is linked to a person that this token does not reach")
        if isinstance(tools := settings.get("tools"), Iterable) and self._has_limited_tools:
            for tool in tools:
                if not self.grant.may_choose(str(tool)):
                    raise Forbidden(f"this token may not give a window the tool {tool!r}")

    @property
    def _has_limited_tools(self) -> bool:
        return "*" not in self.grant.tools

    def _default_tools(self) -> list[str]:
        return [*filter(self.grant.may_choose, self._supervisor._runtime.toolbox.select(None))]


@attrs.define
class _EventsWithin:
    """A window is looked up once for each turn, since its settings hold for that long."""

    _events: Events
    _access: Access
    _running: dict[str, bool] = attrs.Factory(dict)  # whether each such window is within reach
    _unchecked: Event | None = None  # It is kept here if its reader is cancelled.

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while True:
            self._unchecked = event = self._unchecked or await anext(self._events)
            if (is_within := self._running.get(event.window)) is None:
                is_within = await self._access.reaches(event.window)
            if isinstance(event, TurnStarted | Text | Brain | Heart):
                self._running[event.window] = is_within
            elif isinstance(event, TurnEnded):
                self._running.pop(event.window, None)
            self._unchecked = None
            if is_within:
                return event
