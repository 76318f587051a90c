"""Decoding Anthropic's Messages protocol."""

import json

import pytest
import trio

from spec.fixtures import Messages, bent
from tests.wire.helpers import ANTHROPIC, CHAT, decode, outcome, plain, request
from wryme_actors import Citation, Usage
from wryme_actors.history.entries import Message, Result, Step
from wryme_actors.history.events import Brain, Text
from wryme_actors.history.transcript import Transcript
from wryme_actors.testing import Call, Fail, Finish, Raw, Think, open_shop, streams
from wryme_actors.testing.connection import Connection
from wryme_actors.wire.faults import Fault, from_body
from wryme_actors.wire.renderer import Renderer

URL = "https://example.com/tides"
STOP = {"type": "message_stop"}


def researched(asked):
    stream = Messages(request=asked.body).add(Think("Look."), "Searching.")
    stream.search("s1", "tides").search("s2", "moon").found("s1", URL).found("s2", URL + "2")
    stream.add(Think("Found."), "It says ").cited("high at noon", URL).add(".")
    return Raw(stream.add(Call("f", {"a": 1})).body(Finish(False, 30, 7, 20)))


@pytest.mark.parametrize(
    "reply",
    [
        "Hello, é😀.",
        [Think("Why?"), Think(encrypted="x"), Think(), "So.", Finish(False, 30, 7, 20)],
        ["Both.", Call("f", {"a": [1, {"b": "é"}]}, "one"), Call("g", {}, "two")],
        ["Half", Finish(incomplete=True)],
        researched,
    ],
)
async def test_the_official_sdk_arrives_at_the_message_that_we_send_back(reply, monkeypatch):
    import anthropic  # This takes seconds, which collecting the tests should not.

    def read(url, body):
        with (
            anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key="none") as client,
            client.messages.stream(**{k: v for k, v in body.items() if k != "stream"}) as stream,
        ):
            theirs = stream.get_final_message()
            return theirs, [model.id for model in client.models.list()]

    asked = Renderer().render(Transcript(0, [Message("hi")]), request(ANTHROPIC))
    written, names = [], [f"m{n}" for n in range(25)]
    write = Connection.write
    monkeypatch.setattr(
        Connection, "write", lambda to, data: (written.append(data), write(to, data))
    )
    async with open_shop(reply, models=names) as fake:
        theirs, listed = await trio.to_thread.run_sync(read, fake.url, json.loads(asked.body))
    ours = decode(ANTHROPIC, b"".join(written), seal=asked.expected.seal)

    step = Step(ours.parts, ANTHROPIC)
    entries = [Message("hi"), step, *(Result(call.id, call.name, "42") for call in step.calls)]
    sent_back = json.loads(Renderer().render(Transcript(0, entries), request(ANTHROPIC)).body)
    assert sent_back["messages"][1]["content"] == [
        block.model_dump(exclude_none=True) for block in theirs.content
    ]
    usage, cached = theirs.usage, theirs.usage.cache_read_input_tokens
    assert ours.usage == Usage(usage.input_tokens + cached, usage.output_tokens, cached)
    assert bool(ours.cut_short) == (theirs.stop_reason == "max_tokens")
    assert listed == names


def test_text_that_is_cut_at_its_citations_is_one_message():
    stream = Messages().search("s", "tides").found("s", URL)
    body = stream.add("It is ").cited("high", URL).add(" ").cited("now", URL).add("\n").body()
    shown, hosted, parts, *_ = outcome(ANTHROPIC, [body])
    found = f'[{{"type": "web_search_result", "url": "{URL}", "title": "T"}}]'
    assert hosted == [("hosted", "web_search", '{"query": "tides"}', found)]
    assert parts == [*hosted, "It is high now\n"]
    assert shown == {Text: "It is high now\n"}
    assert decode(ANTHROPIC, body).parts[-1].citations == (Citation(URL, "T"),)


def test_a_hosted_call_that_failed_says_why():
    error = {"type": "web_search_tool_result_error", "error_code": "max_uses_exceeded"}
    result = {"type": "web_search_tool_result", "tool_use_id": "s", "content": error}
    (part,) = decode(ANTHROPIC, Messages().search("s", "x").block(result).body()).parts
    assert (part.ok, part.output) == (False, "max_uses_exceeded")


def test_thinking_is_shown_as_the_models_summary_of_it():
    assert outcome(ANTHROPIC, [Messages().add(Think("Why?"), "So.").body()])[0] == {
        Brain: "Why?",
        Text: "So.",
    }


