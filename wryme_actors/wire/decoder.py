"""What every protocol's decoder shares: errors in a stream, live text, and the finished answer."""

import abc
import math
import re
from collections.abc import Container
from typing import Any

import attrs
from msgspec import Struct

from wryme_actors.history.entries import Call, Hosted, Part, Thought, Words
from wryme_actors.history.events import Brain, Heart, Text
from wryme_actors.history.text import TOO_MANY_ITEMS, is_crowded, mint_id, storable, storable_json
from wryme_actors.replies import COST_DIGITS, Usage
from wryme_actors.wire import faults, loose, think
from wryme_actors.wire.body import NO_GROWTH, Growth
from wryme_actors.wire.faults import CAPPED, Fault
from wryme_actors.wire.loose import Json
from wryme_actors.wire.stops import StopFinder
from wryme_actors.wire.think import ThinkSplitter

Channel = type[Text] | type[Brain] | type[Heart]
Live = tuple[Channel, str] | Hosted

WHOLE = "whole"  # This names the one event of a shop that answered without streaming.
_MOST_PARTS = 16_384  # This is far more than any model writes, and few enough to go through.
_ABSURD_COST = 1e9  # Below this, a sum of billionths fits in a store's integers.


class Answer(Struct, frozen=True):
    parts: tuple[Part, ...]
    usage: Usage
    cut_short: str | None  # why the answer is incomplete, if it is
    response_id: str | None
    paused: bool = False  # The shop has more to do, and goes on when it is asked again.
    stopped: bool = False  # We ended it at a stop sequence, so its usage may not have come.


class Expected(Struct, frozen=True):
    """What the request implies for its response."""

    cap: int | None = None
    warm: bool = False
    previous_response_id: str | None = None
    used_ids: Container[str] = frozenset()
    seal: str = ""  # It is a digest of the request, where the shop's signatures cover that.
    # These two hold even if the shop was not told, or pays no heed.
    stop: tuple[str, ...] = ()
    one_call: bool = False
    growth: Growth = NO_GROWTH  # This spares the trace from comparing the whole body.


