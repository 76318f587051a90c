"""What has happened lately: turns over time, and how each shop has been answering.

Both come from the stored turns and traces, so every node gives the same, also after a restart.
Turns are read from the newest back, by their ids, which rise in the order of ending. A delegate's
turns are left out of the sums, since its parent's usage includes them.
"""

import heapq
import json
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import attrs

from wryme_actors.replies import COST_DIGITS
from wryme_actors.store.engine.database import Tx
from wryme_actors.store.history import traces
from wryme_actors.store.prefixes import has_prefix
from wryme_actors.store.row import Row
from wryme_actors.traces import Attempt

PAGE = 2_000  # ids in one read
_FAILURES = 20
_SPENDERS, _MISSES = 5, 10
_TURNS_FOR_HEALTH = 300
_COUNTED = ("turns", "failed", "unpriced", "input_tokens", "output_tokens", "cached_tokens")


@attrs.frozen(kw_only=True)
class Period:
    """The turns that ended in one stretch of time. `cost` is of those whose price is known."""

    start: float
    turns: int
    failed: int
    unpriced: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost: float
    median_seconds: float | None
    p95_seconds: float | None


@attrs.frozen
class Failure:
    window: str
    turn: int
    ended: float
    error: str | None


@attrs.frozen(kw_only=True)
class Spender:
    """A window's part in the periods. Its `worst_turn` had much input that was not cached.

    `broke_prefix` says what changed in that turn's requests. If nothing did, then neither did it
    in any of the ten turns that missed most.
    """

    window: str
    used: Period
    worst_turn: int
    broke_prefix: list[str]


@attrs.frozen(kw_only=True)
class Activity:
    """`failures` are the latest. If there were too many turns, `counted_from` says which count."""

    periods: list[Period]
    total: Period
    failures: list[Failure]
    costliest: list[Spender]
    counted_from: float | None


@attrs.frozen(kw_only=True)
class ShopHealth:
    """A shop's part in the latest turns. `recent` says, oldest first, which attempts succeeded."""

    name: str
    attempts: int
    failed: int
    recent: list[bool]
    median_first_delta: float | None
    last_attempt: float | None
    last_error: str | None


