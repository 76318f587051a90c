"""What holds for every decoder: framing, limits, and text."""

import itertools
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spec import fixtures
from tests.wire.helpers import (
    ANTHROPIC,
    CHAT,
    ORIGINS,
    RESPONSES,
    decode,
    fed,
    origin_of,
    outcome,
    plain,
)
from wryme_actors import Usage
from wryme_actors.config.limits import Limits
from wryme_actors.history.events import Text
from wryme_actors.testing import Call, Fail, Finish, Say, Think, streams
from wryme_actors.transport.sse import Framer
from wryme_actors.wire.faults import Fault

BUILDERS = {RESPONSES: fixtures.Responses, CHAT: fixtures.Chat, ANTHROPIC: fixtures.Messages}
RECORDINGS = sorted(Path(__file__).with_name("captures").glob("*.sse"))
each = pytest.mark.parametrize("origin", ORIGINS, ids=lambda origin: origin.protocol)


def framed(*chunks):
    framer = Framer(1000)
    return [event for chunk in chunks for event in framer.feed(chunk)]


def split(body, cuts):
    return [body[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), len(body)])]


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_events_are_framed_as_the_standard_says_at_every_split(end):
    lines = [b"\xef\xbb\xbfdata:a", b": note", b"data:  b", b"data", b"id: 1", b"", b"event: lost"]
    body = end.join([*lines, b"", b"event: e", b"data: c", b"", b"data: unfinished", b""])
    for cut in range(len(body)):
        assert framed(*split(body, [cut])) == [(b"", b"a\n b\n"), (b"e", b"c")]


texts = st.text(st.sampled_from('a "\\\n\r\0é\u2028\x85😀\ud83d\ude00'), max_size=8)
actions = st.one_of(
    st.builds(Say, texts, st.integers(1, 8)),
    st.builds(Think, texts, texts, texts),
    st.builds(Call, st.just("f"), texts | st.dictionaries(texts, texts, max_size=2)),
)


@given(st.sampled_from(ORIGINS), st.lists(actions, max_size=4), st.data())
def test_a_stream_decodes_the_same_however_its_bytes_are_split(origin, actions, data):
    stream = BUILDERS[origin]()
    with stream.beyond_spec("the builders are checked elsewhere, and shapes here would not repeat"):
        body = stream.add(*actions).body()
    body = body.replace(b"\n", data.draw(st.sampled_from([b"\n", b"\r\n", b"\r"])))
    body = body[: data.draw(st.none() | st.integers(0, len(body)))]
    limits = Limits(response_bytes=data.draw(st.sampled_from([10**6, 2000])))
    cuts = data.draw(st.lists(st.integers(0, len(body)), max_size=6))
    whole = outcome(origin, [body], limits)
    assert outcome(origin, split(body, cuts), limits) == whole
    assert outcome(origin, split(body, range(len(body))), limits) == whole


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_a_recording_decodes_the_same_a_byte_at_a_time(path):
    origin, body = origin_of(path.name), path.read_bytes()
    assert outcome(origin, split(body, range(len(body)))) == outcome(origin, [body])


