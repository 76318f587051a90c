"""Responses streams as servers really send them."""

import itertools
import json
from unittest import mock

import pytest

from spec import fixtures
from tests.wire.helpers import RESPONSES, decode, fed, outcome, plain
from wryme_actors.config.shop import Quirk
from wryme_actors.history.events import Text
from wryme_actors.testing import Call, Finish, Think
from wryme_actors.wire.faults import Fault
from wryme_actors.wire.responses import decoder as responses_decoder

PARTS = [("thought", "why", "how"), "Look.", ("call", "f", '{"a": 1}'), ("call", "f", '{"b": 2}')]


def events():
    stream = fixtures.Responses().add(Think("why", "how"), "Look.")
    return stream.add(Call("f", {"a": 1}), Call("f", {"b": 2}), Finish()).events


def body(events):
    return fixtures.bent(events, beyond_spec="servers leave out, blank and repeat any field")


def changed(value, keys, blank):
    if isinstance(value, list):
        return [changed(item, keys, blank) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {k: changed(v, keys, blank) for k, v in value.items() if k not in keys}
    return kept if blank == "absent" else kept | dict.fromkeys(value.keys() & keys, blank)


def subsets(things):
    return [c for n in range(len(things) + 1) for c in itertools.combinations(things, n)]


@pytest.mark.parametrize("lacking", subsets([".added", ".delta", ".done", "output"]), ids=str)
def test_each_item_stands_once_whichever_of_its_mentions_are_lacking(lacking):
    sent = [event for event in events() if not event["type"].endswith(lacking)]
    if "output" in lacking:
        sent[-1]["response"]["output"] = None
    expected = PARTS
    if {".done", "output"} <= {*lacking}:  # only the openings name the calls
        name = "" if ".added" in lacking else "f"
        expected = [*PARTS[:2], *(("call", name, call[2]) for call in PARTS[2:])]
        if ".delta" in lacking:
            expected = [("call", "f", "{}")] * 2 if name else []
    shown, _, parts, *_ = outcome(RESPONSES, [body(sent)])
    assert parts == expected
    assert shown.get(Text) == ("Look." if "Look." in expected else None)


@pytest.mark.parametrize("blank", ["absent", None, ""])
def test_any_ids_and_numbers_may_be_absent_null_or_blank(blank):
    numbers = ("sequence_number", "content_index", "summary_index", "status")
    for keys in subsets(["id", "item_id", "call_id", "output_index"]):
        sent = changed(events(), {*keys, *numbers}, blank)
        assert plain(decode(RESPONSES, body(sent)).parts) == PARTS, keys


def test_a_reused_output_index_does_not_merge_items():
    assert plain(decode(RESPONSES, body(changed(events(), {"output_index"}, 0))).parts) == PARTS


def test_repeated_done_events_and_a_final_output_under_new_ids_add_nothing():
    sent = [copy for event in events() for copy in [event] * (1 + event["type"].endswith(".done"))]
    for number, item in enumerate(sent[-1]["response"]["output"]):
        sent[-1]["response"]["output"][number] = item | {"id": f"new_{number}"}
    shown, _, parts, *_ = outcome(RESPONSES, [body(sent)])
    assert (shown[Text], parts) == ("Look.", PARTS)


def test_a_later_blank_overwrites_nothing():
    blanked = {"name", "arguments", "content", "summary", "text", "call_id"}
    sent = [
        e if e["type"].endswith(("added", "delta")) else changed(e, blanked, "") for e in events()
    ]
    parts = decode(RESPONSES, body(sent)).parts
    assert plain(parts) == PARTS
    assert parts[-1].wire_id.startswith("call_")


def test_arguments_that_come_as_an_object_are_kept_as_text():
    item = {"type": "function_call", "name": "f", "arguments": {"n": 1}}
    sent = [{"type": "response.completed", "response": {"output": [item]}}]
    assert plain(decode(RESPONSES, body(sent)).parts) == [("call", "f", '{"n": 1}')]


def test_unknown_events_and_a_hosted_tools_own_failure_are_no_error():
    odd = [{"type": "response.novel"}, {"type": 5}, {}, "ping", "[]"]
    odd.append({"type": "response.mcp_call.failed", "error": {"message": "no such page"}})
    assert plain(decode(RESPONSES, body([*odd, *events()])).parts) == PARTS


def test_a_refusal_is_words():
    stream = fixtures.Responses().add()
    stream.event(
        "response.refusal.delta", item_id="m", output_index=0, content_index=0, delta="No."
    )
    assert plain(decode(RESPONSES, stream.body()).parts) == ["No."]


@pytest.mark.parametrize(
    "event",
    [
        {"type": "error", "code": "context_length_exceeded", "message": "Sorry."},
        {"type": "error", "error": {"code": "context_length_exceeded"}},
        {"type": "response.error", "code": "context_length_exceeded", "message": "Sorry."},
        {"type": "response.failed", "response": {"error": {"message": "prompt is too long"}}},
        {"type": "response.completed", "response": {"error": "prompt is too long"}},
    ],
)
def test_every_spelling_of_an_error_event_is_classified(event):
    with pytest.raises(Fault) as caught:
        decode(RESPONSES, body([event]))
    assert caught.value.overflow


def test_done_is_no_terminal_event_and_what_came_is_kept_without_its_calls():
    decoder = fed(RESPONSES, body([*events()[:-1], "[DONE]"]))
    with pytest.raises(Fault) as caught:
        decoder.finish()
    assert caught.value.passing
    assert plain(decoder.partial()) == PARTS[:2]


@pytest.mark.parametrize("echo", ["absent", None, "another"])
def test_a_response_that_does_not_echo_the_previous_id_is_discarded(echo):
    sent = body(changed(events(), {"previous_response_id"}, echo))
    with pytest.raises(Fault) as caught:
        decode(RESPONSES, sent, warm=True, previous_response_id="r1")
    assert caught.value.remedies == (Quirk.NO_WARM,)


def test_the_response_id_is_kept_only_if_the_chain_can_go_on_from_it():
    def kept(warm, *ids):
        stream = fixtures.Responses(previous="r1").add(*(Call("f", id=id) for id in ids))
        answer = decode(RESPONSES, stream.body(), warm=warm, previous_response_id="r1")
        return answer.response_id == stream.id

    assert [kept(True, "a"), kept(False, "a"), kept(True, "a", "a")] == [True, False, False]


def test_a_whole_response_in_place_of_a_stream_is_read():
    whole = json.dumps(events()[-1]["response"], indent=1).encode()
    assert plain(decode(RESPONSES, whole).parts) == PARTS


def test_the_final_output_is_merged_in_work_proportional_to_its_length(monkeypatch):
    ids = mock.Mock(wraps=responses_decoder._ids)
    monkeypatch.setattr(responses_decoder, "_ids", ids)
    calls = [{"type": "function_call", "id": str(n), "name": "f"} for n in range(200)]
    sent = [{"type": "response.output_item.done", "item": call} for call in calls]
    sent.append({"type": "response.completed", "response": {"output": calls[::-1]}})
    assert len(decode(RESPONSES, body(sent)).parts) == len(calls)
    assert ids.call_count < 20 * len(calls)
