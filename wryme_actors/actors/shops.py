"""Which shop and model serve a station. Shops are asked only when the station does not say."""

import logging
from collections.abc import Iterable

import attrs
import trio

from wryme_actors.actors.counter import Counter, stream_budget
from wryme_actors.config.limits import Limits
from wryme_actors.config.shop import Shop
from wryme_actors.config.station import Station
from wryme_actors.history.entries import Origin
from wryme_actors.wire.faults import Fault

log = logging.getLogger("wryme_actors")


@attrs.frozen
class Route:
    counter: Counter
    origin: Origin


class Shops:
    def __init__(self, shops: Iterable[Shop], limits: Limits) -> None:
        given = list(shops)
        # Each has a share of its own, so that a hung shop cannot take the others' streams.
        share = max(1, stream_budget(limits) // max(1, len(given)))
        self.counters = {shop.name: Counter(shop, limits, share) for shop in given}
        self._routes: dict[str, Route] = {}
        self._asking: dict[str, tuple[trio.Event, list[list[str] | None]]] = {}

    async def route(self, station: Station) -> Route:
        if station.name not in self._routes:
            counter, model = await self._find(station)
            origin = Origin(counter.shop.name, model, counter.shop.protocol)
            self._routes[station.name] = Route(counter, origin)
        return self._routes[station.name]

    def doubt(self, station: Station) -> None:
        """The route failed, and it may have been chosen while a better shop was down."""
        self._routes.pop(station.name, None)

    async def aclose(self) -> None:
        for counter in self.counters.values():
            await counter.client.aclose()

    async def _find(self, station: Station) -> tuple[Counter, str]:
        counters = [self.counters[station.shop]] if station.shop else list(self.counters.values())
        first = counters[0]
        if station.model is None:
            if models := first.shop.models or await self._models(first):
                return first, models[0]
            advice = "check that it is running, or set the station's model"
            raise Fault(f"shop {first.shop.name!r} lists no model", advice, passing=models is None)
        if len(counters) == 1:
            return first, station.model
        silent = False
        for counter in counters:
            allowed = counter.shop.models
            if not allowed or station.model in allowed:
                listed = await self._models(counter)
                silent |= listed is None
                if station.model in (allowed if listed is None else listed):
                    return counter, station.model
        if anything := next((counter for counter in counters if not counter.shop.models), None):
            return anything, station.model
        advice = "set the station's shop, or add the model to a shop's models"
        raise Fault(f"no shop lists the model {station.model!r}", advice, passing=silent)

    async def _models(self, counter: Counter) -> list[str] | None:
        """Windows that need the list at the same time share one request."""
        name = counter.shop.name
        while name in self._asking:
            answered, answer = self._asking[name]
            await answered.wait()
            if answer:
                return answer[0]
        answered, answer = self._asking[name] = trio.Event(), []
        try:
            answer.append(await _list_models(counter))
            return answer[0]
        finally:
            del self._asking[name]
            answered.set()


async def _list_models(counter: Counter) -> list[str] | None:
    try:
        return await counter.client.models()
    except Fault:
        log.warning("shop %r did not list its models", counter.shop.name)
        return None
