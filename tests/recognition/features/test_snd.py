import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ridgelight import snd_codes
from ridgelight_recognition.roi import compute_normals_from_depth
from tests.support.random_surfaces import SEEDS, create_random_normals


def compute_expected_codes(normals):
    """Evaluate equations 1 to 17, with y down and direction 4 signed so that a dome is convex."""
    normals = normals * [1, -1, 1]
    codes = np.full((*normals.shape[:2], 4), 2)
    for i, j in np.ndindex(normals.shape[0] - 2, normals.shape[1] - 2):
        center = normals[i + 1, j + 1]
        axis = np.cross(center, [0, 0, 1])
        skew = np.array([[0, -axis[2], axis[1]], [axis[2], 0, -axis[0]], [-axis[1], axis[0], 0]])
        rotation = np.eye(3) + skew + skew @ skew / (1 + center[2])
        x, y, _ = np.moveaxis(normals[i : i + 3, j : j + 3] @ rotation.T, 2, 0)
        pairs = [(x[1, 0], x[1, 2]), (y[0, 1], y[2, 1])]
        pairs += [((x + y)[0, 0], (x + y)[2, 2]), ((y - x)[0, 2], (y - x)[2, 0])]
        codes[i + 1, j + 1] = [
            1 if backward > 0 > forward else 3 if backward < 0 < forward else 2
            for backward, forward in pairs
        ]
    return codes


@given(SEEDS, st.integers(3, 9), st.integers(3, 20))
def test_snd_codes_random_normals_equal_published_equations(seed, row_count, column_count):
    normals = create_random_normals(np.random.default_rng(seed), (row_count, column_count))
    assert np.array_equal(snd_codes(normals), compute_expected_codes(normals))


def test_snd_codes_dome_is_convex_in_every_direction():
    y, x = np.mgrid[-10:11, -10:11]
    assert (snd_codes(compute_normals_from_depth((x * x + y * y) / 50, 1))[2:-2, 2:-2] == 3).all()
