"""Lets FastAPI and Pydantic write the public values as JSON, without depending on either.

The classes gain only methods, so making a value costs what it did. A field that is kept out of a
value's repr, such as a shop's opaque data, is kept out of its JSON too.
"""

import functools
import sys
import typing
from collections.abc import Iterable
from typing import Any

import attrs

from wryme_actors.history.entries import Entry, Part
from wryme_actors.history.events import Event

_TAGGED = (Event, *typing.get_args(Entry), *typing.get_args(Part))


def make_serializable(hints: Iterable[Any]) -> None:
    """Equip each attrs class in these types, and the classes of its fields in turn."""
    for hint in hints:
        make_serializable(typing.get_args(hint))
        if _is_value(hint) and "keys" not in vars(hint):
            for name, method in _METHODS.items():
                setattr(hint, name, method)
            make_serializable(field.type for field in _fields(hint))


def _is_value(hint: object) -> bool:
    """A handle has private fields, and settings hold keys, which no route should give away."""
    if not (isinstance(hint, type) and attrs.has(hint)):
        return False
    is_handle = any(field.name.startswith("_") for field in attrs.fields(hint))
    return not (is_handle or hint.__module__.startswith("wryme_actors.config."))


def _fields(kind: type) -> list["attrs.Attribute[Any]"]:
    return [field for field in attrs.fields(kind) if field.repr]


def _keys(value: object) -> list[str]:
    """Entries, their parts and events come in mixed lists, so each says its class as `kind`."""
    return ["kind"] * isinstance(value, _TAGGED) + [field.name for field in _fields(type(value))]


def _item(value: object, key: str) -> Any:
    if key not in _keys(value):
        raise KeyError(key)
    return getattr(value, key, type(value).__name__)  # Only `kind` is no attribute.


def _core_schema(kind: type, source: object, handler: Any) -> Any:
    from pydantic_core import PydanticSerializationUnexpectedValue, core_schema

    hints = typing.get_type_hints(kind)
    fields = {
        field.name: core_schema.typed_dict_field(
            handler.generate_schema(hints[field.name]), required=field.default is attrs.NOTHING
        )
        for field in _fields(kind)
    }
    if issubclass(kind, _TAGGED):
        tag = str if kind is Event else typing.Literal[kind.__name__]
        fields = {"kind": core_schema.typed_dict_field(handler.generate_schema(tag)), **fields}

    def read(given: dict[str, Any]) -> object:
        return kind(**{f.name: given[f.name] for f in _fields(kind) if f.name in given})

    def write(value: Any) -> dict[str, Any]:
        if not isinstance(value, kind):  # Pydantic then tries the next member of a union.
            raise PydanticSerializationUnexpectedValue(f"expected {kind.__name__}")
        return {key: _item(value, key) for key in _keys(value)}

    return core_schema.json_or_python_schema(
        core_schema.no_info_after_validator_function(read, core_schema.typed_dict_schema(fields)),
        core_schema.is_instance_schema(kind),
        serialization=core_schema.plain_serializer_function_ser_schema(write),
        ref=f"{kind.__module__}.{kind.__name__}:{id(kind)}",
    )


@functools.cache
def _serializer(kind: type) -> Any:
    import pydantic

    return pydantic.TypeAdapter(kind).serializer


def _own_serializer(value: object) -> Any:
    if "pydantic" not in sys.modules:  # Whoever asks is only looking through the attributes.
        raise AttributeError("__pydantic_serializer__")
    kind: type = type(value)
    return _serializer(kind)


_METHODS: dict[str, Any] = {
    # For a route with no annotation, FastAPI calls `dict(value)`. A value is still not iterable.
    "keys": _keys,
    "__getitem__": _item,
    "__iter__": None,
    # Pydantic asks for the first where a type is named, and for the second where it is `Any`.
    "__get_pydantic_core_schema__": classmethod(_core_schema),
    "__pydantic_serializer__": property(_own_serializer),
}
