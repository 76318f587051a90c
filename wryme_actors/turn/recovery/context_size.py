"""The size of the context that a turn's requests must fit in, and whether one of them did not.

Some shops drop the oldest messages of a request that is too long, and answer as if all were well.
The only sign is a count of input tokens that is too low. That has harmless causes too, so it is
believed only if a probe with still more in it is counted no higher.
"""

from collections.abc import Callable

from msgspec import Struct, structs

from wryme_actors.history import compaction
from wryme_actors.history.entries import PERSON, Entry, Message, Step, Thought, Words
from wryme_actors.transport.contexts import ModelContext
from wryme_actors.turn.recovery.probes import HARMLESS
from wryme_actors.turn.requests.question import Question
from wryme_actors.turn.requests.retries import Requests
from wryme_actors.wire.decoder import Answer
from wryme_actors.wire.faults import CONTEXT_FULL, Fault, Stale
from wryme_actors.wire.sizes import Size

_FITS_ANYWHERE = 400  # Any context holds this many tokens, so the shop is not asked about less.
_LONG_OPENING = 2_000  # A first request has nothing to compact, so a shorter one needs no size.
_LONG_ANSWER = 128  # An answer of this many tokens may have run into the end of the context.
_DENSEST, _SPARSEST = 2, 8  # Nearly all text has between so many bytes to a token.
_LEAST_FILLER = 64
_LAST_TOKENS = 2  # Servers differ by this much in where they say that a context ends.


class Truncated(Fault):
    """The shop answered without having read all of the request."""


