"""A supervisor's shops and stations, checked against each other, and the secrets in them.

In a `Roster`, names are unique, and every shop or fallback that a station names exists.
"""

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import TypeVar

import attrs

from wryme_actors.config.limits import Limits
from wryme_actors.config.secrets import Secrets, secrets_in
from wryme_actors.config.shop import Shop
from wryme_actors.config.station import Station, with_dials
from wryme_actors.config.values import as_spelled_in
from wryme_actors.errors import ConfigError

Named = TypeVar("Named", Shop, Station)
T = TypeVar("T")

_MOST_NAMES = 10
_LONGEST_NAME = 80


class Roster:
    """It is never changed, so a turn that holds one keeps its settings through a `configure`."""

    def __init__(
        self, shops: Iterable[Shop], stations: Iterable[Station], secrets: Secrets | None = None
    ) -> None:
        self.shops = _by_name("shop", shops)
        self.stations = _by_name("station", stations)
        for name, station in self.stations.items():
            where, shop, fallback = f"station {name!r}: ", station.shop, station.fallback
            shop = shop and pick("shop", shop, self.shops, where).name
            fallback = fallback and pick("station", fallback, self.stations, where).name
            if (shop, fallback) != (station.shop, station.fallback):
                self.stations[name] = attrs.evolve(station, shop=shop, fallback=fallback)
        self._configured = self.stations
        self.secrets = secrets or Secrets()
        self.secrets.keep(self._secrets())

    @property
    def default(self) -> str:
        """The name of the first station."""
        return next(iter(self.stations), "")

    def find(self, name: str | None) -> Station | None:
        """With no name, this is the default station."""
        return self.stations.get(as_spelled_in(self.stations, name or self.default))

    def station(self, name: str | None) -> Station:
        """A window's station. The error goes into its reply, so it names no other station."""
        if not (station := self.find(name)):
            advice = "configure it again, or give the window another"
            raise ConfigError(f"there is no station named {name or self.default!r}: {advice}")
        return station

    def choose(self, name: str) -> Station:
        """The station that a caller asks for. The error offers others."""
        return pick("station", name or self.default, self.stations)

    def with_dials(self, dials: Mapping[str, object]) -> "Roster":
        """The stations as a window with these dials has them, in place of any earlier dials."""
        changed = copy.copy(self)
        changed.stations = {name: with_dials(one, dials) for name, one in self._configured.items()}
        return changed

    def check_priced(self, name: str | None, cap: str) -> None:
        """A cap on money could not hold on a station, or a fallback of it, that has no price."""
        seen = set()
        while (station := self.station(name)).name not in seen:
            if station.price is None:
                raise ConfigError(f"{cap} needs a price for station {station.name!r}")
            seen.add(station.name)
            name = station.fallback or station.name

    def redact(self, text: str) -> str:
        return self.secrets.redact(text)

    def _secrets(self) -> Iterator[str]:
        for shop in self.shops.values():
            yield shop.key if isinstance(shop.key, str) else ""
            yield from secrets_in([shop.headers, {"url": shop.url}])
        for station in self.stations.values():
            yield from secrets_in([*station.hosted, station.extra])


def pick(kind: str, name: str, known: Mapping[str, T], where: str = "") -> T:
    if (name := as_spelled_in(known, name)) not in known:
        names = some_names(known, name)
        raise ConfigError(f"{where}there is no {kind} named {name!r}; the {kind}s are: {names}")
    return known[name]


def some_names(names: Collection[str], wanted: str) -> str:
    """Names to choose from, for an error. Of many, only the nearest to the wanted one are shown."""
    shown = [name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "…" for name in names]
    if len(shown) <= _MOST_NAMES:
        return ", ".join(map(repr, shown)) or "none"
    nearest = get_close_matches(str(wanted)[:_LONGEST_NAME], shown, n=_MOST_NAMES // 2, cutoff=0)
    return f"{', '.join(map(repr, nearest))} and {len(shown) - len(nearest)} more"


def _by_name(kind: str, things: Iterable[Named]) -> dict[str, Named]:
    found: dict[str, Named] = {}
    for thing in things:
        if not isinstance(thing, Shop if kind == "shop" else Station):
            raise ConfigError(f"a {kind} must be a {kind.title()}, not {type(thing).__name__}")
        if found.setdefault(thing.name, thing) is not thing:
            raise ConfigError(f"two {kind}s are named {thing.name!r}")
    return found


def checked(roster: Roster, limits: Limits) -> Roster:
    """The roster, if a supervisor with these limits can run on it."""
    if not (roster.shops and roster.stations):
        raise ConfigError("a supervisor needs at least one shop and one station")
    for cap in ("day_cost", "window_day_cost"):
        for name in roster.stations if getattr(limits, cap) is not None else ():
            roster.check_priced(name, f"Limits.{cap}")
    return roster
