"""Starting actors, and restarting them within a budget."""

import collections
import contextlib
import logging
import traceback
from collections.abc import Awaitable, Callable

import trio

from wryme_actors.actors.runtime import Runtime
from wryme_actors.actors.window import WindowActor
from wryme_actors.errors import Stopped, WindowGone
from wryme_actors.history.text import storable
from wryme_actors.store import turns
from wryme_actors.store.database import Lost
from wryme_actors.store.signals import Deleted, Signal, TurnCancelled

log = logging.getLogger("wryme_actors")


class Keeper:
    """Keeps the windows that are awake."""

    def __init__(self, nursery: trio.Nursery, runtime: Runtime) -> None:
        self.awake: dict[int, WindowActor] = {}
        self.working = trio.CapacityLimiter(runtime.limits.awake)
        self.restarts = 0
        self._nursery = nursery
        self._runtime = runtime

    def wake(self, win: int) -> None:
        if actor := self.awake.get(win):
            actor.poke()
        else:
            self.awake[win] = actor = WindowActor(self._runtime, win, self.working)
            self._nursery.start_soon(self._keep, win, actor, name=f"window {win}")

    def hear(self, signal: Signal) -> None:
        match signal, self.awake.get(signal.win):
            case TurnCancelled(turn=turn), WindowActor() as actor:
                actor.cancel(turn)
            case Deleted(), WindowActor() as actor:
                actor.scope.cancel()

    def drop_all(self) -> None:
        for actor in self.awake.values():
            actor.scope.cancel()

    async def restarting(self, what: str, actor: Callable[[], Awaitable[None]]) -> None:
        """Run an actor until it returns. A crash past the budget is raised."""
        limits = self._runtime.limits
        crashes = collections.deque[float]()
        while True:
            try:
                return await actor()
            except Exception as error:
                if _only(error, Stopped, WindowGone, Lost):
                    return None
                log.error(
                    "%s crashed:\n%s", what, self._runtime.roster.redact(traceback.format_exc())
                )
                crashes.append(now := trio.current_time())
                while now - crashes[0] > limits.restart_period:
                    crashes.popleft()
                if len(crashes) > limits.restarts:
                    raise
                self.restarts += 1
            await trio.lowlevel.checkpoint()

    async def _keep(self, win: int, actor: WindowActor) -> None:
        def crowded() -> bool:
            return len(self.awake) > self._runtime.limits.awake

        try:
            with actor.scope:
                await self.restarting(f"window {win}", lambda: actor.run(crowded))
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            why = storable(self._runtime.roster.redact(repr(error)))
            with contextlib.suppress(WindowGone, Stopped):
                await self._runtime.writer.insist(win, turns.mark_broken, why)
        finally:
            del self.awake[win]
            actor.gone.set()
        if actor.has_mail:
            self.wake(win)


def _only(error: Exception, *kinds: type[Exception]) -> bool:
    return ExceptionGroup("", [error]).split(kinds)[1] is None
