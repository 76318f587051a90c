"""Requests in the Messages protocol.

The lines are taken a round at a time: a step, and all that comes before the next. A round is
settled, and so encoded for good, when the next step comes. Only then is it known whether a hosted
call that it left open was answered. The last round is encoded anew for each request.

Cache marks are put in as the body is joined. They are in neither the settled bytes nor the seals.
"""

import itertools

import msgspec
from msgspec import Struct, field, structs

from wryme_actors.config.shop import Quirk
from wryme_actors.history.entries import INBOX, Call
from wryme_actors.history.replay import Line, Returned, Said, Spoke
from wryme_actors.wire.anthropic import content, parameters, seals
from wryme_actors.wire.body import joined
from wryme_actors.wire.decoder import Expected
from wryme_actors.wire.faults import Remedy
from wryme_actors.wire.loose import Json
from wryme_actors.wire.request import Request

# A user must speak first, and last. These words are part of stored conversations' prefixes.
_OPENING = "[The conversation begins.]"
_GO_ON = "[Go on.]"
_AFTER_LAST_BLOCK = len(b"}]},")

_encode = msgspec.json.encode


class _Round(Struct):
    step: Spoke | None = None
    after: list[Said | Returned] = field(default_factory=list)


class _Writer(Struct):
    """Writes rounds as JSON, with a comma after each message. A copy carries on from here."""

    seal: str
    size: int = 0
    thoughts_left_out: int = 0
    # This is where the request for the model's latest step ended, and so what the cache holds.
    answered_at: int = 0
    open_calls: frozenset[str] = frozenset()  # Their results are in the next step.
    resumes: Json | None = None  # The last message is a paused step, and these fields go with it.

    def write(self, round: _Round, next_step: Spoke | None) -> bytes:
        written = [self._step(round, round.step, next_step)] if round.step else []
        for are_results, lines in itertools.groupby(round.after, lambda x: isinstance(x, Returned)):
            if are_results:
                results = [content.result(line) for line in lines if isinstance(line, Returned)]
                written.append(self._message("user", results))
            else:
                written += [self._message("user", content.said(line)) for line in lines]
        if not self.size:
            written.append(self._message("user", [content.text(_OPENING)]))
        elif not round.after and self.resumes is None and any(written):
            written.append(self._message("user", [content.text(_GO_ON)]))
        return b"".join(written)

    def _step(self, round: _Round, step: Spoke, next_step: Spoke | None) -> bytes:
        if not _is_delivery(step):
            self.answered_at = self.size
        calls, results = content.hosted_ids(step)
        # The shop runs a call that it left open only if it gets the step back, with nothing after
        # it but our own calls' results. It refuses any other call or result that stands alone.
        pause, open_calls = content.pause(step), calls - results
        goes_on = bool(round.after) or pause is not None
        if not goes_on or any(isinstance(line, Said) for line in round.after):
            open_calls = set()
        elif next_step:
            open_calls &= content.hosted_ids(next_step)[1]
        unpaired = (calls - results - open_calls) | (results - calls - self.open_calls)
        self.open_calls = frozenset(open_calls)
        blocks = content.spoken(step, self.seal, unpaired)
        sent = sum(block["type"] in content.THINKING for block in blocks)
        self.thoughts_left_out += content.signed_thoughts(step.parts) - sent
        if written := self._message("assistant", blocks):
            self.resumes = pause
        return written

    def _message(self, role: str, blocks: list[Json]) -> bytes:
        if not blocks:
            return b""
        written = _encode({"role": role, "content": blocks}) + b","
        self.seal = seals.after(self.seal, written)
        self.size += len(written)
        self.resumes = None
        return written


def _is_delivery(step: Spoke) -> bool:
    return all(isinstance(part, Call) and part.name == INBOX for part in step.parts)


class MessagesEncoder:
    """It serves one system prompt and one list of tools, since the seals begin with those."""

    def __init__(self, remedies: frozenset[Remedy]) -> None:
        self.thoughts_left_out = 0
        self._remedies = remedies
        self._settled = bytearray()
        self._writer: _Writer | None = None
        self._rounds = [_Round()]

    def add(self, line: Line) -> None:
        if isinstance(line, Spoke):
            self._rounds.append(_Round(line))
        else:
            self._rounds[-1].after.append(line)

    def body(self, request: Request) -> tuple[bytes, Expected]:
        head = parameters.head(request)
        if self._writer is None:
            preamble = {key: head.get(key) for key in ("tools", "system")}
            self._writer = _Writer(seals.after_blocks("", [preamble]))
        for round, following in itertools.pairwise(self._rounds):
            self._settled += self._writer.write(round, following.step)
        del self._rounds[:-1]
        writer = structs.replace(self._writer)
        last = writer.write(self._rounds[0], None)
        self.thoughts_left_out = writer.thoughts_left_out

        messages: list[bytes | memoryview] = [memoryview(self._settled), last]
        mark = head.pop("cache_control", None) or {"type": "ephemeral"}  # `extra` may give a ttl.
        if Quirk.NO_CACHE_MARKS not in self._remedies:
            head |= {
                key: _last_marked(head[key], mark) for key in ("tools", "system") if key in head
            }
            # A mark finds what was cached only up to 20 blocks back, and a round may add more.
            for end in sorted({writer.answered_at, writer.size} - {0}, reverse=True):
                messages = _with_mark(messages, end - _AFTER_LAST_BLOCK, mark)
        tail = parameters.tail(request, head) | (writer.resumes or {})
        body = joined(head, "messages", _without_last_comma(messages), tail)
        # The cap holds for each of the model's answers, and hosted tools make it answer many times.
        cap = head["max_tokens"] if not request.station.hosted else None
        return body, Expected(cap if isinstance(cap, int) else None, seal=writer.seal)


def _last_marked(blocks: object, mark: Json) -> object:
    if not (isinstance(blocks, list) and blocks and isinstance(blocks[-1], dict)):
        return blocks  # It came from `extra`.
    return [*blocks[:-1], blocks[-1] | {"cache_control": mark}]


def _with_mark(pieces: list[bytes | memoryview], at: int, mark: Json) -> list[bytes | memoryview]:
    first, *rest = pieces
    if at >= len(first):
        return [first, *_with_mark(rest, at - len(first), mark)]
    return [first[:at], b',"cache_control":' + _encode(mark), first[at:], *rest]


def _without_last_comma(pieces: list[bytes | memoryview]) -> list[bytes | memoryview]:
    *earlier, last = filter(None, pieces)
    return [*earlier, last[:-1]]
