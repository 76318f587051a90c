import pytest

from tests.fixtures import Gate, query, story
from wryme_actors import Image, Page, Refused, Status, Step, Summary, tool
from wryme_actors.testing import Call, Fail, Finish, Stall
from wryme_actors.tools import book

PICTURE = Image.from_bytes(b"\x89PNG" + bytes(range(256)) * 8, "image/png")


def echo(request):
    return f"re {request.lines[-1][1]}"


def said(request):
    return [line[1] for line in request.lines]


async def talk(window, *texts):
    return [await window.ask(text) for text in texts]


async def test_rewind_and_clear_change_requests_and_keep_every_position(start, fake, kind):
    fake.default = echo
    async with start(shop=kind) as supervisor:
        window = await supervisor.window("a")
        _, second, _ = await talk(window, "1", "2", "3")
        before = await window.history()
        await window.rewind(second)
        await window.ask("4")
        assert said(fake.requests[-1]) == ["1", "re 1", "4"]
    async with start(shop=kind) as supervisor:
        window = await supervisor.window("a")
        await window.ask("5")
        assert said(fake.requests[-1]) == ["1", "re 1", "4", "re 4", "5"]
        await window.clear()
        await window.ask("6")
        await window.rewind(4)
        await window.ask("7")
        assert [said(request) for request in fake.requests[-2:]] == [["6"], ["7"]]
        assert await window.history(limit=6) == before
        with pytest.raises(Refused, match="no turn 99"):
            await window.rewind(99)


async def test_regenerate_asks_the_same_again_and_keeps_deliveries_and_data(start, fake, kind):
    async def act() -> str:
        await window.deliver("news", wake=False)
        return "acted"

    fake.script(Call("act"), "first", "second", "third")
    async with start(act, shop=kind) as supervisor:
        window = await supervisor.window("a")
        with pytest.raises(Refused, match="no question"):
            await window.regenerate()
        await window.ask("q", data="thread")
        for text in ("second", "third"):
            reply = await (await window.regenerate()).wait()
            assert (reply.text, reply.data) == (text, ("thread",))
            assert said(fake.requests[-1]) == ["q", "inbox", "[event]\nnews"]


@pytest.mark.parametrize("edit", ["rewind", "clear", "regenerate", "answer", "erase"])
async def test_an_edit_cancels_the_running_turn_and_comes_before_the_next(start, fake, edit):
    gate = Gate()

    async def hold() -> None:
        await gate.wait()

    arguments = {"rewind": [1], "answer": ["by hand"], "erase": [0]}.get(edit, [])
    fake.script(Call("hold"))
    async with start(hold) as supervisor:
        window = await supervisor.window("a")
        running = await window.say("first")
        await gate.reached.wait()
        waiting = await window.say("second")
        await getattr(window, edit)(*arguments)
        assert (await running.wait()).status == Status.CANCELLED
        assert (await waiting.wait()).text == ("by hand" if edit == "answer" else "ok")
        await window.idle()
        assert (await window.info()).turns == 2
    expected = {"rewind": ["second"], "clear": ["second"], "regenerate": ["first", "second"]}
    assert said(fake.requests[-1]) == expected.get(edit, said(fake.requests[-1]))
    assert (len(fake.requests), "first" in said(fake.requests[-1])) == (
        (1, True) if edit == "answer" else (2, edit == "regenerate")
    )


async def compacted(window, fake):
    """Six long turns, of which a summary stands for the first few."""
    fake.default = lambda request: "SUMMARY" if "keep the notes" in request.system else "fine"
    for number in range(1, 7):
        await window.ask(f"turn-{number} " + "word " * 100)
    assert any(isinstance(entry, Summary) for entry in await window.history())
    assert "turn-1" not in repr(fake.requests[-1].lines)


@pytest.mark.parametrize("restart", [False, True])
async def test_a_rewind_into_what_was_summarised_drops_the_summary(start, fake, restart):
    async with start(context=800) as supervisor:
        window = await supervisor.window("a")
        await compacted(window, fake)
        await window.rewind(2)
        if not restart:
            await window.ask("next")
    async with start(context=800) as supervisor:
        if restart:
            await (await supervisor.window("a")).ask("next")
    assert [text[:6] for text in said(fake.requests[-1])] == ["turn-1", "fine", "next"]


