"""The light order check, on covariances of a linear shading model."""

import numpy as np
import pytest

from ridgelight_recognition.light_order import check_light_order

AZIMUTHS = np.radians(np.arange(8) * 45)
DIRECTIONS = np.c_[0.6 * np.cos(AZIMUTHS), 0.6 * np.sin(AZIMUTHS), np.full(8, 0.8)]
WORKING_INDICES = [0, 1, 2, 3, 5, 6, 7]
EXCHANGED_INDICES = [0, 1, 2, 4, 5, 6, 7]


def create_covariance(light_indices, noise_fraction):
    lateral = DIRECTIONS[light_indices, :2] - DIRECTIONS[light_indices, :2].mean(0)
    signal, noise = lateral @ lateral.T, np.eye(len(lateral)) - 1 / len(lateral)
    return (1 - noise_fraction) * signal / signal.trace() + noise_fraction * noise / noise.trace()


@pytest.mark.parametrize(
    ("accurate_indices", "noisy_indices", "expected"),
    [(WORKING_INDICES, EXCHANGED_INDICES, True), (EXCHANGED_INDICES, WORKING_INDICES, False)],
)
def test_check_light_order_conflicting_scales_follows_accurate_scale(
    accurate_indices, noisy_indices, expected
):
    covariances = [create_covariance(accurate_indices, 0.03), create_covariance(noisy_indices, 0.2)]
    assert check_light_order(covariances, DIRECTIONS, WORKING_INDICES).passed == expected


def test_check_light_order_empty_scale_rejects_exchange():
    covariances = [np.zeros((7, 7)), create_covariance(EXCHANGED_INDICES, 0.2)]
    assert not check_light_order(covariances, DIRECTIONS, WORKING_INDICES).passed
