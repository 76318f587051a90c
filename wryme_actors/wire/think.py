"""Reasoning that a server left at the start of the content, in a block such as `<think>`."""

import re

from wryme_actors.history.events import Heart, Text

_TAGS = {
    **{f"<{n}>": f"</{n}>" for n in ("think", "thinking", "thought", "reasoning", "seed:think")},
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
}
_LONGEST_TAG = max(map(len, _TAGS.values()))
_FLAGS = re.IGNORECASE | re.ASCII
_OPENING = re.compile("|".join(map(re.escape, _TAGS)), _FLAGS)
_SPACE = re.compile(r"\s*")

Piece = tuple[type[Text] | type[Heart], str]


class ThinkSplitter:
    """Sorts one message's text into reasoning and words, the same wherever its deltas are cut.

    It holds back only what may yet become a tag. From the first word on, all is words.
    """

    def __init__(self) -> None:
        self.in_words = False
        self.closing = ""  # the tag that would end the open block
        self._blank: list[str] = []  # the space before the first word, unless a block comes
        self._thought = False
        self._held = ""

    def feed(self, delta: str) -> list[Piece]:
        text, self._held, at = self._held + delta, "", 0
        pieces: list[Piece] = []
        while at < len(text):
            if self.in_words:
                pieces.append((Text, "".join(self._blank) + text[at:]))
                self._blank.clear()
                break
            if self.closing:
                heart, at = self._reasoning(text, at)
                pieces += [(Heart, heart)] if heart else []
            else:
                at = self._opening(text, at)
        return pieces

    def flush(self) -> list[Piece]:
        """What was held back, now that no more will come."""
        held, self._held, self._blank = "".join(self._blank) + self._held, "", []
        return [(Heart if self.closing else Text, held)] if held else []

    def _opening(self, text: str, at: int) -> int:
        space = _SPACE.match(text, at)
        assert space
        if not self._thought:
            self._blank.append(space[0])
        at = space.end()
        if tag := _OPENING.match(text, at):
            self.closing, self._thought, self._blank = _TAGS[tag[0].lower()], True, []
            return tag.end()
        start = text[at : at + _LONGEST_TAG]
        if any(tag.startswith(start.lower()) for tag in _TAGS):
            self._held = start
            return len(text)
        self.in_words = True
        return at

    def _reasoning(self, text: str, at: int) -> tuple[str, int]:
        if tag := re.compile(re.escape(self.closing), _FLAGS).search(text, at):
            self.closing = ""
            return text[at : tag.start()], tag.end()
        last = text.rfind(self.closing[0], max(at, len(text) - _LONGEST_TAG))
        if last >= 0 and self.closing.startswith(text[last:].lower()):
            self._held = text[last:]
        return text[at : len(text) - len(self._held)], len(text)


def split(text: str) -> tuple[str, str, bool]:
    """A whole message's reasoning, its words, and whether it ends inside a block."""
    splitter = ThinkSplitter()
    pieces = splitter.feed(text) + splitter.flush()
    heart, words = ("".join(t for kind, t in pieces if kind is one) for one in (Heart, Text))
    return heart, words, bool(splitter.closing)
