"""A running turn's record of what has happened.

Only the journal changes what is not yet stored. That goes first in the next write, whichever write
it is, so a cancel that comes in between cannot lose it. The transcript changes only when the store
has, and so memory never holds a history that a restart would not find.
"""

import json
from collections.abc import Callable, Collection, Sequence

import attrs

from wryme_actors.actors.writer import Writer
from wryme_actors.history.entries import Call, Entry, Result, Step, Summary
from wryme_actors.history.events import Event, Notice, Retrying
from wryme_actors.history.transcript import Transcript
from wryme_actors.replies import Usage
from wryme_actors.store import approvals, turns
from wryme_actors.store.approvals import Verdict
from wryme_actors.store.row import Row
from wryme_actors.store.turns import Briefing, Ending, Intake, Record
from wryme_actors.wire.faults import Fault


class Journal:
    def __init__(
        self,
        row: Row,
        transcript: Transcript,
        intake: Intake,
        writer: Writer,
        publish: Callable[[Event], None],
    ) -> None:
        self.row = row  # This is the window as it was when the turn began.
        self.transcript = transcript
        self.publish = publish
        self._intake = intake
        self._commit = writer.commit_until_stored
        self._unsaved: list[Entry] = []
        self._wasted = Usage()
        self._warnings: list[str] = json.loads(row.warnings_json)
        self.usage = _total(self.so_far(), Usage())

    # What has happened

    def so_far(self) -> list[Entry]:
        """The turn's entries, stored or not."""
        return [*self.transcript.of_turn(self.row.turns), *self._unsaved]

    def last_words(self) -> str:
        return next((e.text for e in reversed(self.so_far()) if _is_sent_step(e) and e.text), "")

    def add(self, entry: Entry) -> None:
        self._unsaved.append(entry)

    def waste(self, usage: Usage) -> None:
        """Count the tokens of a response that left no entry."""
        self.usage, self._wasted = self.usage + usage, self._wasted + usage

    def close_calls(self, why: str) -> None:
        """Give each call that has no result this one, since a request may not lack any."""
        for call in Transcript(0, self.so_far()).unanswered():
            self.add(Result(call.id, call.name, why, False))

    def mark_cancelled(self) -> None:
        """The text that had come when the stream was cut off was seen, so it is sent again."""
        self._unsaved = [
            attrs.evolve(entry, outcome="cancelled")
            if isinstance(entry, Step) and entry.outcome == "failed"
            else entry
            for entry in self._unsaved
        ]

    def notice(self, text: str, *, outage: bool = False) -> None:
        self.publish(Notice(self.row.name, self.row.turns, text, outage))

    def warn(self, sentence: str) -> None:
        """Say in the turn's reply that it went without something."""
        if sentence not in self._warnings:
            self._warnings.append(sentence)

    def retrying(self, fault: Fault, delay: float = 0) -> None:
        self.publish(Retrying(self.row.name, self.row.turns, str(fault), delay))

    # Writing it down

    async def brief(self) -> Briefing:
        """Take in what has come for the window since its last request."""
        briefing = await self._commit(self.row.id, turns.brief, self.transcript.stop, self._intake)
        self.extend(briefing.entries)
        return briefing

    async def save(self, guarded: Sequence[Call] = (), *, prodded: bool = False) -> None:
        if self._unsaved or self._wasted.total_tokens:
            new = self._record(prodded)
            self._saved(await self._commit(self.row.id, turns.record, new, guarded), new)

    async def save_for_resuming(self) -> None:
        """Keep results and partial text through a stop. A whole step is asked for again."""
        if not any(map(_is_sent_step, self._unsaved)):
            await self.save()

    async def end(self, ending: Ending, *, prodded: bool = False) -> bool:
        """Returns False if the turn must go on, because a message has come that steers it."""
        new, spent = self._record(prodded), _total(self._unsaved, self.usage)
        stored, ended = await self._commit(self.row.id, turns.end, new, ending, spent)
        self._saved(stored, new)
        return ended

    async def claim(self, call: Call) -> Verdict | None:
        """Take the decision about a call, if there is one yet."""
        return await self._commit(self.row.id, approvals.claim, call.id)

    async def unclaimed_calls(self) -> Collection[str]:
        return await self._commit(self.row.id, approvals.unclaimed)

    def extend(self, stored: Sequence[Entry]) -> None:
        """Take entries that the store has into the transcript."""
        before = self.transcript.attachments_from
        self.transcript.extend(stored)
        if self.transcript.attachments_from > before:
            self.notice("older images are no longer sent (Limits.request_bytes)")

    def _record(self, prodded: bool) -> Record:
        return Record(
            known=self.transcript.stop,
            entries=self._unsaved[:],
            wasted=self._wasted,
            warnings=self._warnings[:],
            prodded=prodded,
        )

    def _saved(self, stored: list[Entry], new: Record) -> None:
        del self._unsaved[: len(new.entries)]
        self._wasted = Usage()  # Nothing is wasted during a write, as no request runs beside one.
        self.extend(stored)
        self.usage = _total(stored, self.usage)


def _is_sent_step(entry: Entry) -> bool:
    return isinstance(entry, Step) and entry.outcome != "failed"


def _total(entries: list[Entry], start: Usage) -> Usage:
    return sum((e.usage for e in entries if isinstance(e, Step | Summary)), start)
