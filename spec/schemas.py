"""The pulled specs, read as JSON Schema 2020-12, and the keys that they name."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import ValidationError, best_match

from spec import pins
from spec.pins import Json

_REF = "#/components/schemas/"


class Spec:
    def __init__(self, name: str, schemas: Json) -> None:
        self.name = name
        self.schemas = {key: _mended(schema, key) for key, schema in schemas.items()}
        self._validator = Draft202012Validator({"components": {"schemas": self.schemas}})

    def by_type(self, *names: str) -> dict[str, list[Json]]:
        """The members of some unions, by their `type`."""
        found: dict[str, list[Json]] = {}

        def visit(schema: Json) -> None:
            while "$ref" in schema:
                schema = self._target(schema)
            for branch in schema.get("anyOf", []):
                visit(branch)
            for part in self.parts(schema):
                for type in part.get("properties", {}).get("type", {}).get("enum", []):
                    found.setdefault(type, []).append(schema)

        for name in names:
            visit(self.schemas[name])
        return found

    def parts(self, schema: Json, *value: object) -> Iterator[Json]:
        """All that a schema is made of. Given a value, also the branches that the value fits."""
        yield schema
        inner = [self._target(schema)] if "$ref" in schema else []
        inner += schema.get("allOf", [])
        inner += [b for b in schema.get("anyOf", []) if value and not self.error(b, *value)]
        for part in inner:
            yield from self.parts(part, *value)

    def error(self, schema: Json, value: Any) -> ValidationError | None:
        error: ValidationError | None
        error = best_match(self._validator.evolve(schema=schema).iter_errors(value))
        return error

    def _target(self, schema: Json) -> Json:
        return dict(self.schemas[schema["$ref"].removeprefix(_REF)])


@functools.cache
def pulled() -> tuple[Spec, Spec] | None:
    """OpenAI's spec and Open Responses, or None if `spec/pull` has not fetched them."""
    first, second = pins.load("openai"), pins.load("openresponses")
    return (Spec("OpenAI", first), Spec("Open Responses", second)) if first and second else None


def unnamed_keys(value: object, schemas: Sequence[tuple[Spec, Json]], at: str) -> Iterator[str]:
    """The paths of keys that none of the schemas names. Both specs would let them pass."""
    if not isinstance(value, dict | list):
        return
    parts = [(spec, part) for spec, schema in schemas for part in spec.parts(schema, value)]
    if isinstance(value, list):
        items = [(spec, part["items"]) for spec, part in parts if "items" in part]
        for index, item in enumerate(value):
            yield from unnamed_keys(item, items, f"{at}[{index}]")
        return
    tables = [(spec, part["properties"]) for spec, part in parts if part.get("properties")]
    if not tables or any(p.get("additionalProperties", False) is not False for _, p in parts):
        return  # free-form, such as a tool's parameters
    for key, item in value.items():
        named = [(spec, table[key]) for spec, table in tables if key in table]
        yield from unnamed_keys(item, named, f"{at}.{key}") if named else [f"{at}.{key}"]


def _mended(schema: Any, owner: str) -> Any:
    """Rewrite what a 2020-12 validator would misread."""
    if isinstance(schema, list):
        return [_mended(item, owner) for item in schema]
    if not isinstance(schema, dict):
        return schema
    mended = {key: _mended(value, owner) for key, value in schema.items()}
    if "oneOf" in mended:  # OpenAI's branches overlap, so a valid message fits two
        branches = {"anyOf": mended.pop("oneOf")}
        mended |= {"allOf": [*mended.get("allOf", []), branches]} if "anyOf" in mended else branches
    if mended.pop("$recursiveRef", None):
        mended["$ref"] = _REF + owner
    return {"anyOf": [mended, {"type": "null"}]} if mended.pop("nullable", False) else mended
