"""Fuzz the SSE framer, the decoders and the classifier. Not part of CI; it needs atheris.

    mkdir corpus
    python -m tests.wire.fuzz corpus tests/wire/captures -max_total_time=240 -timeout=10

A finding is any exception but `Fault`, a hang, a result that depends on how the bytes were split,
or an answer that cannot be stored and sent back in a valid request.
"""

import json
import random
import sys

import atheris

with atheris.instrument_imports(include=["wryme_actors.wire", "wryme_actors.history"]):
    from spec import conversation, fixtures, messages
    from tests.wire.helpers import ANTHROPIC, ORIGINS, answered, decode, outcome, request
    from wryme_actors.history.entries import Hosted, Message
    from wryme_actors.history.transcript import Transcript
    from wryme_actors.wire.faults import Fault, from_body
    from wryme_actors.wire.renderer import Renderer
    from wryme_actors.wire.responses.decoder import HANDLED

KEYS = """arguments call_id choices content content_index data delta encrypted_content error
    extra_content finish_reason function id index item item_id message name output output_index part
    phase reasoning reasoning_content reasoning_details response status summary summary_index text
    tool_calls type usage citation
    content_block input partial_json signature stop_reason thinking"""
TYPES = ["message", "reasoning", "function_call", "function_call_output", "mcp_call", "output_text"]
ATOMS = [None, True, 0, 1, -1, 1.5, 10**30, "", " ", "a", "{}", '{"a":', "\ud83d", "\0", [], {}]


def run(data):
    cut = sum(data[:8]) * 31 % (len(data) + 1)
    str(from_body(400, data[:300].decode(errors="replace"))).encode()
    for origin in ORIGINS:
        whole = outcome(origin, [data], cap=20)
        assert outcome(origin, [data[:cut], data[cut:]], cap=20) == whole
        try:
            parts = decode(origin, data).parts
        except Fault:
            continue
        entries = [Message("a"), *answered(origin, parts), Message("b")]
        body = json.loads(Renderer().render(Transcript(0, entries), request(origin)).body)
        json.dumps(whole[2], ensure_ascii=False).encode()
        # What a shop adds by itself goes back as it came, right or wrong.
        if not any(isinstance(part, Hosted) for part in parts):
            if origin is ANTHROPIC:
                found = [*messages.order_problems(body["messages"])]
            else:
                found = [*conversation.problems(body.get("input") or body["messages"], [])]
            assert not found, found


def mutate(data, most, seed):
    """Changing bytes mostly breaks the JSON, so three times in four the events are changed."""
    rng = random.Random(seed)
    try:
        events = [json.loads(line[5:]) for line in data.splitlines() if line[:7] == b"data: {"]
    except (ValueError, RecursionError):
        events = []
    if not events or rng.random() < 0.25:
        return atheris.Mutate(data, most)
    nodes = [events]
    for node in nodes:
        inner = node.values() if isinstance(node, dict) else node
        nodes += [value for value in inner if isinstance(value, dict | list)]
    node = rng.choice(nodes) if rng.random() < 0.8 else events
    value = rng.choice(rng.choice([ATOMS, ATOMS, TYPES, sorted(HANDLED), nodes[1:]]))
    value = json.loads(json.dumps(value))
    if node and rng.random() < 0.3:
        del node[rng.choice([*node] if isinstance(node, dict) else range(len(node)))]
    elif isinstance(node, dict):
        node[rng.choice([*node] if node and rng.random() < 0.6 else KEYS.split())] = value
    else:
        node.insert(rng.randint(0, len(node)), value)
    return fixtures.bent([*map(json.dumps, events), "[DONE]"], beyond_spec="fuzzing")[:most]


if __name__ == "__main__":
    atheris.Setup(sys.argv, run, custom_mutator=mutate)
    atheris.Fuzz()
