import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from ridgelight import TRAITS
from ridgelight_recognition.comparison.block_snd.pose_table import (
    compute_peaks,
    create_pose_table,
    get_key_grid,
    select_poses,
)

SHAPE, PARAMETERS = TRAITS["palm"].shape, TRAITS["palm"].block_snd
GRID = get_key_grid(SHAPE, PARAMETERS)


def create_soft_codes(seed):
    codes = gaussian_filter(np.random.default_rng(seed).normal(size=(12, *SHAPE)), (1, 2, 2))
    return (codes / codes.std()).astype(np.float32)


def find_peak(table, key_codes):
    peaks = np.empty(1, np.int16)
    compute_peaks(table, key_codes[None], len(key_codes), np.zeros(1, np.int64), peaks)
    return peaks[0]


@pytest.mark.parametrize("search", [search[0] for search in PARAMETERS.candidate_searches])
def test_compute_peaks_equals_literal_correlation(search):
    probe, rng = create_soft_codes(0), np.random.default_rng(1)
    responses = np.clip(np.rint(probe * np.float32(1.7)), -3, 3)
    # No shift moves these codes off the grid.
    sign, direction, row, column = rng.integers([0, 0, 7, 7], [2, 4, 19, 19], (100, 4)).T
    table = create_pose_table(probe, PARAMETERS, search)

    points = table.poses @ [GRID.columns[column], GRID.rows[row], np.ones(100)]
    # Rounding to 1e-3 px first removes the error of float32 at exact halves.
    x, y = np.rint((points - 63.5).round(3) + 63.5).astype(int).swapaxes(0, 1)
    angles = np.arctan2(table.poses[:, 1, :1], table.poses[:, 0, :1])
    directions = (3 * direction + np.rint(angles * 12 / np.pi).astype(int)) % 12
    inside = (x >= 0) & (x < SHAPE[1]) & (y >= 0) & (y < SHAPE[0])
    expected = (responses[directions, y * inside, x * inside] * inside) @ (1 - 2 * sign)
    assert find_peak(table, GRID.indices[sign, direction, row, column]) == expected.max()


def test_compute_peaks_padding_and_invalid_codes_stay_in_the_table():
    table = create_pose_table(create_soft_codes(0), PARAMETERS, PARAMETERS.exact_search)
    assert find_peak(table, np.zeros(50, np.uint16)) == 0
    last_code = GRID.indices.max(keepdims=True).ravel()
    assert find_peak(table, np.array([65535], np.uint16)) == find_peak(table, last_code)


@given(st.floats(0.85, 1.18), st.floats(-7, 7), st.floats(-18, 18), st.floats(-18, 18))
def test_select_poses_recovers_similarity(scale, angle_deg, x_shift, y_shift):
    reference = create_soft_codes(2)
    expected = cv2.getRotationMatrix2D((63.5, 63.5), angle_deg, scale)
    expected[:, 2] += x_shift, y_shift
    probe = np.array([cv2.warpAffine(codes, expected, SHAPE) for codes in reference])
    table = create_pose_table(probe, PARAMETERS, PARAMETERS.exact_search)

    (index,) = select_poses(table, GRID.select_codes(reference[::3], PARAMETERS), 1)

    corners = [[24, 24, 104, 104], [24, 104, 24, 104], [1, 1, 1, 1]]
    assert abs((table.poses[index] - expected) @ corners).max() < 8
