"""Entries as stored: JSON, with each class's name under `kind` and default values left out."""

import functools
from typing import TYPE_CHECKING

import msgspec

from wryme_actors.history.entries import Entry, Part

if TYPE_CHECKING:
    import cattrs


@functools.cache
def converter() -> "cattrs.Converter":
    import cattrs.strategies  # slow to import, and a command that only prints help needs none of it

    made = cattrs.Converter(omit_if_default=True, detailed_validation=False)
    for union in (Part, Entry):
        cattrs.strategies.configure_tagged_union(union, made, tag_name="kind")
    return made


def encode(entry: Entry) -> str:
    return msgspec.json.encode(converter().unstructure(entry, Entry)).decode()


def decode(body: str) -> Entry:
    return converter().structure(msgspec.json.decode(body), Entry)  # type: ignore[arg-type]
