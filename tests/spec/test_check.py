import pytest

import spec
from spec import Violation, check_event, check_request, fixtures
from wryme_actors.testing import Call, Fail, Finish, Think

USER = {"type": "message", "role": "user", "content": "hi"}
CHAT_USER = {"role": "user", "content": "hi"}
TOOL = {"type": "function", "name": "f", "parameters": {"any": {"thing": 1}}, "strict": False}
MCP = {"type": "mcp_call", "id": "m", "server_label": "s", "name": "n", "arguments": "{}"}


def request(*items, **fields):
    return {"model": "m", "input": [*items] or [USER], **fields}


def call(id, arguments="{}"):
    return {"type": "function_call", "call_id": id, "name": "f", "arguments": arguments}


def result(id, output="ok"):
    return {"type": "function_call_output", "call_id": id, "output": output}


def chat_calls(*ids):
    function = {"name": "f", "arguments": "{}"}
    calls = [{"id": id, "type": "function", "function": function} for id in ids]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def chat_result(id):
    return {"role": "tool", "tool_call_id": id, "content": "ok"}


def problems(check, *arguments):
    try:
        check(*arguments)
    except Violation as violation:
        return str(violation)
    return ""


def event(type):
    return next(e for e in fixtures.Responses().add(Call("f")).events if e["type"] == type)


@pytest.mark.parametrize(
    ("type", "right", "wrong"),
    [
        ("response.output_item.done", "item", "output_item"),
        ("response.function_call_arguments.delta", "item_id", "output_item_id"),
    ],
)
def test_a_misnamed_event_field_is_rejected_in_place_of_the_right_one_or_beside_it(
    specs, type, right, wrong
):
    good = event(type)
    assert f"$.{wrong}" in problems(check_event, "responses", good | {wrong: good[right]})
    good[wrong] = good.pop(right)
    assert f"'{right}' is a required" in problems(check_event, "responses", good)


def test_an_event_without_its_sequence_number_is_rejected(specs):
    created = event("response.created")
    del created["sequence_number"]
    assert "'sequence_number' is a required" in problems(check_event, "responses", created)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (request(reasoning={"summary": "none"}), "refuses $.reasoning"),
        (request(max_tool_calls=0), "Open Responses refuses $.max_tool_calls"),
        (request(max_output_tokens=15), "refuses $.max_output_tokens"),
        (request(CHAT_USER), "neither spec has the type None"),
        (request(temprature=1), "names the key $.temprature"),
        (request(reasoning={"efort": "low"}), "names the key $.reasoning.efort"),
        (request(USER | {"content": [{"type": "input_text", "text": "a", "b": 1}]}), "[0].b"),
        (request(tools=[{"type": "function", "name": "f", "parameters": {}}]), "'strict'"),
        (request(tools=[TOOL | {"name": "a b"}]), "Open Responses refuses $.name"),
        (request(call("c" * 65), result("c" * 65)), "refuses $.call_id"),
        (request({"type": "reasoning", "summary": []}, USER), "'id' is a required"),
        (
            request({"type": "reasoning", "id": "r", "summary": [], "content": []}, USER),
            "Open Responses refuses $.content",
        ),
        (request({"type": "mcp_call", "id": "m"}, USER), "OpenAI refuses"),
    ],
)
def test_a_request_that_either_spec_refuses_or_neither_names_is_rejected(specs, body, said):
    assert problems(check_request, "responses", request(USER, call("c"), result("c"))) == ""
    assert said in problems(check_request, "responses", body)


def test_a_misspelt_chat_key_is_rejected_and_a_provider_key_only_in_a_message(specs):
    thought = chat_calls("a") | {"reasoning_content": ""}
    body = {"model": "m", "messages": [CHAT_USER, thought, chat_result("a")]}
    assert problems(check_request, "chat-completions", body) == ""
    for key in ("max_token", "reasoning_content"):
        assert f"$.{key}" in problems(check_request, "chat-completions", body | {key: 1})


