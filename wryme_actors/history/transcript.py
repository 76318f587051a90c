"""The part of a window's history that its requests still send."""

from collections.abc import Iterable
from itertools import takewhile

from wryme_actors.history.entries import Call, Delivery, Entry, Result, Step, Summary


class Transcript:
    """`entries[i]` is the stored entry at position `start + i`."""

    def __init__(self, start: int = 0, entries: Iterable[Entry] = ()) -> None:
        self.start = start
        self.entries: list[Entry] = []
        self.summary: Summary | None = None
        self.has_delivery = False
        self.wire_ids: set[str] = set()
        self.extend(entries)

    def extend(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.entries.append(entry)
            if not isinstance(entry, Summary):
                self._note(entry)
                continue
            # From here on, memory must hold just what a fresh load would.
            del self.entries[: max(0, entry.start - self.start)]
            self.start = max(self.start, entry.start)
            self.summary, self.has_delivery, self.wire_ids = entry, False, set()
            for kept in self.entries:
                self._note(kept)

    def of_turn(self, turn: int) -> list[Entry]:
        """The entries of the latest turn."""
        return [*takewhile(lambda entry: entry.turn == turn, reversed(self.entries))][::-1]

    def unanswered(self) -> list[Call]:
        """The last step's calls that have no result yet."""
        answered = set()
        for entry in reversed(self.entries):
            if not isinstance(entry, Result):
                calls = entry.calls if isinstance(entry, Step) else []
                return [call for call in calls if call.id not in answered]
            answered.add(entry.call_id)
        return []

    def _note(self, entry: Entry) -> None:
        if isinstance(entry, Delivery):
            self.has_delivery = True
        elif isinstance(entry, Step):
            self.wire_ids.update(call.wire_id or call.id for call in entry.calls)
