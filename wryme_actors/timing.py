"""Measuring time, and limiting it."""

import contextlib
import math
import time
from collections.abc import Iterator

import trio


class Stopwatch:
    """It knows the time of day at its start, and counts from there on a steady clock."""

    def __init__(self) -> None:
        self.start = round(time.time(), 6)
        self._zero = time.perf_counter()

    def seconds(self) -> float:
        return round(time.perf_counter() - self._zero, 6)


class TimeLimit:
    """Its `scope` is cancelled once the seconds are used. Time spent on others can be left out."""

    def __init__(self, seconds: float) -> None:
        self.scope = trio.CancelScope(deadline=trio.current_time() + seconds)
        self._pauses = 0
        self._left = seconds

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Pauses may overlap. The clock runs again when the last of them ends."""
        if not self._pauses:
            self._left, self.scope.deadline = self.scope.deadline - trio.current_time(), math.inf
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self.scope.deadline = trio.current_time() + self._left
