"""The hooks that a turn's loop runs: `before_turn` and `after_step`. A failure fails the turn."""

import attrs
from msgspec import Struct

from wryme_actors.config.limits import Limits
from wryme_actors.errors import Refused
from wryme_actors.history.entries import PERSON, Nudge, Part, Step, Thought, Words
from wryme_actors.history.events import Brain, Heart, Text
from wryme_actors.history.text import storable
from wryme_actors.hooks import HookChain
from wryme_actors.turn.journal import Journal


class Guard(Struct, eq=False):
    _hooks: HookChain
    _journal: Journal
    _limits: Limits
    _introduced: bool = False

    async def before_turn(self) -> None:
        """The hook runs once. A turn that resumes runs it again only if nothing came of it."""
        journal, first = self._journal, not self._introduced and self._hooks.has("before_turn")
        self._introduced = True
        if not first or any(map(_follows_the_hook, journal.so_far())):
            return
        if text := storable(await self._hooks.before_turn(journal.context())):
            if len(text.encode()) > self._limits.message_bytes:
                raise Refused("the before_turn hook returned too much (Limits.message_bytes)")
            journal.add(Nudge(text, "application"))
            await journal.save()

    async def after_step(self, step: Step) -> Step:
        """Pass the step's words and reasoning through the hook, and only then show them."""
        if not self._hooks.has("after_step"):
            return step
        parts = [await self._thought(p) if isinstance(p, Thought) else p for p in step.parts]
        if (text := await self.passed(step.text)) != step.text:
            first = next(at for at, part in enumerate(parts) if isinstance(part, Words))
            parts = [part for part in parts if not isinstance(part, Words)]
            parts[first:first] = [Words(text, citations=step.citations)] if text.strip() else []
        if parts != [*step.parts]:  # A warm shop keeps the step as the model wrote it.
            step = attrs.evolve(step, parts=tuple(parts), response_id=None)
        self._show(step)
        return step

    async def _thought(self, thought: Thought) -> Part:
        """What the shop sealed goes with any text that is changed, since it holds the old one."""
        texts = await self.passed(thought.brain), await self.passed(thought.heart)
        return thought if texts == (thought.brain, thought.heart) else Thought(*texts)

    async def passed(self, text: str) -> str:
        """Any text of the model's, as the `after_step` hook leaves it."""
        if not (text and self._hooks.has("after_step")):
            return text
        return storable(await self._hooks.filter("after_step", self._journal.context(), text))

    def _show(self, step: Step) -> None:
        row, thoughts = self._journal.row, [p for p in step.parts if isinstance(p, Thought)]
        pieces = [(Brain, one.brain) for one in thoughts] + [(Heart, one.heart) for one in thoughts]
        for channel, text in [*pieces, (Text, step.text)]:
            if text:
                self._journal.publish(channel(row.name, row.turns, text))


def _follows_the_hook(entry: object) -> bool:
    added = isinstance(entry, Nudge) and entry.source == "application"
    return added or (isinstance(entry, Step) and entry.origin != PERSON)
