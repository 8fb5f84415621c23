import numpy as np

from ridgelight import surface_types

RIDGE, VALLEY = 2, 8


def test_surface_types_groove_is_valley_and_its_inverse_is_ridge():
    height = -np.exp(-((np.indices((65, 65))[1] - 32) ** 2) / 18)
    assert surface_types(height)[32, 32] == VALLEY
    assert surface_types(-height)[32, 32] == RIDGE
