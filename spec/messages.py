"""A strict reader of Anthropic's Messages protocol: the SDK's types, and the rules beyond them."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterator

from spec import beyond, sdk
from spec.pins import Json
from wryme_actors.testing.messages import Signer, blocks_in

_THINKING = ("thinking", "redacted_thinking")
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_MOST_MARKS = 4
_LOOK_BACK = 20
_LEAST_BUDGET = 1_024
_KEYWORDS = {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum"}
_KEYWORDS |= {"const", "description", "title"}

Turn = tuple[str, list[Json]]


def event_problems(event: Json) -> Iterator[str]:
    if event["type"] == "error":
        yield from sdk.problems("error", event | {"error": _named(event["error"])})
    elif event != {"type": "ping"}:
        yield from sdk.problems("event", event)


def request_problems(request: Json) -> Iterator[str]:
    blocks = [*blocks_in(request)]
    head = {key: value for key, value in _named(request).items() if key != "tools"}
    yield from sdk.problems("request", head | {"messages": []})
    for role, block in blocks:
        yield from sdk.problems("tool" if role == "tools" else "block", block)
        yield from _block_problems(role, block)
    yield from _settings_problems(request)
    if sum("cache_control" in one for one in [request, *(b for _, b in blocks)]) > _MOST_MARKS:
        yield f"there are more than {_MOST_MARKS} cache marks"
    yield from order_problems(request["messages"])
    yield from _signature_problems(request)


def _named(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if key not in beyond.MESSAGES_KEYS}


def _block_problems(role: str, block: Json) -> Iterator[str]:
    type = block.get("type")
    if type == "text" and not block["text"].strip():
        yield "a text block is empty"
    if type in _THINKING and "cache_control" in block:
        yield "a thinking block has a cache mark"
    if role == "tools" and "input_schema" in block and block["input_schema"]["type"] != "object":
        yield f"the input of tool {block['name']} is not an object"
    if type == "tool_use" and not isinstance(block["input"], dict):
        yield f"the input of call {block['id']} is not an object"
    for key in ("id", "name", "tool_use_id"):
        if key in block and not _NAME.fullmatch(block[key]):
            yield f"the {key} {block[key]!r} has more than letters, digits, _ and -"
    if type == "tool_result" and isinstance(block.get("content"), list):
        for inner in block["content"]:
            yield from _block_problems(role, inner)


def _settings_problems(request: Json) -> Iterator[str]:
    if "max_tokens" not in request:
        yield "max_tokens is required"
    budget = request.get("thinking", {}).get("budget_tokens")
    if budget is not None and not _LEAST_BUDGET <= budget < request.get("max_tokens", 0):
        yield f"the thinking budget must be from {_LEAST_BUDGET} to below max_tokens"
    if "tool_choice" in request and not request.get("tools"):
        yield "there is a tool_choice but no tool"
    if format := request.get("output_config", {}).get("format"):
        yield from _format_problems(format["schema"])


def _format_problems(schema: Json) -> Iterator[str]:
    for keyword in schema.keys() - _KEYWORDS:
        yield f"the answer's schema has the keyword {keyword}"
    if not schema.keys() & {"type", "anyOf", "enum", "const"}:
        yield "the answer's schema has a value of no type"
    if schema.get("type") == "object" and schema.get("additionalProperties") is not False:
        yield "the answer's schema has an object that is not closed"
    items = [schema["items"]] if "items" in schema else []
    for inner in [*schema.get("properties", {}).values(), *schema.get("anyOf", []), *items]:
        yield from _format_problems(inner)


def order_problems(messages: list[Json]) -> Iterator[str]:
    if not messages or messages[0]["role"] != "user":
        yield "the first message is not a user's"
        return
    turns = [(m["role"], [block for _, block in blocks_in({"messages": [m]})]) for m in messages]
    for role, blocks in turns:
        if not blocks or role not in ("user", "assistant"):
            yield f"a message is empty, or has the role {role}"
        elif blocks[-1]["type"] in _THINKING:
            yield "a message ends with thinking"
    # Only an answer that the shop paused may come last, and it pauses only among hosted calls.
    last_role, last = turns[-1]
    if last_role == "assistant" and not any("_tool_" in block["type"] for block in last):
        yield "the request ends with an assistant message"
    yield from _call_problems(turns)
    yield from _hosted_problems(turns)


def _call_problems(turns: list[Turn]) -> Iterator[str]:
    seen: set[str] = set()
    for (_, before), (role, blocks) in itertools.pairwise([("", []), *turns, ("user", [])]):
        calls = [block["id"] for block in before if block["type"] == "tool_use"]
        results = [block.get("tool_use_id") for block in blocks if block["type"] == "tool_result"]
        leading = all(block["type"] == "tool_result" for block in blocks[: len(results)])
        if calls != results or not leading or (results and role != "user"):
            yield f"the calls {calls} are followed by the results {results}, which must come first"
        if len(seen) + len(calls) > len(seen := seen | {*calls}):
            yield f"two calls have one id, among {calls}"


def _hosted_problems(turns: list[Turn]) -> Iterator[str]:
    """A hosted call may wait for its result only while nothing but our results is added."""
    waiting: set[str] = set()
    found: set[str] = set()
    for role, blocks in turns:
        earlier = set(waiting)
        for block in blocks:
            if block["type"].endswith("_tool_use"):
                waiting.add(block["id"])
            elif block["type"].endswith("_tool_result"):
                if block["tool_use_id"] not in waiting:
                    yield f"the hosted result {block['tool_use_id']} has no call"
                waiting.discard(block["tool_use_id"])
                found.update(page["url"] for page in block["content"] if isinstance(page, dict))
            elif block["type"] == "text":
                for url in {cited["url"] for cited in block.get("citations") or []} - found:
                    yield f"a citation of {url} has no search result before it"
        moved_on = role == "assistant" or any(block["type"] != "tool_result" for block in blocks)
        if moved_on and earlier & waiting:
            yield f"the hosted calls {sorted(earlier & waiting)} have no result"
            waiting -= earlier


def _signature_problems(request: Json) -> Iterator[str]:
    blocks = [*blocks_in({"messages": request["messages"]})]
    if any(block["type"] in _THINKING for _, block in blocks):
        signer = Signer(request)
        for role, block in blocks:
            signed = block.get("signature", block.get("data"))
            if block["type"] in _THINKING and signed != signer.signature(block.get("thinking", "")):
                yield "a thinking block is changed, or is bound to a different conversation"
            signer.add(role, block)


class Cache:
    """The shop's prompt cache: each mark writes all up to it, and looks a short way back."""

    def __init__(self) -> None:
        self._written: set[bytes] = set()

    def read(self, request: Json) -> int:
        """Take a request, and say how many of its blocks were read from the cache."""
        digest, prefixes, marks = hashlib.sha256(), [], []
        for count, (role, block) in enumerate(blocks_in(request), 1):
            digest.update(
                json.dumps([role, block | {"cache_control": None}], sort_keys=True).encode()
            )
            prefixes.append(digest.digest())
            marks += [count] if "cache_control" in block else []
        seen = (count for mark in marks for count in range(mark, max(0, mark - _LOOK_BACK), -1))
        read = max((count for count in seen if prefixes[count - 1] in self._written), default=0)
        self._written.update(prefixes[mark - 1] for mark in marks)
        return read
