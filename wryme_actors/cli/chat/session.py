"""A chat's course: it follows one window's events, and acts on what the user types."""

import contextlib
import re
from collections.abc import Iterator

import trio

from wryme_actors import (
    ApprovalNeeded,
    Event,
    Refused,
    Stopped,
    TurnEnded,
    WatcherLagged,
    WrymeError,
)
from wryme_actors.api import Supervisor, Window
from wryme_actors.cli.chat.terminal import Interrupt, Line, Terminal
from wryme_actors.cli.chat.view import View
from wryme_actors.cli.running import enter
from wryme_actors.history.text import storable

_HELP = """\
/window NAME    turn to a window, or make it; with no name, list them
/station NAME   give this window another station; with no name, list them
/retry          ask again after a failed turn
/quit           leave; an unfinished turn goes on at the next start
Ctrl-C cancels the turn. Alt-Enter starts a new line.
Begin with a space to send a /word."""
_COMMAND = re.compile(r"/([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)
_RECAP = 12  # entries shown on turning to a window
_FRAME = 0.04  # seconds between frames, at the least


class Session:
    def __init__(
        self, supervisor: Supervisor, terminal: Terminal, window: Window, *, trusting: bool
    ) -> None:
        self._supervisor = supervisor
        self._terminal = terminal
        self._window = window
        self._trusting = trusting
        self._view = View()
        self._circle: set[str] = set()
        self._changed = trio.Event()
        self._following = trio.CancelScope()
        self._followed = trio.Event()

    async def run(self) -> None:
        self._view.print("/help lists the commands, and Ctrl-D leaves.")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._paint)
            nursery.start_soon(self._follow)
            await self._followed.wait()
            async for typed in self._terminal.typed:
                if isinstance(typed, Line) and typed.text.rstrip().lower() in ("/quit", "/exit"):
                    break
                with self._mistakes_shown():
                    await self._act(typed)
                self._changed.set()
            nursery.cancel_scope.cancel()

    async def _paint(self) -> None:
        while True:
            await self._changed.wait()
            self._changed = trio.Event()
            self._terminal.draw(self._view.frame())
            await trio.sleep(_FRAME)

    async def _follow(self) -> None:
        """Start afresh whenever the window changes, or events were missed."""
        while True:
            with trio.CancelScope() as self._following, contextlib.suppress(WatcherLagged):
                async with self._supervisor.watch() as events:
                    await self._catch_up()
                    self._followed.set()
                    async for event in events:
                        await self._hear(event)
                raise Stopped("the daemon has stopped")

    async def _catch_up(self) -> None:
        window, view = self._window, self._view
        info = await window.info()
        start = max(0, info.entries - _RECAP)
        station = info.station or self._supervisor.stations[0]
        view.open(info, station, start, await window.history(start))
        view.sent = [item.text for item in await window.pending() if item.source == "message"]
        others = await self._supervisor.windows() if info.circle else []
        self._circle = {other.name for other in others if other.circle == info.circle}
        for call in await window.approvals():
            await self._hear(call)
        self._changed.set()

    async def _hear(self, event: Event) -> None:
        if event.window == self._window.name:
            if isinstance(event, ApprovalNeeded) and self._trusting and event.name == "shell":
                with contextlib.suppress(Refused):  # another terminal was quicker
                    await self._window.approve(event.call_id)
            else:
                self._view.show(event)
        elif event.window in self._circle and isinstance(event, ApprovalNeeded | TurnEnded):
            what = "has ended a turn" if isinstance(event, TurnEnded) else "waits for approval"
            self._view.print(f"window {event.window} {what}")
        else:
            return
        self._changed.set()

    async def _act(self, typed: Line | Interrupt) -> None:
        match typed:
            case Interrupt() if self._view.busy or self._view.sent:
                await self._window.cancel()
            case Interrupt():
                self._view.print("No turn is running. Ctrl-D leaves.")
            case Line(text) if command := _COMMAND.fullmatch(text.rstrip()):
                await self._command(command[1].lower(), command[2])
            case Line(text, str(call_id)):
                await self._decide(call_id, text.strip())
            case Line(text) if text.strip():
                await self._say(storable(text.strip()))

    async def _say(self, text: str) -> None:
        self._view.sent.append(text)  # first, since it may enter history before `say` returns
        try:
            await self._window.say(text)
        except WrymeError:
            self._view.sent.remove(text)
            raise

    async def _decide(self, call_id: str, answer: str) -> None:
        self._view.asking = [call for call in self._view.asking if call.call_id != call_id]
        if answer.lower() in ("y", "yes"):
            await self._window.approve(call_id)
        else:
            await self._window.deny(call_id, "" if answer.lower() in ("n", "no") else answer)

    async def _command(self, word: str, name: str | None) -> None:
        supervisor, view = self._supervisor, self._view
        match word, name:
            case "window" | "windows", None:
                view.print("windows: " + ", ".join(w.name for w in await supervisor.windows()))
            case "window", str(name):
                window = await enter(supervisor, name)
                self._following.cancel()
                self._window, self._followed = window, trio.Event()
                await self._followed.wait()
            case "station" | "stations", None:
                view.print("stations: " + ", ".join(supervisor.stations))
            case "station", str(name):
                await supervisor.window(self._window.name, station=name)
                view.print(f"station {name}, from the next turn")
            case "retry", None:
                if not await self._window.retry():
                    view.print("The last turn did not fail.")
            case "help", _:
                view.print(_HELP)
            case _:
                raise Refused(f"/{word} is not a command in that form; /help lists them")

    @contextlib.contextmanager
    def _mistakes_shown(self) -> Iterator[None]:
        try:
            yield
        except Stopped:
            raise
        except WrymeError as error:
            self._view.print(str(error), "red")
