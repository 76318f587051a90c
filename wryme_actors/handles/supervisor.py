"""A handle on all the windows."""

import collections
import contextlib
import datetime
import functools
import inspect
import logging
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Concatenate, Literal, ParamSpec, TypeVar, cast

import attrs
import trio
from msgspec import Meta

from wryme_actors import checks
from wryme_actors.bus.watchers import Events
from wryme_actors.config import live_limits
from wryme_actors.config.limits import Limits
from wryme_actors.config.shop import Shop
from wryme_actors.config.station import Station
from wryme_actors.errors import Refused
from wryme_actors.handles import searches
from wryme_actors.handles.approvals import ApprovalFeed
from wryme_actors.handles.feed import Feed
from wryme_actors.handles.operations import Count, Limit, Person, Query, operation
from wryme_actors.handles.state import State
from wryme_actors.handles.window import Window
from wryme_actors.history.events import ApprovalNeeded
from wryme_actors.memory.hits import Hit
from wryme_actors.store import settings
from wryme_actors.store.book import books
from wryme_actors.store.forgetting import people
from wryme_actors.store.forgetting.people import Forgotten
from wryme_actors.store.history import ratings, usage
from wryme_actors.store.history.usage import DailyUsage
from wryme_actors.store.queue import queued
from wryme_actors.store.reader import in_pages
from wryme_actors.store.reports.books import ListedBook, listed_books
from wryme_actors.store.settings import Settings
from wryme_actors.store.turns import approvals
from wryme_actors.store.windows import nodes, windows
from wryme_actors.store.windows.windows import WindowInfo
from wryme_actors.tools.periods import Moment
from wryme_actors.tools.tool_sets import Tools
from wryme_actors.traces import Observer
from wryme_actors.turn.runtime import Runtime
from wryme_actors.value import Value

if TYPE_CHECKING:
    from wryme_actors.rehearsal import Report

P = ParamSpec("P")
R = TypeVar("R")

log = logging.getLogger("wryme_actors")

_PRUNED_AT_ONCE = 16


@attrs.frozen(kw_only=True)
class Statistics(Value):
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


def _takes(
    fields: Callable[P, object],
) -> Callable[[Callable[..., R]], Callable[Concatenate[Any, str, P], R]]:
    """Give a method a class's fields as its keywords, for type checkers and for `inspect`."""

    def declare(method: Callable[..., R]) -> Any:
        signature = inspect.signature(method)
        *first, _ = signature.parameters.values()
        keywords = map(_keyword, attrs.fields(cast(Any, fields)))
        vars(method)["__signature__"] = signature.replace(parameters=[*first, *keywords])
        return method

    return declare


def _keyword(field: Any) -> inspect.Parameter:
    described = cast(Any, Annotated)[field.type | None, Meta(description=field.metadata["about"])]
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(field.name, kind, default=None, annotation=described)


def _person(id: str) -> str:
    return checks.instance("a person's id", checks.person_id(id), str)


