"""Comparison of a measured value with a one-sided limit, for quality gates and calibration."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

from ridgelight_core.errors import Retake


class Bound(Enum):
    """Whether a limit is the minimum or the maximum acceptable value."""

    LOWER = auto()
    UPPER = auto()


@dataclass(frozen=True)
class LimitCheck:
    """The result of one check.

    Attributes
    ----------
    gate : str
        Name of the check.
    passed : bool
        Whether the value is acceptable.
    advice : str
        What to do if the check failed.
    value : float or None
        The measured value; None if it is not finite, or if the check has no limit.
    limit : float or None
        The inclusive limit; None if the check only passes or fails.
    upper : bool
        True if `limit` is the maximum, False if it is the minimum.
    unit : str
        Unit of `value` and `limit`.
    label : str
        Short description of a failure, for annotating an image.
    feature : str
        Distinguishes the checks of a gate that has several.
    """

    gate: str
    passed: bool
    advice: str = ""
    value: float | None = None
    limit: float | None = None
    upper: bool = True
    unit: str = ""
    label: str = ""
    feature: str = ""

    @property
    def name(self) -> str:
        """The gate, followed by a dot and the feature if there is one."""
        return f"{self.gate}.{self.feature}" if self.feature else self.gate

    def override_limit(self, limits: Mapping[str, float]) -> Self:
        """Return the check against ``limits[name]``, if present. Without a value it still fails."""
        if self.limit is None or (limit := limits.get(self.name)) is None:
            return self
        passed = self.value is not None and _is_within_limit(self.value, limit, self.upper)
        return replace(self, limit=limit, passed=passed)

    def __str__(self) -> str:
        if self.limit is None:
            return f"{self.gate}: {'passed' if self.passed else 'failed'}"
        return f"{self.gate}: {self.format_value()} ({self.format_limit()})"

    def format_value(self) -> str:
        """Return the value with its unit, such as ``0.42 px``."""
        return self._format_quantity(self.value)

    def format_limit(self) -> str:
        """Return the limit with its direction and unit, such as ``at most 0.5 px``."""
        return f"{'at most' if self.upper else 'at least'} {self._format_quantity(self.limit)}"

    def _format_quantity(self, magnitude: float | None) -> str:
        if magnitude is None:
            return "undefined"
        separator = "" if self.unit in ("", "%") else " "
        return f"{magnitude:.3g}{separator}{self.unit}"


@dataclass(frozen=True)
class Limit:
    """A named one-sided limit. The fields have the same meaning as in `LimitCheck`."""

    gate: str
    bound: Bound
    limit: float
    unit: str
    advice: str
    label: str = ""
    feature: str = ""

    def check_value(self, value: float) -> LimitCheck:
        """Compare `value` with the limit. NaN fails."""
        upper = self.bound is Bound.UPPER
        return LimitCheck(
            gate=self.gate,
            passed=_is_within_limit(value, self.limit, upper),
            advice=self.advice,
            value=float(value) if math.isfinite(value) else None,
            limit=self.limit,
            upper=upper,
            unit=self.unit,
            label=self.label,
            feature=self.feature,
        )

    def create_failure(self) -> LimitCheck:
        """Return a failed check without a value, for a cause that prevents the measurement."""
        return self.check_value(math.nan)


def _is_within_limit(value: float, limit: float, upper: bool) -> bool:
    return bool(value <= limit if upper else value >= limit)


def find_first_failure(checks: Iterable[LimitCheck]) -> LimitCheck | None:
    """Return the first check that failed, without consuming the checks after it."""
    return next((check for check in checks if not check.passed), None)


def raise_on_failure(*checks: LimitCheck) -> None:
    """Raise `Retake` for the first of `checks` that failed."""
    if failed_check := find_first_failure(checks):
        raise Retake(failed_check.gate, failed_check.advice)
