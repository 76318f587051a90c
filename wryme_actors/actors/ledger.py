"""A running turn's hold on its window. Memory changes only when the store has."""

from collections.abc import Sequence

import attrs

from wryme_actors.actors.runtime import Runtime
from wryme_actors.history.entries import Call, Entry, Step, Summary, Usage
from wryme_actors.history.events import Event, Notice
from wryme_actors.history.transcript import Transcript
from wryme_actors.store import turns
from wryme_actors.store.row import Row
from wryme_actors.store.turns import Briefing, Ending


@attrs.define
class Ledger:
    runtime: Runtime
    row: Row  # as it was when the turn began
    transcript: Transcript
    usage: Usage = Usage()
    # What has happened, but is not stored yet. It goes first in the next write, whichever that is,
    # so a cancel that comes in between cannot lose it.
    unsaved: list[Entry] = attrs.Factory(list)
    _wasted: Usage = Usage()

    def __attrs_post_init__(self) -> None:
        self.usage = self._with(self.so_far())

    def so_far(self) -> list[Entry]:
        """The turn's entries, stored or not."""
        return [*self.transcript.of_turn(self.row.turns), *self.unsaved]

    def publish(self, event: Event) -> None:
        self.runtime.watchers.publish(self.row.id, event)

    def notice(self, text: str) -> None:
        self.publish(Notice(self.row.name, self.row.turns, text))

    def waste(self, usage: Usage) -> None:
        """Count the tokens of a response that left no entry."""
        self.usage, self._wasted = self.usage + usage, self._wasted + usage

    async def brief(self) -> Briefing:
        terms = self.runtime.terms(self.row)
        briefing = await self.runtime.writer.insist(self.row.id, turns.brief, terms)
        self.transcript.extend(briefing.entries)
        return briefing

    async def save(self, guarded: Sequence[Call] = (), *, prodded: bool = False) -> None:
        if new := self.unsaved[:]:
            writer = self.runtime.writer
            self._saved(await writer.insist(self.row.id, turns.record, new, guarded, prodded), new)

    async def end(self, ending: Ending, *, prodded: bool = False) -> bool:
        """Returns False if the turn must go on, because a message has come that steers it."""
        new = self.unsaved[:]
        stored, ended = await self.runtime.writer.insist(
            self.row.id, turns.end, new, ending, self._with(new), self._wasted, prodded
        )
        self._wasted = Usage()
        self._saved(stored, new)
        return ended

    def _saved(self, stored: list[Entry], new: list[Entry]) -> None:
        del self.unsaved[: len(new)]
        self.transcript.extend(stored)
        self.usage = self._with(stored)

    def _with(self, entries: list[Entry]) -> Usage:
        return sum((e.usage for e in entries if isinstance(e, Step | Summary)), self.usage)
