"""Which shop and model serve a station. Shops are asked only when the station does not say."""

import logging
from collections.abc import Iterable

import attrs
import trio

from wryme_actors.config.limits import Limits
from wryme_actors.config.shop import Shop
from wryme_actors.config.station import Station
from wryme_actors.history.entries import Origin
from wryme_actors.transport.connections import ShopConnections, stream_budget
from wryme_actors.wire.faults import Fault

log = logging.getLogger("wryme_actors")


@attrs.frozen
class Route:
    connections: ShopConnections
    origin: Origin


class Router:
    def __init__(self, shops: Iterable[Shop], limits: Limits) -> None:
        given = list(shops)
        # Each has a share of its own, so that a hung shop cannot take the others' streams.
        share = max(1, stream_budget(limits) // max(1, len(given)))
        self.shops = {shop.name: ShopConnections(shop, limits, share) for shop in given}
        self._routes: dict[str, Route] = {}
        self._asking: dict[str, tuple[trio.Event, list[list[str] | None]]] = {}

    def knows(self, station: Station) -> bool:
        return station.name in self._routes

    async def route(self, station: Station) -> Route:
        if station.name not in self._routes:
            connections, model = await self._find(station)
            origin = Origin(connections.shop.name, model, connections.shop.protocol)
            self._routes[station.name] = Route(connections, origin)
        return self._routes[station.name]

    def doubt(self, station: Station) -> None:
        """The route failed, and it may have been chosen while a better shop was down."""
        self._routes.pop(station.name, None)

    async def aclose(self) -> None:
        for connections in self.shops.values():
            await connections.client.aclose()

    async def _find(self, station: Station) -> tuple[ShopConnections, str]:
        candidates = [self.shops[station.shop]] if station.shop else list(self.shops.values())
        first = candidates[0]
        if station.model is None:
            if models := first.shop.models or await self._models(first):
                return first, models[0]
            advice = "check that it is running, or set the station's model"
            raise Fault(f"shop {first.shop.name!r} lists no model", advice, passing=models is None)
        if len(candidates) == 1:
            return first, station.model
        silent = False
        for connections in candidates:
            allowed = connections.shop.models
            if not allowed or station.model in allowed:
                listed = await self._models(connections)
                silent |= listed is None
                if station.model in (allowed if listed is None else listed):
                    return connections, station.model
        if anything := next(
            (connections for connections in candidates if not connections.shop.models), None
        ):
            return anything, station.model
        advice = "set the station's shop, or add the model to a shop's models"
        raise Fault(f"no shop lists the model {station.model!r}", advice, passing=silent)

    async def _models(self, connections: ShopConnections) -> list[str] | None:
        """Windows that need the list at the same time share one request."""
        name = connections.shop.name
        while name in self._asking:
            answered, answer = self._asking[name]
            await answered.wait()
            if answer:
                return answer[0]
        answered, answer = self._asking[name] = trio.Event(), []
        try:
            answer.append(await _list_models(connections))
            return answer[0]
        finally:
            del self._asking[name]
            answered.set()


async def _list_models(connections: ShopConnections) -> list[str] | None:
    try:
        return await connections.client.models()
    except Fault:
        log.warning("shop %r did not list its models", connections.shop.name)
        return None
