"""When to compact, and where to cut."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import attrs
from msgspec import Struct

from wryme_actors.history import attachments, quoting
from wryme_actors.history.clock import day_of, reading_in
from wryme_actors.history.entries import (
    Call,
    Delivery,
    Entry,
    Hosted,
    Message,
    Nudge,
    Omission,
    Part,
    Result,
    Step,
    Summary,
    Words,
)
from wryme_actors.history.text import clip
from wryme_actors.history.transcript import Transcript
from wryme_actors.history.trim import clippable
from wryme_actors.history.view import visible

BYTES_PER_TOKEN = 3  # errs on the side of more tokens
_FRAMING = 16  # what a template adds around an entry
_IMAGE = 1_000 * BYTES_PER_TOKEN
_PDF_SHARE = 16  # Most of a PDF is fonts and pictures. This guesses 50 kB to 1,400 tokens.
_SHORTEST_CLIP = 256
_TIME = "time"


class Cut(Struct, frozen=True):
    """Drop the first `count` entries, and clip the inputs among the rest."""

    count: int
    clip: int | None = None


def size(entries: Sequence[Entry], *, text_only: bool = False) -> int:
    """UTF-8 bytes, which track tokens across scripts better than characters do.

    `text_only` leaves out pictures and PDFs, which a shop may count as almost nothing.
    """
    total = 0
    for entry in entries:
        total += sum(len(text.encode()) + _FRAMING for _, text in _pieces(entry))
        for one in attachments.of(entry):
            total += 0 if text_only and attachments.kind(one) != "text" else _weight(one)
    return total


def _weight(attachment: attachments.Attachment) -> int:
    """The bytes of text that would take as much of the context."""
    match attachments.kind(attachment):
        case "text":
            return attachments.length(attachment) * 3 // 4  # Its URL is in base64.
        case "pdf":
            return _IMAGE + attachments.length(attachment) // _PDF_SHARE
    return _IMAGE


def tokens(transcript: Transcript, preamble: Callable[[], int], *, counted: bool = True) -> int:
    """Guess the next request's input: the shop's last count, and what has come since.

    The steps were not `counted` as they stand if the transcript was pieced together for a probe.
    """
    entries = transcript.entries
    index = last_counted(entries) if counted else None
    if index is not None and isinstance(step := entries[index], Step):
        since = size(entries[index + 1 :]) // BYTES_PER_TOKEN
        return step.usage.total_tokens - step.usage.reasoning_tokens + since
    return (preamble() + sent(transcript)) // BYTES_PER_TOKEN


def last_counted(entries: Sequence[Entry]) -> int | None:
    """The index of the latest step whose count is still the size of all that comes before it."""
    for index in reversed(range(len(entries))):
        if isinstance(entries[index], Summary | Omission):
            break
        if input_count(entries[index]):
            return index
    return None


def input_count(entry: Entry) -> int:
    """The tokens in the request that a step answers, or 0 if its usage does not tell."""
    if isinstance(entry, Step) and is_answer(entry) and not used_hosted_tools(entry.parts):
        return entry.usage.input_tokens
    return 0


def used_hosted_tools(parts: Iterable[Part]) -> bool:
    """The model then read its context again after each, and the usage is the sum of all that."""
    return any(isinstance(part, Hosted) for part in parts)


def older_steps(transcript: Transcript) -> Cut | None:
    """Cut so that about a third is left, sparing all that the model has not answered."""
    entries = transcript.entries
    answered = (i for i in reversed(range(len(entries))) if is_answer(entries[i]))
    if (last := next(answered, None)) is None:
        return None
    # A step's results are not yet seen either, and they cannot go without it.
    seen = last + 1 if entries[last + 1 :] and not _has_calls(entries[last]) else last
    left = size(entries)
    goal, count = left // 3, 0
    for index, entry in enumerate(entries[: seen + 1]):
        # Best is a cut before an input, so that no answer is left without its question.
        if isinstance(entry, Message | Delivery) or index == seen:
            count = index
            if left <= goal:
                break
        left -= size([entry])
    return Cut(count) if size(entries[:count]) else None


def one_long_entry(transcript: Transcript, turn: int) -> Cut | None:
    """When one entry outweighs all the rest, clipping it spares the rest."""
    texts = [entry.text for _, entry in visible(transcript) if clippable(entry, turn)]
    heavy = 3 * max((len(text.encode()) for text in texts), default=0) > 2 * sent(transcript)
    return Cut(0, most) if heavy and (most := shorter(texts)) else None


def smaller(transcript: Transcript, cut: Cut) -> Cut | None:
    """A cut that leaves about half as much to summarise, if there is a place for one."""
    entries, half = transcript.entries, size(transcript.entries[: cut.count]) // 2
    found, taken = None, 0
    for index, entry in enumerate(entries[: cut.count]):
        if taken and isinstance(entry, Message | Delivery | Step) and (taken <= half or not found):
            found = Cut(index)
        taken += size([entry])
    return found


def first_part(transcript: Transcript, cut: Cut, most: int) -> Cut:
    """As much of a cut as has at most `most` bytes, or else as little as can be cut."""
    while size(transcript.entries[: cut.count]) > most and (less := smaller(transcript, cut)):
        cut = less
    return cut


def last_resort(transcript: Transcript, turn: int) -> Cut | None:
    """For when what is unanswered overflows by itself, which must not end the conversation."""
    if most := shorter(entry.text for _, entry in visible(transcript) if clippable(entry, turn)):
        return Cut(0, most)
    earlier = transcript.entries[: len(transcript.entries) - len(transcript.of_turn(turn))]
    inputs = any(isinstance(entry, Message | Delivery) for entry in transcript.of_turn(turn))
    return Cut(len(earlier), _SHORTEST_CLIP) if inputs and size(earlier) else None


def shorter(texts: Iterable[str]) -> int | None:
    """A length to clip to that leaves less of these, while they are worth clipping."""
    longest = max(map(len, texts), default=0)
    return max(longest // 4, _SHORTEST_CLIP) if longest > _SHORTEST_CLIP else None


def question(transcript: Transcript, cut: Cut, dropped: Sequence[Entry]) -> list[Entry]:
    """The inputs among those `dropped` that a cut in the middle of a turn parts from its rest."""
    kept = transcript.entries[cut.count]
    inputs = [entry for entry in (*dropped, kept) if isinstance(entry, Message | Delivery)]
    return [entry for entry in inputs if entry.turn == inputs[-1].turn and entry is not kept]


def sent(transcript: Transcript) -> int:
    return size([entry for _, entry in visible(transcript)])


def with_contents(entry: Entry) -> Entry:
    """The entry with its text files as part of its text. Their URLs must not be references."""
    if not isinstance(entry, Message | Result):
        return entry
    texts = [quoting.enclosed(file) for file in entry.files if attachments.kind(file) == "text"]
    others = tuple(file for file in entry.files if attachments.kind(file) != "text")
    return attrs.evolve(entry, text="\n\n".join(filter(None, [entry.text, *texts])), files=others)


def to_look_at(entries: Sequence[Entry], most: int) -> list[attachments.Attachment]:
    """The latest images and PDFs that together weigh no more than `most` bytes of text."""
    found = []
    for one in reversed([one for entry in entries for one in attachments.of(entry)]):
        if attachments.kind(one) != "text" and _weight(one) <= most:
            found.append(one)
            most -= _weight(one)
    return found[::-1]


def digest(entries: Sequence[Entry], most: int) -> str:
    """The entries as plain text of about `most` bytes; the longest pieces give way first."""
    pieces, today = [], None
    for who, text in (piece for entry in entries for piece in _pieces(entry)):
        if who != _TIME:
            pieces.append(f"{who}: {text}")
        elif today != (today := day_of(text)):  # A line for each message would be a waste.
            pieces.append(f"[The day is {today}.]")
    whole = "\n".join(pieces)
    most = most * len(whole) // max(1, len(whole.encode()))
    share, room = most, most
    for index, length in enumerate(sorted(map(len, pieces))):
        if length > (share := room // (len(pieces) - index)):
            break
        room -= length
    return clip("\n".join(clip(piece, max(share, _SHORTEST_CLIP)) for piece in pieces), most)


def _has_calls(entry: Entry) -> bool:
    return isinstance(entry, Step) and bool(entry.calls)


def is_sent(entry: Entry) -> bool:
    """Whether this is a step that later requests show to the model."""
    return isinstance(entry, Step) and entry.outcome != "failed"


def is_answer(entry: Entry) -> bool:
    """Whether this is a step that came to its end, which shows that its request was taken."""
    return isinstance(entry, Step) and entry.outcome in ("completed", "incomplete")


def _pieces(entry: Entry) -> Iterator[tuple[str, str]]:
    if reading := reading_in(entry):
        yield _TIME, reading
    match entry:
        case Message():
            yield "user", quoting.in_brief(entry)
        case Nudge(text, source) if source != "clock":
            yield "user", text
        case Delivery(text, source):
            yield source, text
        case Result(name=name):
            yield f"result of {name}", quoting.in_brief(entry)
        case Step(parts) if entry.outcome != "failed":
            for part in parts:
                match part:
                    case Words(text):
                        yield "assistant", text
                    case Call(name=name, arguments=arguments):
                        yield f"call to {name}", arguments
                    case Hosted(name=name, output=output):
                        yield f"result of {name}", output
