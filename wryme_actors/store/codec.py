"""Entries as stored: JSON, with each class's name under `kind` and default values left out."""

import functools
from typing import TYPE_CHECKING, Any

import attrs
import msgspec

from wryme_actors.history.entries import Entry, Image, Part, Reference

if TYPE_CHECKING:
    import cattrs


def new_converter() -> "cattrs.Converter":
    import cattrs.strategies  # slow to import, and a command that only prints help needs none of it

    made = cattrs.Converter(omit_if_default=True, detailed_validation=False)
    made.register_structure_hook(Image, lambda fields, _: Image(_url(fields["url"])))
    made.register_unstructure_hook(Image, lambda image: {"url": str(image.url)})
    for union in (Part, Entry):
        cattrs.strategies.configure_tagged_union(union, made, tag_name="kind")
    return made


converter = functools.cache(new_converter)


def _url(stored: str) -> str:
    return Reference(stored) if stored.startswith(Reference.PREFIX) else stored


def encode(entry: Entry) -> str:
    return msgspec.json.encode(converter().unstructure(entry, Entry)).decode()


def decode(body: str) -> Entry:
    return converter().structure(msgspec.json.decode(body), Entry)  # type: ignore[arg-type]


def encode_fields(fields: dict[str, Any]) -> str:
    return msgspec.json.encode(fields).decode()


def decode_fields(body: str, kind: type[attrs.AttrsInstance]) -> dict[str, Any]:
    """Some of the fields of a class, each as its own type."""
    types = attrs.fields_dict(kind)
    stored: dict[str, Any] = msgspec.json.decode(body)
    return {name: msgspec.convert(value, types[name].type) for name, value in stored.items()}
