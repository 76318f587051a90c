"""The running parts of one supervisor."""

from __future__ import annotations

from typing import TYPE_CHECKING

import trio
from msgspec import Struct, field

from wryme_actors.turn.drain import Drain

if TYPE_CHECKING:  # The handles import this module, even where nothing is to run.
    from wryme_actors.actors.eraser import Eraser
    from wryme_actors.actors.jobs import Jobs
    from wryme_actors.actors.keeper import Keeper
    from wryme_actors.actors.writer import Writer
    from wryme_actors.bus.signals import Bus
    from wryme_actors.bus.watchers import Watchers
    from wryme_actors.config.limits import Limits
    from wryme_actors.config.roster import Roster
    from wryme_actors.hooks import HookChain
    from wryme_actors.memory.hits import Searching
    from wryme_actors.store.engine.database import Database
    from wryme_actors.store.reader import Reader
    from wryme_actors.tools.tool_sets import ToolSets
    from wryme_actors.tools.toolbox import Toolbox
    from wryme_actors.transport.setup import Setup
    from wryme_actors.turn.places import Places
    from wryme_actors.turn.requests.quirks import Quirks
    from wryme_actors.turn.transcriber import Transcriber


class Runtime(Struct, frozen=True, kw_only=True, eq=False):
    """The handles and the node see all of this. `Conversation` gives a turn's parts their share."""

    limits: Limits
    setup: Setup
    hooks: HookChain
    tool_sets: ToolSets
    database: Database
    writer: Writer
    reader: Reader
    scanner: Reader
    eraser: Eraser
    searcher: Searching
    bus: Bus
    watchers: Watchers
    jobs: Jobs
    keeper: Keeper
    places: Places
    quirks: Quirks
    transcriber: Transcriber
    drain: Drain = field(default_factory=Drain)
    configuring: trio.Lock = field(default_factory=trio.Lock)
    holder: str | None = None  # Timers that are set through these handles last as long as it.

    @property
    def roster(self) -> Roster:
        return self.setup.roster

    @property
    def toolbox(self) -> Toolbox:
        return self.tool_sets.toolbox
