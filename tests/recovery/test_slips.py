"""Models that are nearly right, or go round in circles."""

import attrs
import pytest
import trio

from wryme_actors import tool
from wryme_actors.testing import Call, Stall

CALL = '{"name": "ping", "arguments": {}}'


@pytest.fixture
def ran():
    return []


@pytest.fixture
def ping(ran):
    return tool(lambda: ran.append(1) or "pong", name="ping")


@pytest.mark.parametrize(
    "text", [f"<tool_call>{CALL}</tool_call>", f"Sure. [TOOL_CALLS][{CALL}]", CALL]
)
async def test_a_call_written_as_text_is_not_run_and_the_model_is_asked_again(
    start, fake, kind, ping, ran, text
):
    fake.script(text)
    async with start(ping, shop=kind) as supervisor:
        assert (await (await supervisor.window("w")).ask("hi")).text == "ok"
    assert (ran, "as text" in fake.requests[1].lines[-1][1]) == ([], True)


async def test_a_model_that_only_ever_writes_calls_does_not_have_one_posted(start, fake, ping):
    fake.default = f"<tool_call>{CALL}</tool_call>"
    async with start(ping) as supervisor:
        reply = await (await supervisor.window("w")).ask("hi")
    assert (reply.status, reply.text) == ("incomplete", "")


async def test_a_call_that_is_being_talked_about_is_an_answer(start, fake, ping):
    fake.script(text := f"Write it so:\n```\n<tool_call>{CALL}</tool_call>\n```")
    async with start(ping) as supervisor:
        assert (await (await supervisor.window("w")).ask("How?")).text == text


async def test_the_answer_beside_a_call_is_the_reply_if_nothing_follows(start, fake, kind, ping):
    fake.script(["It is four.", Call("ping")], "")
    async with start(ping, shop=kind) as supervisor:
        assert (await (await supervisor.window("w")).ask("hi")).text == "It is four."


async def test_a_model_that_repeats_itself_is_told_and_then_stopped(start, fake, ping, ran):
    fake.default = Call("ping")
    async with start(ping) as supervisor:
        assert (await (await supervisor.window("w")).ask("hi")).status == "incomplete"
    assert (len(ran), "same call" in fake.requests[3].lines[-1][1]) == (6, True)


async def test_the_same_call_with_new_results_is_no_repetition(start, fake, ran):
    fake.script(*[Call("poll")] * 10)
    async with start(tool(lambda: ran.append(1) or len(ran), name="poll")) as supervisor:
        assert (await (await supervisor.window("w")).ask("hi")).text == "ok"
    assert len(ran) == 10


@attrs.frozen
class Count:
    n: int


def shaped(request):
    return '{"n": 1}' if "text" in request.json else "plain"


async def test_a_steering_message_does_not_take_the_schema_of_another(start, fake):
    fake.script([Stall(go := trio.Event()), '{"n": 1}'])
    fake.default = shaped
    async with start() as supervisor, trio.open_nursery() as nursery:
        window = await supervisor.window("w")

        async def steer():
            await fake.request(0)
            turn = await window.say("By the way.", busy="steer")
            go.set()
            assert (await turn.wait()).text == "plain"

        nursery.start_soon(steer)
        assert await window.ask("How many?", into=Count) == Count(1)


async def test_a_schema_is_sent_with_its_question_behind_a_full_intake(start, fake):
    fake.default = shaped
    async with start(intake_bytes=10, corrections=0) as supervisor:
        window = await supervisor.window("w")
        await window.deliver("a long piece of news", wake=False)
        assert await window.ask("How many?", into=Count) == Count(1)
