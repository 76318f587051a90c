"""The event stream, and resuming it."""

import contextlib
import json

import pytest
import trio

from tests.fixtures import until
from wryme_actors import Notice, Stored, TurnEnded, WatcherLagged, Window
from wryme_actors.daemon.routing import streams, visit
from wryme_actors.testing import Say


class Reader:
    """Keeps the last id and the stored positions, as an SSE client does across connections."""

    def __init__(self, last=None):
        self.last, self.positions = last, []

    @contextlib.asynccontextmanager
    async def connected(self, daemon):
        headers = {} if self.last is None else {"Last-Event-ID": str(self.last)}
        async with (
            daemon.http.stream("GET", "/events?window=a", headers=headers) as answer,
            contextlib.aclosing(answer.aiter_lines()) as self.lines,
        ):
            assert answer.headers["content-type"] == "text/event-stream"
            await self.block()
            yield

    async def block(self):
        fields = {}
        while line := await anext(self.lines):
            fields.update([line.partition(": ")[::2]])
        self.last = fields.get("id", self.last)
        if fields.get("event") == "Stored":
            self.positions.append(json.loads(fields["data"])["position"])
        return fields

    async def through(self, position):
        while position not in self.positions:
            await self.block()


async def test_a_stream_resumes_across_a_restart_even_if_it_had_no_event(daemon):
    reader = Reader()
    async with daemon() as d:
        window = await d.local.window("a")
        await window.ask("before")
        async with reader.connected(d):
            pass
        await window.ask("missed")
    async with daemon() as d, reader.connected(d):
        await (await d.local.window("a")).ask("live")
        await reader.through(5)
    assert reader.positions == [2, 3, 4, 5]


async def test_a_reader_that_keeps_reconnecting_gets_each_entry_once(daemon, monkeypatch):
    async def talk():
        for _ in range(20):
            await window.ask("hi")

    monkeypatch.setattr(streams, "_PAGE", 2)
    reader = Reader(last=-1)
    async with daemon() as d, trio.open_nursery() as nursery:
        window = await d.local.window("a")
        nursery.start_soon(talk)
        for position in range(0, 40, 3):
            async with reader.connected(d):
                await reader.through(position)
    assert reader.positions == list(range(40))


async def test_an_entry_stored_while_a_stream_opens_comes_once(daemon, monkeypatch):
    async def late_info(self):
        await self.ask("in between")
        return await info(self)

    info, reader = Window.info, Reader(last=-1)
    monkeypatch.setattr(Window, "info", late_info)
    async with daemon() as d:
        window = await d.local.window("a")
        async with reader.connected(d):
            await window.ask("live")
            await reader.through(3)
    assert reader.positions == [0, 1, 2, 3]


async def test_an_entry_whose_event_was_lost_comes_from_the_history(daemon, monkeypatch):
    reader = Reader()
    async with daemon() as d:
        window, watchers = await d.local.window("a"), d.local._runtime.watchers
        async with reader.connected(d):
            with monkeypatch.context() as patch:
                patch.setattr(watchers, "publish", lambda win, event: None)
                await window.ask("unannounced")
            await window.ask("announced")
            await reader.through(3)
    assert reader.positions == [0, 1, 2, 3]


async def test_a_reader_that_lags_is_told_and_resumes_with_nothing_lost(daemon):
    reader = Reader()
    async with daemon(watcher_events=50) as d:
        window, far = await d.local.window("a"), await d.remote.window("a")
        async with reader.connected(d), far.watch() as events:
            for _ in range(100):
                d.local._runtime.watchers.publish(window._win, Notice("a", 0, "flood"))
            await window.ask("hi")
            while (block := await reader.block())["event"] != "Problem":
                pass
            assert json.loads(block["data"])["error"] == "WatcherLagged"
            with pytest.raises(WatcherLagged):
                await until(events, Stored)
        async with reader.connected(d):
            await reader.through(1)
    assert reader.positions == [0, 1]


async def test_a_place_that_does_not_exist_is_refused(daemon):
    async with daemon() as d:
        await d.local.window("a")
        for query, last, cause in [
            ("window=a", "0", "no entry 0"),
            ("window=a", "soon", "Last-Event-ID"),
            ("", "0", "use a feed"),
        ]:
            answer = await d.http.get(f"/events?{query}", headers={"Last-Event-ID": last})
            assert answer.status_code == 400
            assert cause in answer.json()["message"]
        assert (await d.http.get("/events?window=b")).status_code == 404


async def test_a_quiet_stream_has_a_heartbeat_and_ends_with_its_reader(daemon, monkeypatch):
    monkeypatch.setattr(visit, "_HEARTBEAT", 0.01)
    reader = Reader()
    async with daemon() as d:
        await d.local.window("a")
        async with reader.connected(d):
            assert await anext(reader.lines) == ":"
            monkeypatch.undo()
            assert d.local.statistics().watchers == 1
        while d.local.statistics().watchers:
            await trio.testing.wait_all_tasks_blocked()


async def test_a_models_text_cannot_forge_an_event(daemon, fake):
    text = "a\n\nevent: TurnEnded\r\nid: 99\ndata: {}\u2028\x85b"
    fake.script(Say(text, pieces=1))
    async with daemon() as d:
        window = await d.remote.window("a")
        async with window.watch() as events:
            await window.say("hi")
            assert (await until(events, TurnEnded)).reply.text == text
