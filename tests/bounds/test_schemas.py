"""No schema, and no value that is checked against one, can make the work large."""

import json
import subprocess
import sys

import jsonschema
import pytest
import regress
from hypothesis import given
from hypothesis import strategies as st

from tests.bounds import hostile
from tests.bounds.hostile import external, of_x
from wryme_actors import ConfigError, Limits, Refused, Status, ToolError, tool
from wryme_actors.testing import Call
from wryme_actors.tools.schema import patterns, schemas, work
from wryme_actors.tools.schema.validation import checker
from wryme_actors.tools.toolbox import Toolbox


def declared(schema):
    return [{"name": "t", "parameters": schema}]


def matches(pattern, text):
    with work.metered():
        return patterns.matches(pattern, text)


def test_every_hostile_input_is_dealt_with_under_a_cap_on_memory():
    subprocess.run([sys.executable, hostile.__file__], check=True)


async def test_a_schema_that_stands_for_a_vast_one_is_refused_by_the_name_of_its_limit(start_here):
    with pytest.raises(ConfigError, match=r"Limits\.schema_steps"):
        external(hostile.UNDECLARABLE["allOf"])
    async with start_here() as supervisor:
        window = await supervisor.window("w")
        with pytest.raises(Refused, match=r"Limits\.schema_steps"):
            await window.say("hi", schema=hostile.UNDECLARABLE["anyOf"])


@pytest.mark.parametrize("name", hostile.LINEAR)
def test_what_would_backtrack_or_compare_every_pair_gets_its_true_verdict(name):
    schema, value = hostile.LINEAR[name]
    with pytest.raises(ToolError, match=r"does not match|not allowed|non-unique"):
        external(schema)._parse(json.dumps({"x": value}))


async def test_a_call_that_cannot_be_checked_fails_alone(start, fake):
    schema, text = hostile.UNCHECKABLE["a backreference"]
    echo = tool(lambda x: x, name="echo", schema=schema)
    fake.script([Call("echo", {"x": text}), Call("echo", {"x": "aa"})], "Done.")
    async with start(echo) as supervisor:
        assert (await (await supervisor.window("w")).ask("go")).text == "Done."
    (_, first), (_, second) = fake.requests[-1].lines[-2:]
    assert "Limits.schema_steps" in first
    assert second == "aa"


async def test_a_hostile_schema_that_is_already_stored_fails_only_its_turn(start, monkeypatch):
    with monkeypatch.context() as unchecked:
        unchecked.setattr(Toolbox, "select", lambda *given: {})
        async with start() as supervisor:
            await supervisor.window("w", external_tools=declared(hostile.UNDECLARABLE["allOf"]))
    async with start() as supervisor:
        window = await supervisor.window("w")
        assert "Limits.schema_steps" in (await (await window.say("hi")).wait()).error
        await supervisor.window("w", external_tools=[])
        assert (await window.ask("hi")).status == Status.COMPLETED


@pytest.mark.parametrize("schema", [hostile.UNDECLARABLE["allOf"], {"allOf": 5}])
async def test_a_hostile_schema_of_an_answer_fails_only_its_turn(start, monkeypatch, schema):
    # It gets past the check, as if it were already stored.
    monkeypatch.setattr("wryme_actors.handles.admission.portable", lambda schema: schema)
    async with start() as supervisor:
        window = await supervisor.window("w")
        assert "the schema" in (await (await window.say("hi", schema=schema)).wait()).error
        assert (await window.ask("hi")).status == Status.COMPLETED


def test_a_window_has_only_so_many_external_tools():
    toolbox, tools = Toolbox(limits=Limits(external_tools=2)), [{"name": n} for n in "abc"]
    assert [*toolbox.select(None, tools[:2])] == ["a", "b", "inbox"]
    with pytest.raises(ConfigError, match=r"Limits\.external_tools"):
        toolbox.select(None, tools)


def test_hundreds_of_ordinary_tools_fit():
    word = {"type": "string", "description": "What it is for. " * 5, "pattern": r"^[\w-]{1,64}$"}
    schema = {"properties": {f"p{n}": word for n in range(10)}, "required": ["p0"]}
    tools = [{"name": f"t{n}", "parameters": schema} for n in range(512)]
    assert len(Toolbox().select(None, tools)) == 513


async def test_calls_past_the_limit_are_dropped_with_a_warning(start, fake):
    ran = []
    note = tool(lambda n: ran.append(n), name="note")
    fake.script([Call("note", {"n": n}) for n in range(4)], "Done.")
    async with start(note, step_calls=2) as supervisor:
        reply = await (await supervisor.window("w")).ask("go")
    assert sorted(ran) == [0, 1]
    assert "Limits.step_calls" in reply.warnings[0]


def test_an_answer_too_large_to_mend_is_still_read():
    numbers = [*range(150_000)]
    assert schemas.answer_as(list[int], f"```json\n{numbers}\n```") == numbers


def test_a_fence_that_never_closes_is_no_answer():
    with pytest.raises(ValueError, match="malformed"):
        schemas.answer_as(int, "```" + " " * 1_000_000)


