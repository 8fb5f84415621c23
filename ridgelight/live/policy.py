"""Intervals, timeouts and limits of the live loop."""

from typing import Annotated

from pydantic import Field
from pydantic.dataclasses import dataclass

from ridgelight.live.argument_validation import ArgumentValidationMixin

# Thread waits and date arithmetic overflow on unbounded values.
_MAX_INTERVAL_S = 365 * 24 * 3600

_Interval = Annotated[float, Field(ge=0, le=_MAX_INTERVAL_S)]
_Duration = Annotated[float, Field(ge=0)]
_Timeout = Annotated[float, Field(gt=0)]
_Count = Annotated[int, Field(ge=1, lt=2**31)]


@dataclass(frozen=True)
class Policy(ArgumentValidationMixin):
    """Intervals, timeouts and limits of a live station. Times are in seconds.

    The defaults are design choices, not measurements.

    Parameters
    ----------
    idle_preview_interval_s : float
        Interval between previews while the rig is idle.
    preview_interval_s : float
        Interval between previews while a hand is being positioned.
    preview_duty_cycle : float
        Maximum fraction of time for which previews light the ring, from 0.001 to 1. The firmware
        allows 0.25; the remainder is reserved for scans.
    positioning_timeout_s : float
        Time after which a hand is scanned even if no preview has passed. The quality checks on a
        full scan are more reliable than those on one frame.
    max_scan_count : int
        Maximum number of scans of one presentation.
    decision_timeout_s : float
        Maximum time from the start of a scan to a match. A later match is withheld, because another
        person may be at the door by then.
    decision_ttl_s : float
        Time for which a door controller may act on a decision.
    result_display_s : float
        Time for which the kiosk displays a result.
    failures : int
        Number of presentations without a match, within `failure_window_s`, that starts a lockout.
    failure_window_s : float
        Length of the sliding window in which `failures` are counted.
    pause_s : float
        Duration of a lockout.
    enrollment_timeout_s : float
        Time without an accepted sample after which an enrollment expires.
    refresh_interval_s : float
        Interval between synchronizations with the gallery.
    retry_interval_s : float
        Interval between attempts after a fault.
    stall_timeout_s : float
        Time without a completed step after which the loop is reported as unhealthy.
    claim_timeout_s : float
        Time after a claim within which a hand must arrive.

    Raises
    ------
    InputError
        If a parameter is out of range.
    """

    idle_preview_interval_s: _Interval = 0.4
    preview_interval_s: _Interval = 0.1
    preview_duty_cycle: Annotated[float, Field(ge=0.001, le=1)] = 0.1
    positioning_timeout_s: _Interval = 4.0
    max_scan_count: _Count = 3
    decision_timeout_s: _Timeout = 10.0
    decision_ttl_s: Annotated[float, Field(gt=0, le=_MAX_INTERVAL_S)] = 2.0
    result_display_s: _Duration = 4.0
    failures: _Count = 5
    failure_window_s: _Duration = 60.0
    pause_s: _Duration = 30.0
    enrollment_timeout_s: _Timeout = 120.0
    refresh_interval_s: _Interval = 2.0
    retry_interval_s: _Interval = 1.0
    stall_timeout_s: _Timeout = 20.0
    claim_timeout_s: Annotated[float, Field(gt=0, le=_MAX_INTERVAL_S)] = 10.0
