"""Stored work in one lane for each chat, so that a chat that is stuck holds up no other.

A lane's jobs are done in order, and each is tried until it succeeds. A job is deleted only when it
is done, so after a crash the first job of a lane may be done again, and no other.

Jobs are added together with the cursor of the source that they came from. The state has no
transactions, so the jobs are written first, under rising numbers, and then one value holds both the
cursor and the next number. A job at or past that number was never added. It is dropped, and the
source gives it again.
"""

import collections
import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import attrs
import trio

from wryme_actors.daemon.channels.network import Json
from wryme_actors.daemon.channels.tenure import Tenure

_HEAD = "head"


@attrs.frozen
class Job:
    number: int
    chat: str
    body: Json


@attrs.define
class _Lane:
    jobs: collections.deque[Job] = attrs.Factory(collections.deque)
    hurried: trio.Event = attrs.Factory(trio.Event)
    emptied: trio.Event = attrs.Factory(trio.Event)

    async def pause(self, seconds: float) -> None:
        with trio.move_on_after(seconds):
            await self.hurried.wait()
            self.hurried = trio.Event()


class Lanes:
    """`doing` names the work in the log, before a chat's id."""

    def __init__(
        self,
        tenure: Tenure,
        name: str,
        doing: str,
        work: Callable[[Job], Awaitable[None]],
        nursery: trio.Nursery,
    ) -> None:
        self.cursor: Any = None
        self._tenure = tenure
        self._state = tenure.state(name)
        self._doing = doing
        self._work = work
        self._nursery = nursery
        self._next = 0
        self._lanes: dict[str, _Lane] = {}
        self._adding = trio.Lock()

    def __contains__(self, chat: str) -> bool:
        return chat in self._lanes

    def __len__(self) -> int:
        return sum(len(lane.jobs) for lane in self._lanes.values())

    async def resume(self) -> None:
        stored = await self._state.items()
        self._next, self.cursor = stored.pop(_HEAD, (0, None))
        for number in sorted(map(int, stored)):
            if number < self._next:
                self._start(Job(number, *stored[str(number)]))
            else:
                await self._state.delete(str(number))

    async def add(self, bodies: Sequence[tuple[str, Json]], cursor: Any = ...) -> None:
        """Store jobs, each given with its chat. If there is a cursor, it moves with them."""

        async def write() -> None:
            async with self._adding:
                jobs = [Job(number, *one) for number, one in enumerate(bodies, self._next)]
                for job in jobs:
                    await self._write(job)
                head = self._next + len(jobs), self.cursor if cursor is ... else cursor
                await self._state.set(_HEAD, head)
                self._next, self.cursor = head
                for job in jobs:
                    self._start(job)

        await self._tenure.store(write)

    async def save(self, job: Job) -> None:
        """Store the progress that is noted in a job's body."""
        await self._tenure.store(lambda: self._write(job))

    def hurry(self, chat: str | None = None) -> None:
        """End the backoff of one lane, or of all, since what stopped it may have passed."""
        for name, lane in self._lanes.items():
            if chat in (None, name):
                lane.hurried.set()

    async def emptied(self, chat: str) -> None:
        if lane := self._lanes.get(chat):
            await lane.emptied.wait()

    async def _write(self, job: Job) -> None:
        await self._state.set(str(job.number), [job.chat, job.body])

    def _start(self, job: Job) -> None:
        if job.chat not in self._lanes:
            self._lanes[job.chat] = _Lane()
            self._nursery.start_soon(self._run, job.chat)
        self._lanes[job.chat].jobs.append(job)

    async def _run(self, chat: str) -> None:
        lane = self._lanes[chat]
        while lane.jobs:
            job = lane.jobs[0]
            attempt = functools.partial(self._work, job)
            await self._tenure.keep_trying(f"{self._doing} {chat}", attempt, lane.pause)
            await self._tenure.store(functools.partial(self._state.delete, str(job.number)))
            lane.jobs.popleft()
        del self._lanes[chat]
        lane.emptied.set()
