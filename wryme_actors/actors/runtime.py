"""What every window of one supervisor shares."""

import math

import attrs

from wryme_actors.actors.jobs import Jobs
from wryme_actors.actors.shops import Shops
from wryme_actors.actors.watchers import Watchers
from wryme_actors.actors.writer import Writer
from wryme_actors.config.limits import Limits
from wryme_actors.config.roster import Roster
from wryme_actors.history.compaction import BYTES_PER_TOKEN
from wryme_actors.store.row import Row
from wryme_actors.store.turns import Terms
from wryme_actors.tools.book_tool import has_book
from wryme_actors.tools.toolbox import Toolbox


@attrs.frozen(kw_only=True)
class Runtime:
    limits: Limits
    roster: Roster
    toolbox: Toolbox
    writer: Writer
    watchers: Watchers
    shops: Shops
    jobs: Jobs

    def terms(self, row: Row) -> Terms:
        station = self.roster.stations.get(row.station or next(iter(self.roster.stations)))
        if station is None:
            return Terms(self.limits.intake_bytes, None)
        half = (station.context or math.inf) * BYTES_PER_TOKEN / 2
        book = has_book(self.toolbox.select(row.tools))
        return Terms(min(half, self.limits.intake_bytes), station.prod if book else None)
