"""The public classes as JSON.

msgspec checks and describes a union only of its own structs, so each class has a struct as its
mirror. A member of a union has its class's name under `kind`.
"""

import datetime
import functools
import inspect
import json
import types
from typing import Any, Union, get_args, get_origin, get_type_hints

import attrs
import msgspec

from wryme_actors import Entry, Event, Refused
from wryme_actors.history import events
from wryme_actors.history.entries import Part

EVENTS: dict[str, Any] = {
    name: cls
    for name, cls in vars(events).items()
    if isinstance(cls, type) and issubclass(cls, Event) and cls is not Event
}
_TAGGED = {*EVENTS.values(), *get_args(Entry), *get_args(Part)}
_OPAQUE = {"opaque", "items", "wire_id", "response_id"}  # these go back only to their shop


@functools.cache
def mirror(hint: Any) -> Any:
    """The type that msgspec understands in place of this one."""
    if hint is Event:
        return Union[*map(mirror, EVENTS.values())]
    if get_origin(hint) in (Union, types.UnionType):
        return Union[*map(mirror, get_args(hint))]
    if (origin := get_origin(hint)) in (list, tuple):
        return origin[*map(mirror, get_args(hint))]
    if not (isinstance(hint, type) and attrs.has(hint)):
        return hint
    hints = get_type_hints(hint)
    fields = [
        (field.name, mirror(hints[field.name]), _default(field.default)) for field in _shown(hint)
    ]
    return msgspec.defstruct(
        hint.__name__,
        fields,
        kw_only=True,
        namespace={"original": hint, "__doc__": inspect.cleandoc(hint.__doc__ or "")},
        tag_field="kind" if hint in _TAGGED else None,
    )


def encode(value: object) -> bytes:
    # Not msgspec's encoder: a name may hold half a surrogate pair, which this one escapes.
    return json.dumps(value, default=_plain, separators=(",", ":")).encode()


def load(data: object, hint: Any, *, strict: bool = True) -> Any:
    """Check parsed JSON and make the public classes of it. Unless strict, text may be a number."""
    return _original(msgspec.convert(data, mirror(hint), strict=strict))


def _plain(value: Any) -> object:
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if not attrs.has(cls := type(value)):
        raise Refused(f"{cls.__name__} cannot be sent to the daemon")
    tag = {"kind": cls.__name__} if cls in _TAGGED else {}
    return tag | {field.name: getattr(value, field.name) for field in _shown(cls)}


def _original(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        fields = {name: _original(part) for name, part in msgspec.structs.asdict(value).items()}
        return getattr(value, "original", dict)(**fields)
    if isinstance(value, list | tuple):
        return type(value)(map(_original, value))
    return value


def _shown(cls: type[attrs.AttrsInstance]) -> list["attrs.Attribute[Any]"]:
    return [field for field in attrs.fields(cls) if field.name not in _OPAQUE]


def _default(value: object) -> object:
    return msgspec.NODEFAULT if value is attrs.NOTHING else value
