"""Jobs: work that may outlive the turn that started it.

This actor owns a task for each, and waits on the writer. A job has a row in the store from the
moment that the model may hear of it, and the row ends as one delivery: the job's result, or, after
a stop or a crash, the news that it was lost (`store/nodes.py`).
"""

import contextlib
import functools
import math

import attrs
import trio

from wryme_actors.actors.writer import Writer
from wryme_actors.config.limits import Limits
from wryme_actors.config.roster import Roster
from wryme_actors.errors import ToolError, WindowGone
from wryme_actors.history.text import clip, mint_id
from wryme_actors.store import jobs
from wryme_actors.store.signals import Deleted, JobStopped, Signal
from wryme_actors.tools import processes
from wryme_actors.tools.context import Host, Work
from wryme_actors.tools.results import outcome, presentable, timed_out

_LONGEST_TITLE = 256


@attrs.define(eq=False)
class _Task:
    work: Work
    id: str = attrs.Factory(mint_id)
    scope: trio.CancelScope = attrs.Factory(trio.CancelScope)
    result: tuple[str, bool] = ("The supervisor stopped.", False)
    ended: trio.Event = attrs.Factory(trio.Event)
    # Whether the result goes out as a delivery is open until the starting call has returned.
    is_job: bool = False
    settled: trio.Event = attrs.Factory(trio.Event)


class Jobs:
    def __init__(
        self, nursery: trio.Nursery, writer: Writer, limits: Limits, roster: Roster
    ) -> None:
        self.host = Host(limits, roster, writer, self)
        self._nursery = nursery
        self._writer = writer
        self._tasks: dict[int, dict[str, _Task]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._tasks.values()))

    @functools.cached_property
    def mark(self) -> str:
        return processes.mark(self._writer.database.identity)

    async def start(self, win: int, work: Work, after: float) -> str:
        """The work's result if it comes within `after` seconds, or else word that it is a job."""
        task = _Task(work)
        if not after:
            await self._promote(win, task)
        self._tasks.setdefault(win, {})[task.id] = task
        self._nursery.start_soon(self._run, win, task, name=f"job {task.id}")
        try:
            if not task.is_job:
                with trio.move_on_after(after):
                    await task.ended.wait()
                    text, ok = task.result
                    if not ok:
                        raise ToolError(text)
                    return text
                await self._promote(win, task)
            return f"This goes on as job {task.id}. Its result will come to your inbox."
        finally:
            task.settled.set()
            if not task.is_job:
                task.scope.cancel()
                with trio.CancelScope(shield=True):
                    await task.ended.wait()

    def output(self, win: int, job: str) -> str | None:
        task = self._tasks.get(win, {}).get(job)
        return task.work.output() if task else None

    def hear(self, signal: Signal) -> None:
        if isinstance(signal, JobStopped | Deleted):
            for id, task in self._tasks.get(signal.win, {}).items():
                if isinstance(signal, Deleted) or signal.job == id:
                    task.scope.cancel()

    def drop_all(self) -> None:
        for tasks in self._tasks.values():
            for task in tasks.values():
                task.scope.cancel()

    async def ended(self, win: int) -> None:
        for task in list(self._tasks.get(win, {}).values()):
            await task.ended.wait()

    async def _promote(self, win: int, task: _Task) -> None:
        what = clip(presentable(self.host, task.work.what), _LONGEST_TITLE)
        await self._writer.insist(win, jobs.start, task.id, what)
        task.is_job = True

    async def _run(self, win: int, task: _Task) -> None:
        work = task.work
        timeout = work.timeout or self.host.limits.job_timeout
        try:
            try:
                with task.scope:
                    task.scope.relative_deadline = timeout
                    await self._writer.lease.held()
                    task.result = await outcome(self.host, f"job {task.id}", work.run, math.inf)
                if task.scope.cancelled_caught:
                    late = trio.current_time() >= task.scope.deadline
                    why = timed_out(timeout) if late else "It was stopped."
                    task.result = presentable(self.host, f"{work.output()}\n{why}".lstrip()), False
            finally:
                task.ended.set()
            if not task.is_job:
                await task.settled.wait()
            if task.is_job:
                with contextlib.suppress(WindowGone):
                    await self._writer.insist(win, jobs.finish, task.id, task.result[0])
        finally:
            del self._tasks[win][task.id]
            if not self._tasks[win]:
                del self._tasks[win]
