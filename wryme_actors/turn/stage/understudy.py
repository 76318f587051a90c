"""A station that is asked through a turn's own request path, with nothing stored or shown.

It has a journal, routes and quirks of its own. With live turns it shares only a shop's connections.
"""

import contextlib
import copy
from collections.abc import Iterable

import attrs

from wryme_actors.config.roster import Roster
from wryme_actors.config.shop import Quirk
from wryme_actors.config.station import Station
from wryme_actors.history.entries import Entry, Step
from wryme_actors.history.transcript import Transcript
from wryme_actors.replies import Usage
from wryme_actors.store.history import differences
from wryme_actors.store.history.traces import Traced
from wryme_actors.store.row import Row
from wryme_actors.traces import Attempt
from wryme_actors.transport.routing import Route, Router
from wryme_actors.turn.journal import Journal
from wryme_actors.turn.places import Place, Places
from wryme_actors.turn.recovery import dials, proofs
from wryme_actors.turn.recovery.probes import Inconclusive
from wryme_actors.turn.requests.question import Question
from wryme_actors.turn.requests.quirks import Quirks
from wryme_actors.turn.requests.recorder import Recorder
from wryme_actors.turn.requests.retries import Requests
from wryme_actors.turn.requests.sender import Sender
from wryme_actors.turn.runtime import Runtime
from wryme_actors.turn.stage.scenes import Frame
from wryme_actors.wire.faults import Fault


@attrs.frozen(kw_only=True)
class Take:
    """What came of one request: a step, or else an error."""

    step: Step | None = None
    error: str | None = None
    paused: bool = False
    usage: Usage = Usage()
    seconds: float = 0
    same_request: bool = False  # The same shop was sent the recorded bytes.


class Scratch(Journal):
    """A journal whose entries go no further than its transcript."""

    def __init__(self, row: Row, transcript: Transcript) -> None:
        self.row, self.transcript, self.usage = row, transcript, Usage()
        self.publish = lambda event: None
        self.traced: list[Traced] = []
        self._unsaved, self._warnings = [], []

    def add(self, entry: Entry) -> None:
        if not (isinstance(entry, Step) and entry.outcome == "failed"):
            self.transcript.extend([attrs.evolve(entry, turn=self.row.turns)])

    def trace(self, traced: Traced) -> None:
        self.traced.append(traced)

    async def save(self, *_: object, **__: object) -> None:
        pass

    def attempts(self) -> list[Attempt]:
        return [one.what for one in self.traced if isinstance(one.what, Attempt)]


class _Quirks(Quirks):
    """The model of the `frame` also has the quirks that it had then."""

    frame: Frame | None = None

    def of(self, station: Station, route: Route, question: Question) -> frozenset[Quirk]:
        then = self.frame.learned if self.frame and self.frame.origin == route.origin else ()
        return super().of(station, route, question).union(then)


class Understudy:
    """`roster` has just the one station. `lenders` have the connections to its shops."""

    def __init__(self, runtime: Runtime, roster: Roster, lenders: Iterable[Router]) -> None:
        self.station = roster.station(None)
        self.shops = roster.shops
        self._runtime, self._roster = runtime, roster
        self._quirks = _Quirks(runtime.limits)
        self._router = Router((), runtime.limits)
        lent = {name: one for lender in lenders for name, one in lender.shops.items()}
        self._router.shops = {name: lent[name] for name in roster.shops}

    async def ask(self, journal: Scratch, question: Question, frame: Frame | None = None) -> Take:
        """Afterwards, and even on a cancel, the journal has this request's attempts."""
        runtime, limits = self._runtime, self._runtime.limits
        journal.traced.clear()
        sender = Sender(
            journal=journal,
            reader=runtime.scanner,
            recorder=Recorder(),
            place=Place(Places(1), None),
            limits=limits,
            secrets=self._roster.secrets,
            watched=lambda: False,
            vetted=True,
        )
        quirks = copy.copy(self._quirks)  # The copies share what they learn.
        quirks.frame = frame
        requests = Requests(
            self.station, sender, journal, self._roster, self._router, quirks, limits
        )
        try:
            async with (await requests.find_route()).connections.behind_turns():
                take = await _answer(requests, question)
        except Fault as fault:
            take = Take(error=self._roster.redact(str(fault)))
        attempts = journal.attempts()
        sent = [differences.decode(t.request) for t in journal.traced[:1] if t.request]
        here = requests.route and requests.route.origin, hash(differences.rebuild(sent))
        return attrs.evolve(
            take,
            usage=sum((one.usage for one in attempts), Usage()),
            seconds=sum(one.seconds for one in attempts if one.purpose == "turn"),
            same_request=frame is not None and here == (frame.origin, frame.digest),
        )


async def _answer(requests: Requests, question: Question) -> Take:
    """Quirks are learned as in a turn. Nothing is withheld or summarised to get an answer."""
    while True:
        try:
            answer, origin = await dials.answer(requests, question)
        except Fault as fault:
            if await _learned_from_history(requests, question, fault):
                continue
            raise
        why = answer.cut_short and f"the reply was cut short: {answer.cut_short}"
        step = Step(answer.parts, origin, "completed", answer.usage, answer.response_id)
        return Take(step=step, error=why, paused=answer.paused)


async def _learned_from_history(requests: Requests, question: Question, fault: Fault) -> bool:
    plain = fault.overflow or fault.suspect_after
    if plain or not (experiment := dials.experiment_on(requests, question, fault)):
        return False
    assert requests.route
    shown = [entry for _, entry in requests.as_sent(question.transcript)]
    with contextlib.suppress(Inconclusive):
        found = await proofs.quirks_of_history(
            experiment, shown, requests.route.origin, shown[-1].turn
        )
        if new := {*found} - requests.quirks(question):
            requests.learn(question, new, fault)
            return True
    return False
