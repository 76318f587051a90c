"""What a request asks, whichever station and shop it goes to."""

from collections.abc import Callable, Sequence

import attrs

from wryme_actors.book.pages import Page
from wryme_actors.history.transcript import Transcript
from wryme_actors.replies import Usage
from wryme_actors.traces import Purpose
from wryme_actors.wire.loose import Json
from wryme_actors.wire.renderer import Renderer


@attrs.frozen(kw_only=True, eq=False)
class Question:
    transcript: Transcript
    renderer: Renderer = attrs.Factory(Renderer)
    system: Callable[[Sequence[Page]], str]  # It makes the system prompt around the open pages.
    pages: Sequence[Page] = ()
    tools: Sequence[Json] = ()
    schema: Json | None = None
    final: bool = False  # The model must answer without calling tools.
    # The station's settings are changed by these, such as to cap the output.
    settings: dict[str, object] = attrs.Factory(dict)
    # Watchers and the history see only a turn's own requests.
    purpose: Purpose = "turn"
    # This is counted if the shop takes the request and gives no usage, as after a probe's hang-up.
    guess: Usage | None = None
