"""Following a turn until it ends or waits for the client's tools. That stretch is one answer.

- The history is the truth. Live text only shows a step's words early.
- What was shown is never shown again. When a request is retried, its text is held back until it
  has passed what was shown. If it says something else, the client's stream fails.
- Live text is used only while it is known to be from the step after the last one that was taken.
"""

import contextlib
import re

import attrs
import trio

from wryme_actors import (
    ApprovalNeeded,
    Brain,
    Entry,
    Event,
    Events,
    Notice,
    Refused,
    Reply,
    Result,
    Retrying,
    Status,
    Step,
    Stopped,
    Stored,
    Text,
    TurnEnded,
    Usage,
    WatcherLagged,
    Window,
    WindowBroken,
)
from wryme_actors.daemon.openai.errors import Rejected
from wryme_actors.history.entries import Call, Thought, Words

_QUIET = 15  # After so many seconds with no event, the store is looked at again.
_ABANDONED = "The client went on without running it."


@attrs.frozen(kw_only=True)
class Place:
    """Where an answer is in its window: the entries of `turn`, from `start` up to `stop`."""

    turn: int
    start: int
    tools: list[str]  # Calls of these go to the client.
    shaped: bool  # The answer is JSON, so words that come beside calls are no part of it.
    stop: int | None = None  # This is known once the answer is whole.
    forced: bool = False  # A step with no call may be asked for again, so no text is shown early.
    summaries: bool = False  # The answer has the summaries of the model's reasoning.


@attrs.define
class Answer:
    """It is whole once it has `calls` for the client, or the turn's `reply`."""

    parts: list[Thought | Words] = attrs.Factory(list)
    calls: list[Call] = attrs.Factory(list)
    usage: Usage = Usage()
    reply: Reply | None = None
    at: float = 0  # This is when its last entry was stored.

    @property
    def words(self) -> list[Words]:
        return [part for part in self.parts if isinstance(part, Words)]

    @property
    def whole(self) -> bool:
        return bool(self.calls or self.reply)

    @property
    def cut_short(self) -> bool:
        return self.reply is not None and self.reply.status == Status.INCOMPLETE

    @property
    def warnings(self) -> str:
        return " ".join(self.reply.warnings) if self.reply else ""

    @property
    def failure(self) -> Rejected | None:
        if self.reply and self.reply.status == Status.FAILED:
            return Rejected(f"the turn failed: {self.reply.error}", status=502, code="turn_failed")
        if self.reply and self.reply.status == Status.CANCELLED:
            return Rejected("the turn was cancelled", status=409, code="turn_cancelled")
        return None


class Audience:
    """Whoever hears an answer as it grows. This one, for a request with no stream, hears none."""

    live = False

    async def text(self, piece: str) -> None:
        pass

    async def words_ended(self, words: Words) -> None:
        pass

    async def summary(self, piece: str) -> None:
        pass

    async def summary_ended(self, thought: Thought) -> None:
        pass


