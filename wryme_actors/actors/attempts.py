"""Getting one answer out of a station: retries, remedies for what a shop refuses, and fallbacks."""

import random
from typing import Any

import attrs
import trio

from wryme_actors.actors.ledger import Ledger
from wryme_actors.actors.shops import Route
from wryme_actors.actors.stream import Stream
from wryme_actors.config.shop import Quirk
from wryme_actors.config.station import Station
from wryme_actors.history.entries import Hosted, Origin, Step
from wryme_actors.history.events import Retrying, ToolCalled, ToolReturned
from wryme_actors.history.transcript import Transcript
from wryme_actors.wire.decoder import Answer, Live
from wryme_actors.wire.faults import Fault, Remedy
from wryme_actors.wire.renderer import Rendered, Renderer
from wryme_actors.wire.request import Request


@attrs.frozen(kw_only=True)
class Question:
    """What to ask, whichever shop it goes to. Watchers and history see nothing of an aside."""

    transcript: Transcript
    renderer: Renderer
    system: str
    tools: list[dict[str, Any]] = attrs.Factory(list)
    schema: dict[str, Any] | None = None
    final: bool = False
    aside: bool = False
    cap: int | None = None  # on an aside's output tokens


class Attempts:
    """One turn's requests. Once it has fallen back to another station, it stays there."""

    def __init__(self, ledger: Ledger, station: Station) -> None:
        self.station = station
        self._ledger = ledger
        self._runtime = ledger.runtime
        self._tried = {station.name}

    async def answer(self, question: Question) -> tuple[Answer, Origin]:
        """Raises a `Fault` whose cause names the shop and holds no key."""
        while True:
            try:
                return await self._with_retries(question)
            except Fault as fault:
                self._runtime.shops.doubt(self.station)
                fallback = self.station.fallback
                if fault.overflow or fallback is None or fallback in self._tried:
                    raise
                self._ledger.notice(f"falling back to station {fallback!r}: {fault}")
                self._retrying(question, fault, 0)
                self._tried.add(fallback)
                self.station = self._runtime.roster.station(fallback)

    async def _with_retries(self, question: Question) -> tuple[Answer, Origin]:
        limits, retries = self._runtime.limits, 0
        trying: dict[Remedy, Fault] = {}
        while True:
            route = None
            try:
                route = await self._runtime.shops.route(self.station)
                request = self._render(question, route, *trying)
                answer = await self._once(question, route, request)
            except Fault as fault:
                self._sign(fault, route)
                await self._ledger.save()
                # A remedy that changes nothing in this request cannot be the cure.
                useful = (
                    remedy
                    for remedy in fault.remedies
                    if route and self._render(question, route, *trying, remedy).body != request.body
                )
                if remedy := next(useful, None):
                    trying[remedy] = fault
                    self._retrying(question, fault, 0)
                    continue
                if not fault.passing or retries >= limits.retries:
                    raise
                backoff = min(limits.backoff * 2 ** min(retries, 64), limits.longest_backoff)
                delay = max(backoff * random.uniform(0.5, 1), fault.retry_after or 0)
                self._retrying(question, fault, delay)
                await trio.sleep(delay)
                retries += 1
            else:
                for remedy, cause in trying.items():
                    if not isinstance(remedy, Quirk):
                        self._ledger.notice(f"this request was sent again ({remedy}): {cause}")
                    elif route.counter.learn(route.origin.model, remedy):
                        self._ledger.notice(
                            f"{route.origin.model} now has the quirk {remedy}: {cause}"
                        )
                return answer, route.origin

    def _render(self, question: Question, route: Route, *trying: Remedy) -> Rendered:
        station = self.station
        if question.aside:
            station = attrs.evolve(station, hosted=(), verbosity=question.cap)
        request = Request(
            origin=route.origin,
            station=station,
            turn=self._ledger.row.turns,
            system=question.system,
            tools=question.tools,
            schema=question.schema,
            final=question.final,
            warm=route.counter.shop.window == "warm" and not question.aside,
            remedies=route.counter.quirks(route.origin.model).union(trying),
        )
        return question.renderer.render(question.transcript, request)

    async def _once(self, question: Question, route: Route, request: Rendered) -> Answer:
        ledger = self._ledger
        win, window, turn = ledger.row.id, ledger.row.name, ledger.row.turns
        publish = self._runtime.watchers.publish

        def show(live: Live) -> None:
            if question.aside:
                return
            if isinstance(live, Hosted):
                publish(win, ToolCalled(window, turn, live.id, live.name, live.arguments, True))
                publish(
                    win, ToolReturned(window, turn, live.id, live.name, live.output, live.ok, True)
                )
            else:
                publish(win, live[0](window, turn, live[1]))

        stream = Stream(route.counter, request, self._runtime.limits, show)
        try:
            return await stream.answer()
        except BaseException:
            # The turn marks this as cancelled instead, if that is what happened.
            parts, usage = () if question.aside else stream.decoder.partial(), stream.decoder.usage
            if parts:
                ledger.unsaved.append(Step(parts, route.origin, "failed", usage))
            else:
                ledger.waste(usage)
            raise

    def _sign(self, fault: Fault, route: Route | None) -> None:
        fault.cause = self._runtime.roster.redact(str(fault))
        if route:
            fault.cause = f"shop {route.origin.shop!r}: {fault.cause}"
        fault.status, fault.advice = None, ""

    def _retrying(self, question: Question, fault: Fault, delay: float) -> None:
        if not question.aside:
            row = self._ledger.row
            self._ledger.publish(Retrying(row.name, row.turns, str(fault), delay))