class ContextSize(Struct, eq=False):
    _requests: Requests
    _warn: Callable[[str], None]

    @property
    def tokens(self) -> int | None:
        """The smaller of the station's `context` and the shop's own, of those that are known."""
        own, size = self._requests.station.context, self._size
        return min(own or size.tokens, size.tokens) if size else own

    @property
    def cuts(self) -> bool:
        """Whether the shop is known to drop what does not fit."""
        return (size := self._size) is not None and size.cuts

    @property
    def _size(self) -> Size | None:
        route = self._requests.known_route
        return route.context.size if route else None

    async def find_out(self, question: Question, *, again: bool = False) -> None:
        """Ask the shop for its size, if that is unknown and the question is large enough."""
        route, transcript = self._requests.known_route, question.transcript
        if route and not route.context.is_due(again=again):
            return
        opening = not (transcript.summary or any(isinstance(e, Step) for e in transcript.entries))
        if question.tokens() < (_LONG_OPENING if opening else _FITS_ANYWHERE):
            return
        if question.preamble_bytes() + compaction.sent(transcript) < _DENSEST * _FITS_ANYWHERE:
            return  # The shop's count included something of its own.
        try:
            context = (await self._requests.find_route()).context
        except Fault:
            return  # The request itself will meet this again, and retry.
        if context.is_due(again=again):
            await self._ask(context)

    def needed(self, question: Question) -> int:
        """Guess the question's tokens. The shop's last count misses a prompt that has grown."""
        if not self.cuts:
            return question.tokens()
        preamble = question.preamble_bytes()
        afresh = preamble // 4 + compaction.size(self._as_sent(question)) // 5
        return max(compaction.tokens(question.transcript, lambda: preamble * 3 // 4), afresh)

    def would_be_cut(self, question: Question) -> bool:
        size = self._size
        return size is not None and size.cuts and self.needed(question) >= size.tokens

    async def checked(self, question: Question, answer: Answer) -> Answer:
        """Raises `Truncated`. An answer that filled the context comes back as cut short."""
        route, attempt, usage = self._requests.route, self._requests.sender.latest, answer.usage
        assert route and attempt
        if attempt.estimated or compaction.used_hosted_tools(answer.parts):
            return answer
        context = route.context
        long = usage.output_tokens >= _LONG_ANSWER and usage.total_tokens >= _FITS_ANYWHERE
        if context.unloaded or (long and context.is_due()):
            await self._ask(context)
            context.unloaded = False  # If it does not tell after an answer, it never will.
        if await self._was_cut(question, usage.input_tokens, bool(attempt.broke_prefix), context):
            size = context.size
            cause = "it dropped part of a request that is too long for its context"
            cause += f" of {size.tokens} tokens" if size else ""
            advice = f"shorten the input, or {size.how_to_raise if size else 'raise that size'}"
            raise Truncated(cause, advice, overflow=True, shop=route.origin.shop)
        if context.stated and abs(usage.total_tokens - context.stated.tokens) <= _LAST_TOKENS:
            return structs.replace(answer, cut_short=answer.cut_short or CONTEXT_FULL)
        if (size := context.stated) and size.cuts and usage.total_tokens > size.tokens:
            self._warn(
                f"The answer outgrew the context of {size.tokens} tokens, so the model lost sight"
                f" of older text while it wrote; {size.how_to_raise}."
            )
        return answer

    async def _was_cut(
        self, question: Question, count: int, changed: bool, context: ModelContext
    ) -> bool:
        size = context.stated
        if size and size.cuts and size.tokens - _LAST_TOKENS <= count <= size.tokens:
            return True
        before, expected = self._expected(question, changed)
        if max(before, count) < _FITS_ANYWHERE:
            return False
        if self.would_be_cut(question):
            filler = _LEAST_FILLER
        elif expected > max(count, context.takes):
            filler = max(expected - count, count // 4, _LEAST_FILLER)
        else:
            return False
        if count > question.preamble_bytes() + compaction.size(self._as_sent(question)):
            return False  # Whatever has more tokens than bytes has lost none.
        if await self._has_room(question, count, filler):
            # Each probe is larger than the last by a share, so all of them cost little.
            context.note_taken(max(expected, count) * 5 // 4)
            return False
        await self._ask(context)  # It may have been restarted with another size.
        explained = context.stated and context.stated.cuts and self.would_be_cut(question)
        # A shop that drops a long message whole keeps far less than it could.
        longest = max(compaction.size([entry]) for entry in self._as_sent(question)) // _SPARSEST
        if not explained and longest < max(before, count):
            context.note_cut(max(before, count))
        return True

    def _expected(self, question: Question, changed: bool) -> tuple[int, int]:
        """The count for the request that this one extends, and the least that this one can have."""
        assert self._requests.route
        entries = question.transcript.entries
        index = None if changed else compaction.last_counted(entries)
        step = None if index is None else entries[index]
        if not (isinstance(step, Step) and step.origin == self._requests.route.origin):
            whole = compaction.size(self._as_sent(question), text_only=True)
            return 0, (question.preamble_bytes() + whole) // _SPARSEST
        grown = compaction.size(entries[index:], text_only=True) // (2 * _SPARSEST)
        # Many shops leave a turn's reasoning out once the user has spoken again.
        reasoning = 0
        for earlier in (entries[at] for at in reversed(range(index or 0))):
            if earlier.turn != step.turn:
                break
            if isinstance(earlier, Step) and any(isinstance(p, Thought) for p in earlier.parts):
                reasoning += earlier.usage.output_tokens
        return step.usage.input_tokens, step.usage.input_tokens + grown - reasoning

    async def _has_room(self, question: Question, count: int, filler: int) -> bool:
        """Whether the shop counts more tokens when `filler` more are sent, and so cuts nothing.

        A probe that is refused, or that fails, is no proof of a cut either.
        """
        opening = Message("Hello." + " the" * filler), Step((Words("Hello."),), PERSON)
        try:
            longer = await self._count(question, [*opening, *self._as_sent(question)])
            if not longer or longer >= count + filler * 3 // 4:
                return True
            # Some shops report the same count whatever they are sent.
            return longer == count == await self._count(question, [HARMLESS])
        except Fault:
            return True

    async def _count(self, question: Question, entries: list[Entry]) -> int | None:
        probe = question.probe(entries)
        request = await self._requests.render(probe, [Stale.CHAIN])
        answer = await self._requests.send(probe, structs.replace(request, until="usage"))
        attempt = self._requests.sender.latest
        assert attempt
        return None if attempt.estimated else answer.usage.input_tokens

    def _as_sent(self, question: Question) -> list[Entry]:
        return [entry for _, entry in self._requests.as_sent(question.transcript)]

    async def _ask(self, context: ModelContext) -> None:
        await self._requests.sender.wait(0)  # A turn that waits for a shop lets another run.
        await context.ask()
