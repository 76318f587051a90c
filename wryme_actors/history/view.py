"""What the model sees: one pure function of the stored history and the shop that is asked.

History is never changed. Summaries and omissions are entries that say how to send those before.
The fixed words here are part of stored conversations' prefixes, so changing them costs caches.
"""

import collections
from collections.abc import Collection, Iterator, Sequence

import attrs

from wryme_actors.history import attachments
from wryme_actors.history.entries import (
    Call,
    Delivery,
    Entry,
    Hosted,
    Message,
    Nudge,
    Omission,
    Part,
    Result,
    Step,
    Summary,
    Thought,
    Words,
)
from wryme_actors.history.text import clip
from wryme_actors.history.transcript import Transcript
from wryme_actors.history.trim import clippable

Shown = tuple[int, Entry]  # This is an entry as it is sent, after its position.

# These are the parts of an entry that can be withheld, besides each `attachment(n)`.
ALL, TEXT, REASONING, CALLS, ATTACHMENTS = "all", "text", "reasoning", "calls", "attachments"

SUMMARY = "[The earlier part of this conversation is no longer shown. In summary:]\n"
WITHHELD = "[This part of the conversation is withheld.]"
ERASED = "[This part of the conversation was erased.]"
NAMELESS = "erased"  # in the place of a tool's name


def attachment(index: int) -> str:
    return f"attachment {index + 1}"


def visible(transcript: Transcript, shop: str | None = None) -> list[Shown]:
    """The summary, then the entries that it left, less what is withheld from the shop."""
    summary, start = transcript.summary, transcript.start
    shown: list[Shown] = transcript.numbered()
    if not (transcript.revision or transcript.attachments_from):
        return shown
    hidden = collections.defaultdict[int, set[str]](set)
    for omission in withheld_from(transcript, shop):
        for position in range(max(omission.start, start), omission.stop):
            hidden[position].add(omission.part)

    def as_sent(position: int, entry: Entry) -> Shown:
        parts = hidden.get(position, set())
        if position < transcript.attachments_from and attachments.of(entry):
            parts = parts | {ATTACHMENTS}
        if isinstance(entry, Step) and entry.response_id and position < transcript.chained_from:
            # What a warm shop keeps under this id is the conversation as it was sent before.
            entry = attrs.evolve(entry, response_id=None)
        elif summary and summary.clip and position <= transcript.summary_at:
            entry = _clipped(entry, summary)
        return position, without(entry, parts) if parts else entry

    shown = [one for one in shown if not isinstance(one[1], Summary | Omission)]
    if summary and summary.text:
        shown.insert(0, (transcript.summary_at, Nudge(SUMMARY + summary.text)))
    return [as_sent(*one) for one in shown]


def withheld_from(transcript: Transcript, shop: str | None) -> list[Omission]:
    return [omission for omission in transcript.withheld.values() if omission.shop == shop]


def parts_of(entry: Entry) -> Iterator[str]:
    """What could be withheld of an entry, short of all of it. The smallest loss comes first."""
    yield from map(attachment, range(len(attachments.of(entry))))
    if isinstance(entry, Step) and any(isinstance(p, Thought | Hosted) for p in entry.parts):
        yield REASONING
    if entry.text.strip() and entry.text != WITHHELD:
        yield TEXT
    if isinstance(entry, Step) and entry.calls:
        yield CALLS


def without(entry: Entry, parts: Collection[str]) -> Entry:
    """The entry with a short line in the place of each part. Nothing is ever reworded."""
    if ALL in parts:
        return Nudge(WITHHELD, turn=entry.turn)  # Results are sent only with their step.
    if isinstance(entry, Step):
        return attrs.evolve(entry, parts=tuple(_step_without(entry.parts, parts)))
    if TEXT in parts:
        entry = _without_text(entry)
    indexes = range(len(attachments.of(entry)))
    gone = [index for index in indexes if ATTACHMENTS in parts or attachment(index) in parts]
    return attachments.without(entry, gone)


def erased(entry: Entry, following: Sequence[Entry] = ()) -> Entry:
    """What is stored in an entry's place once its content is destroyed.

    A model may make up a tool's name. So a call keeps its name only if it succeeded, as its result
    among the `following` entries shows.
    """
    bare: Entry
    match entry:
        case Message():
            bare = Message(ERASED)
        case Result():
            bare = Result(entry.call_id, entry.name if entry.ok else NAMELESS, ERASED, entry.ok)
        case Step():
            ran = {one.call_id for one in following if isinstance(one, Result) and one.ok}
            calls = (Call(c.id, c.name if c.id in ran else NAMELESS, "{}") for c in entry.calls)
            bare = Step((Words(ERASED), *calls), entry.origin, entry.outcome, entry.usage)
        case Delivery(source="note"):
            bare = attrs.evolve(entry, text=ERASED, source="event", sender=None)
        case Omission() if entry.is_of_page:  # Its text has the page's topic.
            bare = attrs.evolve(entry, text=f"A page of the book is {entry.reason}.", error=None)
        case Omission():
            bare = attrs.evolve(entry, error=None)
        case _:
            bare = attrs.evolve(entry, text=ERASED)
    return attrs.evolve(
        bare, turn=entry.turn, at=entry.at, erased=True, sources=(), key_digest=entry.key_digest
    )


def _without_text(entry: Entry) -> Entry:
    match entry:
        case Message():
            return attrs.evolve(entry, text=WITHHELD, schema=None)
        case Delivery():
            return attrs.evolve(entry, text=WITHHELD, source="event", sender=None)
        case Result() | Nudge():
            return attrs.evolve(entry, text=WITHHELD)
    return entry


def _step_without(given: Sequence[Part], parts: Collection[str]) -> Iterator[Part]:
    for part in given:
        if isinstance(part, Words) and TEXT in parts:
            yield Words(WITHHELD)
        elif isinstance(part, Call) and CALLS in parts:
            yield attrs.evolve(part, arguments="{}", wire_id=None)
        elif not (isinstance(part, Thought | Hosted) and REASONING in parts):
            yield part


def _clipped(entry: Entry, summary: Summary) -> Entry:
    if summary.clip and clippable(entry, summary.turn):
        return attrs.evolve(entry, text=clip(entry.text, summary.clip))  # type: ignore[arg-type]
    return entry
