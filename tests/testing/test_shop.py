import json

import httpx
import pytest
import trio
import trio.testing

from tests.wire.helpers import CHAT, RESPONSES, Reading
from wryme_actors import Usage, testing
from wryme_actors.history.entries import Words
from wryme_actors.testing import (
    Call,
    Cut,
    Fail,
    Finish,
    Pause,
    Raw,
    Say,
    Stall,
    Think,
    demo,
    open_shop,
)
from wryme_actors.wire.faults import Fault, from_body


def user(text):
    return {"type": "message", "role": "user", "content": text}


async def never(request):
    await trio.sleep_forever()


class Client:
    def __init__(self, http, protocol):
        self.http, self.protocol = http, protocol

    def stream(self, fake, text="hi", **fields):
        if self.protocol == "responses":
            path, body = "/responses", {"input": [user(text)]}
        else:
            path, body = "/chat/completions", {"messages": [{"role": "user", "content": text}]}
        body = {"model": "scripted", "stream": True, **body, **fields}
        return self.http.stream("POST", fake.url + path, json=body)

    async def post(self, fake, text="hi", **fields):
        async with self.stream(fake, text, **fields) as response:
            await response.aread()
        return response

    async def ask(self, fake, text="hi", **fields):
        response = await self.post(fake, text, **fields)
        if response.is_error:
            raise from_body(response.status_code, response.text)
        origin = RESPONSES if self.protocol == "responses" else CHAT
        previous = fields.get("previous_response_id")
        decoder = Reading(origin, warm=True, previous_response_id=previous)
        decoder.feed(response.content)
        return decoder.finish()


@pytest.fixture(params=["responses", "chat-completions"])
async def client(request):
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=None) as http:
        yield Client(http, request.param)


responses_only = pytest.mark.parametrize("client", ["responses"], indirect=True)


def test_the_public_names_are_these():
    actions = {"Say", "Think", "Call", "Fail", "Cut", "Stall", "Pause", "Finish", "Raw"}
    assert set(testing.__all__) == {*actions, "Request", "ScriptedShop", "open_shop"}


async def test_a_reply_streams_reasoning_words_and_calls_with_its_usage(client):
    reply = [Think(heart="hm"), "Look", Pause(0), Say("ing.", 2), Call("f", {"a": 1}, "c1")]
    async with open_shop([*reply, Call("g", "{x"), Finish(False, 30, 7, 20)]) as fake:
        answer = await client.ask(fake)
    thought, words, first, second = answer.parts
    assert (thought.heart, words.text) == ("hm", "Looking.")
    assert (first.name, first.arguments, first.wire_id) == ("f", '{"a": 1}', "c1")
    assert (second.arguments, second.whole) == ("{x", False)
    assert answer.usage == Usage(30, 7, 20)


async def test_replies_come_in_order_on_one_connection_and_then_the_default(client):
    async def later(request):
        return lambda request: request.lines[-1][1].upper()

    async with open_shop("one", [], default="rest") as fake:
        fake.script(later, ["cut", Finish(incomplete=True)])
        answers = [await client.ask(fake, "echo") for _ in range(5)]
        assert fake.connections == 1
    said = [[part.text for part in answer.parts] for answer in answers]
    assert said == [["one"], [], ["ECHO"], ["cut"], ["rest"]]
    assert [bool(answer.cut_short) for answer in answers] == [False, False, False, True, False]


async def test_a_script_that_ran_out_is_a_lasting_error(client):
    async with open_shop() as fake:
        with pytest.raises(Fault, match="ran out") as caught:
            await client.ask(fake)
    assert (caught.value.status, caught.value.passing) == (400, False)


async def test_a_failure_is_an_http_error_first_and_an_event_later(client):
    async with open_shop(Fail(429, "busy", retry_after=3), ["half", Fail(500, "oops")]) as fake:
        response = await client.post(fake)
        assert (response.status_code, response.headers["retry-after"]) == (429, "3")
        with pytest.raises(Fault, match="oops") as caught:
            await client.ask(fake)
    assert (caught.value.status, caught.value.passing) == (None, True)


@pytest.mark.parametrize("reply", [Cut(), ["half", Cut()]])
async def test_a_cut_drops_the_connection(client, reply):
    async with open_shop(reply) as fake:
        with pytest.raises(httpx.RemoteProtocolError):
            await client.post(fake)
        await fake.requests[0].closed.wait()


async def test_a_stall_sends_what_came_before_and_waits_for_its_event(client):
    go = trio.Event()
    async with open_shop([Say("early", 1), Stall(go), Say("late", 1)]) as fake:
        seen = b""
        async with client.stream(fake) as response:
            async for chunk in response.aiter_bytes():
                seen += chunk
                if b"early" in seen and not go.is_set():
                    assert b"late" not in seen
                    go.set()
    assert b"late" in seen


