"""What the servers refuse or ignore, and how a window gets by."""

import attrs
import pytest

from tests.fixtures import drain
from wryme_actors import Notice, Status, TurnEnded, tool

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]


@tool
async def get_weather(city: str) -> str:
    """Get the weather in a city"""
    return "12 C"


async def notices(events):
    return " ".join(event.text for event in await drain(events) if isinstance(event, Notice))


async def test_a_warm_window_falls_back_and_still_remembers(open_on, server, sent):
    async with open_on(attrs.evolve(server, window="warm")) as supervisor:
        window = await supervisor.window("alice")
        async with window.watch() as events:
            first = await window.ask("My dog is called Biscuit. Say hello to him.")
            second = await window.ask("What is my dog called?")
            assert "no-warm" in await notices(events)
        asked = len(sent)
        await window.ask("Thank you.")
    assert "Biscuit" in second.text
    assert second.usage.input_tokens > first.usage.total_tokens
    assert [body.get("previous_response_id") for body in sent[asked:]] == [None]


async def test_a_model_without_tools_still_answers_and_gets_deliveries(
    open_on, ollama, protocol, sent
):
    shop = attrs.evolve(ollama, protocol=protocol)
    async with open_on(shop, get_weather, model="smol-notools") as supervisor:
        window = await supervisor.window("alice")
        async with window.watch() as events:
            reply = await window.ask("What is the capital of France?")
            assert "no-tools" in await notices(events)
            await window.deliver("A" + " ship and boat" * 20)
            await window.idle()
            [woken] = [e.reply for e in await drain(events) if isinstance(e, TurnEnded)]
        answered = (await window.trace(reply)).attempts[-1]  # The reply's usage has the probes too.
    assert "Paris" in reply.text
    assert ["tools" in body for body in sent if "France" in str(body)] == [True, False, False]
    assert "had no tools" in reply.warnings[0]
    assert woken.status != Status.FAILED
    assert woken.usage.input_tokens > answered.usage.total_tokens + 50


async def test_a_model_without_reasoning_still_answers(open_on, ollama, protocol):
    shop = attrs.evolve(ollama, protocol=protocol)
    async with open_on(shop, model="smol-notools", patience="slow") as supervisor:
        window = await supervisor.window("alice")
        async with window.watch() as events:
            assert "Paris" in (await window.ask("What is the capital of France?")).text
            # On Anthropic's protocol, ollama drops the dial without a word.
            assert ("no-reasoning" in await notices(events)) == (protocol != "anthropic")


async def test_ollama_cuts_a_long_prompt_silently_and_reports_no_cache(open_on, ollama, protocol):
    async with open_on(attrs.evolve(ollama, protocol=protocol), verbosity=16) as supervisor:
        await (await supervisor.window("alice", station="scripted")).ask("A" + " ship" * 5_000)
        window = await supervisor.window("alice", station="real")
        async with window.watch() as events:
            replies = [await window.ask(text) for text in ("Hello.", "Goodbye.")]
            assert not await notices(events)
    assert all(0 < reply.usage.input_tokens < 4_096 for reply in replies)
    assert replies[-1].usage.cached_tokens == 0
