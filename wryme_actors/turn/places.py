"""The limit on running turns: each station has `Limits.awake` places, and a turn needs one.

A turn gives up its place while it waits for a shop's answer, a person, a budget or a retry. It
keeps it while it is in line for one of the shop's streams, because the next turn would only join
that line. So a flood of due windows stays in the store, and a hung shop holds up no other station.

A turn that has begun takes its place back at once, even if that goes past the limit. It may hold an
answer that is not yet stored, or a call that the store already counts as begun.
"""

import collections

import trio
from msgspec import Struct, field


class _Station(Struct, eq=False):
    """Nobody is in `line` while fewer places than the limit are `held`."""

    held: int = 0
    line: trio.lowlevel.ParkingLot = field(default_factory=trio.lowlevel.ParkingLot)


class Places:
    def __init__(self, most: int) -> None:
        self.most = most
        self.turns_running = 0  # These have begun, and count with or without a place.
        self.stations = collections.defaultdict[str | None, _Station](_Station)


class Place:
    """One turn's place. Taking it twice, or leaving it twice, changes nothing."""

    def __init__(self, places: Places, station: str | None) -> None:
        self._places = places
        self._station = places.stations[station]
        self._held = False

    async def wait_to_begin(self) -> None:
        if self._station.held < self._places.most:
            return self.take()
        await self._station.line.park()
        self._held = True  # Whoever left has handed over its place.
        return None

    def take(self, station: str | None = None) -> None:
        """A turn that has fallen back names its new `station`."""
        if station is not None and self._places.stations[station] is not self._station:
            self.leave()
            self._station = self._places.stations[station]
        if not self._held:
            self._held = True
            self._station.held += 1

    def leave(self) -> None:
        station = self._station
        if self._held and not (station.held <= self._places.most and station.line.unpark()):
            station.held -= 1
        self._held = False
