"""A handle on the turn that will answer a message."""

import attrs

from wryme_actors.bus.signals import NextChange
from wryme_actors.handles.runtime import Runtime
from wryme_actors.history.events import TurnEnded
from wryme_actors.replies import Reply
from wryme_actors.store import turns
from wryme_actors.store.patience import until_available
from wryme_actors.store.signals import Announced


@attrs.frozen
class Turn:
    """Messages that wait together share a turn. Its `number` is the `turn` of its events."""

    window: str
    number: int
    _win: int = attrs.field(repr=False)
    _runtime: Runtime = attrs.field(repr=False, eq=False)
    # Until this change has happened, the turn is known not to have ended, and no read is needed.
    _unfinished: NextChange | None = attrs.field(default=None, repr=False, eq=False)

    async def wait(self) -> Reply:
        """Return how the turn ended, also if it failed, or ended long ago."""
        bus, reader = self._runtime.bus, self._runtime.reader
        while True:
            change = bus.next_change(self._win)
            if change is not self._unfinished and (
                reply := await until_available(
                    lambda: reader.read_on(self._win, turns.reply, self.number)
                )
            ):
                await self._runtime.writer.announced(self._win)
                return reply
            await change.happened.wait()
            match change.signal:
                case Announced(event=TurnEnded(turn=self.number, reply=ended)):
                    return ended
