"""Requests and events, checked against each spec that knows their kind.

jsonschema takes milliseconds for one item, so each value is first reduced to its shape, and each
shape is validated once.
"""

import functools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from spec import beyond, conversation, messages
from spec.pins import Json
from spec.schemas import Spec, pulled, unnamed_keys

# No schema constrains these but by their type, so their values are not part of a shape.
_PROSE = {"arguments", "content", "delta", "description", "encrypted_content", "instructions"}
_PROSE |= {"message", "model", "output", "reasoning_content", "text"}
_COUNTS = {"created", "created_at", "index", "output_index", "sequence_number", "total_tokens"}
_COUNTS |= {f"{kind}_tokens" for kind in ("input", "output", "prompt", "completion", "cached")}
_IDS = {"call_id", "id", "item_id", "previous_response_id", "tool_call_id"}
_LONGEST_ID = 64

# For each kind of value, its schema in OpenAI's spec and in Open Responses.
_SCHEMAS = {
    "responses request": ("CreateResponse", "CreateResponseBody"),
    "responses item": ("InputItem", "ItemParam"),
    "responses tool": ("Tool", "ResponsesToolParam"),
    "responses event": ("ResponseStreamEvent", "*StreamingEvent"),
    "chat-completions request": ("CreateChatCompletionRequest", None),
    "chat-completions item": ("ChatCompletionRequestMessage", None),
    "chat-completions tool": ("ChatCompletionTool", None),
    "chat-completions event": ("CreateChatCompletionStreamResponse", None),
    "chat-completions error": (None, "ErrorPayload"),  # no spec has an error chunk
}


class Violation(AssertionError):
    """Its `args` are the problems."""

    def __str__(self) -> str:
        return "\n".join(self.args)


def check_request(
    protocol: str, body: Json | bytes | str, earlier: Sequence[Json] | None = None
) -> None:
    """Raise `Violation` unless it is valid. `earlier` is the items that a warm shop holds."""
    head = dict(body) if isinstance(body, dict) else json.loads(body)
    if protocol == "anthropic":
        return _raise(messages.request_problems(head))
    key = "input" if protocol == "responses" else "messages"
    items = head.get(key, [])
    if isinstance(items, str):
        items = [{"type": "message", "role": "user", "content": items}]
    tools = head.pop("tools", [])
    head[key] = [] if protocol == "responses" else [{"role": "user", "content": "x"}]
    found = [*_problems(f"{protocol} request", head)]
    found += [problem for item in items for problem in _problems(f"{protocol} item", item)]
    found += [problem for tool in tools for problem in _problems(f"{protocol} tool", tool)]
    found += conversation.problems(items, earlier if head.get("previous_response_id") else [])
    return _raise(found)


def check_event(protocol: str, event: Json) -> None:
    """Raise `Violation` unless this event or chunk is valid."""
    if protocol == "anthropic":
        _raise(messages.event_problems(event))
    elif protocol != "responses" and event.keys() == {"error"}:
        _raise(_problems(f"{protocol} error", event["error"]))
    else:
        _raise(_problems(f"{protocol} event", event))


@functools.cache
def types(spec: Spec, union: str) -> dict[str, list[Json]]:
    """The members of a union by their `type`. `*Suffix` stands for all schemas so named."""
    ends = [name for name in spec.schemas if name.endswith(union[1:])]
    return spec.by_type(*ends) if union.startswith("*") else spec.by_type(union)


def _raise(problems: Iterable[str]) -> None:
    if distinct := dict.fromkeys(problems):
        raise Violation(*distinct)


def _problems(kind: str, value: Json) -> tuple[str, ...]:
    return _validated(kind, msgspec.json.encode(_shape(value, ""))) if pulled() else ()


def _shape(value: Any, key: str) -> Any:
    if isinstance(value, str):
        if key in _PROSE or (key in _IDS and len(value) <= _LONGEST_ID):
            return value and "x"
        return value[:256]
    if isinstance(value, dict):
        return {name: _shape(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_shape(item, "") for item in value]
    return min(value, 0) if key in _COUNTS and type(value) is int else value


@functools.cache
def _validated(kind: str, shape: bytes) -> tuple[str, ...]:
    where = f", in the {kind} {shape.decode():.400}"
    return tuple(problem + where for problem in _validate(kind, json.loads(shape)))


def _validate(kind: str, value: Json) -> Iterator[str]:
    type = value.get("type")
    typed = kind in ("responses item", "responses tool", "responses event")
    if type in beyond.ITEMS or value.get("item", {}).get("type") in beyond.ITEMS:
        return
    applying: list[tuple[Spec, Json]] = []
    for spec, name in zip(pulled() or (), _SCHEMAS[kind], strict=True):
        if not name or (typed and type not in types(spec, name)):
            continue  # such as a hosted tool, which only OpenAI has
        schema = {"anyOf": types(spec, name)[value["type"]]} if typed else spec.schemas[name]
        if (seen := _as_seen_by(spec, value)) is None:
            continue
        if error := spec.error(schema, seen):
            yield f"{spec.name} refuses {error.json_path}: {error.message:.300}"
            return
        applying += [(spec, part) for part in spec.parts(schema, seen)]
    if not applying:
        yield f"neither spec has the type {type!r}"
    for path in unnamed_keys(value, applying, "$"):
        inner = kind.endswith(("item", "event")) and kind.startswith("chat")
        if not (inner and path.rpartition(".")[2] in beyond.CHAT_KEYS):
            yield f"neither spec names the key {path}"


def _as_seen_by(spec: Spec, value: Json) -> Json | None:
    """The value without what this spec is known to lack, or None if that is all of it."""
    openai, open_responses = pulled() or (spec, spec)
    lacked = set(beyond.ITEMS)
    if spec is open_responses:
        lacked |= types(openai, "OutputItem").keys() - types(spec, "ItemField").keys()
        if (value.get("reasoning") or {}).get("effort") in beyond.EFFORTS:
            value = value | {"reasoning": value["reasoning"] | {"effort": "low"}}
    if output := value.get("response", {}).get("output"):
        kept = [item for item in output if item.get("type") not in lacked]
        value = value | {"response": value["response"] | {"output": kept}}
    return None if value.get("item", {}).get("type") in lacked else value
