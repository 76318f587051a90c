"""What a window keeps between its turns, and how each turn is put together from its parts."""

import functools
import math
from collections.abc import Awaitable, Callable

import attrs
import trio

from wryme_actors.actors.writer import Writer
from wryme_actors.bus.signals import Bus
from wryme_actors.bus.watchers import Watchers
from wryme_actors.config.limits import Limits
from wryme_actors.config.roster import Roster
from wryme_actors.history.compaction import BYTES_PER_TOKEN
from wryme_actors.history.transcript import Transcript
from wryme_actors.store import turns
from wryme_actors.store.patience import until_available
from wryme_actors.store.reader import Reader
from wryme_actors.store.row import Row
from wryme_actors.store.turns import Begun, Intake
from wryme_actors.tools.book_tool import has_book
from wryme_actors.tools.context import Host
from wryme_actors.tools.toolbox import Toolbox
from wryme_actors.transport.routing import Router
from wryme_actors.turn import loop
from wryme_actors.turn.calls import Calls
from wryme_actors.turn.compaction import Compactor
from wryme_actors.turn.journal import Journal
from wryme_actors.turn.places import Place, Places
from wryme_actors.turn.probes import Probes
from wryme_actors.turn.quirks import Quirks
from wryme_actors.turn.recovery import Recovery
from wryme_actors.turn.request import Requests
from wryme_actors.turn.sending import Sender
from wryme_actors.turn.settings import SettingsCheck
from wryme_actors.wire.renderer import Renderer


@attrs.frozen(kw_only=True)
class Services:
    """What all windows share. Only this module sees the whole; each part is handed its share."""

    limits: Limits
    roster: Roster
    toolbox: Toolbox
    writer: Writer
    reader: Reader
    bus: Bus
    watchers: Watchers
    router: Router
    quirks: Quirks
    places: Places
    host: Host
    lease_held: Callable[[], Awaitable[None]]


class Conversation:
    """The history that requests still send, and its encoding. Both are caches of the store."""

    def __init__(self, services: Services, win: int) -> None:
        self._services = services
        self._win = win
        self._last_turn = 0
        self._start_at(0)

    async def take_turn(
        self, station: str | None, scope_of: Callable[[int], trio.CancelScope]
    ) -> None:
        services = self._services
        place = Place(services.places, station or services.roster.default)
        try:
            with scope_of(self._last_turn + 1):  # A turn that is cancelled needs no place to end.
                await place.wait_to_begin()
            await trio.lowlevel.checkpoint_if_cancelled()
            if begun := await services.writer.commit_until_stored(
                self._win, turns.begin, self._intake
            ):
                with services.places.running():
                    await self._run(begun, place, scope_of(begun.row.turns))
        finally:
            place.leave()

    async def _run(self, begun: Begun, place: Place, scope: trio.CancelScope) -> None:
        services, row = self._services, begun.row
        self._last_turn = row.turns
        if row.cancelled >= row.turns:
            scope.cancel()
        await self._catch_up(begun)
        publish = functools.partial(services.watchers.publish, row.id)
        journal = Journal(row, self._transcript, self._intake(row), services.writer, publish)
        if begun.briefing:
            journal.extend(begun.briefing.entries)
        await loop.run(journal, lambda: self._parts(journal, place), begun.briefing, scope)

    def _parts(self, journal: Journal, place: Place) -> loop.Loop:
        """Raises `ConfigError` if the window's station is gone."""
        services, limits = self._services, self._services.limits
        station = services.roster.station(journal.row.station)
        tools = services.toolbox.select(journal.row.tools)
        for warning in services.toolbox.missing(journal.row.tools):
            journal.warn(warning)
        watched = functools.partial(services.watchers.watched, self._win)
        sender = Sender(journal, services.reader, place, limits, services.roster.secrets, watched)
        requests = Requests(
            journal, sender, station, services.roster, services.router, services.quirks, limits
        )
        probes = Probes(journal, requests, sender, limits)
        settings = SettingsCheck(requests, probes, services.quirks, limits)
        compactor = Compactor(journal, requests, settings, limits)
        return loop.Loop(
            journal=journal,
            renderer=self._renderer,
            station=station,
            recovery=Recovery(journal, requests, settings, compactor, limits),
            compactor=compactor,
            calls=Calls(journal, tools, services.host, services.bus, place, services.lease_held),
            tools=tools,
            place=place,
            limits=limits,
        )

    async def _catch_up(self, begun: Begun) -> None:
        """Load what was stored while the window slept, or ran on another node."""
        if begun.row.start > self._transcript.stop:
            self._start_at(begun.row.start)
        reader, known = self._services.reader, self._transcript.stop
        missed = await until_available(lambda: reader.entries(self._win, known, begun.earlier))
        self._transcript.extend(missed)

    def _start_at(self, position: int) -> None:
        self._transcript = Transcript(position, most_bytes=self._services.limits.request_bytes)
        self._renderer = Renderer()

    def _intake(self, row: Row) -> Intake:
        services = self._services
        station = services.roster.stations.get(row.station or services.roster.default)
        if station is None:
            return Intake(services.limits.intake_bytes, math.inf, None)
        half_context = (station.context or math.inf) * BYTES_PER_TOKEN / 2
        book = has_book(services.toolbox.select(row.tools))
        return Intake(services.limits.intake_bytes, half_context, station.prod if book else None)
