"""Starting the windows' actors, and restarting any actor within a budget."""

import collections
import contextlib
import logging
import traceback
from collections.abc import Awaitable, Callable, Iterable

import trio
from msgspec import Struct, field

from wryme_actors.actors.window import (
    Cancel,
    Conversation,
    Stop,
    Wake,
    WindowActor,
    WindowMessage,
)
from wryme_actors.actors.writer import Rider, Writer
from wryme_actors.config.limits import Limits
from wryme_actors.errors import Stopped, WindowGone
from wryme_actors.history.text import storable
from wryme_actors.store.engine.database import Corrupt, Lost, Tx
from wryme_actors.store.engine.signals import Deleted, Due, Signal, TurnCancelled
from wryme_actors.store.turns import turns
from wryme_actors.store.turns.turns import Begun

log = logging.getLogger("wryme_actors")


class _Beginnings(Struct, eq=False):
    """These spare each turn a commit, and the way through the queue."""

    _ready: dict[int, Conversation]
    _post: Callable[[int, WindowMessage], None]
    _begun: dict[int, Begun] = field(default_factory=dict)

    def run(self, tx: Tx) -> None:
        self._begun = {}
        due = {one.win for one in tx.signals if isinstance(one, Due) and not one.delay}
        for row in tx.lock(due & self._ready.keys()) if due else ():
            if begun := self._ready[row.id].begin_early(tx, row):
                self._begun[row.id] = begun
        if self._begun:
            tx.signals[:] = [
                s for s in tx.signals if type(s) is not Due or s.win not in self._begun
            ]

    def committed(self) -> None:
        """If the actor has gone meanwhile, a new one resumes the turn from the store."""
        for win, begun in self._begun.items():
            self._ready[win].begun = begun
            self._post(win, Wake(begun.row.station))


class Keeper(Struct, eq=False):
    """Knows which windows are awake, and gets each message to the right one's mailbox."""

    _nursery: trio.Nursery
    _new_conversation: Callable[[int], Conversation]
    _writer: Writer
    _limits: Limits
    _redact: Callable[[str], str]
    awake: dict[int, WindowActor] = field(default_factory=dict)
    restarts: int = 0
    _stopping: bool = False
    _marking: set[trio.CancelScope] = field(default_factory=set)

    def wake(self, due: Due) -> None:
        self.post(due.win, Wake(due.station))
        if due.cancelled:
            self.post(due.win, Cancel(due.cancelled))

    def hear(self, signal: Signal) -> None:
        match signal:
            case TurnCancelled(win, turn):
                self.post(win, Cancel(turn))
            case Deleted(win):
                self.post(win, Stop())

    def post(self, win: int, message: WindowMessage) -> None:
        """Only a `Wake` starts an actor. A window that sleeps has nothing to cancel or to stop."""
        if win not in self.awake and isinstance(message, Wake) and not self._stopping:
            self.awake[win] = WindowActor()
            self._nursery.start_soon(self._keep, win, self.awake[win], name=f"window {win}")
        if actor := self.awake.get(win):
            actor.post(message)

    def rider_for(self, wins: Iterable[int | None]) -> Rider | None:
        """A window that is awake begins its turn in the commit that makes it due."""
        if self._stopping or len(self.awake) > self._limits.awake:
            return None
        awake = (
            (win, actor.conversation) for win in wins if win and (actor := self.awake.get(win))
        )
        ready = {win: one for win, one in awake if one and one.may_begin_early()}
        return _Beginnings(ready, self.post) if ready else None

    async def stop_all(self) -> None:
        """Stop the windows that are awake now, and wait until they are gone."""
        actors = list(self.awake.values())
        for actor in actors:
            actor.post(Stop())
        for actor in actors:
            await actor.gone.wait()

    async def aclose(self) -> None:
        """Stop every window, and wake no more."""
        self._stopping = True
        for scope in self._marking:  # A stop does not wait for a store that takes no writes.
            scope.cancel()
        await self.stop_all()

    async def stalled(self, win: int) -> None:
        """Return once the window's turn has no stream and no tool left, and waits for the store."""
        outage = self._writer.outage
        while True:
            task = actor.task if (actor := self.awake.get(win)) else None
            if task and task in outage and not task.child_nurseries:
                return
            await outage.spread.wait()

    async def restarting(self, what: str, actor: Callable[[], Awaitable[None]]) -> None:
        """Run an actor until it returns. A crash past the budget is raised."""
        crashes = collections.deque[float]()
        while True:
            try:
                return await actor()
            except Exception as error:
                if _only(error, Stopped, WindowGone, Lost):
                    return None
                log.error("%s crashed:\n%s", what, self._redact(traceback.format_exc()))
                crashes.append(now := trio.current_time())
                while now - crashes[0] > self._limits.restart_period:
                    crashes.popleft()
                if len(crashes) > self._limits.restarts or _only(error, Corrupt):
                    raise
                self.restarts += 1
            await trio.lowlevel.checkpoint()

    async def _keep(self, win: int, actor: WindowActor) -> None:
        try:
            await self.restarting(
                f"window {win}", lambda: actor.run(self._new_conversation(win), self._idle_seconds)
            )
        except Exception as error:
            await self._mark_broken(win, error)
        finally:
            del self.awake[win]
            actor.conversation = None
            actor.gone.set()
        for message in actor.unread():
            self.post(win, message)

    def _idle_seconds(self) -> float:
        return 0 if len(self.awake) > self._limits.awake else self._limits.sleep_after

    async def _mark_broken(self, win: int, error: Exception) -> None:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        why = storable(self._redact(str(error) if isinstance(error, Corrupt) else repr(error)))
        with contextlib.suppress(WindowGone, Stopped), trio.CancelScope() as scope:
            self._marking.add(scope)
            if not self._stopping:
                await self._writer.commit_until_stored(win, turns.mark_broken, why)
        self._marking.discard(scope)


def _only(error: Exception, *kinds: type[Exception]) -> bool:
    return ExceptionGroup("", [error]).split(kinds)[1] is None
