"""One turn: the tool loop, for both protocols and both kinds of window."""

import math
from typing import TypeGuard

import attrs
import msgspec
import trio

from wryme_actors.actors import compactor
from wryme_actors.actors.attempts import Attempts, Question
from wryme_actors.actors.calls import UNKNOWN, Calls
from wryme_actors.actors.ledger import Ledger
from wryme_actors.book.pages import contents, preamble
from wryme_actors.errors import ConfigError
from wryme_actors.history import compaction
from wryme_actors.history.entries import Entry, Message, Nudge, Result, Step, Thought
from wryme_actors.history.events import Retrying, Status
from wryme_actors.history.text import clip
from wryme_actors.history.transcript import Transcript
from wryme_actors.store.turns import Briefing, Ending
from wryme_actors.tools.toolbox import declare
from wryme_actors.wire.faults import Fault
from wryme_actors.wire.renderer import Renderer

_NUDGE = "[No more tools can be used in this turn. Answer now, with what you have.]"
_NO_MORE = "Not run: no more tools can be used in this turn."
_CANCELLED = "Cancelled: the turn was stopped before this call finished."
_LONGEST_PARK = 600.0  # a budget renews by the wall clock, which may jump


async def run(
    ledger: Ledger, renderer: Renderer, briefing: Briefing | None, scope: trio.CancelScope
) -> None:
    """Run the turn to its one end. Cancelling `scope` ends it; a stop leaves it to be resumed."""
    row, runtime = ledger.row, ledger.runtime
    try:
        with scope:
            await trio.lowlevel.checkpoint_if_cancelled()
            if row.resumes > runtime.limits.resumes:
                raise Fault(f"the turn was cut off by {row.resumes} crashes", "see Limits.resumes")
            await _Turn(ledger, renderer).loop(briefing)
            return
    except (Fault, ConfigError) as error:
        _close_calls(ledger, UNKNOWN)
        ledger.notice(f"the turn failed: {error}")
        passing = isinstance(error, Fault) and error.passing
        await ledger.end(Ending(Status.FAILED, error=str(error), passing=passing))
        return
    finally:
        # On a stop, try once to keep results and partial text. A whole step is asked for again.
        stopping = trio.current_effective_deadline() == -math.inf
        if stopping and not any(map(_is_sent_step, ledger.unsaved)):
            await ledger.save()
    ledger.unsaved[:] = [
        attrs.evolve(entry, outcome="cancelled")
        if isinstance(entry, Step) and entry.outcome == "failed"
        else entry
        for entry in ledger.unsaved
    ]
    _close_calls(ledger, _CANCELLED)
    await ledger.end(Ending(Status.CANCELLED, _last_words(ledger)))


def _is_sent_step(entry: Entry) -> TypeGuard[Step]:
    return isinstance(entry, Step) and entry.outcome != "failed"


def _last_words(ledger: Ledger) -> str:
    return next((e.text for e in reversed(ledger.so_far()) if _is_sent_step(e) and e.text), "")


def _close_calls(ledger: Ledger, why: str) -> None:
    calls = Transcript(0, ledger.so_far()).unanswered()
    ledger.unsaved += [Result(call.id, call.name, why, False) for call in calls]


