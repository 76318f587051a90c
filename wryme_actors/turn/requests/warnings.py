"""What a request went without, in the sentences that its turn's reply carries."""

from collections.abc import Collection, Iterator

from wryme_actors.config.shop import Quirk
from wryme_actors.config.station import Station, sampling
from wryme_actors.history import attachments, view
from wryme_actors.history.entries import Delivery, Origin, Step, Thought
from wryme_actors.memory.pages import edition
from wryme_actors.tools.schema.portable import portable
from wryme_actors.turn.requests.question import Question
from wryme_actors.wire.protocol import protocol_named

_SCHEMA_IN_WORDS = "The answer's schema was stated in words, and not enforced"
_LEAST_REASONING = "The dial patience was raised to the least that the model takes"


def went_without(
    question: Question, station: Station, origin: Origin, quirks: Collection[Quirk]
) -> Iterator[str]:
    transcript = question.transcript
    for omission in view.withheld_from(transcript, origin.shop):
        if not omission.part.startswith("page") or omission.part in map(edition, question.pages):
            yield omission.text
    if transcript.attachments_from:
        yield "Older attachments were not sent, to keep the request under Limits.request_bytes."
    schema = None if {Quirk.NO_SCHEMA, Quirk.PLAIN_SCHEMAS} & {*quirks} else question.schema
    if schema and not protocol_named(origin.protocol).can_enforce(portable(schema)):
        yield f"{_SCHEMA_IN_WORDS}, because the protocol {origin.protocol} cannot express it."
    for dial in sampling(station):
        if dial not in protocol_named(origin.protocol).sampling:
            yield f"The dial {dial} was not sent, because the protocol {origin.protocol} lacks it."
    if Quirk.NO_INBOX_CALLS in quirks:  # Then no call of ours turns thinking off.
        quirks = {*quirks} - {Quirk.THINKING_BUDGET}
    for quirk in sorted(quirks):
        if loss := _loss(quirk, question, station):
            yield f"{loss}, because {origin.model} at shop {origin.shop!r} has the quirk {quirk}."


def lost_to_choice(station: Station, origin: Origin) -> Iterator[str]:
    thinks = (station.patience or station.brainy) and station.patience != "none"
    if thinks and not protocol_named(origin.protocol).thinks_when_forced:
        yield f"Reasoning was off, because {origin.protocol} rules it out with a tool_choice."


def lost_thinking(question: Question, origin: Origin, left_out: int) -> Iterator[str]:
    """Warn of signed thinking that was left out, unless a summary had already made it stale."""
    if not left_out:
        return
    transcript = question.transcript
    older = transcript.entries[: transcript.count_before(transcript.summary_at)]
    own = (step for step in older if isinstance(step, Step) and step.origin == origin)
    if left_out > sum(isinstance(p, Thought) and "seal" in p.opaque for s in own for p in s.parts):
        yield (
            "The model did not see its earlier thinking, because the prompt, the tools or an"
            " earlier message has changed since."
        )


def _loss(quirk: Quirk, question: Question, station: Station) -> str | None:
    """A quirk that only respells a request loses nothing."""
    match quirk:
        case Quirk.NO_TOOLS if question.has_tools or station.hosted:
            return "The model had no tools"
        case Quirk.NO_IMAGES if question.transcript.has_attachments:
            entries = question.transcript.entries
            kinds = {attachments.kind(one) for entry in entries for one in attachments.of(entry)}
            unseen = ["images"] * ("picture" in kinds) + ["PDFs"] * ("pdf" in kinds)
            return f"The model saw no {' or '.join(unseen)}" if unseen else None
        case Quirk.NO_REASONING if station.patience or station.brainy:
            return "The reasoning dials, patience and brainy, were not sent"
        case Quirk.MINIMAL_REASONING if station.patience == "none":
            return _LEAST_REASONING
        case Quirk.LOW_REASONING if station.patience in ("none", "minimal"):
            return _LEAST_REASONING
        case Quirk.REASONING_OFF if question.tools and station.patience != "none":
            return "Reasoning (the dial patience) was off, which the Responses protocol may avoid"
        case Quirk.NO_REASONING_SUMMARY if station.brainy not in (None, "hush"):
            return "The dial brainy, for a summary of the reasoning, was not sent"
        case Quirk.NO_TEMPERATURE if dials := sampling(station):
            names = ["boldness"] * (station.boldness is not None) + [*dials]
            return f"The sampling dials ({', '.join(names)}) were not sent"
        case Quirk.NO_TEMPERATURE if station.boldness is not None:
            return "The dial boldness, the temperature, was not sent"
        case Quirk.NO_SCHEMA if question.schema:
            return _SCHEMA_IN_WORDS
        case Quirk.THINKING_BUDGET if station.patience != "none" and _answers_a_delivery(question):
            return "The model did not think about a delivery, which no-inbox-calls would allow"
        case Quirk.NO_STREAM_OPTIONS:
            return "The shop was not asked for its usage, so tokens may be estimated"
        case Quirk.NO_REASONING_REPLAY if _has_reasoned(question):
            return "The model did not see its earlier reasoning"
    return None


def _answers_a_delivery(question: Question) -> bool:
    return any(isinstance(entry, Delivery) for entry in question.transcript.entries[-1:])


def _has_reasoned(question: Question) -> bool:
    steps = (entry for entry in question.transcript.entries if isinstance(entry, Step))
    return any(isinstance(part, Thought) and part.opaque for step in steps for part in step.parts)
