"""openai-agents as the client. It needs asyncio, so each run has a thread of its own."""

import asyncio

import agents
import openai
import pydantic
import pytest
import trio

from wryme_actors.testing import Call, Fail

agents.set_tracing_disabled(True)  # or it would post each run to OpenAI

RESPONSES, CHAT = agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel


class Forecast(pydantic.BaseModel):
    sky: str


@agents.function_tool
def weather(city: str) -> str:
    """The weather in a city."""
    return f"rain in {city}"


async def run(s, text, *, model=RESPONSES, streamed=False, output_type=None, **options):
    async def on_asyncio():
        async with openai.AsyncOpenAI(base_url=s.sdk.base_url, api_key=s.sdk.api_key) as sdk:
            agent = agents.Agent(
                name="forecaster",
                instructions="Forecast.",
                model=model("main", sdk),
                tools=[weather],
                output_type=output_type,
            )
            if not streamed:
                return await agents.Runner.run(agent, text, **options)
            result = agents.Runner.run_streamed(agent, text, **options)
            async for _ in result.stream_events():
                pass
            return result

    return await trio.to_thread.run_sync(lambda: asyncio.run(on_asyncio()))


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("memory", ["list", "chat", "conversation", "previous"])
async def test_an_agent_uses_its_tools_beside_ours_and_is_remembered(
    served, fake, memory, streamed
):
    async def clock() -> str:
        """The time."""
        return "noon"

    calls = [Call("weather", {"city": "Oslo"}), Call("clock"), Call("weather", {"city": "Rome"})]
    fake.script(["Looking.", *calls], '{"sky": "wet"}', "Still wet.")
    options = {"streamed": streamed} | {
        "list": {},
        "chat": {"model": CHAT},
        "conversation": {"conversation_id": "w"},
        "previous": {"auto_previous_response_id": True},
    }[memory]
    async with served(clock) as s:
        first = await run(s, "Today?", output_type=Forecast, **options)
        following = "Later?"
        if memory == "previous":
            options["previous_response_id"] = first.last_response_id
        elif memory != "conversation":
            following = [*first.to_input_list(), {"role": "user", "content": following}]
        second = await run(s, following, **options)
    assert (first.final_output, second.final_output) == (Forecast(sky="wet"), "Still wet.")
    results = [line[1] for line in fake.requests[1].lines if line[0] == "result"]
    assert results == ["rain in Oslo", "noon", "rain in Rome"]
    assert b"fits this schema" in fake.requests[1].body
    said = [line[1][:6] for line in fake.requests[2].lines if line[0] == "user"]
    assert (said, fake.requests[2].system) == (["Today?", "Later?"], "Forecast.")


@pytest.mark.parametrize("streamed", [False, True])
async def test_an_agent_hears_why_a_turn_failed(served, fake, streamed):
    fake.default = Fail(500, "on fire")
    async with served(retries=0) as s:
        with pytest.raises((openai.InternalServerError, agents.AgentsException), match="on fire"):
            await run(s, "Today?", streamed=streamed)