class _Turn:
    def __init__(self, ledger: Ledger, renderer: Renderer) -> None:
        runtime, row = ledger.runtime, ledger.row
        self._ledger = ledger
        self._renderer = renderer
        self._limits = runtime.limits
        self._station = runtime.roster.station(row.station)
        self._tools = runtime.toolbox.select(row.tools)
        self._attempts = Attempts(ledger, self._station)
        self._calls = Calls(ledger, self._tools)
        self._page_chars = runtime.limits.page_chars

        so_far = ledger.so_far()
        self._rounds = sum(isinstance(entry, Step) and bool(entry.calls) for entry in so_far)
        self._broken_rounds = 0
        self._nudged = any(isinstance(entry, Nudge) for entry in so_far)
        self._schema = next((e.schema for e in so_far if isinstance(e, Message) and e.schema), None)

    async def loop(self, briefing: Briefing | None) -> None:
        await self._calls.resume()
        while not await self._step(briefing):
            briefing = None

    async def _step(self, briefing: Briefing | None) -> bool:
        """Make one request and run its calls. Returns whether the turn has ended."""
        ledger, most = self._ledger, self._limits.turn_tokens
        if most is not None and ledger.usage.total_tokens >= most:
            spent = f"the turn has spent its budget of {most} tokens (Limits.turn_tokens)"
            return await ledger.end(Ending(Status.INCOMPLETE, _last_words(ledger), spent))
        briefing = briefing or await ledger.brief()
        if briefing.parked_for:
            await trio.sleep(min(briefing.parked_for, _LONGEST_PARK))
            return False

        final = await self._is_final()
        step, cut_short = await self._ask(briefing, final)
        if all(isinstance(part, Thought) and not (part.brain or part.heart) for part in step.parts):
            ledger.notice("the model's reply was empty")
            ledger.waste(step.usage)
        else:
            ledger.unsaved.append(step)

        if step.calls and not final:
            any_fit = await self._calls.run_new(step.calls, prodded=briefing.prod)
            self._rounds += 1
            self._broken_rounds = 0 if any_fit else self._broken_rounds + 1
            return False
        why = cut_short and f"the reply was cut short: {cut_short}"
        if step.calls:
            _close_calls(ledger, _NO_MORE)
            why = "the model went on calling tools after its last round"
        status = Status.INCOMPLETE if why else Status.COMPLETED
        ending = Ending(status, step.text, why, answered=True)
        return await ledger.end(ending, prodded=briefing.prod)

    async def _is_final(self) -> bool:
        depth = self._station.tinker_depth
        final = self._nudged or self._broken_rounds >= self._limits.broken_rounds
        final |= self._rounds >= (self._limits.rounds if depth is None else depth)
        if final and self._rounds and not self._nudged:
            self._nudged = True
            self._ledger.unsaved.append(Nudge(_NUDGE))
            await self._ledger.save()
        return final

    async def _ask(self, briefing: Briefing, final: bool) -> tuple[Step, str | None]:
        ledger, transcript = self._ledger, self._ledger.transcript
        if self._attempts.station.context:
            tools = msgspec.json.encode(declare(self._tools, transcript.has_delivery))
            system = self._system(briefing).encode()
            await compactor.when_near(ledger, self._attempts, len(system) + len(tools))
        while True:
            question = Question(
                transcript=transcript,
                renderer=self._renderer,
                system=self._system(briefing),
                tools=declare(self._tools, transcript.has_delivery),
                schema=self._schema,
                final=final,
            )
            try:
                answer, origin = await self._attempts.answer(question)
            except Fault as fault:
                if not (fault.overflow and await self._make_room(briefing)):
                    raise
                ledger.publish(Retrying(ledger.row.name, ledger.row.turns, str(fault), 0))
            else:
                step = Step(
                    answer.parts,
                    origin,
                    "incomplete" if answer.cut_short else "completed",
                    answer.usage,
                    answer.response_id,
                )
                return step, answer.cut_short

    def _system(self, briefing: Briefing) -> str:
        return preamble(self._station.prompt, briefing.pages, briefing.prod, self._page_chars)

    async def _make_room(self, briefing: Briefing) -> bool:
        """Open pages give way first if they outweigh the history, which alone is compacted."""
        shown = [clip(contents(page), self._page_chars) for page in briefing.pages]
        heavy = len("".join(shown).encode()) > compaction.sent(self._ledger.transcript)
        if heavy and (most := compaction.shorter(shown)):
            self._page_chars = most
            return True
        return await compactor.on_overflow(self._ledger, self._attempts)
