import math

import pytest
from pydantic import ValidationError

from ridgelight import Thresholds

VALID_FIELDS = {
    "trait": "palm",
    "method": "default",
    "anchor": 0.4,
    "per_decade": 0.5,
    "origin": "a test",
    "people": 30,
    "comparisons": 870,
}


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("trait", "plam"),
        ("method", ""),
        ("method", "two words"),
        ("comparisons", -1),
        ("anchor", -0.1),
        ("anchor", math.inf),
        ("per_decade", 1),
        ("people", 1),
        ("ambiguity_margin", -0.1),
    ],
)
def test_thresholds_invalid_value_raises_validation_error(field, value):
    with pytest.raises(ValidationError, match=field):
        Thresholds(**VALID_FIELDS | {field: value})


@pytest.mark.parametrize(
    ("false_match_rate", "sample_count", "expected"),
    [(0.1, 1, 80), (1e-2, 1, 80), (1e-3, 1, 40), (1e-3, 10, 20), (None, 1, 10)],
)
def test_compute_threshold_follows_power_law(false_match_rate, sample_count, expected):
    thresholds = Thresholds(**VALID_FIELDS | {"method": "custom", "anchor": 80})
    assert thresholds.compute_threshold(false_match_rate, sample_count) == pytest.approx(expected)


def test_format_summary_rate_below_rule_of_three_reports_extrapolation():
    thresholds = Thresholds(**VALID_FIELDS)
    assert "extrapolated" in thresholds.format_summary(1e-4)
    assert "extrapolated" not in thresholds.format_summary(1e-2)
