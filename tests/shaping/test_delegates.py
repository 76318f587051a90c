import attrs
import pytest

from tests.fixtures import Gate
from tests.shaping.test_people import refund, results
from wryme_actors import Status, ToolContext, tool
from wryme_actors.testing import Call, Fail, Finish, Stall
from wryme_actors.tools import delegates

TEN = Finish(input_tokens=7, output_tokens=3)


def model(**plans):
    """Each window does what its first message names, and then repeats its results."""

    def reply(request):
        answers = sorted(line[1] for line in request.lines if line[0] == "result")
        return [" + ".join(answers) if answers else plans[request.lines[0][1].split()[0]], TEN]

    return reply


def delegate(task):
    return Call("delegate", {"task": task})


async def test_delegates_work_side_by_side_outside_the_feed_and_on_their_parents_bill(start, fake):
    gate = Gate()

    async def meet(context: ToolContext) -> str:
        """Neither child gets past this alone."""
        if gate.reached.is_set():
            gate.opened.set()
        await gate.wait()
        return context.data["tenant"]

    fake.default = model(go=[delegate("one"), delegate("one")], one=Call("meet"))
    async with start(delegates(), meet, price={"input": 1e6, "output": 0}) as supervisor:
        parent = await supervisor.window("p", data={"tenant": "t"})
        reply = await parent.ask("go")
        assert (reply.text, reply.usage.total_tokens, reply.usage.cost) == ("t + t", 60, 42)
        assert await supervisor.feed("f").unacknowledged() == [reply]
        assert [(one.window, one.usage) for one in await supervisor.usage()] == [("p", reply.usage)]
        children = await supervisor.windows(prefix="p/")
        assert [child.parent for child in children] == ["p", "p"]
        traced = [name for call in (await parent.trace(1)).calls for name in call.delegates]
        assert sorted(traced) == sorted(child.name for child in children)
        await parent.delete()
        assert await supervisor.windows() == []


async def test_a_delegate_answers_in_a_type_and_has_no_tool_that_its_parent_lacks(start, fake):
    @attrs.frozen
    class City:
        name: str

    @tool(timeout=5)
    async def ask(context: ToolContext, wanted: list[str]) -> str:
        return (await context.delegate("city", tools=wanted, into=City)).name

    calls = [Call("ask", {"wanted": []}), Call("ask", {"wanted": ["refund"]})]
    fake.default = model(go=calls, city='{"name": "Oslo"}')
    async with start(ask, refund, awake=1) as supervisor:
        reply = await (await supervisor.window("p", tools=[ask])).ask("go")
    assert reply.text == (
        "Error: a delegate cannot have the tool 'refund', which its parent lacks + Oslo"
    )
    assert fake.requests[1].tools == []


async def test_a_delegates_approval_is_asked_and_given_in_the_root_window(start, fake):
    fake.default = model(go=delegate("middle"), middle=delegate("pay"), pay=Call("refund"))
    async with start(delegates(), refund) as supervisor:
        await (await supervisor.window("p")).say("go")
        asked = await anext(supervisor.approval_feed("bot"))
    async with start(delegates(), refund) as supervisor:
        parent = await supervisor.window("p")
        assert await parent.approvals() == [asked]
        assert (asked.window, asked.delegate.count("/")) == ("p", 2)
        await parent.approve(asked.call_id)
        assert (await parent.turn(1).wait()).text == "refunded 1"
    assert len(fake.requests) == 6


@pytest.mark.parametrize("safe_to_rerun", [True, False])
async def test_after_a_restart_a_delegate_goes_on_and_is_not_made_twice(start, fake, safe_to_rerun):
    async def ask(context: ToolContext) -> str:
        return await context.delegate("task")

    made = tool(ask, safe_to_rerun=safe_to_rerun)
    fake.script(Call("ask"), Stall(), "the answer")
    async with start(made) as supervisor:
        await (await supervisor.window("p")).say("go")
        await fake.request(1)
    async with start(made) as supervisor:
        parent = await supervisor.window("p")
        await parent.idle()
        [(text, ok, _)] = await results(parent)
        assert (text.endswith("the answer"), ok) == (True, safe_to_rerun)
        assert len(await supervisor.windows()) == 2


async def test_a_delegate_is_cancelled_with_its_parent_and_never_wakes_again(start, fake):
    fake.default = model(go=delegate("middle"), middle=delegate("hang"), hang=Stall())
    async with start(delegates()) as supervisor:
        parent = await supervisor.window("p")
        await parent.say("go")
        hanging = await fake.request(2)
        await parent.cancel()
        await hanging.closed.wait()
        for info in await supervisor.windows(prefix="p/"):
            child = await supervisor.window(info.name)
            assert (await child.turn(1).wait()).status == Status.CANCELLED
            assert (await child.info()).paused


async def test_depth_and_number_have_limits_and_a_failure_is_a_result(start, fake):
    fake.default = model(
        deep=delegate("deep"), wide=[delegate("x"), delegate("x")], x="x", bad=delegate("no")
    )
    async with start(delegates(), delegates=1, delegate_depth=2, retries=0) as supervisor:
        assert "Limits.delegate_depth" in (await (await supervisor.window("a")).ask("deep")).text
        assert len(await supervisor.windows()) == 3
        assert "Limits.delegates" in (await (await supervisor.window("b")).ask("wide")).text
        fake.script(delegate("no"), Fail(503, "down"))
        assert "down" in (await (await supervisor.window("c")).ask("bad")).text


async def test_a_delegate_waits_when_its_parents_budget_is_spent(start, fake):
    fake.default = model(go=delegate("x"), x="x")
    async with start(delegates()) as supervisor, supervisor.watch() as events:
        parent = await supervisor.window("p", budget={"tokens": 10})
        turn = await parent.say("go")
        while "budget" not in getattr(await anext(events), "text", ""):
            pass
        assert len(fake.requests) == 1
        await supervisor.window("p", budget={})
        assert (await turn.wait()).text == "x"


async def test_what_a_dismissed_delegate_has_left_does_not_count_as_waiting(start, fake):
    fake.default = model(go=delegate("x"), x="x")
    async with start(delegates()) as supervisor:
        await (await supervisor.window("p")).ask("go")
        [child] = await supervisor.windows(prefix="p/")
        await (await supervisor.window(child.name)).deliver("a job's late result")
        assert await supervisor.longest_wait() == 0
