"""Probes: small requests that find out what a shop refuses.

A probe has the refused request's settings, prompt and tools, but the smallest output cap, and it
hangs up as soon as it knows that it was taken. Nothing of it is shown, stored or run.
"""

import hashlib
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, TypeVar

from msgspec import Struct, field, structs

from wryme_actors.config.shop import Quirk
from wryme_actors.history.entries import Entry, Message
from wryme_actors.turn.requests.question import Question
from wryme_actors.turn.requests.retries import Requests
from wryme_actors.wire.faults import Fault, Stale
from wryme_actors.wire.renderer import Rendered

T = TypeVar("T")

HARMLESS = Message("Hello.")


class Inconclusive(Exception):
    """The experiment cannot go on, so it must change nothing more. `fault` says why."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class Experiment(Struct, eq=False):
    """The probes that follow one refusal. The same probe is not sent twice, unless `again`."""

    requests: Requests
    question: Question
    fault: Fault
    settings_pass: bool = False  # A harmless message is known to be taken.
    _known: dict[bytes, bool] = field(default_factory=dict)

    async def passes(
        self,
        entries: Sequence[Entry] = (HARMLESS,),
        quirks: Collection[Quirk] = (),
        *,
        again: bool = False,
        **changes: Any,
    ) -> bool:
        """Whether the shop takes these entries. `changes` are to the refused `Question`."""
        probe, request = await self._render(entries, quirks, changes)
        key = hashlib.sha256(request.body).digest()
        if again or key not in self._known:
            self._known[key] = await self._try(probe, request)
        return self._known[key]

    async def _try(self, probe: Question, request: Rendered) -> bool:
        # After a fault that may pass, the retries have been used up already.
        retries = 0 if self.fault.passing else self.requests.limits.retries
        fault = await self._send(probe, request, 0 if self.settings_pass else retries)
        if fault and fault.passing and self.settings_pass:
            # It counts as a refusal only if it comes again, with a harmless probe taken in between.
            if down := await self._send(*await self._render([HARMLESS], (), {}), retries):
                raise Inconclusive(down)
            fault = await self._send(probe, request, 0)
        elif fault and fault.passing and not self.fault.passing:
            raise Inconclusive(fault)
        return fault is None

    async def _send(self, probe: Question, request: Rendered, retries: int) -> Fault | None:
        """Returns the refusal, if there is one. A fault that may pass gets `retries` more tries."""
        requests = self.requests
        for attempt in range(1 + retries):
            if requests.probes_sent >= requests.limits.probes:
                cause = f"{requests.probes_sent} probes did not find all that the shop refuses"
                raise Inconclusive(Fault(cause, "see Limits.probes", passing=True))
            requests.probes_sent += 1
            try:
                await requests.send(probe, request)
                break
            except Fault as fault:
                if not fault.passing or attempt == retries:
                    return fault
                await requests.sender.wait(requests.backoff(fault, attempt))
        return None

    async def _render(
        self, entries: Sequence[Entry], quirks: Collection[Quirk], changes: dict[str, Any]
    ) -> tuple[Question, Rendered]:
        probe = self.question.probe(entries, **{"pages": (), **changes})
        request = await self.requests.render(probe, [*quirks, Stale.CHAIN])
        # A shop that refuses inside its stream does so after its first event.
        return probe, structs.replace(request, until="event" if self.fault.status else "output")


async def fewest(
    changes: Sequence[T], enough: Callable[[list[T]], Awaitable[bool]], given: Sequence[T] = ()
) -> list[T]:
    """The changes that are needed, given that all of them are enough and that none is not.

    Earlier ones are preferred. Each that is needed costs probes by the logarithm of their number.
    """
    if len(changes) <= 1:
        return [*changes]
    first, second = changes[: len(changes) // 2], changes[len(changes) // 2 :]
    if await enough([*given, *first]):
        return await fewest(first, enough, given)
    needed = await fewest(second, enough, [*given, *first])
    if await enough([*given, *needed]):
        return needed
    return await fewest(first, enough, [*given, *needed]) + needed
