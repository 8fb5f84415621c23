import pytest

from ridgelight.evaluation.text_summary import format_percent


@pytest.mark.parametrize(
    ("rate", "expected"), [(0, "0.00%"), (1e-5, "0.0010%"), (0.99999, "99.9990%")]
)
def test_format_percent_near_zero_or_one_keeps_nonzero_error(rate, expected):
    assert format_percent(rate) == expected
