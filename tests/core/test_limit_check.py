import math

import pytest

from ridgelight_core.errors import Retake
from ridgelight_core.limit_check import Bound, Limit, LimitCheck, raise_on_failure


@pytest.mark.parametrize(
    ("bound", "expected"), [(Bound.LOWER, [False, True, True]), (Bound.UPPER, [True, True, False])]
)
def test_check_value_around_limit_is_inclusive(bound, expected):
    limit = Limit("error", bound, 2, "px", "refocus")
    assert [limit.check_value(value).passed for value in (1.9, 2, 2.1)] == expected


@pytest.mark.parametrize("bound", Bound)
def test_check_value_nan_fails_without_value(bound):
    check = Limit("error", bound, 2, "px", "refocus").check_value(math.nan)
    assert (check.passed, check.value) == (False, None)


@pytest.mark.parametrize(
    ("bound", "unit", "expected"),
    [
        (Bound.UPPER, "px", "error: 0.123 px (at most 2 px)"),
        (Bound.LOWER, "%", "error: 0.123% (at least 2%)"),
    ],
)
def test_str_measured_check_shows_value_and_limit(bound, unit, expected):
    assert str(Limit("error", bound, 2, unit, "refocus").check_value(0.1234)) == expected


def test_raise_on_failure_two_failures_raises_first():
    checks = LimitCheck("a", True), LimitCheck("b", False, "first"), LimitCheck("c", False, "last")
    raise_on_failure(checks[0])
    with pytest.raises(Retake) as raised:
        raise_on_failure(*checks)
    assert (raised.value.gate, raised.value.advice) == ("b", "first")