class Follower:
    def __init__(self, window: Window, place: Place, audience: Audience) -> None:
        self.answer = Answer()
        self.position = place.start  # This is that of the next entry to take.
        self._window = window
        self.place = place
        self._audience = audience
        self._open_calls: dict[str, Call] = {}
        self._last_step = -1
        self._in_step = False  # Whether every piece of the coming step's text will be heard.
        self._heard = self._shown = ""
        self._summary = ""  # This much of the coming step's was shown, and more may follow.
        self._summarised = ""  # This much was shown and ended, before its words began.

    async def follow(self, events: Events, *, from_the_start: bool) -> Answer:
        """`from_the_start` says that the watch began before the input was stored."""
        self._in_step = from_the_start
        async with contextlib.AsyncExitStack() as later_watches:
            if not from_the_start:
                await self.look()
            while not self.answer.whole:
                try:
                    event = None
                    with trio.move_on_after(_QUIET):
                        event = await anext(events)
                except StopAsyncIteration:
                    raise Stopped("the supervisor has stopped") from None
                except WatcherLagged:
                    events = await later_watches.enter_async_context(self._window.watch())
                    self._in_step = False
                if event:
                    await self._hear(event)
                else:
                    await self.look()
        return self.answer

    async def look(self) -> Answer:
        """Take what the store has now, without waiting for more."""
        info, place = await self._window.info(), self.place
        await self._catch_up(info.entries if place.stop is None else place.stop)
        if place.stop is not None and self._open_calls:
            self.answer.calls = [*self._open_calls.values()]
        elif place.turn <= info.turns - info.running:
            await self._end(await self._window.turn(place.turn).wait())
        elif info.broken:
            raise WindowBroken(f"window {info.name!r} is broken ({info.broken})")
        await self._hand_over()
        return self.answer

    async def _hear(self, event: Event) -> None:
        ours = event.turn == self.place.turn
        live = ours and self._in_step and self._audience.live and not self.place.forced
        match event:
            case Text() if live:
                await self._hear_text(event.text)
            case Brain() if live and not self._shown:
                await self._show_summary(event.text)
            case Retrying() if ours:
                await self._end_summary()
                self._heard = self._summarised = ""
            case Stored(position=position, entry=entry):
                await self._catch_up(position)  # Another node's entries may come with no event.
                if position == self.position:
                    await self._take(entry)
                self._in_step |= position == self._last_step
                await self._hand_over()
            case ApprovalNeeded() if event.turn < self.place.turn:
                if event.external and event.name in self.place.tools:  # It would wait for ever.
                    with contextlib.suppress(Refused):
                        await self._window.deny(event.call_id, _ABANDONED)
            case ApprovalNeeded() | TurnEnded() if ours:
                await self.look()
            case Notice() if (await self._window.info()).broken:
                await self.look()

    async def _hear_text(self, piece: str) -> None:
        if self._heard == self._shown and self._shown:
            self._heard = self._shown = self._shown + piece
            return await self._audience.text(piece)
        self._heard += piece
        is_json = self._heard.lstrip().startswith(("{", "["))
        if (is_json or not self.place.shaped) and self._heard.strip():
            await self._show(self._heard)
        return None

    async def _show(self, text: str) -> bool:
        """Show what the text adds to what was shown. Returns False if it lacks any of that."""
        if (rest := _after(self._shown, text)) is None:
            return False
        self._heard = self._shown = self._shown + rest
        if rest:
            await self._end_summary()
            await self._audience.text(rest)
        return True

    async def _show_summary(self, piece: str) -> None:
        if self.place.summaries and (self._summary or piece.strip()):
            self._summary += piece
            await self._audience.summary(piece)

    async def _end_summary(self) -> None:
        if self._summary:
            self.answer.parts.append(thought := Thought(self._summary))
            self._summary, self._summarised = "", self._summarised + self._summary
            await self._audience.summary_ended(thought)

    async def _finish_summary(self, step: Step) -> None:
        """Show what was not heard of the step's summary."""
        whole = "\n\n".join(p.brain for p in step.parts if isinstance(p, Thought) and p.brain)
        if rest := _after(self._summarised + self._summary, whole):
            await self._show_summary(rest)
        await self._end_summary()

    async def _catch_up(self, stop: int) -> None:
        if self.position < stop:
            for entry in await self._window.history(self.position, limit=stop - self.position):
                await self._take(entry)

    async def _take(self, entry: Entry) -> None:
        self.position += 1
        if entry.turn != self.place.turn:
            return
        self.answer.at = entry.at
        if isinstance(entry, Result):
            self._open_calls.pop(entry.call_id, None)
        elif isinstance(entry, Step) and entry.origin.shop:  # The others are a person's words.
            self.answer.usage += entry.usage
            if entry.outcome != "failed":
                self._last_step, self._in_step = self.position - 1, False
                self._open_calls = {call.id: call for call in entry.calls}
                aside = self.place.shaped and entry.calls and not self._shown
                if not self._shown:  # Or else it follows the words, which cannot be interrupted.
                    await self._finish_summary(entry)
                await self._add(Words("" if aside else entry.text, citations=entry.citations))
                await self._finish_summary(entry)
                self._summarised = ""

    async def _add(self, words: Words) -> None:
        if not await self._show(words.text):
            raise Rejected(
                "the model's reply broke off, and its next try began with other words than those"
                " already sent; repeat the request",
                status=502,
                code="stream_interrupted",
            )
        if self._shown:
            self.answer.parts.append(words := attrs.evolve(words, text=self._shown))
            await self._audience.words_ended(words)
        self._heard = self._shown = ""

    async def _end(self, reply: Reply) -> None:
        if (
            reply.status == Status.COMPLETED
            and self._last_step < 0
            and not reply.usage.total_tokens
        ):
            await self._add(Words(reply.text))  # A person has answered in the model's place.
        await self._end_summary()
        self.answer.reply = reply

    async def _hand_over(self) -> None:
        """The client gets its calls together, once ours of the same step have their results."""
        calls = self._open_calls
        if self.answer.reply or not calls:
            return
        if all(call.name in self.place.tools for call in calls.values()):
            waiting = {one.call_id: one for one in await self._window.approvals() if one.external}
            if calls.keys() <= waiting.keys():  # A hook may have changed their arguments.
                self.answer.calls = [Call(i, waiting[i].name, waiting[i].arguments) for i in calls]


def _after(shown: str, text: str) -> str | None:
    """What follows `shown` in the text. A stored step may be spaced otherwise than its pieces."""
    if text.startswith(shown):
        return text[len(shown) :]
    wanted, marks = "".join(shown.split()), [*re.finditer(r"\S", text)]
    if "".join(mark[0] for mark in marks[: len(wanted)]) != wanted:
        return None
    rest = text[marks[len(wanted) - 1].end() :] if wanted else text
    return rest.lstrip() if shown[-1].isspace() else rest