@pytest.mark.parametrize(
    ("reason", "cut_short", "paused"),
    [
        ("end_turn", None, False),
        ("stop_sequence", None, False),
        ("pause_turn", None, True),
        ("max_tokens", "max_output_tokens", False),
        ("refusal", "content_filter", False),
        ("model_context_window_exceeded", "the context window is full", False),
    ],
)
def test_each_stop_reason_has_its_meaning(reason, cut_short, paused):
    answer = decode(ANTHROPIC, Messages().add("a").stopped(reason))
    assert (answer.cut_short, answer.paused) == (cut_short, paused)


def test_an_answer_that_missed_its_schema_is_discarded_and_asked_for_again():
    with pytest.raises(Fault, match="schema") as caught:
        decode(ANTHROPIC, Messages().add(Call("f")).stopped("schema_enforcement_failed"))
    assert caught.value.passing


@pytest.mark.parametrize("arguments", ["", '{"a": "b'])
def test_a_call_that_the_cap_cut_off_is_not_whole(arguments):
    (call,) = decode(ANTHROPIC, Messages().add(Call("f", arguments)).stopped("max_tokens")).parts
    assert not call.whole


def test_an_id_that_could_not_be_sent_back_is_replaced():
    body = Messages().add(Call("f", id="functions.f:0"), Call("f", id="toolu_1")).body()
    assert [call.wire_id for call in decode(ANTHROPIC, body).parts] == [None, "toolu_1"]


def test_input_counts_what_was_read_and_written_and_later_counts_are_totals():
    first = {"input_tokens": 5, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20}
    last = {
        "input_tokens": None,
        "output_tokens": 9,
        "output_tokens_details": {"thinking_tokens": 4},
    }
    events = [
        {"type": "message_start", "message": {"usage": first | {"output_tokens": 1}}},
        {"type": "message_delta", "usage": {"output_tokens": 3, "cost": 0.25}},
        {"type": "message_delta", "usage": last},
    ]
    body = bent([*events, STOP], beyond_spec="a gateway adds its cost")
    assert decode(ANTHROPIC, body).usage == Usage(125, 9, 100, 4, cache_write_tokens=20, cost=0.25)


@pytest.mark.parametrize(
    ("given", "cost"),
    [
        ({"cost": 0.1 + 0.2}, 0.3),
        ({"cost": 0}, 0),
        ({"cost": {"total_cost": 2}}, 2),
        ({"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 10}}, 10.5),
        *(({"cost": bad}, None) for bad in (-1, float("inf"), float("nan"), 10**400, True, "1")),
        ({}, None),
    ],
)
def test_an_openai_style_shops_cost_and_cache_writes_are_read(given, cost):
    usage = {"prompt_tokens": 9, "prompt_tokens_details": {"cache_write_tokens": 4}, **given}
    body = bent([{"usage": usage}, {"usage": {"cost": None}}, "[DONE]"], beyond_spec="OpenRouter")
    assert decode(CHAT, body).usage == Usage(9, cache_write_tokens=4, cost=cost)


def test_an_answer_that_was_not_streamed_is_read_whole():
    blocks = [{"type": "text", "text": "a"}, {"type": "tool_use", "name": "f", "input": {"n": 1}}]
    body = json.dumps({"type": "message", "content": blocks, "usage": {"input_tokens": 3}})
    answer = decode(ANTHROPIC, body.encode())
    assert (plain(answer.parts), answer.usage) == (["a", ("call", "f", '{"n": 1}')], Usage(3))


def test_deltas_without_a_start_and_unknown_events_lose_no_words():
    def delta(type, **fields):
        return {"type": "content_block_delta", "index": 0, "delta": {"type": type, **fields}}

    events = [delta("thinking_delta", thinking="hm"), delta("new"), delta("text_delta", text="a")]
    body = bent([*events, {"type": "new"}, STOP], beyond_spec="a proxy that reuses an index")
    assert plain(decode(ANTHROPIC, body).parts) == [("thought", "hm", ""), "a"]


@pytest.mark.parametrize(
    ("fail", "passing", "overflow", "advice"),
    [
        (Fail(529, "Overloaded"), True, False, "later"),
        (Fail(500, "Invalid state; contact support"), True, False, "later"),
        (Fail(400, "prompt is too long: 200251 tokens > 200000 maximum"), False, True, "shorten"),
        (Fail(400, "You have reached your specified API usage limits."), False, False, "credit"),
    ],
)
def test_an_error_means_the_same_in_a_status_and_in_a_stream(fail, passing, overflow, advice):
    stream = Messages().add("half")
    stream.fail(fail)
    with pytest.raises(Fault) as caught:
        decode(ANTHROPIC, b"".join(map(streams.frame, stream.events)))
    for fault in (caught.value, from_body(fail.status, json.dumps(Messages.refusal(fail)))):
        assert (fault.passing, fault.overflow, advice in fault.advice) == (passing, overflow, True)
