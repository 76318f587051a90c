"""Sending one request: the turn's end of a protocol stream, and the attempt's trace."""

from collections.abc import Callable, Sequence

import attrs
import trio
from msgspec import Struct, field, structs

from wryme_actors import telemetry
from wryme_actors.actors.mailbox import take
from wryme_actors.actors.stream import Deltas, Failed, Finished, start_stream
from wryme_actors.config.limits import Limits
from wryme_actors.config.secrets import Secrets
from wryme_actors.config.station import priced, unpriced
from wryme_actors.history import attachments, compaction
from wryme_actors.history.entries import Call, Entry, Hosted, Step, Thought, Words
from wryme_actors.history.events import ToolCalled, ToolReturned
from wryme_actors.history.files import Reference
from wryme_actors.history.text import clip, storable
from wryme_actors.history.transcript import Transcript
from wryme_actors.replies import Usage
from wryme_actors.store.engine.patience import until_available
from wryme_actors.store.history.traces import Traced
from wryme_actors.store.reader import Reader
from wryme_actors.timing import Stopwatch
from wryme_actors.traces import Attempt
from wryme_actors.transport.receipt import Receipt
from wryme_actors.transport.routing import Route
from wryme_actors.turn.journal import Journal
from wryme_actors.turn.places import Place
from wryme_actors.turn.requests import spending
from wryme_actors.turn.requests.question import Question
from wryme_actors.turn.requests.recorder import Basis, Recorded, Recorder
from wryme_actors.wire import loose
from wryme_actors.wire.decoder import Answer, Live
from wryme_actors.wire.faults import FILTERED
from wryme_actors.wire.protocol import protocol_named
from wryme_actors.wire.renderer import Rendered, Renderer
from wryme_actors.wire.request import Request

_LONGEST_ERROR = 500
_LONGEST_NAME = 256


class _Exchange(Struct, eq=False):
    """One attempt, as far as it has come."""

    question: Question
    basis: Basis
    clock: Stopwatch = field(default_factory=Stopwatch)
    in_line: float = 0
    recorded: Recorded | None = None  # It is there from the moment that the request is sent.
    first_delta: float | None = None
    outcome: Finished | Failed | None = None


