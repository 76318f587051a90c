"""Finding the smallest things in a history that a shop refuses.

The history is cut into *units* that can each be sent alone: an input, or a step with its results.
Runs of units are probed, each half as long as the one before, so that finding one thing takes
probes by the logarithm of the history, and tokens in proportion to it. Nothing is blamed unless it
is refused by itself twice, and the same without it is taken in between.
"""

import functools
from collections.abc import Sequence

import attrs
from msgspec import Struct

from wryme_actors.history import view
from wryme_actors.history.compaction import is_answer, is_sent
from wryme_actors.history.entries import Delivery, Entry, Message, Nudge, Result, Step, Words
from wryme_actors.history.view import Shown
from wryme_actors.memory.pages import Page, contents
from wryme_actors.turn.recovery.probes import HARMLESS, Experiment, fewest

Unit = list[Shown]
Suspect = tuple[int, str]  # This is a position, and a part of the entry there.

_LONG = 1_000  # A text of this many bytes may be refused for its length alone.


class Culprit(Struct, frozen=True):
    """`part` of the entries from `start` up to the one at `position` is refused."""

    position: int
    part: str
    entry: Entry
    start: int


class TooBig(Struct, frozen=True):
    """No one thing is refused for what it says. `entry` is too long by itself, if there is one."""

    entry: Entry | None = None


async def refused_pages(experiment: Experiment, pages: Sequence[Page]) -> list[Page] | TooBig:
    async def passes(shown: Sequence[Page]) -> bool:
        return await experiment.passes(pages=shown)

    if await passes(pages):
        return []
    found = await fewest(pages, lambda gone: passes([p for p in pages if p not in gone]))
    for page in found:
        filler = Page("Greetings", facts=[_filler(contents(page))], inked=page.inked)
        if await experiment.passes(pages=[page], again=True) or not await passes([filler]):
            return TooBig()
    return found


class Bisection:
    """`found` keeps what has been proved, even if the experiment ends before its time."""

    def __init__(self, experiment: Experiment, shown: Sequence[Shown]) -> None:
        self.found: list[Culprit] = []
        self._experiment = experiment
        self._units = _units(shown)

    async def run(self) -> TooBig | None:
        too_big = await self._search()
        if not (too_big or self.found or self._experiment.fault.overflow):
            await self._try_without_reasoning()
        return too_big

    async def _try_without_reasoning(self) -> None:
        """Reasoning that is signed over all before it is left out of a unit that is sent alone."""
        units = self._units
        reasoned = [unit[0] for unit in units if view.REASONING in view.parts_of(unit[0][1])]
        if not reasoned or await self._passes(units):
            return
        bare = [_without(unit, [(unit[0][0], view.REASONING)]) for unit in units]
        if await self._passes(bare) and not await self._passes(units, again=True):
            position, entry = reasoned[-1]
            self.found.append(Culprit(position, view.REASONING, entry, reasoned[0][0]))

    async def _search(self) -> TooBig | None:
        """Search what is new since the last answer first, and then all the rest."""
        units = self._units
        answers = (at for at, unit in enumerate(units) if is_answer(unit[0][1]))
        new = max(answers, default=0)  # That answer itself has yet to be sent back.
        for start, stop in ((new, len(units)), (0, new)):
            while start < stop and not await self._passes(units[start:stop]):
                stop = await self._last_refused(start, stop)
                if await self._passes(units[stop : stop + 1]):
                    return None  # The run was refused for its size, or by chance.
                if too_big := await self._narrow(units[stop]):
                    return too_big
        return None

    async def whole_is_too_big(self, pages: Sequence[Page], cap: int | None) -> bool:
        """The answer's room counts toward the context, so this is tried with the station's cap."""
        settings = {"verbosity": cap} if cap else {}
        passes = functools.partial(self._experiment.passes, again=True, settings=settings)
        whole = _framed(self._units)
        return (
            not await passes(whole, pages=pages)
            and await passes()
            and not await passes(whole, pages=pages)
        )

    async def _last_refused(self, start: int, stop: int) -> int:
        while stop - start > 1:
            middle = (start + stop) // 2
            if await self._passes(self._units[middle:stop]):
                stop = middle
            else:
                start = middle
        return start

    async def _narrow(self, unit: Unit) -> TooBig | None:
        async def passes_without(gone: Sequence[Suspect]) -> bool:
            return await self._passes([_without(unit, gone)])

        suspects = [(at, part) for at, entry in unit for part in view.parts_of(entry)]
        suspects.sort(key=lambda suspect: not suspect[1].startswith("attachment"))
        if await passes_without(suspects):
            guilty = await fewest(suspects, passes_without)
        elif await passes_without(whole := [(unit[0][0], view.ALL)]):
            guilty = whole
        else:
            return None
        if await self._passes([unit], again=True):
            return None
        entries = dict(unit)
        long = [at for at, part in guilty if part == view.TEXT and _is_long(entries[at])]
        harmless = [
            (at, _as_long(entries[at]) if at in long else entry)
            for at, entry in _without(unit, guilty)
        ]
        if long and not await self._passes([harmless]):
            return TooBig(entries[long[0]])
        for position, part in guilty:
            self._blame(position, part, entries[position])
        return None

    def _blame(self, position: int, part: str, entry: Entry) -> None:
        start = position
        if part == view.REASONING and any(one.part == part for one in self.found):
            # Sealed reasoning goes stale all at once, as when the shop's key is changed.
            start = 0
            self._units[:] = [_without(unit, [(unit[0][0], part)]) for unit in self._units]
        self.found.append(Culprit(position, part, entry, start))

    async def _passes(self, units: Sequence[Unit], *, again: bool = False) -> bool:
        return await self._experiment.passes(_framed(units), again=again)


def _units(shown: Sequence[Shown]) -> list[Unit]:
    units: list[Unit] = []
    calls: set[str] = set()
    for position, entry in shown:
        if isinstance(entry, Result) and entry.call_id in calls:
            units[-1].append((position, entry))
        elif isinstance(entry, Message | Delivery | Nudge) or is_sent(entry):
            units.append([(position, entry)])
            calls = {call.id for call in entry.calls} if isinstance(entry, Step) else set()
    return units


def _framed(units: Sequence[Unit]) -> list[Entry]:
    """A request must begin with the user, and may not end with the assistant's words."""
    entries = [entry for unit in units for _, entry in unit]
    if not entries or isinstance(entries[0], Step):
        entries.insert(0, HARMLESS)
    if isinstance(entries[-1], Step):
        entries.append(HARMLESS)
    return entries


def _without(unit: Unit, gone: Sequence[Suspect]) -> Unit:
    wanted = set(gone)

    def parts_gone(at: int, entry: Entry) -> list[str]:
        return [part for part in (*view.parts_of(entry), view.ALL) if (at, part) in wanted]

    return [(at, view.without(entry, parts_gone(at, entry))) for at, entry in unit]


def _is_long(entry: Entry) -> bool:
    return len(entry.text.encode()) >= _LONG


def _as_long(entry: Entry) -> Entry:
    """A harmless entry of the same kind and length."""
    if isinstance(entry, Step):
        return attrs.evolve(entry, parts=(Words(_filler(entry.text)), *entry.calls))
    bare = view.without(entry, [view.ATTACHMENTS])
    return attrs.evolve(bare, text=_filler(entry.text))  # type: ignore[arg-type]


def _filler(like: str) -> str:
    """It is dense in tokens, so that it overflows wherever most other text would."""
    size = len(like.encode())
    return ("1 a, " * (size // 5 + 1))[:size]
