"""The short cuts for usual events change nothing but the cost."""

import json
import random
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spec import fixtures
from tests.wire.helpers import ANTHROPIC, CHAT, DECODERS, RESPONSES, fed, origin_of, outcome
from wryme_actors.testing import Call, Say, Think
from wryme_actors.transport.sse import Framer
from wryme_actors.wire.faults import Fault

BUILDERS = {RESPONSES: fixtures.Responses, CHAT: fixtures.Chat, ANTHROPIC: fixtures.Messages}
RECORDINGS = sorted(Path(__file__).parents[1].glob("wire/captures/*.sse"))
FIELDS = """annotations choices citations content content_index delta error finish_reason
    function_call index item_id message object reasoning reasoning_content reasoning_details refusal
    summary_index text thinking tool_calls type usage"""
TABLES = {  # the way to each table in a delta's event
    RESPONSES: [()],
    CHAT: [(), ("choices", 0), ("choices", 0, "delta")],
    ANTHROPIC: [(), ("delta",)],
}
VALUES = [None, True, 0, 1, 1.5, "", "0", "a", "error", "stop", "<think>", "\ud83d", [], {}]
VALUES += [["https://a.test"], {"total_tokens": 9}, {"content": "b", "name": "f"}, [{"text": "c"}]]
each = pytest.mark.parametrize("origin", BUILDERS, ids=lambda origin: origin.protocol)


def everything(origin, body):
    try:
        decoder = fed(origin, body)
        state = decoder.events, decoder.usage, decoder.ended, decoder.partial()
    except Fault:
        state = None
    return outcome(origin, [body]), state


def the_long_way(origin, body):
    with mock.patch.object(DECODERS[origin], "decode_plain", return_value=False):
        return everything(origin, body)


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_a_recording_decodes_the_same_the_long_way(path):
    origin, body = origin_of(path.name), path.read_bytes()
    assert everything(origin, body) == the_long_way(origin, body)


@each
def test_text_deltas_take_the_short_cut(origin):
    kind, body = DECODERS[origin], BUILDERS[origin]().add(Say("word " * 100, 100)).body()
    with mock.patch.object(kind, "decode", autospec=True, side_effect=kind.decode) as decode:
        assert outcome(origin, [body])[2] == ["word " * 100]
    assert decode.call_count < 10


@each
def test_an_event_with_any_field_changed_decodes_the_same_the_long_way(origin):
    whole = BUILDERS[origin]().add(Think("so", "hm"), Say("one two"), Call("f", {"a": 1})).body()
    lines, chance = whole.split(b"\n"), random.Random(0)
    deltas = [n for n, line in enumerate(lines) if b'"delta":' in line]
    for field in FIELDS.split():
        for value in VALUES:
            at = chance.choice(deltas)
            for path in TABLES[origin]:
                event = table = json.loads(lines[at].removeprefix(b"data: "))
                for step in path:
                    table = table[step]
                table[field] = value
                changed = b"data: " + json.dumps(event).encode()
                body = b"\n".join([*lines[:at], changed, *lines[at + 1 :]])
                assert everything(origin, body) == the_long_way(origin, body), changed


PIECES = [b"data: ", b"data:", b"event: ", b"error: ", b":", b" ", b"a", b"\n", b"\n\n", b"\r"]
PIECES += [b"data: a\n\n", b"event: e\ndata: b\n\n", b"\xef\xbb\xbf"]


@settings(max_examples=300)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map(b"".join), max_size=3))
def test_events_are_framed_the_same_line_by_line(chunks):
    quick, slow = Framer(1_000), Framer(1_000)
    for chunk in chunks:
        assert list(quick.feed(chunk)) == list(slow._line_by_line(chunk))
