"""Input on its way in: it is checked, its files are made readable, and `before_input` sees it."""

import base64
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

import attrs

from wryme_actors import checks
from wryme_actors.config.limits import Limits
from wryme_actors.errors import ConfigError, Refused
from wryme_actors.history import attachments, quoting, sources
from wryme_actors.history.attachments import Attachment
from wryme_actors.history.entries import Delivery, Message, Nudge, Result
from wryme_actors.history.files import File
from wryme_actors.hooks import HookChain, HookContext
from wryme_actors.replies import SentFile
from wryme_actors.tools.schema import work
from wryme_actors.tools.schema.portable import portable

T = TypeVar("T")
Input = TypeVar("Input", bound=Message | Delivery | Result | Nudge)


def recordings(attached: Sequence[Attachment]) -> list[File]:
    return [a for a in attached if isinstance(a, File) and attachments.kind(a) == "recording"]


def sendable(files: Sequence[SentFile], limits: Limits) -> tuple[SentFile, ...]:
    """Files that may go to the person in one reply."""
    size = 0
    for file in files:
        head, _, data = file.url.partition(",")
        try:
            size += len(base64.b64decode(data, validate=True))
        except ValueError:
            head = ""
        if not re.fullmatch("data:.*;base64", head):
            raise Refused(f"file {file.name!r} needs a data: URL in base64")
    attachments.check_sent_size(size, limits.sent_bytes)
    return tuple(files)


async def with_attachments(
    message: Message,
    attached: Sequence[Attachment],
    transcribe: Callable[[File], Awaitable[str]],
    limits: Limits,
) -> Message:
    """The message with its files as a model can take them, and its recordings among its words.

    Recordings come last, so that nothing is paid for a message that is then refused for a file.
    """
    from wryme_actors import conversion  # Few programs need it.

    def check_size(some: Sequence[Attachment], most: int) -> None:
        if sum(len(one.url) for one in some) > most:
            too = f"the images and files have over {limits.image_bytes} bytes (Limits.image_bytes)"
            raise Refused(too)

    check_size(attached, max(limits.image_bytes, limits.document_bytes))  # They may yet shrink.
    heard = recordings(attached)
    kept = [await conversion.readable(one, limits) for one in attached if one not in heard]
    check_size([*kept, *heard], limits.image_bytes)
    text = "\n\n".join(filter(None, [message.text, *[await transcribe(one) for one in heard]]))
    text = checks.words("the message", text, limits.message_bytes, may_be_blank=True)
    images, files = attachments.split(kept)
    return attrs.evolve(message, text=text, images=images, files=files)


async def admitted(hooks: HookChain, context: HookContext, entry: Input, limits: Limits) -> Input:
    """The entry as the hook leaves its text, and the name and the text of each of its files."""

    async def passed(text: str, most: int, *, may_be_blank: bool = True) -> str:
        text = await hooks.filter("before_input", context, text)
        return checks.words("the text, after its hook,", text, most, may_be_blank=may_be_blank)

    async def passed_file(file: File) -> File:
        name = await passed(file.name, limits.message_bytes)
        if attachments.kind(file) == "text":
            old = quoting.text_of(file)
            if (new := await passed(old, limits.image_bytes)) != old:
                return File.from_bytes(new.encode(), f"{file.media_type}; charset=utf-8", name)
        return file if name == file.name else attrs.evolve(file, name=name)

    may_be_blank = isinstance(entry, Result) or bool(attachments.of(entry))
    most = max(limits.message_bytes, len(entry.text.encode()))  # An imported result may be longer.
    changes: dict[str, Any] = {"text": await passed(entry.text, most, may_be_blank=may_be_blank)}
    if files := getattr(entry, "files", ()):
        changes["files"] = tuple([await passed_file(file) for file in files])
    if attachments.size(checked := attrs.evolve(entry, **changes)) > limits.image_bytes:
        raise Refused("the files, after their hook, are too large (Limits.image_bytes)")
    return checked


def outside_marks(given: object, usual: str) -> sources.Sources:
    name = checks.person("outside", given) if given and isinstance(given, str) else None
    return sources.outside(name or usual) if given else ()


def all_of(kind: type[T], what: str, given: object, example: str) -> list[T]:
    found = [*given] if isinstance(given, Iterable) else [None]
    if not all(isinstance(one, kind) for one in found):
        raise Refused(f"{what} must be a list of {kind.__name__}, such as [{example}]")
    return found  # type: ignore[return-value]


def answer_schema(value: object, limits: Limits) -> dict[str, Any] | None:
    """The schema of an answer, if it is one that can be declared to a shop."""
    if schema := checks.json_object("the schema", value, limits.message_bytes):
        try:
            with work.metered(limits.schema_steps):
                portable(schema)
        except ConfigError as error:
            raise Refused(str(error)) from None
    return schema
