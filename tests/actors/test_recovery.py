"""Shops that fail, refuse, forget or fall silent."""

import json
import ssl

import attrs
import pytest
import trio
import trustme

from spec.fixtures import Responses
from tests.fixtures import drain, until
from wryme_actors import (
    Limits,
    Retrying,
    Shop,
    Station,
    Text,
    ToolReturned,
    TurnError,
    open_supervisor,
    tool,
)
from wryme_actors.testing import Call, Cut, Fail, Raw, Stall, Think, open_shop

ping = tool(lambda: "pong", name="ping")
WARM = {"window": "warm"}


def supervising(shops, *stations, **limits):
    return open_supervisor(
        store=":memory:",
        shops=shops,
        stations=stations,
        tools=[ping],
        limits=Limits(backoff=0, **limits),
    )


@pytest.mark.parametrize(
    "fault", [Fail(503), Fail(429), Fail(408), Cut(), ["half", Cut()], ["half", Fail(500)]]
)
async def test_a_passing_fault_is_retried_with_the_same_request(start, fake, kind, fault):
    fake.script(fault, "whole")
    async with start(shop=kind) as supervisor, supervisor.watch() as events:
        assert (await (await supervisor.window("w")).ask("hi")).text == "whole"
        await until(events, Retrying)
        assert "".join(e.text for e in await drain(events) if isinstance(e, Text)) == "whole"
    assert fake.requests[0].body == fake.requests[1].body


@pytest.mark.parametrize(
    ("fault", "requests"),
    [(Fail(500), 3), (Fail(401), 1), (Fail(429, code="insufficient_quota"), 1)],
)
async def test_retries_are_bounded_and_a_lasting_fault_gets_none(start, fake, fault, requests):
    fake.default = fault
    async with start(retries=2) as supervisor:
        with pytest.raises(TurnError, match=f"shop 'scripted': HTTP {fault.status}"):
            await (await supervisor.window("w")).ask("hi")
    assert len(fake.requests) == requests


async def test_retry_after_holds_back_the_whole_shop(start, fake):
    fake.script(Fail(429, retry_after=100))
    async with start() as supervisor, supervisor.watch() as events:
        await (await supervisor.window("a")).say("hi")
        assert (await until(events, Retrying)).delay == 100
        other = await supervisor.window("b")
        await other.say("hi")
        while not supervisor.statistics().streams_open:
            await other.info()
        await other.cancel()
    assert len(fake.requests) == 1


@pytest.mark.parametrize("clock", ["byte", "event"])
async def test_silence_is_a_passing_fault(start, fake, kind, clock):
    fake.default = ["so far", Stall()]
    async with start(shop=kind, retries=1, **{f"{clock}_silence": 0.05}) as supervisor:
        async with supervisor.watch() as events:
            reply = await (await (await supervisor.window("w")).say("hi")).wait()
            assert f"no {clock} came" in (await until(events, Retrying)).reason
    assert f"Limits.{clock}_silence" in reply.error


async def test_a_shop_that_is_down_is_named_with_what_to_do():
    with trio.socket.socket() as bound:
        await bound.bind(("127.0.0.1", 0))
        shop = Shop(name="down", url=f"http://127.0.0.1:{bound.getsockname()[1]}/v1")
        async with supervising([shop], Station(name="s", model="m"), retries=1) as supervisor:
            with pytest.raises(TurnError, match=r"shop 'down': cannot connect.*that it is running"):
                await (await supervisor.window("w")).ask("hi")


async def test_a_response_past_its_limit_fails_the_turn_and_not_the_window(start, fake):
    fake.script("x" * 50_000)
    async with start(response_bytes=20_000) as supervisor:
        window = await supervisor.window("w")
        with pytest.raises(TurnError, match="response_bytes"):
            await window.ask("hi")
        assert (await window.ask("hi")).text == "ok"


async def test_a_warm_window_sends_only_what_is_new_through_failures_cancels_and_restarts(
    start, fake
):
    fake.script(Call("ping"), "one", Fail(401), ["par", Stall()])
    async with start(ping, shop=WARM, prompt="P") as supervisor:
        window = await supervisor.window("w")
        await window.ask("a")
        await (await window.say("b")).wait()
        async with window.watch() as events:
            await window.say("c")
            await until(events, Text)
        await window.cancel()
    async with start(ping, shop=WARM, prompt="P") as supervisor:
        await (await supervisor.window("w")).ask("d")
    assert [len(request.json["input"]) for request in fake.requests] == [1, 1, 1, 2, 4]
    assert {request.json["instructions"] for request in fake.requests} == {"P"}
    assert [line[1] for line in fake.requests[-1].lines][:6] == [
        "a",
        "ping",
        "pong",
        "one",
        "b",
        "c",
    ]


