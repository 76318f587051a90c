"""What a search is asked, and what it finds."""

import datetime
import math
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import attrs
from msgspec import Struct

from wryme_actors.history.entries import Entry
from wryme_actors.value import Value

# Windows' ids, each with the positions to search there, or None for all.
Scope = Mapping[int, range | None]


class Period(NamedTuple):
    """In seconds since 1970. It holds `since`, and not `until`."""

    since: float = -math.inf
    until: float = math.inf


ALWAYS = Period()


@attrs.frozen(kw_only=True)
class Hit(Value):
    """An entry that a search found. Of a long text or a file, `text` is the best passage."""

    window: str
    position: int
    turn: int
    at: datetime.datetime
    sender: str | None
    text: str


class Found(Struct, frozen=True, eq=False):
    """A hit, with what only the runtime may see. The entry's attachments are references.

    `strength` says from 0 to 1 how well the query's words match, whatever the query. A question
    that the hit answers mostly has over a half, and small talk or a stray word has less.
    """

    hit: Hit
    win: int
    entry: Entry
    strength: float


class Searching(Protocol):
    async def find(
        self,
        query: str,
        scope: Scope,
        period: Period = ...,
        limit: int = 10,
        *,
        quick: bool = False,
    ) -> list[Found]:
        """The best hits, or for an empty query the period's first. Deleted windows have none.

        The first window of the scope pays for the query's vector. A `quick` search goes by words
        alone, and waits for no shop, no write and no conversion. So it may miss a large file that
        has just come, and most of a long history that is still being indexed.
        """
