import json
from pathlib import Path

import pytest

from tests.wire.helpers import decode, origin_of, plain
from wryme_actors import Usage
from wryme_actors.config.shop import Quirk
from wryme_actors.wire.faults import Fault, from_body

CAPTURES = Path(__file__).with_name("captures")
WHY = "The user asks about France."
SPACED, TIGHT = (("call", "get_weather", f'{{"city":{gap}"Paris"}}') for gap in (" ", ""))
HALF = ("broken", "get_weather", '{"city": "')


def answer(name, **expected):
    return decode(origin_of(name), (CAPTURES / f"{name}.sse").read_bytes(), **expected)


def refusal(name):
    recorded = json.loads((CAPTURES / f"{name}.error.json").read_bytes())
    return from_body(recorded["status"], recorded["body"])


@pytest.mark.parametrize(
    ("name", "parts"),
    {
        "llama-chat-tool": [SPACED],
        "llama-chat-reasoning": [("thought", "", WHY), "It is Paris."],
        "llama-responses-tool": [SPACED],
        "llama-responses-reasoning": [("thought", "", WHY), "It is Paris."],
        "ollama-chat-reasoning": [("thought", "", WHY), "It is Paris."],
        "ollama-chat-words-then-tool": ["Let me check.", TIGHT],
        "ollama-chat-malformed-call": [],
        "ollama-responses-reasoning": [("thought", WHY, ""), "It is Paris."],
        "ollama-responses-words-then-tool": ["Let me check.", TIGHT],
    }.items(),
)
def test_a_recorded_answer_has_each_part_once(name, parts):
    got = answer(name, cap=80)
    assert (plain(got.parts), got.cut_short) == (parts, None)


@pytest.mark.parametrize("name", ["llama-chat-cutoff-in-tool", "llama-responses-cutoff-in-tool"])
def test_a_call_cut_off_by_the_cap_is_not_whole(name):
    got = answer(name, cap=21)
    assert (plain(got.parts), got.cut_short) == ([HALF], "max_output_tokens")


@pytest.mark.parametrize(
    ("name", "usage"),
    [
        ("llama-messages-tool", Usage(250, 30, 1)),
        ("llama-messages-think", Usage(286, 42, 80)),
        ("ollama-messages-tool", Usage(238, 29)),
        ("ollama-messages-think", Usage(274, 41)),
    ],
)
def test_a_recorded_messages_stream_has_its_call_its_thinking_and_its_final_counts(name, usage):
    got = answer(name)
    *thoughts, call = got.parts
    assert (call.name, json.loads(call.arguments), got.usage) == (
        "weather",
        {"city": "Oslo"},
        usage,
    )
    # Neither server signs its thinking, so there is nothing to send back.
    assert [(bool(one.brain), one.opaque) for one in thoughts] == [(True, {})] * ("think" in name)


def test_words_cut_off_by_the_cap_are_incomplete_though_ollama_says_completed():
    assert answer("ollama-responses-cutoff", cap=16).cut_short == "max_output_tokens"


def test_llama_servers_cached_tokens_are_read():
    assert answer("llama-responses-followup").usage == Usage(350, 10, 336)


def test_ollama_is_caught_ignoring_the_previous_response_id():
    with pytest.raises(Fault) as caught:
        answer("ollama-responses-previous-response-id", warm=True, previous_response_id="resp_1")
    assert caught.value.remedies == (Quirk.NO_WARM,)


@pytest.mark.parametrize(
    ("name", "quirk"),
    [
        ("llama-responses-previous-response-id", Quirk.NO_WARM),
        ("ollama-chat-tools-unsupported", Quirk.NO_TOOLS),
        ("ollama-responses-reasoning-unsupported", Quirk.NO_REASONING),
    ],
)
def test_a_recorded_refusal_names_the_feature_to_drop(name, quirk):
    assert refusal(name).remedies[0] is quirk


def test_overflow_and_an_unknown_model_are_lasting_errors():
    overflow, unknown = map(
        refusal, ["llama-chat-context-overflow", "ollama-responses-unknown-model"]
    )
    assert (overflow.overflow, overflow.passing) == (True, False)
    assert (unknown.overflow, unknown.passing) == (False, False)
    assert "no-such-model" in str(unknown)
