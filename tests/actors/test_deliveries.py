"""Promise 2: deliveries, notes, timers and the feed."""

import datetime
import time
import zoneinfo

import pytest
import trio.testing
import tzlocal

from tests.fixtures import Gate, story, until
from wryme_actors import Delivered, Delivery, Notice, Refused, Result, TurnEnded, tool
from wryme_actors.testing import Call, Cut, Fail, Finish, Stall
from wryme_actors.tools import notes, reminders

DAY = 86_400


async def deliveries(window):
    return [entry for entry in await window.history() if isinstance(entry, Delivery)]


async def test_a_delivery_wakes_an_idle_window_as_a_call_to_inbox(start, fake, kind):
    async with start(shop=kind) as supervisor:
        window = await supervisor.window("w")
        await window.ask("hi")
        await window.deliver("The build is green.")
        await window.idle()
    assert [request.tools for request in fake.requests] == [[], ["inbox"]]
    user, call, result = fake.requests[1].lines[2:]
    assert (user[0], call) == ("user", ("call", "inbox", "{}"))
    assert result == ("result", "[event]\nThe build is green.")


async def test_the_model_may_imitate_the_call_to_inbox(start, fake):
    fake.script(Call("inbox", {"made": "up"}))
    async with start() as supervisor:
        window = await supervisor.window("w")
        await window.deliver("news")
        await window.idle()
        assert (await window.history())[2].ok


async def test_a_delivery_that_wakes_nobody_enters_with_the_next_message(start, fake):
    async with start() as supervisor:
        window = await supervisor.window("w")
        await window.deliver("quietly", wake=False)
        await window.idle()
        assert not fake.requests
        await window.ask("hi")
        assert story(await window.history())[:2] == [("Delivery", "quietly"), ("Message", "hi")]


async def test_a_delivery_enters_a_running_turn_between_steps(start, fake, kind):
    gate = Gate()
    fake.script(Call("wait"))
    async with start(gate.wait, shop=kind) as supervisor:
        window = await supervisor.window("w")
        await window.say("go")
        await gate.reached.wait()
        await window.deliver("meanwhile")
        gate.opened.set()
        await window.idle()
        history = await window.history()
    assert [name for name, _ in story(history)] == ["Message", "Step", "Result", "Delivery", "Step"]
    assert {entry.turn for entry in history} == {1}


@pytest.mark.parametrize("failure", [Fail(500), Cut(), ["I see tha", Cut()], ["I", Fail(500)]])
@pytest.mark.parametrize("source", ["job", "note"])
async def test_a_failed_turn_keeps_what_it_delivered(start, fake, kind, source, failure):
    gate, failures = Gate(), [failure]

    @tool(background=True)
    async def slow() -> str:
        await gate.wait()
        return "precious"

    def reply(request):
        match request.lines[-1]:
            case ("user", "job"):
                return Call("slow")
            case ("user", "note"):
                return Call("send_note", {"to": "w", "text": "precious"})
            case ("result", text) if "precious" in text and failures:
                return failures.pop()
        return "ok"

    fake.default = reply
    settings = {"shop": kind, "retries": 0, "wake_retries": 0}
    async with start(slow, notes(), **settings) as supervisor, supervisor.watch() as events:
        window, sender = [await supervisor.window(name, circle="c") for name in ("w", "sender")]
        await window.ask("hello")
        await (window if source == "job" else sender).ask(source)
        gate.opened.set()
        await until(events, Delivered, window="w")
        assert (await until(events, TurnEnded, window="w")).reply.status == "failed"
    async with start(slow, notes(), **settings) as supervisor:
        window = await supervisor.window("w")
        await window.ask("anything new?")
        assert [entry.source for entry in await deliveries(window)] == [source]
    said = [
        line for line in fake.requests[-1].lines if line[0] == "result" and "precious" in line[1]
    ]
    assert len(said) == 1


async def test_a_woken_turn_that_failed_is_tried_again_with_no_second_copy(start, fake, kind):
    fake.script(Fail(503), Fail(503), "Seen.")
    async with start(shop=kind, retries=0) as supervisor:
        window = await supervisor.window("w")
        await window.deliver("news")
        await window.idle()
        assert story(await window.history()) == [("Delivery", "news"), ("Step", "Seen.")]
    assert len({request.body for request in fake.requests}) == 1


