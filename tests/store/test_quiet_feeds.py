"""A feed whose prefix is quiet does not read others' turns again and again."""

from wryme_actors.store.history import feed
from wryme_actors.store.prefixes import Confined


async def test_a_quiet_feed_reads_on_from_where_it_last_looked(start, monkeypatch):
    starts, read = [], feed.read
    monkeypatch.setattr(feed, "read", lambda *given: starts.append(given[2]) or read(*given))
    async with start() as supervisor:
        busy, replies = await supervisor.window("busy"), supervisor.feed("bot", prefix="quiet/")
        for _ in range(3):
            await busy.answer("hi")
            assert await replies.unacknowledged() == []
        assert starts == [0, 1, 2]
        reply = await (await supervisor.window("quiet/a")).answer("hi")
        await busy.answer("hi")
        for _ in range(2):
            assert await replies.unacknowledged() == [reply]
        assert await anext(replies) == reply


async def test_a_new_handle_on_a_quiet_feed_goes_on_from_there_and_misses_nothing(
    start, monkeypatch
):
    monkeypatch.setattr("wryme_actors.handles.feed._LONGEST_QUIET", 2)

    async def others_talk():
        for _ in range(4):
            await other.ask("hi")

    async def stored_place():
        return await supervisor._reader.read(feed.acknowledged, "f\0quiet/")

    async with start() as supervisor:
        other, own = await supervisor.window("other"), await supervisor.window("quiet/a")
        await others_talk()
        assert await supervisor.feed("f", prefix="quiet/").unacknowledged() == []
        assert await stored_place() == 4

        reply = await own.ask("hi")
        await others_talk()
        for _ in range(2):  # Reading past a reply does not acknowledge it.
            assert await supervisor.feed("f", prefix="quiet/").unacknowledged() == [reply]
        assert await stored_place() == 4


async def test_a_reply_that_is_out_of_reach_for_a_while_is_not_skipped(start, monkeypatch):
    monkeypatch.setattr("wryme_actors.handles.feed._LONGEST_QUIET", 2)
    async with start() as supervisor:
        reply = await (await supervisor.window("t/a", circle="staff")).answer("hi")
        for _ in range(4):
            await (await supervisor.window("other")).answer("hi")
        assert await supervisor.feed("f", prefix=Confined("t/", 2)).unacknowledged() == []
        await supervisor.window("t/a", circle="t/c")
        assert await supervisor.feed("f", prefix=Confined("t/", 2)).unacknowledged() == [reply]
