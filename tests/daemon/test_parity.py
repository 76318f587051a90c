"""The same scenarios, run on the local handles and on the daemon's client."""

import contextlib
import inspect

import attrs
import pytest
import trio

from wryme_actors import Page, Refused, StoreError, TurnError, api
from wryme_actors.daemon import routes
from wryme_actors.testing import Call, Fail
from wryme_actors.tools import book


@attrs.frozen
class City:
    name: str
    people: int


@pytest.fixture(params=["local", "remote"])
def handles(request, daemon):
    @contextlib.asynccontextmanager
    async def opened(*tools, **settings):
        async with daemon(*tools, **settings) as d:
            yield getattr(d, request.param)

    return opened


async def test_each_handle_has_the_protocols_arguments_and_defaults(handles):
    def takes(method):
        found = inspect.signature(method).parameters.values()
        return [(one.name, one.kind, one.default) for one in found]

    async with handles() as supervisor:
        window = await supervisor.window("a")
        for protocol, handle in [
            (api.Supervisor, supervisor),
            (api.Window, window),
            (api.Turn, window.turn(1)),
            (api.Feed, supervisor.feed("f")),
            (api.Book, window.book),
        ]:
            for name, method in inspect.getmembers(protocol, inspect.isfunction):
                if not name.startswith("_") and name != "ask":  # that one has only overloads
                    assert takes(getattr(type(handle), name)) == takes(method), name


async def test_an_answer_that_does_not_fit_is_asked_for_again_within_the_limit(handles, fake):
    fake.script("no idea", '{"name": "Oslo", "people": 7}', "no", "never")
    async with handles(corrections=1) as supervisor:
        assert supervisor.limits.corrections == 1
        window = await supervisor.window("a")
        assert await window.ask("A city?", into=City, key="k") == City("Oslo", 7)
        with pytest.raises(TurnError, match="does not fit"):
            await window.ask("Another?", into=City)
    assert len(fake.requests) == 4


async def test_a_message_keeps_its_schema(handles):
    schema = {"type": "object", "properties": {"a": {"enum": [1, None]}}}
    async with handles() as supervisor:
        window = await supervisor.window("a")
        await (await window.say("hi", schema=schema)).wait()
        assert (await window.history())[0].schema == schema
        for wrong in ([], {"a": {1}}, {"a": float("nan")}, {(1,): 1}):
            with pytest.raises(Refused):
                await window.say("hi", schema=wrong)


async def test_the_book_can_be_written_read_and_searched(handles, fake):
    lists = {name: (name,) for name in ("tags", "people", "facts", "plans", "open")}
    fake.script(Call("book", {"action": "deem", "topic": "Tea"}))
    async with handles(tools := book()) as supervisor:
        window = await supervisor.window("a", tools=[tools])
        await window.book.write(page := Page("Tea", **lists))
        await window.book.write(Page("a/b?"))
        stored = await window.book.read("TEA")
        assert stored.inked.tzinfo
        assert attrs.evolve(stored, inked=None) == page
        assert [one.topic for one in await window.book.pages()] == ["a/b?", "Tea"]
        assert await window.book.find("facts") == [stored]
        assert await window.book.find("facts", limit=0) == []
        await window.ask("I like oolong.")
        assert "user: I like oolong." in await window.book.thread("tea")
        assert [await window.book.delete("tea"), await window.book.delete("tea")] == [True, False]
        assert await window.book.read("tea") is None
        with pytest.raises(Refused, match="of type Page"):
            await window.book.write("tea")


async def test_a_feed_goes_on_past_what_is_not_acknowledged(handles, monkeypatch):
    monkeypatch.setattr(routes, "PAGE", 7)
    async with handles() as supervisor:
        window, feed = await supervisor.window("a"), supervisor.feed("bot")
        with trio.move_on_after(0.01):  # which must not harm the feed
            await anext(feed)
        replies = [await window.ask("hi") for _ in range(40)]
        assert [await anext(feed) for _ in replies] == replies
        assert await feed.unacknowledged(5000) == replies
        await feed.ack(replies[9])
        await feed.ack(replies[3].id)
        assert await feed.unacknowledged(20) == replies[10:30]
        assert await anext(supervisor.feed("bot")) == replies[10]
        async with trio.open_nursery() as nursery:
            nursery.start_soon(window.say, "later")
            assert (await anext(feed)).turn == 41


async def test_a_feed_keeps_its_place_when_the_last_reply_is_deleted(handles):
    async with handles() as supervisor:
        kept, gone = await supervisor.window("kept"), await supervisor.window("gone")
        feed = supervisor.feed("bot")
        replies = [await kept.ask("hi"), await gone.ask("hi")]
        assert [await anext(feed), await anext(feed)] == replies
        await gone.delete()
        assert await kept.ask("again") == await anext(feed)


async def test_an_ack_waits_until_the_disk_has_room(handles, monkeypatch):
    def full_once(*arguments):
        monkeypatch.undo()
        raise StoreError("full")

    async with handles() as supervisor:
        reply, feed = await (await supervisor.window("a")).ask("hi"), supervisor.feed("bot")
        monkeypatch.setattr("wryme_actors.store.feed.acknowledge", full_once)
        monkeypatch.setattr(routes.feeds, "_ACK_TIMEOUT", 0.01)
        await feed.ack(reply)
        assert await feed.unacknowledged() == []


async def test_what_is_withheld_is_in_the_reply_and_can_be_restored(handles, fake):
    fake.default = lambda request: Fail(400) if b"POISON" in request.body else "ok"
    async with handles() as supervisor:
        window = await supervisor.window("a")
        await window.deliver("POISON", wake=False)
        reply, [one] = await window.ask("hi"), await window.withheld()
        assert reply.warnings == (one.text,) == ((await window.history())[one.id].text,)
        assert (await window.restore(one.id), await window.withheld()) == (True, [])
