"""Jobs: work that may outlive the turn that started it.

This actor owns a task for each job. Those tasks wait on the writer, and the loop waits on nothing
but its mailbox. A job has a row in the store from the moment that the model may hear of it, and the
row ends as one delivery: the job's result, or, after a stop or a crash, the news that it was lost
(`store/windows/nodes.py`).
"""

import contextlib
import functools
from collections.abc import Callable

import trio
from msgspec import Struct, field

from wryme_actors.actors.mailbox import take_all
from wryme_actors.actors.writer import Writer
from wryme_actors.errors import Refused, Stopped, ToolError, WindowGone
from wryme_actors.history.text import clip, mint_id
from wryme_actors.hooks import HookContext
from wryme_actors.store.engine.patience import until_available
from wryme_actors.store.engine.signals import Deleted, JobStopped, Signal
from wryme_actors.store.queue import jobs
from wryme_actors.store.windows import windows
from wryme_actors.tools.context import Host, Work
from wryme_actors.tools.results import outcome, presentable, timed_out
from wryme_actors.tools.run import processes

_LONGEST_TITLE = 256


class Start(Struct, eq=False):
    """Run some work. Work that is to be a job `from_the_start` waits until it has its row.

    The sender keeps this, to learn how the work ended and to say whether it has become a job.
    """

    win: int
    id: str
    work: Work
    from_the_start: bool
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    result: tuple[str, bool] = ("The supervisor stopped.", False)
    ended: trio.Event = field(default_factory=trio.Event)
    is_job: bool = False  # The model hears of a job's result in a delivery.
    decided: trio.Event = field(
        default_factory=trio.Event
    )  # From now on, `is_job` does not change.


class Stop(Struct, frozen=True):
    """Stop one job, or all of one window's, or all that there are."""

    win: int | None = None
    id: str | None = None


class Jobs:
    def __init__(
        self, nursery: trio.Nursery, writer: Writer, identity: str, host: Callable[["Jobs"], Host]
    ) -> None:
        self.host = host(self)  # Jobs run on it, and tools start jobs through it.
        self._nursery = nursery
        self._writer = writer
        self._identity = identity
        self._send, self._mailbox = trio.open_memory_channel[Start | Stop](self.host.limits.mailbox)
        self._running: dict[int, dict[str, Start]] = {}

    # The loop

    async def run(self) -> None:
        try:
            async for message in self._mailbox:
                self._handle(message)
        finally:
            for left in take_all(self._mailbox):
                if isinstance(left, Start):
                    left.ended.set()
            self._mailbox.close()

    def _handle(self, message: Start | Stop) -> None:
        match message:
            case Start(win, id):
                self._running.setdefault(win, {})[id] = message
                self._nursery.start_soon(self._job, message, name=f"job {id}")
            case Stop(win, id):
                for one in self._running if win is None else [win]:
                    for start in self._running.get(one, {}).values():
                        if id in (None, start.id):
                            start.scope.cancel()

    async def _job(self, start: Start) -> None:
        win, id = start.win, start.id
        try:
            try:
                start.result = await self._work(start)
            finally:
                start.ended.set()
            if not start.decided.is_set():
                await start.decided.wait()
            if start.is_job:
                with contextlib.suppress(WindowGone):
                    result = await self._admitted(win, start.result[0])
                    found = tuple(start.work.findings.sources)
                    await self._writer.commit_until_stored(win, jobs.finish, id, result, found)
        finally:
            del self._running[win][id]
            if not self._running[win]:
                del self._running[win]

    async def _admitted(self, win: int, result: str) -> str:
        """A result is a delivery, so `before_input` sees it. A job must end even if it refuses."""
        if not self.host.hooks.has("before_input"):
            return result
        info = await until_available(lambda: self.host.reader.read_on(win, windows.info))
        try:
            text = await self.host.hooks.filter(
                "before_input", HookContext(info.name, info.data), result
            )
        except Refused as refusal:
            text = f"The job has ended, but its result is withheld: {refusal}"
        return presentable(self.host, text)

    async def _work(self, start: Start) -> tuple[str, bool]:
        work, scope = start.work, start.scope
        timeout = work.timeout or self.host.limits.job_timeout
        with scope:
            if start.from_the_start:
                await start.decided.wait()
                if not start.is_job:
                    return start.result
            scope.relative_deadline = timeout
            await self.host.lease_held()
            return await outcome(self.host, f"job {start.id}", work.run)
        why = timed_out(timeout) if trio.current_time() >= scope.deadline else "It was stopped."
        return presentable(self.host, f"{work.output()}\n{why}".lstrip()), False

    # The handle

    def __len__(self) -> int:
        return sum(map(len, self._running.values()))

    @functools.cached_property
    def mark(self) -> str:
        return processes.mark(self._identity)

    async def start(self, win: int, work: Work, after: float) -> str:
        """The work's result if it comes within `after` seconds, or else word that it is a job."""
        start = Start(win, mint_id(), work, from_the_start=not after)
        try:
            await self._send.send(start)
        except trio.BrokenResourceError:
            raise Stopped("the supervisor has stopped") from None
        try:
            with trio.move_on_after(after):
                await start.ended.wait()
                text, ok = start.result
                if not ok:
                    raise ToolError(text)
                return text
            what = clip(presentable(self.host, work.what), _LONGEST_TITLE)
            await self._writer.commit_until_stored(win, jobs.start, start.id, what)
            start.is_job = True
            return f"This goes on as job {start.id}. Its result will come to your inbox."
        finally:
            start.decided.set()
            if not (start.is_job or start.ended.is_set()):
                self.post(Stop(win, start.id))
                with trio.CancelScope(shield=True):
                    await start.ended.wait()

    def post(self, message: Stop) -> None:
        """This never waits. If the mailbox is full, a task waits for room instead."""
        try:
            self._send.send_nowait(message)
        except trio.WouldBlock:
            self._nursery.start_soon(self._send.send, message)
        except trio.BrokenResourceError:
            pass  # The actor has stopped, and all its jobs with it.

    def hear(self, signal: Signal) -> None:
        match signal:
            case JobStopped(win, id):
                self.post(Stop(win, id))
            case Deleted(win):
                self.post(Stop(win))

    def work(self, win: int, job: str) -> Work | None:
        found = self._running.get(win, {}).get(job)
        return found.work if found else None

    async def ended(self, win: int) -> None:
        for start in list(self._running.get(win, {}).values()):
            await start.ended.wait()
