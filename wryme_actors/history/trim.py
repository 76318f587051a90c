"""Rules that shorten old entries: the tinker dials, and what a compaction may clip."""

import math

import attrs

from wryme_actors.config.station import Station
from wryme_actors.history.entries import Delivery, Entry, Message, Nudge, Result, Step
from wryme_actors.history.text import clip


def clippable(entry: Entry, turn: int) -> bool:
    """A question too long to fit fails its own turn: half of it is never answered silently."""
    return isinstance(entry, Result | Delivery | Nudge) or (
        isinstance(entry, Message) and entry.turn < turn
    )


def tinkered(entries: list[Entry], station: Station, turn: int) -> list[Entry]:
    """Apply `tinker_keep` and `tinker_clip`, which both spare the running turn.

    Every entry keeps its place in the list. A step that is dropped is marked as one never sent.
    """
    pairs = _portion(station.tinker_keep, sum(isinstance(entry, Result) for entry in entries))
    kept: list[Entry] = []
    for entry in reversed(entries):
        if isinstance(entry, Step) and entry.calls:
            # Results whose step is dropped are never rendered, so the step goes whole.
            spent, pairs = pairs <= 0, pairs - len(entry.calls)
            if spent and entry.turn < turn:
                entry = attrs.evolve(entry, outcome="failed")
        elif isinstance(entry, Result) and entry.turn < turn:
            most = _portion(station.tinker_clip, len(entry.text))
            entry = attrs.evolve(entry, text=clip(entry.text, most))
        kept.append(entry)
    return kept[::-1]


def _portion(amount: int | str | None, whole: int) -> int:
    if isinstance(amount, str):
        return math.ceil(whole * float(amount.removesuffix("%")) / 100)
    return whole if amount is None else amount
