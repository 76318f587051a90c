"""A supervisor's shops and stations, checked against each other, and the secrets in them.

In a `Roster`, names are unique, and every shop or fallback that a station names exists. Secrets are
kept longest first, so that one that contains another is redacted whole.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar
from urllib.parse import parse_qsl

from wryme_actors.config.shop import Shop
from wryme_actors.config.station import Station
from wryme_actors.errors import ConfigError

Named = TypeVar("Named", Shop, Station)
T = TypeVar("T")

_SECRET_NAME = re.compile(r"auth|key|token|secret|cookie|passw|signature", re.IGNORECASE)
_SHORTEST_SECRET = 4  # hiding a placeholder such as "x" would garble every message


class Roster:
    def __init__(self, shops: Iterable[Shop], stations: Iterable[Station]) -> None:
        self.shops = _by_name("shop", shops)
        self.stations = _by_name("station", stations)
        for station in self.stations.values():
            if station.shop:
                pick("shop", station.shop, self.shops, f"station {station.name!r}: ")
            if station.fallback:
                pick("station", station.fallback, self.stations, f"station {station.name!r}: ")
        found = {secret for secret in self._secrets() if len(secret) >= _SHORTEST_SECRET}
        self.secrets = sorted(found, key=len, reverse=True)

    @property
    def default(self) -> str:
        """The name of the first station."""
        return next(iter(self.stations), "")

    def station(self, name: str | None) -> Station:
        """Return the station of that name, or the first station if no name is given."""
        return pick("station", name or self.default, self.stations)

    def redact(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[key]")
        return text

    def _secrets(self) -> Iterator[str]:
        for shop in self.shops.values():
            yield shop.key
            yield from secrets_in([shop.headers, {"url": shop.url}])
        for station in self.stations.values():
            yield from secrets_in([*station.hosted, station.extra])


def pick(kind: str, name: str, known: Mapping[str, T], where: str = "") -> T:
    if name not in known:
        names = ", ".join(map(repr, known)) or "none"
        raise ConfigError(f"{where}there is no {kind} named {name!r}; the {kind}s are: {names}")
    return known[name]


def _by_name(kind: str, things: Iterable[Named]) -> dict[str, Named]:
    found: dict[str, Named] = {}
    for thing in things:
        if found.setdefault(thing.name, thing) is not thing:
            raise ConfigError(f"two {kind}s are named {thing.name!r}")
    return found


def secrets_in(tables: Iterable[Mapping[str, object]]) -> Iterator[str]:
    """Yield each value whose name suggests a credential, even in nested tables and URL queries."""
    for table in tables:
        for name, value in table.items():
            if isinstance(value, Mapping):
                yield from secrets_in([value])
            elif isinstance(value, str) and _SECRET_NAME.search(name):
                yield value.rpartition(" ")[2]  # without "Bearer"
            elif isinstance(value, str) and name.endswith("url"):
                yield from secrets_in([dict(parse_qsl(value.partition("?")[2]))])
