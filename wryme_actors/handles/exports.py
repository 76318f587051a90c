"""The format of an exported window, and reading all that `import_window` takes. No I/O."""

import collections
import datetime
import json
from collections.abc import Iterable, Iterator
from typing import Any

import attrs
import msgspec
from msgspec import Struct, field, structs

from wryme_actors.codec import plain as as_plain
from wryme_actors.config.limits import Limits
from wryme_actors.errors import ConfigError, Refused
from wryme_actors.history import attachments, imports
from wryme_actors.history.entries import Delivery, Entry, Message, Step, Summary
from wryme_actors.history.imports import Numbered
from wryme_actors.history.sources import Sources
from wryme_actors.history.text import storable_json
from wryme_actors.memory.pages import Page, contents
from wryme_actors.replies import Reply, SentFile, Status, Usage
from wryme_actors.store.engine import codec
from wryme_actors.store.settings import FIELDS, as_json
from wryme_actors.store.windows.drafts import Queued, Snapshot
from wryme_actors.timers import When
from wryme_actors.tools.toolbox import Toolbox
from wryme_actors.value import Value

FORMAT = "wryme-window-1"

# Sums of these must fit in a database's integers, where cost is in billionths.
_MOST_TOKENS, _MOST_COST = 2**36, 1e6
_LATEST = datetime.datetime(9999, 1, 1, tzinfo=datetime.UTC).timestamp()


class Imported(Struct, frozen=True, eq=False):
    settings: dict[str, Any]
    entries: list[Numbered]
    replies: list[Reply] = field(default_factory=list)
    queued: list[Queued] = field(default_factory=list)
    pages: list[Page] = field(default_factory=list)
    paused: bool = False

    @property
    def turns(self) -> int:
        return max(self.entries[-1][1].turn if self.entries else 0, len(self.replies))

    def all_replies(self, stored: Iterable[Entry]) -> Iterator[Reply]:
        """Every turn needs one. Where none was given, it is made from the turn's last step.

        A history that ends with no answer ends in a failed turn, which `retry` can answer. Each
        has the files of its turn's `stored` entries.
        """
        given = {reply.turn: reply for reply in self.replies}
        steps = {entry.turn: entry for _, entry in self.entries if isinstance(entry, Step)}
        files = collections.defaultdict[int, dict[SentFile, None]](dict)
        for entry in stored:
            files[entry.turn] |= dict.fromkeys(attachments.sent([entry]))
        for turn in range(1, self.turns + 1):
            step = steps.get(turn)
            status = Status.COMPLETED if step and not step.calls else Status.CANCELLED
            text, error = step.text if step else "", None
            if turn == self.turns and status != Status.COMPLETED:
                status, error = Status.FAILED, "it was imported without an answer"
            reply = given.get(turn) or Reply(
                id=0, window="", turn=turn, status=status, text=text, error=error, usage=Usage()
            )
            yield attrs.evolve(reply, files=tuple(files[turn]))


def written(
    snapshot: Snapshot,
    entries: Iterable[Entry],
    replies: Iterable[Reply],
    queued: Iterable[Queued],
    pages: Iterable[Page],
) -> dict[str, Any]:
    def stored(entry: Entry) -> Any:
        return json.loads(codec.encode(entry))

    return {
        "format": FORMAT,
        "name": snapshot.info.name,
        "settings": as_json(snapshot.info),
        "paused": snapshot.info.paused,
        "entries": [*map(stored, entries)],
        "replies": as_plain_json(replies),
        "pending": [
            attrs.asdict(one, recurse=False) | {"entry": stored(one.entry)} for one in queued
        ],
        "pages": as_plain_json(pages),
    }


def as_plain_json(values: Iterable[Value]) -> Any:
    return json.loads(json.dumps(as_plain([*values])))


def read(data: object, limits: Limits) -> Imported:
    """Raises `Refused` if any of it could not be stored or sent."""
    match data:
        case {"format": str(format), "entries": list()} if format == FORMAT:
            assert isinstance(data, dict)
            found = _from_export(data, limits)
        case {"format": format}:
            raise Refused(f"an export of format {format!r} cannot be read; ours is {FORMAT}")
        case [*messages] | {"messages": [*messages]}:
            plain = [_storable(index, message) for index, message in enumerate(messages)]
            prompt, entries = imports.from_chat(plain)
            found = Imported({"prompt": prompt}, entries)
        case _:
            raise Refused("give an exported window, or a list of Chat Completions messages")
    for index, entry in found.entries:
        _check_size(index, entry, limits)
    found = structs.replace(found, entries=imports.mended(found.entries))
    if found.turns > len(found.entries) + len(found.replies):
        raise imports.at_fault(found.entries[-1][0], "its turn is out of order")
    return found


