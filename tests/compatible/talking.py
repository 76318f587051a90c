"""One conversation through either protocol of the real SDK, streamed or not."""

import attrs
import openai
import pytest

WEATHER = {
    "name": "weather",
    "description": "The weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
}
every_way = pytest.mark.parametrize("way", ["chat", "chat stream", "responses", "responses stream"])
every_stream = pytest.mark.parametrize("way", ["chat stream", "responses stream"])


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


class StreamFailed(Exception):
    pass


@attrs.define
class Talk:
    """A client that keeps its whole history, and sends it every time."""

    sdk: openai.AsyncOpenAI
    way: str
    tools: tuple = ()
    history: list = attrs.Factory(list)
    calls: list = attrs.Factory(list)  # Each is an id, a name and arguments.
    pieces: list = attrs.Factory(list)
    heard: object = lambda: None

    async def say(self, text, **fields):
        self.history.append(user(text))
        return await self.send(**fields)

    async def give(self, *results, **fields):
        self.add_results(*results)
        return await self.send(**fields)

    def add_results(self, *results):
        for (id, *_), text in zip(self.calls, results, strict=False):
            self.history.append(
                {"role": "tool", "tool_call_id": id, "content": text}
                if "chat" in self.way
                else {"type": "function_call_output", "call_id": id, "output": text}
            )

    async def send(self, **fields):
        self.pieces = []
        return await (self._chat if "chat" in self.way else self._respond)(model="main", **fields)

    def _hear(self, piece):
        self.pieces.append(piece)
        self.heard()

    async def _chat(self, **fields):
        tools = [{"type": "function", "function": tool} for tool in self.tools]
        fields |= {"messages": self.history, "tools": tools}
        if "stream" in self.way:
            async with self.sdk.chat.completions.stream(**fields) as stream:
                try:
                    async for event in stream:
                        if event.type == "content.delta" and event.delta:
                            self._hear(event.delta)
                except openai.APIError as error:
                    raise StreamFailed(error.message) from None
                completion = await stream.get_final_completion()
        else:
            completion = await self.sdk.chat.completions.create(**fields)
        message = completion.choices[0].message
        self.calls = [
            (c.id, c.function.name, c.function.arguments) for c in message.tool_calls or ()
        ]
        assert completion.choices[0].finish_reason == ("tool_calls" if self.calls else "stop")
        self.history.append(message.model_dump(exclude_none=True))
        return message.content or ""

    async def _respond(self, **fields):
        tools = [{"type": "function", **tool} for tool in self.tools]
        fields = {"input": self.history, "tools": tools, "store": False} | fields
        if "stream" in self.way:
            async with self.sdk.responses.stream(**fields) as stream:
                async for event in stream:
                    if event.type == "response.output_text.delta":
                        self._hear(event.delta)
                    elif event.type == "response.failed":
                        raise StreamFailed(event.response.error.message)
                response = await stream.get_final_response()
            assert "".join(self.pieces) == response.output_text
        else:
            response = await self.sdk.responses.create(**fields)
        called = [item for item in response.output if item.type == "function_call"]
        self.calls = [(call.call_id, call.name, call.arguments) for call in called]
        self.history += [item.model_dump(exclude_none=True) for item in response.output]
        return response.output_text
