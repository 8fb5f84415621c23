import numpy as np
import pytest
from scipy.ndimage import rotate

from ridgelight import Roi, method_named
from ridgelight_recognition.baselines import binary_codes
from tests.support.palms import create_roi


@pytest.mark.parametrize("name", binary_codes.ENCODERS)
def test_scores_equal_minimum_hamming_distance_over_shifts(name):
    probe, reference = create_roi("ear", 0, 1), create_roi("ear", 0, 0)
    encode_planes = binary_codes.ENCODERS[name][0]
    probe_bits, reference_bits = (encode_planes(roi.depth / -0.7) for roi in (probe, reference))
    min_distance = min(
        np.count_nonzero(probe_bits[:, y : y + 80, x : x + 48] != reference_bits[:, 8:88, 8:56])
        for y in range(1, 16)
        for x in range(1, 16)
    )
    score = method_named(name, "ear").scores([probe], [reference], [0]).item()
    assert score == pytest.approx(min_distance / (len(probe_bits) * 80 * 48))


@pytest.mark.parametrize("angle_deg", [-8, 8])
def test_scores_rotated_knuckle_returns_small_distance(angle_deg):
    reference = create_roi("knuckle", 0)
    probe = Roi.from_depth(rotate(reference.depth, angle_deg, reshape=False), "knuckle")
    assert method_named("binary_feature", "knuckle").scores([probe], [reference], [0]).item() < 0.06


@pytest.mark.parametrize(
    ("x_curvature", "y_curvature", "expected_level"),
    [(1, 1, 0), (1, 0, 2), (1, -1, 4), (-1, 0, 6), (-1, -1, 8)],
    ids=["cup", "rut", "saddle", "ridge", "cap"],
)
def test_encode_surface_code_quadric_returns_shape_class(x_curvature, y_curvature, expected_level):
    y, x = np.mgrid[-10:11, -10:11]
    height = (x_curvature * x * x + y_curvature * y * y) / 100
    assert binary_codes.encode_surface_code(height)[:, 10, 10] @ [1, 2, 4, 8] == expected_level


@pytest.mark.parametrize(
    "encode_planes", [binary_codes.encode_binary_feature, binary_codes.encode_mean_curvature]
)
def test_one_bit_encoder_groove_sets_only_its_center(encode_planes):
    height = np.tile(-np.exp(-((np.arange(61) - 30) ** 2) / 18), (40, 1))
    assert encode_planes(height)[0, 20, [22, 30, 38]].tolist() == [False, True, False]
