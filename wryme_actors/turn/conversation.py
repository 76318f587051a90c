"""What a window keeps between its turns, and how each turn is put together from its parts."""

import datetime
import functools
import math
from collections.abc import Callable

import trio

from wryme_actors import telemetry
from wryme_actors.errors import Refused
from wryme_actors.history.clock import Clock
from wryme_actors.history.compaction import BYTES_PER_TOKEN
from wryme_actors.history.entries import Delivery, Message
from wryme_actors.history.transcript import Transcript
from wryme_actors.store.engine.database import Lost, Tx
from wryme_actors.store.engine.patience import until_available
from wryme_actors.store.history import traces
from wryme_actors.store.row import Row
from wryme_actors.store.turns import turns
from wryme_actors.store.turns.turns import Begun, Intake
from wryme_actors.timers import When
from wryme_actors.timing import Stopwatch
from wryme_actors.tools import finding
from wryme_actors.tools.builtin.book import has_book
from wryme_actors.tools.definition import Tool
from wryme_actors.turn import loop
from wryme_actors.turn.calls.delegates import Delegates
from wryme_actors.turn.calls.runner import Calls
from wryme_actors.turn.guard import Guard
from wryme_actors.turn.journal import Journal
from wryme_actors.turn.model import Model
from wryme_actors.turn.places import Place
from wryme_actors.turn.recovery.refusals import Recovery
from wryme_actors.turn.requests.recorder import Recorder
from wryme_actors.turn.requests.retries import Requests
from wryme_actors.turn.requests.sender import Sender
from wryme_actors.turn.rounds import Rounds
from wryme_actors.turn.runtime import Runtime
from wryme_actors.turn.waiting import Waiting
from wryme_actors.wire.renderer import Renderer


