"""Images are stored once, apart from the entries, and a request holds only so many bytes."""

import itertools

from tests.fixtures import query, unmarked, until
from wryme_actors import Image, Message, Notice, Stored, TurnEnded
from wryme_actors.testing import Stall


def picture(mark, size=100):
    return Image("data:image/png;base64," + mark * size)


def marks(request):
    return "".join(mark for mark in "ABCDEFGHIJ" if mark.encode() * 50 in request.body)


async def test_an_image_is_stored_once_and_freed_with_its_last_user(start, store):
    async with start() as supervisor:
        one, two = await supervisor.window("one"), await supervisor.window("two")
        for window in (one, one, two):
            await window.ask("look", images=[picture("A")])
        assert len(query(store, "SELECT * FROM blobs")) == 1
        assert "AAAA" not in repr(query(store, "SELECT * FROM entries"))
        await one.delete()
        assert (await two.history())[0].images == (picture("A"),)
        await two.delete()
        assert query(store, "SELECT * FROM blobs") == []


async def test_a_watcher_sees_the_image_as_the_history_has_it(start):
    async with start() as supervisor, supervisor.watch() as events:
        window = await supervisor.window("w")
        await window.ask("look", images=[picture("A"), Image("https://example.com/b.png")])
        stored = await until(events, Stored)
        assert stored.entry == (await window.history())[0]
        assert stored.entry.images[0] == picture("A")


async def test_a_watcher_of_all_windows_goes_on_past_an_image_that_was_deleted(start):
    async with start() as supervisor, supervisor.watch() as events:
        window = await supervisor.window("w")
        await window.ask("look", images=[picture("A")])
        await window.delete()
        await until(events, TurnEnded)


async def test_queued_images_stay_out_of_the_queue_and_count_toward_the_intake(start, fake, store):
    fake.script(Stall())
    async with start(intake_bytes=2_500) as supervisor:
        window = await supervisor.window("w")
        await window.say("first")
        await fake.request(0)
        turns = [await window.say("look", images=[picture(mark, 1_000)]) for mark in "ABCD"]
        assert "AAAA" not in repr(query(store, "SELECT * FROM items"))
        await window.cancel()
        await turns[-1].wait()
    assert [marks(request) for request in fake.requests[1:]] == ["AB", "ABCD"]


async def test_past_the_byte_limit_the_oldest_images_give_way_in_large_steps(start, fake, kind):
    settings = {"shop": {"protocol": kind["protocol"]}, "request_bytes": 4_500}
    async with start(**settings) as supervisor, supervisor.watch() as events:
        window = await supervisor.window("w")
        for mark in "ABCDEFG":
            await window.ask("look", images=[picture(mark, 1_000)])
        assert "Limits.request_bytes" in (await until(events, Notice)).text
    async with start(**settings) as supervisor:
        window = await supervisor.window("w")
        await window.ask("and now?")
        kept = [entry for entry in await window.history() if isinstance(entry, Message)]
    sent = [marks(request) for request in fake.requests]
    assert sent == ["A", "AB", "ABC", "ABCD", "DE", "DEF", "DEFG", "DEFG"]
    pairs = itertools.pairwise(unmarked(request.body) for request in fake.requests)
    assert sum(not later.startswith(earlier[:-2]) for earlier, later in pairs) == 1
    assert kept[0].images == (picture("A", 1_000),)


async def test_an_image_over_the_byte_limit_is_still_sent_in_its_own_turn(start, fake):
    async with start(request_bytes=500) as supervisor:
        window = await supervisor.window("w")
        await window.ask("look", images=[picture("A", 1_000)])
        await window.ask("thanks")
    assert [marks(request) for request in fake.requests] == ["A", ""]


async def test_text_past_the_byte_limit_is_compacted(start, fake):
    async with start(request_bytes=5_000) as supervisor:
        window = await supervisor.window("w")
        for _ in range(12):
            await window.ask("blah " * 200)
    assert max(len(request.body) for request in fake.requests) < 7_000


async def test_a_watcher_that_is_behind_still_hears_of_a_message_whose_image_is_gone(start):
    async with start() as supervisor, supervisor.watch() as events:
        window = await supervisor.window("w")
        await window.ask("Look.", images=[Image.from_bytes(b"x", "image/png")])
        await window.delete()
        assert (await until(events, Stored)).entry.text == "Look.\n[an image that cannot be shown]"