def test_what_is_beyond_one_spec_on_purpose_passes(specs):
    inner = {"type": "and", "filters": [{"type": "eq", "key": "k", "value": 1}]}
    search = {"type": "file_search", "vector_store_ids": ["v"]}
    tools = [TOOL, {"type": "web_search"}, search | {"filters": {"type": "or", "filters": [inner]}}]
    body = request(USER, MCP, {"type": "multi_agent_call"}, USER, tools=tools)
    assert problems(check_request, "responses", body | {"reasoning": {"effort": "max"}}) == ""
    inner["type"] = "xor"
    assert "OpenAI refuses" in problems(check_request, "responses", body)


@pytest.mark.parametrize(
    ("items", "said"),
    [
        ([call("a")], "a is not followed"),
        ([call("a"), USER, result("a")], "a is not followed"),
        ([call("a"), call("b"), result("a"), call("c"), result("b")], "b is not followed"),
        ([call("a"), call("b"), result("b"), result("a")], "out of order"),
        ([call("a"), result("a"), result("a")], "repeated"),
        ([call("a"), result("a"), call("a"), result("a")], "two calls"),
        ([call("a", "[]"), result("a")], "not a JSON object"),
        ([call("a", '{"n": NaN}'), result("a")], "not a JSON object"),
        ([call("a"), result("a", "")], "is empty"),
        ([USER | {"content": " "}], "is empty"),
        ([USER | {"role": "system"}], "system message"),
        ([{"type": "reasoning", "id": "r", "summary": []}], "nothing after it"),
    ],
)
def test_a_broken_conversation_is_rejected(items, said):
    assert said in problems(check_request, "responses", request(USER, *items))


@pytest.mark.parametrize(
    "messages",
    [
        [chat_calls("a", "b"), chat_result("a")],
        [chat_calls("a"), chat_calls("b"), chat_result("a"), chat_result("b")],
        [{"role": "assistant", "content": None}],
        [{"role": "system", "content": "late"}],
    ],
)
def test_a_broken_chat_conversation_is_rejected(messages):
    with pytest.raises(Violation):
        check_request("chat-completions", {"model": "m", "messages": [CHAT_USER, *messages]})


def test_a_warm_request_must_answer_the_calls_that_the_shop_holds():
    earlier = [USER, call("a", "{broken")]
    answer, other = (request(item, previous_response_id="r") for item in (result("a"), USER))
    assert problems(check_request, "responses", answer, earlier) == ""
    assert problems(check_request, "responses", answer, None) == ""
    assert "a is not followed" in problems(check_request, "responses", other, earlier)


@pytest.mark.parametrize("kind", [fixtures.Responses, fixtures.Chat])
def test_every_builder_makes_events_that_both_specs_allow(specs, kind):
    stream = kind().add(Think("brain", "heart", "secret"), "words", Call("f", {"a": 1}))
    stream.fail(Fail(429, code="busy"))
    stream.body(Finish(incomplete=True))
    assert {problems(check_event, stream.protocol, event) for event in stream.events} == {""}


def test_a_fixture_checks_itself_unless_it_gives_a_reason(specs):
    stream = fixtures.Responses().item(MCP)
    with pytest.raises(Violation, match="neither spec has"):
        stream.event("response.made_up")
    with stream.beyond_spec("a vendor's own event"):
        stream.event("response.made_up")
    assert b"response.made_up" in stream.body()
    with pytest.raises(ValueError, match="reason"):
        fixtures.bent([{}], beyond_spec="")


def test_without_the_specs_the_conversation_is_still_checked(monkeypatch):
    monkeypatch.setattr(spec.check, "pulled", lambda: None)
    assert problems(check_request, "responses", request(temprature=1)) == ""
    assert "not followed" in problems(check_request, "responses", request(call("a")))
