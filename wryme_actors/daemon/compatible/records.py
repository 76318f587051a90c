"""What these routes remember for a while, in the supervisor's state.

- A record has a small head, and may have a body of any size, which is kept in pieces.
- The head is written before the pieces and deleted after them, so a crash strands none. A record
  that lacks a piece reads as absent.
- A record that has expired cannot be found, but it is kept while a later one names it as `parent`.
"""

import json
import time
from typing import Any

import attrs

from wryme_actors import Supervisor
from wryme_actors.daemon.compatible.errors import Json


@attrs.frozen
class Record:
    key: str
    head: Json
    expires: float
    pieces: int = 0
    parent: str | None = None


class Records:
    def __init__(self, supervisor: Supervisor) -> None:
        self._heads = supervisor.state("wryme.openai.records")
        self._pieces = supervisor.state("wryme.openai.pieces")
        self._piece_chars = max(1, supervisor.limits.message_bytes // 2 - 1)  # Quoting may double.

    async def put(
        self, key: str, head: Json, seconds: float, body: Any = None, parent: str | None = None
    ) -> None:
        """A record that has a body is written once. After that, only `change` may touch it."""
        text = "" if body is None else json.dumps(body)
        starts = range(0, len(text), self._piece_chars)
        await self._write(Record(key, head, time.time() + min(seconds, 1e12), len(starts), parent))
        for number, start in enumerate(starts):
            await self._pieces.set(f"{key} {number}", text[start : start + self._piece_chars])

    async def change(self, record: Record, head: Json) -> None:
        await self._write(attrs.evolve(record, head=head))

    async def find(self, key: str, *, even_expired: bool = False) -> Record | None:
        found = await self._heads.get(key)
        record = Record(key, *found) if found else None
        return record if record and (even_expired or record.expires > time.time()) else None

    async def body(self, record: Record) -> Any:
        pieces = [await self._pieces.get(f"{record.key} {n}") for n in range(record.pieces)]
        return json.loads("".join(pieces)) if pieces and all(pieces) else None

    async def remove_expired(self) -> None:
        unneeded = {key: Record(key, *rest) for key, rest in (await self._heads.items()).items()}
        now = time.time()
        for key in [key for key, record in unneeded.items() if record.expires > now]:
            needed = unneeded.pop(key, None)
            while needed and needed.parent:
                needed = unneeded.pop(needed.parent, None)
        for key, record in unneeded.items():
            if await self.find(key):  # It was written anew meanwhile.
                continue
            for number in range(record.pieces):
                await self._pieces.delete(f"{key} {number}")
            await self._heads.delete(key)

    async def _write(self, record: Record) -> None:
        await self._heads.set(record.key, attrs.astuple(record, recurse=False)[1:])
