"""One turn's answer as a UI message stream, always from its beginning.

- The history is the truth, so any node can serve the stream, at any time. Live text only shows a
  step's words early, on the node that runs the turn.
- The protocol cannot take text back. When a request is tried again, its text is held until it has
  passed what was shown. If it says something else, the old part is ended as `discarded`.
- Each stream is one step. So a page that appends a resumed stream to what it had can tell where the
  answer begins anew.
"""

import contextlib

from wryme_actors import (
    Event,
    Notice,
    Reply,
    Retrying,
    Status,
    Step,
    Stopped,
    Stored,
    Text,
    TurnEnded,
    TurnStarted,
    WatcherLagged,
    Window,
    WindowBroken,
    WrymeError,
)
from wryme_actors.daemon.auth.access import Access
from wryme_actors.daemon.auth.transcript import FAILED, Transcript, may_be_silence, seen
from wryme_actors.daemon.http import shapes
from wryme_actors.daemon.routing.route import Emit
from wryme_actors.daemon.site import messages
from wryme_actors.daemon.site.messages import Json

HEADER = (b"x-vercel-ai-ui-message-stream", b"v1")

_DONE = b"data: [DONE]\n\n"
_REASONS = {Status.COMPLETED: "stop", Status.INCOMPLETE: "length", Status.CANCELLED: "other"}


def error_event(error: WrymeError) -> bytes:
    return _frame({"type": "error", "errorText": str(error)}) + _DONE


def _frame(chunk: Json) -> bytes:
    return b"data: %s\n\n" % shapes.encode(chunk)


class AnswerStream:
    def __init__(self, access: Access, window: Window, turn: int, emit: Emit) -> None:
        self._overview, self._window, self._turn, self._emit = access.overview, window, turn, emit
        self._position: int | None = None  # of the next entry to read, once the turn has begun
        self._steps: list[str] = []  # the texts that are stored
        self._heard: str | None = None  # the coming step's text, unless some of it was missed
        self._shown = ""  # the text of the part that is open
        self._parts = 0

    async def run(self) -> None:
        id, metadata = messages.answer_id(self._turn), {"turn": self._turn}
        await self._send({"type": "start", "messageId": id, "messageMetadata": metadata})
        await self._send({"type": "start-step"})
        reply = None
        while not reply:
            with contextlib.suppress(WatcherLagged):
                reply = await self._follow()
        await self._end_part(discarded=True)  # It was never stored.
        reply = await Transcript(self._window).reply(reply)
        for chunk in messages.attached(reply):
            await self._send(chunk)
        await self._send({"type": "finish-step"})
        await self._send({"type": "message-metadata", "messageMetadata": messages.ending(reply)})
        if reply.status == Status.FAILED:
            await self._send({"type": "error", "errorText": FAILED})
        else:
            await self._send({"type": "finish", "finishReason": _REASONS[reply.status]})
        await self._emit(_DONE)

    async def _follow(self) -> Reply:
        before = await self._window.info()
        async with self._window.watch() as events:
            live = await self._overview.live(self._window)
            is_ours = self._turn == live.info.turns and self._turn - before.turns in (0, 1)
            # With no turn running before the watch, the text so far cannot be another turn's.
            is_ours &= before.turns == self._turn or not before.running
            self._heard = live.answer.text if is_ours else None
            reply = await self._look()
            await self._show_heard()
            while not reply:
                if not (event := await anext(events, None)):
                    raise Stopped("the daemon has stopped")
                reply = await self._hear(event)
        return reply

    async def _hear(self, event: Event) -> Reply | None:
        match event:
            case Text() if event.turn == self._turn and self._heard is not None:
                if self._shown and self._heard is self._shown:  # This is the usual case.
                    await self._add(event.text)
                    self._heard = self._shown
                else:
                    self._heard += event.text
                    await self._show_heard()
            case TurnStarted() | Retrying():
                self._heard = ""
            case Stored(entry=Step()):
                self._heard = ""
                return await self._look()
            case TurnEnded() | Notice():
                return await self._look()
        return None

    async def _look(self) -> Reply | None:
        """Send the steps that are newly stored. Returns the reply, if the turn has ended."""
        transcript, info = Transcript(self._window), await self._window.info()
        if info.turns >= self._turn:
            if self._position is None:
                self._position = await transcript.start_of(self._turn)
            is_last = info.turns == self._turn
            stop = info.entries if is_last else await transcript.start_of(self._turn + 1)
            found = await transcript.read(self._position, stop)
            self._position += len(found)
            for _, entry in await transcript.standing(found):
                if isinstance(entry, Step) and entry.turn == self._turn:
                    self._steps.append(entry.text)
                    if seen(entry):
                        await self._show(entry.text)
                    if entry.outcome != "failed":  # The next try may begin with the same words.
                        await self._end_part(discarded=not seen(entry))
        if self._turn <= info.turns - info.running:
            return await self._window.turn(self._turn).wait()
        if info.broken:
            raise WindowBroken(FAILED)
        return None

    async def _show_heard(self) -> None:
        """The store may be read ahead of the events, so what is heard may be of a step it has."""
        heard = self._heard or ""
        known = (_rest(heard, text) is not None for text in (*self._steps, self._shown))
        if not (may_be_silence(heard) or any(known)):
            await self._show(heard)
            self._heard = self._shown

    async def _show(self, text: str) -> None:
        if (rest := _rest(self._shown, text)) is None:
            await self._end_part(discarded=True)
        await self._add(text if rest is None else rest)

    async def _add(self, piece: str) -> None:
        if piece:
            if not self._shown:
                self._parts += 1
                await self._send({"type": "text-start", "id": str(self._parts)})
            self._shown += piece
            await self._send({"type": "text-delta", "id": str(self._parts), "delta": piece})

    async def _end_part(self, *, discarded: bool) -> None:
        if self._shown:
            mark = {"providerMetadata": {"wryme": {"discarded": True}}} if discarded else {}
            await self._send({"type": "text-end", "id": str(self._parts), **mark})
            self._shown = ""

    async def _send(self, chunk: Json) -> None:
        await self._emit(_frame(chunk))


def _rest(beginning: str, text: str) -> str | None:
    """What follows the beginning in the text. A stored step may be spaced unlike its pieces."""
    if text.startswith(beginning):
        return text[len(beginning) :]
    at = 0
    for letter in "".join(beginning.split()):
        while text[at : at + 1].isspace():
            at += 1
        if text[at : at + 1] != letter:
            return None
        at += 1
    return text[at:].lstrip() if beginning[-1].isspace() else text[at:]
