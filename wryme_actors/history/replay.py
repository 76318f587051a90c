"""Entries in, protocol-neutral lines out.

`Replay` is a fold that only ever looks back, so a longer history yields the same lines and then
more. That is promise 5, and it is also why a window can encode each entry just once. The fixed
words below are part of every stored conversation's prefix: changing them costs users their caches.
"""

import json
from collections.abc import Collection, Iterator, Sequence

import attrs
from msgspec import Struct

from wryme_actors.config.protocols import PROTOCOLS
from wryme_actors.config.shop import Quirk
from wryme_actors.history import attachments, quoting
from wryme_actors.history.entries import (
    INBOX,
    USE_TOOL,
    Call,
    Delivery,
    Entry,
    Hosted,
    Message,
    Nudge,
    Origin,
    Part,
    Result,
    Step,
    Thought,
    Words,
)
from wryme_actors.history.files import File, Image
from wryme_actors.history.text import wire_name

_BEFORE_DELIVERY = "[Something has arrived in your inbox.]"
_NO_REPLY = "[No reply.]"
_NO_MESSAGE = "[No message.]"
_HEARTBEAT = "\n[This is a routine check. If nothing needs attention, answer only NO_REPLY.]"
_NO_OUTPUT = "[No output.]"


class Said(Struct, frozen=True):
    """A line in the user's role. Its files are PDFs, since any other is part of the text."""

    text: str
    images: tuple[Image, ...] = ()
    files: tuple[File, ...] = ()


class Spoke(Struct, frozen=True):
    """A line in the assistant's role. Its calls' `id`s are those that go on the wire."""

    parts: tuple[Part, ...]
    response_id: str | None = None


class Returned(Struct, frozen=True):
    """A call's result. It has attachments only where the protocol lets a result hold them."""

    call_id: str
    text: str
    images: tuple[Image, ...] = ()
    files: tuple[File, ...] = ()
    ok: bool = True


Line = Said | Spoke | Returned


class Replay(Struct, eq=False):
    _origin: Origin
    _quirks: Collection[Quirk]
    _last: Line | None = None

    def lines(self, entries: Sequence[Entry]) -> Iterator[Line]:
        """The lines of further entries, in which each call has its result."""
        if Quirk.NO_IMAGES in self._quirks:
            entries = [attachments.without(one, attachments.needing_sight(one)) for one in entries]
        results = {entry.call_id: entry for entry in entries if isinstance(entry, Result)}
        strict = Quirk.STRICT_ALTERNATION in self._quirks
        for entry in entries:
            for line in self._lines(entry, results):
                if strict and isinstance(line, Said) and isinstance(self._last, Said | Returned):
                    yield Spoke((Words(_NO_REPLY),))
                elif strict and isinstance(line, Spoke) and isinstance(self._last, Spoke | None):
                    yield Said(_NO_MESSAGE)  # A person has appended the assistant's words.
                self._last = line
                yield line

    def _lines(self, entry: Entry, results: dict[str, Result]) -> Iterator[Line]:
        match entry:
            case Message():
                yield self._message(entry)
            case Nudge(text):
                yield Said(text)
            case Delivery():
                yield from self._delivery(entry)
            case Step(outcome=outcome) if outcome != "failed":
                yield from self._step(entry, results)

    def _message(self, message: Message) -> Said:
        text, images, pdfs = _contents(message)
        text = quoting.from_sender(message.sender, text)
        if message.schema is not None:
            # Some shops ignore the schema field, and others enforce it without showing the model.
            text += f"\n\nAnswer with only JSON that fits this schema: {json.dumps(message.schema)}"
        return Said(_with_time(text, message), images, pdfs)

    def _delivery(self, delivery: Delivery) -> Iterator[Line]:
        sender = "" if delivery.sender is None else json.dumps(delivery.sender, ensure_ascii=False)
        label = {"note": f"note from {sender}", "job": f"job {delivery.sender}"}
        text = f"[{label.get(delivery.source, delivery.source)}]\n{delivery.text}"
        text = _with_time(text, delivery) + _HEARTBEAT * delivery.heartbeat
        if Quirk.NO_TOOLS in self._quirks or Quirk.NO_INBOX_CALLS in self._quirks:
            yield Said(f"[From your inbox, not from the user:] {text}")
            return
        if not isinstance(self._last, Said | Returned):
            yield Said(_BEFORE_DELIVERY)
        yield Spoke((Call(delivery.id, INBOX, "{}"),))
        yield Returned(delivery.id, text)

    def _step(self, step: Step, results: dict[str, Result]) -> Iterator[Line]:
        own = step.origin == self._origin
        parts = [part for given in step.parts if (part := self._part(given, own))]
        while parts and isinstance(parts[-1], Thought):
            parts.pop()
        if parts:
            yield Spoke(tuple(parts), step.response_id if own else None)
        apart: list[tuple[str, attachments.Attachment]] = []
        for call in step.calls:
            result = results[call.id]
            text, images, pdfs = _contents(result)
            text = text if text.strip() else _NO_OUTPUT
            if Quirk.NO_TOOLS in self._quirks:
                yield Said(f"[The result of {call.name}({call.arguments}):]\n{text}", images, pdfs)
            elif (images or pdfs) and PROTOCOLS[self._origin.protocol].images_in_results:
                yield Returned(_wire_id(call, own), text, images, pdfs, ok=result.ok)
            else:
                yield Returned(_wire_id(call, own), text, ok=result.ok)
                apart += [(wire_name(call.name), one) for one in images + pdfs]
        if apart:  # Nothing may come between a step's results, so these follow the last of them.
            names = ", ".join(name for name, _ in apart)
            images, pdfs = attachments.split(one for _, one in apart)
            what = " and ".join(["images"] * bool(images) + ["files"] * bool(pdfs))
            yield Said(f"[Not from the user: the {what} returned by {names}.]", images, pdfs)

    def _part(self, part: Part, own: bool) -> Part | None:
        match part:
            case Words(text) if text.strip():
                return part if own else Words(text)
            case Thought() | Hosted() if own and Quirk.NO_REASONING_REPLAY not in self._quirks:
                return part  # they go together: OpenAI refuses a hosted call without its reasoning
            case Call() if Quirk.NO_TOOLS not in self._quirks:
                name = wire_name(part.name)
                arguments = part.arguments if part.whole else "{}"
                if part.wrapped:
                    name, arguments = USE_TOOL, f'{{"name": "{name}", "arguments": {arguments}}}'
                return Call(_wire_id(part, own), name, arguments, opaque=part.opaque if own else {})
        return None


def _with_time(text: str, entry: Message | Delivery) -> str:
    return "\n\n".join(filter(None, [text, f"[{entry.clock}]"])) if entry.clock else text


def _contents(entry: Message | Result) -> tuple[str, tuple[Image, ...], tuple[File, ...]]:
    """Its text followed by its text files, its images, and its PDFs."""
    if not entry.files:
        return entry.text, entry.images, ()
    images, files = attachments.split(attachments.of(entry))
    texts = [quoting.enclosed(file) for file in files if attachments.kind(file) == "text"]
    pdfs = tuple(_plainly_named(file) for file in files if attachments.kind(file) == "pdf")
    return "\n\n".join(filter(None, [entry.text, *texts])), images, pdfs


def _plainly_named(pdf: File) -> File:
    """Shops put the name in the prompt as it is, so it may not break a line."""
    return attrs.evolve(pdf, name="".join(c if c.isprintable() else "_" for c in pdf.name))


def _wire_id(call: Call, own: bool) -> str:
    return call.wire_id if own and call.wire_id else call.id