class Conversation:
    """The history that requests still send, its encoding and the last body. All are caches."""

    def __init__(self, runtime: Runtime, win: int) -> None:
        self.begun: Begun | None = None
        self._runtime = runtime
        self._station: str | None = None  # the last turn's, or None while one is beginning
        self._win = win
        self._last_turn = 0
        self._edition = 0
        self._shops_context = math.inf  # It is kept here for `_intake`, which runs in a thread.
        self._start_at(0)

    async def take_turn(
        self, station: str | None, scope_of: Callable[[int], trio.CancelScope]
    ) -> None:
        runtime = self._runtime
        station = station or runtime.roster.default
        place, self._station = Place(runtime.places, station), None
        try:
            # Wait out a stop, and then for one of the station's `Limits.awake` places. A cancel
            # skips both waits, so that the turn can be recorded as cancelled at once.
            with scope_of(self._last_turn + 1):
                await runtime.drain.hold()
                await place.wait_to_begin()
            await trio.lowlevel.checkpoint_if_cancelled()
            self._shops_context = self._context_at(station)
            commit = runtime.writer.commit_until_stored
            begun = self.begun or await commit(self._win, turns.begin, self._intake)
            # If one has begun early meanwhile, that commit has resumed it.
            self.begun, self._station = None, station
            if begun:
                runtime.places.turns_running += 1
                try:
                    await self._run(begun, place, scope_of(begun.row.turns))
                finally:
                    runtime.places.turns_running -= 1
                self._shops_context = self._context_at(station)
        except* Lost:
            pass  # The turn was taken away. If it is given back, a `Wake` says so.
        finally:
            place.leave()

    def may_begin_early(self) -> bool:
        return self._station is not None and not (self.begun or self._runtime.drain.begun)

    def begin_early(self, tx: Tx, row: Row) -> Begun | None:
        """`_intake` knows the size of the context only for the last turn's station."""
        is_as_before = (row.station or self._runtime.roster.default) == self._station
        return turns.begin(tx, row, self._intake) if is_as_before and not row.running else None

    async def _run(self, begun: Begun, place: Place, scope: trio.CancelScope) -> None:
        runtime, row, clock = self._runtime, begun.row, Stopwatch()
        telemetry.current_turn.set((row.name, row.turns))
        if row.cancelled >= row.turns:
            scope.cancel()
        await self._catch_up(begun)
        publish = functools.partial(runtime.watchers.publish, row.id)
        journal = Journal(begun, self._transcript, self._intake(row), runtime.writer, publish)
        roster = runtime.roster
        station, parent = row.station or roster.default, journal.cause.traceparent
        with telemetry.turn_span(row.name, row.turns, station, parent) as span:
            make_loop = functools.partial(self._loop, journal, place)
            await loop.run(journal, make_loop, begun.briefing, scope, roster.redact)
            reply = journal.reply
            assert reply
            inputs = (Message, Delivery)
            span.turn_ended(
                reply, lambda: [e.text for e in journal.so_far() if isinstance(e, inputs)]
            )
        runtime.writer.observers.tell(lambda observer: observer.turn_ended(reply, clock.seconds()))

    def _loop(self, journal: Journal, place: Place) -> loop.Loop:
        """Raises `ConfigError` if the window's settings no longer fit the supervisor's."""
        runtime, limits, row = self._runtime, self._runtime.limits, journal.row
        roster, router, own = runtime.roster, runtime.setup.router, row.settings
        if "cost" in own.budget:
            roster.check_priced(row.station, "the window's cap on cost")
        tuned = roster.with_dials(own.dials) if own.dials else roster
        station = tuned.station(row.station)
        tools = runtime.toolbox.select(row.tools, own.external_tools)
        tools, listed = finding.arrange(tools, limits.listed_tools)
        for warning in runtime.toolbox.missing(row.tools):
            journal.warn(warning)
        sender = Sender(
            journal=journal,
            reader=runtime.reader,
            recorder=self._recorder,
            place=place,
            limits=limits,
            secrets=roster.secrets,
            watched=functools.partial(runtime.watchers.watched, self._win),
            vetted=runtime.hooks.has("after_step"),
        )
        requests = Requests(station, sender, journal, tuned, router, runtime.quirks, limits)
        guard = Guard(runtime.hooks, journal, limits)
        recovery = Recovery(journal, requests, guard, limits)
        # A turn that falls back to another station keeps this one's prompt and depth.
        prompt = "\n\n".join(filter(None, [station.prompt, own.prompt]))
        rounds = Rounds(journal, limits, station.tinker_depth)
        model = Model(journal, recovery, self._renderer, prompt, listed)

        host, bus = runtime.jobs.host, runtime.bus
        waiting = Waiting(journal, bus, place, runtime.drain)
        delegates_of = functools.partial(Delegates, journal, host, bus, runtime.toolbox, roster)
        calls = Calls(tools, journal, host, waiting, delegates_of)
        return loop.Loop(journal, waiting, guard, model, calls, rounds)

    async def _catch_up(self, begun: Begun) -> None:
        """Load what was stored while the window slept, was edited, or ran on another node."""
        row, reader = begun.row, self._runtime.reader
        if stale := row.edition != self._edition or row.start > self._transcript.stop:
            self._start_at(row.start)
        if row.traced and (stale or row.turns != self._last_turn + 1 or not begun.briefing):
            latest = await until_available(lambda: reader.read_on(row.id, traces.latest_request))
            self._recorder.go_on_from(*latest)
        self._last_turn, self._edition = row.turns, row.edition
        if (known := self._transcript.stop) < begun.earlier:
            missed = await until_available(lambda: reader.to_send(row.id, known, begun.earlier))
            self._transcript.take_in(missed)

    def _start_at(self, position: int) -> None:
        self._transcript = Transcript(position, most_bytes=self._runtime.limits.request_bytes)
        self._renderer = Renderer()
        self._recorder = Recorder()

    def _context_at(self, name: str) -> float:
        """The size of the context at a station's shop, as far as it is known."""
        setup = self._runtime.setup
        station = setup.roster.find(name)
        route = setup.router.known(station) if station else None
        return size.tokens if route and (size := route.context.size) else math.inf

    def _intake(self, row: Row) -> Intake:
        runtime, roster = self._runtime, self._runtime.roster
        station = roster.find(row.station)
        if station is None:
            return Intake(runtime.limits.intake_bytes, math.inf, None)
        half_context = min(station.context or math.inf, self._shops_context) * BYTES_PER_TOKEN / 2
        tools = runtime.toolbox.select(row.tools)
        prod = station.prod if has_book(tools) else None
        return Intake(runtime.limits.intake_bytes, half_context, prod, _clock(row, tools))


def _clock(row: Row, tools: dict[str, Tool]) -> Clock | None:
    """A window is told the time if it has a zone, or a tool that needs a clock."""
    clocks = [tool.clock for tool in tools.values() if tool.clock]
    zones = (clock for clock in clocks if isinstance(clock, datetime.tzinfo))
    if not (name := row.settings.zone) and (zone := next(zones, None)):
        return Clock(zone)
    try:
        return Clock(When(zone=name).tzinfo()) if name or clocks else None
    except Refused:  # This machine lacks the zone. Each reading says which zone it is in.
        return Clock(datetime.UTC)
