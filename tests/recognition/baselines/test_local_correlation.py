import numpy as np
from hypothesis import given
from numpy.lib.stride_tricks import sliding_window_view

from ridgelight_recognition.baselines.local_correlation import (
    compute_correlation_distances,
    compute_curvature_map,
)
from tests.support.random_surfaces import SEEDS, create_random_height


@given(SEEDS)
def test_compute_correlation_distances_equal_definition(seed):
    maps = [compute_curvature_map(create_random_height(seed + offset)) for offset in range(3)]
    windows = sliding_window_view(np.float64(maps), (11, 11), (1, 2)).reshape(3, -1, 121)
    windows = (windows - windows.mean(2, keepdims=True)) / windows.std(2, keepdims=True)
    expected = (1 - np.einsum("awp,bwp->ab", windows[:2], windows) / windows[0].size) / 2
    np.testing.assert_allclose(compute_correlation_distances(maps[:2], maps), expected, atol=1e-4)
