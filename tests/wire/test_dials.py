import json

import pytest

from tests.wire.helpers import CHAT, RESPONSES, TOOL, answered, items, render, request
from wryme_actors.config.shop import Quirk
from wryme_actors.history.entries import Call, Message, Words
from wryme_actors.history.transcript import Transcript
from wryme_actors.wire.renderer import Renderer

HI = [Message("hi")]
EFFORTS = {"bare": "none", "swift": "minimal", "quick": "low", "steady": "medium"}
EFFORTS |= {"slow": "high", "deep": "xhigh", "max": "max"}
both = pytest.mark.parametrize("origin", [RESPONSES, CHAT], ids=lambda origin: origin.protocol)


def results(origin, dials):
    """The results that are sent of four earlier rounds and one of the running turn."""
    entries = [*HI]
    for n, turn in enumerate([1, 1, 1, 1, 2]):
        entries += answered(
            origin, [Words(f"step {n}"), Call(f"c{n}", "f", "{}")], str(n) * 10, turn
        )
    sent = items(origin, entries, dials, turn=2)
    texts = [i.get("output") or i["content"] for i in sent if "output" in i or "tool_call_id" in i]
    assert str(sent).count("step ") == len(texts)
    return texts


def test_a_station_with_no_dials_sends_none():
    assert render(RESPONSES, HI, {"voice": "alto"}).keys() == {"model", "stream", "store", "input"}
    assert render(CHAT, HI).keys() == {"model", "stream", "stream_options", "messages"}


@both
@pytest.mark.parametrize("boldness", [0, 0.7, 2])
def test_boldness_is_the_temperature(origin, boldness):
    assert render(origin, HI, {"boldness": boldness})["temperature"] == boldness


@pytest.mark.parametrize(("word", "effort"), EFFORTS.items())
def test_patience_is_the_reasoning_effort(word, effort):
    for patience in (word, effort):
        assert render(RESPONSES, HI, {"patience": patience})["reasoning"] == {"effort": effort}
        assert render(CHAT, HI, {"patience": patience})["reasoning_effort"] == effort


@pytest.mark.parametrize(
    ("word", "summary"), [("murmur", "concise"), ("chatty", "auto"), ("gabby", "detailed")]
)
def test_brainy_is_the_reasoning_summary_which_chat_lacks(word, summary):
    assert render(RESPONSES, HI, {"brainy": word})["reasoning"] == {"summary": summary}
    assert render(CHAT, HI, {"brainy": word}) == render(CHAT, HI)


@pytest.mark.parametrize(
    ("origin", "remedies", "key", "cap"),
    [
        (RESPONSES, [], "max_output_tokens", 16),
        (CHAT, [], "max_tokens", 5),
        (CHAT, [Quirk.MAX_COMPLETION_TOKENS], "max_completion_tokens", 5),
    ],
)
def test_verbosity_is_the_output_cap_and_the_decoder_is_told(origin, remedies, key, cap):
    assert render(origin, HI, {"verbosity": 99}, remedies=remedies)[key] == 99
    rendered = Renderer().render(Transcript(0, HI), request(origin, {"verbosity": 5}, remedies))
    assert json.loads(rendered.body)[key] == rendered.expected.cap == cap


@both
@pytest.mark.parametrize(("keep", "kept"), [("all", "01234"), (2, "34"), ("50%", "234"), (0, "4")])
def test_tinker_keep_drops_the_oldest_steps_whole_and_spares_the_running_turn(origin, keep, kept):
    assert results(origin, {"tinker_keep": keep}) == [digit * 10 for digit in kept]


@both
@pytest.mark.parametrize("clip", [4, "40%"])
def test_tinker_clip_shortens_results_and_spares_the_running_turn(origin, clip):
    assert results(origin, {"tinker_clip": clip})[-2:] == ["33\n[6 characters cut]\n33", "4" * 10]


def test_hosted_tools_and_extra_fields_are_added_to_ours():
    extra = {
        "reasoning": {"summary": "auto"},
        "include": ["message.output_text.logprobs"],
        "top_p": 1,
    }
    dials = {"patience": "slow", "hosted": ["web_search"], "extra": extra}
    body = render(RESPONSES, HI, dials, tools=[TOOL])
    assert [tool["type"] for tool in body["tools"]] == ["function", "web_search"]
    assert body["reasoning"] == {"effort": "high", "summary": "auto"}
    assert (len(body["include"]), body["top_p"]) == (2, 1)


def test_a_schema_is_sent_in_each_protocols_field():
    schema = {"type": "object"}
    text = render(RESPONSES, HI, {"extra": {"text": {"verbosity": "low"}}}, schema=schema)["text"]
    assert (text["format"]["schema"], text["verbosity"]) == (schema, "low")
    assert render(CHAT, HI, schema=schema)["response_format"]["json_schema"]["schema"] == schema


@pytest.mark.parametrize(
    ("quirk", "from_responses", "from_chat"),
    [
        (Quirk.NO_TOOLS, "tools tool_choice", "tools tool_choice"),
        (Quirk.NO_TOOL_CHOICE, "tool_choice", "tool_choice"),
        (Quirk.NO_REASONING, "reasoning include", "reasoning_effort"),
        (Quirk.NO_REASONING_SUMMARY, "reasoning", ""),
        (Quirk.NO_REASONING_REPLAY, "include", ""),
        (Quirk.NO_TEMPERATURE, "temperature", "temperature"),
        (Quirk.NO_SCHEMA, "text", "response_format"),
        (Quirk.NO_STREAM_OPTIONS, "", "stream_options"),
    ],
)
def test_a_refused_feature_is_dropped_and_nothing_else(quirk, from_responses, from_chat):
    dials = {"boldness": 1, "patience": "slow", "brainy": "chatty"}
    fields = {"tools": [TOOL], "final": True, "schema": {"type": "object"}}
    for origin, keys in ((RESPONSES, from_responses), (CHAT, from_chat)):
        full, less = (render(origin, HI, dials, remedies=r, **fields) for r in ([], [quirk]))
        assert {key for key in full if full[key] != less.get(key)} == set(keys.split())