class Tally:
    """Sums for `count` periods of `step` seconds from `start`, which `read_page` adds to."""

    def __init__(self, prefix: str, start: float, step: float, count: int) -> None:
        self._prefix, self._start, self._step = prefix, start, step
        self._sums = [Counter[str]() for _ in range(count)]
        self._seconds = [list[float]() for _ in range(count)]
        self._failures: list[Failure] = []
        self._by_window = defaultdict[int, Counter[str]](Counter)
        self._misses = defaultdict[int, list[tuple[bool, int, int]]](list)
        self._below = 2**62
        self._oldest: float | None = None

    def read_page(self, tx: Tx) -> bool:
        """Count the next turns back in time. Returns whether more may follow."""
        if (newest := tx.value("SELECT max(id) FROM turns WHERE id < ?", self._below)) is None:
            return False
        within, *named = has_prefix(self._prefix)
        ids = newest - PAGE + 1, newest
        rows = tx.run(
            "SELECT ended, seconds, input_tokens, output_tokens, cached_tokens, cost, unpriced,"
            " win, CASE WHEN status = 'failed' THEN text_of(name_json) END, turn, text_of(error)"
            " FROM turns JOIN windows ON windows.id = win WHERE turns.id BETWEEN ? AND ?"
            f" AND ended >= ? AND root IS NULL AND {within} ORDER BY turns.id DESC",
            *(*ids, self._start, *named),
        )
        oldest = tx.value("SELECT min(ended) FROM turns WHERE id BETWEEN ? AND ?", *ids)
        # Nothing changes before the last query, since a read that fails may be run again.
        self._below, self._oldest = ids[0], oldest or self._oldest
        for ended, seconds, read, written, cached, cost, unpriced, win, *outcome in rows:
            failed_in, turn, error = outcome
            period = min(int((ended - self._start) // self._step), len(self._sums) - 1)
            self._seconds[period].append(seconds or 0)
            for sums in (self._sums[period], self._by_window[win]):
                sums["turns"] += 1
                sums["input_tokens"] += read
                sums["output_tokens"] += written
                sums["cached_tokens"] += cached
                sums["cost"] += cost
                sums["unpriced"] += bool(unpriced and read + written)
                sums["failed"] += bool(failed_in)
            missed = turn > 1, read - cached, turn  # A first turn has nothing to find in a cache.
            worst = self._misses[win]
            (heapq.heappush if len(worst) < _MISSES else heapq.heappushpop)(worst, missed)
            if failed_in and len(self._failures) < _FAILURES:
                self._failures.append(Failure(json.loads(failed_in), turn, ended, error))
        return self._below > 1 and (oldest is None or oldest >= self._start)

    def activity(self, tx: Tx, whole: bool) -> Activity:
        starts = (self._start + index * self._step for index in range(len(self._sums)))
        return Activity(
            periods=[*map(_period, starts, self._sums, self._seconds)],
            total=_period(self._start, sum(self._sums, Counter()), chain(*self._seconds)),
            failures=self._failures,
            costliest=[*self._costliest(tx)],
            counted_from=None if whole else self._oldest,
        )

    def _costliest(self, tx: Tx) -> Iterator[Spender]:
        def spent(win: int) -> tuple[int, int]:
            sums = self._by_window[win]
            return sums["cost"], sums["input_tokens"] + sums["output_tokens"]

        for win in heapq.nlargest(_SPENDERS, self._by_window, spent):
            if any(spent(win)) and (row := tx.peek(win)):
                turns = [turn for *_, turn in sorted(self._misses[win], reverse=True)]
                broken = ((turn, why) for turn in turns if (why := _broke_prefix(tx, row, turn)))
                turn, why = next(broken, (turns[0], []))
                used = _period(self._start, self._by_window[win], ())
                yield Spender(window=row.name, used=used, worst_turn=turn, broke_prefix=why)


def _broke_prefix(tx: Tx, row: Row, turn: int) -> list[str]:
    attempts = traces.of_turn(tx, row, turn).attempts
    return [*dict.fromkeys(why for one in attempts for why in one.broke_prefix)]


def shops(tx: Tx, configured: Iterable[str]) -> list[ShopHealth]:
    """A request that was cancelled says nothing about its shop, and a probe is meant to fail."""
    by_shop: dict[str, list[Attempt]] = {name: [] for name in configured}
    for attempt in traces.latest_attempts(tx, _TURNS_FOR_HEALTH):
        if attempt.purpose != "probe" and attempt.error != "cancelled":
            by_shop.setdefault(attempt.shop, []).append(attempt)
    return [_health(name, attempts) for name, attempts in by_shop.items()]


def _health(name: str, attempts: Sequence[Attempt]) -> ShopHealth:
    errors = [one.error for one in attempts if one.error]
    delays = [one.first_delta for one in attempts if one.first_delta is not None]
    return ShopHealth(
        name=name,
        attempts=len(attempts),
        failed=len(errors),
        recent=[not one.error for one in attempts[-40:]],
        median_first_delta=statistics.median(delays) if delays else None,
        last_attempt=attempts[-1].start if attempts else None,
        last_error=errors[-1] if errors else None,
    )


def _period(start: float, sums: Counter[str], durations: Iterable[float]) -> Period:
    seconds = sorted(durations)
    return Period(
        start=start,
        **{name: sums[name] for name in _COUNTED},
        cost=sums["cost"] / 10**COST_DIGITS,
        median_seconds=statistics.median(seconds) if seconds else None,
        p95_seconds=seconds[len(seconds) * 95 // 100] if seconds else None,
    )
