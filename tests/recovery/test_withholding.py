"""A shop refuses something in the history, in words that say nothing."""

import math

import pytest

from tests.fixtures import until
from wryme_actors import Image, Limits, Notice, Page, Station, Stored, open_supervisor, tool
from wryme_actors.testing import Call, Fail, Finish, open_shop
from wryme_actors.tools import book

NONSENSE = Fail(400, "zxcv")
GOOD, BAD = Image("https://example.com/good.png"), Image("https://example.com/POISON.png")


def refusing(refusal=NONSENSE, reply="ok"):
    def answer(request):
        return refusal if b"POISON" in request.body or "POISON" in repr(request.lines) else reply

    return answer


async def said(window, text, **more):
    return await (await window.say(text, **more)).wait()


def probes(fake):
    return sum(request.probe for request in fake.requests)


@pytest.mark.parametrize(
    "refusal", [NONSENSE, Fail(403, "Blocked.", "content_filter"), Fail(422, "tools")]
)
async def test_a_refused_message_fails_its_own_turn_and_no_other(start, fake, kind, refusal):
    fake.default = refusing(refusal)
    async with start(shop=kind) as supervisor, supervisor.watch() as events:
        window = await supervisor.window("w")
        await window.ask("first")
        assert (await said(window, "POISON")).status == "failed"
        reply = await window.ask("last")
        assert "position 2 is withheld from shop 'scripted'" in reply.warnings[0]
        assert (await supervisor.feed("f").unacknowledged())[-1] == reply
        assert (await window.history())[2].text == "POISON"
        while "withheld" not in (await until(events, Notice)).text:
            pass
    told = [text for _, text in fake.requests[-1].lines]
    assert told == ["first", "ok", "[This part of the conversation is withheld.]", "last"]


async def test_only_the_refused_image_goes_and_no_other_window_loses_any(start, fake, kind):
    async with start(shop=kind) as supervisor:
        window, other = await supervisor.window("w"), await supervisor.window("other")
        await window.ask("Look.", images=[GOOD, BAD])
        fake.forget()
        fake.default = refusing()
        assert "Attachment 2 of the message" in (await window.ask("And?")).warnings[0]
        assert b"good.png" in fake.requests[-1].body
        assert (await other.ask("Look.", images=[GOOD])).warnings == ()
        assert b"good.png" in fake.requests[-1].body


async def test_an_image_too_big_for_a_proxy_goes_and_the_history_stays(start, fake):
    fake.default = lambda request: Fail(413, "") if len(request.body) > 20_000 else "ok"
    async with start() as supervisor:
        window = await supervisor.window("w")
        for n in range(10):
            await window.ask(f"note {n}")
        await window.ask("Look.", images=[Image.from_bytes(b"x" * 30_000, "image/png")])
        before = len(fake.requests)
        await window.ask("And?")
        assert [one.part for one in await window.withheld()] == ["attachment 1"]
    assert (len(fake.requests), len(fake.requests[-1].lines)) == (before + 1, 23)


@pytest.mark.parametrize(
    ("script", "part"),
    [
        ([Call("echo", {"text": "NOSIOP"})], "text"),
        ([Call("echo", {"text": "POISON"})], "calls"),
        ([["POISON", Call("echo", {"text": "a"})]], "text"),
    ],
)
async def test_a_refused_step_or_result_is_withheld_and_the_turn_goes_on(
    start, fake, kind, script, part
):
    ran = []
    fake.script(*script)
    fake.default = refusing()
    async with start(tool(lambda text: ran.append(1) or text[::-1], name="echo"), shop=kind) as s:
        window = await s.window("w")
        assert (await window.ask("go")).text == "ok"
        assert [one.part for one in await window.withheld()] == [part]
    assert ran == [1]


