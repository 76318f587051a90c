"""A shop's key may come from a function, and a shop may want it elsewhere than OpenAI does."""

import itertools

import pytest

from wryme_actors.testing import Fail


def key_of(request):
    return request.headers.get("x-api-key") or request.headers["authorization"].split()[1]


@pytest.fixture(params=["plain", "async", "lambda around async"])
def tokens(request):
    numbers = itertools.count(1)

    def plain():
        return f" token-number-{next(numbers)}\n"

    async def later():
        return plain()

    return {"plain": plain, "async": later}.get(request.param, lambda: later())


async def test_the_function_is_asked_before_each_request(start_here, fake, kind, tokens):
    async with start_here(shop=kind | {"key": tokens}) as supervisor:
        window = await supervisor.window("w")
        await window.ask("one")
        await window.ask("two")
    assert [*map(key_of, fake.requests)] == ["token-number-1", "token-number-2"]


async def test_after_a_401_it_is_asked_once_more(start_here, fake, tokens):
    fake.script(Fail(401))
    async with start_here(shop={"key": tokens}, retries=0) as supervisor:
        assert (await (await supervisor.window("w")).ask("hi")).text == "ok"
    assert [*map(key_of, fake.requests)] == ["token-number-1", "token-number-2"]


async def test_a_second_401_fails_the_turn_and_shows_no_key(start_here, fake, tokens, caplog):
    fake.default = lambda request: Fail(401, f"{key_of(request)} has expired")
    async with start_here(shop={"key": tokens}) as supervisor:
        reply = await (await (await supervisor.window("w")).say("hi")).wait()
    assert ("[key] has expired" in reply.error, len(fake.requests)) == (True, 2)
    assert "token-number" not in caplog.text


async def test_a_function_that_raises_is_retried_and_its_words_are_not_shown(start_here, fake):
    asked = []

    def broken():
        asked.append(True)
        raise PermissionError("the vault refused hunter2")

    async with start_here(shop={"key": broken}, retries=1) as supervisor:
        reply = await (await (await supervisor.window("w")).say("hi")).wait()
    assert ("PermissionError" in reply.error, "hunter2" in reply.error) == (True, False)
    assert (len(asked), fake.requests) == (2, [])


async def test_azures_dated_api_gets_its_key_in_a_header_of_its_own(start_here, fake):
    url = f"{fake.url}/chat/completions?api-version=2024-10-21"
    shop = {"url": url, "protocol": "chat-completions", "headers": {"api-key": "azure-secret"}}
    fake.script(Fail(401, "azure-secret is wrong"))
    async with start_here(shop=shop) as supervisor:
        reply = await (await (await supervisor.window("w")).say("hi")).wait()
    headers = fake.requests[0].headers
    assert (headers["api-key"], "authorization" in headers) == ("azure-secret", False)
    assert "[key] is wrong" in reply.error
