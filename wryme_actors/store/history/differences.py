"""A request's body as its difference from an earlier one. These are pure functions of bytes.

A difference is a list of pieces. Each is some new bytes, or the start and the length of a run of
the earlier body. Most requests only extend the one before, and so have two pieces.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

Piece = bytes | tuple[int, int]

_ANCHOR = 32  # A run of the earlier body is looked for by this many bytes, from a JSON quote on.


class Marks(msgspec.Struct, array_like=True):
    """What a rehearsal needs to know of a request, and cannot read from its body."""

    stop: int  # The request was made of the entries before this position.
    prompt_chars: int  # So much of its system prompt was the station's.
    dials: dict[str, Any]  # These were the window's. An `extra` that held a key is None.
    learned: list[str]  # These quirks were not declared by the shop.


class Difference(msgspec.Struct, array_like=True):
    pieces: list[Piece]
    length: int  # This is the length of the whole body.
    basis: list[int]  # These digests of the prompt, the tools and so on explain a change.
    marks: Marks | None = None  # Only a turn's own requests have them, from format 3 on.


def encode(difference: Difference) -> bytes:
    return msgspec.msgpack.encode(difference)


def decode(stored: bytes) -> Difference:
    return msgspec.msgpack.decode(stored, type=Difference)


def between(old: bytes, new: bytes, same: int = 0) -> list[Piece]:
    """Their first `same` bytes are known to be equal, and are not compared."""
    done = same + _same(old, same, new, same)
    pieces: list[Piece] = [(0, done)] if done else []
    # Of equal anchors the first is kept, since the run from there is likely to be the longest.
    anchors = {old[at : at + _ANCHOR]: at for at in reversed([*_quotes(old, done)])}
    at = new.find(b'"', done) if anchors else -1
    while at >= 0:
        if (start := anchors.get(new[at : at + _ANCHOR])) is None:
            at = new.find(b'"', at + 1)
            continue
        length = _same(old, start, new, at)
        pieces += [new[done:at], (start, length)] if at > done else [(start, length)]
        done = at + length
        at = new.find(b'"', done)
    return [*pieces, new[done:]] if done < len(new) else pieces


def rebuild(differences: Iterable[Difference]) -> bytes:
    """The last body of a chain. The time that this takes follows what is new in each."""
    body = bytearray()
    for difference in differences:
        pieces: Sequence[Piece] = difference.pieces
        kept = 0
        if pieces and isinstance(pieces[0], tuple) and pieces[0][0] == 0:
            kept, pieces = pieces[0][1], pieces[1:]
        body[kept:] = b"".join(p if isinstance(p, bytes) else body[p[0] : sum(p)] for p in pieces)
    return bytes(body)


def _quotes(body: bytes, start: int) -> Iterator[int]:
    while 0 <= (start := body.find(b'"', start)) <= len(body) - _ANCHOR:
        yield start
        start += 1


def _same(old: bytes, start: int, new: bytes, at: int) -> int:
    """How many bytes are equal from these places on. Each comparison is one call of memcmp."""
    view = memoryview(old)[start:]
    known, most = 0, min(len(view), len(new) - at)
    trial = max(1, most - 2)  # A body that is extended loses only its closing brackets.
    while known < most:
        if new.startswith(view[known:trial], at + known):
            known = trial
        else:
            most = trial - 1
        trial = (known + most + 1) // 2
    return known
