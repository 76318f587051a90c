"""Keeping the body of each request, at the price of only what is new in it.

What is compared and stored is an *outline* of the body, in which a mark stands for each attachment,
which the store has already, and for each key, which it must never have. No JSON holds the bytes
that the marks are made of.
"""

import json
import zlib
from collections.abc import Collection, Mapping

import msgspec
from msgspec import Struct

from wryme_actors.config.secrets import SHORTEST_IN_CONTENT, secrets_in
from wryme_actors.config.station import Station
from wryme_actors.errors import Refused
from wryme_actors.history.entries import Omission, Origin
from wryme_actors.history.transcript import Transcript
from wryme_actors.store.engine.thread import in_thread
from wryme_actors.store.history import differences, traces
from wryme_actors.store.history.differences import Difference, Marks
from wryme_actors.store.reader import Reader
from wryme_actors.wire.renderer import Rendered

_ATTACHMENT, _KEY = b"\x01", b"\x02"
_SHORTEST_ATTACHMENT = 128
_LARGE = 1 << 20  # Work on more bytes than this goes to a thread.
_CHANGES = ("model", "prompt", "tools", "quirks", "attachments")
_EDITS = {
    "rewound": "rewind",
    "undone": "rewind",
    "cleared": "clear",
    "regenerated": "regenerate",
    "erased": "erase",
    "heartbeat": "heartbeat",
}


def origin_digest(origin: Origin) -> int:
    return zlib.crc32(f"{origin.shop} {origin.model} {origin.protocol}".encode())


class Basis(Struct, frozen=True, eq=False):
    """What a request's prefix is made from, apart from the entries themselves."""

    origin: Origin
    station: Station
    system: str
    tools: object
    quirks: Collection[str]
    transcript: Transcript
    marks: Marks | None = None

    def digests(self) -> list[int]:
        origin, revision = self.origin, self.transcript.revision
        return [
            origin_digest(origin),
            zlib.crc32(self.system.encode()),
            zlib.crc32(msgspec.json.encode([self.tools, self.station.hosted])),
            zlib.crc32(" ".join(sorted(self.quirks)).encode()),
            self.transcript.attachments_from,
            revision[0] if revision else -1,
        ]

    def changes(self, before: list[int], now: list[int]) -> tuple[str, ...]:
        entry = self.transcript.revision and self.transcript.revision[1]
        edit = _EDITS.get(entry.reason, "withholding") if isinstance(entry, Omission) else None
        names = (*_CHANGES, edit or "compaction")
        return tuple(name for name, old, new in zip(names, before, now, strict=False) if old != new)


class Recorded(Struct, frozen=True, eq=False):
    stored: bytes
    chain: int
    broke_prefix: tuple[str, ...]


class Recorder:
    """One window's latest chained body. It is a cache of the store, like the transcript."""

    def __init__(self) -> None:
        self._references: dict[tuple[int, int], bytes] = {}  # by the length and hash of the data
        self._unlearned: dict[str, str] = {}
        self.go_on_from(0, [])

    def go_on_from(self, chain: int, stored: list[bytes]) -> None:
        found = [*map(differences.decode, stored)]
        self._chain, self._chain_bytes = chain, sum(map(len, stored))
        self._outline = differences.rebuild(found)
        self._basis = found[-1].basis if found else []
        self._was_erased = bool(chain and not stored)

    def learn(self, urls: Mapping[str, str]) -> None:
        """These attachments, by their references, are about to be sent."""
        self._unlearned |= urls

    async def record(
        self, request: Rendered, basis: Basis, turn: int, *, chained: bool
    ) -> Recorded:
        """The caller must store the result, since the next `chained` body will refer to it."""
        body, (earlier, same) = request.body, request.expected.growth
        if len(body) > _LARGE and (self._unlearned or self._references):
            outline = await in_thread(self._outline_of, body, basis.station)
        else:
            outline = self._outline_of(body, basis.station)
        # A chain begins anew once rebuilding it would read several times the body.
        old = self._outline if self._chain_bytes <= 4 * len(outline) + 16_384 else b""
        if old is earlier and outline is body:
            pieces = differences.between(old, outline, same)
        elif len(old) > _LARGE // 8 and not outline.startswith(memoryview(old)[: -_LARGE // 32]):
            pieces = await in_thread(differences.between, old, outline)
        else:
            pieces = differences.between(old, outline)
        digests = basis.digests() if chained else []
        stored = differences.encode(Difference(pieces, len(outline), digests, basis.marks))
        chain = self._chain if old else turn
        if not chained:
            return Recorded(stored, chain, ())
        changes = basis.changes(self._basis, digests) or self._other_change(outline, basis.station)
        self._chain_bytes = len(stored) + (self._chain_bytes if old else 0)
        self._chain, self._outline, self._basis, self._was_erased = chain, outline, digests, False
        return Recorded(stored, chain, changes)

    def _other_change(self, outline: bytes, station: Station) -> tuple[str, ...]:
        if station.tinker_keep is not None or station.tinker_clip is not None:
            entries_end = max(0, self._outline.rfind(b"}]"))
            if not outline.startswith(self._outline[:entries_end]):
                return ("tinkering",)
        return ("erase",) if self._was_erased else ()

    def _outline_of(self, body: bytes, station: Station) -> bytes:
        while self._unlearned:
            reference, url = self._unlearned.popitem()
            if url.startswith("data:"):
                data = url.partition(",")[2].encode()
                self._references[len(data), hash(data)] = reference.encode()
        if self._references:
            body = b'"'.join(map(self._marked, body.split(b'"')))
        for secret in sorted(secrets_in([*station.hosted, station.extra]), key=len, reverse=True):
            if len(secret) >= SHORTEST_IN_CONTENT:
                body = body.replace(json.dumps(secret, ensure_ascii=False)[1:-1].encode(), _KEY)
        return body

    def _marked(self, text: bytes) -> bytes:
        if len(text) < _SHORTEST_ATTACHMENT:
            return text
        start, comma, data = text.rpartition(b",")
        reference = self._references.get((len(data), hash(data)))
        return start + comma + _ATTACHMENT + reference + _ATTACHMENT if reference else text


def without_marks(outline: bytes) -> bytes:
    """An outline as JSON, in which each attachment is only its reference."""
    return outline.replace(_KEY, b"[key]").replace(_ATTACHMENT, b"")


async def body_of(reader: Reader, win: int, turn: int, attempt: int, *, redacted: bool) -> bytes:
    """The bytes that an attempt sent. If they cannot be had, `Refused` says why."""
    found = [*map(differences.decode, await reader.read_on(win, traces.request, turn, attempt))]
    outline = await in_thread(differences.rebuild, found)
    if len(outline) != found[-1].length:
        raise Refused("that request cannot be rebuilt, since its record in the store is damaged")
    if _KEY in outline and not redacted:
        raise Refused("that request held a key, which is never stored; ask for it redacted")
    parts = outline.replace(_KEY, b"[key]").split(_ATTACHMENT)
    urls = await reader.urls(reference.decode() for reference in parts[1::2])
    parts[1::2] = [urls[one.decode()].partition(",")[2].encode() for one in parts[1::2]]
    return b"".join(parts)