class Windows:
    """All the windows of a store. This is the part of a `Supervisor` that a daemon's client has."""

    def __init__(self, runtime: Runtime) -> None:
        self.limits = runtime.limits
        self._runtime = runtime
        self._writer = runtime.writer
        self._reader = runtime.reader
        self._keeper = runtime.keeper

    @property
    def stations(self) -> tuple[str, ...]:
        """The stations' names, with the default first."""
        return tuple(self._runtime.setup.roster.stations)

    @operation("PUT", "/window", needs="say", id="create")
    @_takes(Settings)
    async def window(self, name: str, **given: object) -> Window:
        """Get or create a window. Settings that are given are stored, and hold from its next turn.

        An empty value, such as `prompt=""`, takes away any setting but `station` and `tools`. A
        token needs the right `administer` for any setting but the station.
        """
        chosen = self._name("a window", name), settings.checked(given, self._runtime)
        win = await self._writer.commit(windows.ensure, *chosen, self._runtime)
        return Window(name, win, self._runtime)

    @operation("POST", "/import", needs="administer")
    async def import_window(self, name: str, data: dict[str, Any] | list[Any]) -> Window:
        """Make a window from `window.export()`, or from a list of Chat Completions messages."""
        from wryme_actors.handles import copies  # Few programs need it.

        win = await copies.import_window(self._runtime, self._name("a window", name), data)
        return Window(name, win, self._runtime)

    async def find(self, name: str) -> Window | None:
        """The window of that name, if there is one."""
        win = await self._reader.read(windows.find, self._name("a window", name))
        return None if win is None else Window(name, win, self._runtime)

    @operation("GET", "/windows", needs="read")
    async def windows(
        self, start: Count = 0, *, limit: int | None = None, prefix: str | None = None
    ) -> list[WindowInfo]:
        """The stored windows, oldest first."""
        chosen = self._prefix(prefix), checks.count("start", start)
        return await in_pages(
            lambda *page: self._reader.read(windows.listing, *chosen, *page), checks.limit(limit)
        )

    @operation("GET", "/search", needs="read", id="search_histories")
    async def search(
        self,
        query: str,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        limit: Limit = 10,
        prefix: str | None = None,
    ) -> list[Hit]:
        """Like a window's `search`, over all the windows. Dates are in this machine's zone."""
        wins = await searches.windows(self._runtime, self._prefix(prefix))
        return await searches.hits(self._runtime, wins, None, query, since, until, limit)

    async def approvals(self, *, prefix: str | None = None) -> list[ApprovalNeeded]:
        """Every window's calls that wait for a person, oldest first."""
        self._prefix(prefix)
        return await in_pages(
            lambda *page: self._reader.read(approvals.everywhere, prefix, None, *page)
        )

    @operation("GET", "/books", needs="read")
    async def books(
        self,
        start: Count = 0,
        *,
        limit: int | None = None,
        prefix: str | None = None,
        query: Query = "",
    ) -> list[ListedBook]:
        """The books that have pages, the most recently written first.

        The `query` is looked for in the names of circles and windows.
        """
        chosen = self._prefix(prefix) or "", checks.instance("the query", query, str)
        page = checks.count("start", start), checks.limit(limit)
        return await self._runtime.scanner.read(listed_books, *chosen, *page)

    @operation("DELETE", "/books", needs="administer")
    async def delete_book(self, circle: str) -> bool:
        """Erase all the pages of a circle. Returns False if it has none."""
        async with self._runtime.eraser.erasing():
            return await self._writer.commit(books.delete, self._name("a circle", circle))

    @operation("POST", "/prune", needs="administer")
    async def prune(self, *, idle_for: Annotated[float, Meta(ge=0)] | datetime.timedelta) -> int:
        """Delete the windows that have been idle for so long and have nothing waiting."""
        seconds, count = checks.seconds("idle_for", idle_for), 0
        idle = await in_pages(lambda *page: self._reader.read(windows.prunable, seconds, *page))
        async with self._runtime.eraser.erasing():
            for first in range(0, len(idle), _PRUNED_AT_ONCE):
                some = idle[first : first + _PRUNED_AT_ONCE]
                count += await self._writer.commit_alone(
                    functools.partial(windows.prune, wins=some, idle_for=seconds)
                )
        return count

    @operation("POST", "/people/link", needs="administer")
    async def link(self, account: Person, person: Person) -> None:
        """Make one person of two ids. `link(account, account)` parts them again.

        The private windows and the book that the `account` has now become the `person`'s, for good.
        While they are linked, a window that is given the account is the person's. `forget` and
        `export_person` of the person cover the account too, and refuse the account alone.
        """
        await self._writer.commit_alone(people.link, _person(account), _person(person))

    @operation("POST", "/people/forget", needs="administer")
    async def forget(self, person: Person) -> Forgotten:
        """Delete a person's private windows, and erase their words and what was made from them.

        Others' words stay, and their windows go on. If a crash or a stop interrupts this, the next
        start finishes it.
        """
        eraser = self._runtime.eraser
        async with eraser.erasing():
            keys = await self._writer.commit(people.forget, _person(person))
        destroyed: Any = sum(map(eraser.destroyed, keys), collections.Counter[str]())
        return Forgotten(person=person, **destroyed)

    @operation("GET", "/people/export", needs="read")
    async def export_person(self, person: Person) -> dict[str, Any]:
        """All that is a person's, as plain JSON.

        `windows` are their private ones, each as `Window.export` gives it. `elsewhere` has what
        they said and were answered in other windows, and `pages` has their book and their lines.
        `files` and `state` have their files, and the values that were set with their `person`.
        """
        from wryme_actors.handles import person_exports  # Few programs need it.

        return await person_exports.export(self._runtime, _person(person))

    @operation("POST", "/rehearse", needs="administer")
    async def rehearse(
        self,
        station: Station | str | dict[str, Any],
        *,
        prefix: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        limit: Count = 100,
        judge: Station | str | dict[str, Any] | None = None,
        baseline: Station | str | dict[str, Any] | bool = False,
        rating: Literal[1, -1] | None = None,
        failed: bool = False,
        answered_by: str | None = None,
        seed: int = 0,
        keep: str | None = None,
        kept: str | None = None,
        shops: Iterable[Shop] = (),
        max_tokens: Count | None = None,
        max_cost: Annotated[float, Meta(ge=0)] | None = None,
        pause_after: Annotated[float, Meta(ge=0)] | None = None,
        reuse: bool = False,
        window: str | None = None,
        window_prompt: str | None = None,
    ) -> "Report":
        """Ask a candidate a sample of stored turns again. No tool runs, and no window changes.

        With `baseline=True`, the station that answered each turn is asked too, to tell a change
        from noise. A rehearsal that was interrupted, capped or paused goes on at the same call.
        With `pause_after=0` it asks nothing, and gives its `estimate`.
        """
        given = {name: value for name, value in locals().items() if name != "self"}
        from wryme_actors.rehearsal import run  # Few programs need it.

        return await run.rehearse(self._runtime, run.Plan(**given))

    @operation("GET", "/usage", needs="read")
    async def usage(
        self,
        *,
        window: str | None = None,
        day: datetime.date | None = None,
        since: datetime.date | None = None,
        prefix: str | None = None,
        by: Iterable[str] = ("window", "day"),
        separator: str = "/",
    ) -> list[DailyUsage]:
        """Tokens and cost, summed `by` any of window, prefix, model and UTC day."""
        if window is not None:
            self._name("a window", window)
        for given in (day, since):
            if given is not None and type(given) is not datetime.date:  # not even a datetime
                raise Refused(f"day must be a date, not {type(given).__name__}")
        groups = {by} if isinstance(by, str) else set(by)
        if not (groups <= set(usage.GROUPS) and checks.instance("separator", separator, str)):
            raise Refused(f"usage is grouped by any of {', '.join(usage.GROUPS)}, at a separator")
        days = (first, day or datetime.date.max) if (first := day or since) else None
        chosen = window, self._prefix(prefix), days, groups
        return await self._runtime.scanner.read(
            lambda tx: usage.grouped(usage.summed(tx, *chosen), groups, separator)
        )

    @contextlib.asynccontextmanager
    async def watch(self) -> AsyncIterator[Events]:
        """All windows' live events, for as long as the `async with` block lasts."""
        with self._runtime.watchers.watch(None) as events:
            yield events

    def feed(self, name: str, *, prefix: str | None = None) -> Feed:
        """Every ended turn, in order, until it is acknowledged. Each name has its own place."""
        return Feed(self._name("a feed", name), self._runtime, self._prefix(prefix))

    def approval_feed(self, name: str, *, prefix: str | None = None) -> ApprovalFeed:
        """Every call that waits for a person, until it is acknowledged or decided."""
        return ApprovalFeed(self._name("a feed", name), self._prefix(prefix), self._runtime)

    def _name(self, whose: str, name: str) -> str:
        return checks.text(f"{whose}'s name", name, self.limits.message_bytes)

    def _prefix(self, prefix: str | None) -> str | None:
        return None if prefix is None else checks.text("prefix", prefix, self.limits.message_bytes)