@pytest.mark.parametrize("reply", [Stall(), ["a", Stall()], never])
async def test_a_client_that_hangs_up_closes_its_request_and_connection(client, reply):
    async with open_shop(reply) as fake:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(client.post, fake)
            request = await fake.request(0)
            assert not request.closed.is_set()
            nursery.cancel_scope.cancel()
        await request.closed.wait()
        await trio.testing.wait_all_tasks_blocked()
        assert fake.connections == 0


async def test_a_raw_body_is_sent_as_given(client):
    async with open_shop(Raw(b"<html>", 502), [Raw(b"a"), Pause(0), Raw(b"b")]) as fake:
        responses = [await client.post(fake) for _ in range(2)]
    assert [(r.status_code, r.content) for r in responses] == [(502, b"<html>"), (200, b"ab")]


async def test_a_request_reads_the_same_in_both_protocols(client):
    tool, call = {"name": "f", "parameters": {}, "strict": False}, {"name": "f", "arguments": "{}"}
    if client.protocol == "responses":
        items = [
            user("hi"),
            {"type": "message", "role": "assistant", "content": "wait"},
            {"type": "function_call", "call_id": "c", **call},
            {"type": "function_call_output", "call_id": "c", "output": "42"},
        ]
        fields = {"instructions": "Be", "tools": [{"type": "function", **tool}], "input": items}
    else:
        calls = [{"id": "c", "type": "function", "function": call}]
        items = [
            {"role": "system", "content": "Be"},
            {"role": "user", "content": "hi"},
            {"role": "assistant", "content": "wait", "tool_calls": calls},
            {"role": "tool", "tool_call_id": "c", "content": "42"},
        ]
        fields = {"tools": [{"type": "function", "function": tool}], "messages": items}
    async with open_shop("ok") as fake:
        await client.post(fake, **fields)
    (request,) = fake.requests
    assert (request.protocol, request.system, request.tools) == (client.protocol, "Be", ["f"])
    lines = [("user", "hi"), ("assistant", "wait"), ("call", "f", "{}"), ("result", "42")]
    assert request.lines == lines
    assert request.headers["content-type"] == "application/json"


@responses_only
async def test_a_stored_conversation_goes_on_by_its_id_until_it_is_forgotten(client):
    async with open_shop("a", "b", "c") as fake:
        id = (await client.ask(fake, "1", store=True)).response_id
        id = (await client.ask(fake, "2", store=True, previous_response_id=id)).response_id
        assert fake.requests[1].lines == [("user", "1"), ("assistant", "a"), ("user", "2")]
        fake.forget()
        refused = await client.post(fake, "3", store=True, previous_response_id=id)
        assert refused.json()["error"]["code"] == "previous_response_not_found"
        assert (await client.ask(fake)).parts == (Words("c"),)


@responses_only
@pytest.mark.parametrize("ending", [Cut(), Fail(), Stall()])
async def test_a_response_that_did_not_end_is_not_kept(client, ending):
    async with open_shop(["half", ending], default="ok") as fake:
        async with client.stream(fake, store=True) as response:
            chunks = response.aiter_bytes()
            created = (await anext(chunks)).splitlines()[1].removeprefix(b"data: ")
            await chunks.aclose()
        await fake.requests[0].closed.wait()
        id = json.loads(created)["response"]["id"]
        assert (await client.post(fake, previous_response_id=id)).status_code == 400


@responses_only
async def test_models_are_listed_and_other_paths_are_not_found(client):
    async with open_shop(models=("a", "b")) as fake:
        listed = await client.http.get(fake.shop(name="mine").url + "/models")
        assert [model["id"] for model in listed.json()["data"]] == ["a", "b"]
        assert (await client.http.get(fake.url + "/nothing")).status_code == 404


@responses_only
async def test_a_shop_that_does_not_record_keeps_no_requests(client):
    async with open_shop("ok", record=False) as fake:
        await client.ask(fake)
        assert fake.requests == []
        with pytest.raises(RuntimeError, match="record=False"):
            await fake.request(0)


async def test_a_lone_exception_from_the_block_comes_out_as_itself():
    with pytest.raises(KeyError):
        async with open_shop():
            raise KeyError


@responses_only
async def test_an_exception_in_a_reply_comes_out_of_the_block(client):
    with pytest.raises(ZeroDivisionError):
        async with open_shop(lambda request: 1 / 0) as fake:
            await client.post(fake)


async def test_the_demo_reply_says_that_it_is_scripted_and_how_to_get_a_model(client):
    async with open_shop(default=demo.reply) as fake:
        (words,) = (await client.ask(fake, "hello")).parts
    assert all(said in words.text for said in ("scripted", "not a model", "shops.toml", "hello"))
