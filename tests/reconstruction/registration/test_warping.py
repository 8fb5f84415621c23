import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ridgelight_reconstruction.registration.warping import warp_cubic

shifts = st.floats(-12, 12) | st.integers(-12, 12)


def build_matrix(angle_rad, x, y):
    cos, sin = np.cos(angle_rad), np.sin(angle_rad)
    return np.array([[cos, -sin, x], [sin, cos, y]])


@given(st.floats(-0.3, 0.3), shifts, shifts, st.sampled_from(["uint16", "float32"]))
def test_warp_cubic_rigid_motion_matches_opencv(angle_rad, x, y, dtype):
    rows, columns = np.indices((90, 110))
    image = (2000 + 1000 * np.sin(rows / 2) * np.cos(columns / 3)).astype(dtype)
    matrix, flags = build_matrix(angle_rad, 25 + x, 25 + y), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    expected = cv2.warpAffine(np.float32(image), matrix, (43, 30), flags=flags)
    # The order of the two passes causes a difference in proportion to the angle.
    tolerance = 0.1 + 100 * abs(angle_rad)
    assert np.allclose(warp_cubic(image, matrix, (30, 43)), expected, rtol=0, atol=tolerance)


@given(st.integers(-60, 60), st.integers(-60, 60), st.integers(1, 20), st.integers(1, 20))
def test_warp_cubic_outside_image_replicates_border(x, y, height, width):
    image = np.arange(height * width, dtype=np.float32).reshape(height, width)
    rows, columns = np.indices((25, 31))
    expected = image[np.clip(rows + y, 0, height - 1), np.clip(columns + x, 0, width - 1)]
    assert np.allclose(warp_cubic(image, build_matrix(0, x, y), (25, 31)), expected, atol=1e-3)
