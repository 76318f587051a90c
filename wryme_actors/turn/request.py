"""Getting one answer out of a station: retries, remedies for what a shop refuses, and fallbacks."""

import random
from typing import Any

import attrs

from wryme_actors.config.limits import Limits
from wryme_actors.config.roster import Roster
from wryme_actors.config.shop import Quirk
from wryme_actors.config.station import Station
from wryme_actors.history.entries import Origin
from wryme_actors.history.events import Retrying
from wryme_actors.history.transcript import Transcript
from wryme_actors.transport.routing import Route, Router
from wryme_actors.turn.journal import Journal
from wryme_actors.turn.quirks import Quirks
from wryme_actors.turn.sending import Sender
from wryme_actors.wire.decoder import Answer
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


class Requests:
    """One turn's requests. Once it has fallen back to another station, it stays there."""

    def __init__(
        self,
        journal: Journal,
        sender: Sender,
        station: Station,
        roster: Roster,
        router: Router,
        quirks: Quirks,
        limits: Limits,
    ) -> None:
        self.station = station
        self._journal = journal
        self._sender = sender
        self._roster = roster
        self._router = router
        self._quirks = quirks
        self._limits = limits
        self._tried = {station.name}

    async def answer(self, question: Question) -> tuple[Answer, Origin]:
        """Raises a `Fault` whose cause names the shop and holds no key."""
        while True:
            try:
                return await self._with_retries(question)
            except Fault as fault:
                self._router.doubt(self.station)
                fallback = self.station.fallback
                if fault.overflow or fallback is None or fallback in self._tried:
                    raise
                self._journal.notice(f"falling back to station {fallback!r}: {fault}")
                self._retrying(question, fault, 0)
                self._tried.add(fallback)
                self.station = self._roster.station(fallback)

    async def _with_retries(self, question: Question) -> tuple[Answer, Origin]:
        limits, retries = self._limits, 0
        trying: dict[Remedy, Fault] = {}
        while True:
            route = None
            try:
                route = await self._sender.route(self._router, self.station)
                request = await self._render(question, route, *trying)
                answer = await self._sender.send(route, request, aside=question.aside)
            except Fault as fault:
                self._sign(fault, route)
                await self._journal.save()
                # A remedy that changes nothing in this request cannot be the cure.
                remedy = None
                for one in fault.remedies if route else ():
                    assert route
                    if (await self._render(question, route, *trying, one)).body != request.body:
                        remedy = one
                        break
                if remedy:
                    trying[remedy] = fault
                    self._retrying(question, fault, 0)
                    continue
                if not fault.passing or retries >= limits.retries:
                    raise
                backoff = min(limits.backoff * 2 ** min(retries, 64), limits.longest_backoff)
                delay = max(backoff * random.uniform(0.5, 1), fault.retry_after or 0)
                self._retrying(question, fault, delay)
                await self._sender.wait(delay)
                retries += 1
            else:
                for remedy, cause in trying.items():
                    if not isinstance(remedy, Quirk):
                        self._journal.notice(f"this request was sent again ({remedy}): {cause}")
                    elif self._quirks.learn(route, remedy):
                        self._journal.notice(
                            f"{route.origin.model} now has the quirk {remedy}: {cause}"
                        )
                return answer, route.origin

    async def _render(self, question: Question, route: Route, *trying: Remedy) -> Rendered:
        station = self.station
        if question.aside:
            station = attrs.evolve(station, hosted=(), verbosity=question.cap)
        request = Request(
            origin=route.origin,
            station=station,
            turn=self._journal.row.turns,
            system=question.system,
            tools=question.tools,
            schema=question.schema,
            final=question.final,
            warm=route.connections.shop.window == "warm" and not question.aside,
            remedies=self._quirks.of(route).union(trying),
        )
        return await self._sender.render(question.renderer, question.transcript, request)

    def _sign(self, fault: Fault, route: Route | None) -> None:
        fault.cause = self._roster.redact(str(fault))
        if route:
            fault.cause = f"shop {route.origin.shop!r}: {fault.cause}"
        fault.status, fault.advice = None, ""

    def _retrying(self, question: Question, fault: Fault, delay: float) -> None:
        if not question.aside:
            row = self._journal.row
            self._journal.publish(Retrying(row.name, row.turns, str(fault), delay))
