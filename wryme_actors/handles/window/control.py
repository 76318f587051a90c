"""Starting and stopping a window's turns, and deciding about the calls that wait."""

from wryme_actors.handles import cancelling, checks
from wryme_actors.handles.turn import Turn
from wryme_actors.handles.window.base import Base
from wryme_actors.history.events import ApprovalNeeded
from wryme_actors.store import approvals, items, turns
from wryme_actors.store.approvals import Verdict


class Control(Base):
    async def cancel(self) -> None:
        """Cancel the running turn, if there is one, and return when it has ended.

        While the store takes no writes, this returns when the turn's stream and tools have stopped.
        Its end is stored once there is room.
        """
        await cancelling.cancel(
            self._runtime, self._win, lambda: self._commit_for_turn(items.cancel), self.turn
        )

    async def idle(self) -> None:
        """Return when no turn is running and nothing that would start one is due."""
        await self._runtime.bus.until(
            self._win, lambda: self._reader.read_on(self._win, turns.idle)
        )
        await self._writer.announced(self._win)

    async def retry(self) -> Turn | None:
        """Answer what the last turn left if it failed, or revive a broken window."""
        return await self._commit_for_turn(turns.retry)

    async def pause(self) -> None:
        """Begin no turn until `resume`. Input is stored and waits, and a running turn finishes."""
        await self._writer.commit_on(self._win, items.pause, True)

    async def resume(self) -> None:
        await self._writer.commit_on(self._win, items.pause, False)

    async def approvals(self) -> list[ApprovalNeeded]:
        """The calls that wait for `approve`, `deny` or `resolve`, those of delegates included."""
        return await self._reader.read_on(self._win, approvals.undecided)

    async def approve(self, call_id: str, *, by: str | None = None) -> None:
        """The call's result records `by` whom."""
        await self._decide(call_id, Verdict("approved", "", checks.person("by", by)))

    async def deny(self, call_id: str, reason: str = "", *, by: str | None = None) -> None:
        """The call is not run, and the model is told so, with the reason."""
        said = self._words("the reason", reason, may_be_blank=True)
        await self._decide(call_id, Verdict("denied", said, checks.person("by", by)))

    async def resolve(
        self, call_id: str, text: str, *, ok: bool = True, by: str | None = None
    ) -> None:
        """Give an external call its result."""
        said, by = self._words("the result", text, may_be_blank=True), checks.person("by", by)
        await self._decide(call_id, Verdict("resolved" if ok else "failed", said, by))

    async def _decide(self, call_id: str, verdict: Verdict) -> None:
        checks.instance("the call's id", call_id, str)
        await self._writer.commit_on(self._win, approvals.decide, call_id, verdict)
