"""Requests in the Responses protocol: only what both OpenAI and Open Responses allow."""

from wryme_actors.config.shop import Quirk
from wryme_actors.history.entries import Call, Hosted, Part, Thought, Words
from wryme_actors.history.replay import Line, Returned, Said, Spoke
from wryme_actors.wire import openai
from wryme_actors.wire.body import Items, present
from wryme_actors.wire.decoder import Expected
from wryme_actors.wire.faults import Remedy, Stale
from wryme_actors.wire.loose import Json
from wryme_actors.wire.request import Request
from wryme_actors.wire.responses.items import paired

_SMALLEST_CAP = 16  # by Open Responses
# Only Open Responses names the penalties.
SAMPLING = {name: name for name in ("top_p", "frequency_penalty", "presence_penalty")}
SAMPLING |= {"wordiness": "verbosity"}


class ResponsesEncoder:
    def __init__(self, remedies: frozenset[Remedy]) -> None:
        self._remedies = remedies
        self._items = Items()
        # The id under which a warm shop keeps the conversation, and the bytes that it covers.
        self._chain: tuple[str, int] | None = None

    def add(self, line: Line) -> None:
        self._items.extend(self._input(line))
        if isinstance(line, Spoke) and line.response_id:
            self._chain = line.response_id, len(self._items)

    def body(self, request: Request) -> tuple[bytes, Expected]:
        warm = request.warm and Quirk.NO_WARM not in self._remedies
        chain = self._chain if warm and Stale.CHAIN not in self._remedies else None
        previous, covered = chain or (None, 0)
        head = openai.head(request, self._settings(request, warm))
        shape = {"type": "json_schema", "name": "answer", "schema": request.schema, "strict": False}
        tail = present(previous_response_id=previous)
        named = {"type": "function", "name": request.choice}
        tail |= openai.tail(request, head, {"text": {"format": shape}}, named)
        body = self._items.body(head, "input", [], tail, skip=covered)
        return body, Expected(openai.output_cap(head), warm, previous, growth=self._items.growth)

    def _input(self, line: Line) -> list[Json]:
        match line:
            case Said():
                return [{"type": "message", "role": "user", "content": _content(line)}]
            case Returned(call_id):
                output = _content(line)
                return [{"type": "function_call_output", "call_id": call_id, "output": output}]
            case Spoke(spoken):
                items = paired([item for part in spoken for item in _items(part)])
                while items and items[-1]["type"] == "reasoning":
                    items.pop()
                return items

    def _settings(self, request: Request, warm: bool) -> Json:
        station, remedies = request.station, self._remedies
        hush = station.brainy == "hush" or Quirk.NO_REASONING_SUMMARY in remedies
        thinks = bool(station.patience or station.brainy) and Quirk.NO_REASONING not in remedies
        reasoning = present(effort=request.effort, summary=None if hush else station.brainy)
        carried = thinks and Quirk.NO_REASONING_REPLAY not in remedies
        tools = [{"type": "function", **tool, "strict": False} for tool in request.tools]
        sampling = request.sampling(SAMPLING)
        return present(
            store=warm,
            instructions=request.system,
            tools=[] if Quirk.NO_TOOLS in remedies else [*tools, *station.hosted],
            text=present(verbosity=sampling.pop("verbosity", None)),
            **sampling,
            max_output_tokens=station.verbosity and max(station.verbosity, _SMALLEST_CAP),
            reasoning=reasoning if thinks else None,
            include=["reasoning.encrypted_content"] if carried else None,
        )


def _content(line: Said | Returned) -> str | list[Json]:
    text, images, files = line.text, line.images, line.files
    parts = [{"type": "input_text", "text": text}] if text.strip() else []
    parts += [{"type": "input_image", "image_url": image.url, "detail": "auto"} for image in images]
    parts += [{"type": "input_file", "filename": one.name, "file_data": one.url} for one in files]
    return parts if images or files else text


def _items(part: Part) -> list[Json]:
    match part:
        case Words(text, opaque):
            return [{"type": "message", "role": "assistant", "content": text, **opaque}]
        case Thought(opaque=opaque):
            return [{"type": "reasoning", **opaque}] if opaque else []
        case Call(id, name, arguments):
            return [{"type": "function_call", "call_id": id, "name": name, "arguments": arguments}]
        case Hosted(items=items):
            return list(items)


def preamble(body: Json) -> tuple[str, list[Json]]:
    ours = (tool for tool in body.get("tools", ()) if tool["type"] == "function")
    tools = [{key: tool[key] for key in tool if key not in ("type", "strict")} for tool in ours]
    return body.get("instructions", ""), tools
