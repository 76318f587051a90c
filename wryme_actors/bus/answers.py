"""The answers that are being written on this node, for a reader who comes in the middle of one.

- A window has an answer here only while its turn runs, and only what is not yet in its history.
- Nothing here is stored. After a crash the model is asked again, and the answer begins anew.
"""

import attrs

from wryme_actors.history.entries import Step
from wryme_actors.history.events import (
    Brain,
    Event,
    Heart,
    Notice,
    Retrying,
    Stored,
    Text,
    TurnEnded,
    TurnStarted,
)


@attrs.frozen
class AnswerSoFar:
    """What the model has sent of its next step. `notice` is the latest word on a delay."""

    text: str = ""
    brain: str = ""
    heart: str = ""
    notice: str | None = None


class Answers:
    def __init__(self) -> None:
        self._pieces: dict[int, dict[type[Event], list[str]]] = {}

    def hear(self, win: int, event: Event) -> None:
        match event:
            case Text() | Brain() | Heart():
                self._pieces.setdefault(win, {}).setdefault(type(event), []).append(event.text)
            case Notice() if win in self._pieces:
                self._pieces[win][Notice] = [event.text]
            case Retrying():
                self._pieces[win] = {Notice: [f"Trying again: {event.reason}"]}
            case TurnStarted():
                self._pieces[win] = {}
            case Stored(entry=Step()) if win in self._pieces:
                self._pieces[win] = {}
            case TurnEnded():
                self.forget(win)

    def forget(self, win: int) -> None:
        self._pieces.pop(win, None)

    def so_far(self, win: int) -> AnswerSoFar:
        pieces = self._pieces.get(win, {})
        text, brain, heart, notice = (
            "".join(pieces.get(kind, ())) for kind in (Text, Brain, Heart, Notice)
        )
        return AnswerSoFar(text, brain, heart, notice or None)
