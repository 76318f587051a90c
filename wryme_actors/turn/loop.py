"""One turn: the tool loop, which is the same for every protocol."""

import math
from collections.abc import Callable

import trio
from msgspec import Struct

from wryme_actors.errors import ConfigError, Refused
from wryme_actors.history.entries import Result, Step
from wryme_actors.history.text import storable
from wryme_actors.replies import Status
from wryme_actors.store.turns.turns import Briefing, Ending
from wryme_actors.turn import slips
from wryme_actors.turn.calls.invocation import UNKNOWN
from wryme_actors.turn.calls.runner import Calls
from wryme_actors.turn.guard import Guard
from wryme_actors.turn.journal import Journal
from wryme_actors.turn.model import Model
from wryme_actors.turn.rounds import Rounds
from wryme_actors.turn.waiting import Waiting
from wryme_actors.wire.faults import Fault

_NO_MORE = "Not run: no more tools can be used in this turn."
_WENT_ON = "the model went on calling tools after its last round"
_CANCELLED = "Cancelled: the turn was stopped before this call finished."


async def run(
    journal: Journal,
    make_loop: Callable[[], "Loop"],
    briefing: Briefing | None,
    scope: trio.CancelScope,
    redact: Callable[[str], str],
) -> None:
    """Run the turn to its one end. Cancelling `scope` ends it; a stop leaves it to be resumed."""
    try:
        with scope:
            await trio.lowlevel.checkpoint_if_cancelled()
            await make_loop().run(briefing)
            return
    except (Fault, ConfigError, Refused) as error:  # A hook may refuse.
        journal.close_calls(UNKNOWN)
        passing = isinstance(error, Fault) and error.passing
        why = storable(redact(str(error)))
        journal.notice(f"the turn failed: {why}", outage=passing)
        await journal.end(Ending(Status.FAILED, error=why, passing=passing))
        return
    finally:
        if trio.current_effective_deadline() == -math.inf:  # The window is being stopped.
            await journal.save_for_resuming()
    journal.mark_cancelled()
    journal.close_calls(_CANCELLED)
    await journal.end(Ending(Status.CANCELLED, journal.last_words()))


class Loop(Struct, frozen=True, eq=False):
    """Ask the model, run its calls, and ask again, until it answers without calling anything."""

    _journal: Journal
    _waiting: Waiting
    _guard: Guard
    _model: Model
    _calls: Calls
    _rounds: Rounds

    async def run(self, briefing: Briefing | None) -> None:
        """A new turn comes with its first briefing, and one that resumes comes with none."""
        self._rounds.check_crashes()
        await self._calls.resume()
        while not self._journal.reply:  # A message that comes in time keeps the turn from ending.
            if ending := self._rounds.over_budget():
                await self._journal.end(ending)
            else:
                await self._step(await self._waiting.for_briefing(briefing))
            briefing = None

    async def _step(self, briefing: Briefing) -> None:
        """Make one request, and then either finish a round or end the turn."""
        journal, model, rounds = self._journal, self._model, self._rounds
        await self._calls.before_turn()
        await self._guard.before_turn()
        await journal.tell_time()
        final = await rounds.next_is_final()
        if not (said := await model.ask(briefing, final=final)):
            return
        step, answer = said
        step = await self._guard.after_step(self._calls.with_meant_names(step))
        why = answer.cut_short and f"the reply was cut short: {answer.cut_short}"
        if not model.keep(step, answer):
            await journal.end(Ending(Status.INCOMPLETE, step.text, why, answered=True))
            return

        before_call = model.before_written_call(step)
        if not (step.calls or answer.paused or before_call is not None):
            await journal.end(self._ending(step, why), prodded=briefing.prod)
        elif final:
            journal.close_calls(_NO_MORE)
            await journal.end(self._ending(step, _WENT_ON, before_call), prodded=briefing.prod)
        elif step.calls:
            any_ran = await self._calls.run_new(step.calls, prodded=briefing.prod)
            await rounds.finish(broken=not any_ran)
        elif answer.paused:
            await rounds.finish()
        else:
            await rounds.finish_written_call()

    def _ending(self, step: Step, why: str | None, text: str | None = None) -> Ending:
        # A model that has answered beside its calls often adds nothing once they have run.
        if not (step.text or step.calls):
            step = slips.said_beside_calls(self._journal.so_far()) or step
        status = Status.INCOMPLETE if why else Status.COMPLETED
        text = step.text if text is None else text
        results = (entry for entry in self._journal.so_far() if isinstance(entry, Result))
        cited = [*step.citations, *(one for result in results for one in result.citations)]
        return Ending(status, text, why, answered=True, citations=tuple(dict.fromkeys(cited)))
