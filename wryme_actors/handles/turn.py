"""A handle on the turn that will answer a message."""

import attrs

from wryme_actors.actors.writer import Writer, persist
from wryme_actors.history.events import Reply, TurnEnded
from wryme_actors.store import turns
from wryme_actors.store.signals import Announced


@attrs.frozen
class Turn:
    """Messages that wait together share a turn. Its `number` is the `turn` of its events."""

    window: str
    number: int
    _win: int = attrs.field(repr=False)
    _writer: Writer = attrs.field(repr=False, eq=False)

    async def wait(self) -> Reply:
        """Return how the turn ended, also if it failed, or ended long ago."""
        while True:
            bell = self._writer.bell(self._win)
            reply = await persist(lambda: self._writer.on(self._win, turns.reply, self.number))
            if reply:
                return reply
            await bell.rung.wait()
            match bell.signal:
                case Announced(event=TurnEnded(turn=self.number, reply=ended)):
                    return ended
