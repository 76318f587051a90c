"""Recovery by experiment: what a turn does when its request is refused.

An error's words may choose the first thing to try. Only an experiment may change what a window or a
station sends from then on, and whatever is given up is said in the turn's reply.
"""

import contextlib
import itertools
from collections.abc import Sequence

from msgspec import structs

from wryme_actors.config.limits import Limits
from wryme_actors.config.protocols import PROTOCOLS
from wryme_actors.config.shop import Quirk
from wryme_actors.config.station import Station
from wryme_actors.history import attachments, compaction, view
from wryme_actors.history.entries import Message, Omission, Origin, Summary, Words
from wryme_actors.history.text import clip
from wryme_actors.history.view import Shown
from wryme_actors.memory.pages import Page, contents, edition
from wryme_actors.turn.guard import Guard
from wryme_actors.turn.journal import Journal
from wryme_actors.turn.recovery import dials, proofs
from wryme_actors.turn.recovery.bisection import Bisection, Culprit, TooBig, refused_pages
from wryme_actors.turn.recovery.compactor import Compacted, Compactor
from wryme_actors.turn.recovery.context_size import ContextSize, Truncated
from wryme_actors.turn.recovery.dials import Settings
from wryme_actors.turn.recovery.probes import Experiment, Inconclusive
from wryme_actors.turn.requests.question import Question
from wryme_actors.turn.requests.retries import Requests
from wryme_actors.wire.decoder import Answer
from wryme_actors.wire.faults import FILTERED, Fault, Stale
from wryme_actors.wire.renderer import Renderer

_LONGEST_ERROR = 500
_REFUSED = "the model refused to answer"


