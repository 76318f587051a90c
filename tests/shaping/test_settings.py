import datetime

import pytest

from tests.fixtures import Gate, starter, until
from wryme_actors import (
    ConfigError,
    Refused,
    Station,
    Status,
    ToolContext,
    TurnStarted,
    WindowGone,
)
from wryme_actors.testing import Call, Stall, open_shop


async def test_a_prompt_follows_the_stations_and_data_reaches_only_tools(start, fake, kind):
    seen = []

    async def look(context: ToolContext) -> None:
        seen.append((dict(context.data), context.sender))
        context.data["tenant"] = "changed"

    fake.script([Call("look"), Call("look")])
    async with start(look, shop=kind, prompt="Be kind.") as supervisor:
        await supervisor.window("a", prompt="You work for Acme.", data={"tenant": "hidden-7"})
    async with start(look, shop=kind, prompt="Be kind.") as supervisor:
        window = await supervisor.window("a")
        reply = await window.ask("hi", sender="u1", data={"thread": "hidden-8"})
        assert (await window.info()).data == {"tenant": "hidden-7"}
        await supervisor.window("a", prompt="", data={})
        assert ((await window.info()).prompt, (await window.info()).data) == (None, {})
    assert seen == [({"tenant": "hidden-7"}, "u1")] * 2
    assert (reply.trigger, reply.data) == ("message", ({"thread": "hidden-8"},))
    assert fake.requests[0].system == "Be kind.\n\nYou work for Acme."
    assert not any(b"hidden" in request.body for request in fake.requests)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"data": [1]}, "data must be of type dict"),
        ({"data": {"a": {1}}}, "plain JSON"),
        ({"prompt": 3}, "must be text"),
        ({"debounce": -1}, "number of seconds"),
        ({"debounce": float("nan")}, "number of seconds"),
        ({"dials": {"model": "other"}}, "no dial 'model'"),
        ({"dials": {"boldness": 9}}, "boldness must be"),
        ({"budget": {"euros": 1}}, "a budget has"),
        ({"budget": {"cost": 1}}, "needs a price"),
        ({"external_tools": [{"name": "inbox"}]}, "two of the window's tools"),
        ({"external_tools": [{"title": "x"}]}, "an external tool is"),
    ],
)
async def test_a_bad_setting_is_refused_and_makes_no_window(start, settings, cause):
    async with start() as supervisor:
        with pytest.raises((Refused, ConfigError), match=cause):
            await supervisor.window("a", **settings)
        assert await supervisor.windows() == []


async def test_a_windows_dials_change_its_own_requests_alone(start, fake):
    async with start(boldness=1, extra={"user": "u"}) as supervisor:
        dials = {"boldness": 0.5, "extra": {"top_p": 0.1}}
        await (await supervisor.window("a", dials=dials)).ask("hi")
        await (await supervisor.window("b")).ask("hi")
    sent = [[r.json.get(key) for key in ("temperature", "user", "top_p")] for r in fake.requests]
    assert sent == [[0.5, "u", 0.1], [1, "u", None]]


async def test_a_reply_says_what_woke_its_turn_also_in_the_feed(start):
    async with start() as supervisor:
        window = await supervisor.window("a")
        await window.pause()
        await window.say("one", data=1)
        await window.deliver("meanwhile")
        await window.say("two")
        await window.say("three", data={"n": 3})
        await window.resume()
        await window.idle()
        await window.deliver("event")
        await window.idle()
        await window.fire_timer(await window.deliver("timer", after=3_600))
        await window.idle()
        replies = await supervisor.feed("f").unacknowledged()
    causes = [(reply.trigger, reply.data) for reply in replies]
    assert causes == [("message", (1, {"n": 3})), ("event", ()), ("timer", ())]


