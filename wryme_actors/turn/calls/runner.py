"""One step's calls, run side by side. Each is in the store already, and gets exactly one result."""

import functools
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any

import attrs
import trio
from msgspec import Struct

from wryme_actors.config.roster import some_names
from wryme_actors.errors import ToolError
from wryme_actors.history import attachments, outside, sources
from wryme_actors.history.entries import PERSON, Call, Entry, Message, Nudge, Result, Step
from wryme_actors.history.quoting import text_of
from wryme_actors.history.sources import joined, marks
from wryme_actors.history.text import TOO_MANY_ITEMS, clip, is_crowded
from wryme_actors.history.transcript import unanswered
from wryme_actors.store.engine.patience import until_available
from wryme_actors.store.history.traces import Traced
from wryme_actors.store.turns import approvals
from wryme_actors.store.turns.approvals import Guarded
from wryme_actors.timing import Stopwatch
from wryme_actors.tools import finding
from wryme_actors.tools.context import Findings, Host
from wryme_actors.tools.definition import Tool
from wryme_actors.tools.results import outcome, presentable
from wryme_actors.tools.schema import work
from wryme_actors.tools.toolbox import meant_name
from wryme_actors.traces import CallTrace
from wryme_actors.turn.calls.delegates import Delegates
from wryme_actors.turn.calls.invocation import UNKNOWN, Invocation, context_for
from wryme_actors.turn.journal import Journal
from wryme_actors.turn.waiting import Waiting

_Runs = dict[Call, Callable[[], Awaitable[None]]]

_METERS_PER_STEP = 3  # One call that uses up its steps leaves enough for the others.
_STEPS_PER_NAME = 20  # It takes this much to see how near a tool's name is to a wrong one.


