"""Searching windows' histories, on the scanner and a few windows at a time.

A search first has its windows indexed. Where that cannot be, as in a store that is only being
inspected, it reads what lies past their marks, and ranks that in the same way.
"""

import contextlib
import heapq
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from wryme_actors.actors.indexer import PAGE, Indexer, Pace, unindexed
from wryme_actors.config.limits import Limits
from wryme_actors.errors import StoreError
from wryme_actors.memory import passages
from wryme_actors.memory.hits import ALWAYS, Found, Period, Scope
from wryme_actors.memory.matches import Listing, Match, Matches, Ranked
from wryme_actors.store.engine.database import Corrupt
from wryme_actors.store.reader import Reader
from wryme_actors.store.search import index, lookups, vectors
from wryme_actors.store.search.index import Progress

if TYPE_CHECKING:
    from wryme_actors.actors.embedder import Embedder

_WINDOWS_AT_ONCE = 32
_DIVIDED_AT_ONCE = 4_000
_NEAREST = 100
_QUERY_CHARACTERS = 4_000
_QUICK_ENTRIES = 512  # A quick search reads only so many of a window's last unindexed entries.


class Searcher(Struct, frozen=True, eq=False):
    """`memory.hits.Searching` has the contract."""

    _scanner: Reader
    _indexer: Indexer
    _embedder: "Embedder | None"
    _limits: Limits
    _read_only: bool

    async def find(
        self,
        query: str,
        scope: Scope,
        period: Period = ALWAYS,
        limit: int = 10,
        *,
        quick: bool = False,
    ) -> list[Found]:
        query = query.strip()[:_QUERY_CHARACTERS]
        most = max(self._limits.search_candidates, 2 * limit)
        matches = Matches(query, most) if query else Listing(most)
        if not (limit and (matches.lookups if query else period != ALWAYS)):
            return []
        with self._indexer.giving_way():
            for many in _in_parts(scope, _DIVIDED_AT_ONCE):
                is_few = len(many) <= _WINDOWS_AT_ONCE
                for some in [many] if is_few else await self._scanner.read(lookups.parts, many):
                    await self._match(matches, some, period, quick)
            near = await self._near(matches, scope, period, limit) if query and not quick else []
            return await self._hits(matches.ranked(near), limit)

    async def _near(
        self, matches: Matches, scope: Scope, period: Period, limit: int
    ) -> list[tuple[Match, float]]:
        """The passages that are closest in meaning, or none if the embedder cannot say."""
        if not (self._embedder and scope):
            return []
        text = passages.cut(matches.topic())[0]
        if not (asked := await self._embedder.vector_of(text, payer=next(iter(scope)))):
            return []
        await self._embedder.catch_up(scope)
        most = max(_NEAREST, 2 * limit)
        near: list[tuple[Match, float]] = []
        for some in _in_parts(scope):
            near += await self._scanner.read(vectors.nearest, *asked, some, period, most)
            near = heapq.nlargest(most, near, key=lambda one: one[1])
        return near

    async def _match(self, matches: Matches, scope: Scope, period: Period, quick: bool) -> None:
        if not (quick or self._read_only):
            with contextlib.suppress(StoreError):
                await self._indexer.catch_up(scope)
        progress, holders, best = await self._scanner.read(lookups.look_up, matches, scope, period)
        matches.count(holders, sum(one.length for one in progress))
        matches.keep(best)
        for one in progress:
            with contextlib.suppress(Corrupt):  # It must not keep others from being searched.
                await self._read_past_mark(matches, one, scope[one.win], period, quick)

    async def _read_past_mark(
        self,
        matches: Matches,
        progress: Progress,
        positions: range | None,
        period: Period,
        quick: bool,
    ) -> None:
        win, mark, length, _ = progress
        wanted = range(length) if positions is None else positions
        tail = range(max(mark.position, wanted.start), min(length, wanted.stop))
        if quick and len(tail) >= PAGE:
            tail = tail[-_QUICK_ENTRIES:]
            self._indexer.hurry()
        pace = Pace()
        for first in range(0, len(tail), PAGE):
            [said] = await self._scanner.read(index.searched, [(win, tail[first : first + PAGE])])
            said = [one for one in said if period.since <= one[1].at < period.until]
            cut = await self._indexer.passages(win, said, quick=quick)
            for passage in unindexed(cut, mark):
                matches.read(passage)
                await pace.after(passage)

    async def _hits(self, ranked: Sequence[Ranked], limit: int) -> list[Found]:
        """Each entry is found once, by its best passage that is not withheld."""
        found: dict[tuple[int, int], Found] = {}
        left = (one for one in ranked if one.match.place[:2] not in found)
        while some := [*itertools.islice(left, min(PAGE, limit - len(found)))]:
            for one in await self._scanner.read(lookups.found, some):
                found.setdefault((one.win, one.hit.position), one)
        return [*found.values()]


def _in_parts(scope: Scope, most: int = _WINDOWS_AT_ONCE) -> Iterator[Scope]:
    items = iter(scope.items())
    while some := dict(itertools.islice(items, most)):
        yield some
