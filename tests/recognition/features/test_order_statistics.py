import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ridgelight_recognition.features.order_statistics import EXCLUDED, select_quantile


@given(st.lists(st.floats(min_value=0, width=32)), st.sampled_from([0.0, 0.5, 0.75]))
def test_select_quantile_equals_sorted_value_and_ignores_excluded(values, fraction):
    expected = sorted(values)[int(fraction * len(values))] if values else 0
    assert select_quantile(np.array([EXCLUDED, *values], np.float32), fraction) == expected