async def test_a_rewind_of_later_turns_keeps_the_summary(start, fake):
    async with start(context=800) as supervisor:
        window = await supervisor.window("a")
        await compacted(window, fake)
        await window.rewind(6)
        await window.ask("next")
    sent = repr(fake.requests[-1].lines)
    assert ["SUMMARY" in sent, "turn-1" in sent, "turn-6" in sent] == [True, False, False]


async def test_a_failed_turn_that_was_rewound_is_not_retried(start, fake):
    fake.script("fine", Fail(401))
    async with start(probes=1) as supervisor:
        fake.default = Fail(401)
        window = await supervisor.window("a")
        await window.ask("1")
        failed = await (await window.say("2")).wait()
        await window.rewind(failed.turn)
        assert (failed.status, await window.retry()) == (Status.FAILED, None)


async def test_appended_words_keep_their_order_and_never_end_a_request(start, fake, kind):
    release = Gate()
    fake.script([Stall(release.opened), "one"])
    async with start(shop=kind) as supervisor:
        window = await supervisor.window("a")
        await window.append("Welcome!", role="assistant", key="w")
        await window.append("Welcome!", role="assistant", key="w")
        await window.pause()
        await window.say("1")
        await window.append("behind 1", role="assistant")
        await window.resume()
        await fake.request(0)
        await window.append("aside")
        release.opened.set()
        await window.idle()
        assert (await window.info()).turns == 1
        assert [text for _, text in story(await window.history())] == [
            *("Welcome!", "1", "one", "behind 1", "aside")
        ]
        await window.ask("2")
        with pytest.raises(Refused, match="role must be"):
            await window.append("x", role="system")
    assert fake.requests[0].lines[-2:] == [("assistant", "Welcome!"), ("user", "1")]


async def test_a_strict_shop_gets_turns_that_alternate_whatever_was_appended(start, fake):
    shop = {"protocol": "chat-completions", "quirks": ["strict-alternation"]}
    async with start(shop=shop) as supervisor:
        window = await supervisor.window("a")
        for role in ("assistant", "assistant", "user"):
            await window.append("words", role=role)
        await window.ask("q")
    assert [line[0] for line in fake.requests[0].lines] == ["user", "assistant"] * 3 + ["user"]


async def test_a_paused_window_stores_input_and_a_person_answers_it(start, fake):
    async with start() as supervisor:
        window = await supervisor.window("a")
        await window.pause()
        turn = await window.say("help", data="thread")
    async with start() as supervisor:
        window = await supervisor.window("a")
        await window.cancel()  # No turn is about to begin, so this cancels none.
        await window.idle()
        assert (await window.info()).paused
        reply = await window.answer("I am a person.", key="k")
        assert await window.answer("I am a person.", key="k") == reply
        assert await window.turn(turn.number).wait() == reply
        assert await supervisor.feed("f").unacknowledged() == [reply]
        assert (reply.data, fake.requests) == (("thread",), [])
        later = await window.say("thanks")
        await window.resume()
        await later.wait()
    assert said(fake.requests[0]) == ["help", "I am a person.", "thanks"]


async def test_a_paused_window_takes_only_so_much(start):
    async with start(waiting=1) as supervisor:
        window = await supervisor.window("a")
        await window.pause()
        await window.say("1")
        with pytest.raises(Refused, match=r"Limits\.waiting"):
            await window.say("2")


async def test_a_fork_has_the_past_and_the_settings_and_outlives_its_origin(start, fake, kind):
    fake.default = echo
    async with start(shop=kind) as supervisor:
        origin = await supervisor.window("a", prompt="P", data={"t": 1})
        await origin.ask("1", images=[PICTURE])
        second = await origin.ask("2")
        fork = await origin.fork("b", before=second)
        with pytest.raises(Refused, match="already a window"):
            await origin.fork("b")
        with pytest.raises(Refused, match="not yet ended"):
            await origin.fork("c", before=9)
        await origin.delete()
        assert (await fork.ask("3")).turn == 2
        assert (await fork.history())[0].images == (PICTURE,)
        assert ((await fork.info()).data, (await fork.turn(1).wait()).text) == ({"t": 1}, "re 1")
        assert [reply.text for reply in await supervisor.feed("f").unacknowledged()] == ["re 3"]
        assert [one.name for one in await supervisor.windows()] == ["b"]
    assert (fake.requests[-1].system, said(fake.requests[-1])) == ("P", ["1", "re 1", "3"])