@attrs.define(kw_only=True, eq=False)
class Sender:
    _journal: Journal
    _reader: Reader
    _recorder: Recorder
    place: Place
    _limits: Limits
    _secrets: Secrets
    _watched: Callable[[], bool]
    _vetted: bool  # Text must pass a hook, so none is shown or kept before its step is whole.
    latest: Attempt | None = attrs.field(default=None, init=False)

    async def render(
        self, renderer: Renderer, transcript: Transcript, request: Request
    ) -> Rendered:
        self.place.take(request.station.name)
        urls = None
        if references := renderer.references(transcript, request):
            urls = await until_available(lambda: self._reader.urls(references))
            self._recorder.learn(urls)
        return renderer.render(transcript, request, urls)

    async def with_contents(self, entries: Sequence[Entry]) -> list[Entry]:
        files = (one for entry in entries for one in attachments.of(entry))
        texts = (one.url for one in files if attachments.kind(one) == "text")
        references = [url for url in texts if isinstance(url, Reference)]
        urls = await until_available(lambda: self._reader.urls(references)) if references else {}
        return [compaction.with_contents(attachments.with_urls(entry, urls)) for entry in entries]

    async def send(
        self, route: Route, request: Rendered, question: Question, basis: Basis
    ) -> Answer:
        """Raises the stream's `Fault`, which names the shop and holds no key."""
        exchange = _Exchange(question, basis)
        shop = route.connections.shop
        with telemetry.attempt_span(shop.name, shop.url, shop.protocol, route.origin.model) as span:
            try:
                answer = await self._exchange(route, request, exchange)
            except BaseException:
                self._keep_partial(exchange, self._trace(exchange, span))
                raise
            usage = self._trace(exchange, span)
        return answer if usage is answer.usage else structs.replace(answer, usage=usage)

    async def wait(self, seconds: float) -> None:
        self.place.leave()
        await trio.sleep(seconds)

    async def _exchange(self, route: Route, request: Rendered, exchange: _Exchange) -> Answer:
        own = exchange.question.purpose == "turn"
        async with route.connections, trio.open_nursery() as nursery:
            self.place.leave()
            exchange.in_line = exchange.clock.seconds()
            exchange.recorded = await self._recorder.record(
                request, exchange.basis, self._journal.row.turns, chained=own
            )
            messages = start_stream(
                nursery, route.connections, request, self._limits, self._secrets, self._watched
            )
            # A cancel reaches the stream, which then still says what had come.
            with messages, trio.CancelScope(shield=True):
                while isinstance(message := await take(messages), Deltas):
                    exchange.first_delta = exchange.first_delta or exchange.clock.seconds()
                    for piece in message.pieces if own else ():
                        self._show(piece)
            assert not isinstance(message, Deltas)
            exchange.outcome = message
            if fault := isinstance(message, Failed) and message.fault:
                fault.cause, fault.shop = self._secrets.redact(fault.cause), route.origin.shop
                if fault.passing and fault.retry_after:
                    fault.retry_after = min(fault.retry_after, self._limits.longest_backoff)
                    # This comes before the next in line is let in, so that it waits too.
                    route.connections.close_for(fault.retry_after)
        if isinstance(message, Finished):
            return message.answer
        assert message.fault  # If the stream was cancelled, so was its nursery, which has raised.
        raise message.fault

    def _trace(self, exchange: _Exchange, span: telemetry.Span) -> Usage:
        """Note the attempt in the journal, and return its usage with the cost."""
        if not (recorded := exchange.recorded):
            return Usage()
        outcome = exchange.outcome or Failed(None, (), Usage(), Receipt())
        error = str(outcome.fault or "cancelled") if isinstance(outcome, Failed) else None
        usage, hosted = spending.used(exchange.question, outcome), spending.hosted_calls(outcome)
        basis, first, id = exchange.basis, exchange.first_delta, outcome.receipt.request_id
        self.latest = attempt = Attempt(
            purpose=exchange.question.purpose,
            station=basis.station.name,
            shop=basis.origin.shop,
            model=storable(basis.origin.model),
            start=exchange.clock.start,
            in_line=exchange.in_line,
            first_delta=first and round(first - exchange.in_line, 6),
            seconds=round(exchange.clock.seconds() - exchange.in_line, 6),
            status=outcome.receipt.status,
            request_id=id and storable(self._secrets.redact_content(id)),
            error=error and storable(clip(error, _LONGEST_ERROR)),
            usage=priced(basis.station, usage, hosted),
            broke_prefix=recorded.broke_prefix,
            estimated=usage is not outcome.usage,
        )
        chained = attempt.purpose == "turn"
        self._journal.trace(Traced(attempt, recorded.stored, recorded.chain, chained))
        span.attempt_ended(attempt, _finish_reason(outcome), lambda: self._heading(outcome, basis))
        for name in unpriced(basis.station, usage, hosted):
            self._journal.warn(
                f"The cost lacks the fee for {name}, which the station's price omits."
            )
        return attempt.usage

    def _heading(self, outcome: Finished | Failed, basis: Basis) -> tuple[str, str]:
        """The shop's names for the response, and for the model that wrote it."""
        try:
            event = loose.table(loose.parse(outcome.receipt.first_event.decode()))
        except (ValueError, RecursionError):
            event = {}
        fields = loose.table(protocol_named(basis.origin.protocol).heading(event))
        id, model = (self._secrets.redact(loose.label(fields.get(k))) for k in ("id", "model"))
        return id[:_LONGEST_NAME], model[:_LONGEST_NAME]

    def _keep_partial(self, exchange: _Exchange, usage: Usage) -> None:
        """If a cancel came at the very end, the whole answer is kept, but none of its calls."""
        if (outcome := exchange.outcome) and exchange.question.purpose == "turn":
            parts = outcome.parts if isinstance(outcome, Failed) else outcome.answer.parts
            kept = (Hosted,) if self._vetted else (Hosted, Thought, Words)
            if parts := tuple(part for part in parts if isinstance(part, kept)):
                self._journal.add(Step(parts, exchange.basis.origin, "failed", usage))

    def _show(self, piece: Live) -> None:
        publish, row = self._journal.publish, self._journal.row
        if isinstance(piece, Hosted):
            call = row.name, row.turns, piece.id, piece.name
            publish(ToolCalled(*call, piece.arguments, hosted=True))
            publish(ToolReturned(*call, piece.output, piece.ok, hosted=True))
        elif not self._vetted:
            channel, text = piece
            publish(channel(row.name, row.turns, text))


def _finish_reason(outcome: Finished | Failed) -> str:
    """It is in the words of OpenTelemetry's conventions."""
    if isinstance(outcome, Failed):
        return "error"
    if why := outcome.answer.cut_short:
        return FILTERED if why == FILTERED else "length"
    return "tool_call" if any(isinstance(part, Call) for part in outcome.parts) else "stop"
