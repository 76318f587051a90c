"""Our side of a shop's counter: connections, the line for them, and what it has taught us."""

import contextlib
import functools
import resource
import ssl
from collections.abc import AsyncIterator

import httpx
import trio

from wryme_actors.config.limits import Limits
from wryme_actors.config.shop import Shop
from wryme_actors.errors import ConfigError
from wryme_actors.wire.faults import Remedy

_SPARE = 64  # idle connections kept for reuse


def stream_budget(limits: Limits) -> int:
    """How many streams may be open, leaving a quarter of the file descriptors for all else."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return (
        limits.streams if files == resource.RLIM_INFINITY else min(limits.streams, files * 3 // 4)
    )


class Counter:
    def __init__(self, shop: Shop, limits: Limits, share: int) -> None:
        self.shop = shop
        self.line = trio.CapacityLimiter(min(shop.max_streams or share, share))
        self.closed_until = 0.0  # by Retry-After, on Trio's clock
        self._limits = limits
        self._learned: dict[str, frozenset[Remedy]] = {}
        # A client for each stream, because the cost of one httpx pool is quadratic in its size.
        self._spare: list[httpx.AsyncClient] = []

    def quirks(self, model: str) -> frozenset[Remedy]:
        return self._learned.get(model) or frozenset(self.shop.quirks)

    def learn(self, model: str, quirk: Remedy) -> bool:
        known = self.quirks(model)
        self._learned[model] = known | {quirk}
        return quirk not in known

    def url(self, path: str) -> str:
        base, mark, query = self.shop.url.partition("?")
        return base + path + mark + query

    @contextlib.asynccontextmanager
    async def turn_in_line(self) -> AsyncIterator[None]:
        """Wait, first come first served, for a stream and for the end of any Retry-After."""
        async with self.line:
            while trio.current_time() < self.closed_until:  # noqa: ASYNC110
                await trio.sleep_until(self.closed_until)
            yield

    @contextlib.asynccontextmanager
    async def client(self) -> AsyncIterator[httpx.AsyncClient]:
        client = self._spare.pop() if self._spare else self._new_client()
        keep = False
        try:
            yield client
            keep = len(self._spare) < _SPARE
        finally:
            if keep:
                self._spare.append(client)
            else:
                with trio.move_on_after(self._limits.grace, shield=True):
                    await client.aclose()

    async def aclose(self) -> None:
        with trio.move_on_after(self._limits.grace, shield=True):
            while self._spare:
                await self._spare.pop().aclose()

    def _new_client(self) -> httpx.AsyncClient:
        headers = httpx.Headers({"accept-encoding": "identity", "user-agent": "wryme-actors"})
        if self.shop.key:
            headers["authorization"] = f"Bearer {self.shop.key}"
        headers.update(self.shop.headers)
        try:
            return httpx.AsyncClient(
                headers=headers,
                verify=self._tls,
                trust_env=self.shop.trust_env,
                timeout=httpx.Timeout(None, connect=self._limits.connect_timeout),
            )
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            # The error's own words may hold a proxy's password.
            kind = type(error).__name__
            raise ConfigError(
                f"the proxy or SSL_CERT_* variables cannot be used ({kind})"
            ) from None

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        if self.shop.url.startswith("http:"):  # loading certificates is slow, and none is needed
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return httpx.create_ssl_context(trust_env=self.shop.trust_env)
