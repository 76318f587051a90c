"""The only rules that may change how an old entry is sent: compaction and the tinker dials."""

import math

import attrs

from wryme_actors.config.station import Station
from wryme_actors.history import attachments
from wryme_actors.history.entries import Delivery, Entry, Message, Nudge, Result, Step
from wryme_actors.history.text import clip
from wryme_actors.history.transcript import Transcript

_SUMMARY = "[The earlier part of this conversation is no longer shown. In summary:]\n"


def compacted(transcript: Transcript) -> list[Entry]:
    """The summary, then the entries that it left."""
    summary, entries = transcript.summary, transcript.entries
    if (bare := transcript.attachments_from - transcript.start) > 0:
        entries = [*map(attachments.without, entries[:bare]), *entries[bare:]]
    if summary is None:
        return entries
    kept: list[Entry] = []
    older = True
    for entry in [*([Nudge(_SUMMARY + summary.text)] if summary.text else []), *entries]:
        older = older and entry is not summary
        if older and isinstance(entry, Step):
            # What a warm shop keeps under this id is the conversation before the summary.
            entry = attrs.evolve(entry, response_id=None)
        elif older and summary.clip and clippable(entry, summary.turn):
            entry = attrs.evolve(entry, text=clip(entry.text, summary.clip))  # type: ignore[arg-type]
        kept.append(entry)
    return kept


def clippable(entry: Entry, turn: int) -> bool:
    """A question too long to fit fails its own turn: half of it is never answered silently."""
    return isinstance(entry, Result | Delivery | Nudge) or (
        isinstance(entry, Message) and entry.turn < turn
    )


def tinkered(entries: list[Entry], station: Station, turn: int) -> list[Entry]:
    """Apply `tinker_keep` and `tinker_clip`, which both spare the running turn."""
    pairs = _portion(station.tinker_keep, sum(isinstance(entry, Result) for entry in entries))
    kept: list[Entry] = []
    for entry in reversed(entries):
        if isinstance(entry, Step) and entry.calls:
            # Results whose step is dropped are never rendered, so the step goes whole.
            spent, pairs = pairs <= 0, pairs - len(entry.calls)
            if spent and entry.turn < turn:
                continue
        elif isinstance(entry, Result) and entry.turn < turn:
            most = _portion(station.tinker_clip, len(entry.text))
            entry = attrs.evolve(entry, text=clip(entry.text, most))
        kept.append(entry)
    return kept[::-1]


def without_old_images(entries: list[Entry], turn: int) -> list[Entry]:
    return [attachments.without(entry) if entry.turn < turn else entry for entry in entries]


def _portion(amount: int | str | None, whole: int) -> int:
    if isinstance(amount, str):
        return math.ceil(whole * float(amount.removesuffix("%")) / 100)
    return whole if amount is None else amount
