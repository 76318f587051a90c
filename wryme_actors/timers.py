"""When a timer fires: after a delay, at a time, or by a cron schedule."""

import datetime
from typing import Self

from msgspec import Struct

from wryme_actors.errors import Refused

_LATEST = datetime.datetime(9999, 1, 1, tzinfo=datetime.UTC).timestamp()


class When(Struct, frozen=True):
    after: float | None = None
    at: float | None = None
    cron: str | None = None
    zone: str | None = None

    @classmethod
    def of(
        cls,
        after: float | datetime.timedelta | None = None,
        at: datetime.datetime | None = None,
        cron: str | None = None,
        zone: str | None = None,
    ) -> Self:
        """A cron schedule, or a time with no zone, is in `zone`, or else in this machine's."""
        if sum(given is not None for given in (after, at, cron)) > 1:
            raise Refused("give only one of after, at and cron")
        if isinstance(after, datetime.timedelta):
            after = after.total_seconds()
        if after is not None and not (isinstance(after, int | float) and after >= 0):
            raise Refused(f"after must be a number of seconds, 0 or more, not {after!r}")
        if at is not None and not isinstance(at, datetime.datetime):
            raise Refused(f"at must be a datetime, not {at!r}")
        if cron is not None and not isinstance(cron, str):
            raise Refused(f"cron must be text like '0 9 * * MON', not {cron!r}")
        if zone is not None:
            cls(zone=zone).tzinfo()  # it is stored, so it must be good even if nothing reads it
        if at is not None and at.tzinfo is None:
            at = at.replace(tzinfo=cls(zone=zone).tzinfo())
        return cls(after, at.timestamp() if at else None, cron, zone)

    def first(self, now: float) -> float:
        """The time of the next firing, which is 0 for a delivery that is no timer."""
        if self.cron is not None:
            return self._by_cron(self.cron, now)
        due = max(self.at or 0, 0) if self.after is None else now + self.after
        if due > _LATEST:
            raise Refused("that time is too far away")
        return due

    def check_period(self, now: float, shortest: float) -> None:
        if self.is_too_frequent(now, shortest):
            raise Refused(
                f"the schedule {self.cron!r} fires more often than every {shortest:g} seconds"
                " (Limits.shortest_period)"
            )

    def is_too_frequent(self, now: float, shortest: float) -> bool:
        """The next few firings decide, so this must be asked again at each."""
        if self.cron is None:
            return False
        first = self.first(now)
        second = self.first(first)
        return min(second - first, self.first(second) - second) < shortest

    def _by_cron(self, cron: str, now: float) -> float:
        from cronsim import CronSim, CronSimError

        zone = self.tzinfo()
        try:
            times = CronSim(cron, datetime.datetime.fromtimestamp(now, zone))
            # In the hour that a change of clocks repeats, the next wall time may be in the past.
            return next(due for time in times if (due := time.timestamp()) > now)
        except (CronSimError, StopIteration, ValueError) as error:
            cause = str(error) or "it never fires"
            raise Refused(f"{cron!r} is not a cron schedule like '0 9 * * MON': {cause}") from None

    def tzinfo(self) -> datetime.tzinfo:
        import zoneinfo

        import tzlocal

        try:
            return tzlocal.get_localzone() if self.zone is None else zoneinfo.ZoneInfo(self.zone)
        except (KeyError, TypeError, ValueError, OSError):
            which = "this machine's setting" if self.zone is None else repr(self.zone)
            raise Refused(f"{which} is not a time zone; give a zone like 'Europe/Oslo'") from None
