"""Quiet heartbeats cost later turns nothing, and change no request."""

import pytest

from wryme_actors.history.transcript import Transcript
from wryme_actors.store.engine import codec
from wryme_actors.testing import open_shop


async def beat(window, times=1):
    for _ in range(times):
        await window.deliver("beat", heartbeat=True)
        await window.idle()


@pytest.fixture
async def fake():
    def reply(request):
        return "NO_REPLY" if "routine check" in request.lines[-1][1] else "ok"

    async with open_shop(default=reply) as scripted:
        yield scripted


@pytest.fixture
def decoded(monkeypatch):
    bodies, decode = [], codec.decode
    monkeypatch.setattr(codec, "decode", lambda body: bodies.append(body) or decode(body))
    return bodies


@pytest.mark.parametrize("forked", [False, True])
async def test_a_window_that_wakes_reads_none_of_its_quiet_heartbeats(start, decoded, forked):
    async with start() as supervisor:
        window = await supervisor.window("a")
        for _ in range(2):
            await window.ask("hello")
            await beat(window, 25)
        name = (await window.fork("b")).name if forked else "a"
    async with start() as supervisor:
        await supervisor.search("hello")  # The indexer reads each entry once.
        decoded.clear()
        await (await supervisor.window(name)).ask("again")
        assert not any('"beat"' in body for body in decoded)
        assert len(decoded) < 10


async def test_a_window_that_is_awake_keeps_none_of_them(start):
    async with start() as supervisor:
        window = await supervisor.window("a")
        await window.ask("hello")
        await beat(window, 10)
        [actor] = supervisor._keeper.awake.values()
        kinds = [type(entry).__name__ for entry in actor.conversation._transcript.entries]
        assert kinds == ["Message", "Step", "Omission"]


async def test_what_came_between_them_is_sent_the_same_after_a_restart(start, fake):
    async with start() as supervisor:
        window = await supervisor.window("a")
        await window.ask("first")
        await beat(window, 2)
        await window.deliver("news", wake=False)
        await beat(window, 2)
        await window.append("overheard")
        await beat(window, 2)
        await window.rewind(await window.ask("rewound"))
        await beat(window, 2)
        await window.rewind(await window.ask("last"))
    async with start() as supervisor:
        await (await supervisor.window("a")).ask("last")
    awake, restarted = fake.requests[-2:]
    assert awake.body == restarted.body
    said = repr(restarted.lines)
    assert [word for word in ("first", "news", "overheard", "rewound", "beat") if word in said] == [
        *("first", "news", "overheard")
    ]


async def test_a_reader_that_stopped_inside_a_lull_drops_what_it_had_of_it(start):
    """This is a node whose turn another one has finished, and followed with more heartbeats."""
    async with start() as supervisor:
        window = await supervisor.window("a")
        await window.ask("hello")
        await beat(window, 3)
        history = await window.history()
        transcript = Transcript(0, history[:3])
        transcript.take_in(await supervisor._reader.to_send(window._win, 3, len(history)))
    assert transcript.positions == Transcript(0, history).positions == [0, 1, len(history) - 1]
