"""openai-agents: `Runner.run_streamed`, with a `SQLiteSession` for each window, in one file."""

import contextlib

import agents
import openai

from tests.bench.contenders import past
from tests.bench.contenders.on_asyncio import CLIENT, gather, run

__all__ = ["gather", "opened", "run"]


@contextlib.asynccontextmanager
async def opened(url, protocol, model, store):
    agents.set_tracing_disabled(True)
    chat = protocol == "chat-completions"
    kind = agents.OpenAIChatCompletionsModel if chat else agents.OpenAIResponsesModel

    async def window(name, turns):
        session = agents.SQLiteSession(name, store)
        await session.add_items(past(turns))

        async def ask(text):
            result = agents.Runner.run_streamed(agent, text, session=session)
            pieces = [
                event.data.delta
                async for event in result.stream_events()
                if event.type == "raw_response_event"
                and event.data.type == "response.output_text.delta"
            ]
            return "".join(pieces)

        return ask

    async with openai.AsyncOpenAI(base_url=url, **CLIENT) as client:
        agent = agents.Agent(name="main", model=kind(model, client))
        yield window
