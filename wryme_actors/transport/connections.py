"""The connections to one shop, and the line in which requests wait for them."""

import contextlib
import functools
import resource
from collections.abc import AsyncIterator

import trio

from wryme_actors.config.limits import Limits
from wryme_actors.config.secrets import Secrets
from wryme_actors.config.shop import Shop
from wryme_actors.transport.contexts import ModelContext

_LOOK_AGAIN = 0.05  # seconds


def stream_budget(limits: Limits) -> int:
    """How many streams may be open, leaving a quarter of the file descriptors for all else."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return (
        limits.streams if files == resource.RLIM_INFINITY else min(limits.streams, files * 3 // 4)
    )


class ShopConnections:
    def __init__(self, shop: Shop, limits: Limits, share: int, secrets: Secrets) -> None:
        # httpx is slow to import, and a program that only reads a store needs none of it.
        from wryme_actors.transport.client import Client

        self.shop = shop
        self.client = client = Client(shop, limits, secrets)
        self.line = trio.CapacityLimiter(min(shop.max_streams or share, share))
        self._spare = trio.CapacityLimiter(1)
        self._closed_until = 0.0  # by Retry-After, on Trio's clock
        # Each model has one, which is made when it is first needed.
        self.context_of = functools.cache(lambda model: ModelContext(client, shop, model, limits))

    def close_for(self, seconds: float) -> None:
        self._closed_until = max(self._closed_until, trio.current_time() + seconds)

    async def __aenter__(self) -> None:
        """Wait, first come first served, for a stream and for the end of any Retry-After."""
        try:
            self.line.acquire_nowait()  # This spares a trip through the scheduler.
        except trio.WouldBlock:
            await self.line.acquire()
        try:
            while trio.current_time() < self._closed_until:  # noqa: ASYNC110
                await trio.sleep_until(self._closed_until)
        except BaseException:
            self.line.release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self.line.release()

    @contextlib.asynccontextmanager
    async def behind_turns(self) -> AsyncIterator[None]:
        """Wait until no turn is in line. Such work leaves one stream free, if there are two."""
        self._spare.total_tokens = max(1, self.line.total_tokens - 1)
        async with self._spare:
            while not self.line.available_tokens:  # noqa: ASYNC110, since the line is in order
                await trio.sleep(_LOOK_AGAIN)
            yield
