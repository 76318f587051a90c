"""Reading the index of passages, for a few windows at a time."""

import datetime
import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from wryme_actors.memory import passages
from wryme_actors.memory.hits import Found, Hit, Period, Scope
from wryme_actors.memory.matches import Match, Matches, Ranked
from wryme_actors.memory.passages import Place
from wryme_actors.store import prefixes
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.history import entries
from wryme_actors.store.search import index
from wryme_actors.store.search.index import TERMS, Progress, marks

_DESCRIBED_AT_ONCE = 500
_SECRETS_AT_ONCE = 32
_NEVER = 1e18  # PostgreSQL's driver and SQLite agree on no infinity.


def windows(tx: Tx, prefix: str | None, after: int | None, most: int) -> list[tuple[int, int]]:
    """A page of the windows' ids."""
    where, values = prefixes.next_windows(prefix, after)
    return tx.run(f"SELECT id, id FROM windows WHERE {where} LIMIT ?", *values, most)


def parts(tx: Tx, scope: Scope) -> list[Scope]:
    """Divide a scope into what one lookup can serve. Windows that share a secret stay together."""
    found: list[dict[int, range | None]] = [{}]
    secrets, ranges = set[str](), 0
    for one in sorted(index.progress(tx, scope), key=lambda one: one.secret):
        secrets.add(one.secret)
        if max(len(secrets), ranges := ranges + (scope[one.win] is not None)) > _SECRETS_AT_ONCE:
            found.append({})
            secrets, ranges = {one.secret}, 1
        found[-1][one.win] = scope[one.win]
    return [part for part in found if part]


def within(scope: Scope, period: Period) -> tuple[str, list[Any]]:
    """A condition on a row of `passages`, and its values."""
    condition = f"win IN ({marks(len(scope))}) AND at >= ? AND at < ?"
    values = [*scope, max(period.since, -_NEVER), min(period.until, _NEVER)]
    for win, positions in scope.items():
        if positions is not None:
            condition += " AND (win != ? OR position >= ? AND position < ?)"
            values += [win, positions.start, positions.stop]
    return condition, values


def look_up(
    tx: Tx, matches: Matches, scope: Scope, period: Period
) -> tuple[list[Progress], dict[int, int], list[Match]]:
    """Return how far the windows are indexed, how many answer each lookup, and the best matches."""
    progress = index.progress(tx, scope)
    inside, values = within(scope, period)
    if not matches.lookups:
        sql = f"SELECT min(id) FROM passages WHERE {inside} GROUP BY at, win, position"
        first = tx.run(f"{sql} ORDER BY at, win, position LIMIT ?", *values, matches.most)
        return progress, {}, [*described(tx, [id for (id,) in first]).values()]
    if not (
        tokenizers := [*map(index.tokenizer, {one.secret for one in progress if any(one.mark)})]
    ):
        return progress, {}, []
    holders: list[set[int]] = []
    for lookup in matches.lookups:
        tokens = [token(term) for token in tokenizers for term in lookup.terms]
        condition, value = tx.database.matching(tokens, TERMS)
        # As a subquery, the table cannot be walked in place of looking up the terms.
        sql = f"SELECT rowid FROM {TERMS} WHERE {condition}"
        sql += f" AND (SELECT {inside} FROM passages WHERE id = {TERMS}.rowid)"
        holders.append({id for (id,) in tx.run(sql, value, *values)})
    counts = dict(enumerate(map(len, holders)))
    scores = defaultdict[int, float](float)
    among = sum(one.length for one in progress)
    for worth, ids in zip(matches.worths(counts, among), holders, strict=True):
        for id in ids:
            scores[id] += worth
    best = [id for _, id in heapq.nlargest(matches.most, zip(scores.values(), scores, strict=True))]

    def answers(id: int) -> frozenset[int]:
        return frozenset(n for n, ids in enumerate(holders) if id in ids)

    return progress, counts, [*described(tx, best, answers).values()]


def described(
    tx: Tx, ids: Sequence[int], answers: Callable[[int], frozenset[int]] = lambda _: frozenset()
) -> dict[int, Match]:
    matches = {}
    for first in range(0, len(ids), _DESCRIBED_AT_ONCE):
        some = ids[first : first + _DESCRIBED_AT_ONCE]
        sql = "SELECT id, at, size, win, position, file, piece FROM passages WHERE id IN"
        for id, at, size, *place in tx.run(f"{sql} ({marks(len(some))})", *some):
            matches[id] = Match(Place(*place), at, size, answers(id))
    return matches


def found(tx: Tx, some: Iterable[Ranked]) -> list[Found]:
    """The hits for those that can still be found. The history has the last word on that."""
    hits = []
    for (place, _, _, _, text), strength in some:
        win, position = place.win, place.position
        for _, entry in index.searched(tx, [(win, range(position, position + 1))])[0]:
            later = (one for _, one in entries.revisions(tx, win, position, below=position + 1))
            if passages.is_withheld(place, entry, later) or not (row := tx.peek(win)):
                continue
            if shown := text or _text_at(tx, place, entry.text):
                hit = Hit(
                    window=row.name,
                    position=position,
                    turn=entry.turn,
                    at=datetime.datetime.fromtimestamp(entry.at, datetime.UTC),
                    sender=passages.sender_of(entry),
                    text=shown,
                )
                hits.append(Found(hit, win, entry, strength))
    return hits


def _text_at(tx: Tx, place: Place, entrys_text: str) -> str | None:
    if not place.file:
        return next(iter(passages.cut(entrys_text)[place.piece :]), None)
    sql = "SELECT text_of(text) FROM passages WHERE win = ? AND position = ? AND file = ?"
    text: str | None = tx.value(f"{sql} AND piece = ?", *place)
    return text