async def test_a_refused_page_of_the_book_is_withheld_until_it_is_rewritten(start, fake):
    fake.script(Call("book", {"action": "open", "topic": "Tea"}))
    fake.default = refusing()
    async with start(book()) as supervisor:
        window = await supervisor.window("w")
        await window.book.write(Page("Tea"))
        await window.ask("Open it.")
        await window.book.write(Page("Tea", facts=["POISON"]))
        assert "The page 'Tea'" in (await window.ask("And?")).warnings[0]
        await window.book.write(Page("Tea", facts=["harmless"]))
        assert (await window.ask("Now?")).warnings == ()
    assert "harmless" in fake.requests[-1].system


async def test_a_refused_summary_is_withheld(start, fake):
    fake.default = lambda r: "POISON" if "Summarise" in r.system else refusing()(r)
    async with start(context=1000) as supervisor:
        window = await supervisor.window("w")
        replies = [await window.ask(f"{n}{' blah' * 40}") for n in range(20)]
    assert any("of the summary" in warning for reply in replies for warning in reply.warnings)


async def test_the_search_grows_with_the_logarithm_and_is_never_repeated(start, fake):
    async with start() as supervisor:
        window = await supervisor.window("w")
        for n in range(512):
            await window.deliver("POISON" if n == 77 else f"news {n}", wake=False)
        await window.ask("Well?")
        fake.default = refusing(reply=["ok", Finish(input_tokens=1, output_tokens=1)])
        async with window.watch() as events:
            reply = await window.ask("And?")
            stored = [(await until(events, Stored)).entry.text for _ in range(3)]
        assert reply.usage.total_tokens > 2  # The probes count.
        assert stored == ["And?", reply.warnings[0], "ok"]
    assert 0 < (sent := probes(fake)) <= 10 + 2 * math.log2(512)
    async with start() as supervisor:
        assert (await (await supervisor.window("w")).ask("Again?")).warnings == reply.warnings
    assert probes(fake) == sent


async def test_the_search_stops_at_its_limit_and_changes_nothing_unproved(start, fake):
    async with start(probes=3) as supervisor:
        window = await supervisor.window("w")
        for text in ["POISON", *"abcdefgh"]:
            await window.ask(text)
        fake.default = refusing()
        assert "Limits.probes" in (await said(window, "And?")).error
        assert (probes(fake), await window.withheld()) == (3, [])


async def test_what_is_withheld_can_be_listed_and_restored(start, fake):
    fake.default = refusing()
    async with start() as supervisor:
        window = await supervisor.window("w")
        await said(window, "POISON")
        [one] = await window.withheld()
        assert (one.position, one.shop, "zxcv" in one.error) == (0, "scripted", True)
        assert [await window.restore(id) for id in (0, one.id, one.id)] == [False, True, False]
        fake.default = "ok"
        assert (await window.ask("Now?")).warnings == ()
    assert fake.requests[-1].lines[0] == ("user", "POISON")


async def test_another_shop_still_gets_what_one_has_refused(fake):
    fake.default = refusing()
    async with (
        open_shop(default="spare") as spare,
        open_supervisor(
            store=":memory:",
            shops=[fake.shop(name="a"), spare.shop(name="b")],
            stations=[Station(name="a", shop="a", fallback="b"), Station(name="b", shop="b")],
            limits=Limits(backoff=0),
        ) as supervisor,
    ):
        assert (await (await supervisor.window("w")).ask("POISON")).text == "spare"
    assert spare.requests[0].lines == [("user", "POISON")]


@pytest.mark.parametrize(
    "refusal", [NONSENSE, Fail(401), Fail(500), Fail(404, "no tools, no image")]
)
async def test_a_shop_that_refuses_everything_changes_nothing_and_is_not_probed_each_turn(
    start, fake, refusal
):
    fake.default = refusal
    async with start(tool(lambda: "", name="ping"), retries=0) as supervisor:
        window = await supervisor.window("w")
        for _ in range(2):
            await said(window, "hi", images=[GOOD])
        sent = probes(fake)
        for _ in range(5):
            assert (await said(window, "hi")).status == "failed"
        assert (probes(fake), await window.withheld()) == (sent, [])
        fake.default = "ok"
        assert (await window.ask("hi")).warnings == ()
    assert fake.requests[-1].tools == ["ping", "inbox"]
