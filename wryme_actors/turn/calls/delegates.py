"""One call's delegates: `ToolContext.delegate`, as the turn provides it."""

import collections
import functools
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from msgspec import Struct, field

from wryme_actors import telemetry
from wryme_actors.bus.signals import Bus
from wryme_actors.config.roster import Roster
from wryme_actors.errors import Refused
from wryme_actors.history.entries import INBOX, Call, Message
from wryme_actors.history.sources import Sources, inherited, people, relayed
from wryme_actors.history.text import storable
from wryme_actors.replies import Reply, Usage
from wryme_actors.store.cause import Caller
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.history import feed, usage
from wryme_actors.store.queue import items
from wryme_actors.store.row import Row, digest
from wryme_actors.store.turns import delegates, turns
from wryme_actors.tools.context import Findings, Host
from wryme_actors.tools.schema import schemas
from wryme_actors.tools.toolbox import Toolbox
from wryme_actors.turn import typed_answers
from wryme_actors.turn.journal import Journal


class _Turn(Struct, frozen=True, eq=False):
    wait: Callable[[], Awaitable[Reply]]


class Delegates(Struct, eq=False):
    _journal: Journal
    _host: Host
    _bus: Bus
    _toolbox: Toolbox
    _roster: Roster
    _call: Call
    names: list[str] = field(default_factory=list)
    usage: Usage = Usage()
    findings: Findings = field(default_factory=Findings)  # These are the call's.
    _made_from: dict[str, Sources] = field(
        default_factory=dict
    )  # each one's latest answer, by its name
    _asked: collections.Counter[str] = field(default_factory=collections.Counter)

    async def ask(
        self, task: str, station: str | None, tools: Iterable[object] | None, into: Any
    ) -> Any:
        limits = self._host.limits
        if not (
            isinstance(task, str)
            and 0 < len(storable(task).strip().encode()) <= limits.message_bytes
        ):
            raise Refused(
                "a delegate's task is text, of at most Limits.message_bytes, and not empty"
            )
        if station is not None:
            station = self._roster.choose(station).name
        chosen = self._tools(tools)
        # Delegates that run side by side may be asked in another order after a crash.
        asked = digest(repr([task, station, chosen]))[:6]
        self._asked[asked] += 1
        name = f"{self._journal.row.name}/{self._call.id}-{asked}-{self._asked[asked]}"
        say = functools.partial(self._say, name, station, chosen)
        exempt = False
        try:
            answer = await typed_answers.ask(say, into, limits.corrections, task, key="task")
            exempt = into is not None and not schemas.has_room_for_prose(schemas.schema_of(into))
        finally:  # An error may quote the delegate, whatever the type of its answer.
            sources = self._made_from.pop(name, ())
            self.findings.sources.extend(people(sources) if exempt else relayed(sources))
        if into is not None:
            return answer
        if answer.error:
            self._journal.warn(f"A delegate's answer is incomplete: {answer.error}")
        return answer.text

    async def report(self) -> str:
        """Wait for those that the call had before a crash, and say what they answered."""
        lines, read_on = [], self._host.reader.read_on
        for win, name in await self._journal.commit(delegates.of_call, self._call.id):
            await self._bus.until(win, functools.partial(read_on, win, turns.idle))
            replies = await read_on(win, feed.of_window, 1, None, 100)
            self.names.append(name)
            self.findings.sources.extend(relayed(await read_on(win, _made_from)))
            self.usage = sum((reply.usage for _, reply in replies), self.usage)
            last = replies[-1][1]
            lines.append(
                f"A delegate of this call ended as {last.status}: {last.text or last.error}"
            )
        return "\n".join(lines)

    def _tools(self, wanted: Iterable[object] | None) -> list[str]:
        own = [name for name in self._toolbox.select(self._journal.row.tools) if name != INBOX]
        if wanted is None:
            return own
        names = self._toolbox.names([wanted] if isinstance(wanted, str) else wanted)
        if lacking := [name for name in names if name not in (*own, INBOX)]:
            raise Refused(f"a delegate cannot have the tool {lacking[0]!r}, which its parent lacks")
        return names

    async def _say(
        self, name: str, station: str | None, tools: Sequence[str], text: str, **given: Any
    ) -> _Turn:
        caller, found = Caller(telemetry.traceparent()), tuple(self.findings.sources)

        def say(tx: Tx, row: Row) -> tuple[int, int]:
            if "cost" in usage.payer(tx, row).settings.budget:
                self._roster.check_priced(station or row.station, "the window's cap on cost")
            child = delegates.ensure(tx, row, self._call.id, name, station, tools)
            sources = inherited(row.made_from, found)
            message = Message(storable(text), schema=given["schema"], sources=sources)
            return child.id, items.say(tx, child, message, given["key"], "wait", None, caller)

        win, turn = await self._journal.commit(say)
        self.names += [] if name in self.names else [name]
        return _Turn(functools.partial(self._wait, name, win, turn))

    async def _wait(self, name: str, win: int, turn: int) -> Reply:
        reader = self._host.reader
        reply = await self._bus.until(win, lambda: reader.read_on(win, turns.reply, turn))
        self.usage += reply.usage
        self._made_from[name] = await reader.read_on(win, _made_from)
        for warning in reply.warnings:
            self._journal.warn(f"In a delegate: {warning}")
        return reply


def _made_from(tx: Tx, row: Row) -> Sources:
    return row.made_from
