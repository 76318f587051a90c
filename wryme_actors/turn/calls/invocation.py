"""One call, from its approval to its result: the hooks around it, its time limit and its trace."""

import functools
import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

import attrs
import trio
from msgspec import Struct, field

from wryme_actors import telemetry
from wryme_actors.errors import Refused, ToolError
from wryme_actors.history import attachments
from wryme_actors.history.attachments import Attachment
from wryme_actors.history.entries import Call, Result
from wryme_actors.history.quoting import quoted
from wryme_actors.history.sources import joined, outside
from wryme_actors.history.text import storable
from wryme_actors.store.history.traces import Traced
from wryme_actors.store.turns import approvals
from wryme_actors.store.turns.approvals import Guarded, Verdict
from wryme_actors.timing import Stopwatch, TimeLimit
from wryme_actors.tools.context import Findings, Host, ToolContext, Work
from wryme_actors.tools.definition import Tool, invoke
from wryme_actors.tools.results import outcome, presentable, timed_out
from wryme_actors.tools.run.returned import redacted, words_and_attachments
from wryme_actors.traces import CallTrace
from wryme_actors.turn.calls.delegates import Delegates
from wryme_actors.turn.journal import Journal
from wryme_actors.turn.waiting import Waiting

UNKNOWN = (
    "Outcome unknown: the program was restarted during this call, so it may or may not have taken"
    " effect. Check before you repeat it."
)