async def test_a_forgotten_response_id_gets_a_full_replay_and_a_new_chain(start, fake):
    async with start(shop=WARM, retries=0) as supervisor:
        window = await supervisor.window("w")
        await window.ask("a")
        fake.forget()
        await window.ask("b")
        await window.ask("c")
    assert [len(request.json["input"]) for request in fake.requests] == [1, 1, 3, 1]
    assert [text for _, text in fake.requests[-1].lines] == ["a", "ok", "b", "ok", "c"]


async def test_a_shop_that_ignores_the_response_id_is_not_believed(start, fake):
    fake.script("one", Raw(Responses().add("Who are you?").body()), "two")
    async with start(shop=WARM, retries=0) as supervisor, supervisor.watch() as events:
        window = await supervisor.window("w")
        await window.ask("a")
        assert (await window.ask("b")).text == "two"
        await window.ask("c")
        assert "Who" not in repr([await drain(events), await window.history()])
    assert [len(request.json["input"]) for request in fake.requests] == [1, 1, 3, 5]


async def test_a_window_changes_station_across_shops_and_protocols(fake):
    fake.script([Think(heart="hm", encrypted="SEALED"), Call("ping")], "one")
    async with open_shop(default="two") as other:
        shops = [fake.shop(name="a", **WARM), other.shop(name="b", protocol="chat-completions")]
        stations = [Station(name=name, model="m", shop=name, patience="quick") for name in "ab"]
        async with supervising(shops, *stations) as supervisor:
            for station in "aba":
                await (await supervisor.window("w", station=station)).ask(f"at {station}")
    assert b"SEALED" not in other.requests[0].body
    said = ["at a", "ping", "pong", "one", "at b", "two", "at a"]
    assert [line[1] for line in other.requests[0].lines] == said[:5]
    assert [line[1] for line in fake.requests[-1].lines] == said


async def test_a_fallback_station_takes_over_for_one_turn_and_a_ring_of_them_ends(fake):
    fake.default = Fail(503)
    async with open_shop(Call("ping"), "spare", default=Fail(503)) as spare:
        shops = [fake.shop(name="a"), spare.shop(name="b", protocol="chat-completions")]
        stations = [Station(name=a, model="m", shop=a, fallback=b) for a, b in ("ab", "ba")]
        async with supervising(shops, *stations, retries=0) as supervisor:
            window = await supervisor.window("w")
            assert (await window.ask("hi")).text == "spare"
            with pytest.raises(TurnError, match="shop 'b'"):
                await window.ask("again")
    assert (len(fake.requests), len(spare.requests)) == (2, 3)


async def test_past_max_streams_windows_wait_their_turn(start, fake):
    fake.script([Stall(go := trio.Event()), "ok"])
    async with start(shop={"max_streams": 1}) as supervisor:
        turns = []
        for n in range(4):
            window = await supervisor.window(str(n))
            turns.append(await window.say(str(n)))
            while (now := supervisor.statistics()).streams_open + now.streams_waiting <= n:
                await window.info()
        assert (now.streams_open, now.streams_waiting) == (1, 3)
        go.set()
        await turns[-1].wait()
    assert [request.lines[0][1] for request in fake.requests] == list("0123")


async def test_a_station_without_a_shop_goes_to_the_first_that_lists_its_model():
    async with open_shop(default="a", models=["x"]) as a, open_shop(default="b", models=["y"]) as b:
        shops = [a.shop(name="a"), b.shop(name="b", models=["y", "z"])]
        stations = [Station(name=m, model=m) for m in "xyz"] + [Station(name="any", shop="a")]
        async with supervising(shops, *stations) as supervisor:
            assert a.connections == b.connections == 0
            windows = [await supervisor.window(s.name, station=s.name) for s in stations]
            assert [(await window.ask("hi")).text for window in windows] == ["a", "b", "a", "a"]
    assert a.requests[-1].json["model"] == "x"