@pytest.mark.parametrize(("fault", "tries"), [(Fail(503), 3), (Fail(401), 1)])
async def test_trying_again_is_bounded_and_then_left_to_retry(start, fake, fault, tries):
    fake.default = fault
    async with start(retries=0, wake_retries=2) as supervisor:
        window = await supervisor.window("w")
        await window.deliver("news")
        await window.idle()
        assert len(fake.requests) == tries
        fake.default = "Seen."
        assert (await (await window.retry()).wait()).text == "Seen."
        assert await window.retry() is None
        assert len(await deliveries(window)) == 1


async def test_a_users_failed_turn_is_not_tried_again_unasked(start, fake):
    fake.script(Fail(503))
    async with start(retries=0) as supervisor:
        window = await supervisor.window("w")
        await window.say("hi")
        await window.idle()
    assert len(fake.requests) == 1


async def test_a_cancelled_turn_keeps_what_it_delivered_and_stays_cancelled(start, fake):
    fake.script(Stall())
    async with start() as supervisor:
        window = await supervisor.window("w")
        await window.deliver("news")
        await fake.request(0)
        await window.cancel()
        await window.idle()
        assert story(await window.history()) == [("Delivery", "news")]


async def test_a_note_is_stamped_with_its_sender_and_stays_inside_the_circle(start, fake):
    sends = [("bob", "Hello"), ("eve", "Psst"), ("nobody", "Hm"), ("ann", "Me"), ("bob", "x" * 11)]
    calls = [Call("send_note", {"to": to, "text": text}) for to, text in sends]
    fake.default = lambda r: [Call("list_windows"), *calls] if r.lines[-1][1] == "go" else "ok"
    async with start(notes(), note_chars=10) as supervisor:
        ann, bob = [await supervisor.window(name, circle="c") for name in ("ann", "bob")]
        eve = await supervisor.window("eve")
        await ann.ask("go")
        await bob.idle()
        [note] = await deliveries(bob)
        assert (note.source, note.sender, note.text) == ("note", "ann", "Hello")
        assert not await eve.pending() + await eve.history()
    last = next(r for r in reversed(fake.requests) if r.lines[0] == ("user", "go"))
    listed, sent, outside, missing, own, long = (line[1] for line in last.lines[-6:])
    assert (listed, sent[:4]) == ('["bob"]', "Sent")
    assert outside.replace("eve", "nobody") == missing == own.replace("ann", "nobody")
    assert "has 11" in long


async def test_a_ring_of_windows_stops_by_itself_and_loses_no_note(start, fake):
    def reply(request):
        last = request.lines[-1][1]
        if last != "go" and not last.startswith("[note"):
            return "ok"
        return Call("send_note", {"to": "a" if 'from "a"' in last else "b", "text": "ping"})

    fake.default = reply
    async with start(notes(), chain=4) as supervisor, supervisor.watch() as events:
        a, b = [await supervisor.window(name, circle="c") for name in "ab"]
        await a.say("go")
        assert "Limits.chain" in (await until(events, Notice)).text
        fake.default = "ok"
        for window in (a, b):
            await window.idle()
        assert len(await deliveries(a) + await deliveries(b) + await b.pending()) == 5
        assert (await b.ask("hello")).text == "ok"
        assert len(await deliveries(b)) == 3


async def test_a_timer_wakes_a_sleeping_window_and_a_cancelled_one_does_not(start):
    async with start(sleep_after=0) as supervisor, supervisor.watch() as events:
        window = await supervisor.window("w")
        later = await window.deliver("later", after=datetime.timedelta(hours=1))
        await window.idle()
        await window.deliver("soon", after=0.05)
        assert (await until(events, Delivered)).text == "soon"
        assert [(timer.id, timer.text) for timer in await window.timers()] == [(later, "later")]
        assert not await (await supervisor.window("other")).cancel_timer(later)
        assert [await window.cancel_timer(later) for _ in range(2)] == [True, False]
        assert not await window.pending()


