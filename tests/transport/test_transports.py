"""Our transport and httpx's own, held to the same behaviour over real sockets."""

import contextlib
import functools
import re
import socket
import ssl
import struct

import httpx
import psutil
import pytest
import trio
import trio.testing
import trustme

from wryme_actors.transport.direct import DirectTransport

pytestmark = pytest.mark.filterwarnings(
    "error::ResourceWarning",
    "ignore:Async generator 'httpx._content",  # httpx's own transport drops an unsent body
)

OK = b"HTTP/1.1 200 OK\r\n"
SIZED = OK + b"Content-Length: 5\r\n\r\nhello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n2;a=b\r\nhe\r\n3\r\nllo\r\n0\r\nx: y\r\n\r\n"
HINTED = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nlink: a\r\n\r\n" + SIZED
TOO_LARGE = b"HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno"
LARGE = b"x" * 32_000_000  # more than the sockets' buffers hold
AUTHORITY = trustme.CA()

responses = pytest.mark.parametrize(
    "response", [SIZED, CHUNKED, HINTED], ids=["sized", "chunked", "after 1xx"]
)
only_ours = pytest.mark.parametrize("kind", ["ours"])


@functools.cache
def server_tls(name="127.0.0.1", authority=AUTHORITY):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    return context


@pytest.fixture(params=["ours", "httpx"])
def kind(request):
    return request.param


@pytest.fixture(params=["http", "https"])
def scheme(request):
    return request.param


class Link:
    """A transport, and a server that runs a function on each connection."""

    def __init__(self, kind, scheme):
        trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        AUTHORITY.configure_trust(trusting)
        ours = kind == "ours"
        self.transport = DirectTransport(trusting) if ours else httpx.AsyncHTTPTransport(trusting)
        self.scheme, self.accepted = scheme, 0

    @contextlib.asynccontextmanager
    async def to(self, serve, tls=None):
        async def accept(stream):
            self.accepted += 1
            with stream.socket, contextlib.suppress(trio.BrokenResourceError):
                if self.scheme == "https":
                    stream = trio.SSLStream(
                        stream, tls or server_tls(), server_side=True, https_compatible=True
                    )
                await serve(stream)

        async with trio.open_nursery() as nursery, self.transport:
            listen = functools.partial(trio.serve_tcp, accept, 0, host="127.0.0.1")
            (listener,) = await nursery.start(listen)
            self.port = listener.socket.getsockname()[1]
            yield
            nursery.cancel_scope.cancel()

    async def open(self, body=b"?", timeout=60, **headers):
        url, timeouts = f"{self.scheme}://127.0.0.1:{self.port}/", {"timeout": {"connect": timeout}}
        request = httpx.Request("POST", url, content=body, headers=headers, extensions=timeouts)
        return await self.transport.handle_async_request(request)

    async def post(self, body=b"?", **options):
        async with contextlib.aclosing(await self.open(body, **options)) as response:
            return response.status_code, await response.aread()

    def connections(self):
        found = psutil.Process().net_connections()
        return [one for one in found if one.raddr and one.raddr.port == self.port]


@pytest.fixture
def link(kind, scheme):
    return Link(kind, scheme)


async def read_request(stream, received=b""):
    """Its body, or None if the client has hung up."""
    received = bytearray(received)
    async for data in stream:
        received += data
        length = re.search(rb"(?is)content-length: (\d+).*?\r\n\r\n", received[:1000])
        if length and len(received) == length.end() + int(length[1]):
            return received[length.end() :]
    return None


def always(response):
    async def serve(stream):
        while await read_request(stream):
            await stream.send_all(response)

    return serve


def reset(stream):
    plain = getattr(stream, "transport_stream", stream).socket
    plain.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


@responses
async def test_a_response_reads_the_same_at_every_split_and_keeps_its_connection(link, response):
    async def serve(stream):
        for cut in range(1, len(response)):
            await read_request(stream)
            await stream.send_all(response[:cut])
            await trio.testing.wait_all_tasks_blocked()
            await stream.send_all(response[cut:])

    async with link.to(serve):
        for _ in response[1:]:
            assert await link.post() == (200, b"hello")
    assert link.accepted == 1