async def test_a_debounce_holds_a_burst_for_one_turn_and_outlives_a_restart(
    start_here, fake, days_later
):
    async with start_here() as supervisor:
        window = await supervisor.window("a", debounce=3_600)
        turns = [(await window.say(text)).number for text in ("one", "two")]
        assert (turns, (await window.info()).pending, fake.requests) == ([1, 1], 2, [])
    days_later(1)
    async with start_here() as supervisor:
        await (await supervisor.window("a")).idle()
    assert [request.lines for request in fake.requests] == [[("user", "one"), ("user", "two")]]


async def test_steady_chatter_cannot_hold_a_turn_back_for_ever(start_here, days_later):
    async with start_here(debounces=2) as supervisor:
        window = await supervisor.window("a", debounce=86_400)
        for _ in range(3):
            await window.say("more")
            assert (await window.info()).turns == 0
            days_later(0.9)
        assert (await window.ask("and more")).turn == 1


async def test_idle_waits_out_a_debounce_and_cancel_does_not(start):
    async with start() as supervisor:
        window = await supervisor.window("a", debounce=0.05)
        await window.say("hi")
        await window.idle()
        assert (await window.info()).turns == 1
        await supervisor.window("a", debounce=3_600)
        turn = await window.say("never mind")
        await window.cancel()
        assert (await turn.wait()).status == Status.CANCELLED


async def test_windows_and_feeds_go_by_prefix_whatever_its_characters(start):
    names = ["a%/1", "ab/1", 'é"\\/1', "a%/2", "A%/3"]
    async with start() as supervisor:
        for name in names:
            await (await supervisor.window(name)).ask("hi")
        await (await supervisor.window("a%/quiet", feed=False)).ask("hi")
        assert [one.name for one in await supervisor.windows(prefix='é"\\')] == [names[2]]
        assert [one.name for one in await supervisor.windows(1, limit=1, prefix="a%")] == ["a%/2"]
        feed = supervisor.feed("f", prefix="a%/")
        first, second = await anext(feed), await anext(feed)
        assert [first.window, second.window] == ["a%/1", "a%/2"]
        await feed.ack(second)
        assert await feed.unacknowledged() == []
        assert [reply.window for reply in await supervisor.feed("f").unacknowledged()] == names


async def test_prune_takes_only_idle_windows_with_nothing_waiting(start_here, fake, days_later):
    async with start_here() as supervisor:
        idle, timed, running = [await supervisor.window(name) for name in "abc"]
        await idle.ask("hi")
        await timed.deliver("later", after=datetime.timedelta(days=99))
        fake.script(Stall())
        await running.say("hi")
        await fake.request(1)
        days_later(10)
        fresh = await supervisor.window("d")
        assert (await fresh.info()).last_active > (await idle.info()).last_active
        assert await supervisor.prune(idle_for=datetime.timedelta(days=5)) == 1
        assert [one.name for one in await supervisor.windows()] == ["b", "c", "d"]
        with pytest.raises(WindowGone):
            await idle.info()


async def test_prune_works_on_either_store(start):
    async with start() as supervisor:
        for number in range(20):
            await supervisor.window(str(number))
        assert await supervisor.prune(idle_for=3_600) == 0
        assert await supervisor.prune(idle_for=0) == 20


async def test_configure_changes_later_turns_and_a_running_one_keeps_its_own(start, fake):
    gate = Gate()

    async def hold() -> None:
        await gate.wait()

    fake.script(Call("hold"), "from the old shop")
    async with open_shop(default="from the new shop") as other, start(hold) as supervisor:
        window = await supervisor.window("a")
        turn = await window.say("hi")
        await gate.reached.wait()
        stations = [Station(name="main", model="next"), Station(name="more", model="m")]
        await supervisor.configure(shops=[other.shop(key="sk-new-secret")], stations=stations)
        gate.opened.set()
        assert (await turn.wait()).text == "from the old shop"
        assert (await window.ask("again")).text == "from the new shop"
        assert (await (await supervisor.window("b", station="more")).ask("hi")).text
        for bad in ({"shops": []}, {"stations": [Station(name="x", shop="gone")]}, {"shops": [1]}):
            with pytest.raises(ConfigError):
                await supervisor.configure(**bad)
        assert supervisor.stations == ("main", "more")
        assert other.requests[0].json["model"] == "next"


