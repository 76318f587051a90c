"""Requests in the Responses protocol: only what both OpenAI and Open Responses allow."""

from typing import ClassVar

from wryme_actors.config.limits import Limits
from wryme_actors.config.shop import Quirk
from wryme_actors.history.entries import Call, Hosted, Part, Thought, Words
from wryme_actors.history.replay import Line, Returned, Said, Spoke
from wryme_actors.wire.decoder import Decoder, Expected
from wryme_actors.wire.faults import Remedy
from wryme_actors.wire.loose import Json
from wryme_actors.wire.request import Request, present
from wryme_actors.wire.responses_decoder import ResponsesDecoder

_SMALLEST_CAP = 16  # by Open Responses


class Responses:
    path: ClassVar[str] = "/responses"
    items_key: ClassVar[str] = "input"

    def __init__(self, remedies: frozenset[Remedy]) -> None:
        self._remedies = remedies

    def items(self, line: Line) -> list[Json]:
        match line:
            case Said(text, images):
                parts = [{"type": "input_text", "text": text}] if text.strip() else []
                parts += [
                    {"type": "input_image", "image_url": image.url, "detail": "auto"}
                    for image in images
                ]
                return [{"type": "message", "role": "user", "content": parts if images else text}]
            case Returned(call_id, text):
                return [{"type": "function_call_output", "call_id": call_id, "output": text}]
            case Spoke(spoken):
                items = [item for part in spoken for item in _items(part)]
                while items and items[-1]["type"] == "reasoning":
                    items.pop()
                return items

    def head(self, request: Request) -> tuple[Json, list[Json]]:
        station, remedies = request.station, self._remedies
        hush = station.brainy == "hush" or Quirk.NO_REASONING_SUMMARY in remedies
        thinks = bool(station.patience or station.brainy) and Quirk.NO_REASONING not in remedies
        reasoning = present(effort=station.patience, summary=None if hush else station.brainy)
        carried = thinks and Quirk.NO_REASONING_REPLAY not in remedies
        tools = [{"type": "function", **tool, "strict": False} for tool in request.tools]
        fields = present(
            store=request.warm,
            instructions=request.system,
            tools=[] if Quirk.NO_TOOLS in remedies else [*tools, *station.hosted],
            temperature=None if Quirk.NO_TEMPERATURE in remedies else station.boldness,
            max_output_tokens=station.verbosity and max(station.verbosity, _SMALLEST_CAP),
            reasoning=reasoning if thinks else None,
            include=["reasoning.encrypted_content"] if carried else None,
        )
        return fields, []

    def schema(self, schema: Json) -> Json:
        format = {"type": "json_schema", "name": "answer", "schema": schema, "strict": False}
        return {"text": {"format": format}}

    def decoder(self, limits: Limits, expected: Expected) -> Decoder:
        return ResponsesDecoder(limits, expected)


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
