"""One turn: the tool loop, which is the same for every protocol."""

import math
from collections.abc import Callable

import msgspec
import trio

from wryme_actors.book.pages import contents, preamble
from wryme_actors.config.limits import Limits
from wryme_actors.errors import ConfigError
from wryme_actors.history import compaction
from wryme_actors.history.entries import Message, Nudge, Step, Thought
from wryme_actors.history.events import Retrying
from wryme_actors.history.text import clip
from wryme_actors.replies import Status
from wryme_actors.store.turns import Briefing, Ending
from wryme_actors.tools.definition import Tool
from wryme_actors.tools.toolbox import declare
from wryme_actors.turn.calls import UNKNOWN, Calls
from wryme_actors.turn.compaction import Compactor
from wryme_actors.turn.journal import Journal
from wryme_actors.turn.places import Place
from wryme_actors.turn.request import Question, Requests
from wryme_actors.wire.faults import Fault
from wryme_actors.wire.renderer import Renderer

_NUDGE = "[No more tools can be used in this turn. Answer now, with what you have.]"
_NO_MORE = "Not run: no more tools can be used in this turn."
_CANCELLED = "Cancelled: the turn was stopped before this call finished."
_LONGEST_PARK = 600.0  # a budget renews by the wall clock, which may jump


async def run(
    journal: Journal,
    make_loop: Callable[[], "Loop"],
    briefing: Briefing | None,
    scope: trio.CancelScope,
) -> None:
    """Run the turn to its one end. Cancelling `scope` ends it; a stop leaves it to be resumed."""
    try:
        with scope:
            await trio.lowlevel.checkpoint_if_cancelled()
            await make_loop().run(briefing)
            return
    except (Fault, ConfigError) as error:
        journal.close_calls(UNKNOWN)
        journal.notice(f"the turn failed: {error}")
        passing = isinstance(error, Fault) and error.passing
        await journal.end(Ending(Status.FAILED, error=str(error), passing=passing))
        return
    finally:
        if trio.current_effective_deadline() == -math.inf:  # The window is being stopped.
            await journal.save_for_resuming()
    journal.mark_cancelled()
    journal.close_calls(_CANCELLED)
    await journal.end(Ending(Status.CANCELLED, journal.last_words()))


class Loop:
    """Ask the model, run its calls, and ask again, until it answers without calling anything."""

    def __init__(
        self,
        *,
        journal: Journal,
        renderer: Renderer,
        requests: Requests,
        compactor: Compactor,
        calls: Calls,
        tools: dict[str, Tool],
        place: Place,
        limits: Limits,
    ) -> None:
        self._journal = journal
        self._renderer = renderer
        self._requests = requests
        self._compactor = compactor
        self._calls = calls
        self._tools = tools
        self._place = place
        self._limits = limits
        self._station = requests.station  # A fallback keeps this station's prompt and depth.
        self._page_chars = limits.page_chars

        so_far = journal.so_far()
        self._rounds = sum(isinstance(entry, Step) and bool(entry.calls) for entry in so_far)
        self._broken_rounds = 0
        self._nudged = any(isinstance(entry, Nudge) for entry in so_far)
        self._schema = next((e.schema for e in so_far if isinstance(e, Message) and e.schema), None)

    async def run(self, briefing: Briefing | None) -> None:
        if (crashes := self._journal.row.resumes) > self._limits.resumes:
            raise Fault(f"the turn was cut off by {crashes} crashes", "see Limits.resumes")
        await self._calls.resume()
        while not await self._step(briefing):
            briefing = None

    async def _step(self, briefing: Briefing | None) -> bool:
        """Make one request and run its calls. Returns whether the turn has ended."""
        journal, most = self._journal, self._limits.turn_tokens
        if most is not None and journal.usage.total_tokens >= most:
            spent = f"the turn has spent its budget of {most} tokens (Limits.turn_tokens)"
            return await journal.end(Ending(Status.INCOMPLETE, journal.last_words(), spent))
        briefing = briefing or await journal.brief()
        if briefing.parked_for:
            self._place.leave()
            await trio.sleep(min(briefing.parked_for, _LONGEST_PARK))
            return False

        final = await self._is_final()
        step, cut_short = await self._ask(briefing, final)
        step = self._calls.with_meant_names(step)
        if all(isinstance(part, Thought) and not (part.brain or part.heart) for part in step.parts):
            journal.notice("the model's reply was empty")
            journal.waste(step.usage)
        else:
            journal.add(step)

        if step.calls and not final:
            any_fit = await self._calls.run_new(step.calls, prodded=briefing.prod)
            self._rounds += 1
            self._broken_rounds = 0 if any_fit else self._broken_rounds + 1
            return False
        why = cut_short and f"the reply was cut short: {cut_short}"
        if step.calls:
            journal.close_calls(_NO_MORE)
            why = "the model went on calling tools after its last round"
        status = Status.INCOMPLETE if why else Status.COMPLETED
        ending = Ending(status, step.text, why, answered=True, citations=step.citations)
        return await journal.end(ending, prodded=briefing.prod)

    async def _is_final(self) -> bool:
        depth = self._station.tinker_depth
        final = self._nudged or self._broken_rounds >= self._limits.broken_rounds
        final |= self._rounds >= (self._limits.rounds if depth is None else depth)
        if final and self._rounds and not self._nudged:
            self._nudged = True
            self._journal.add(Nudge(_NUDGE))
            await self._journal.save()
        return final

    async def _ask(self, briefing: Briefing, final: bool) -> tuple[Step, str | None]:
        journal, transcript = self._journal, self._journal.transcript
        if self._requests.station.context or transcript.size > self._limits.request_bytes:
            tools = msgspec.json.encode(declare(self._tools, transcript.has_delivery))
            system = self._system(briefing).encode()
            await self._compactor.when_near(len(system) + len(tools))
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
                answer, origin = await self._requests.answer(question)
            except Fault as fault:
                if not (fault.overflow and await self._make_room(briefing)):
                    raise
                journal.publish(Retrying(journal.row.name, journal.row.turns, str(fault), 0))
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
        heavy = len("".join(shown).encode()) > compaction.sent(self._journal.transcript)
        if heavy and (most := compaction.shorter(shown)):
            self._page_chars = most
            return True
        return await self._compactor.on_overflow()
