"""What a request asks, whichever station and shop it goes to."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import msgspec
from msgspec import Struct, field, structs

from wryme_actors.history import compaction
from wryme_actors.history.entries import Entry
from wryme_actors.history.transcript import Transcript
from wryme_actors.memory.pages import Page
from wryme_actors.traces import Purpose
from wryme_actors.wire.loose import Json
from wryme_actors.wire.renderer import Renderer

_SMALLEST_CAP = 16


class Question(Struct, frozen=True, kw_only=True, eq=False):
    transcript: Transcript
    renderer: Renderer = field(default_factory=Renderer)
    system: Callable[[Sequence[Page]], str]  # It makes the system prompt around the open pages.
    pages: Sequence[Page] = ()
    tools: Sequence[Json] = ()
    external: Collection[str] = ()  # The application runs these tools.
    dials: Json | None = None  # These are the window's, if they were read again during the turn.
    schema: Json | None = None
    final: bool = False  # The model must answer without calling tools.
    # The station's settings are changed by these, such as to cap the output.
    settings: dict[str, object] = field(default_factory=dict)
    # Watchers and the history see only a turn's own requests.
    purpose: Purpose = "turn"

    @property
    def has_tools(self) -> bool:
        return len(self.tools) > 1  # One is just `inbox`.

    def probe(self, entries: Sequence[Entry], **changes: Any) -> "Question":
        """The same question about other entries, with the smallest cap on its output."""
        # The entries are as they were sent, so the tinker dials must not shorten them again.
        settings = {"verbosity": _SMALLEST_CAP, "tinker_keep": None, "tinker_clip": None}
        changes["settings"] = self.settings | settings | changes.get("settings", {})
        transcript = Transcript(0, entries)
        return structs.replace(
            self, transcript=transcript, renderer=Renderer(), purpose="probe", **changes
        )

    def preamble_bytes(self) -> int:
        return len(self.system(self.pages).encode()) + len(msgspec.json.encode(self.tools))

    def tokens(self) -> int:
        """A guess at its input tokens, which errs on the side of more."""
        return compaction.tokens(
            self.transcript, self.preamble_bytes, counted=self.purpose == "turn"
        )
