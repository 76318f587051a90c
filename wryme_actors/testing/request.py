"""A request as the scripted shop received it."""

import functools
import json
from collections.abc import Iterator
from typing import Any

import attrs
import msgspec
import trio

from wryme_actors.wire.loose import Json, words
from wryme_actors.wire.request import PROBE_HEADER

Line = tuple[str, ...]

_SYSTEM = ("instructions", "system")


@attrs.frozen(eq=False, repr=False)
class Kept:
    """A request and its response, kept so that `previous_response_id` can refer to them."""

    earlier: "Kept | None"
    items: list[Json]
    tokens: int  # of the whole conversation


@attrs.define(eq=False, slots=False)
class Request:
    """`closed` is set when the response has ended or the client has hung up."""

    protocol: str
    headers: dict[str, str] = attrs.field(repr=False)
    body: bytes
    closed: trio.Event = attrs.field(factory=trio.Event, init=False, repr=False)
    _earlier: Kept | None = attrs.field(default=None, repr=False)

    @functools.cached_property
    def json(self) -> dict[str, Any]:
        return msgspec.json.decode(self.body, type=dict[str, Any])

    @property
    def probe(self) -> bool:
        """Whether this is part of an experiment after a refusal, and not a turn's own request."""
        return PROBE_HEADER in self.headers

    @property
    def system(self) -> str:
        said = [words(item.get("content")) for item in self._items() if _is_system(item)]
        return "\n\n".join(filter(None, [words(self.json.get(key)) for key in _SYSTEM] + said))

    @property
    def tools(self) -> list[str]:
        """The names of the declared tools. A hosted tool without one goes by its type."""
        tools = [tool.get("function", tool) for tool in self.json.get("tools") or []]
        return [tool.get("name") or tool["type"] for tool in tools]

    @property
    def lines(self) -> list[Line]:
        """The conversation, the same in every protocol, and with all of a warm chain.

        Each is ("user", text), ("assistant", text), ("call", name, arguments) or ("result", text).
        """
        return [line for item in self._items() if not _is_system(item) for line in _lines(item)]

    def _items(self) -> list[Json]:
        return [*(self._earlier_items() or []), *items_in(self.json)]

    def _earlier_items(self) -> list[Json] | None:
        parts, kept = [], self._earlier
        while kept:
            parts.append(kept.items)
            kept = kept.earlier
        return [item for part in reversed(parts) for item in part] if parts else None


def items_in(body: Json) -> list[Json]:
    given = body.get("input") or body.get("messages") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


def _is_system(item: Json) -> bool:
    return item.get("role") in ("system", "developer")


def _calls_or_results(blocks: list[Json]) -> bool:
    return any(block.get("type") in ("tool_use", "tool_result") for block in blocks)


def _lines(item: Json) -> Iterator[Line]:
    match item:
        case {"type": "function_call", "name": name, "arguments": arguments}:
            yield "call", name, arguments
        case {"type": "function_call_output", "output": text} | {"role": "tool", "content": text}:
            yield "result", words(text)
        case {"role": role, "content": [*blocks]} if _calls_or_results(blocks):
            for block in blocks:
                if block["type"] == "tool_use":
                    yield "call", block["name"], json.dumps(block["input"], ensure_ascii=False)
                elif block["type"] == "tool_result":
                    yield "result", words(block.get("content"))
                elif block["type"] == "text":
                    yield role, block["text"]
        case {"role": role}:
            calls = [call["function"] for call in item.get("tool_calls") or []]
            if (text := words(item.get("content"))) or not calls:
                yield role, text
            yield from (("call", call["name"], call["arguments"]) for call in calls)