class Decoder(abc.ABC):
    """Call `decode` and `take_live` as events come, then `finish`. They raise only `Fault`."""

    def __init__(self, expected: Expected) -> None:
        self.events = 0  # of progress, so not comments and pings
        self.ended = False  # the answer is whole, though its usage may still come
        self.closed = False  # nothing more will come
        self.usage = Usage()
        self._stated = Usage()  # `usage` also has what the shop left out of these counts
        self._stated_total = 0
        self._expected = expected
        self._cut_short: str | None = None
        self._paused = False
        self._response_id = ""
        self._live: list[tuple[Channel, list[str]] | Hosted] = []
        self._half_pair = ""
        self._splitters: dict[object, ThinkSplitter] = {}  # one for each message
        self._stops = StopFinder(expected.stop) if expected.stop else None

    @abc.abstractmethod
    def _event(self, name: str, event: Json) -> None: ...

    @abc.abstractmethod
    def _parts(self) -> list[Part]:
        """All that has come, with calls as the shop sent them."""

    def _done(self) -> None:
        self.closed = True

    def decode_plain(self, data: bytes) -> bool:
        """A short cut for the usual delta. It does just what `decode` would, or returns False."""
        return False

    def decode(self, name: str, data: str) -> None:
        if name == "error":
            raise faults.from_body(None, data[:65_536])
        if data == "[DONE]":
            self._done()
        elif data.startswith(("{", "[")):
            if is_crowded(data):
                raise Fault(f"an event cannot be read: {TOO_MANY_ITEMS}", "check the shop's url")
            try:
                for event in loose.tables(loose.parse(data)):
                    kinds = event.get("object"), event.get("type")
                    failed = event.get("error") or "error" in kinds
                    # A longer type, such as response.mcp_call.failed, is about one item only.
                    if failed and loose.label(event.get("type")).count(".") < 2:
                        raise faults.classify(None, event)
                    self._event(name, event)
            except (ValueError, RecursionError):
                # Skipping it would pass off an answer with a hole in it as whole.
                raise Fault("an event is not valid JSON", "try later", passing=True) from None

    def take_live(self) -> list[Live]:
        """What watchers have not been shown, with adjacent text merged."""
        if self.closed:
            self._show_held()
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
        parts = self._thoughts_apart(self._parts(), final=False)
        return tuple(part for part in parts if not isinstance(part, Call))

    def finish(self) -> Answer:
        if not self.ended:
            raise Fault("the stream ended before the response did", "try later", passing=True)
        cap = self._expected.cap
        if cap and self._stated.output_tokens >= cap:  # reasoning that is counted apart has no cap
            self._cut_short = self._cut_short or CAPPED
        parts, taken = self._parts(), set[str]()
        if len(parts) > _MOST_PARTS:
            raise Fault(f"the response has over {_MOST_PARTS} parts", "set the station's verbosity")
        final = not self._cut_short and not any(isinstance(part, Call) for part in parts)
        parts = self._thoughts_apart(parts, final=final)
        stopped = bool(self._stops and self._stops.found)
        if stopped:
            self._cut_short, self._paused = None, False
        calls = [index for index, part in enumerate(parts) if isinstance(part, Call)]
        if too_many := self._expected.one_call and len(calls) > 1:
            del parts[calls[1] :]
        chained = self._expected.warm and not (stopped or too_many)  # The shop has more than we.
        for index, part in enumerate(parts):
            if isinstance(part, Call):
                parts[index] = call = self._call(part, index == len(parts) - 1, taken)
                chained = chained and call.wire_id is not None  # or the shop cannot match results
        response_id = (self._response_id or None) if chained else None
        return Answer(tuple(parts), self.usage, self._cut_short, response_id, self._paused, stopped)

    def _call(self, sent: Call, last: bool, taken: set[str]) -> Call:
        arguments, whole = loose.arguments(sent.arguments)
        if last and self._cut_short and sent.arguments.strip() in ("", "{}"):
            arguments, whole = "", False  # cut before they began, though vLLM then sends {}
        fresh = sent.id not in taken and sent.id not in self._expected.used_ids
        taken.add(sent.id)
        wire_id = sent.id if fresh and re.fullmatch(r"[!-~]{1,64}", sent.id) else None
        return Call(mint_id(), sent.name, arguments, whole, wire_id, sent.opaque)

    def _count(self, stated: Usage, total: int) -> None:
        """Take the shop's counts, and add the tokens that only its total or its details have."""
        self._stated, self._stated_total = stated, total or self._stated_total
        input, output = stated.input_tokens, stated.output_tokens
        cached, reasoning = stated.cached_tokens, stated.reasoning_tokens
        missing = max(0, self._stated_total - stated.total_tokens)
        if missing and (not input or (missing == cached != reasoning)):
            input += missing
        elif missing:
            output, reasoning = output + missing, max(reasoning, missing)
        elif reasoning > output and self._stated_total != stated.total_tokens:
            output += reasoning
        self.usage = attrs.evolve(
            stated, input_tokens=input, output_tokens=output, reasoning_tokens=reasoning
        )

    def _thoughts_apart(self, parts: list[Part], *, final: bool) -> list[Part]:
        """Make a `Thought` of each message's opening `<think>` block.

        A `final` answer that never closes its block stays words, or the reply would be empty.
        """
        self._show_held()
        apart: list[Part] = []
        for part in parts:
            if not isinstance(part, Words):
                apart.append(part)
                continue
            heart, words, unclosed = think.split(part.text)
            if unclosed and final:
                heart, words = "", part.text
                self._show(Text, words)
            if heart.strip():
                apart.append(Thought(heart=heart))
            if words.strip():
                apart.append(attrs.evolve(part, text=words))
        self._show_held()
        return self._stops.cut(apart) if self._stops else apart

    def _show_content(self, message: object, text: str) -> None:
        """Show more of a message's content, which may open with reasoning."""
        splitter = self._splitters.get(message)
        if splitter is None:
            splitter = self._splitters[message] = ThinkSplitter()
        if splitter.in_words:
            self._show(Text, text)
        else:
            for piece in splitter.feed(text):
                self._show(*piece)

    def _show_held(self) -> None:
        for splitter in self._splitters.values():
            for piece in splitter.flush():
                self._show(*piece)
        if self._stops and (held := self._stops.flush()):
            self._add_live(Text, held)

    def _show(self, channel: Channel, text: str) -> None:
        if self._stops and channel is Text:
            text = self._stops.feed(text)
            if self._stops.found:  # Hanging up is the only way to stop the model.
                self.ended = self.closed = True
            if not text:
                return
        self._add_live(channel, text)

    def _add_live(self, channel: Channel, text: str) -> None:
        last = self._live[-1] if self._live else None
        if isinstance(last, tuple) and last[0] is channel:
            last[1].append(text)
        else:
            self._live.append((channel, [text]))


def reported_cost(usage: Json, so_far: float | None) -> float | None:
    """What a shop says that it charged, as OpenRouter and Perplexity do, or else `so_far`."""
    costs: list[Any] = [loose.table(usage.get("cost")).get("total_cost", usage.get("cost"))]
    if usage.get("is_byok"):  # With the user's own key at the provider, `cost` is only a fee.
        costs.append(loose.table(usage.get("cost_details")).get("upstream_inference_cost"))
    if all(type(cost) in (int, float) and 0 <= cost < _ABSURD_COST for cost in costs):
        return round(math.fsum(costs), COST_DIGITS)
    return so_far


def known(fields: Json) -> Json:
    """The fields that say something, made storable, so that a later blank overwrites nothing."""
    return {storable(k): storable_json(v) for k, v in fields.items() if v not in (None, "", [], {})}
