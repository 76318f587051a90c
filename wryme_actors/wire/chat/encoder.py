"""Requests in the Chat Completions protocol."""

from wryme_actors.config.shop import Quirk
from wryme_actors.history.entries import Call, Part, Thought, Words
from wryme_actors.history.replay import Line, Returned, Said, Spoke
from wryme_actors.wire import openai
from wryme_actors.wire.body import Items, present
from wryme_actors.wire.decoder import Expected
from wryme_actors.wire.faults import Remedy
from wryme_actors.wire.loose import Json
from wryme_actors.wire.request import Request

SAMPLING = {name: name for name in ("top_p", "seed", "frequency_penalty", "presence_penalty")}
SAMPLING |= {"wordiness": "verbosity"}
_MOST_STOPS = 4  # The decoder looks for them all.


class ChatEncoder:
    def __init__(self, remedies: frozenset[Remedy]) -> None:
        self._remedies = remedies
        self._items = Items()
        # A shop that sends reasoning_content may demand it with every call, even a delivery's.
        self._reasons = False

    def add(self, line: Line) -> None:
        self._items.extend(self._messages(line))

    def body(self, request: Request) -> tuple[bytes, Expected]:
        head = openai.head(request, self._settings(request))
        format = {"name": "answer", "schema": request.schema, "strict": False}
        shaped = {"response_format": {"type": "json_schema", "json_schema": format}}
        system = [{"role": "system", "content": request.system}] if request.system else []
        named = {"type": "function", "function": {"name": request.choice}}
        body = self._items.body(head, "messages", system, openai.tail(request, head, shaped, named))
        return body, Expected(openai.output_cap(head), growth=self._items.growth)

    def _messages(self, line: Line) -> list[Json]:
        match line:
            case Said(text, images, files):
                parts: list[Json] = [{"type": "text", "text": text}] if text.strip() else []
                parts += [{"type": "image_url", "image_url": {"url": i.url}} for i in images]
                parts += [
                    {"type": "file", "file": {"filename": file.name, "file_data": file.url}}
                    for file in files
                ]
                return [{"role": "user", "content": parts if images or files else text}]
            case Returned(call_id, text):
                return [{"role": "tool", "tool_call_id": call_id, "content": text}]
            case Spoke(spoken):
                return [self._assistant(spoken)]

    def _assistant(self, parts: tuple[Part, ...]) -> Json:
        """One message for the whole step: ollama drops a call that follows an assistant message."""
        text = "\n\n".join(part.text for part in parts if isinstance(part, Words))
        message: Json = {"role": "assistant", "content": text or None}
        for part in parts:
            if isinstance(part, Thought):
                message |= part.opaque
                self._reasons |= "reasoning_content" in part.opaque
            elif isinstance(part, Call):
                function = {"name": part.name, "arguments": part.arguments}
                call = {"id": part.id, "type": "function", "function": function, **part.opaque}
                message.setdefault("tool_calls", []).append(call)
        if Quirk.NEEDS_REASONING_CONTENT in self._remedies:  # DeepSeek V4: with or without calls
            message.setdefault("reasoning_content", "")
        elif "tool_calls" not in message:
            message.pop("reasoning_content", None)
            message.pop("reasoning", None)
        elif self._reasons:
            message.setdefault("reasoning_content", "")
        return message

    def _settings(self, request: Request) -> Json:
        station, remedies = request.station, self._remedies
        tools = [{"type": "function", "function": tool} for tool in request.tools]
        # The old name is the default, because ollama ignores the new one without a word.
        cap = "max_completion_tokens" if Quirk.MAX_COMPLETION_TOKENS in remedies else "max_tokens"
        effort = None if Quirk.NO_REASONING in remedies else request.effort
        if Quirk.REASONING_OFF in remedies and tools and Quirk.NO_TOOLS not in remedies:
            effort = "none"
        return present(
            stream_options=None if Quirk.NO_STREAM_OPTIONS in remedies else {"include_usage": True},
            tools=[] if Quirk.NO_TOOLS in remedies else [*tools, *station.hosted],
            **request.sampling(SAMPLING),
            stop=[*request.stop[:_MOST_STOPS]],
            reasoning_effort=effort,
            **{cap: station.verbosity},
        )


def preamble(body: Json) -> tuple[str, list[Json]]:
    system = "".join(one["content"] for one in body["messages"][:1] if one["role"] == "system")
    return system, [one["function"] for one in body.get("tools", ()) if one["type"] == "function"]
