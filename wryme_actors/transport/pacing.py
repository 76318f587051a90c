"""Fewer, larger reads while the event loop is busy, since a wake-up costs more than a delta.

There is one pacer for each event loop. It measures the share of time for which the loop does not
wait, and turns that into a pause that a stream takes after each read. These always hold:

- Nothing pauses while few streams are open, or once the loop has been quiet for a moment.
- A stream that nobody watches has its longest pause before a watched one has any.
- The pacer has no task, and a timer only while a stream pauses, so it never wakes an idle loop.
"""

import time

import trio

_FEW_STREAMS = 16  # With no more than these, the load is not theirs, and pausing would not ease it.
_PAUSE_PER_STREAM = 0.002  # For the same reason, the longest pause grows with their number.
_BUSY = 0.4  # Past this share of the time, commands begin to queue behind reads.
_GAIN = 10.0  # A loop that never waits brings the full pressure in a third of a second.
_SAMPLE = 0.05
_TICK = 0.01  # Pauses end on these, so that streams share timers and trips through the scheduler.

_PACER = trio.lowlevel.RunVar["Pacer"]("pacer")


def end_of_pause(now: float, pause: float) -> float:
    """It is never later than `now + pause`, and it is `now` if the pause is not worth a timer."""
    return now if pause < _TICK else (now + pause) // _TICK * _TICK


class Pacer(trio.abc.Instrument):
    def __init__(self) -> None:
        self.pressure = 0.0  # Up to 1 it slows unwatched streams, and from 1 to 2 watched ones.
        self._streams = 0
        self._paused: dict[float, trio.lowlevel.ParkingLot] = {}  # by the end of the pause
        self._sample_began = self._wait_began = self._waited = 0.0

    @staticmethod
    def of_this_loop() -> "Pacer":
        try:
            return _PACER.get()
        except LookupError:
            _PACER.set(pacer := Pacer())
            return pacer

    def __enter__(self) -> None:
        """Count an open stream. The loop is measured only while there are many."""
        self._streams += 1
        if self._streams == _FEW_STREAMS + 1:
            self._sample_began = self._wait_began = time.perf_counter()
            self._waited = 0.0
            trio.lowlevel.add_instrument(self)

    def __exit__(self, *_: object) -> None:
        self._streams -= 1
        if self._streams == _FEW_STREAMS:
            trio.lowlevel.remove_instrument(self)
            self.pressure = 0.0

    def pause(self, longest: float, *, watched: bool) -> float:
        """For how long a stream that has just read should leave its socket alone."""
        share = min(1.0, max(0.0, self.pressure - watched))
        return share * min(longest, self._streams * _PAUSE_PER_STREAM)

    async def sleep_until(self, end: float) -> None:
        """A timer costs as much as a read, so the first stream to ask keeps it for the others.

        If that one is cancelled, they just read early.
        """
        if (others := self._paused.get(end)) is not None:
            await others.park()
            return
        self._paused[end] = trio.lowlevel.ParkingLot()
        try:
            await trio.sleep_until(end)
        finally:
            self._paused.pop(end).unpark_all()

    def note(self, seconds: float, waited: float) -> None:
        """The loop has waited for that much of the last `seconds`."""
        excess = seconds - waited - _BUSY * seconds
        self.pressure = min(2.0, max(0.0, self.pressure + _GAIN * excess))

    def before_io_wait(self, timeout: float) -> None:
        self._wait_began = time.perf_counter()

    def after_io_wait(self, timeout: float) -> None:
        now = time.perf_counter()
        if timeout:  # With none, the loop has work to do, and is only looking for more.
            self._waited += now - self._wait_began
        if now - self._sample_began >= _SAMPLE:
            self.note(now - self._sample_began, self._waited)
            self._sample_began, self._waited = now, 0.0
