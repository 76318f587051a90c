"""What the specs demand, where a plausible mistake would go unnoticed."""

import pytest

from spec import check, fixtures
from tests.wire.helpers import (
    CHAT,
    RESPONSES,
    TOOL,
    answered,
    decode,
    fed,
    items,
    plain,
    render,
    roles,
)
from wryme_actors import testing
from wryme_actors.history.entries import Call, Delivery, Hosted, Message, Nudge, Words
from wryme_actors.history.events import Brain, Heart
from wryme_actors.wire.responses.decoder import HANDLED
from wryme_actors.wire.responses.items import UNANSWERABLE

HI = Message("hi")
MCP = {"type": "mcp_call", "id": "mcp_1", "server_label": "s", "name": "find", "arguments": "{}"}
SEARCH = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
SEARCH["action"] = {"type": "search", "query": "rain"}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "f", "status": "completed"}


def carried(stream):
    return items(RESPONSES, [HI, *answered(RESPONSES, decode(RESPONSES, stream.body()).parts), HI])


def unfinished(stream):
    """The parts that the events so far give, with no final output to fall back on."""
    stream.output.clear()
    return decode(RESPONSES, stream.body()).parts


@pytest.mark.parametrize("warm", [False, True])
def test_every_system_message_is_said_once_as_instructions(warm):
    system = "Be brief.\n\nAn open page.\n\nFile this."
    later = [HI, *answered(RESPONSES, [Words("yes")], response_id="r1"), HI]
    for entries in ([HI], later):
        body = render(RESPONSES, entries, system=system, warm=warm)
        assert body["instructions"] == system
        assert "Be brief" not in str(body["input"])
    assert items(CHAT, later, system=system)[0] == {"role": "system", "content": system}


def test_a_finished_item_is_read_from_item():
    stream = fixtures.Responses().add()
    stream.event("response.output_item.done", output_index=0, item=CALL | {"arguments": "{}"})
    assert plain(unfinished(stream)) == [("call", "f", "{}")]


def test_arguments_stream_in_by_their_item_id():
    stream = fixtures.Responses().add()
    for id in "ab":
        stream.open(CALL | {"id": id, "call_id": f"call_{id}", "name": id, "arguments": ""})
    for id, delta in [("a", '{"x":'), ("b", '{"y":'), ("a", "1}"), ("b", "2}")]:
        stream.event(
            "response.function_call_arguments.delta", item_id=id, output_index=0, delta=delta
        )
    assert plain(unfinished(stream)) == [("call", "a", '{"x":1}'), ("call", "b", '{"y":2}')]


def test_the_words_said_before_a_call_are_carried_into_the_next_round():
    stream = fixtures.Responses().add("Let me look.", testing.Call("f"))
    _, words, call, result, _ = carried(stream)
    assert words["content"] == "Let me look."
    assert roles([call, result]) == ["function_call", "function_call_output"]


def test_reasoning_mcp_calls_and_hosted_items_are_carried_in_their_order():
    stream = fixtures.Responses().add(testing.Think("why", encrypted="e"))
    sent = carried(stream.item(MCP).add("Found.").item(SEARCH).add("Done."))[1:-1]
    assert roles(sent) == ["reasoning", "mcp_call", "assistant", "web_search_call", "assistant"]
    assert (sent[1], sent[3]) == (MCP, SEARCH)


def test_without_store_reasoning_is_carried_only_when_it_is_encrypted():
    stream = fixtures.Responses().add(testing.Think("a", "b"), testing.Think("c", "d", "secret"))
    _, reasoning, words, _ = carried(stream.add("So."))
    assert (reasoning["encrypted_content"], reasoning["summary"][0]["text"]) == ("secret", "c")
    assert words["role"] == "assistant"


def test_encrypted_reasoning_is_asked_for_when_a_reasoning_dial_is_set():
    assert "include" not in render(RESPONSES, [HI])
    for dials in ({"patience": "slow"}, {"brainy": "chatty"}):
        body = render(RESPONSES, [HI], dials)
        assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])


def test_without_store_words_go_as_a_plain_message_with_no_server_id():
    words = carried(fixtures.Responses().add("Hello."))[1]
    assert words == {"type": "message", "role": "assistant", "content": "Hello."}


def test_message_items_always_have_their_type():
    entries = [HI, *answered(RESPONSES, [Words("a")]), Delivery("b", id="d"), Nudge("c")]
    assert [item["type"] for item in items(RESPONSES, entries) if "role" in item] == ["message"] * 4


def test_hush_asks_for_no_summary():
    assert "reasoning" not in render(RESPONSES, [HI], {"brainy": "hush"})
    body = render(RESPONSES, [HI], {"brainy": "hush", "patience": "quick"})
    assert body["reasoning"] == {"effort": "low"}


@pytest.mark.parametrize("origin", [RESPONSES, CHAT])
def test_the_depth_limit_is_tool_choice_none_and_never_max_tool_calls(origin):
    body = render(origin, [HI], {"tinker_depth": 0}, tools=[TOOL], final=True)
    assert (body["tool_choice"], len(body["tools"])) == ("none", 1)
    assert "max_tool_calls" not in body
    assert "tool_choice" not in render(origin, [HI], final=True)


@pytest.mark.parametrize(("kind", "key"), [("delta", "delta"), ("done", "arguments")])
def test_mcp_arguments_come_in_mcp_call_arguments_events(kind, key):
    stream = fixtures.Responses().add()
    stream.open(MCP | {"arguments": ""})
    stream.within(f"mcp_call_arguments.{kind}", **{key: '{"q":1}'})
    stream.close(output="found")
    assert plain(unfinished(stream)) == [("hosted", "find", '{"q":1}', "found")]


