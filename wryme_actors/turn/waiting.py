"""What a turn waits for: a budget, and for its calls an approval, a result or a delegate.

While a turn only waits, it does not count toward the limit on running turns, and no stop waits for
it. All that it needs in order to go on is in the store.
"""

import collections
import contextlib
import math
from collections.abc import Iterator

import trio
from msgspec import Struct, field

from wryme_actors.bus.signals import Bus
from wryme_actors.history.entries import Call
from wryme_actors.store.turns import approvals
from wryme_actors.store.turns.approvals import Verdict
from wryme_actors.store.turns.turns import Briefing
from wryme_actors.turn.drain import Drain
from wryme_actors.turn.journal import Journal
from wryme_actors.turn.places import Place

_LONGEST_SLEEP = 600.0  # What is waited for goes by the wall clock, which may jump.


class Waiting(Struct, eq=False):
    _journal: Journal
    _bus: Bus
    _place: Place
    _drain: Drain
    # For each unfinished call, this counts the things that it is waiting for.
    _waits: collections.Counter[Call] = field(default_factory=collections.Counter)

    async def for_briefing(self, given: Briefing | None) -> Briefing:
        """What the next request needs. A spent budget is waited out, until it renews or grows."""
        await self._drain.hold()
        briefing = given or await self._journal.brief()
        while briefing.parked_for:
            self._place.leave()
            change = self._bus.next_change(self._journal.row.id)
            if (briefing := await self._journal.brief(parked=True)).parked_for:
                with trio.move_on_after(min(briefing.parked_for, _LONGEST_SLEEP)):
                    await change.happened.wait()
        return briefing

    async def if_stopping(self, call: Call, decided_by: str | None) -> None:
        """During a drain a call does not begin. It is left in the store, for the next start."""
        if self._drain.begun:
            await self._journal.commit(approvals.put_off, call, decided_by)
            with self.during(call):
                await self._drain.hold()

    def begin(self, call: Call) -> None:
        self._waits[call] = 0
        self._settle()

    def finish(self, call: Call) -> None:
        self._waits.pop(call, None)
        self._settle()

    @contextlib.contextmanager
    def during(self, call: Call) -> Iterator[None]:
        self._waits[call] += 1
        self._settle()
        try:
            yield
        finally:
            self._waits[call] -= 1
            self._settle()

    async def for_verdict(self, call: Call) -> Verdict:
        """The call counts as at work while it claims, since it may then have to run."""
        while True:
            change = self._bus.next_change(self._journal.row.id)
            verdict = await self._journal.commit(approvals.claim, call.id)
            if isinstance(verdict, Verdict):
                return verdict
            seconds = verdict if verdict == math.inf else min(verdict, _LONGEST_SLEEP)
            with self.during(call), trio.move_on_after(seconds):
                await change.happened.wait()

    def _settle(self) -> None:
        if busy := not all(self._waits.values()):
            self._place.take()
        else:
            self._place.leave()
        self._drain.note(self, busy=busy)