class Calls(Struct, eq=False):
    _tools: dict[str, Tool]
    _journal: Journal
    _host: Host
    _waiting: Waiting
    _delegates_of: Callable[[Call], Delegates]

    async def before_turn(self) -> None:
        """Store what the tools offer for the turn's messages, so that later requests have it too.

        An offer is only a help, so the turn goes on without one that fails or takes too long.
        """
        journal, host = self._journal, self._host
        offering = {name: tool for name, tool in self._tools.items() if tool.before_turn}
        if not (offering and (said := _unanswered_text(journal.so_far()))):
            return
        for name, tool in offering.items():
            assert tool.before_turn
            findings = Findings([*sources.outside(name)] * tool.outside)
            offer = functools.partial(
                tool.before_turn, context_for(journal, host, "", findings), said
            )
            text, ok = "it took too long (Limits.offer_timeout)", False
            with trio.move_on_after(host.limits.offer_timeout):
                text, ok = await outcome(host, f"tool {name}", offer, if_empty="")
            if not ok:
                journal.warn(f"The turn went without what {name} offers: {text}")
            elif text:
                journal.add(Nudge(text, "tool", sources=joined(findings.sources)))
        await journal.save()

    def with_meant_names(self, step: Step) -> Step:
        """Call this before the step is stored, so that an approval names the tool that runs."""
        if not step.calls:
            return step
        step = self._within_limit(step)
        parts = (self._meant(part) if isinstance(part, Call) else part for part in step.parts)
        return attrs.evolve(step, parts=tuple(parts))

    def _meant(self, call: Call) -> Call:
        call = attrs.evolve(call, name=meant_name(call.name, self._tools))
        return finding.unwrapped(call, self._tools)

    def _within_limit(self, step: Step) -> Step:
        most = self._host.limits.step_calls
        if not (extra := {call.id for call in step.calls[most:]}):
            return step
        self._journal.warn(
            f"The model made {most + len(extra)} calls at once, and those after the first {most}"
            " were dropped (Limits.step_calls)."
        )
        kept = (part for part in step.parts if not (isinstance(part, Call) and part.id in extra))
        # A shop that keeps the conversation would wait for the results of them all.
        return attrs.evolve(step, parts=tuple(kept), response_id=None)

    async def run_new(self, calls: Sequence[Call], *, prodded: bool) -> bool:
        """Store the step, then run its calls. Returns whether any of them was fit to run."""
        checked = self._checked(calls)
        guards = {call: await self._guard(call, given) for call, given in checked.items()}
        guarded = {call: guard for call, guard in guards.items() if guard}
        runs = self._runs(checked, {call.id for call in guarded})
        await self._run(runs, lambda: self._journal.save(guarded, prodded=prodded))
        return bool(runs)

    async def resume(self) -> None:
        """Settle the calls that a stop or a crash left without a result.

        A call is committed before it runs, so one that may have begun is never run a second time.
        """
        journal = self._journal
        if not (calls := unanswered(journal.transcript.entries)):
            return
        unclaimed = await journal.commit(approvals.unclaimed)
        safe = {name for name, tool in self._tools.items() if tool.safe_to_rerun or tool.external}
        again, runs = [], _Runs()
        for call in calls:
            if call.id in unclaimed or call.name in safe:
                again.append(call)
            elif journal.row.delegated:
                runs[call] = self._invocation(call).give_up
            else:
                self._fail(call, UNKNOWN)
        await self._run(runs | self._runs(self._checked(again), unclaimed), journal.save)

    async def _guard(self, call: Call, arguments: dict[str, Any]) -> Guarded | None:
        """Whether the call must wait for a person. Outside text gives no orders."""
        tool, journal, reason = self._tools[call.name], self._journal, None
        # The step itself may have brought outside text in, by a search that the shop ran.
        exposure = marks(joined(journal.exposure, *(one.sources for one in journal.so_far())))
        if exposure and not tool.harmless:
            address, seen = arguments.get(tool.fetches or ""), journal.in_view()
            if not (isinstance(address, str) and await self._stands(address, seen)):
                reason = outside.reason(exposure, seen)
        seconds = tool.expires_after or self._host.limits.approval_timeout
        return Guarded(seconds, reason) if reason or tool.needs_approval else None

    async def _stands(self, address: str, seen: Sequence[Entry]) -> bool:
        """A message's text files count as its text. They are loaded only if need be."""
        if outside.stands(address, seen, [name for name, t in self._tools.items() if t.verbatim]):
            return True
        for message in (one for one in reversed(seen) if isinstance(one, Message)):
            for file in (one for one in message.files if attachments.kind(one) == "text"):
                load = functools.partial(self._host.reader.urls, [file.url])
                whole = attrs.evolve(file, url=(await until_available(load))[file.url])
                if outside.stands(address, [attrs.evolve(message, text=text_of(whole))]):
                    return True
        return False

    def _runs(self, checked: dict[Call, dict[str, Any]], guarded: Collection[str]) -> _Runs:
        runs, slots = _Runs(), trio.CapacityLimiter(self._host.limits.parallel_calls)
        for call, arguments in checked.items():
            run, tool = self._invocation(call).run, self._tools[call.name]
            runs[call] = functools.partial(run, tool, arguments, slots, guarded=call.id in guarded)
        return runs

    def _invocation(self, call: Call) -> Invocation:
        return Invocation(call, self._journal, self._host, self._waiting, self._delegates_of(call))

    def _checked(self, calls: Sequence[Call]) -> dict[Call, dict[str, Any]]:
        """The arguments of each call that can be run. The others get their results here."""
        found, steps = {}, self._host.limits.schema_steps
        with work.metered(_METERS_PER_STEP * steps):
            for call in calls:
                try:
                    with work.metered(steps):
                        found[call] = self._arguments(call)
                except Exception as error:  # the tool's own types may do the checking
                    self._fail(call, presentable(self._host, f"Error: not run. {error}"))
        return found

    def _fail(self, call: Call, why: str) -> None:
        self._journal.add(Result(call.id, call.name, why, False))
        now = Stopwatch().start
        self._journal.trace(
            Traced(CallTrace(id=call.id, name=call.name, start=now, waited=0, seconds=0, ok=False))
        )

    def _arguments(self, call: Call) -> dict[str, Any]:
        if call.name not in self._tools:
            work.spend(_STEPS_PER_NAME * len(self._tools))
            known = some_names(self._tools, call.name)
            raise ToolError(f"There is no tool {call.name!r}. The tools: {known}.")
        if is_crowded(call.arguments):
            raise ToolError(f"The JSON of the arguments is too large: {TOO_MANY_ITEMS}.")
        if not call.whole:
            raise ToolError(
                f"The arguments are not a whole JSON object: {clip(call.arguments, 256)}"
            )
        return self._tools[call.name]._parse(call.arguments)

    async def _run(self, runs: _Runs, save_first: Callable[[], Awaitable[None]]) -> None:
        """The calls count as at work from before they are stored, so that a drain sees them."""
        waiting = self._waiting
        send, finished = trio.open_memory_channel[None](len(runs))

        async def run(call: Call) -> None:
            await runs[call]()
            waiting.finish(call)
            send.send_nowait(None)

        try:
            for call in runs:
                waiting.begin(call)
            await save_first()
            async with trio.open_nursery() as nursery:
                for call in runs:
                    nursery.start_soon(run, call, name=f"call to {call.name}")
                for _ in runs:
                    await finished.receive()
                    await self._journal.save()
        finally:
            for call in runs:
                waiting.finish(call)


def _unanswered_text(so_far: Sequence[Entry]) -> str:
    """What the turn's messages say, unless something has been made of them already."""
    offered = any(isinstance(entry, Nudge) and entry.source == "tool" for entry in so_far)
    if offered or any(isinstance(entry, Step) and entry.origin != PERSON for entry in so_far):
        return ""
    return "\n".join(one.text for one in so_far if isinstance(one, Message) and not one.erased)
