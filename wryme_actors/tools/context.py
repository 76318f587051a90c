"""What a tool may know and do besides its arguments.

The built-in tool sets use nothing but the public part of `ToolContext`.
"""

import base64
import datetime
import mimetypes
import os
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

import attrs
import trio
from msgspec import Struct, field

from wryme_actors import checks
from wryme_actors.config.limits import Limits
from wryme_actors.config.secrets import SHORTEST_IN_CONTENT, Secrets
from wryme_actors.errors import Refused
from wryme_actors.history import attachments
from wryme_actors.history.entries import Delivery, Entry, Result
from wryme_actors.history.sources import Source, Sources, inherited, relayed
from wryme_actors.history.text import storable
from wryme_actors.hooks import HookChain
from wryme_actors.memory.hits import Searching
from wryme_actors.replies import Citation, SentFile
from wryme_actors.store.cause import Caller
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.folders import ledger
from wryme_actors.store.folders.upkeep import on_disk
from wryme_actors.store.queue import items, jobs, queued
from wryme_actors.store.queue.jobs import Job
from wryme_actors.store.queue.queued import Pending
from wryme_actors.store.reader import Reader
from wryme_actors.store.row import Row
from wryme_actors.store.windows import windows
from wryme_actors.timers import When
from wryme_actors.tools import context_folder
from wryme_actors.tools.context_book import ToolBook
from wryme_actors.tools.context_folder import Places, ToolFolder
from wryme_actors.tools.context_past import ToolPast
from wryme_actors.tools.run import processes
from wryme_actors.tools.run.returned import words_and_attachments
from wryme_actors.tools.run.threads import ToolThreads

P = ParamSpec("P")
T = TypeVar("T")

# A reminder has this sender, so that no tool touches the application's timers.
_REMINDER = "remind"
_SHORT = 60.0  # seconds; a reminder that is due sooner counts toward `Limits.chain`


class Findings(Struct, frozen=True, eq=False):
    """What a call has drawn on so far. It is stored with the call's result, and with its job's."""

    sources: list[Source] = field(default_factory=list)
    citations: list[Citation] = field(default_factory=list)
    sent: list[SentFile] = field(default_factory=list)
    returned: trio.Event = field(
        default_factory=trio.Event
    )  # The call has its result; a job may go on.


class Work(Struct, frozen=True, eq=False):
    """What may become a job. `run` returns the result, or raises `ToolError` with it."""

    what: str
    run: Callable[[], Awaitable[str]]
    timeout: float | None = None
    output: Callable[[], str] = str  # so far
    findings: Findings = field(default_factory=Findings)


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

    def work(self, win: int, job: str) -> Work | None: ...