class Recovery:
    def __init__(self, journal: Journal, requests: Requests, guard: Guard, limits: Limits) -> None:
        self.page_chars = limits.page_chars  # Open pages are clipped to this.
        self._journal = journal
        self._requests = requests
        self._context = ContextSize(requests, journal.warn)
        self._compactor = Compactor(journal, requests, self._context, guard, limits)
        # Compactions that rest on the shop's word alone. They are stored only if they then help.
        self._untested: list[Compacted] = []
        self._believes_overflow = True
        self._asked_again = False
        self._toolless: Station | None = None  # It was passed over because it takes no tools.

    async def compact_when_near(self, question: Question) -> None:
        if not self._untested:
            await self._compactor.when_near(question)

    async def answer(self, question: Question) -> tuple[Answer, Origin] | None:
        """Returns None if something was mended, so that it is worth asking again."""
        try:
            if await self._fallback_has_tools(question):
                return None
            while self._context.would_be_cut(asked := self._with_untested(question)):
                if not await self._try_less(question, proved=True):
                    break
            answer, origin = await self._requests.answer(asked)
            answer = await self._context.checked(asked, answer)
        except Fault as fault:
            await self._recover(question, fault)
            self._journal.retrying(fault)
            return None
        self._compactor.keep(*self._untested)
        self._untested, self._believes_overflow = [], True
        if _is_refusal(answer, origin) and await self._mend_refusals(question, origin):
            return None
        return answer, origin

    async def _recover(self, question: Question, fault: Fault) -> None:
        """Mend something or move to another station, or else raise the fault that ends the turn."""
        try:
            if await self._mend(question, fault):
                return await self._journal.save()
        except Inconclusive as end:
            fault = fault if fault.passing else end.fault
        except Fault as passing:  # The summariser could not be reached.
            fault = passing
        self._untested = []
        if self._requests.has_fallback:
            self._requests.fall_back(fault)
        elif self._toolless and self._toolless is not self._requests.station:
            self._requests.station, self._toolless = self._toolless, None
        else:
            raise fault
        return await self._journal.save()

    async def _mend(self, question: Question, fault: Fault) -> bool:
        if isinstance(fault, Truncated):  # That is proved already.
            less = await self._try_less(question, proved=True)
            return less or self._clip_pages(question.pages, always=True)
        experiment = dials.experiment_on(self._requests, question, fault)
        if not experiment or (fault.suspect_after or 0) > self._journal.row.failed_turns:
            return False
        if fault.overflow and self._believes_overflow and await self._try_less(question):
            return True
        self._untested, self._believes_overflow = [], False
        if (settings := await dials.check(experiment)) is not Settings.TAKEN:
            return settings is Settings.MENDED
        return await self._search_history(experiment)

    # The model refuses to answer

    def withhold_if_refused(self, answer: Answer, origin: Origin) -> bool:
        """Such a model would refuse each later request that holds this turn."""
        if not _is_refusal(answer, origin):
            return False
        transcript, turn = self._journal.transcript, self._journal.row.turns
        own = transcript.of_turn(turn)
        start, fault = transcript.stop - len(own), Fault(_REFUSED, shop=origin.shop)
        for spared, run in itertools.groupby(own, lambda e: isinstance(e, Summary | Omission)):
            stop = start + len([*run])
            if not spared:
                self._withhold(start, stop, view.ALL, f"Turn {turn}", fault)
            start = stop
        return True

    async def _mend_refusals(self, question: Question, origin: Origin) -> bool:
        """If withholding the turn before did not help, the cause may be older than that."""
        fault = Fault(_REFUSED, shop=origin.shop, suspect_after=0)
        earlier = view.withheld_from(question.transcript, origin.shop)
        if not any(
            o.error == str(fault) and o.turn == self._journal.row.turns - 1 for o in earlier
        ):
            return False
        with contextlib.suppress(Inconclusive, Fault):
            if await self._mend(question, fault):
                await self._journal.save()
                self._journal.retrying(fault)
                return True
        return False

    # The history is at fault

    async def _search_history(self, experiment: Experiment) -> bool:
        requests, question, fault = self._requests, experiment.question, experiment.fault
        assert requests.route
        origin, turn = requests.route.origin, self._journal.row.turns
        shown, pages = requests.as_sent(self._journal.transcript), requests.pages(question)
        entries = [entry for _, entry in shown]
        if quirks := await proofs.quirks_of_history(experiment, entries, origin, turn):
            requests.learn(question, quirks, fault)
            return True
        bad_pages = await refused_pages(experiment, pages)
        if isinstance(bad_pages, TooBig):
            return self._clip_pages(pages, always=True)
        for page in bad_pages:
            end, what = question.transcript.stop, f"The page {page.topic!r} of the book"
            self._withhold(end, end + 1, edition(page), what, fault)

        search = Bisection(experiment, shown)
        try:
            too_big = await search.run()
        finally:
            for one in search.found:
                self._withhold(one.start, one.position + 1, one.part, self._describe(one), fault)
        if self._nothing_left_to_answer(search.found, too_big):
            return False
        if search.found or bad_pages:
            return True
        if too_big or await search.whole_is_too_big(pages, requests.station.verbosity):
            return await self._make_room(question, shown, fault)
        # The refusal did not come again. If it named a feature, that was a passing fault.
        again = not self._asked_again and bool({*fault.remedies} - {Stale.CHAIN})
        self._asked_again = True
        return again

    def _nothing_left_to_answer(self, found: Sequence[Culprit], too_big: TooBig | None) -> bool:
        """A turn whose own message cannot be sent fails, since any answer would be to nothing."""
        turn = self._journal.row.turns
        if too_big and isinstance(too_big.entry, Message) and too_big.entry.turn == turn:
            return True
        transcript = self._journal.transcript
        own = {
            position
            for position, entry in transcript.numbered()
            if isinstance(entry, Message) and entry.turn == turn
        }
        return bool(own) and own <= {c.position for c in found if c.part in (view.TEXT, view.ALL)}

    def _withhold(self, start: int, stop: int, part: str, what: str, fault: Fault) -> None:
        text = f"{what} is withheld from shop {fault.shop!r}, which refused it."
        error = clip(str(fault), _LONGEST_ERROR)
        self._journal.add(Omission(text, "withheld", start, stop, part, fault.shop, error))
        self._journal.notice(f"{text} It said: {fault.cause}")
        self._journal.warn(text)

    def _describe(self, culprit: Culprit) -> str:
        transcript = self._journal.transcript
        is_summary = transcript.summary and culprit.position == transcript.summary_at
        kind = "summary" if is_summary else type(culprit.entry).__name__.lower()
        entry = f"the {kind} at position {culprit.position}"
        if culprit.start < culprit.position:
            return f"All {culprit.part} up to {entry}"
        if culprit.part.startswith("attachment"):
            return f"{culprit.part.capitalize()} of {entry}"
        return entry.capitalize() if culprit.part == view.ALL else f"The {culprit.part} of {entry}"

    # The request is too large

    async def _try_less(self, question: Question, *, proved: bool = False) -> bool:
        if self._clip_pages(question.pages):
            return True
        transcript = self._with_untested(question).transcript
        if compacted := await self._compactor.on_overflow(transcript, proved=proved):
            self._untested.append(compacted)
        return bool(compacted)

    async def _make_room(self, question: Question, shown: Sequence[Shown], fault: Fault) -> bool:
        """What weighs the most gives way first: attachments, open pages, or the older steps."""
        attached = [(at, entry) for at, entry in shown if attachments.of(entry)]
        weight = sum(attachments.size(entry) for _, entry in attached)
        older = [at for at, entry in attached if entry.turn < self._journal.row.turns]
        if older and weight > sum(len(entry.text) for _, entry in shown):
            last = older[(len(older) - 1) // 2]
            what = f"Each attachment up to position {last}"
            self._withhold(older[0], last + 1, view.ATTACHMENTS, what, fault)
            return True
        if self._clip_pages(question.pages):
            return True
        if compacted := await self._compactor.on_overflow(question.transcript, proved=True):
            self._compactor.keep(compacted)
        return bool(compacted) or self._clip_pages(question.pages, always=True)

    def _clip_pages(self, pages: Sequence[Page], *, always: bool = False) -> bool:
        shown = [clip(contents(page), self.page_chars) for page in pages]
        heavy = len("".join(shown).encode()) > compaction.sent(self._journal.transcript)
        if not ((heavy or always) and (most := compaction.shorter(shown))):
            return False
        self.page_chars = most
        self._journal.warn("Open pages were clipped, because the request was too large.")
        return True

    def _with_untested(self, question: Question) -> Question:
        if not self._untested:
            return question
        transcript = question.transcript.plus(one.summary for one in self._untested)
        return structs.replace(question, transcript=transcript, renderer=Renderer())

    # The station takes no tools

    async def _fallback_has_tools(self, question: Question) -> bool:
        """Try the fallback before going without tools, unless the shop declares the quirk."""
        requests = self._requests
        if not (requests.has_fallback and question.has_tools):
            return False
        try:
            declared = (await requests.find_route()).connections.shop.quirks
        except Fault:
            return False  # The request itself will meet this again, and retry.
        if Quirk.NO_TOOLS in declared or Quirk.NO_TOOLS not in requests.quirks(question):
            return False
        self._toolless = self._toolless or requests.station
        requests.fall_back(Fault(f"station {requests.station.name!r} takes no tools"))
        return True


def _is_refusal(answer: Answer, origin: Origin) -> bool:
    """Most filters that stop an answer midway object only to that answer."""
    if answer.cut_short != FILTERED:
        return False
    began = any(isinstance(part, Words) for part in answer.parts)
    return not began or PROTOCOLS[origin.protocol].refusals_last
