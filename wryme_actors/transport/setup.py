"""The shops and stations that turns begin with, which `configure` replaces."""

from collections.abc import Callable, Iterable, Mapping

import attrs

from wryme_actors.config.limits import Limits
from wryme_actors.config.roster import Roster, checked
from wryme_actors.config.shop import Shop
from wryme_actors.config.station import Station
from wryme_actors.errors import ConfigError
from wryme_actors.transport.routing import Router


class Setup:
    """A turn takes the roster and the router once, so it ends with the settings that it began with.

    `demo_urls` says where each shop that has no url of its own is served.
    """

    def __init__(self, roster: Roster, demo_urls: Mapping[str, str], limits: Limits) -> None:
        self._demo_urls = demo_urls
        self._limits = limits
        self.roster = roster
        self.router = Router(map(self._served, roster.shops.values()), limits, roster.secrets)

    def specialist(self, job: str, given: Station | str) -> Callable[[], Station]:
        """Gives the station for a job such as embedding, by the settings of that moment.

        It need not be among them. A wrong one is refused at once.
        """
        if not isinstance(given, Station | str) or not given:
            raise ConfigError(f"the {job} must be a Station or the name of one, not {given!r}")

        def current() -> Station:
            station = self.roster.choose(given) if isinstance(given, str) else given
            # Routes are kept by the station's name, which one for turns may have too.
            station = attrs.evolve(station, name=f"{station.name} ({job})", fallback=None)
            alone = Roster(self.roster.shops.values(), [station], self.roster.secrets)
            return checked(alone, self._limits).station(None)

        current()
        return current

    def propose(
        self, shops: Iterable[Shop] | None, stations: Iterable[Station] | None, limits: Limits
    ) -> Roster:
        """Check new settings, and change nothing. Those that are None stay as they are."""
        old = self.roster
        shops = old.shops.values() if shops is None else shops
        roster = Roster(shops, old.stations.values() if stations is None else stations, old.secrets)
        for shop in roster.shops.values():
            self._served(shop)
        return checked(roster, limits)

    async def adopt(self, roster: Roster) -> None:
        """A shop that is unchanged keeps its connections, its line and any Retry-After."""
        old = self.router
        self.roster = roster
        self.router = Router(map(self._served, roster.shops.values()), self._limits, roster.secrets)
        retired = []
        for name, connections in old.shops.items():
            if (new := self.router.shops.get(name)) and new.shop == connections.shop:
                connections.line.total_tokens = new.line.total_tokens
                self.router.shops[name] = connections
            else:
                retired.append(connections)
        for connections in retired:
            await connections.client.aclose()

    async def aclose(self) -> None:
        await self.router.aclose()

    def _served(self, shop: Shop) -> Shop:
        if shop.url:
            return shop
        if shop.name not in self._demo_urls:
            raise ConfigError(f"shop {shop.name!r} has no url, and a demo shop needs a restart")
        return attrs.evolve(shop, url=self._demo_urls[shop.name], trust_env=False)
