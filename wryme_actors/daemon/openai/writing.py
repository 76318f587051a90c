"""What the writers of both protocols share: an answer goes out whole, or as server-sent events."""

import abc
import json

from wryme_actors import WrymeError
from wryme_actors.daemon.openai.errors import Json
from wryme_actors.daemon.openai.follower import Answer, Audience
from wryme_actors.daemon.openai.requests import WARNINGS
from wryme_actors.daemon.routing.route import Emit
from wryme_actors.history.entries import Words

DONE = b"data: [DONE]\n\n"


class Stream(Audience, abc.ABC):
    live = True

    def __init__(self, emit: Emit) -> None:
        self._emit = emit

    @abc.abstractmethod
    async def begin(self) -> None: ...

    @abc.abstractmethod
    async def end(self, answer: Answer) -> None: ...

    @abc.abstractmethod
    def failure(self, error: WrymeError) -> bytes:
        """The last bytes of a stream that cannot go on."""


def frame(value: Json, event: str | None = None) -> bytes:
    return ((f"event: {event}\n" if event else "") + f"data: {json.dumps(value)}\n\n").encode()


def metadata(given: dict[str, str], answer: Answer) -> dict[str, str]:
    """A turn's warnings go in the metadata, since the specs have no field for them."""
    warnings = f"{given.get(WARNINGS, '')} {answer.warnings}".strip()
    return given | {WARNINGS: warnings} if warnings else given


def citations(words: Words) -> list[Json]:
    """A source is kept for its whole step, so it covers all the words."""
    span = {"start_index": 0, "end_index": len(words.text)}
    return [{"url": one.url, "title": one.title} | span for one in words.citations]
