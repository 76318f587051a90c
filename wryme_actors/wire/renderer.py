"""A transcript and a request in, the body's bytes out.

The body is a pure function of the two. A window keeps its `Renderer` only so that each entry is
encoded once, and a turn costs the same however long the history is.
"""

from collections.abc import Mapping

import attrs
import msgspec

from wryme_actors.config.shop import Quirk
from wryme_actors.history import trim
from wryme_actors.history.entries import Entry
from wryme_actors.history.replay import Replay, Spoke
from wryme_actors.history.text import storable
from wryme_actors.history.transcript import Transcript
from wryme_actors.wire.chat import Chat
from wryme_actors.wire.decoder import Expected
from wryme_actors.wire.faults import Stale
from wryme_actors.wire.loose import Json
from wryme_actors.wire.request import Dialect, Request, present
from wryme_actors.wire.responses import Responses

_DIALECTS: dict[str, type[Dialect]] = {"responses": Responses, "chat-completions": Chat}
_CAPS = ("max_output_tokens", "max_completion_tokens", "max_tokens")
_encode = msgspec.json.encode


@attrs.frozen
class Rendered:
    dialect: Dialect
    body: bytes
    expected: Expected


class _Encoded:
    """A conversation's items so far, each followed by a comma."""

    def __init__(self, request: Request) -> None:
        quirks = {remedy for remedy in request.remedies if isinstance(remedy, Quirk)}
        if Stale.REASONING in request.remedies:
            quirks.add(Quirk.NO_REASONING_REPLAY)
        self._replay = Replay(request.origin, quirks)
        self.dialect = _DIALECTS[request.origin.protocol](request.remedies)
        self.items = bytearray()
        self.chain: tuple[str, int] | None = None  # a response id, and the bytes that it covers

    def extend(self, entries: list[Entry]) -> None:
        for line in self._replay.lines(entries):
            for item in self.dialect.items(line):
                self.items += _encode(item) + b","
            if isinstance(line, Spoke) and line.response_id:
                self.chain = line.response_id, len(self.items)


class Renderer:
    def __init__(self) -> None:
        self._key: object = None
        self._encoded: _Encoded | None = None
        self._count = 0

    def render(self, transcript: Transcript, request: Request) -> Rendered:
        encoded = self._encode(transcript, request)
        dialect, remedies = encoded.dialect, request.remedies
        warm = request.warm and dialect.items_key == "input" and Quirk.NO_WARM not in remedies
        chain = encoded.chain if warm and Stale.CHAIN not in remedies else None
        previous, covered = chain or (None, 0)

        head, first = dialect.head(
            attrs.evolve(request, warm=warm, system=storable(request.system))
        )
        head = _merged(
            {"model": request.origin.model, "stream": True, **head}, request.station.extra
        )
        # What varies goes after the items, so that the bytes before them never change.
        tail = present(previous_response_id=previous)
        if request.final and "tools" in head and Quirk.NO_TOOL_CHOICE not in remedies:
            tail["tool_choice"] = "none"
        if request.schema and Quirk.NO_SCHEMA not in remedies:
            tail |= dialect.schema(request.schema)
        tail = _merged({key: head.pop(key) for key in tail if key in head}, tail)

        body = b"".join(
            [
                _encode({**head, dialect.items_key: first})[:-2],
                b"," if first else b"",
                memoryview(encoded.items)[covered:-1],
                b"]," + _encode(tail)[1:] if tail else b"]}",
            ]
        )
        cap = next((head[key] for key in _CAPS if isinstance(head.get(key), int)), None)
        return Rendered(dialect, body, Expected(cap, warm, previous, transcript.wire_ids))

    def _encode(self, transcript: Transcript, request: Request) -> _Encoded:
        station, turn = request.station, request.turn
        tinkers = station.tinker_keep is not None or station.tinker_clip is not None
        rewrites = tinkers or Stale.IMAGES in request.remedies
        key = None if rewrites else (request.origin, request.remedies, transcript.summary)
        if self._encoded and key and key == self._key:
            entries = transcript.entries[self._count :]
        else:
            self._encoded, entries = _Encoded(request), trim.compacted(transcript)
            if tinkers:
                entries = trim.tinkered(entries, station, turn)
            if Stale.IMAGES in request.remedies:
                entries = trim.without_old_images(entries, turn)
        self._encoded.extend(entries)
        self._key, self._count = key, len(transcript.entries)
        return self._encoded


def _merged(fields: Json, more: Mapping[str, object]) -> Json:
    """`more` wins, but it adds to a table or a list, such as `reasoning` or `include`."""
    merged = dict(fields)
    for key, value in more.items():
        match merged.get(key), value:
            case dict() as ours, dict():
                merged[key] = ours | value
            case list() as ours, list():
                merged[key] = ours + [item for item in value if item not in ours]
            case _:
                merged[key] = value
    return merged