@attrs.frozen(eq=False)
class Host:
    """The part of the supervisor that calls and jobs run on."""

    limits: Limits
    secrets: Secrets
    hooks: HookChain
    writer: Writing
    reader: Reader
    lease_held: Callable[[], Awaitable[None]]  # It waits until this node may cause effects.
    searcher: Searching
    places: Places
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

    _in_view: Callable[[], Iterable[Entry]] = attrs.field(default=tuple, kw_only=True, repr=False)
    _findings: Findings = attrs.field(factory=Findings, kw_only=True, repr=False, eq=False)

    @property
    def limits(self) -> Limits:
        """The supervisor's limits."""
        return self._host.limits

    @property
    def book(self) -> ToolBook:
        """The book of the window's circle."""
        return ToolBook(self._commit, self._read, self.draw_on)

    @property
    def past(self) -> ToolPast:
        """All that was said in this window, and in its person's other private ones."""
        return ToolPast(self._host.searcher, self._read, self.zone, self.draw_on, self._in_view)

    @property
    def places(self) -> Places:
        """What the supervisor and its tools have on disk, for a tool that sandboxes a program."""
        return self._host.places

    async def folder(self, root: str | os.PathLike[str] | None = None) -> ToolFolder:
        """The folder of the window's circle or person, or else its own, under `root`.

        By default it is the one that `tools.files` uses, if the supervisor has those tools.
        """
        root = root or self.places.root or self.places.spare_root
        return await context_folder.of_window(self._as_caller(), await _resolved(root))

    async def folder_at(self, path: str | os.PathLike[str]) -> ToolFolder:
        """A folder of the application's. Its files carry marks, but are never forgotten."""
        return await context_folder.of_application(self._as_caller(), await _resolved(path))

    def _as_caller(self) -> context_folder.Caller:
        host = self._host
        return context_folder.Caller(
            *(self._win, host.limits, host.places, host.reader.read, host.writer.commit),
            *(self.sources, self.draw_on),
        )

    def cite(self, url: str, title: str = "") -> None:
        """Name something that the result rests on. It will be among `Reply.citations`."""
        most = self.limits.note_chars
        url, title = (
            self.redact(checks.words("a citation", one, most, may_be_blank=True))
            for one in (url, title)
        )
        self._findings.citations.append(Citation(url, title))

    async def send_file(self, name: str, data: bytes, media_type: str | None = None) -> None:
        """Send a file to the person, among `Reply.files`. By default its name gives its type."""
        if (await self._read(windows.info)).parent is not None:
            raise Refused("a delegate cannot send files; name the file in your answer instead")
        if self._findings.returned.is_set():
            raise Refused("a job cannot send files, since it outlives its turn")
        name = self.redact(storable(checks.instance("a file's name", name, str)))
        earlier = [entry for entry in self._in_view() if entry.turn == self.turn]
        earlier.append(Result(self.call_id, "", "", sent=tuple(self._findings.sent)))
        size = len(checks.instance("a file's data", data, bytes))
        attachments.check_sent_size(size + attachments.sent_size(earlier), self.limits.sent_bytes)
        data = self.redact(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        guessed, packed = mimetypes.guess_type(f"/{name}")
        media_type = media_type or (not packed and guessed) or "application/octet-stream"
        url = f"data:{media_type};base64,{base64.b64encode(data).decode()}"
        try:
            self._findings.sent.append(SentFile(name, media_type, url))
        except ValueError as error:
            raise Refused(str(error)) from None

    def redact(self, text: str) -> str:
        """Hide the shops' keys, as is done to every result."""
        return self._host.secrets.redact(text, SHORTEST_IN_CONTENT)

    def environment(self) -> dict[str, str]:
        """The variables for a process that this call starts.

        They hold no shop's key, and have a mark by which the process is ended after a crash.
        """
        secrets = self._host.secrets
        # A placeholder key such as "lm-studio" is also the name of a folder on the PATH.
        kept = {
            name: value
            for name, value in os.environ.items()
            if name == "PATH" or (value.strip() not in secrets and value == self.redact(value))
        }
        return kept | {processes.VARIABLE: f"{self._host.jobs.mark} {self.call_id}"}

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
        if not self._delegate_to:
            raise Refused("only a call can delegate")
        return await self._delegate_to(task, station, tools, into)

    async def start_job(
        self,
        what: str,
        run: Callable[[], Awaitable[object]],
        *,
        after: float = 0,
        timeout: float | None = None,
        output: Callable[[], str] = str,
    ) -> str:
        """Return what `run()` gives within `after` seconds, or else word that it is now a job.

        A job's result comes as a delivery. `output()` is what it has to show so far.
        """
        for name, seconds in (("after", after), ("timeout", timeout or 0)):
            if not (isinstance(seconds, int | float) and seconds >= 0):
                raise Refused(f"{name} must be a number of seconds, 0 or more, not {seconds!r}")

        async def result() -> str:
            text, attached = words_and_attachments(await run())
            return text + "\n[Left out: a job's result holds only text.]" * bool(attached)

        def so_far() -> str:
            try:
                return str(output())
            except Exception as error:  # The jobs' actor calls this, and must outlive it.
                return f"[Its output cannot be shown: {type(error).__name__}.]"

        work = Work(what, result, timeout, so_far, self._findings)
        return await self._host.jobs.start(self._win, work, after)

    async def jobs(self) -> list[Job]:
        """The window's running jobs, on any node."""
        self.draw_on(await self._read(jobs.sources) + await self._read(ledger.marks_at_work))
        return await self._read(jobs.running)

    def job_output(self, id: str) -> str | None:
        """A job's output so far. Returns None if it is not running on this node."""
        if not (work := self._host.jobs.work(self._win, id)):
            return None
        self.draw_on(work.findings.sources)
        return work.output()

    async def stop_job(self, id: str) -> None:
        """Stop a job. Its result still comes as a delivery."""
        await self._commit(jobs.stop, id)

    async def neighbours(self) -> list[str]:
        """The names of the other windows in the circle, as many as a result could hold."""
        found = await self._read(windows.neighbours, self.limits.result_chars // 4)
        self._quote(found.values())
        return [*found]

    def _quote(self, people: Iterable[str | None]) -> None:
        """A private window's name is its person's, so a call that shows it goes with them."""
        self.draw_on(Source("quote", person) for person in people if person)

    async def send_note(self, to: str, text: str) -> bool:
        """Send a note to a neighbour. Returns False if `Limits.chain` keeps it from waking them."""
        host, text = self._host, self._brief("a note", text)
        if (win := await host.reader.read(windows.find, to)) is None:
            raise windows.no_neighbour(to)
        person = (await host.reader.read_on(win, windows.info)).person
        wakes = await host.writer.commit_on(
            win, windows.send_note, self._win, text, await self.sources()
        )
        self._quote([person])
        return wakes

    async def zone(self) -> str | None:
        """The window's time zone, if it has one."""
        return (await self._read(windows.info)).zone

    async def set_reminder(
        self,
        text: str,
        *,
        after: float | datetime.timedelta | None = None,
        at: datetime.datetime | None = None,
        cron: str | None = None,
        zone: str | None = None,
    ) -> int:
        """Set a timer for this window, as `Window.deliver` does, and return its id."""
        if (after, at, cron) == (None, None, None):
            raise Refused("a reminder needs one of after, at and cron")
        when = When.of(after, at, cron, zone or await self.zone())
        return await self._commit(_set_reminder, self._brief("a reminder", text), when)

    async def reminders(self) -> list[Pending]:
        """The timers that tools have set for this window, and for its person's other ones."""
        return [reminder for _, reminder in await self._reminders()]

    def draw_on(self, sources: Iterable[Source]) -> None:
        """Say that the result is made from text with these sources, such as a reminder's."""
        given = tuple(checks.instance("a source", one, Source) for one in sources)
        self._findings.sources.extend(relayed(given))

    async def sources(self) -> tuple[Source, ...]:
        """The sources of what this call makes. Keep them with it, and `draw_on` them to read it."""
        return inherited(await self._read(_made_from), self._findings.sources)

    async def cancel_reminder(self, id: int) -> bool:
        """Cancel a reminder. Returns False if there is no such reminder."""
        for win, reminder in await self._reminders():
            if reminder.id == id:
                await self._host.lease_held()
                return await self._host.writer.commit_on(win, items.cancel_timer, id)
        return False

    async def _reminders(self) -> list[tuple[int, Pending]]:
        timers = await self._read(queued.timers_in_reach)
        return [(win, timer) for win, timer in timers if timer.sender == _REMINDER]

    def _brief(self, what: str, text: str) -> str:
        most = self.limits.note_chars
        if not (isinstance(text, str) and 0 < len(text.strip()) <= most):
            raise Refused(f"{what} is text of 1 to {most} characters (Limits.note_chars)")
        return storable(text)

    async def _commit(
        self, run: Callable[Concatenate[Tx, Row, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run an operation on the calling window, if this node still runs it."""
        found = tuple(self._findings.sources)

        def fenced(tx: Tx, row: Row) -> T:
            tx.fence(row)
            row.draw_on(found)  # Whatever this makes may be made from what the call has found.
            return run(tx, row, *args, **kwargs)

        return await self._host.writer.commit_on(self._win, fenced)

    async def _read(
        self, look: Callable[Concatenate[Tx, Row, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._host.reader.read_on(self._win, look, *args, **kwargs)


async def _resolved(path: str | os.PathLike[str]) -> Path:
    return await on_disk(Path(path).resolve)


def _made_from(tx: Tx, row: Row) -> Sources:
    return row.made_from


def _set_reminder(tx: Tx, row: Row, text: str, when: When) -> int:
    short = when.cron is None and when.first(tx.now) < tx.now + _SHORT
    hops = row.hops + 1 if short else 0
    reminder = Delivery(text, "timer", _REMINDER, sources=row.made_from)
    caller = Caller(holder=row.cause.holder)
    return items.deliver(tx, row, reminder, None, True, when, hops, caller=caller)
