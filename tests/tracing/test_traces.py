import hypothesis
import pytest
from hypothesis import strategies as st

from tests.fixtures import query
from tests.shaping.test_people import refund
from wryme_actors import Image, Observer, Refused, Status, ToolContext, tool
from wryme_actors.store.history import differences
from wryme_actors.testing import Call, Fail, Finish, Stall


async def test_a_trace_has_each_attempt_and_call_also_after_a_restart(start, fake, kind):
    used = Finish(input_tokens=10, output_tokens=2)
    fake.script(Fail(503, "busy, key sk-very-secret"), [Call("refund"), used], ["done", used])
    shop = kind | {"key": "sk-very-secret"}
    async with start(refund, shop=shop) as supervisor:
        window = await supervisor.window("a")
        turn = await window.say("hi")
        asked = await anext(supervisor.approval_feed("bot"))
        assert ((await window.trace(turn)).reply, len((await window.trace(1)).attempts)) == (
            None,
            2,
        )
        await window.approve(asked.call_id)
        reply = await turn.wait()
    async with start() as supervisor:
        window = await supervisor.window("a")
        trace = await window.trace(1)
        for bad in (lambda: window.trace(2), lambda: window.request(1, 3)):
            with pytest.raises(Refused, match=r"has no turn 2|has 3 attempts"):
                await bad()
    assert trace.reply == reply
    assert [(one.status, one.usage.total_tokens) for one in trace.attempts] == [
        *((503, 0), (200, 12), (200, 12))
    ]
    failed, _, last = trace.attempts
    assert ("busy, key [key]" in failed.error, failed.first_delta, last.error) == (True, None, None)
    assert (last.station, last.shop, last.model) == ("main", "scripted", "scripted")
    assert 0 < last.first_delta <= last.seconds
    assert [(call.name, call.ok, call.waited > 0) for call in trace.calls] == [
        ("refund", True, True)
    ]


async def test_a_turn_makes_no_commit_for_its_trace(start_here, fake):
    fake.script("warm up", Fail(503))
    async with start_here() as supervisor:
        window = await supervisor.window("a")
        await window.ask("hi")
        before = supervisor.statistics().commits
        await window.ask("hi")
        assert supervisor.statistics().commits - before == 2


async def test_a_cancelled_request_and_probes_are_traced(start, fake):
    async with start() as supervisor:
        window = await supervisor.window("a")
        fake.script(Stall())
        await window.say("poison")
        await fake.request(0)
        await window.cancel()
        assert [one.error for one in (await window.trace(1)).attempts] == ["cancelled"]
        fake.default = lambda request: Fail(400, "no") if b"poison" in request.body else "ok"
        assert (await window.ask("hi")).status == Status.COMPLETED
        attempts = (await window.trace(2)).attempts
        assert [one.purpose == "probe" for one in attempts] == [r.probe for r in fake.requests[1:]]
        assert attempts[-1].broke_prefix == ("withholding",)
        bodies = [await window.request(2, index) for index in range(len(attempts))]
    assert bodies == [request.body for request in fake.requests[1:]]


async def test_an_attempt_says_what_broke_the_prefix(start, fake, kind):
    async def broke(supervisor, **settings):
        window = await supervisor.window("a", **settings)
        return (await window.trace(await window.ask("word " * 20))).attempts[-1].broke_prefix

    async with start(refund, shop=kind, context=2_000) as supervisor:
        assert [await broke(supervisor), await broke(supervisor)] == [(), ()]
    async with start(refund, shop=kind, context=2_000) as supervisor:
        assert await broke(supervisor) == ()
        assert await broke(supervisor, prompt="New.") == ("prompt",)
        assert await broke(supervisor, prompt="Newer.", tools=[]) == ("prompt", "tools")
        await (await supervisor.window("a")).rewind(5)
        fake.script(["ok", Finish(input_tokens=1_900)])
        assert await broke(supervisor) == ("rewind",)
        assert await broke(supervisor) == ("compaction",)


async def test_only_what_is_new_in_a_request_is_stored(start, fake, kind, store):
    def stored():
        return query(
            store, "SELECT sum(length(text_of(body)) + length(bytes_of(request))) FROM traces"
        )[0][0]

    past = [
        {"role": role, "content": f"{n} " * 40}
        for n in range(150)
        for role in ("user", "assistant")
    ]
    picture = Image.from_bytes(bytes(range(256)) * 400, "image/png")
    async with start(shop=kind) as supervisor:
        await (await supervisor.import_window("a", past)).ask("first")
    for settings, images in (({}, []), ({"prompt": "New."}, []), ({}, [picture]), ({}, [])):
        before = stored()
        async with start(shop=kind) as supervisor:
            window = await supervisor.window("a", **settings)
            reply = await window.ask("next", images=images)
            assert await window.request(reply) == fake.requests[-1].body
        assert stored() - before < 1_000


