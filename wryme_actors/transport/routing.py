"""Which shop and model serve a station. Shops are asked only when the station does not say."""

import logging
import math
from collections.abc import Iterable

import trio
from msgspec import Struct

from wryme_actors.config.limits import Limits
from wryme_actors.config.secrets import Secrets
from wryme_actors.config.shop import Shop
from wryme_actors.config.station import Station
from wryme_actors.history.entries import Origin
from wryme_actors.transport.connections import ShopConnections, stream_budget
from wryme_actors.transport.contexts import ModelContext
from wryme_actors.wire.faults import Fault
from wryme_actors.wire.sizes import bare_name

log = logging.getLogger("wryme_actors")

# The seconds for which a route holds, if it was chosen while a better shop was down.
_SECOND_CHOICE = 60.0


def find_model(wanted: str, names: Iterable[str]) -> str | None:
    """The name under which a list has a model. ollama adds `:latest`, and Gemini `models/`."""
    same = [name for name in names if bare_name(name) == bare_name(wanted)]
    return wanted if wanted in same else next(iter(same), None)


def offers(shop: Shop, listed: Iterable[str]) -> list[str]:
    """Those of a shop's listed models that its `models` setting allows."""
    return [name for name in listed if not shop.models or find_model(name, shop.models)]


class Route(Struct, frozen=True):
    connections: ShopConnections
    origin: Origin

    @property
    def context(self) -> ModelContext:
        return self.connections.context_of(self.origin.model)


class Router:
    def __init__(
        self, shops: Iterable[Shop], limits: Limits, secrets: Secrets | None = None
    ) -> None:
        given, secrets = list(shops), secrets or Secrets()
        # Each has a share of its own, so that a hung shop cannot take the others' streams.
        share = max(1, stream_budget(limits) // max(1, len(given)))
        self.shops = {shop.name: ShopConnections(shop, limits, share, secrets) for shop in given}
        self._routes: dict[str, tuple[Route, float]] = {}  # each with the time when it lapses
        self._listed: dict[str, list[str]] = {}  # what each shop last listed
        self._silent: set[str] = set()  # the shops that gave no list when last asked
        self._asking: dict[str, tuple[trio.Event, list[list[str] | Fault]]] = {}

    def known(self, station: Station) -> Route | None:
        route, until = self._routes.get(station.name, (None, 0.0))
        return route if route and trio.current_time() < until else None

    async def route(self, station: Station) -> Route:
        if not self.known(station):
            connections, model, seconds = await self._find(station)
            origin = Origin(connections.shop.name, model, connections.shop.protocol)
            self._routes[station.name] = Route(connections, origin), trio.current_time() + seconds
        return self._routes[station.name][0]

    def doubt(self, station: Station) -> None:
        """The route failed, and it may have been chosen while a better shop was down."""
        self._routes.pop(station.name, None)

    async def aclose(self) -> None:
        for connections in self.shops.values():
            await connections.client.aclose()

    async def _find(self, station: Station) -> tuple[ShopConnections, str, float]:
        """The shop, the model, and the seconds for which that choice holds."""
        candidates = [self.shops[station.shop]] if station.shop else list(self.shops.values())
        first = candidates[0]
        if station.model is None:
            models = first.shop.models or await self._models(first)
            if models and not isinstance(models, Fault):
                return first, models[0], math.inf
            advice = "check that it is running, or set the station's model"
            passing = isinstance(models, Fault)
            raise Fault(f"shop {first.shop.name!r} lists no model", advice, passing=passing)
        if len(candidates) == 1:
            return first, station.model, math.inf
        return await self._search(station.model)

    async def _search(self, model: str) -> tuple[ShopConnections, str, float]:
        down: list[ShopConnections] = []
        for connections in self.shops.values():
            shop = connections.shop
            if shop.models and not find_model(model, shop.models):
                continue
            listed = await self._models(connections)
            if isinstance(listed, Fault):
                # A shop that is down keeps its stations, or an outage would move conversations.
                if listed.passing and not shop.models and shop.name not in self._listed:
                    down.append(connections)
                listed = self._listed.get(shop.name, list(shop.models))
            if found := find_model(model, offers(shop, listed)):
                # A shop that lists the long form of a name takes the short one too.
                return connections, min(model, found, key=len), _SECOND_CHOICE if down else math.inf
        guess = next((one for one in self.shops.values() if not one.shop.models), None)
        advice = "set the station's shop, or add the model to a shop's models"
        if silent := next((one for one in down if one is not guess), None):
            cause = f"shop {silent.shop.name!r} does not answer, and no other lists {model!r}"
            raise Fault(cause, f"check that it is running, or {advice}", passing=True)
        if guess is None:
            raise Fault(f"no shop lists the model {model!r}", advice)
        return guess, model, math.inf

    async def _models(self, connections: ShopConnections) -> list[str] | Fault:
        """Windows that need the list at the same time share one request."""
        name = connections.shop.name
        while name in self._asking:
            answered, answer = self._asking[name]
            await answered.wait()
            if answer:
                return answer[0]
        answered, answer = self._asking[name] = trio.Event(), []
        try:
            answer.append(await self._ask(connections))
            return answer[0]
        finally:
            del self._asking[name]
            answered.set()

    async def _ask(self, connections: ShopConnections) -> list[str] | Fault:
        """An outage is logged at its start and at its end."""
        name = connections.shop.name
        try:
            self._listed[name] = await connections.client.models()
        except Fault as fault:
            if name not in self._silent:
                self._silent.add(name)
                log.warning("shop %r did not list its models", name)
            return fault
        if name in self._silent:
            self._silent.remove(name)
            log.warning("shop %r lists its models again", name)
        return self._listed[name]