@responses
@pytest.mark.parametrize("rudely", [False, True], ids=["closed", "reset"])
async def test_a_response_that_is_cut_off_at_any_point_is_an_error(kind, response, rudely):
    link = Link(kind, "http")

    async def serve(stream):
        await read_request(stream)
        await stream.send_all(response[: link.accepted - 1])
        if rudely:
            reset(stream)

    async with link.to(serve):
        for _ in response:
            with pytest.raises((httpx.RemoteProtocolError, httpx.ReadError)):
                await link.post()
        assert link.accepted == len(response)
        assert not link.connections()


async def test_what_came_before_a_break_is_read_before_the_error(link):
    async def serve(stream):
        await read_request(stream)
        await stream.send_all(OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\nnonsense\r\n")

    async with link.to(serve), contextlib.aclosing(await link.open()) as response:
        chunks = aiter(response.stream)
        assert await anext(chunks) == b"he"
        with pytest.raises(httpx.RemoteProtocolError):
            await anext(chunks)


async def test_a_body_of_no_stated_length_ends_with_the_connection(link):
    async def serve(stream):
        await read_request(stream)
        await stream.send_all(OK + b"\r\nhello")

    async with link.to(serve):
        assert [await link.post(), await link.post()] == [(200, b"hello")] * 2


@pytest.mark.parametrize("last_words", [b"", b"HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n"])
async def test_an_idle_connection_that_the_shop_has_closed_costs_no_error(link, last_words):
    idle, closed = trio.Event(), trio.Event()

    async def serve(stream):
        await read_request(stream)
        await stream.send_all(SIZED)
        await idle.wait()
        await stream.send_all(last_words)
        closed.set()

    async with link.to(serve):
        await link.post()
        idle.set()
        await closed.wait()
        assert await link.post() == (200, b"hello")
    assert link.accepted == 2


@pytest.mark.parametrize("answer", [b"", b"H"])
async def test_a_request_that_the_shop_has_read_is_never_sent_again(link, answer):
    async def serve(stream):
        for response in (SIZED, answer):
            await read_request(stream)
            await stream.send_all(response)

    async with link.to(serve):
        await link.post()
        with pytest.raises(httpx.RemoteProtocolError):
            await link.post()
    assert link.accepted == 1


@only_ours
async def test_a_connection_that_has_long_been_idle_is_not_trusted(link, mock_clock):
    async with link.to(always(SIZED)):
        await link.post()
        mock_clock.jump(5)
        await link.post()
        assert (link.accepted, len(link.connections())) == (2, 1)


@pytest.mark.parametrize(
    "response",
    [SIZED.replace(OK, OK + b"Connection: close\r\n"), SIZED.replace(b"1.1", b"1.0")],
    ids=["close", "HTTP/1.0"],
)
async def test_a_connection_that_the_shop_will_not_keep_is_not_used_again(link, response):
    async with link.to(always(response)):
        assert [await link.post(), await link.post()] == [(200, b"hello")] * 2
    assert link.accepted == 2


@only_ours
async def test_bytes_after_a_response_are_never_taken_for_the_next_one(link):
    async with link.to(always(SIZED + TOO_LARGE)):
        assert [await link.post(), await link.post()] == [(200, b"hello")] * 2


async def test_a_large_request_and_a_large_response_arrive_whole(link):
    body = bytes(range(256)) * 50_000

    async def echo(stream):
        received = await read_request(stream)
        await stream.send_all(OK + b"Content-Length: %d\r\n\r\n" % len(received) + received)

    async with link.to(echo):
        assert await link.post(body) == (200, body)


async def test_an_early_answer_to_a_large_upload_is_read_when_the_shop_hangs_up(kind, scheme):
    if (kind, scheme) == ("httpx", "https"):
        pytest.skip("Trio's SSLStream cannot be read after a write has failed")
    link = Link(kind, scheme)

    async def serve(stream):
        await stream.receive_some()
        await stream.send_all(TOO_LARGE)

    async with link.to(serve):
        assert await link.post(LARGE) == (413, b"no")


@only_ours
async def test_an_early_answer_to_a_large_upload_is_read_when_the_shop_stops_reading(link):
    async def serve(stream):
        await stream.receive_some()
        await stream.send_all(TOO_LARGE)
        await trio.sleep_forever()

    async with link.to(serve):
        assert await link.post(LARGE) == (413, b"no")
        assert not link.connections()


async def test_an_upload_goes_on_after_an_early_200(link):
    async def serve(stream):
        first = await stream.receive_some()
        await stream.send_all(OK + b"\r\n")
        await stream.send_all(b"%d" % len(await read_request(stream, first)))

    async with link.to(serve):
        assert await link.post(LARGE) == (200, b"%d" % len(LARGE))


@pytest.mark.parametrize(
    ("start", "endless"),
    [
        pytest.param(OK + b"x: ", b"x", id="one header"),
        pytest.param(OK, b"x: y\r\n", id="many headers"),
        pytest.param(OK + b"Transfer-Encoding: chunked\r\n\r\n0\r\nx: ", b"x", id="a trailer"),
        pytest.param(OK + b"Transfer-Encoding: chunked\r\n\r\n1;", b"x", id="an extension"),
    ],
)
async def test_endless_headers_are_refused(link, start, endless):
    async def serve(stream):
        await read_request(stream)
        await stream.send_all(start)
        while True:
            await stream.send_all(endless * 10_000)

    async with link.to(serve):
        with pytest.raises(httpx.RemoteProtocolError):
            await link.post()


@pytest.mark.parametrize(
    "headers",
    [{"x": "a\r\nevil: 1"}, {"x y": "a"}, {"content-length": "0"}, {"transfer-encoding": "gzip"}],
    ids=str,
)
async def test_a_header_that_would_break_the_request_is_refused(kind, headers):
    link = Link(kind, "http")
    async with link.to(always(SIZED)):
        with pytest.raises(Exception, match=r"(?i)header|content-length|transfer-enc") as raised:
            await link.post(**headers)
    assert type(raised.value).__name__ == "LocalProtocolError"  # httpx lets h11's through


@pytest.mark.parametrize(
    "tls",
    [server_tls("other.test"), server_tls(authority=trustme.CA())],
    ids=["another name", "another authority"],
)
async def test_a_bad_certificate_is_refused(kind, tls):
    link = Link(kind, "https")
    async with link.to(always(SIZED), tls):
        with pytest.raises(httpx.ConnectError) as raised:
            await link.post()
    causes = [raised.value]
    for error in causes:
        causes += filter(None, [error.__cause__ or error.__context__])
    assert "CERTIFICATE_VERIFY_FAILED" in str(causes)


async def test_a_closed_port_is_an_error_of_connecting(link):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        link.port = unlistening.getsockname()[1]
        with pytest.raises(httpx.ConnectError):
            await link.post()


@only_ours
async def test_a_handshake_that_is_never_answered_times_out(kind, autojump_clock):
    link = Link(kind, "https")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        link.port = mute.getsockname()[1]
        with pytest.raises(httpx.ConnectTimeout):
            await link.post()
        assert not link.connections()


@only_ours
@pytest.mark.parametrize(
    ("body", "sent"),
    [(LARGE, b""), (b"?", b""), (b"?", SIZED[:-1])],
    ids=["upload", "head", "body"],
)
async def test_a_cancel_at_any_stage_closes_the_connection(link, body, sent):
    async def serve(stream):
        await stream.receive_some()
        await stream.send_all(sent)
        await trio.testing.wait_all_tasks_blocked()
        scope.cancel()
        await trio.sleep_forever()

    async with link.to(serve):
        with trio.CancelScope() as scope:
            await link.post(body)
        assert scope.cancelled_caught
        assert not link.connections()


@only_ours
@pytest.mark.parametrize("pause", [0, 1])
async def test_one_read_takes_every_chunk_and_tls_record_that_has_arrived(link, pause, mock_clock):
    sent = trio.Event()

    async def serve(stream):
        await read_request(stream)
        await stream.send_all(OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n")
        await opened.wait()
        for _ in range(5):
            await stream.send_all(b"1\r\nx\r\n")
        sent.set()
        await trio.sleep_forever()

    opened = trio.Event()
    async with link.to(serve), contextlib.aclosing(await link.open()) as response:
        assert await anext(aiter(response.stream)) == b"a"
        opened.set()
        await sent.wait()
        mock_clock.jump(pause)
        assert await anext(aiter(response.stream)) == b"xxxxx"