@pytest.mark.parametrize("kind", ["reasoning_text", "reasoning"])
def test_raw_reasoning_is_heart_in_both_spellings_and_a_summary_is_brain(kind):
    stream = fixtures.Responses().add()
    stream.open({"type": "reasoning", "id": "rs_1", "summary": []})
    stream.within(f"{kind}.delta", content_index=0, delta="raw")
    for index, delta in enumerate(["first", "second"]):
        stream.within("reasoning_summary_text.delta", summary_index=index, delta=delta)
    decoder = fed(RESPONSES, stream.body())
    assert decoder.take_live() == [(Heart, "raw"), (Brain, "first\n\nsecond")]
    assert plain(decoder.finish().parts) == [("thought", "first\n\nsecond", "raw")]


@pytest.mark.parametrize(
    "error",
    [
        {"type": "mcp_protocol_error", "code": 32600, "message": "no such page"},
        {"type": "http_error", "code": 404, "message": "no such page"},
        {"type": "mcp_tool_execution_error", "content": [{"type": "text", "text": "no such page"}]},
    ],
)
def test_a_failed_mcp_call_shows_the_words_of_its_error(error):
    stream = fixtures.Responses().item(MCP | {"status": "failed", "error": error})
    assert plain(fed(RESPONSES, stream.body()).take_live()) == [
        ("failed", "find", "{}", "no such page")
    ]


@pytest.mark.parametrize("name", ["f", "server.f"])
@pytest.mark.parametrize("inline", [False, True])
def test_a_call_that_the_server_ran_is_shown_with_its_result_and_never_run_here(inline, name):
    stream, call = fixtures.Responses(), CALL | {"name": name, "arguments": "{}"}
    if inline:
        with stream.beyond_spec("some shops put the result in the call"):
            body = stream.item(call | {"output": "42"}).body()
    else:
        result = {"type": "function_call_output", "id": "fo_1", "call_id": "c1", "output": "42"}
        body = stream.item(call).item(result | {"status": "completed"}).body()
    decoder = fed(RESPONSES, body)
    (shown,), (part,) = decoder.take_live(), decoder.finish().parts
    assert (shown, type(part), part.id, part.output) == (part, Hosted, "c1", "42")
    sent = items(RESPONSES, [HI, *answered(RESPONSES, [part]), HI])
    assert [item["call_id"] for item in sent[1:-1]] == ["c1", "c1"]


def test_multi_agent_items_are_shown_and_carried():
    item = {"type": "multi_agent_call", "id": "ma_1", "action": "spawn", "output": "done"}
    stream = fixtures.Responses().item(item)
    parts = decode(RESPONSES, stream.body()).parts
    assert plain(parts) == [("hosted", "multi_agent_call", "spawn", "done")]
    assert items(RESPONSES, [HI, *answered(RESPONSES, parts), HI])[1] == item


IGNORED_EVENTS = {
    "we ask for no audio": "audio.delta audio.done audio.transcript.delta audio.transcript.done",
    "it opens a part that is still empty": "content_part.added reasoning_summary_part.added",
    "the finished item says it all": """
        code_interpreter_call.completed code_interpreter_call.in_progress
        code_interpreter_call.interpreting
        code_interpreter_call_code.delta code_interpreter_call_code.done
        custom_tool_call_input.delta custom_tool_call_input.done
        file_search_call.completed file_search_call.in_progress file_search_call.searching
        image_generation_call.completed image_generation_call.generating
        image_generation_call.in_progress image_generation_call.partial_image
        mcp_call.completed mcp_call.failed mcp_call.in_progress
        mcp_list_tools.completed mcp_list_tools.failed mcp_list_tools.in_progress
        shell_call_command.added shell_call_command.delta shell_call_command.done
        shell_call_output_content.delta shell_call_output_content.done
        web_search_call.completed web_search_call.in_progress web_search_call.searching
    """,
}
OWN_ITEMS = {"message", "reasoning", "function_call", "function_call_output"}
CARRIED_ITEMS = """
    additional_tools apply_patch_call_output code_interpreter_call compaction computer_call_output
    custom_tool_call_output file_search_call image_generation_call local_shell_call_output
    mcp_approval_response mcp_call mcp_list_tools program program_output shell_call
    shell_call_output tool_search_call tool_search_output web_search_call
"""


def test_every_event_type_of_both_specs_is_handled_or_knowingly_ignored(specs):
    named = {
        *check.types(specs[0], "ResponseStreamEvent"),
        *check.types(specs[1], "*StreamingEvent"),
    }
    ignored = {f"response.{kind}" for kinds in IGNORED_EVENTS.values() for kind in kinds.split()}
    assert named - HANDLED == ignored


def test_every_output_item_type_of_both_specs_is_handled_or_knowingly_left_unanswered(specs):
    named = {*check.types(specs[0], "OutputItem"), *check.types(specs[1], "ItemField")}
    assert named == {*OWN_ITEMS, *CARRIED_ITEMS.split(), *UNANSWERABLE}


@pytest.mark.parametrize("type", [*CARRIED_ITEMS.split(), *sorted(UNANSWERABLE)])
def test_any_other_item_is_shown_and_is_carried_unless_it_waits_for_an_answer(type):
    stream = fixtures.Responses()
    with stream.beyond_spec("only the type matters here"):
        (part,) = decode(RESPONSES, stream.item({"type": type, "id": "x"}).body()).parts
    assert not isinstance(part, Call)
    assert part.name == type
    assert part.ok == bool(part.items) == (type not in UNANSWERABLE)