class Invocation(Struct, eq=False):
    """`run` and `give_up` each add the call's result to the journal, unless they are cancelled."""

    _call: Call
    _journal: Journal
    _host: Host
    _waiting: Waiting
    _delegates: Delegates
    _clock: Stopwatch = field(default_factory=Stopwatch)
    _waited: float = 0.0
    _decided_by: str | None = None
    _shown: Sequence[Attachment] = ()

    @property
    def _findings(self) -> Findings:
        return self._delegates.findings

    async def run(
        self, tool: Tool, arguments: dict[str, Any], slots: trio.CapacityLimiter, *, guarded: bool
    ) -> None:
        await self._traced(functools.partial(self._approved, tool, arguments, slots, guarded))

    async def give_up(self) -> None:
        """A crash has cut the call off. What its delegates find must not be lost with it."""

        async def unknown() -> tuple[str, bool]:
            with self._waiting.during(self._call):
                report, _ = await outcome(self._host, "a delegate", self._delegates.report)
            text = f"{UNKNOWN}\n{report}" if self._delegates.names else UNKNOWN
            return presentable(self._host, text), False

        await self._traced(unknown)

    async def _traced(self, work: Callable[[], Awaitable[tuple[str, bool]]]) -> None:
        call, text, ok = self._call, "", False
        with telemetry.call_span(call.name, call.id) as span:
            try:
                text, ok = await work()
                images, files = attachments.split(self._shown)
                self._findings.returned.set()
                self._journal.add(
                    Result(
                        *(call.id, call.name, text, ok, images, files, self._decided_by),
                        sources=joined(self._findings.sources),
                        citations=tuple(dict.fromkeys(self._findings.citations)),
                        sent=tuple(self._findings.sent),
                    )
                )
            finally:
                trace = CallTrace(
                    id=call.id,
                    name=call.name,
                    start=self._clock.start,
                    waited=self._waited,
                    seconds=round(self._clock.seconds() - self._waited, 6),
                    ok=ok,
                    delegates=tuple(map(storable, self._delegates.names)),
                    usage=self._delegates.usage,
                )
                self._journal.trace(Traced(trace))
                span.call_ended(call.arguments, text, ok)

    async def _approved(
        self, tool: Tool, arguments: dict[str, Any], slots: trio.CapacityLimiter, guarded: bool
    ) -> tuple[str, bool]:
        if guarded:
            try:
                verdict = await self._verdict()
            finally:
                self._waited = self._clock.seconds()
            if verdict.kind != "approved":
                return _refusal(verdict), False
        if tool.external:  # It only waits, so it must keep no other call from running.
            return await self._outcome(tool, arguments)
        async with slots:
            await self._waiting.if_stopping(self._call, self._decided_by)
            return await self._outcome(tool, arguments)

    async def _verdict(self) -> Verdict:
        verdict = await self._waiting.for_verdict(self._call)
        self._decided_by = verdict.by
        return verdict

    async def _outcome(self, tool: Tool, arguments: dict[str, Any]) -> tuple[str, bool]:
        call, host, hooks = self._call, self._host, self._host.hooks
        perform = functools.partial(self._from_outside if tool.external else self._invoke, tool)
        run_tool = hooks.around(self._journal.context(), call.name, perform)

        async def words() -> str:
            return await self._words(await run_tool(arguments), tool)

        if tool.outside:
            self._findings.sources.extend(outside(tool.name))
        run: Callable[[], Awaitable[str]] = words
        if tool.background:
            work = Work(
                f"{call.name}({call.arguments})", run, tool.timeout, findings=self._findings
            )
            run = functools.partial(host.jobs.start, self._journal.row.id, work, 0)
        await host.lease_held()
        return await outcome(host, f"tool {call.name}", run)

    async def _invoke(self, tool: Tool, arguments: dict[str, Any]) -> Any:
        # A job has a time limit of its own.
        seconds = math.inf if tool.background else tool.timeout or self._host.limits.tool_timeout
        limit = TimeLimit(seconds)

        async def delegate(
            task: str, station: str | None, tools: Iterable[Any] | None, into: Any
        ) -> Any:
            if tool.background:
                raise Refused("a background tool cannot delegate, since it outlives its turn")
            with self._waiting.during(self._call), limit.paused():
                return await self._delegates.ask(task, station, tools, into)

        context = context_for(self._journal, self._host, self._call.id, self._findings, delegate)
        with limit.scope:
            return await invoke(tool, arguments, context)
        raise ToolError(timed_out(seconds))

    async def _from_outside(self, tool: Tool, arguments: dict[str, Any]) -> str:
        """If a hook has changed the arguments, the application is shown them as they now are."""
        call = self._call
        if self._host.hooks.has("around_call") and arguments != tool._parse(call.arguments):
            call = attrs.evolve(call, arguments=words_and_attachments(arguments)[0])
        seconds = tool.expires_after or self._host.limits.approval_timeout
        await self._journal.commit(approvals.request, {call: Guarded(seconds)}, external=True)
        if (verdict := await self._verdict()).kind != "resolved":
            raise ToolError(_refusal(verdict))
        return verdict.text

    async def _words(self, value: object, tool: Tool) -> str:
        from wryme_actors import conversion  # A program without tools needs none of it.

        text, given = words_and_attachments(value)
        attached = []
        for one in given:
            try:
                if attachments.kind(one) == "recording":
                    raise Refused("a recording is transcribed only in a message")
                attached.append(await conversion.readable(one, self._host.limits))
            except Refused as error:
                text += f"\n[Left out: {error}.]"
        redact = self._host.secrets.redact_content
        images, files = attachments.split(redacted(one, redact) for one in attached)
        labels = [f"Image {number + 1}" for number in range(len(images))]
        labels += [f"File {quoted(file.name)}" for file in files]
        room, shown = self._host.limits.image_bytes, list[Attachment]()
        for label, one in zip(labels, images + files, strict=True):
            if tool.background:
                text += f"\n[{label} is left out: a job's result holds only text.]"
            elif len(one.url) > room:
                text += f"\n[{label} is left out: too large (Limits.image_bytes).]"
            else:
                shown.append(one)
                room -= len(one.url)
        self._shown = shown
        return text


def context_for(
    journal: Journal,
    host: Host,
    call_id: str,
    findings: Findings,
    delegate: Callable[..., Awaitable[Any]] | None = None,
) -> ToolContext:
    row, known = journal.row, journal.context()
    return ToolContext(
        *(row.name, row.turns, call_id, row.id, host),
        data=known.data,
        sender=known.sender,
        delegate_to=delegate,
        in_view=journal.in_view,
        findings=findings,
    )


def _refusal(verdict: Verdict) -> str:
    if verdict.kind == "expired":
        return "Expired, and not run: nobody answered in time."
    if verdict.kind == "failed":
        return verdict.text
    return f"Denied, and not run. {verdict.text}".strip()
