"""What every protocol's decoder shares: errors in a stream, live text, and the finished answer."""

import abc
import re
from collections.abc import Container

import attrs

from wryme_actors.history.entries import Call, Hosted, Part
from wryme_actors.history.events import Brain, Heart, Text
from wryme_actors.history.text import mint_id, storable, storable_json
from wryme_actors.replies import Usage
from wryme_actors.wire import faults, loose
from wryme_actors.wire.faults import Fault
from wryme_actors.wire.loose import Json

Channel = type[Text] | type[Brain] | type[Heart]
Live = tuple[Channel, str] | Hosted

WHOLE = "whole"  # This names the one event of a shop that answered without streaming.


@attrs.frozen
class Answer:
    parts: tuple[Part, ...]
    usage: Usage
    cut_short: str | None  # why the answer is incomplete, if it is
    response_id: str | None


@attrs.frozen
class Expected:
    """What the request implies for its response."""

    cap: int | None = None
    warm: bool = False
    previous_response_id: str | None = None
    used_ids: Container[str] = frozenset()


class Decoder(abc.ABC):
    """Call `decode` and `take_live` as events come, then `finish`. They raise only `Fault`."""

    def __init__(self, expected: Expected) -> None:
        self.events = 0  # of progress, so not comments and pings
        self.ended = False  # the answer is whole, though its usage may still come
        self.closed = False  # nothing more will come
        self.usage = Usage()
        self._expected = expected
        self._cut_short: str | None = None
        self._response_id = ""
        self._live: list[tuple[Channel, list[str]] | Hosted] = []
        self._half_pair = ""

    @abc.abstractmethod
    def _event(self, name: str, event: Json) -> None: ...

    @abc.abstractmethod
    def _parts(self) -> list[Part]:
        """All that has come, with calls as the shop sent them."""

    def _done(self) -> None:
        self.closed = True

    def decode(self, name: str, data: str) -> None:
        if name == "error":
            raise faults.from_body(None, data[:65_536])
        if data == "[DONE]":
            self._done()
        elif data.startswith(("{", "[")):
            try:
                for event in loose.tables(loose.parse(data)):
                    failed = event.get("error") or "error" in (
                        event.get("object"),
                        event.get("type"),
                    )
                    # Such as response.mcp_call.failed, which tells of one item only.
                    if failed and loose.label(event.get("type")).count(".") < 2:
                        raise faults.classify(None, event)
                    self._event(name, event)
            except (ValueError, RecursionError):
                # Skipping it would pass off an answer with a hole in it as whole.
                raise Fault("an event is not valid JSON", "try later", passing=True) from None

    def take_live(self) -> list[Live]:
        """What watchers have not been shown, with adjacent text merged."""
        taken: list[Live] = []
        for item in self._live:
            if isinstance(item, Hosted):
                taken.append(item)
                continue
            text, self._half_pair = self._half_pair + "".join(item[1]), ""
            if "\ud800" <= text[-1] <= "\udbff":  # the next delta has the other half
                text, self._half_pair = text[:-1], text[-1]
            if text:
                taken.append((item[0], storable(text)))
        self._live.clear()
        return taken

    def has_output(self) -> bool:
        return bool(self._parts())

    def partial(self) -> tuple[Part, ...]:
        """What is worth keeping of a response that did not finish. Its calls are never run."""
        return tuple(part for part in self._parts() if not isinstance(part, Call))

    def finish(self) -> Answer:
        if not self.ended:
            raise Fault("the stream ended before the response did", "try later", passing=True)
        cap = self._expected.cap
        if cap and self.usage.output_tokens >= cap:
            self._cut_short = self._cut_short or "max_output_tokens"
        parts, taken = self._parts(), set[str]()
        chained = self._expected.warm
        for index, part in enumerate(parts):
            if isinstance(part, Call):
                parts[index] = call = self._call(part, index == len(parts) - 1, taken)
                chained = chained and call.wire_id is not None  # or the shop cannot match results
        response_id = self._response_id if chained else None
        return Answer(tuple(parts), self.usage, self._cut_short, response_id or None)

    def _call(self, sent: Call, last: bool, taken: set[str]) -> Call:
        arguments, whole = loose.arguments(sent.arguments)
        if last and self._cut_short and sent.arguments.strip() in ("", "{}"):
            arguments, whole = "", False  # cut before they began, though vLLM then sends {}
        fresh = sent.id not in taken and sent.id not in self._expected.used_ids
        taken.add(sent.id)
        wire_id = sent.id if fresh and re.fullmatch(r"[!-~]{1,64}", sent.id) else None
        return Call(mint_id(), sent.name, arguments, whole, wire_id, sent.opaque)

    def _show(self, channel: Channel, text: str) -> None:
        last = self._live[-1] if self._live else None
        if isinstance(last, tuple) and last[0] is channel:
            last[1].append(text)
        else:
            self._live.append((channel, [text]))


def known(fields: Json) -> Json:
    """The fields that say something, made storable, so that a later blank overwrites nothing."""
    return {storable(k): storable_json(v) for k, v in fields.items() if v not in (None, "", [], {})}
