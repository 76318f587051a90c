"""pydantic-ai: `Agent.run_stream`, with the history in a list. It stores nothing."""

import contextlib

import openai
from pydantic_ai import Agent
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.bench.contenders import past
from tests.bench.contenders.on_asyncio import CLIENT, gather, run

__all__ = ["gather", "opened", "run"]


@contextlib.asynccontextmanager
async def opened(url, protocol, model, store):
    kind = OpenAIChatModel if protocol == "chat-completions" else OpenAIResponsesModel

    async def window(name, turns):
        history = [
            ModelRequest.user_text_prompt(message["content"])
            if message["role"] == "user"
            else ModelResponse([TextPart(message["content"])])
            for message in past(turns)
        ]

        async def ask(text):
            async with agent.run_stream(text, message_history=history) as result:
                pieces = [piece async for piece in result.stream_text(delta=True, debounce_by=None)]
            history.extend(result.new_messages())
            return "".join(pieces)

        return ask

    async with openai.AsyncOpenAI(base_url=url, **CLIENT) as client:
        agent = Agent(kind(model, provider=OpenAIProvider(openai_client=client)))
        yield window