async def test_a_timer_that_is_replaced_fires_once_with_its_new_text(start, fake):
    async with start() as supervisor:
        window = await supervisor.window("a")
        for text in ("first", "second"):
            await window.deliver(text, key="nudge", after=3_600, replace=True)
        with pytest.raises(Refused, match="not a cron schedule"):
            await window.deliver("bad", key="nudge", cron="never", replace=True)
        with pytest.raises(Refused, match="needs the key"):
            await window.deliver("keyless", after=1, replace=True)
        assert [timer.text for timer in await window.timers()] == ["second"]
        async with window.watch() as events:
            await window.deliver("third", key="nudge", after=0, replace=True)
            await until(events, TurnStarted)
        await window.idle()
        await window.deliver("fourth", key="nudge", after=3_600, replace=True)
        assert [timer.text for timer in await window.timers()] == ["fourth"]
    assert [line for line in fake.requests[0].lines if line[0] == "result"] == [
        ("result", "[timer]\nthird")
    ]


@pytest.mark.parametrize("silence", ["NO_REPLY", " **no_reply**.\n"])
async def test_a_quiet_heartbeat_leaves_no_mark_and_other_input_stays(start, fake, kind, silence):
    async def check() -> str:
        return "all is well"

    fake.script("hello", Call("check"), silence, "The disk is full.", "NO_REPLY")
    async with start(check, shop=kind) as supervisor:
        window = await supervisor.window("a")
        await window.ask("hi")
        await window.deliver("keep me", wake=False)
        for text in ("beat one", "beat two"):
            await window.deliver(text, heartbeat=True)
            await window.idle()
        await window.ask("say it")
        texts = [reply.text for reply in await supervisor.feed("f").unacknowledged()]
    assert texts == ["hello", "The disk is full.", "NO_REPLY"]
    assert "NO_REPLY" in fake.requests[1].lines[-1][1]
    last = repr(fake.requests[-1].lines)
    assert [word in last for word in ("keep me", "beat one", "all is well", "beat two")] == [
        *(True, False, False, True)
    ]


async def test_one_node_has_a_claim_until_it_leaves(start):
    for _ in range(2):
        async with start() as supervisor:
            assert [await supervisor.claim("bot"), await supervisor.claim("bot")] == [True, True]


@pytest.mark.postgres
async def test_a_claim_passes_to_another_node_only_when_its_holder_has_left(fake, postgres):
    start = starter(fake, postgres.fresh())
    async with start() as second:
        async with start() as first:
            assert [await first.claim("bot"), await second.claim("bot")] == [True, False]
        assert await second.claim("bot")


async def test_input_that_joined_a_running_turn_does_not_use_up_the_next_debounce(
    start_here, fake, days_later
):
    async def act() -> None:
        await window.deliver("news")

    fake.script(Call("act"))
    async with start_here(act) as supervisor:
        window = await supervisor.window("a", debounce=0.01)
        await window.ask("go")
        days_later(1)
        await supervisor.window("a", debounce=60)
        await window.say("one")
        await window.say("two")
        await window.pause()
        info = await window.info()
        assert (info.turns, info.pending) == (1, 2)


async def test_a_heartbeat_waits_for_a_turn_of_its_own(start, fake):
    async def act() -> None:
        await window.deliver("beat", heartbeat=True)

    def model(request):
        return "NO_REPLY" if "routine check" in repr(request.lines) else "an answer"

    fake.script(Call("act"))
    fake.default = model
    async with start(act) as supervisor:
        window = await supervisor.window("a")
        await window.ask("while a turn runs")
        await window.idle()
        for ask in (lambda: window.say("while a message waits"), window.regenerate):
            await window.pause()
            await act()
            await ask()
            await window.resume()
            await window.idle()
        texts = [reply.text for reply in await window.replies()]
        assert texts == ["an answer", "NO_REPLY"] * 3
        assert [reply.turn for reply in await supervisor.feed("f").unacknowledged()] == [1, 3, 5]
