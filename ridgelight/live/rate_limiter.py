"""A sliding-window limit on failed attempts, for presentations and for tokens."""

import math
from collections import deque


class FailureRateLimiter:
    """Starts a lockout of `lockout_s` once `max_failure_count` failures fall within `window_s`."""

    def __init__(self, max_failure_count: int, window_s: float, lockout_s: float) -> None:
        self._failure_times_s: deque[float] = deque(maxlen=max_failure_count)
        self._window_s = window_s
        self._lockout_s = lockout_s
        self._lockout_end_s = -math.inf

    def register_failure(self, now_s: float) -> None:
        """Count a failed attempt at clock time `now_s`."""
        times_s = self._failure_times_s
        times_s.append(now_s)
        if len(times_s) == times_s.maxlen and now_s - times_s[0] <= self._window_s:
            self._lockout_end_s = now_s + self._lockout_s
            times_s.clear()

    def get_remaining_lockout_s(self, now_s: float) -> float:
        """Return the time until the lockout ends, or 0 if there is none."""
        return max(0.0, self._lockout_end_s - now_s)
