"""Python types to JSON Schema, and JSON back to those types."""

import copy
import functools
import inspect
import re
import typing
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any, TypeVar

import msgspec

from wryme_actors.errors import ConfigError, ToolError
from wryme_actors.tools.context import ToolContext

T = TypeVar("T")
Json = dict[str, Any]
Parser = Callable[[str], dict[str, Any]]

_FENCED = re.compile(r"```(?:json)?\s*(.*)```", re.DOTALL | re.IGNORECASE)


def schema_of(kind: object) -> Json:
    """With the top level written out, since shops want an object there and not a reference."""
    try:
        (top,), parts = msgspec.json.schema_components([kind], schema_hook=_path_schema)
    except TypeError as error:
        raise ConfigError(f"cannot describe a type in JSON Schema: {error}") from None
    if reference := top.get("$ref"):
        name = reference.rpartition("/")[2]
        top = parts[name]
        if f'"{reference}"'.encode() not in msgspec.json.encode(parts):
            del parts[name]
    return top | ({"$defs": parts} if parts else {})


def _path_schema(kind: type) -> Json:
    """msgspec asks about each class that it does not know."""
    if not issubclass(kind, PurePath):
        raise ConfigError(f"cannot describe {kind} in JSON Schema; try a dataclass, or `schema=`")
    return {"type": "string"}


def _decode(text: str, kind: type[T]) -> T:
    # Not strict, because small models put numbers in quotes.
    return msgspec.json.decode(text, type=kind, strict=False, dec_hook=lambda path, s: path(s))


def answer_as(kind: type[T], text: str) -> T:
    """Raises ValueError with words that a model can act on."""
    fenced = None if text.lstrip().startswith(("{", "[", '"')) else _FENCED.search(text)
    try:
        return _decode(fenced[1] if fenced else text, kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def hints(function: Callable[..., Any]) -> dict[str, Any]:
    """The type of each parameter."""
    try:
        parameters = inspect.signature(function, eval_str=True).parameters
    except NameError as error:
        raise ConfigError(f"a type hint of {function!r} cannot be resolved: {error}") from None
    return {n: Any if p.annotation is p.empty else p.annotation for n, p in parameters.items()}


def from_signature(function: Callable[..., Any], notes: Mapping[str, str]) -> tuple[Json, Parser]:
    types = hints(function)
    bound = function.keywords if isinstance(function, functools.partial) else {}
    fields: list[Any] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if types[name] is ToolContext or name in bound:
            continue
        if name == "self":
            raise ConfigError("make a tool of a bound method, as in tool(instance.method)")
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ConfigError(f"a tool takes named parameters, and {parameter} is not one")
        default = msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default
        if isinstance(default, list | dict | set | PurePath):  # msgspec takes these only so
            default = msgspec.field(default_factory=functools.partial(copy.copy, default))
        note = msgspec.Meta(description=notes.get(name))
        fields.append((name, typing.Annotated[types[name], note], default))
    struct = msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)
    schema = schema_of(struct)
    del schema["title"]

    def parse(arguments: str) -> dict[str, Any]:
        try:
            return msgspec.structs.asdict(_decode(arguments, struct))
        except msgspec.DecodeError as error:
            raise ToolError(str(error)) from None

    return schema, parse


def from_schema(schema: Mapping[str, Any]) -> tuple[Json, Parser]:
    import jsonschema  # slow to import, and few tools need it
    import referencing

    whole = {"type": "object", "properties": {}, **schema}
    kind = jsonschema.validators.validator_for(whole, jsonschema.Draft202012Validator)
    try:
        kind.check_schema(whole)
    except jsonschema.SchemaError as error:
        raise ConfigError(f"the tool's schema is not valid: {error.message}") from None
    validator = kind(whole, registry=referencing.Registry())  # which never fetches a reference

    def parse(arguments: str) -> dict[str, Any]:
        values: Json = msgspec.json.decode(arguments)
        if error := jsonschema.exceptions.best_match(validator.iter_errors(values)):
            raise ToolError(f"{error.message} - at `{error.json_path}`")
        return values

    return whole, parse
