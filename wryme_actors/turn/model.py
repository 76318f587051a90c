"""The model, as the loop sees it: what it is asked at each step, and what it says."""

from collections.abc import Sequence

import attrs
from msgspec import Struct, structs

from wryme_actors.history.entries import Message, Outcome, Result, Step, Thought, Words
from wryme_actors.memory.pages import Page, preamble
from wryme_actors.store.settings import Settings
from wryme_actors.store.turns.turns import Briefing
from wryme_actors.tools.definition import Tool
from wryme_actors.tools.toolbox import declare
from wryme_actors.turn import slips
from wryme_actors.turn.journal import Journal
from wryme_actors.turn.recovery.refusals import Recovery
from wryme_actors.turn.requests.question import Question
from wryme_actors.wire.decoder import Answer
from wryme_actors.wire.loose import Json
from wryme_actors.wire.renderer import Renderer


class Model(Struct, eq=False):
    _journal: Journal
    _recovery: Recovery
    _renderer: Renderer
    _prompt: str
    _tools: dict[str, Tool]
    _schema: Json | None = None

    async def ask(self, briefing: Briefing, *, final: bool) -> tuple[Step, Answer] | None:
        """Returns None if the request was refused and has been mended, so that it may go again."""
        if not (answered := await self._recovery.answer(await self._question(briefing, final))):
            return None
        answer, origin = answered
        outcome: Outcome = "incomplete" if answer.cut_short else "completed"
        return Step(answer.parts, origin, outcome, answer.usage, answer.response_id), answer

    def keep(self, step: Step, answer: Answer) -> bool:
        """Add the step to the journal. Returns False if the model has refused to answer."""
        if self._recovery.withhold_if_refused(answer, step.origin):
            if step.text:
                self._journal.add(attrs.evolve(step, parts=(Words(step.text),), outcome="failed"))
            return False
        if all(isinstance(part, Thought) and not (part.brain or part.heart) for part in step.parts):
            self._journal.notice("the model's reply was empty")
        else:
            self._journal.add(step)
        return True

    def before_written_call(self, step: Step) -> str | None:
        """If the model wrote out a call as text instead of making it, the words before that."""
        if step.calls or self._schema or len(self._tools) == 1:  # That one is just `inbox`.
            return None
        return slips.before_written_call(step.text, self._tools)

    async def _question(self, briefing: Briefing, final: bool) -> Question:
        def system(pages: Sequence[Page]) -> str:
            return preamble(self._prompt, pages, briefing.prod, self._recovery.page_chars)

        def tools() -> list[Json]:
            return declare(offered, self._journal.transcript.has_delivery)

        external = {name for name, tool in self._tools.items() if tool.external}
        latest = await self._latest_settings(external)
        withdrawn = _names(self._journal.row.settings) - _names(latest) if latest else set()
        offered = {name: tool for name, tool in self._tools.items() if name not in withdrawn}
        # The schema is remembered, since a compaction may cut its message from the transcript.
        for entry in self._journal.so_far():
            if isinstance(entry, Message) and entry.schema:
                self._schema = entry.schema
        question = Question(
            transcript=self._journal.transcript,
            renderer=self._renderer,
            system=system,
            pages=briefing.pages,
            tools=tools(),
            external=external,
            dials=latest.dials if latest else None,
            schema=self._schema,
            final=final,
        )
        await self._recovery.compact_when_near(question)
        return structs.replace(
            question, tools=tools()
        )  # A summary may have taken the last delivery.

    async def _latest_settings(self, external: set[str]) -> Settings | None:
        """Whoever gives a call its result may change the dials or withdraw tools with it."""
        so_far = self._journal.so_far() if external else []
        if not any(isinstance(entry, Result) and entry.name in external for entry in so_far):
            return None
        return await self._journal.commit(lambda tx, row: row.settings)


def _names(settings: Settings) -> set[str]:
    return {tool["name"] for tool in settings.external_tools}
