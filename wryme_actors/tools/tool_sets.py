"""A supervisor's tool sets, which `configure` replaces.

A set that is a context manager is held open by a task of its own, so that it can be closed while
the others stay open. One that is given again, as the same object, is left as it is.
"""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

import trio
from msgspec import Struct, field

from wryme_actors.config.limits import Limits
from wryme_actors.errors import ConfigError
from wryme_actors.tools.definition import Tool, tool
from wryme_actors.tools.toolbox import LateTools, Toolbox

Tools = Callable[..., Any] | Iterable[Tool] | AbstractAsyncContextManager[Iterable[Tool]]
Given = Iterable[Tools] | Mapping[str, Tools]


class _Held(Struct, eq=False):
    manager: AbstractAsyncContextManager[Iterable[Tool]]
    tools: Iterable[Tool] = ()
    released: trio.Event = field(default_factory=trio.Event)
    closed: trio.Event = field(default_factory=trio.Event)

    async def run(self, task_status: trio.TaskStatus[None]) -> None:
        try:
            async with self.manager as tools:
                self.tools = tools if isinstance(tools, LateTools) else list(tools)
                task_status.started()
                await self.released.wait()
        finally:
            self.closed.set()


class ToolSets:
    """`turns_ended` waits for the turns that are running, which may call a set that is replaced."""

    def __init__(
        self, nursery: trio.Nursery, limits: Limits, turns_ended: Callable[[], Awaitable[None]]
    ) -> None:
        self.toolbox = Toolbox(limits=limits)
        self._nursery = nursery
        self._limits = limits
        self._turns_ended = turns_ended
        self._sets: list[tuple[str | None, Iterable[Tool]]] = []
        self._in_use: dict[int, _Held] = {}  # These are by the ids of their managers.
        self._open: list[_Held] = []

    def names(self) -> dict[str, tuple[str, ...]]:
        """Each tool's name, and each named set's, with the names of the tools that it means."""
        alone = {one.name: (one.name,) for _, tools in self._sets for one in tools}
        return alone | {name: tuple(t.name for t in tools) for name, tools in self._sets if name}

    @contextlib.asynccontextmanager
    async def replacing(self, given: Given) -> AsyncIterator[None]:
        """Open and check the new sets. They take the old ones' place if the block succeeds."""
        named = given.items() if isinstance(given, Mapping) else ((None, one) for one in given)
        sets, in_use = list[tuple[str | None, Iterable[Tool]]](), dict[int, _Held]()
        try:
            for name, one in named:
                if isinstance(one, AbstractAsyncContextManager):
                    in_use[id(one)] = held = self._in_use.get(id(one)) or await self._hold(one)
                    sets.append((name or getattr(one, "name", None), held.tools))
                else:
                    sets.append((name, _made(one)))
            toolbox = Toolbox(*(tools for _, tools in sets), limits=self._limits)
            yield
        except BaseException:
            for key in in_use.keys() - self._in_use.keys():
                in_use[key].released.set()
            raise
        if retired := [held for key, held in self._in_use.items() if key not in in_use]:
            self._nursery.start_soon(self._retire, retired)
        self.toolbox, self._sets, self._in_use = toolbox, sets, in_use

    async def aclose(self) -> None:
        await _close(self._open)

    async def _hold(self, manager: AbstractAsyncContextManager[Iterable[Tool]]) -> _Held:
        await self._nursery.start((held := _Held(manager)).run)
        self._open = [*(one for one in self._open if not one.closed.is_set()), held]
        return held

    async def _retire(self, retired: list[_Held]) -> None:
        await self._turns_ended()
        await _close(retired)


async def _close(sets: list[_Held]) -> None:
    for held in reversed(sets):
        held.released.set()
        await held.closed.wait()


def _made(given: Callable[..., Any] | Iterable[Tool]) -> Iterable[Tool]:
    if isinstance(given, LateTools):
        return given
    found = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(map(callable, found)):
        raise ConfigError(f"{given!r} is not a tool, a function or a tool set")
    if any(
        getattr(one, "__module__", "").startswith("wryme_actors.")
        for one in found
        if not isinstance(one, Tool)
    ):
        raise ConfigError("a tool set is made by calling it, as in tools=[shell()]")
    return [one if isinstance(one, Tool) else tool(one) for one in found]
