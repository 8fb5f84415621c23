import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import convolve2d

from ridgelight_recognition.features.competitive_code import (
    compute_competitive_code,
    create_gabor_filters,
)
from tests.support.random_surfaces import SEEDS


@given(SEEDS, st.integers(12, 50), st.integers(12, 50))
def test_compute_competitive_code_selects_minimum_response(seed, row_count, column_count):
    height = np.random.default_rng(seed).normal(size=(row_count, column_count))
    responses = np.array([convolve2d(height, kernel, "same") for kernel in create_gabor_filters()])
    selected = np.take_along_axis(responses, compute_competitive_code(height)[None], axis=0)[0]
    np.testing.assert_allclose(selected, responses.min(axis=0), atol=1e-4)


def test_compute_competitive_code_groove_returns_its_orientation():
    height = -np.exp(-((np.indices((65, 65))[1] - 32) ** 2) / 18)
    assert compute_competitive_code(height)[32, 32] == 0
    assert compute_competitive_code(height.T)[32, 32] == 3