async def test_timers_survive_a_restart_and_fire_once_for_the_time_that_was_missed(
    start_here, fake, days_later
):
    tomorrow = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=1)
    async with start_here() as supervisor:
        window = await supervisor.window("w")
        await window.deliver("once", at=tomorrow)
        await window.deliver("daily", cron="30 9 * * *", zone="Asia/Tokyo")
    days_later(10)
    async with start_here() as supervisor:
        await fake.request(0)
        window = await supervisor.window("w")
        await window.idle()
        assert sorted(entry.text for entry in await deliveries(window)) == ["daily", "once"]
        [timer] = await window.timers()
    assert f"{timer.due:%H:%M}" == "00:30"
    assert 0 < timer.due.timestamp() - time.time() <= DAY


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ({"after": -1}, "0 or more"),
        ({"after": float("nan")}, "0 or more"),
        ({"after": float("inf")}, "too far"),
        ({"at": "tomorrow"}, "datetime"),
        ({"cron": "often"}, "not a cron schedule"),
        ({"cron": "0 0 30 2 *"}, "not a cron schedule"),
        ({"cron": "* * * * *", "zone": "Mars/Olympus"}, "not a time zone"),
        ({"cron": "* * * * *", "after": 1}, "only one"),
    ],
)
async def test_a_bad_time_is_refused_and_uses_up_no_key(start, when, cause):
    async with start() as supervisor:
        window = await supervisor.window("w")
        with pytest.raises(Refused, match=cause):
            await window.deliver("x", key=1, **when)
        await window.deliver("y", key=1, wake=False)
        assert [item.text for item in await window.pending()] == ["y"]


async def test_the_model_sets_lists_and_cancels_only_its_own_reminders(start, fake):
    async def remind(**arguments):
        fake.script(Call("remind", arguments))
        await window.ask("go")
        return fake.requests[-1].lines[-1][1]

    async with start(reminders(zone="Europe/Oslo")) as supervisor, supervisor.watch() as events:
        window = await supervisor.window("w")
        ours = await window.deliver("the application's", after=DAY)
        assert "2099-01-31 09:00:00 CET: tea" in await remind(
            text="tea", at="2099-01-31 09:00", after=0
        )
        assert "application" not in await remind(action="list")
        assert "no reminder" in await remind(action="cancel", id=ours)
        assert "cancelled" in await remind(action="cancel", id=(await window.timers())[-1].id)
        assert "must be like" in await remind(text="tea", at="teatime")
        assert "has passed: it is now" in await remind(text="tea", at="2020-01-31 09:00")
        await remind(text="stretch", after=0.05)
        assert (await until(events, Delivered)).text == "stretch"
        assert [timer.id for timer in await window.timers()] == [ours]


async def test_a_feed_yields_every_ended_turn_until_it_is_acknowledged(start, fake):
    fake.script("asked", Fail(400), "woken")
    async with start() as supervisor:
        a, b = await supervisor.window("a"), await supervisor.window("b")
        await a.ask("hi")
        await (await b.say("hi")).wait()
        feed = supervisor.feed("bot")
        first, second = await anext(feed), await anext(feed)
        await a.deliver("news", after=0.01)
        third = await anext(feed)
        await feed.ack(first)
    assert [(r.window, r.text) for r in (first, second, third)] == [
        ("a", "asked"),
        ("b", ""),
        ("a", "woken"),
    ]
    async with start() as supervisor:
        feed = supervisor.feed("bot")
        assert await anext(feed) == second
        await feed.ack(third.id)
        await feed.ack(first)
        assert await feed.unacknowledged() == []
        assert await supervisor.feed("another").unacknowledged() == [first, second, third]


async def test_deleting_the_latest_window_makes_a_feed_miss_nothing(start):
    async with start() as supervisor:
        feed = supervisor.feed("bot")
        for name in ("gone", "kept"):
            window = await supervisor.window(name)
            await window.ask("hi")
            [reply] = await feed.unacknowledged()
            assert reply.window == name
            await feed.ack(reply)
            await window.delete()


async def test_a_spent_chain_does_not_count_against_the_next_one(start, fake):
    def reply(request):
        last = request.lines[-1][1]
        to = {"go": "b", '[note from "a"]\nping': "a", '[note from "c"]\nping': "b", "fresh": "a"}
        return Call("send_note", {"to": to[last], "text": "ping"}) if last in to else "ok"

    async def results(window):
        return [entry.text[:4] for entry in await window.history() if isinstance(entry, Result)]

    fake.default = reply
    async with start(notes(), chain=2) as supervisor:
        a, b, c = [await supervisor.window(name, circle="c") for name in "abc"]
        await a.ask("go")
        for window in (b, a):  # a's last turn was two notes from the user
            await window.idle()
        await c.ask("fresh")
        await a.idle()
        assert (await results(a))[-1] == "Sent"


async def test_a_delivery_does_not_enter_a_turn_that_will_make_no_request(start, fake):
    @tool
    async def announce() -> None:
        await window.deliver("news")

    fake.script([Call("announce"), Finish(input_tokens=100)])
    async with start(announce, turn_tokens=100) as supervisor:
        window = await supervisor.window("w")
        assert (await window.ask("go")).status == "incomplete"
        await window.idle()
    assert fake.requests[-1].lines[-1] == ("result", "[event]\nnews")