def test_a_reference_to_another_document_is_never_fetched():
    with pytest.raises(ConfigError, match="none is fetched"):
        checker({"$ref": "urn:example:other"})(1)


@pytest.mark.parametrize(
    ("pattern", "right", "wrong"),
    [
        (
            r"^(?!\.)(?!.*\.\.)[\w'+\-\.]*\w@([a-z0-9][a-z0-9\-]*\.)+[a-z]{2,}$",
            "a.b@c.de",
            "a..b@c.de",
        ),
        (r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$", "-1.5", "٣"),
        (r"^(?!\s*$).+", "word " * 2_000, "\u2003 "),
        (r"^((?!no).)*$", "word " * 100, "a no b"),
        (r"^(?<q>['\"]).*\k<q>$", "'a'", "'a\""),
        (r"^(?P<c>.)(?P=c)\Z", "aa", "ab"),
        (r"^[\p{L}\p{N}]{1,255}$", "Åsa1", "a b"),
        (r"^.{0,5000}$", "a" * 5_000, "a\rb"),
        (r"^\ud83d\ude00[^\ud800-\udfff]\cJ{a}$", "😀é\n{a}", "😀é{a}"),
        (r"\bcat\b", "word " * 100 + "cat", "cats"),
        (r"^(?:(?=a))+(?:\b)?(?:)*.$", "a", "b"),
    ],
    ids=range(11),
)
def test_patterns_that_people_write_keep_their_meaning(pattern, right, wrong):
    assert matches(pattern, right)
    assert not matches(pattern, wrong)


ATOMS = [
    *"ab.é-",
    r"\d",
    r"\W",
    r"\s",
    r"\S",
    r"\.",
    r"\u00e9",
    r"\p{Lu}",
    "[a-c]",
    r"[^\w]",
    "[^]",
]
PATTERNS = st.recursive(
    st.sampled_from([*ATOMS, "[]", r"[\D1]", "[[&&]", "^", "$"]),
    lambda inner: (
        st.builds("{}{}".format, inner, inner)
        | st.builds("{}|{}".format, inner, inner)
        | st.builds("(?:{}){}".format, inner, st.sampled_from(["*", "+?", "?", "{2}", "{1,3}"]))
        | st.builds("({}{})".format, st.sampled_from(["", "?=", "?!"]), inner)
    ),
    max_leaves=6,
)


@given(PATTERNS, st.lists(st.text("abA1é٣ \n\r.&[-", max_size=5), min_size=5, max_size=5))
def test_a_pattern_matches_what_an_ecma_engine_matches(pattern, texts):
    theirs = regress.Regex(pattern, "u")
    for text in texts:
        assert matches(pattern, text) == (theirs.find(text) is not None)


NAMES = st.sampled_from("abc")
VALUES = st.recursive(
    st.sampled_from([None, 1, 1.0, 2.5, "a", "1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner),
    max_leaves=6,
)
LEAVES = [True, False, {"type": "integer"}, {"uniqueItems": True}, {"$ref": "#/$defs/a"}]
ONE = ["unevaluatedItems", "unevaluatedProperties", "items", "contains", "not", "if", "then"]
SCHEMAS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.builds(
        lambda *tables: {name: part for table in tables for name, part in table.items()},
        st.dictionaries(st.sampled_from([*ONE, "else", "additionalProperties"]), inner, max_size=2),
        st.dictionaries(
            st.sampled_from(["allOf", "anyOf", "oneOf", "prefixItems"]),
            st.lists(inner, min_size=1, max_size=2),
            max_size=1,
        ),
        st.dictionaries(
            st.sampled_from(["properties", "patternProperties", "dependentSchemas"]),
            st.dictionaries(NAMES, inner, max_size=2),
            max_size=1,
        ),
    ),
    max_leaves=8,
)


@given(SCHEMAS, st.booleans(), st.lists(VALUES, min_size=5, max_size=5))
def test_our_keywords_give_the_verdicts_of_the_ones_that_they_replace(schema, closed, values):
    whole = {"allOf": [schema], "$defs": {"a": {"properties": {"a": True}, "prefixItems": [True]}}}
    whole |= {"unevaluatedProperties": not closed, "unevaluatedItems": not closed}
    ours, theirs = checker(whole), jsonschema.Draft202012Validator(whole)
    for value in values:
        assert (ours(value) is None) == theirs.is_valid(value)


def test_a_number_too_large_to_divide_fails_its_call():
    with pytest.raises(ConfigError, match="cannot be applied"):
        checker(of_x({"multipleOf": 0.5}))({"x": 10**400})


@pytest.mark.parametrize("pattern", [r"^\S{1,2048}$", r"^[\s\S]{1,10000}$", r"^.{1,10000}$"])
async def test_a_pattern_that_only_limits_a_length_is_taken(start_here, pattern):
    shape = {"type": "object", "properties": {"text": {"type": "string", "pattern": pattern}}}
    async with start_here() as supervisor:
        window = await supervisor.window("w", external_tools=[{"name": "t", "parameters": shape}])
        assert (await window.ask("hello")).text == "ok"
