"""What shops send that is nearly right, on both protocols."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spec import fixtures
from tests.wire.helpers import CHAT, RESPONSES, decode, fed, items, outcome, plain
from tests.wire.test_chat_stream import chunk, piece
from wryme_actors import Citation, Message, Step, Usage
from wryme_actors.history.entries import Hosted, Words
from wryme_actors.history.events import Heart, Text

both = pytest.mark.parametrize("origin", [CHAT, RESPONSES], ids=["chat", "responses"])


def bent(*events):
    return fixtures.bent(events, beyond_spec="servers bend the specs in these ways")


def ending(origin, cut=False, **fields):
    if origin is CHAT:
        return [chunk("length" if cut else "stop") | fields, "[DONE]"]
    return [{"type": f"response.{'incomplete' if cut else 'completed'}", "response": fields}]


def content(origin, *deltas):
    if origin is CHAT:
        return [chunk(content=delta) for delta in deltas]
    return [{"type": "response.output_text.delta", "item_id": "m", "delta": d} for d in deltas]


def call(origin, *deltas):
    if origin is CHAT:
        return [piece(0, "c", "f"), *(piece(arguments=delta) for delta in deltas)]
    kind, item = "response.function_call_arguments.delta", {"type": "function_call", "id": "c"}
    added = {"type": "response.output_item.added", "item": item | {"name": "f"}}
    return [added, *({"type": kind, "item_id": "c", "delta": delta} for delta in deltas)]


def cut_at(text, cuts):
    return [text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]


@both
@pytest.mark.parametrize(
    ("output", "total", "reasoning", "cached", "expected"),
    [
        (9, 5041, 5000, 0, Usage(32, 5009, 0, 5000)),
        (9, 5041, None, 0, Usage(32, 5009, 0, 5000)),
        (9, None, 5000, 0, Usage(32, 5009, 0, 5000)),
        (90, 127, 5, 0, Usage(32, 95, 0, 5)),
        (5009, 5041, 5000, 0, Usage(32, 5009, 0, 5000)),
        (9, 741, 0, 700, Usage(732, 9, 700, 0)),
        (9, 3, 0, 0, Usage(32, 9)),
    ],
)
def test_every_token_of_the_total_counts_once(origin, output, total, reasoning, cached, expected):
    names = ("prompt", "completion") if origin is CHAT else ("input", "output")
    usage = {
        f"{names[0]}_tokens": 32,
        f"{names[1]}_tokens": output,
        "total_tokens": total,
        f"{names[0]}_tokens_details": {"cached_tokens": cached},
        f"{names[1]}_tokens_details": {"reasoning_tokens": reasoning},
    }
    end = ending(origin, usage=usage)
    answer = decode(origin, bent(*content(origin, "hi"), end[0], *end), cap=output + 1)
    assert (answer.usage, answer.cut_short) == (expected, None)


@both
@pytest.mark.parametrize(
    ("text", "heart", "words"),
    [
        ("<think>a < b</think>\n\nYes <think>c</think>", "a < b", "Yes <think>c</think>"),
        ("\n <Thinking>a</think></THINKING>b", "a</think>", "b"),
        ("[THINK]a[/THINK]b", "a", "b"),
        ("<reasoning>a</reasoning><reasoning>b</reasoning><c>", "ab", "<c>"),
        ("<think></think>b", "", "b"),
        (" Use <think>a</think>", "", " Use <think>a</think>"),
        ("<thinker>", "", "<thinker>"),
        (" <thi", "", " <thi"),
    ],
)
def test_an_opening_think_block_is_reasoning_wherever_it_is_cut(origin, text, heart, words):
    for deltas in [list(text), *(cut_at(text, [at]) for at in range(len(text)))]:
        events = [*content(origin, *deltas), *ending(origin)]
        shown, _, parts, *_ = outcome(origin, map(bent, events))
        assert (shown.get(Heart, ""), shown[Text]) == (heart, words)
        assert parts == [("thought", "", heart)] * bool(heart) + [words]


def test_a_think_block_in_a_message_that_never_streamed_is_reasoning():
    output = [{"type": "message", "content": [{"text": "<think>a</think>b"}]}]
    shown, _, parts, *_ = outcome(RESPONSES, [bent(*ending(RESPONSES, output=output))])
    assert (shown, parts) == ({Heart: "a", Text: "b"}, [("thought", "", "a"), "b"])


@both
def test_a_think_block_that_never_closes_is_not_lost(origin):
    begun, thought = content(origin, "<think>so", " far</th"), ("thought", "", "so far</th")
    assert plain(fed(origin, bent(*begun)).partial()) == [thought]
    assert plain(decode(origin, bent(*begun, *ending(origin, cut=True))).parts) == [thought]
    called = decode(origin, bent(*begun, *call(origin, "{}"), *ending(origin)))
    assert plain(called.parts) == [thought, ("call", "f", "{}")]
    assert plain(decode(origin, bent(*begun, *ending(origin))).parts) == ["<think>so far</th"]


NESTED = '{"a":{"a":{"a":"{}"}}}'


@both
@given(cuts=st.lists(st.integers(1, len(NESTED) - 1), max_size=6, unique=True).map(sorted))
def test_arguments_are_the_same_as_fragments_and_as_repeats(origin, cuts):
    for deltas in cut_at(NESTED, cuts), [*(NESTED[:at] for at in cuts), NESTED]:
        answer = decode(origin, bent(*call(origin, *deltas), *ending(origin)))
        assert plain(answer.parts) == [("call", "f", NESTED)]


@both
def test_repeats_may_each_be_closed(origin):
    deltas = "{}", '{"a":"x"}', '{"a":"xy"}', '{"a":"xy","b":[1]}'
    answer = decode(origin, bent(*call(origin, *deltas), *ending(origin)))
    assert plain(answer.parts) == [("call", "f", deltas[-1])]


@pytest.mark.parametrize("whole", ['{"a":1}', '{"a"{"a":1}'])
def test_repeats_are_mended_whatever_the_finished_item_holds(whole):
    output = [{"type": "function_call", "id": "c", "name": "f", "arguments": whole}]
    body = bent(*call(RESPONSES, '{"a"', '{"a":1}'), *ending(RESPONSES, output=output))
    assert plain(decode(RESPONSES, body).parts) == [("call", "f", '{"a":1}')]


@both
def test_the_inside_of_arguments_that_were_cut_off_is_not_taken_for_a_repeat(origin):
    body = bent(*call(origin, '{"a":', '{"a":1}'), *ending(origin, cut=True))
    assert plain(decode(origin, body).parts) == [("broken", "f", '{"a":{"a":1}')]


PAGE = {"url": "https://tides.example/", "title": "Tides"}
FLAT, INNER = {"type": "url_citation", **PAGE}, {"type": "url_citation", "url_citation": PAGE}
PART = {"type": "output_text", "text": "High.", "annotations": [FLAT, {"type": "file_path"}]}
ITEM = {"type": "message", "id": "m", "content": [PART]}
ADDED = {"type": "response.output_text.annotation.added", "item_id": "m", "annotation": FLAT}


@pytest.mark.parametrize(
    ("origin", "events", "last"),
    [
        (CHAT, [chunk(annotations=[INNER]), chunk(annotations=[INNER])], {}),
        (CHAT, [{"choices": [{"message": {"content": "High.", "annotations": [INNER]}}]}], {}),
        (CHAT, [{"citations": [PAGE["url"]]}, chunk(annotations=[FLAT])], {}),
        (RESPONSES, [ADDED], {}),
        (RESPONSES, [{"type": "response.content_part.done", "item_id": "m", "part": PART}], {}),
        (RESPONSES, [{"type": "response.output_item.done", "item": ITEM}], {}),
        (RESPONSES, [], {"output": [ITEM]}),
        (RESPONSES, [ADDED], {"output": [ITEM]}),
    ],
)
def test_a_citation_is_kept_once_wherever_it_comes(origin, events, last):
    answer = decode(origin, bent(*content(origin, "High."), *events, *ending(origin, **last)))
    assert answer.parts == (Words("High.", citations=(Citation(**PAGE),)),)


SHELL = {"type": "shell_call", "id": "s", "call_id": "c", "action": {"commands": ["ls"]}}
RAN = {"type": "shell_call_output", "id": "o", "call_id": "c", "output": []}
LOCAL = SHELL | {"environment": {"type": "local"}}
SEARCH = {"type": "tool_search_call", "id": "t", "call_id": "c", "execution": "client"}


def replayed(parts):
    sent = items(RESPONSES, [Message("a"), Step(tuple(parts), RESPONSES), Message("b")])
    return [item["type"] for item in sent if item["type"] != "message"]


@pytest.mark.parametrize("item", [LOCAL, SEARCH, SHELL, RAN], ids=json.dumps)
def test_a_hosted_call_or_output_is_never_replayed_without_the_other(item):
    answer = decode(RESPONSES, bent(*ending(RESPONSES, id="r", output=[item])), warm=True)
    assert answer.parts[0].ok == (item not in (LOCAL, SEARCH))
    assert answer.response_id is None
    assert replayed(answer.parts) == replayed([Hosted("c", "stored", items=(item,))]) == []


def test_a_shell_call_that_the_server_ran_is_replayed_with_its_output():
    answer = decode(RESPONSES, bent(*ending(RESPONSES, id="r", output=[SHELL, RAN])), warm=True)
    assert (replayed(answer.parts), answer.response_id) == ([SHELL["type"], RAN["type"]], "r")
