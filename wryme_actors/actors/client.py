"""HTTP to one shop, by way of httpx. Whatever goes wrong comes out as a `Fault`."""

import contextlib
import email.utils
import functools
import ssl
import time
from collections.abc import AsyncIterator

import httpx
import trio

from wryme_actors.config.limits import Limits
from wryme_actors.config.shop import Shop
from wryme_actors.wire import faults, loose
from wryme_actors.wire.faults import Fault

_SPARE = 64  # idle connections kept for reuse
_LONGEST_ERROR = 65_536
_IS_IT_UP = "check its url, and that it is running"


class _URL(httpx.URL):
    def __str__(self) -> str:
        """httpx logs this, and a password or a query may be a key."""
        return f"{self.scheme}://{self.netloc.decode()}{self.path}"


class Client:
    def __init__(self, shop: Shop, limits: Limits) -> None:
        self._shop = shop
        self._limits = limits
        self._url = functools.cache(self._parse)
        # A client for each stream, because the cost of one httpx pool is quadratic in its size.
        self._spare: list[httpx.AsyncClient] = []

    @contextlib.asynccontextmanager
    async def send(self, path: str, body: bytes | None) -> AsyncIterator[AsyncIterator[bytes]]:
        """POST the body, or with none, GET. Yields the chunks of a successful response."""
        try:
            method, url = "POST" if body else "GET", self._url(path)
            request = httpx.Request(method, url, headers=self._headers(bool(body)), content=body)
            request.url = url  # in place of httpx's plain copy
            async with (
                self._connection() as client,
                contextlib.aclosing(await client.send(request, stream=True)) as response,
            ):
                if not response.is_success:
                    raise await self._refusal(response)
                yield response.aiter_bytes()
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            raise _network(error) from None

    async def models(self) -> list[str]:
        with trio.move_on_after(self._limits.discovery_timeout):
            async with self.send("/models", None) as chunks:
                text = await _text(chunks, self._limits.event_bytes)
            try:
                listing = loose.parse(text)
            except (ValueError, RecursionError):
                advice = "check its url, which usually ends in /v1"
                raise Fault("it lists no models", advice) from None
            models = loose.tables(listing.get("data") if isinstance(listing, dict) else listing)
            return [name for model in models if (name := loose.label(model.get("id")))]
        raise Fault("it does not answer in time", _IS_IT_UP, passing=True)

    async def aclose(self) -> None:
        with trio.move_on_after(self._limits.grace, shield=True):
            while self._spare:
                await self._spare.pop().aclose()

    @contextlib.asynccontextmanager
    async def _connection(self) -> AsyncIterator[httpx.AsyncClient]:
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

    def _new_client(self) -> httpx.AsyncClient:
        try:
            return httpx.AsyncClient(
                verify=self._tls,
                trust_env=self._shop.trust_env,
                timeout=httpx.Timeout(None, connect=self._limits.connect_timeout),
            )
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            # The error's own words may hold a proxy's password.
            cause = f"the proxy or SSL_CERT_* variables cannot be used ({type(error).__name__})"
            raise Fault(cause, "check the environment") from None

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        if self._shop.url.startswith("http:"):  # loading certificates is slow, and none is needed
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return httpx.create_ssl_context(trust_env=self._shop.trust_env)

    def _parse(self, path: str) -> _URL:
        base, mark, query = self._shop.url.partition("?")
        return _URL(base + path + mark + query)

    def _headers(self, streaming: bool) -> dict[str, str]:
        headers = {
            "accept": "text/event-stream" if streaming else "application/json",
            "accept-encoding": "identity",
            "content-type": "application/json",
            "user-agent": "wryme-actors",
        }
        if self._shop.key:
            headers["authorization"] = f"Bearer {self._shop.key}"
        return headers | {name.lower(): value for name, value in self._shop.headers.items()}

    async def _refusal(self, response: httpx.Response) -> Fault:
        body = ""
        with trio.move_on_after(self._limits.connect_timeout), contextlib.suppress(httpx.HTTPError):
            body = await _text(response.aiter_bytes(), _LONGEST_ERROR)
        fault = faults.from_body(response.status_code, body)
        if fault.passing and (asked := _retry_after(response.headers)) is not None:
            fault.retry_after = min(asked, self._limits.longest_backoff)
        return fault


async def _text(chunks: AsyncIterator[bytes], most: int) -> str:
    body = bytearray()
    async with contextlib.aclosing(chunks):  # type: ignore[type-var]
        async for chunk in chunks:
            body += chunk
            if len(body) >= most:
                break
    return body[:most].decode("utf-8-sig", errors="replace")


def _retry_after(headers: httpx.Headers) -> float | None:
    for name, read in (
        ("retry-after-ms", lambda value: float(value) / 1000),
        ("retry-after", float),
        (
            "retry-after",
            lambda date: email.utils.parsedate_to_datetime(date).timestamp() - time.time(),
        ),
    ):
        with contextlib.suppress(KeyError, ValueError, OverflowError):
            return max(0.0, read(headers[name]))
    return None


def _network(error: Exception) -> Fault:
    # Trio's errors have no words, and httpx passes that on. The system's error is under them.
    deepest: BaseException = error
    while not str(deepest) and (under := deepest.__cause__ or deepest.__context__):
        deepest = under
    cause = str(deepest) or type(error).__name__
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return Fault(cause, "for a private authority, set SSL_CERT_FILE or SSL_CERT_DIR")
    if isinstance(error, httpx.InvalidURL | httpx.LocalProtocolError):
        return Fault(cause, "check the shop's url and headers")
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
        return Fault(f"cannot connect: {cause}", _IS_IT_UP, passing=True)
    return Fault(f"the connection broke: {cause}", "try later", passing=True)
