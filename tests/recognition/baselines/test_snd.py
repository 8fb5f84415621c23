import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from ridgelight import InputError, Roi, SndSearch, published_scores, snd_codes
from ridgelight_recognition.roi import compute_normals_from_depth
from tests.support.palms import create_palm_roi
from tests.support.random_surfaces import SEEDS, create_random_normals


def compute_expected_score(probe_codes, reference_codes, search, directions):
    """Evaluate equation 19 at every shift."""
    (height, width), (max_dy, max_dx) = search.window, search.shift
    top, left = (probe_codes.shape[0] - height) // 2, (probe_codes.shape[1] - width) // 2
    channels, scores = np.array(directions) - 1, [1.0]
    window = reference_codes[top : top + height, left : left + width, channels]
    for y in range(top - max_dy, top + max_dy + 1):
        for x in range(left - max_dx, left + max_dx + 1):
            distances = np.abs(probe_codes[y : y + height, x : x + width, channels] - window) / 2
            if np.any(distances != 0.5):
                scores.append(np.sum(distances == 1) / np.sum(distances != 0.5))
    return min(scores)


@given(
    SEEDS,
    st.tuples(st.integers(1, 13), st.integers(1, 17)),
    st.tuples(st.integers(0, 3), st.integers(0, 4)),
    st.lists(st.integers(1, 4), min_size=1, unique=True),
    st.integers(1, 11),
)
def test_published_scores_equal_published_equations(
    seed, window, shift, directions, reference_count
):
    rng, search = np.random.default_rng(seed), SndSearch(window, shift)
    probe, *gallery = (create_random_normals(rng, (19, 25)) for _ in range(reference_count + 1))
    expected = [
        compute_expected_score(snd_codes(probe), snd_codes(reference), search, directions)
        for reference in gallery
    ]
    scores = published_scores([probe], gallery, search, directions)
    np.testing.assert_allclose(scores[0], expected, atol=1e-7)


def test_published_scores_without_vector_popcount_equal_published_equations():
    test_id = f"{__file__}::{test_published_scores_equal_published_equations.__name__}"
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-m", "pytest", "-q", test_id], env=environment, check=True)


def test_published_scores_rotation_is_counterclockwise():
    depth = gaussian_filter(np.random.default_rng(0).normal(size=(40, 40)), 2)
    probe, reference = (
        compute_normals_from_depth(each, 1) for each in (np.rot90(depth, -1), depth)
    )
    clockwise_score, counterclockwise_score = (
        published_scores([probe], [reference], SndSearch((30, 30), (0, 0), (0, angle)))[0, 0]
        for angle in (-90, 90)
    )
    assert clockwise_score > 0.2
    assert counterclockwise_score < 0.001


def test_published_scores_plane_returns_zero_distance():
    plane = Roi.from_depth(np.zeros((128, 128)))
    assert published_scores([plane.normals], [create_palm_roi(0).normals])[0, 0] == 0


@pytest.mark.parametrize(
    ("search", "directions", "message"),
    [
        (SndSearch((16, 16), (3, 0)), (1,), "exceeds an image"),
        (SndSearch((8, 8)), (5,), "directions"),
        ("iris", (1,), "unknown trait"),
    ],
)
def test_published_scores_invalid_search_raises_input_error(search, directions, message):
    normals = [create_random_normals(np.random.default_rng(0), (20, 20))]
    with pytest.raises(InputError, match=message):
        published_scores(normals, normals, search, directions)
