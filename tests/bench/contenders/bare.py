"""Trio, httpx and json, and nothing else: no store, no events, no checks."""

import contextlib
import json

import httpx

from tests.bench.contenders import past
from tests.bench.contenders.on_trio import gather, run

__all__ = ["gather", "opened", "run"]


def responses_text(event):
    return event["delta"] if event["type"] == "response.output_text.delta" else ""


def chat_text(event):
    return event["choices"][0]["delta"].get("content", "") if event["choices"] else ""


def anthropic_text(event):
    return event["delta"]["text"] if event["type"] == "content_block_delta" else ""


# The path, the field that holds the history, and the text of an event.
PROTOCOLS = {
    "responses": ("/responses", "input", responses_text),
    "chat-completions": ("/chat/completions", "messages", chat_text),
    "anthropic": ("/messages", "messages", anthropic_text),
}


@contextlib.asynccontextmanager
async def opened(url, protocol, model, store):
    tls, (path, key, text_of) = httpx.create_ssl_context(), PROTOCOLS[protocol]

    async def window(name, turns):
        # A client each, since the cost of one httpx pool is quadratic in its size.
        client = await stack.enter_async_context(httpx.AsyncClient(verify=tls, timeout=None))
        history = past(turns)

        async def ask(text):
            history.append({"role": "user", "content": text})
            body = {"model": model, "stream": True, key: history}
            async with client.stream("POST", url + path, json=body) as response:
                pieces = [
                    text_of(json.loads(line[6:]))
                    async for line in response.aiter_lines()
                    if line.startswith("data: {")
                ]
            history.append({"role": "assistant", "content": "".join(pieces)})
            return history[-1]["content"]

        return ask

    async with contextlib.AsyncExitStack() as stack:
        yield window
