"""A quirk needs proof, reaches no further than its proof, and lapses."""

import logging

import pytest

from tests.fixtures import until
from wryme_actors import Image, Limits, Notice, Retrying, Station, open_supervisor, tool
from wryme_actors.testing import Call, Fail, open_shop, shop

ping = tool(lambda: "pong", name="ping")
CHAT = {"protocol": "chat-completions"}
NONSENSE = Fail(400, "zxcv")


def own(fake):
    return [request for request in fake.requests if not request.probe]


@pytest.mark.parametrize("words", ["m does not support tools", "zxcv"])
async def test_a_refused_feature_is_proved_remembered_and_reported(start, fake, kind, words):
    fake.default = lambda request: Fail(400, words) if request.tools else "ok"
    async with start(ping, shop=kind, retries=0) as supervisor, supervisor.watch() as events:
        window = await supervisor.window("w")
        assert "had no tools" in (await window.ask("hi")).warnings[0]
        assert "no-tools" in (await until(events, Notice)).text
        assert "had no tools" in (await (await supervisor.window("other")).ask("hi")).warnings[0]
        await window.deliver("news")
        await window.idle()
    assert [bool(request.tools) for request in own(fake)] == [True, False, False, False]
    assert fake.requests[-1].lines[-1][0] == "user"


async def test_one_passing_refusal_that_speaks_of_tools_is_no_quirk(start, fake):
    fake.script(Fail(404, "No endpoints found that support tool use."))
    async with start(ping) as supervisor:
        assert (await (await supervisor.window("w")).ask("hi")).warnings == ()
    assert all(request.tools for request in own(fake))


async def test_a_quirk_is_tried_again_after_a_while(start_here, fake, days_later):
    fake.default = lambda request: NONSENSE if "temperature" in request.json else "ok"
    async with start_here(boldness=0.5) as supervisor:
        window = await supervisor.window("w")
        assert "boldness" in (await window.ask("hi")).warnings[0]
        fake.default = "ok"
        days_later(1)
        assert (await window.ask("hi")).warnings == ()
    assert fake.requests[-1].json["temperature"] == 0.5


async def test_the_fallback_comes_before_giving_up_tools(fake):
    fake.default = lambda request: NONSENSE if request.tools else "without"
    async with (
        open_shop(default="with") as spare,
        open_supervisor(
            store=":memory:",
            shops=[fake.shop(name="a"), spare.shop(name="b")],
            stations=[Station(name="a", shop="a", fallback="b"), Station(name="b", shop="b")],
            tools=[ping],
            limits=Limits(backoff=0),
        ) as supervisor,
    ):
        window = await supervisor.window("w")
        assert [(await window.ask("hi")).text for _ in range(2)] == ["with", "with"]
        spare.default = Fail(503)
        reply = await window.ask("hi")
        assert (reply.text, "had no tools" in reply.warnings[0]) == ("without", True)


async def test_reasoning_is_turned_off_if_that_keeps_the_tools(start, fake):
    fake.default = lambda r: (
        NONSENSE if r.tools and r.json.get("reasoning_effort") != "none" else "ok"
    )
    async with start(ping, shop=CHAT, patience="slow") as supervisor:
        assert "Responses" in (await (await supervisor.window("w")).ask("hi")).warnings[0]
    assert fake.requests[-1].tools == ["ping", "inbox"]


async def test_a_plainer_schema_is_sent_if_ours_is_refused_and_the_full_one_is_checked(start, fake):
    def count(n: int) -> str:
        return "counted"

    fake.default = lambda r: NONSENSE if b"additionalProperties" in r.body else "ok"
    async with start(count) as supervisor:
        window = await supervisor.window("w")
        assert (await window.ask("hi")).warnings == ()
        fake.script(Call("count", {"n": 1, "other": 2}))
        await window.ask("count")
    assert fake.requests[-1].lines[-1][1].startswith("Error: not run")


async def test_a_model_that_takes_no_image_at_all_gets_a_quirk_and_nothing_is_withheld(start, fake):
    fake.default = lambda request: NONSENSE if b"image_url" in request.body else "ok"
    async with start() as supervisor:
        window = await supervisor.window("w")
        reply = await window.ask("Look.", images=[Image("https://example.com/a.png")])
        assert ("saw no images" in reply.warnings[0], await window.withheld()) == (True, [])


async def test_a_shop_that_wants_roles_to_alternate_gets_that(start, fake):
    def reply(request):
        roles = [message["role"] for message in request.json["messages"]]
        return NONSENSE if "user user" in " ".join(roles) else "ok"

    fake.script(Fail(401))
    fake.default = reply
    async with start(shop=CHAT) as supervisor:
        window = await supervisor.window("w")
        await (await window.say("a")).wait()
        assert ((await window.ask("b")).warnings, await window.withheld()) == ((), [])


async def test_a_wait_that_a_stream_asks_for_in_words_is_kept(start, fake):
    fake.script(["so far", Fail(429, "Please try again in 11s.", "rate_limit_exceeded")])
    async with start() as supervisor, supervisor.watch() as events:
        await (await supervisor.window("w")).say("hi")
        assert (await until(events, Retrying)).delay == 11


@pytest.mark.parametrize(("status", "told", "requests"), [(400, "true", 2), (503, "false", 1)])
async def test_the_shop_has_the_last_word_on_retrying(
    start, fake, monkeypatch, status, told, requests
):
    def refuse(http, fail, kind):
        shop._send_json(http, fail.status, {"error": {}}, ("x-should-retry", told))

    monkeypatch.setattr(shop, "_refuse", refuse)
    fake.script(Fail(status))
    async with start() as supervisor:
        await (await (await supervisor.window("w")).say("hi")).wait()
    assert len(fake.requests) == requests


async def test_an_outage_logs_its_start_and_its_end(start, fake, caplog):
    fake.default = Fail(503)
    async with start(retries=2) as supervisor:
        for n in range(10):
            await (await (await supervisor.window(str(n))).say("hi")).wait()
        fake.default = "ok"
        for n in range(10):
            await (await supervisor.window(str(n))).ask("hi")
    logged = [record.message for record in caplog.records if record.levelno >= logging.INFO]
    assert [line.split(":")[0] for line in logged] == [
        "an outage has begun",
        "the outage has ended",
    ]
