"""How the model is told the time.

The reading is stored with an input and sent with it ever after. In the system prompt it would
change with every request, and no shop could cache the conversation.
"""

import datetime
from collections.abc import Sequence

from msgspec import Struct

from wryme_actors.history.entries import Entry, Nudge

_LATE = 600  # seconds, after which a reading is stale, and an input also says when it came


class Clock(Struct, frozen=True):
    zone: datetime.tzinfo

    def reading(self, now: float, came: float = 0) -> str:
        """`came` is when the input was accepted or due, or 0 if that is not known."""
        late = f" This came on {self._shown(came)}." if came and now - came > _LATE else ""
        return f"Now: {self._shown(now)} {self.zone}.{late}"

    def is_stale(self, entries: Sequence[Entry], now: float) -> bool:
        """Whether these entries hold no reading, or only old ones."""
        latest = next((entry for entry in reversed(entries) if reading_in(entry)), None)
        return latest is None or now - latest.at > _LATE

    def _shown(self, time: float) -> str:
        return f"{datetime.datetime.fromtimestamp(time, self.zone):%A %Y-%m-%d %H:%M}"


def reading_in(entry: Entry) -> str | None:
    if isinstance(entry, Nudge) and entry.source == "clock" and not entry.erased:
        return entry.text.strip("[]")
    return getattr(entry, "clock", None)


def day_of(reading: str) -> str:
    """Its weekday and its date."""
    return " ".join(reading.split()[1:3])
