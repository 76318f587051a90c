"""The scripted shop, opened from asyncio."""

import asyncio
import contextlib
import threading

import pytest

from wryme_actors import Station, portal
from wryme_actors.testing import Stall, open_shop


@contextlib.asynccontextmanager
async def window_on(fake):
    stations = [Station(name="main", model="scripted")]
    async with portal.open_supervisor(
        store=":memory:", shops=[fake.shop()], stations=stations
    ) as s:
        yield await s.window("w")


def test_a_script_plays_and_its_callables_run_on_the_tests_loop():
    async def main():
        loop = asyncio.get_running_loop()

        async def echo(request):
            assert asyncio.get_running_loop() is loop
            return request.lines[-1][1]

        async with open_shop("one", echo) as fake, window_on(fake) as window:
            fake.default = lambda request: [echo, "!"]
            texts = [(await window.ask(text)).text for text in ("a", "two", "three")]
        assert texts == ["one", "two", "three!"] and len(fake.requests) == 3

    asyncio.run(main())


def test_a_test_can_wait_for_a_request_release_a_stall_and_see_a_hang_up():
    async def main():
        go, never = asyncio.Event(), asyncio.Event()
        async with open_shop() as fake, window_on(fake) as window:
            fake.script([Stall(go), "late"], Stall(never))
            turn = await window.say("first")
            assert not (await fake.request(0)).closed.is_set()
            go.set()
            assert (await turn.wait()).text == "late"
            await window.say("second")
            closed = asyncio.ensure_future((await fake.request(1)).closed.wait())
            await window.cancel()
            await closed

    asyncio.run(main())


def test_an_exception_in_a_reply_comes_out_of_the_block_and_no_thread_is_left():
    def wrong(request):
        raise LookupError("a bug in the script")

    async def main():
        async with open_shop(wrong) as fake, window_on(fake) as window:
            await window.say("hello")
            await (await fake.request(0)).closed.wait()

    before = set(threading.enumerate())
    with pytest.raises(LookupError, match="a bug"):
        asyncio.run(main())
    assert not [one for one in set(threading.enumerate()) - before if "portal" in one.name]
