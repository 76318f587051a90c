"""The entries of a window's history. They are stored as they are, so fields may only be added."""

import base64
import hashlib
import mimetypes
import os
from pathlib import Path
from typing import Any, Literal, Self

import attrs

from wryme_actors.errors import Refused
from wryme_actors.history import media
from wryme_actors.history.text import storable
from wryme_actors.replies import Citation, Usage


class Reference(str):
    """Stands for an attachment's URL, which the store keeps apart: `blob:<digest>/<length>`.

    The application never sees one, and cannot make one out of text.
    """

    PREFIX = "blob:"

    @classmethod
    def to(cls, url: str) -> Self:
        data = url.encode()
        return cls(f"{cls.PREFIX}{hashlib.sha256(data).hexdigest()}/{len(data)}")

    @property
    def size(self) -> int:
        return int(self.rpartition("/")[2])


@attrs.frozen
class Image:
    """A picture in a message or a tool's result: an http(s) or a `data:` URL."""

    url: str = attrs.field(repr=lambda url: repr(url[:60]))

    def __attrs_post_init__(self) -> None:
        starts = ("data:image/", "https://", "http://")
        if not isinstance(self.url, Reference) and not (
            isinstance(self.url, str) and self.url.startswith(starts) and self.url.isprintable()
        ):
            raise Refused("an image needs an http(s) or a data:image/ URL; see Image.from_path")

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str) -> Self:
        return cls(f"data:{media_type};base64,{base64.b64encode(data).decode()}")

    @classmethod
    def from_path(cls, path: str | os.PathLike[str]) -> Self:
        media_type = mimetypes.guess_type(path)[0] or ""
        if not media_type.startswith("image/"):
            raise Refused(f"{path} is not named as an image is, such as .png or .jpg")
        return cls.from_bytes(Path(path).read_bytes(), media_type)


def _file_name(name: str) -> str:
    if not (isinstance(name, str) and name.strip() and len(name) <= 255):
        raise Refused("a file needs a name of 1 to 255 characters, such as 'report.pdf'")
    return storable(name)


@attrs.frozen
class File:
    """A document in a message or a tool's result: a PDF, or text such as CSV.

    `url` is a `data:` URL. Make one with `from_path` or `from_bytes`. A picture is taken too, and
    becomes an `Image` when it is sent.
    """

    url: str = attrs.field(repr=lambda url: repr(url[:60]))
    media_type: str
    name: str = attrs.field(converter=_file_name)

    def __attrs_post_init__(self) -> None:
        if not (isinstance(self.media_type, str) and (kind := media.kind_of(self.media_type))):
            raise Refused(
                f"file {self.name!r} is of type {self.media_type!r}, and a model can be given only"
                " a PDF, text or a picture"
            )
        if isinstance(self.url, Reference):
            return
        start = f"data:{self.media_type};base64,"
        if not (isinstance(self.url, str) and self.url.startswith(start) and self.url.isascii()):
            raise Refused(f"file {self.name!r} needs a URL that starts {start}; see File.from_path")
        try:  # What could not be read later would fail every request of its window.
            if kind == "text" and "\0" in self.data.decode():
                raise ValueError("it holds a NUL byte")
        except ValueError as error:
            raise Refused(f"file {self.name!r} is not a PDF or UTF-8 text: {error}") from None

    @property
    def data(self) -> bytes:
        return base64.b64decode(self.url.partition(",")[2], validate=True)

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str, name: str) -> Self:
        """Text is UTF-8, unless the type names a charset, as `text/csv; charset=cp1252` does."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise Refused(f"a file's data must be bytes, not {type(data).__name__}")
        media_type, charset = media.type_and_charset(str(media_type or ""), _file_name(name))
        if charset and media.kind_of(media_type) == "text":
            try:
                data = str(data, charset).encode()
            except (LookupError, ValueError) as error:
                raise Refused(f"file {name!r} cannot be read as {charset}: {error}") from None
        return cls(f"data:{media_type};base64,{base64.b64encode(data).decode()}", media_type, name)

    @classmethod
    def from_path(cls, path: str | os.PathLike[str]) -> Self:
        """The model is told the file's name, but not its folder."""
        return cls.from_bytes(Path(path).read_bytes(), "", Path(path).name)


@attrs.frozen
class Origin:
    """Who made a step. Opaque data goes back only there."""

    shop: str
    model: str
    protocol: str


