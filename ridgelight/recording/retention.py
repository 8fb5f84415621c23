"""Retention limits of a recording directory, and the clock against which sessions expire."""

import time
from typing import Self

from pydantic import PositiveFloat, PositiveInt

from ridgelight_core.models import FrozenModel

SECONDS_PER_DAY = 86_400.0

_EXPIRY_SUSPENSION_S = SECONDS_PER_DAY
_MAX_UPDATE_INTERVAL_S = SECONDS_PER_DAY
# A smaller step than this fraction of the age limit, or than this many seconds, is not a jump.
_STEP_TOLERANCE_FRACTION = 0.1
_MIN_STEP_TOLERANCE_S = 60.0


class Retention(FrozenModel):
    """Limits on the recorded sessions in a directory.

    The directory stores its limits, and every station that records there applies them. Only the
    limits that are passed explicitly replace the stored ones; the defaults are for a new directory.

    Attributes
    ----------
    days : float
        Maximum age of a session, in days.
    count : int
        Maximum number of sessions. The oldest are removed first.
    """

    days: PositiveFloat = 30
    count: PositiveInt = 1000


class ExpiryClock(FrozenModel):
    """A wall clock that stops after a jump, until the machine has run for a day.

    Attributes
    ----------
    wall_time, monotonic_time : float
        The system clocks at the last update, in seconds.
    trusted_time : float
        The Unix time from which the age of a session is measured.
    suspension_s : float
        Running time that must pass before `trusted_time` follows the wall clock again.
    """

    wall_time: float
    monotonic_time: float
    trusted_time: float
    suspension_s: float = 0.0

    @classmethod
    def start(cls, wall_time: float) -> Self:
        """Return a clock whose last known Unix time is `wall_time`."""
        return cls(wall_time=wall_time, monotonic_time=time.monotonic(), trusted_time=wall_time)

    def advance(self, max_age_days: float | None) -> Self:
        """Return this clock updated to the present, for sessions that expire at `max_age_days`."""
        wall_time, monotonic_time = time.time(), time.monotonic()
        wall_interval = wall_time - self.wall_time
        # The monotonic clock counts from boot, so this is a lower bound across processes and boots.
        running_time = max(0.0, min(monotonic_time - self.monotonic_time, wall_interval))
        max_age_s = (max_age_days or float("inf")) * SECONDS_PER_DAY
        tolerance = max(_MIN_STEP_TOLERANCE_S, _STEP_TOLERANCE_FRACTION * max_age_s)
        # A long interval counts as a jump, since another machine may have made the last update.
        has_jumped = (
            abs(wall_interval - running_time) > tolerance
            or abs(wall_interval) > _MAX_UPDATE_INTERVAL_S
        )
        suspension_s = max(0.0, self.suspension_s - running_time)
        trusted_time = self.trusted_time
        if not suspension_s:
            trusted_time = self.wall_time + self.suspension_s if has_jumped else wall_time
        return type(self)(
            wall_time=wall_time,
            monotonic_time=monotonic_time,
            trusted_time=min(trusted_time, wall_time),
            suspension_s=_EXPIRY_SUSPENSION_S if has_jumped else suspension_s,
        )


class RetentionState(FrozenModel):
    """The content of a directory's retention file. A limit that is None is not applied."""

    days: PositiveFloat | None = None
    count: PositiveInt | None = None
    clock: ExpiryClock