def _from_export(data: dict[str, Any], limits: Limits) -> Imported:
    entries = [(index, _entry(index, one)) for index, one in enumerate(data["entries"])]
    settings = _part(data, "settings", dict[str, Any], {})
    if unknown := settings.keys() - FIELDS.keys():
        raise Refused(f"the export has a setting {unknown.pop()!r}, which this release lacks")
    _part(settings, "station", str | None, None)
    _part(settings, "tools", list[str] | None, None)
    try:
        Toolbox(limits=limits).select(
            (), _part(settings, "external_tools", list | None, None) or ()
        )
    except ConfigError as error:
        raise Refused(f"the export's external_tools cannot be read: {error}") from None
    pages = _part(data, "pages", list[dict[str, Any]], [])
    pending = _part(data, "pending", list[dict[str, Any]], [])
    if len(pending) > limits.waiting:
        raise Refused(f"the export has over {limits.waiting} pending items (Limits.waiting)")
    try:
        queued = [_queued(index, one, limits) for index, one in enumerate(pending)]
        book = [_page(one, limits) for one in pages]
    except (ValueError, TypeError, OverflowError) as error:
        raise Refused(f"the export's pending items or pages cannot be read: {error}") from None
    replies = _part(data, "replies", list[Reply], [])
    if not all(_is_possible(reply.usage) for reply in replies):
        raise Refused("the export's replies cannot be read: a usage is out of range")
    if sum(reply.usage.cost or 0 for reply in replies) > 1_000 * _MOST_COST:
        raise Refused("the export's replies cannot be read: their cost is out of range")
    return Imported(settings, entries, replies, queued, book, _part(data, "paused", bool, False))


def _part(data: dict[str, Any], name: str, kind: Any, default: object) -> Any:
    try:
        return msgspec.convert(_plain(data.get(name, default)), kind)
    except (ValueError, TypeError, OverflowError) as error:
        raise Refused(f"the export's {name} cannot be read: {error}") from None


def _entry(index: int, given: object) -> Entry:
    plain = json.dumps(_storable(index, given))
    try:
        return codec.decode(plain)
    except Exception:  # cattrs raises a bare one for a word that is not among the choices.
        raise imports.at_fault(index, "it is of no known kind or shape") from None


def _queued(index: int, given: dict[str, Any], limits: Limits) -> Queued:
    entry = _entry(index, given.get("entry"))
    _check_size(index, entry, limits)
    is_words = isinstance(entry, Step) and not entry.calls
    if not (is_words or isinstance(entry, Message | Delivery)) or attachments.references([entry]):
        raise imports.at_fault(index, "it is nothing that can wait")
    wake = bool(given.get("wake", True)) and not is_words
    if not isinstance(entry, Delivery):
        return Queued(entry, wake)
    if len(str(given.get("cron") or "")) > limits.cron_chars:
        raise imports.at_fault(index, "its schedule is too long (Limits.cron_chars)")
    when = When.of(cron=given.get("cron"), zone=given.get("zone"))
    when.first(0)
    return Queued(entry, wake, When(at=float(given.get("due", 0))).first(0), when.cron, when.zone)


def _page(given: dict[str, Any], limits: Limits) -> Page:
    inked: Any = msgspec.convert(given.get("inked"), datetime.datetime | None)
    sources = msgspec.convert(given.get("line_sources", {}), dict[str, Sources])
    fields: dict[str, Any] = given | {"inked": inked, "line_sources": sources}
    page = Page(**fields)
    if len(contents(page)) > limits.page_chars:
        raise ValueError(f"the page {page.topic!r} is too long (Limits.page_chars)")
    return page


def _storable(index: int, given: object) -> Any:
    try:
        return _plain(given)
    except (TypeError, ValueError) as error:
        raise imports.at_fault(index, f"it is not plain JSON: {error}") from None


def _plain(given: object) -> Any:
    try:
        return storable_json(json.loads(json.dumps(given, allow_nan=False)))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _is_possible(usage: Usage) -> bool:
    *counts, cost = attrs.astuple(usage)
    return all(0 <= count <= _MOST_TOKENS for count in counts) and 0 <= (cost or 0) <= _MOST_COST


def _check_size(index: int, entry: Entry, limits: Limits) -> None:
    if isinstance(entry, Message | Delivery) and len(entry.text.encode()) > limits.message_bytes:
        raise imports.at_fault(index, "it is too long (Limits.message_bytes)")
    if attachments.size(entry) > limits.image_bytes:
        raise imports.at_fault(index, "its images and files are too large (Limits.image_bytes)")
    if attachments.sent_size([entry]) > limits.sent_bytes:
        raise imports.at_fault(index, "its sent files are too large (Limits.sent_bytes)")
    if isinstance(entry, Step) and len(entry.calls) > limits.step_calls:
        raise imports.at_fault(index, f"it has over {limits.step_calls} calls (Limits.step_calls)")
    if isinstance(entry, Step | Summary) and not _is_possible(entry.usage):
        raise imports.at_fault(index, "its usage is out of range")
    if isinstance(entry, Summary) and not 0 <= (entry.clip or 0) < 2**31:
        raise imports.at_fault(index, "its clip is out of range")
    if not (0 <= entry.at <= _LATEST and 0 <= entry.turn < 2**31):
        raise imports.at_fault(index, "its time or its turn is out of range")
