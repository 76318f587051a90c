"""How long this node may be sure that it has not been buried, by its own clocks."""

import math
import time

import trio

Instant = tuple[float, float]


def now() -> Instant:
    """Both clocks: one may stand still while the machine sleeps, and the other may be set back."""
    return time.monotonic(), time.time()


class Lease:
    """This node's id in the store, and its right to act. On SQLite, that right never ends."""

    def __init__(self) -> None:
        self.node = 0
        self._ends = (math.inf, math.inf)
        self._renewed = trio.Event()

    @property
    def valid(self) -> bool:
        return all(clock < end for clock, end in zip(now(), self._ends, strict=True))

    def renew(self, asked: Instant, seconds: float) -> None:
        """Counted from before the database was asked, so it ends here before it does there."""
        self._ends = (asked[0] + seconds, asked[1] + seconds)
        self._renewed.set()
        self._renewed = trio.Event()

    async def held(self) -> None:
        """Call this just before an effect. A node that was buried is cancelled while it waits."""
        await trio.lowlevel.checkpoint_if_cancelled()
        while not self.valid:
            await self._renewed.wait()
            await trio.lowlevel.checkpoint_if_cancelled()
