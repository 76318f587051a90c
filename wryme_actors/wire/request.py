"""All that a request is made from, besides the transcript."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from wryme_actors.config.shop import Quirk
from wryme_actors.config.station import Station, sampling
from wryme_actors.history.entries import Origin
from wryme_actors.wire.faults import Remedy
from wryme_actors.wire.loose import Json

PROBE_HEADER = "wryme-probe"  # It marks a probe in a shop's logs, and for the scripted shop.


class Request(Struct, frozen=True, kw_only=True):
    origin: Origin
    station: Station
    turn: int = 0
    system: str = ""
    tools: Sequence[Json] = ()  # each with a name, a description and parameters
    schema: Json | None = None
    final: bool = False  # the model must answer without calling tools
    choice: str | None = None  # the model must call this tool, or with `REQUIRED` any
    warm: bool = False
    remedies: frozenset[Remedy] = frozenset()

    def sampling(self, spellings: Mapping[str, str]) -> Json:
        """The temperature and its kin, as far as the protocol has a spelling for each dial."""
        if Quirk.NO_TEMPERATURE in self.remedies:
            return {}
        dials = sampling(self.station)
        spelled = {field: dials[dial] for dial, field in spellings.items() if dial in dials}
        return {"temperature": self.station.boldness} | spelled

    @property
    def stop(self) -> tuple[str, ...]:
        """The sequences to tell the shop. Models that refuse a temperature refuse these too."""
        return () if Quirk.NO_TEMPERATURE in self.remedies else self.station.stop

    @property
    def effort(self) -> str | None:
        """The station's patience, or else the least that the model takes."""
        patience = self.station.patience
        if Quirk.LOW_REASONING in self.remedies and patience in ("none", "minimal"):
            return "low"
        if Quirk.MINIMAL_REASONING in self.remedies and patience == "none":
            return "minimal"
        return patience
