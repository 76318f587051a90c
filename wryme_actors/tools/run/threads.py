"""The threads that run plain-function tools, and the line of calls that wait for one.

A thread cannot be killed. One that outlasts its call by `Limits.grace` is abandoned, and it counts
against the limits until it really ends. These rules hold:

- There are at most `Limits.threads` threads, and at most `Limits.window_threads` in one share. A
  window has one share for its calls and another for its jobs, so that jobs which run for hours
  do not hold up its conversation.
- The last quarter of the threads goes only to shares that have none. A few windows whose tools
  hang therefore cannot take them all.
- A call that is past a limit waits, and the shares take turns. It fails if abandoned threads alone
  would keep it out, since those may never end.

Only Trio's own thread touches the state here, so it needs no lock.
"""

import collections
import math
from collections.abc import Callable
from typing import TypeVar

import trio
from msgspec import Struct, field

from wryme_actors.config.limits import Limits
from wryme_actors.errors import ToolError

T = TypeVar("T")


class _Share(Struct, eq=False):
    key: tuple[int, bool]
    threads: int = 0  # including the abandoned ones
    abandoned: int = 0
    waiting: collections.deque["_Claim"] = field(default_factory=collections.deque)


class _Claim(Struct, eq=False):
    """One call's claim to a thread.

    Trio takes it as the call's limiter. That is how we hear of the thread's end, even after the
    call has gone, and of a thread that the system refused to start.
    """

    pool: "ToolThreads"
    key: tuple[int, bool]
    has_thread: bool = False
    abandoned: bool = False
    refusal: str | None = None
    decided: trio.Event = field(default_factory=trio.Event)
    ended: trio.Event = field(default_factory=trio.Event)

    async def acquire_on_behalf_of(self, borrower: object) -> None:
        await self.pool._acquire(self)

    def release_on_behalf_of(self, borrower: object) -> None:
        self.pool._release(self)


class ToolThreads:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._unreserved = limits.threads - math.ceil(limits.threads / 4)
        self._threads = 0
        self._abandoned = 0
        self._shares: dict[tuple[int, bool], _Share] = {}  # those with a thread or a waiting call
        self._line: dict[_Share, None] = {}  # those with a waiting call, in the order of service

    async def run(self, function: Callable[[], T], win: int, *, is_job: bool) -> T:
        """Call `function` in a thread. When cancelled, give it a moment, then abandon it."""

        def in_thread() -> tuple[T]:
            trio.from_thread.check_cancelled()
            return (function(),)  # Trio refuses a bare coroutine, which a decorated function gives

        claim = _Claim(self, (win, is_job))
        try:
            (value,) = await trio.to_thread.run_sync(
                in_thread,
                abandon_on_cancel=True,
                limiter=claim,  # type: ignore[arg-type]  # Trio documents this use
            )
            return value
        finally:
            if claim.has_thread:
                with trio.move_on_after(self._limits.grace, shield=True):
                    await claim.ended.wait()
            if claim.has_thread:
                self._abandon(claim)

    async def _acquire(self, claim: _Claim) -> None:
        share = self._shares.setdefault(claim.key, _Share(claim.key))
        share.waiting.append(claim)
        self._line.setdefault(share)
        self._serve(share)
        try:
            await claim.decided.wait()
        except BaseException:
            if claim.has_thread:
                self._release(claim)
            elif not claim.refusal:
                share.waiting.remove(claim)
                self._serve(share)
            raise
        if claim.refusal:
            raise ToolError(
                "Error: not run. Earlier calls that hung and could not be stopped still hold all"
                f" the threads that this window may use (Limits.{claim.refusal})."
            )

    def _release(self, claim: _Claim) -> None:
        share = self._shares[claim.key]
        share.threads -= 1
        self._threads -= 1
        if claim.abandoned:
            share.abandoned -= 1
            self._abandoned -= 1
        claim.has_thread = False
        claim.ended.set()
        self._serve_line()
        self._serve(share)

    def _abandon(self, claim: _Claim) -> None:
        share = self._shares[claim.key]
        claim.abandoned = True
        share.abandoned += 1
        self._abandoned += 1
        self._serve_line()
        self._serve(share)

    def _serve_line(self) -> None:
        for share in list(self._line):
            if self._abandoned < self._limits.threads <= self._threads:
                break  # no thread is free, and one of them can be expected to end
            self._serve(share)

    def _serve(self, share: _Share) -> None:
        """Admit or refuse those of a share's calls that need not wait, and forget it once idle."""
        while share.waiting:
            refusal = self._limit_reached(share.abandoned, self._abandoned)
            if not refusal and self._limit_reached(share.threads, self._threads):
                return
            claim = share.waiting.popleft()
            claim.refusal = refusal
            claim.decided.set()
            if not refusal:
                claim.has_thread = True
                share.threads += 1
                self._threads += 1
                self._line[share] = self._line.pop(share)  # to the back of the line
        self._line.pop(share, None)
        if not share.threads:
            self._shares.pop(share.key, None)

    def _limit_reached(self, in_share: int, in_all: int) -> str | None:
        """The name of the limit that forbids one more thread beside these, if one does."""
        if in_share >= self._limits.window_threads:
            return "window_threads"
        if in_all >= (self._unreserved if in_share else self._limits.threads):
            return "threads"
        return None