async def test_a_turn_cancelled_before_it_began_leaves_deliveries_to_the_next(start, fake):
    fake.script(Stall(go := trio.Event()))
    async with start(awake=1) as supervisor, trio.open_nursery() as nursery:
        await (await supervisor.window("ahead")).say("hi")
        await fake.request(0)
        window = await supervisor.window("w")
        await window.say("never mind")
        await window.deliver("news")
        nursery.start_soon(window.cancel)
        await trio.testing.wait_all_tasks_blocked()
        await window.info()
        go.set()
        await window.idle()
    assert fake.requests[-1].lines[-1] == ("result", "[event]\nnews")


@pytest.mark.parametrize("verb", ["say", "deliver"])
async def test_a_queue_full_of_what_wakes_nobody_still_takes_the_input_that_empties_it(
    start, fake, verb
):
    fake.script(Stall())
    async with start(waiting=2) as supervisor:
        window = await supervisor.window("w")
        for _ in range(2):
            await window.deliver("chatter", wake=False)
        with pytest.raises(Refused):
            await window.deliver("a timer empties nothing", after=DAY)
        await getattr(window, verb)("Well?")
        await fake.request(0)
        for _ in range(2):
            await window.say("more")
        with pytest.raises(Refused, match=r"Limits\.waiting"):
            await window.say("too much")


async def test_a_schedule_whose_zone_has_gone_spoils_nothing_else(
    start_here, days_later, monkeypatch
):
    async with start_here() as supervisor:
        window = await supervisor.window("w")
        await window.deliver("kept", wake=False)
        await window.deliver("daily", cron="0 9 * * *", zone="Europe/Oslo")
    days_later(2)
    monkeypatch.setattr(zoneinfo, "ZoneInfo", {}.__getitem__)
    async with start_here() as supervisor, supervisor.watch() as events:
        assert "Europe/Oslo" in (await until(events, Notice)).text
        window = await supervisor.window("w")
        await window.idle()
        assert [entry.text for entry in await deliveries(window)] == ["kept", "daily"]
        assert len(await window.timers()) == 1


async def test_a_machine_whose_zone_has_no_name_is_asked_for_one(start, monkeypatch):
    monkeypatch.setattr(tzlocal, "get_localzone", lambda: zoneinfo.ZoneInfo("CET-1CEST"))
    async with start() as supervisor:
        with pytest.raises(Refused, match="give a zone"):
            await (await supervisor.window("w")).deliver("daily", cron="0 9 * * *")


async def test_a_reply_can_be_acknowledged_before_any_feed_has_read_it(start):
    async with start() as supervisor:
        window, feed = await supervisor.window("w"), supervisor.feed("bot")
        replies = [await window.ask(text) for text in "abc"]
        await feed.ack(replies[1])
        assert await feed.unacknowledged() == replies[2:]


async def fire_next(window):
    """A timer that came due by itself could enter the very turn that set it."""
    await window.fire_timer((await window.timers())[0].id)
    await window.idle()


async def test_a_reminder_that_keeps_setting_itself_stops_waking_until_a_user_speaks(start, fake):
    again = Call("remind", {"text": "again", "after": 50})
    fake.script(*[again, "ok"] * 3)
    async with start(reminders(), chain=2) as supervisor, supervisor.watch() as events:
        window = await supervisor.window("w")
        await window.ask("go")
        await fire_next(window)
        await fire_next(window)
        assert "Limits.chain" in (await until(events, Notice)).text
        assert [timer.wake for timer in await window.pending()] == [False]
        assert "will not wake you" in fake.requests[-1].body.decode()
        fake.script(Call("remind", {"text": "tick", "cron": "* * * * * *"}), again)
        await window.ask("go on")
        assert [timer.wake for timer in await window.pending()] == [False, True]
    assert "five fields" in fake.requests[-1].body.decode()


async def test_a_long_reminder_wakes_however_long_the_chain_is(start, fake):
    fake.script(Call("remind", {"text": "soon", "after": 50}), "ok")
    fake.script(Call("remind", {"text": "later", "after": DAY}))
    async with start(reminders(), chain=1) as supervisor:
        window = await supervisor.window("w")
        await window.ask("go")
        await fire_next(window)
        assert [(timer.text, timer.wake) for timer in await window.timers()] == [("later", True)]