@each
@pytest.mark.parametrize(
    ("start", "endless", "limit"),
    [
        (b"data: ", b"x", "event_bytes"),
        (b":", b"x", "event_bytes"),
        (b"", b"data:xy\n", "event_bytes"),
        (b"", b": ping\n\n", "response_bytes"),
        (b"", b'data: {"type":"response.output_text.delta","delta":"ab"}\n\n', "response_bytes"),
        (b"", b'data: {"choices":[{"delta":{"content":"ab"}}]}\n\n', "response_bytes"),
        (
            b"",
            b'data: {"type":"content_block_delta","delta":{"type":"text_delta","text":"ab"}}\n\n',
            "response_bytes",
        ),
    ],
)
def test_an_endless_line_or_stream_is_refused_at_its_limit_in_bounded_memory(
    origin, start, endless, limit
):
    most = 100_000
    decoder = fed(origin, start, Limits(**{limit: most}))
    chunk = endless * (1000 // len(endless))
    tracemalloc.start()
    try:
        with pytest.raises(Fault, match=limit) as caught:
            for _ in range(2 * most // len(chunk)):
                decoder.feed(chunk)
        assert tracemalloc.get_traced_memory()[1] < 4 * most
    finally:
        tracemalloc.stop()
    assert not caught.value.passing


@each
def test_unicode_line_separators_do_not_cut_an_event(origin):
    text = "a\u2028b\u2029c\x85d"
    assert plain(decode(origin, BUILDERS[origin]().add(text).body()).parts) == [text]


@each
def test_comments_and_pings_are_not_progress(origin):
    assert fed(origin, b': hello\n\nevent: ping\ndata: {"type":"ping"}\n\n').events == 0
    assert fed(origin, BUILDERS[origin]().add("a").body()).events > 0


@each
def test_text_is_made_storable_and_a_pair_split_over_two_deltas_is_joined(origin):
    stream = BUILDERS[origin]().add(Think(heart="\0"), Say("a\ud83d\ude00\ud800\0", 5))
    body = stream.add(Call("f\0", '{"k":"\\ud800\\u0000"}')).body()
    shown, _, parts, *_ = outcome(origin, body.splitlines(keepends=True))
    thought = ("thought", "�", "") if origin is ANTHROPIC else ("thought", "", "�")
    assert parts == [thought, "a😀��", ("call", "f�", '{"k": "��"}')]
    assert shown[Text] == "a😀��"


@each
def test_usage_is_read_with_its_cached_tokens(origin):
    body = BUILDERS[origin]().add("a").body(Finish(False, 30, 7, 20))
    assert decode(origin, body).usage == Usage(30, 7, 20)


@each
def test_a_reply_that_used_all_of_our_cap_is_incomplete_whatever_its_status(origin):
    body = BUILDERS[origin]().add("a").body(Finish(output_tokens=16))
    assert [decode(origin, body, cap=cap).cut_short for cap in (16, 17)] == [
        "max_output_tokens",
        None,
    ]
    assert decode(origin, BUILDERS[origin]().body(Finish(incomplete=True))).cut_short


@each
@pytest.mark.parametrize(
    ("fail", "passing"),
    [
        (Fail(503), True),
        (Fail(429), True),
        (Fail(429, code="insufficient_quota"), False),
        (Fail(400), False),
    ],
)
def test_an_error_inside_a_stream_is_classified_as_an_http_one_is(origin, fail, passing):
    stream = BUILDERS[origin]().add("half")
    stream.fail(fail)
    with pytest.raises(Fault, match="on purpose") as caught:
        decode(origin, b"".join(map(streams.frame, stream.events)))
    assert caught.value.passing == passing


@each
@pytest.mark.parametrize(
    "body", [b"", b": ping\n\n", b'data: {"a":\n\n', b"data: " + b"[" * 9999 + b"\n\n"], ids=len
)
def test_an_empty_or_garbled_stream_is_a_passing_fault(origin, body):
    with pytest.raises(Fault) as caught:
        decode(origin, body)
    assert caught.value.passing


@each
@pytest.mark.parametrize(
    "body",
    [
        b"<html><h1>Sign in</h1></html>",
        b'{"error": "Sign in"}',
        b'[{"message": "Sign in"}]',
        b"event: error\ndata: Sign in\n\n",
    ],
)
def test_an_error_page_with_status_200_is_a_fault_in_its_own_words(origin, body):
    with pytest.raises(Fault) as caught:
        decode(origin, body)
    assert caught.value.cause == "Sign in"


@each
def test_data_nested_too_deeply_to_store_is_a_fault_and_no_crash(origin):
    for depth in range(90, 1100, 5):
        deep = "[" * depth + "]" * depth
        item = f'{{"type":"response.output_item.done","item":{{"type":"x","output":{deep}}}}}'
        chunk = f'{{"choices":[{{"delta":{{"reasoning_details":[{{"data":{deep}}}]}}}}]}}'
        block = f'{{"type":"content_block_start","content_block":{{"type":"x","data":{deep}}}}}'
        body = fixtures.bent([item, chunk, block], beyond_spec="hostile nesting")
        assert ("not valid JSON" in outcome(origin, [body])[3]) == (depth > 100)
