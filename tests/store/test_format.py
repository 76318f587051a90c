"""Every release opens the stores of those before it, whole. So a sample is never changed."""

import contextlib
import datetime
import sqlite3
import time
from pathlib import Path

import pytest

from tests.fixtures import starter
from wryme_actors import Delivery, Image, Message, Nudge, Page, Result, Step, Summary, Usage, tool
from wryme_actors.history.entries import Call, Hosted, Origin, Thought, Words
from wryme_actors.tools import book

THEN = 1_800_000_000.0
STAMP = {"turn": 2, "at": THEN}
ORIGIN = Origin("scripted", "scripted", "responses")
SEARCH = {
    "type": "web_search_call",
    "id": "ws_1",
    "status": "failed",
    "action": {"type": "search", "query": "tea"},
}
PARTS = (
    Thought("brain", "heart", {"id": "rs_1", "summary": [], "encrypted_content": "sealed"}),
    Hosted("hosted001", "web_search", "{}", "none", False, (SEARCH,)),
    Words("Looking.", {"phase": "commentary"}),
    Call("call00001", "look", '{"cut', False, "call_1", {"extra_content": {"n": 1}}),
)


@tool(needs_approval=True)
async def pay(amount: int) -> str:
    return f"paid {amount}"


@pytest.fixture
async def supervisor(fake, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: THEN)
    with contextlib.closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(Path(__file__).with_name("format_1.sql").read_text("utf-8"))
    async with starter(fake, tmp_path / "old.db")(book(), pay) as opened:
        yield opened


async def test_every_kind_of_entry_is_read_as_it_was_written(supervisor):
    assert await (await supervisor.find("ann")).history(8) == [
        Message(
            "What is this? 茶", (Image("https://example.com/tea.png"),), {"type": "object"}, **STAMP
        ),
        Delivery("Hello.", "note", "bob", "inbox0001", **STAMP),
        Step((Words("Half"),), ORIGIN, "failed", **STAMP),
        Step(PARTS, ORIGIN, "incomplete", Usage(4, 3, 2, 1), "resp_1", **STAMP),
        Result("call00001", "look", "Error: not run.", False, **STAMP),
        Nudge("Answer now.", **STAMP),
        Step((Words("Tea"),), ORIGIN, "cancelled", **STAMP),
        Summary("Ann has a garden.", 8, 1000, Usage(7, 1), **STAMP),
    ]


async def test_settings_timers_keys_usage_and_a_feeds_place_hold(supervisor):
    ann = await supervisor.find("ann")
    info = await ann.info()
    assert (info.station, info.circle, info.tools) == ("main", "home", ("book",))
    assert [(item.text, item.wake, item.cron, str(item.due)) for item in await ann.pending()] == [
        ("quiet news", False, None, "None"),
        ("daily", False, "0 9 * * *", "2027-01-16 08:00:00+00:00"),
        ("far off", True, None, "2999-01-01 00:00:00+00:00"),
    ]
    assert (await ann.ask("again", key="first")).turn == 1
    assert await ann.deliver("again", key="news") == 3
    assert [day.usage for day in await supervisor.usage(window="ann")] == [Usage(51, 12, 22, 1)]
    assert [reply.id for reply in await supervisor.feed("bot").unacknowledged()] == [2]


async def test_a_page_is_found_with_its_thread(supervisor):
    shelf = (await supervisor.find("bob")).book
    assert await shelf.find("quince") == [
        Page(
            "Garden",
            tags=["trees"],
            people=["Ann"],
            facts=["faces south"],
            plans=["prune"],
            open=["when?"],
            inked=datetime.datetime.fromtimestamp(THEN, datetime.UTC),
        )
    ]
    assert (await shelf.thread("garden")).startswith("user: I planted quinces.")


async def test_a_conversation_goes_on_from_its_summary_with_its_page_open(supervisor, fake):
    await (await supervisor.find("ann")).ask("Back.")
    [request] = fake.requests
    assert "faces south" in request.system
    assert request.lines[0][1].endswith("Ann has a garden.")
    assert request.lines[-2:] == [("result", "[event]\nquiet news"), ("user", "Back.")]


async def test_the_work_that_was_under_way_is_finished(supervisor):
    bob = await supervisor.find("bob")
    [asked] = await bob.approvals()
    await bob.approve(asked.call_id)
    await bob.idle()
    paid, lost, *rest = [entry.text for entry in await bob.history(4)]
    assert (paid, rest) == ("paid 7", ["ok", "And then?", "ok"])
    assert "lost in a restart" in lost