INBOX = "inbox"  # A delivery reaches the model as the result of a tool of this name.
PERSON = Origin("", "", "")  # These words came from the application, and not from a model.


@attrs.frozen
class Words:
    text: str
    opaque: dict[str, Any] = attrs.field(factory=dict, repr=False, hash=False)
    citations: tuple[Citation, ...] = ()


@attrs.frozen
class Thought:
    """Reasoning: the model's summary of it (brain) and the raw text (heart)."""

    brain: str = ""
    heart: str = ""
    opaque: dict[str, Any] = attrs.field(factory=dict, repr=False, hash=False)


@attrs.frozen
class Call:
    """A call to one of our tools. `id` is ours; `wire_id` is the shop's, if it can be used."""

    id: str
    name: str
    arguments: str
    whole: bool = True  # the arguments are a JSON object
    wire_id: str | None = None
    opaque: dict[str, Any] = attrs.field(factory=dict, repr=False, hash=False)


@attrs.frozen
class Hosted:
    """Something that the server ran or added by itself."""

    id: str
    name: str
    arguments: str = ""
    output: str = ""
    ok: bool = True
    items: tuple[dict[str, Any], ...] = attrs.field(default=(), repr=False, hash=False)


Part = Words | Thought | Call | Hosted
Outcome = Literal["completed", "incomplete", "cancelled", "failed"]


@attrs.frozen(kw_only=True)
class _Stamped:
    """The store stamps each entry with its turn, and with the time in seconds since 1970."""

    turn: int = 0
    at: float = 0.0
    erased: bool = False  # Its content was destroyed, and a short line stands in its place.


@attrs.frozen
class Message(_Stamped):
    """What the user said."""

    text: str
    images: tuple[Image, ...] = ()
    schema: dict[str, Any] | None = attrs.field(default=None, hash=False)
    files: tuple[File, ...] = ()
    sender: str | None = None
    data: Any = attrs.field(default=None, hash=False)  # The model never sees this.


@attrs.frozen
class Delivery(_Stamped):
    """Something that arrived. `sender` is a note's window or a job's id."""

    text: str
    source: Literal["event", "job", "note", "timer", "book"] = "event"
    sender: str | None = None
    id: str = ""  # of its call to `inbox`
    heartbeat: bool = False


@attrs.frozen
class Step(_Stamped):
    """One response of the model. A cancelled or failed one holds the part that had come."""

    parts: tuple[Part, ...]
    origin: Origin
    outcome: Outcome = "completed"
    usage: Usage = Usage()
    response_id: str | None = None  # only if the shop keeps the conversation up to here

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if isinstance(part, Words))

    @property
    def citations(self) -> tuple[Citation, ...]:
        cited = (one for part in self.parts if isinstance(part, Words) for one in part.citations)
        return tuple(dict.fromkeys(cited))

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]


@attrs.frozen
class Result(_Stamped):
    """The one result of a call."""

    call_id: str
    name: str
    text: str
    ok: bool = True
    images: tuple[Image, ...] = ()
    files: tuple[File, ...] = ()
    decided_by: str | None = None  # This is who approved, denied or resolved the call.


@attrs.frozen
class Nudge(_Stamped):
    """What the runtime told the model, such as that it has run out of tool rounds.

    The `application` adds context with its `before_turn` hook, or with an import.
    """

    text: str
    source: Literal["runtime", "application"] = "runtime"


@attrs.frozen
class Summary(_Stamped):
    """In requests, this stands for every entry before position `start`.

    With `clip`, it and the inputs between `start` and here are cut to that many characters.
    """

    text: str
    start: int
    clip: int | None = None
    usage: Usage = Usage()


@attrs.frozen
class Omission(_Stamped):
    """Later requests leave out `part` of the entries from position `start` up to `stop`.

    What is `withheld` is left out only for the `shop` that refused it with `error`, until the same
    is `restored`. What is `erased` is sent as it now stands. For any other reason, the entries are
    left out whole and for good. `text` says all this in a sentence.
    """

    text: str
    reason: Literal[
        "withheld", "restored", "erased", "rewound", "cleared", "regenerated", "heartbeat"
    ]
    start: int
    stop: int
    part: str = "all"
    shop: str | None = None
    error: str | None = None

    @property
    def removes(self) -> bool:
        return self.reason not in ("withheld", "restored", "erased")

    @property
    def subject(self) -> tuple[int, int, str, str | None]:
        return self.start, self.stop, self.part, self.shop


Entry = Message | Delivery | Step | Result | Nudge | Summary | Omission
