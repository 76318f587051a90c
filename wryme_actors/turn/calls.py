"""One step's calls, run side by side. Each is in the store already, and gets exactly one result."""

import functools
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any

import attrs
import trio

from wryme_actors.bus.signals import Bus
from wryme_actors.config.roster import some_names
from wryme_actors.errors import ToolError
from wryme_actors.history import attachments
from wryme_actors.history.attachments import Attachment
from wryme_actors.history.entries import Call, Result, Step
from wryme_actors.history.quoting import quoted
from wryme_actors.history.text import clip
from wryme_actors.store.approvals import Verdict
from wryme_actors.tools.context import Host, ToolContext, Work
from wryme_actors.tools.definition import Tool, invoke
from wryme_actors.tools.results import outcome, presentable
from wryme_actors.tools.toolbox import meant_name
from wryme_actors.turn.journal import Journal
from wryme_actors.turn.places import Place

UNKNOWN = (
    "Outcome unknown: the program was restarted during this call, so it may or may not have taken"
    " effect. Check before you repeat it."
)


class Calls:
    def __init__(
        self,
        journal: Journal,
        tools: dict[str, Tool],
        host: Host,
        bus: Bus,
        place: Place,
        lease_held: Callable[[], Awaitable[None]],
    ) -> None:
        self._journal = journal
        self._tools = tools
        self._host = host
        self._bus = bus
        self._place = place
        self._lease_held = lease_held

    def with_meant_names(self, step: Step) -> Step:
        """Call this before the step is stored, so that an approval names the tool that runs."""
        parts = (
            attrs.evolve(part, name=meant_name(part.name, self._tools))
            if isinstance(part, Call)
            else part
            for part in step.parts
        )
        return attrs.evolve(step, parts=tuple(parts))

    async def run_new(self, calls: Sequence[Call], *, prodded: bool) -> bool:
        """Store the step, then run its calls. Returns whether any of them was fit to run."""
        fit = self._fit(calls)
        guarded = [call for call in fit if self._tools[call.name].needs_approval]
        await self._journal.save(guarded, prodded=prodded)
        await self._run(fit, {call.id for call in guarded})
        return bool(fit)

    async def resume(self) -> None:
        """Settle the calls that a stop or a crash left without a result.

        A call is committed before it runs, so one that may have begun is never run a second time.
        """
        journal = self._journal
        if not (calls := journal.transcript.unanswered()):
            return
        unclaimed = await journal.unclaimed_calls()
        safe = {name for name, tool in self._tools.items() if tool.safe_to_rerun}
        again = []
        for call in calls:
            if call.id in unclaimed or call.name in safe:
                again.append(call)
            else:
                self._result(call, UNKNOWN, ok=False)
        fit = self._fit(again)
        await journal.save()
        await self._run(fit, unclaimed)

    def _fit(self, calls: Sequence[Call]) -> dict[Call, dict[str, Any]]:
        """The calls that can run, with their arguments. The others get their results here."""
        fit = {}
        for call in calls:
            try:
                fit[call] = self._arguments(call)
            except Exception as error:  # the tool's own types may do the checking
                self._result(call, presentable(self._host, f"Error: not run. {error}"), ok=False)
        return fit

    def _arguments(self, call: Call) -> dict[str, Any]:
        if call.name not in self._tools:
            known = some_names(self._tools, call.name)
            raise ToolError(f"There is no tool {call.name!r}. The tools: {known}.")
        if not call.whole:
            raise ToolError(
                f"The arguments are not a whole JSON object: {clip(call.arguments, 256)}"
            )
        return self._tools[call.name]._parse(call.arguments)

    async def _run(self, calls: dict[Call, dict[str, Any]], guarded: Collection[str]) -> None:
        slots = trio.CapacityLimiter(self._host.limits.parallel_calls)
        send, finished = trio.open_memory_channel[None](len(calls))

        working: set[Call] = set()

        async def run(call: Call) -> None:
            verdict = await self._verdict(call) if call.id in guarded else Verdict(True)
            if verdict.approved:
                working.add(call)
                self._place.take()
                async with slots:
                    self._result(call, *await self._outcome(call, calls[call]))
                working.remove(call)
            else:
                self._result(call, f"Denied, and not run. {verdict.reason}".strip(), ok=False)
            if not working:  # Any calls that are left wait for a person.
                self._place.leave()
            send.send_nowait(None)

        if all(call.id in guarded for call in calls):
            self._place.leave()
        async with trio.open_nursery() as nursery:
            for call in calls:
                nursery.start_soon(run, call, name=f"call to {call.name}")
            for _ in calls:
                await finished.receive()
                await self._journal.save()

    async def _verdict(self, call: Call) -> Verdict:
        return await self._bus.until(self._journal.row.id, lambda: self._journal.claim(call))

    async def _outcome(
        self, call: Call, arguments: dict[str, Any]
    ) -> tuple[str, bool, tuple[Attachment, ...]]:
        tool, row, host = self._tools[call.name], self._journal.row, self._host
        context = ToolContext(row.name, row.turns, call.id, row.id, host)
        shown: list[Attachment] = []

        async def words() -> str:
            text, attached = await invoke(tool, arguments, context)
            room = host.limits.image_bytes
            images, files = attachments.split(attached)
            labels = [f"Image {number + 1}" for number in range(len(images))]
            labels += [f"File {quoted(file.name)}" for file in files]
            for label, one in zip(labels, images + files, strict=True):
                if tool.background:
                    text += f"\n[{label} is left out: a job's result holds only text.]"
                elif len(one.url) > room:
                    text += f"\n[{label} is left out: too large (Limits.image_bytes).]"
                else:
                    shown.append(one)
                    room -= len(one.url)
            return text

        run: Callable[[], Awaitable[str]] = words
        timeout = tool.timeout or host.limits.tool_timeout
        if tool.background:
            work = Work(f"{call.name}({call.arguments})", run, tool.timeout)
            run, timeout = functools.partial(host.jobs.start, row.id, work, 0), float("inf")
        await self._lease_held()
        return *await outcome(host, f"tool {call.name}", run, timeout), tuple(shown)

    def _result(self, call: Call, text: str, ok: bool, attached: Sequence[Attachment] = ()) -> None:
        self._journal.add(Result(call.id, call.name, text, ok, *attachments.split(attached)))
