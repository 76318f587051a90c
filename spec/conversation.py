"""What makes a request's conversation valid, which no schema can say."""

import collections
import json
from collections.abc import Iterator, Sequence
from typing import Any

from spec.pins import Json


def problems(items: Sequence[Json], earlier: Sequence[Json] | None) -> Iterator[str]:
    """`earlier` is what a warm shop holds before `items`, or None if that is not known."""
    if not items:
        yield "the request has no input"
    elif items[-1].get("type") == "reasoning":
        yield "reasoning is sent with nothing after it"
    for index, item in enumerate(items):
        if item.get("role") in ("system", "developer") and (index or "type" in item):
            yield f"item {index} is a system message; only Chat has one, and it comes first"
        for id, arguments in _calls(item):
            if not _is_object(arguments):
                yield f"the arguments of call {id} are not a JSON object: {arguments!r:.200}"
        said = item.get("output" if item.get("type") == "function_call_output" else "content")
        if ("role" in item or _answered(item)) and _is_blank(said) and not _calls(item):
            yield f"item {index} is empty: {item!r:.200}"
    if earlier is None:
        first = next((i for i, item in enumerate(items) if not _answered(item)), len(items))
        yield from _pairing(items[first:])
    else:
        yield from _pairing([*earlier, *items])


def _pairing(items: Sequence[Json]) -> Iterator[str]:
    seen: set[str] = set()
    owed = collections.deque[str]()
    answering = False
    for item in items:
        if id := _answered(item):
            if not owed or owed.popleft() != id:
                yield f"the result of {id} is out of order, repeated, or has no call"
                return
        # Responses spreads one step over several items, and Chat has one message for it.
        elif owed and (answering or item.get("role") == "user" or "type" not in item):
            break
        answering = bool(id)
        for id, _ in _calls(item):
            if id in seen:
                yield f"two calls have the id {id}"
            seen.add(id)
            owed.append(id)
    if owed:
        yield f"call {owed[0]} is not followed by its result"


def _calls(item: Json) -> list[tuple[Any, Any]]:
    if item.get("type") == "function_call":
        return [(item.get("call_id"), item.get("arguments"))]
    calls = item.get("tool_calls", [])
    return [(call.get("id"), call.get("function", {}).get("arguments")) for call in calls]


def _answered(item: Json) -> str | None:
    return item.get("call_id" if item.get("type") == "function_call_output" else "tool_call_id")


def _is_blank(content: Any) -> bool:
    if isinstance(content, list):
        return not content or any(_is_blank(part["text"]) for part in content if "text" in part)
    return not str(content or "").strip()


def _is_object(arguments: Any) -> bool:
    try:
        return isinstance(json.loads(arguments, parse_constant=int), dict)  # int refuses NaN
    except (TypeError, ValueError):
        return False