async def relay(client, port):
    async def pipe(source, sink):
        try:
            async for data in source:
                await sink.send_all(data)
        except trio.BrokenResourceError:
            pass
        nursery.cancel_scope.cancel()

    async with (
        await trio.open_tcp_stream("127.0.0.1", port) as shop,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(pipe, client, shop)
        await pipe(shop, client)


async def test_what_the_server_ran_is_shown_stored_and_carried(start, fake):
    call = {"type": "mcp_call", "id": "mcp_1", "server_label": "docs", "name": "ping"}
    fake.script(Raw(Responses().item(call | {"arguments": "{}", "output": "far"}).add("Hi").body()))
    async with start(ping, hosted=["web_search"]) as supervisor, supervisor.watch() as events:
        await (await supervisor.window("w")).ask("a")
        returned = await until(events, ToolReturned)
        assert (returned.text, returned.hosted, len(fake.requests)) == ("far", True, 1)
    async with start(ping, hosted=["web_search"]) as supervisor:
        await (await supervisor.window("w")).ask("b")
    assert fake.requests[1].tools == ["ping", "inbox", "web_search"]
    assert fake.requests[1].json["input"][1]["output"] == "far"


async def test_a_private_authority_and_a_proxy_work_as_in_httpx(
    fake, nursery, monkeypatch, tmp_path
):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    port, tunnels = int(fake.url.split(":")[2].removesuffix("/v1")), []

    async def listen(handler):
        [listener] = await nursery.start(
            lambda **kw: trio.serve_tcp(handler, 0, host="127.0.0.1", **kw)
        )
        return listener.socket.getsockname()[1]

    async def proxy(client):
        tunnels.append((await client.receive_some()).split()[1].decode())
        await client.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
        await relay(client, secure)

    async def ask():
        shop = Shop(name="s", url=f"https://127.0.0.1:{secure}/v1")
        async with supervising([shop], Station(name="s", model="m")) as supervisor:
            return await (await (await supervisor.window("w")).say("hi")).wait()

    secure = await listen(lambda c: relay(trio.SSLStream(c, tls, server_side=True), port))
    assert "SSL_CERT_FILE" in (await ask()).error
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{await listen(proxy)}")
    assert (await ask()).text == "ok"
    assert tunnels == [f"127.0.0.1:{secure}"]


@attrs.frozen
class Forecast:
    city: str
    degrees: int = attrs.field(validator=attrs.validators.lt(100))


async def test_a_structured_answer_is_validated_corrected_and_returned(start, fake, kind):
    good = json.dumps({"city": "Oslo", "degrees": 4})
    fake.script("Cold.", '{"city": "Oslo", "degrees": 400}', f"```json\n{good}\n```")
    async with start(shop=kind) as supervisor:
        window = await supervisor.window("w")
        for _ in range(2):
            assert await window.ask("Oslo?", into=Forecast, key=1) == Forecast("Oslo", 4)
        await window.ask("Thanks")
    assert "'degrees' must be < 100" in fake.requests[2].lines[-1][1]
    asked = [b'"json_schema"' in request.body for request in fake.requests]
    assert asked == [True, True, True, False]


async def test_corrections_are_bounded(start, fake):
    async with start(corrections=1) as supervisor:
        with pytest.raises(TurnError, match="does not fit") as caught:
            await (await supervisor.window("w")).ask("Oslo?", into=Forecast)
    assert (caught.value.reply.text, len(fake.requests)) == ("ok", 2)


async def test_a_structured_question_shares_its_turn_with_no_other(start, fake, nursery):
    fake.script(
        [Stall(go := trio.Event()), "ok"], "plain", '{"city": "Oslo", "degrees": 4}', "after"
    )
    async with start() as supervisor:
        window = await supervisor.window("w")
        await window.say("first")
        await fake.request(0)
        before = await window.say("before")
        async with trio.open_nursery() as asking:
            asking.start_soon(lambda: window.ask("Oslo?", into=Forecast))
            while len(await window.pending()) < 2:
                pass
            after = await window.say("after")
            go.set()
        assert [(await turn.wait()).text for turn in (before, after)] == ["plain", "after"]


@pytest.mark.parametrize(
    "refusal",
    [
        "Item 'ws_1' of type 'web_search_call' was provided without its required 'reasoning' item.",
        "Item with id 'ws_1' not found. Items are not persisted when `store` is set to false.",
    ],
)
async def test_a_hosted_item_that_the_shop_will_not_take_back_does_not_end_the_conversation(
    start, fake, refusal
):
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    search["action"] = {"type": "search", "query": "news"}
    fake.script(Raw(Responses().item(search).add("Found.").body()))
    fake.default = lambda request: Fail(400, refusal) if b"ws_1" in request.body else "ok"
    async with start(hosted=["web_search"]) as supervisor:
        window = await supervisor.window("w")
        assert [(await window.ask(text)).text for text in "ab"] == ["Found.", "ok"]
