"""The types of Anthropic's SDK as JSON Schema, since no OpenAPI document is published for them."""

import functools
import importlib.metadata
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from spec.pins import Json

_KEPT = Path(__file__).with_name("pulled")
# No type constrains these but by their kind, so their values are not part of a shape.
_PROSE = {"content", "data", "description", "id", "message", "model", "partial_json", "signature"}
_PROSE |= {"text", "thinking", "title", "tool_use_id", "url"}
_FREE_FORM = {"input", "properties", "schema"}


@functools.cache
def schemas() -> Json | None:
    """The types by name, or None without the SDK. Importing it is slow, so they are kept."""
    try:
        path = _KEPT / f"anthropic-{importlib.metadata.version('anthropic')}.json"
    except importlib.metadata.PackageNotFoundError:
        return None
    if not path.exists():
        _KEPT.mkdir(exist_ok=True)
        (draft := path.with_suffix(f".{os.getpid()}")).write_text(json.dumps(_derived()))
        draft.replace(path)
    found: Json = json.loads(path.read_bytes())
    for name, schema in found.items():  # The SDK's own would let a misspelt key pass.
        if "properties" in schema and name != "InputSchemaTyped":
            schema["additionalProperties"] = False
    return found


def _derived() -> Json:
    import anthropic.types as types
    import pydantic

    roots: dict[str, Any] = {
        "request": types.message_create_params.MessageCreateParamsStreaming,
        "block": types.ContentBlockParam,
        "tool": types.ToolUnionParam,
        "event": types.RawMessageStreamEvent,
        "error": types.ErrorResponse,
    }
    found: Json = {}
    for name, root in roots.items():
        schema = pydantic.TypeAdapter(root).json_schema()
        found |= schema.pop("$defs") | {name: schema}
    return found


def problems(kind: str, value: Json) -> Iterator[str]:
    """`kind` is request, block, tool, event or error."""
    if schemas() and (problem := _validated(kind, msgspec.json.encode(_shape(value, "")))):
        yield problem


def _shape(value: Any, key: str) -> Any:
    if isinstance(value, str):
        return "x" if key in _PROSE else value[:64].encode(errors="replace").decode()
    if isinstance(value, dict):
        return {} if key in _FREE_FORM else {k: _shape(item, k) for k, item in value.items()}
    if isinstance(value, list):
        return [_shape(item, "") for item in value]
    return 0 if type(value) is int else value


@functools.cache
def _validated(kind: str, shape: bytes) -> str | None:
    validator = Draft202012Validator({"$defs": schemas(), "$ref": f"#/$defs/{kind}"})
    if error := best_match(validator.iter_errors(json.loads(shape))):
        where = f"in the {kind} {shape.decode():.400}"
        return f"Anthropic's SDK refuses {error.json_path}: {error.message:.300}, {where}"
    return None
