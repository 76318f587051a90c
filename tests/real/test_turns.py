"""Turns, tools and deliveries on llama-server and ollama."""

import attrs
import pytest

from tests.fixtures import drain, story, until
from wryme_actors import Nudge, Result, Status, Step, Text, tool
from wryme_actors.testing import Call
from wryme_actors.wire.loose import words

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]


@pytest.fixture
def shop(server, protocol):
    return attrs.evolve(server, protocol=protocol)


class Weather:
    """A tool, and worked examples of its use, without which the tiny model calls nothing."""

    def __init__(self, fake):
        self.asked, self._fake = [], fake
        degrees = {"Rome": 12, "Oslo": 14, "Tokyo": 16, "Paris": 23}

        @tool
        async def get_weather(city: str) -> str:
            """Get the weather in a city"""
            self.asked.append(city)
            return f"{degrees[city]} C"

        self.tool = get_weather

    async def taught(self, supervisor):
        window = await supervisor.window("alice", station="scripted")
        for city in ("Rome", "Oslo", "Tokyo"):
            self._fake.script(
                Call("get_weather", {"city": city}),
                lambda request, city=city: f"It is {request.lines[-1][1]} in {city}.",
            )
            await window.ask(f"What is the weather in {city}?")
        self.asked.clear()
        return await supervisor.window("alice", station="real")


@pytest.fixture
def weather(fake):
    return Weather(fake)


async def test_a_plain_turn_is_streamed_counted_and_stored(open_on, shop):
    async with open_on(shop, prompt="Be brief.") as supervisor:
        window = await supervisor.window("alice")
        async with window.watch() as events:
            reply = await window.ask("What is the capital of France?")
            streamed = [event.text for event in await drain(events) if isinstance(event, Text)]
        history = await window.history()
    assert reply.status == Status.COMPLETED
    assert "Paris" in reply.text
    assert "".join(streamed) == reply.text
    assert min(reply.usage.input_tokens, reply.usage.output_tokens) > 0
    assert story(history) == [("Message", "What is the capital of France?"), ("Step", reply.text)]


async def test_the_model_calls_a_tool_and_answers_from_its_result(open_on, shop, weather):
    async with open_on(shop, weather.tool) as supervisor:
        window = await weather.taught(supervisor)
        reply = await window.ask("What is the weather in Paris?")
        step, result, _ = await window.history(-3)
    assert weather.asked == ["Paris"]
    assert (result.call_id, result.text) == (step.calls[0].id, "23 C")
    assert reply.status == Status.COMPLETED
    assert "23 C" in reply.text


async def test_a_cancel_keeps_the_partial_text_and_the_window_goes_on(open_on, shop, sent):
    async with open_on(shop, verbosity=3_000) as supervisor:
        window = await supervisor.window("alice")
        async with window.watch() as events:
            turn = await window.say("Write a very long story about a lighthouse.")
            first = await until(events, Text)
            await window.cancel()
        assert supervisor.statistics().streams_open == 0
        cancelled, (step,) = await turn.wait(), await window.history(-1)
    assert (cancelled.status, step.outcome) == (Status.CANCELLED, "cancelled")
    assert step.text == cancelled.text
    assert step.text.startswith(first.text)

    async with open_on(shop) as supervisor:
        reply = await (await supervisor.window("alice")).ask("What is the capital of France?")
    assert "Paris" in reply.text
    replayed = (sent[-1].get("input") or sent[-1]["messages"])[1]
    assert (replayed["role"], words(replayed["content"])) == ("assistant", step.text)


async def test_after_its_last_round_a_turn_is_nudged_and_ends(open_on, shop, weather, sent):
    async with open_on(shop, weather.tool, tinker_depth=1) as supervisor:
        window = await weather.taught(supervisor)
        reply = await window.ask("What is the weather in Paris?")
        kinds = [type(entry) for entry in await window.history() if entry.turn == reply.turn]
    assert weather.asked == ["Paris"]
    assert kinds[1:5] == [Step, Result, Nudge, Step]
    assert ["tool_choice" in body for body in sent[-2:]] == [False, True]


async def test_a_call_past_the_depth_limit_is_not_run(open_on, shop, weather, sent):
    async with open_on(shop, weather.tool, tinker_depth=0) as supervisor:
        window = await weather.taught(supervisor)
        reply = await window.ask("What is the weather in Paris?")
        (last,) = await window.history(-1)
    assert sent[-1]["tool_choice"] in ("none", {"type": "none"})
    assert weather.asked == []
    if shop.name == "ollama" or shop.protocol == "anthropic":  # They ignore tool_choice
        assert reply.status == Status.INCOMPLETE
        assert (type(last), last.ok) == (Result, False)
    else:
        assert (type(last), last.calls) == (Step, [])


async def test_a_delivery_to_an_idle_window_reaches_the_prompt(open_on, shop, fake):
    # One request a turn, or the model would imitate the call to inbox.
    async with open_on(shop, verbosity=16, tinker_depth=0) as supervisor:

        async def tokens_with(text):
            await (await supervisor.window(text, station="scripted")).ask("Watch the harbour.")
            window = await supervisor.window(text, station="real")
            await window.deliver(text)
            return (await window.turn(2).wait()).usage.input_tokens

        # Each of these words is one token.
        assert await tokens_with("A" + " ship and boat" * 20) - await tokens_with("A") == 60
