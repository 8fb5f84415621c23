import numpy as np
import pytest

from ridgelight import TRAITS, Roi
from ridgelight_recognition.features.slopes import compute_detrended_slopes
from ridgelight_recognition.features.soft_snd import compute_soft_codes

ROWS, COLUMNS = np.indices((128, 128)) - 64


def compute_codes(depth):
    slopes, valid_mask = compute_detrended_slopes(Roi.from_depth(depth))
    return compute_soft_codes(slopes, valid_mask, TRAITS["palm"].block_snd, 4)[0][0]


def test_compute_soft_codes_bump_is_convex_in_every_direction():
    bump = -0.1 * np.exp(-(ROWS**2 + COLUMNS**2) / 8)
    assert (compute_codes(bump)[:, 64, 64] > 1).all()


@pytest.mark.parametrize("direction", range(4))
def test_compute_soft_codes_groove_is_most_concave_across_itself(direction):
    angle = np.radians(45 * direction)
    groove = 0.1 * np.exp(-((np.cos(angle) * COLUMNS + np.sin(angle) * ROWS) ** 2) / 8)
    codes = compute_codes(groove)[:, 64, 64]
    assert codes.argmin() == direction
    assert abs(codes[(direction + 2) % 4]) < 0.1 * -codes[direction]


def test_compute_soft_codes_tilted_plane_is_ambiguous():
    assert not compute_codes(0.1 * ROWS + 0.2 * COLUMNS).any()
