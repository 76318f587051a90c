"""What each shop and model has been found to need."""

from wryme_actors.history.entries import Origin
from wryme_actors.transport.routing import Route
from wryme_actors.wire.faults import Remedy


class Quirks:
    def __init__(self) -> None:
        self._learned: dict[Origin, frozenset[Remedy]] = {}

    def of(self, route: Route) -> frozenset[Remedy]:
        return self._learned.get(route.origin) or frozenset(route.connections.shop.quirks)

    def learn(self, route: Route, quirk: Remedy) -> bool:
        known = self.of(route)
        self._learned[route.origin] = known | {quirk}
        return quirk not in known
