"""The part of a window's history that its requests still send."""

import bisect
import math
from collections.abc import Iterable, Sequence
from itertools import takewhile

from wryme_actors.history import attachments
from wryme_actors.history.entries import Call, Delivery, Entry, Omission, Result, Step, Summary
from wryme_actors.history.standing import Numbered, Removals


class Transcript:
    """`entries[i]` is stored at `positions[i]`. What an edit has removed is in neither.

    Everything here follows from the entries alone, so a window that has been awake for months
    holds just what it would hold after a restart, and sends the same bytes.
    """

    def __init__(
        self, start: int = 0, entries: Iterable[Entry] = (), most_bytes: float = math.inf
    ) -> None:
        self.start = start
        self.stop = start  # This is the position of the next entry.
        self.entries: list[Entry] = []
        self.positions: list[int] = []
        self.summary: Summary | None = None
        self.summary_at = 0
        # The latest entry that changed how those before it are sent, and its position.
        self.revision: tuple[int, Entry] | None = None
        # What a warm shop keeps for a step before this position is no longer what we would send.
        self.chained_from = 0
        self._most_bytes = most_bytes
        self._forget()
        self.extend(entries)

    @property
    def has_attachments(self) -> bool:
        return bool(self._attached)

    def numbered(self, first: int = 0) -> list[Numbered]:
        """The entries from an index on, with their positions."""
        return [*zip(self.positions[first:], self.entries[first:], strict=True)]

    def count_before(self, position: int) -> int:
        return bisect.bisect_left(self.positions, position)

    def position_after(self, count: int) -> int:
        """Where the entries begin that follow the first `count`."""
        return self.positions[count] if count < len(self.positions) else self.stop

    def extend(self, entries: Iterable[Entry]) -> None:
        self.take_in([*enumerate(entries, self.stop)])

    def take_in(self, new: Sequence[Numbered]) -> None:
        """Add later entries. Any that they skip must be covered by an omission among them."""
        revision, edits = self.revision, []
        for position, entry in new:
            self.positions.append(position)
            self.entries.append(entry)
            self.stop = position + 1
            if isinstance(entry, Summary | Omission):
                self.revision = position, entry
                edits += [entry] if isinstance(entry, Omission) and entry.removes else []
        if edits:
            self._remove(edits)
        if self.revision is not revision:
            self._revise()
            new = self.numbered()
        for position, entry in new:
            self._note(position, entry)

    def plus(self, entries: Iterable[Entry]) -> "Transcript":
        """A copy with more entries, to try them out before they are stored."""
        copy = Transcript(self.start, (), self._most_bytes)
        copy.take_in([*self.numbered(), *enumerate(entries, self.stop)])
        return copy

    def of_turn(self, turn: int) -> list[Entry]:
        """The entries of the latest turn."""
        return [*takewhile(lambda entry: entry.turn == turn, reversed(self.entries))][::-1]

    def _remove(self, edits: list[Omission]) -> None:
        """Drop what these new omissions remove. Of a run of quiet heartbeats, one mark is left."""
        self._start_at(max(edit.stop if edit.reason == "cleared" else 0 for edit in edits))
        first = max(0, self.count_before(min(edit.start for edit in edits)) - 1)
        removals, kept = Removals(), list[Numbered]()
        for position, entry in reversed(self.numbered(first)):
            repeats = kept and _is_quiet(entry) and _is_quiet(kept[-1][1])
            if not (removals.remover(position, entry) or repeats):
                kept.append((position, entry))
        self.positions[first:] = [position for position, _ in reversed(kept)]
        self.entries[first:] = [entry for _, entry in reversed(kept)]

    def _revise(self) -> None:
        """Work out afresh all that follows from the summaries and the omissions."""
        self.summary, self.summary_at, self.chained_from = None, 0, 0
        for position, entry in self.numbered():
            if isinstance(entry, Summary) and not entry.erased:
                self.summary, self.summary_at, self.chained_from = entry, position, position
            elif isinstance(entry, Omission) and not entry.removes:
                self.chained_from = position
        if self.summary:
            self._start_at(self.summary.start)
        self._forget()

    def _start_at(self, position: int) -> None:
        if position > self.start:
            count = self.count_before(position)
            del self.entries[:count], self.positions[:count]
            self.start = position

    def _forget(self) -> None:
        self.withheld: dict[object, Omission] = {}
        self.has_delivery = False
        self.wire_ids: set[str] = set()
        self.size = 0  # This is roughly what the entries add to a request.
        self.attachments_from = 0  # Those before this position have given way to the byte limit.
        self._attached: list[tuple[int, Entry]] = []

    def _note(self, position: int, entry: Entry) -> None:
        if isinstance(entry, Omission):
            note_omission(self.withheld, entry, self.start)
            return
        if isinstance(entry, Delivery):
            self.has_delivery = True
        elif isinstance(entry, Step):
            self.wire_ids.update(call.wire_id or call.id for call in entry.calls)
        self.size += len(entry.text.encode())
        if attachments.of(entry):
            self._attached.append((position, entry))
            self.size += attachments.size(entry)
        if self.size > self._most_bytes:
            self._make_way(entry.turn)

    def _make_way(self, turn: int) -> None:
        """Go down to half of the limit, since each such step costs the shop's prompt cache."""
        while self._attached and self.size > self._most_bytes / 2:
            position, oldest = self._attached[0]
            if len(self._attached) == 1 and oldest.turn == turn:
                return  # The turn is about this one.
            del self._attached[0]
            self.size -= attachments.size(oldest)
            self.attachments_from = position + 1


def _is_quiet(entry: Entry) -> bool:
    return isinstance(entry, Omission) and entry.reason == "heartbeat"


def unanswered(entries: Sequence[Entry]) -> list[Call]:
    """The last step's calls that have no result yet."""
    answered = set()
    for entry in reversed(entries):
        if isinstance(entry, Omission):  # An operator may add one at any time.
            continue
        if not isinstance(entry, Result):
            calls = entry.calls if isinstance(entry, Step) else []
            return [call for call in calls if call.id not in answered]
        answered.add(entry.call_id)
    return []


def note_omission(withheld: dict[object, Omission], omission: Omission, start: int) -> None:
    """Keep `withheld` at what is in force, in a history that is sent from position `start`."""
    if omission.reason == "restored":
        withheld.pop(omission.subject, None)
    elif omission.reason == "withheld" and omission.stop > start:
        withheld[omission.subject] = omission
