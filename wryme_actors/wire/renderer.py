"""A transcript and a request in, the body's bytes out.

The body is a pure function of the two. A window keeps its `Renderer` only so that each entry is
encoded once, and a turn costs the same however long the history is.
"""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, structs

from wryme_actors.config.protocols import PROTOCOLS
from wryme_actors.config.shop import Quirk
from wryme_actors.history import attachments, trim
from wryme_actors.history.entries import Entry
from wryme_actors.history.files import Reference
from wryme_actors.history.replay import Replay
from wryme_actors.history.text import storable
from wryme_actors.history.transcript import Transcript
from wryme_actors.history.view import visible
from wryme_actors.wire.decoder import Decoder, Expected
from wryme_actors.wire.protocol import protocol_named
from wryme_actors.wire.request import Request


class Rendered(Struct, frozen=True):
    protocol: str
    body: bytes
    expected: Expected
    # A probe reads only up to its first event, its first output, or its usage.
    until: Literal["end", "usage", "output", "event"] = "end"
    thoughts_left_out: int = 0

    def decoder(self) -> Decoder:
        return protocol_named(self.protocol).decoder(self.expected)


class Renderer:
    def __init__(self) -> None:
        self._key: object = None  # While this stays the same, new entries only add to the body.
        self._count = 0

    def references(self, transcript: Transcript, request: Request) -> list[Reference]:
        """The attachments that `render` needs from the store."""
        if not transcript.has_attachments:
            return []
        entries = self._to_encode(transcript, request)
        if Quirk.NO_IMAGES in request.remedies:
            entries = [attachments.without(one, attachments.needing_sight(one)) for one in entries]
        return attachments.shown_references(entries)

    def render(
        self, transcript: Transcript, request: Request, urls: Mapping[str, str] | None = None
    ) -> Rendered:
        entries = self._to_encode(transcript, request)
        if not self._can_extend(transcript, request):
            quirks = {remedy for remedy in request.remedies if isinstance(remedy, Quirk)}
            self._replay = Replay(request.origin, quirks)
            self._encoder = protocol_named(request.origin.protocol).encoder(request.remedies)
        if urls:
            entries = [attachments.with_urls(entry, urls) for entry in entries]
        for line in self._replay.lines(entries):
            self._encoder.add(line)
        self._key, self._count = _key(transcript, request), len(transcript.entries)
        body, expected = self._encoder.body(
            structs.replace(request, system=storable(request.system))
        )
        stop, one_call = request.station.stop, not request.station.parallel_tool_calls
        expected = structs.replace(
            expected, used_ids=transcript.wire_ids, stop=stop, one_call=one_call
        )
        left_out = getattr(self._encoder, "thoughts_left_out", 0)
        return Rendered(request.origin.protocol, body, expected, thoughts_left_out=left_out)

    def _can_extend(self, transcript: Transcript, request: Request) -> bool:
        return self._key is not None and self._key == _key(transcript, request)

    def _to_encode(self, transcript: Transcript, request: Request) -> list[Entry]:
        if self._can_extend(transcript, request):
            return transcript.entries[self._count :]
        entries = [entry for _, entry in visible(transcript, request.origin.shop)]
        return (
            trim.tinkered(entries, request.station, request.turn)
            if _trims_calls(request)
            else entries
        )


def _trims_calls(request: Request) -> bool:
    return request.station.tinker_keep is not None or request.station.tinker_clip is not None


def _key(transcript: Transcript, request: Request) -> object:
    if _trims_calls(request):
        return None
    key = request.origin, request.remedies, transcript.revision, transcript.attachments_from
    if PROTOCOLS[request.origin.protocol].signs_preamble:
        return key, request.system, request.tools, request.station.hosted, request.station.extra
    return key
