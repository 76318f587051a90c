import concurrent.futures
import itertools
import threading

import pytest
import trio

from wryme_actors import ConfigError, Page, Refused, Result, Stopped, Text, TurnEnded, Window
from wryme_actors.testing import Call


def results(window):
    return [entry.text for entry in window.history() if isinstance(entry, Result)]


def test_plain_code_has_the_whole_api_without_await(start, fake):
    fake.script("Hello there.")
    with start() as supervisor:
        window = supervisor.window("alice")
        with window.watch() as events:
            turn = window.say("Hi")
            seen = list(itertools.takewhile(lambda e: not isinstance(e, TurnEnded), events))
        assert "".join(e.text for e in seen if isinstance(e, Text)) == "Hello there."
        feed = supervisor.feed("out")
        assert next(feed) == turn.wait()
        feed.ack(turn.wait())
        assert feed.unacknowledged() == []
        window.book.write(Page(topic="Cats"))
        assert window.book.read("cats").topic == "Cats"
        with pytest.raises(Refused):
            window.say("")
    assert list(events) == []
    for call in (window.idle, feed.__next__, supervisor.watch):
        with pytest.raises(Stopped):
            call()


def test_a_failed_start_and_the_blocks_exception_come_out_as_themselves(start):
    with pytest.raises(ConfigError, match="not a tool"), start("shell"):
        pass
    with pytest.raises(ZeroDivisionError), start():
        raise ZeroDivisionError


def test_many_threads_share_a_supervisor(start, fake):
    fake.default = lambda request: request.lines[-1][1].upper()
    names = [f"user {number}" for number in range(32)]
    with start() as supervisor, concurrent.futures.ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda name: supervisor.window(name).ask(name).text, names)
        assert list(replies) == [name.upper() for name in names]


def test_a_plain_tool_may_call_back_and_an_async_one_is_told_why_it_may_not(start, fake):
    def plain() -> str:
        return supervisor.window("other").name

    async def in_trio() -> str:
        await trio.lowlevel.checkpoint()
        return supervisor.window("other").name

    fake.script(Call("plain"), Call("in_trio"))
    with start(plain, in_trio) as supervisor:
        window = supervisor.window("w")
        window.ask("Go")
        allowed, refused = results(window)
    assert allowed == "other" and "make the tool a plain function" in refused


def test_ctrl_c_cancels_the_call_and_leaves_the_supervisor_running(start, monkeypatch):
    began, ended = threading.Event(), threading.Event()

    async def idle(self):
        try:
            began.set()
            await trio.sleep_forever()
        finally:
            ended.set()

    def interrupted(future):
        began.wait()
        raise KeyboardInterrupt

    with start() as supervisor:
        window = supervisor.window("w")
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Window, "idle", idle)
            patch.setattr(concurrent.futures.Future, "result", interrupted)
            window.idle()
        assert ended.wait(60)
        assert window.ask("Hi").text == "ok"
