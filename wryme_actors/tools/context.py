"""What a tool may know and do besides its arguments."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

import attrs

from wryme_actors.config.limits import Limits
from wryme_actors.config.roster import Roster
from wryme_actors.store.database import Tx
from wryme_actors.store.reader import Reader
from wryme_actors.store.row import Row
from wryme_actors.tools.threads import ToolThreads

P = ParamSpec("P")
T = TypeVar("T")


@attrs.frozen
class Work:
    """What may become a job. `run` returns the result, or raises `ToolError` with it."""

    what: str
    run: Callable[[], Awaitable[str]]
    timeout: float | None = None
    output: Callable[[], str] = str  # so far


class Writing(Protocol):
    async def commit(
        self, run: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...

    async def commit_on(
        self,
        win: int,
        run: Callable[Concatenate[Tx, Row, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T: ...


class Background(Protocol):
    @property
    def mark(self) -> str:
        """For the environment of each process that a tool starts."""

    async def start(self, win: int, work: Work, after: float) -> str: ...

    def output(self, win: int, job: str) -> str | None: ...


@attrs.frozen
class Host:
    """The built-in tools' way to the supervisor."""

    limits: Limits
    roster: Roster
    writer: Writing
    reader: Reader
    jobs: Background
    threads: ToolThreads = attrs.Factory(lambda host: ToolThreads(host.limits), takes_self=True)


@attrs.frozen
class ToolContext:
    """Give a tool's parameter this type to learn who calls. The model does not see it."""

    window: str
    turn: int
    call_id: str
    _win: int = attrs.field(repr=False)
    _host: Host = attrs.field(repr=False)
    data: dict[str, Any] = attrs.field(factory=dict, kw_only=True, repr=False, hash=False)
    sender: str | None = attrs.field(default=None, kw_only=True)
    _delegate_to: Callable[..., Awaitable[Any]] | None = attrs.field(
        default=None, kw_only=True, repr=False, eq=False
    )

    @overload
    async def delegate(
        self, task: str, *, station: str | None = None, tools: Iterable[Any] | None = None
    ) -> str: ...
    @overload
    async def delegate(
        self,
        task: str,
        *,
        station: str | None = None,
        tools: Iterable[Any] | None = None,
        into: type[T],
    ) -> T: ...
    async def delegate(
        self,
        task: str,
        *,
        station: str | None = None,
        tools: Iterable[Any] | None = None,
        into: type[T] | None = None,
    ) -> Any:
        """Have a child window do a task, and return its answer, as text or as an `into`.

        It has this window's station, tools and data unless told otherwise, and none of its
        history. If the call is run again after a crash, the same task finds the same child.
        """
        assert self._delegate_to
        return await self._delegate_to(task, station, tools, into)

    async def _commit(
        self, run: Callable[Concatenate[Tx, Row, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run an operation on the calling window, if this node still runs it."""

        def fenced(tx: Tx, row: Row) -> T:
            tx.fence(row)
            return run(tx, row, *args, **kwargs)

        return await self._host.writer.commit_on(self._win, fenced)

    async def _read(
        self, look: Callable[Concatenate[Tx, Row, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._host.reader.read_on(self._win, look, *args, **kwargs)