async def test_a_fork_leaves_out_a_running_turn_and_takes_in_a_summary(start, fake):
    async with start(context=800) as supervisor:
        origin = await supervisor.window("a")
        await compacted(origin, fake)
        await origin.rewind(6)
        fake.script(Stall())
        count = len(fake.requests)
        await origin.say("running")
        running = await fake.request(count)
        await (await origin.fork("b")).ask("next")
        assert (await origin.info()).running
    assert fake.requests[-1].lines[:-1] == running.lines[:-1]


async def test_erase_reaches_all_that_was_made_from_an_entry(start, fake, store):
    def summarise(request):
        about = "zebrafish" if "zebrafish" in repr(request.lines) else "little"
        return f"SUMMARY of {about}" if "keep the notes" in request.system else "fine"

    deem = Call("book", {"action": "deem", "topic": "pets"})
    fake.script("A zebrafish!", deem, Fail(503, "no zebrafish"))
    fake.default = summarise
    async with start(book(), context=2_000, retries=0) as supervisor:
        window = await supervisor.window("a")
        await window.ask("my zebrafish", images=[PICTURE], sender="zebrafish", data="zebrafish")
        assert "zebrafish" in (await (await window.say("file it")).wait()).error
        for _ in range(6):
            await window.ask("word " * 200)
        assert "SUMMARY of zebrafish" in repr(await window.history())
        assert await window.book.find("zebrafish")
        length = len(await window.history())
        await window.erase(0)
        await window.erase(1)
        assert len(await window.history()) == length + 2
        assert (await window.history())[0].erased
        await window.ask("and now?")
        with pytest.raises(Refused, match="erased"):
            await window.request(1)
        assert await window.request((await window.info()).turns) == fake.requests[-1].body
        kept = [await window.history(), await window.replies(), await window.trace(2)]
        kept += [await window.book.thread("pets"), fake.requests[-1].body]
        assert "zebrafish" not in repr(kept)
        assert not await window.book.find("zebrafish")
        assert "file it" in await window.book.thread("pets")
        assert query(store, "SELECT count(*) FROM blobs") == [(0,)]
        for file in [] if isinstance(store, str) else store.parent.glob("store.db*"):
            assert b"zebrafish" not in file.read_bytes()
        with pytest.raises(Refused, match="no entry at position 999"):
            await window.erase(999)


async def test_erasing_a_call_or_a_result_leaves_requests_valid(start, fake, kind):
    fake.script(["secret", Call("act", {"n": "secret"}), Finish()], "done")
    async with start(tool(lambda n: n, name="act"), shop=kind) as supervisor:
        window = await supervisor.window("a")
        await window.ask("go")
        for position in (1, 2):
            await window.erase(position)
        await window.ask("again")
        assert isinstance((await window.history())[1], Step)
        await window.book.write(Page("still works"))
    assert "secret" not in repr(fake.requests[-1].lines)


async def test_erasing_a_message_leaves_other_messages_their_equal_data(start, fake):
    fake.script("one", "one again", "two", Fail(503))
    async with start(retries=0) as supervisor:
        window = await supervisor.window("a")
        await window.ask("1", data={"chat": 5})
        await (await window.regenerate()).wait()
        await window.ask("2", data={"chat": 5})
        await (await window.say("3", data={"chat": 6})).wait()
        await window.erase(0)
        await (await window.retry()).wait()
        assert [reply.data for reply in await window.replies()] == [
            *((), (), ({"chat": 5},), ({"chat": 6},), ({"chat": 6},))
        ]


async def test_a_turn_can_be_rewound_before_it_has_begun(start, fake):
    async with start() as supervisor:
        window = await supervisor.window("a", debounce=3_600)
        turn = await window.say("oops")
        await window.rewind(turn)
        assert (await turn.wait()).status == Status.CANCELLED
        with pytest.raises(Refused, match="no turn 2"):
            await window.rewind(2)
        await supervisor.window("a", debounce=0)
        await window.ask("meant")
    assert [said(request) for request in fake.requests] == [["meant"]]


async def test_a_paused_windows_waiting_turn_can_be_rewound(start, fake):
    async with start() as supervisor:
        window = await supervisor.window("a")
        await window.pause()
        await window.rewind(await window.say("never mind"))
        await window.resume()
        await window.ask("hi")
    assert [said(request) for request in fake.requests] == [["hi"]]
