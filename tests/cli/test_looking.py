"""The commands that say what happened in a store, and what it cost."""

import json
import sys

import pytest

from tests.fixtures import until
from wryme_actors import ApprovalNeeded, ConfigError, File, Limits, Summary, load_config, tool
from wryme_actors.config.roster import Roster, checked
from wryme_actors.testing import Call, Fail, Finish
from wryme_actors.tools import delegates

PRICE = {"input": 2, "output": 10}
SPENT = ["ok", Finish(input_tokens=100, output_tokens=5)]


@tool(needs_approval=True)
def launch() -> str:
    """Launch it."""
    return "launched"


@pytest.fixture
def rows(quick, store):
    async def printed(*arguments):
        ran = await quick(*arguments, "--store", store)
        assert (ran.status, ran.err) == (0, "")
        assert not {"\x1b", "\x9b"} & set(ran.out)
        return [" ".join(row.split()) for row in ran.out.splitlines()]

    return printed


def in_order(parts, rows):
    remaining = iter(rows)
    return [part for part in parts if not any(part in row for row in remaining)] == []


async def test_a_trace_draws_attempts_calls_and_delegates_in_their_order(rows, start, fake):
    fake.script(SPENT, Fail(503, "busy\x1b[2J"), Call("launch"), Call("delegate", {"task": "t"}))
    fake.script("found", Fail(401, "who?"))
    async with start(launch, delegates(), price=PRICE) as supervisor:
        window = await supervisor.window("main")
        await window.ask("hello")
        await supervisor.window("main", prompt="Be brief.")
        async with window.watch() as events:
            turn = await window.say("go")
            call = await until(events, ApprovalNeeded)
        assert in_order(["not ended", "#1 request", "undecided: call launch"], await rows("trace"))
        await window.approve(call.call_id)
        await turn.wait()
    assert in_order(
        [
            *("turn 2, begun", "#0 request: HTTP 503", "cache missed: prompt", "busy␛[2J"),
            *("#1 request: HTTP 200", "call launch: ok", "for a decision", "#2 request"),
            *("call delegate: ok", "delegate main/", "#0 request", "#3 request: HTTP 401"),
            *("in all:", "who?"),
        ],
        await rows("trace", "main"),
    )
    assert (await rows("trace", "main", 1))[-1] == "in all: 100 in, 5 out, cost 0.00025"
    [whole] = await rows("trace", "--json")
    assert [one["status"] for one in json.loads(whole)["attempts"]] == [503, 200, 200, 401]


async def test_a_trace_names_compactions_and_probes(rows, start, fake):
    async with start(context=600) as supervisor:
        window = await supervisor.window("main")
        while not any(isinstance(entry, Summary) for entry in await window.history()):
            await window.ask("word " * 150)
        assert in_order(["compaction: HTTP 200", "cache missed: compaction"], await rows("trace"))
        fake.script(Fail(400), Fail(400))
        await (await window.say("go")).wait()
        assert in_order(["request: HTTP 400", "probe: HTTP"], await rows("trace"))


async def test_a_request_is_exact_in_a_pipe_and_harmless_in_a_terminal(
    wryme, rows, start, fake, store, monkeypatch
):
    fake.script(Fail(503))
    async with start() as supervisor:
        await (await supervisor.window("main")).ask("é \x9b2J")
    ran = await wryme("trace", "main", 1, "--request", 0, "--store", store)
    assert ran.out.encode() == fake.requests[0].body
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "é \ufffd2J" in (await rows("trace", "--request"))[0]


async def test_history_shows_errors_senders_files_and_edits(rows, start, fake):
    fake.script("alpha", Fail(401, "who?\nare you"), Fail(401, "still"), "bravo")
    async with start() as supervisor:
        window = await supervisor.window("main")
        await window.ask("secret")
        sheet = File.from_bytes(b"a,b", "text/csv", "q.csv")
        await (await window.say("look", sender="ann", files=[sheet])).wait()
        await (await window.retry()).wait()
        await window.rewind(2)
        await window.answer("by a person")
        await window.erase(0)
    assert in_order(
        [
            *("[erased] user:", "assistant: alpha", "[rewound] user ann: look [file q.csv]"),
            *("turn 2 failed:", "turn 3 failed:", "note: Rewound to before turn 2."),
            *("assistant (supplied): by a person", "position 0 was erased"),
        ],
        await rows("history"),
    )
    assert len(await rows("history", "--last", 2)) == 2


async def test_history_shows_what_a_turn_went_without(rows, start):
    async with start(shop={"quirks": ["no-temperature"]}, boldness=2) as supervisor:
        reply = await (await supervisor.window("main")).ask("hello")
    assert (await rows("history"))[-1].endswith(f"warning in turn 1: {reply.warnings[0]}")


async def test_usage_shows_money_by_any_group_and_never_calls_the_unknown_zero(rows, start, fake):
    fake.script(*[SPENT] * 4)
    async with start(price=PRICE) as supervisor:
        for name in ("acme/1", "acme/2", "zeta:1"):
            await (await supervisor.window(name)).ask("hello")
    assert await rows("usage", "--by", "prefix, model", "--prefix", "a") == [
        "PREFIX MODEL INPUT OUTPUT CACHED REASONING COST",
        "acme/ scripted 200 10 0 0 0.0005",
        "total 200 10 0 0 0.0005",
    ]
    async with start() as supervisor:
        await (await supervisor.window("free")).ask("hello")
    assert (await rows("usage", "--by", "prefix", "--separator", ":"))[3:] == [
        "zeta: 100 5 0 0 0.00025",
        "free 100 5 0 0 unknown",
        "total 400 20 0 0 unknown",
    ]
    assert (await rows("usage", "--since", "2999-01-01"))[1:] == ["total 0 0 0 0"]


async def test_windows_that_failed_lately_are_listed_even_if_they_have_recovered(
    rows, start, fake, days_later
):
    async with start() as supervisor:
        for name in ("old", "mended", "failing"):
            fake.script(Fail(401, f"no {name}"))
            await (await (await supervisor.window(name)).say("hello")).wait()
            if name == "old":
                days_later(2)
        for name in ("fine", "mended", "old"):
            await (await supervisor.window(name)).ask("again")
    _, mended, failing = await rows("windows", "--failed")
    assert in_order(["mended", "1", "recovered"], mended.split())
    assert in_order(["failing", "1", "failing", "no"], failing.split())
    assert len(await rows("windows", "--failed", 72)) == 4


@pytest.mark.parametrize(
    "price", ["price = { input = 2, output = '10' }", "[station.price]\ninput = 2.0\noutput = 10"]
)
def test_a_price_in_the_file_is_enough_for_a_cap_on_money(tmp_path, price):
    def roster(more):
        (tmp_path / "stations.toml").write_text(f'[[station]]\nname = "a"\n{more}\n')
        config = load_config(tmp_path)
        return checked(Roster(config.shops, config.stations), Limits(day_cost=1))

    assert roster(price).station("a").price == PRICE
    with pytest.raises(ConfigError, match="needs a price"):
        roster("")
