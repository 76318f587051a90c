"""Streams are read less often under load. Time here is the mock clock's, so it is exact."""

import contextlib
import itertools
import json

import pytest
import trio
import trio.testing

from tests.wire.helpers import CHAT, request
from wryme_actors import Limits, Shop, Station, open_supervisor
from wryme_actors.actors.stream import Deltas, Finished, start_stream
from wryme_actors.config.secrets import Secrets
from wryme_actors.history.transcript import Transcript
from wryme_actors.testing import Pause, Say, open_shop
from wryme_actors.transport import pacing
from wryme_actors.transport.connections import ShopConnections
from wryme_actors.transport.pacing import Pacer
from wryme_actors.wire.renderer import Renderer

GAP = 0.02


@contextlib.contextmanager
def open_streams(count):
    pacer = Pacer.of_this_loop()
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(pacer)
        yield pacer


def pauses(pacer):
    return pacer.pause(0.5, watched=False), pacer.pause(0.5, watched=True)


async def test_unwatched_streams_are_slowed_first_and_none_past_the_limit():
    with open_streams(1_000) as pacer:
        seen = [pauses(pacer)]
        for _ in range(100):
            pacer.note(0.01, waited=0)
            seen.append(pauses(pacer))
    assert (seen[0], seen[-1]) == ((0, 0), (0.5, 0.5))
    assert seen == sorted(seen)
    assert any(unwatched and not watched for unwatched, watched in seen)
    assert all(unwatched == 0.5 for unwatched, watched in seen if watched)


async def test_the_pauses_end_when_the_loop_is_quiet_again_or_the_streams_are_few():
    with open_streams(1_000) as pacer:
        pacer.note(60, waited=0)
        pacer.note(1, waited=0.9)
        assert pauses(pacer) == (0, 0)
        pacer.note(60, waited=0)
    with open_streams(1):
        assert pauses(pacer) == (0, 0)


async def test_the_pacer_sees_whether_the_loop_works_or_waits(monkeypatch):
    monkeypatch.setattr(pacing, "_GAIN", 1_000)
    with open_streams(100) as pacer:
        while not pacer.pressure:
            await trio.lowlevel.checkpoint()
        while pacer.pressure:  # noqa: ASYNC110
            await trio.sleep(0.05)
        assert pauses(pacer) == (0, 0)


def delta(text, finish=None):
    chunk = {"choices": [{"delta": {"content": text}, "finish_reason": finish}]}
    return b"data: %s\n\n" % json.dumps(chunk).encode()


async def delays(pressure, *, watched=True, opening=(), padding=b"", most=1_000, **limits):
    """How late each of 200 deltas reaches the turn. One read takes up to `most` of them."""
    events = [*opening, *(padding + delta(f"{n} ") for n in range(200))]
    events[-1] += delta("", "stop") + b"data: [DONE]\n\n"
    due = [trio.current_time() + GAP * n for n in range(len(events))]

    async def socket():
        read = 0
        while read < len(events):
            await trio.sleep_until(due[read])
            come = min(read + most, sum(at <= trio.current_time() for at in due))
            yield b"".join(events[read:come])
            read = come

    limits, late = Limits(**limits), []
    shop = ShopConnections(Shop(name="raw", url="http://127.0.0.1/v1"), limits, 1, Secrets())
    shop.client.send = lambda *_, **__: contextlib.aclosing(socket())
    rendered = Renderer().render(Transcript(0, []), request(CHAT))
    with open_streams(1_000) as pacer:
        pacer.pressure, pacer.note = pressure, lambda seconds, waited: None
        async with trio.open_nursery() as nursery:
            messages = start_stream(nursery, shop, rendered, limits, Secrets(), lambda: watched)
            while isinstance(message := await messages.receive(), Deltas):
                for number in message.pieces[0][1].split():
                    assert int(number) == len(late)
                    late.append(round(trio.current_time() - due[len(opening) + len(late)], 6))
    assert isinstance(message, Finished)
    assert len(late) == 200
    return late


@pytest.mark.parametrize(
    "case",
    [
        pytest.param({"pressure": 0, "watched": False}, id="a quiet loop"),
        pytest.param({"pressure": 1}, id="a watched stream, while slowing the others is enough"),
        pytest.param({"pressure": 2, "read_delay": 0}, id="no read_delay"),
        pytest.param({"pressure": 2, "padding": b":" * 20_000 + b"\n", "most": 1}, id="big reads"),
    ],
)
async def test_no_delta_is_held_back(case, autojump_clock):
    assert not any(await delays(**case))


@pytest.mark.parametrize(("pressure", "watched"), [(1, False), (2, True)])
@pytest.mark.parametrize("limit", [0.1, 0.5])
async def test_under_load_deltas_come_in_batches_within_the_limit(
    pressure, watched, limit, autojump_clock
):
    late = await delays(pressure, watched=watched, read_delay=limit)
    assert limit / 2 < max(late) <= limit
    assert sum(after >= before for before, after in itertools.pairwise(late)) < 60


async def test_the_first_delta_is_never_held_back_and_early_ones_only_a_little(autojump_clock):
    late = await delays(2, opening=[delta("")] * 5 + [b": ping\n\n"] * 50)
    assert late[0] == 0
    assert all(seconds <= GAP * number / 2 for number, seconds in enumerate(late))


async def test_a_pause_is_not_taken_for_the_shops_silence(autojump_clock):
    assert max(await delays(2, byte_silence=0.1, event_silence=0.1)) > 0.1


async def test_a_stream_knows_whether_its_window_is_watched():
    def pause(longest, *, watched):
        seen.append(watched)
        return 0

    async def was_watched():
        seen.clear()
        await alice.ask("hello")
        return set(seen)

    async with (
        open_shop(default=[Say("one"), Pause(0.01), Say("two")]) as shop,
        open_supervisor(
            store=":memory:",
            shops=[Shop(name="shop", url=shop.url)],
            stations=[Station(name="main", model="any")],
        ) as supervisor,
    ):
        seen, pacer = [], Pacer.of_this_loop()
        pacer.pressure, pacer.pause = 1, pause
        alice, bob = await supervisor.window("alice"), await supervisor.window("bob")
        for watcher, expected in [(alice, True), (supervisor, True), (bob, False)]:
            async with watcher.watch():
                assert await was_watched() == {expected}


@pytest.mark.parametrize("cancelled", [None, 0, 1])
async def test_streams_that_share_a_pause_all_wake_whichever_is_cancelled(
    cancelled, autojump_clock
):
    async def sleeper(number):
        with trio.move_on_at(1 if number == cancelled else 9):
            await Pacer.of_this_loop().sleep_until(2)
        woke.append(trio.current_time())

    woke = []
    async with trio.open_nursery() as nursery:
        for number in range(3):
            nursery.start_soon(sleeper, number)
            await trio.testing.wait_all_tasks_blocked()
    assert woke == {None: [2, 2, 2], 0: [1, 1, 1], 1: [1, 2, 2]}[cancelled]
