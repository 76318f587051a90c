"""Trio, httpx and json, and nothing else: no store, no events, no checks."""

import contextlib
import json

import httpx

from tests.bench.contenders import past
from tests.bench.contenders.on_trio import gather, run

__all__ = ["gather", "opened", "run"]


@contextlib.asynccontextmanager
async def opened(url, protocol, model, store):
    chat, tls = protocol == "chat-completions", httpx.create_ssl_context()
    path, key = ("/chat/completions", "messages") if chat else ("/responses", "input")

    def text_of(event):
        if not chat:
            return event["delta"] if event["type"] == "response.output_text.delta" else ""
        return event["choices"][0]["delta"].get("content", "") if event["choices"] else ""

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
