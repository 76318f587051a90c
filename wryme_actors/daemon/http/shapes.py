"""What crosses HTTP as JSON.

The codec coerces what it is given, and writes no JSON Schema. So msgspec checks a request before it
is converted, and describes it in the OpenAPI document, both from `checked_type`.
"""

import functools
import inspect
import json
import types
from typing import Annotated, Any, NoReturn, Union, get_args, get_origin, get_type_hints

import attrs
import msgspec

from wryme_actors import Event, Limits, Refused, WrymeError, codec
from wryme_actors.daemon.http.problems import HttpRefusal
from wryme_actors.history.text import is_crowded
from wryme_actors.value import Tagged, public_fields

EVENTS = codec.kinds(Event)

_UNIONS = (Union, types.UnionType)


class UnknownKind(WrymeError):
    """The daemon sent an entry or a part that this release has no class for."""


def encode(value: object) -> bytes:
    # Not msgspec's encoder: a name may hold half a surrogate pair, which this one escapes.
    try:
        return _to_json(codec.plain(value)).encode()
    except (TypeError, RecursionError) as error:
        raise Refused(f"that cannot be sent to the daemon as JSON: {error}") from None


def frame(value: object, id: int | None = None) -> bytes:
    """A value as one server-sent event."""
    head = f"event: {type(value).__name__}\n" + ("" if id is None else f"id: {id}\n")
    return b"%sdata: %s\n\n" % (head.encode(), encode(value))


def decode(body: bytes | bytearray, limits: Limits, **hooks: Any) -> Any:
    """A request's body, read by `json.loads` with the `hooks`, unless it has too many items."""
    spelled = body.decode(json.detect_encoding(body), "surrogatepass")
    if is_crowded(spelled, limits.json_items):
        raise HttpRefusal(413, f"the body has over {limits.json_items} items (Limits.json_items)")
    return json.loads(spelled, **hooks)


def structure(data: object, hint: Any) -> Any:
    """Make the public classes from JSON that the daemon wrote, or that has been checked."""
    try:
        return codec.structure(data, hint)
    except codec.UnknownKind as error:
        raise UnknownKind(
            f"the daemon sent a {error.args[0]!r}; upgrade this client to read it"
        ) from None


def load_arguments(
    data: object, struct: type[msgspec.Struct], hints: dict[str, Any], *, strict: bool
) -> dict[str, Any]:
    """Check part of a request, and convert each field. Unless strict, text may be a number."""
    checked = msgspec.structs.asdict(msgspec.convert(data, struct, strict=strict))
    plain = msgspec.to_builtins(checked)
    return {name: structure(value, hints[name]) for name, value in plain.items()}


@functools.cache
def checked_type(hint: Any) -> Any:
    """The type with a struct in place of each attrs class, as msgspec needs in a union."""
    if hint is Event:
        return Union[*map(checked_type, EVENTS.values())]
    if get_origin(hint) is Annotated:
        return Annotated[checked_type(get_args(hint)[0]), *get_args(hint)[1:]]
    if get_origin(hint) in _UNIONS:
        return Union[*map(checked_type, get_args(hint))]
    if (origin := get_origin(hint)) in (list, tuple, dict):
        return origin[*map(checked_type, get_args(hint))]
    if not (isinstance(hint, type) and attrs.has(hint)):
        return hint
    hints = get_type_hints(hint)
    fields = [
        (field.name, checked_type(hints[field.name]), _struct_default(field.default))
        for field in public_fields(hint)
    ]
    return msgspec.defstruct(
        hint.__name__,
        fields,
        kw_only=True,
        namespace={"__doc__": inspect.cleandoc(hint.__doc__ or "")},
        tag_field="kind" if issubclass(hint, Tagged) else None,
    )


def _struct_default(default: object) -> object:
    if isinstance(default, attrs.Factory):  # type: ignore[arg-type]
        # An unset field is left out of the checked data, and then attrs calls the real factory.
        return msgspec.field(default_factory=lambda: msgspec.UNSET)
    return msgspec.NODEFAULT if default is attrs.NOTHING else default


def _refuse(value: object) -> NoReturn:
    raise Refused(f"{type(value).__name__} cannot be sent to the daemon")


_to_json = json.JSONEncoder(default=_refuse, separators=(",", ":")).encode