class Supervisor(Windows):
    """All the windows of a store, and what belongs to the process that runs them."""

    @property
    def draining(self) -> bool:
        """Whether `drain` has begun."""
        return self._runtime.drain.begun

    @property
    def tools(self) -> dict[str, tuple[str, ...]]:
        """The name of each tool and each named set, with the names of the tools that it means."""
        return self._runtime.tool_sets.names()

    async def configure(
        self,
        *,
        shops: Iterable[Shop] | None = None,
        stations: Iterable[Station] | None = None,
        tools: Iterable[Tools] | Mapping[str, Tools] | None = None,
        limits: Limits | None = None,
    ) -> None:
        """Replace what is given. A running turn keeps the shops, stations and tools that it has.

        If anything is wrong, this raises `ConfigError` and changes nothing. A tool set that is
        given again stays open. A limit that cannot change without a restart is logged, and stays.
        """
        runtime = self._runtime
        async with runtime.configuring, contextlib.AsyncExitStack() as stack:
            wanted = self.limits if limits is None else checks.instance("limits", limits, Limits)
            roster = runtime.setup.propose(shops, stations, wanted)
            await runtime.scanner.read(windows.check_caps, roster)
            if tools is not None:
                await stack.enter_async_context(runtime.tool_sets.replacing(tools))
            with trio.CancelScope(shield=True):
                await self._writer.commit(nodes.offer, list(roster.stations))
                for name in live_limits.adopt(self.limits, wanted):
                    log.warning(
                        "Limits.%s stays %s until a restart", name, getattr(self.limits, name)
                    )
                await runtime.setup.adopt(roster)
                if limits is not None:  # A turn may be waiting for a budget that has now grown.
                    runtime.bus.notify_all()

    async def drain(self) -> None:
        """Begin no more turns, requests or calls, and wait for the calls that are running.

        Leaving the supervisor's block does this too. Input is still stored, for the next start.
        """
        await self._runtime.drain.run(self.limits.drain)

    def state(self, name: str) -> State:
        """Small JSON values that the application keeps in the store."""
        return State(name, self._runtime)

    async def claim(self, name: str) -> bool:
        """Take a name that only one node can hold, and return whether this node holds it.

        A node keeps the name until it stops or is declared dead.
        """
        return await self._writer.commit(nodes.claim, self._name("a claim", name))

    async def longest_wait(self) -> float:
        """The seconds for which the oldest input that is due has waited to enter a turn."""
        return await self._reader.read(queued.longest_wait)

    async def rating_counts(self) -> dict[int, int]:
        """How many turns have each score, which is 1 or -1."""
        return await self._runtime.scanner.read(ratings.counts)

    def keep_secret(self, secret: str) -> None:
        """Hide a credential from errors, tools' results and commands' environments."""
        self._runtime.setup.roster.secrets.keep([checks.instance("the secret", secret, str)])

    def observe(self, observer: Observer) -> None:
        """Tell the observer of this node's attempts, calls, turns and commits from now on."""
        self._writer.observers.append(checks.instance("the observer", observer, Observer))

    async def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy a SQLite store to a new file, while work goes on."""
        await trio.to_thread.run_sync(self._runtime.database.backup, Path(path))

    async def check(self) -> None:
        """Read all of a SQLite store, and raise `StoreError` if it is damaged."""
        await self._runtime.scanner.read(lambda tx: tx.database.check())

    def statistics(self) -> Statistics:
        """What this supervisor is doing just now."""
        lines = [shop.line.statistics() for shop in self._runtime.setup.router.shops.values()]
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
