"""Knowing whether a block still follows what it followed when the model wrote it.

The shop refuses a thinking block if anything before it has changed: the system prompt, the tools,
an earlier message, or an earlier block of its own message. Citations point back in the same way. So
the decoder stores a *seal* with each, which is a digest of all that, and the encoder sends one back
only where it arrives at the same seal. No list of the ways in which a history may change is needed.
"""

import hashlib
import json
from collections.abc import Iterable

from wryme_actors.wire.loose import Json


def after(seal: str, more: bytes) -> str:
    return hashlib.sha256(seal.encode() + more).hexdigest()[:32]


def after_blocks(seal: str, blocks: Iterable[Json]) -> str:
    """The order of a block's keys is no change."""
    for block in blocks:
        seal = after(seal, json.dumps(block, sort_keys=True).encode())
    return seal