async def test_a_key_in_a_body_is_never_stored_and_the_loss_is_stated(start, fake, store):
    async with start(extra={"metadata": {"api_key": "sk-inside-the-body"}}) as supervisor:
        window = await supervisor.window("a")
        await window.ask("hi")
        with pytest.raises(Refused, match="held a key"):
            await window.request(1)
        shown = await window.request(1, redacted=True)
        with pytest.raises(Refused, match="no request of turn 1 is recorded"):
            await (await window.fork("b")).request(1)
        assert b"sk-inside" not in bytes(query(store, "SELECT request FROM traces")[0][0])
        await window.delete()
        assert query(store, "SELECT count(*) FROM traces") == [(0,)]
    assert shown == fake.requests[0].body.replace(b"sk-inside-the-body", b"[key]")


async def test_an_observer_hears_of_all_work_and_cannot_break_it(start, fake, caplog):
    heard = set()

    class Counter(Observer):
        def attempt_ended(self, attempt):
            heard.add(attempt.model)
            raise RuntimeError("a bug in the observer")

        def call_ended(self, call):
            heard.add(call.name)

        def committed(self, seconds):
            heard.add("commit")

    fake.script(Call("inbox"))
    async with start() as supervisor:
        supervisor.observe(Counter())
        await (await supervisor.window("a")).ask("hi")
    assert heard == {"scripted", "inbox", "commit"}
    assert {(record.window, record.turn) for record in caplog.records} == {("a", 1)}


pieces = st.sampled_from([b'"', b"a" * 40, b'{"role":"user","content":"', b"]}", b"x"])
bodies = st.lists(pieces | st.binary(max_size=3), max_size=30).map(b"".join)


@hypothesis.given(st.lists(bodies, max_size=5))
def test_any_chain_of_differences_rebuilds_its_last_body(sent):
    chain, old = [], b""
    for new in sent:
        made = differences.Difference(differences.between(old, new), len(new), [])
        chain.append(differences.decode(differences.encode(made)))
        assert differences.rebuild(chain) == new
        old = new


async def test_a_call_that_waits_through_a_stop_is_traced_and_counted_once(start, fake):
    @tool(safe_to_rerun=True)
    async def research(context: ToolContext) -> str:
        return await context.delegate("one") + await context.delegate("two")

    steps = [Call("research"), "first", Call("refund"), "second", "done"]
    fake.script(*([step, Finish(input_tokens=1, output_tokens=0)] for step in steps))
    async with start(research, refund) as supervisor:
        await (await supervisor.window("a")).say("hi")
        asked = await anext(supervisor.approval_feed("bot"))
    async with start(research, refund) as supervisor:
        window, child = await supervisor.window("a"), await supervisor.window(asked.delegate)
        await window.approve(asked.call_id)
        assert (await window.turn(1).wait()).usage.total_tokens == 5
        calls = [*(await window.trace(1)).calls, *(await child.trace(1)).calls]
    assert [(call.name, call.ok, call.usage.total_tokens) for call in calls] == [
        *(("research", True, 3), ("refund", True, 0))
    ]


async def test_a_call_that_is_not_fit_to_run_is_traced_as_failed(start, fake):
    fake.script([Call("made_up"), Call("refund", {"amount": "much"})])
    async with start(refund) as supervisor:
        window = await supervisor.window("a")
        trace = await window.trace(await window.ask("hi"))
    assert [(call.name, call.ok) for call in trace.calls] == [("made_up", False), ("refund", False)]


@pytest.mark.parametrize("protocol", ["responses", "chat-completions"])
async def test_only_the_new_end_of_a_request_that_grew_is_compared(
    start_here, fake, protocol, monkeypatch
):
    known, between = [], differences.between
    monkeypatch.setattr(differences, "between", lambda *a: known.append(a[2:]) or between(*a))
    async with start_here(shop={"protocol": protocol}) as supervisor:
        for prompt in ("one", "one", "two", "two"):
            window = await supervisor.window("a", prompt=prompt)
            await window.ask("hello " * 100)
        assert [await window.request(turn) for turn in (1, 2, 3, 4)] == [
            r.body for r in fake.requests
        ]
    first, _, third, _ = (len(request.body) - 2 for request in fake.requests)
    assert [sum(same) for same in known] == [0, first, 0, third]
