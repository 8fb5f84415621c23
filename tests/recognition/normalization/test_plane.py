import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_recognition.normalization.plane import Projection


@given(st.floats(0, 439), st.floats(0, 399), st.floats(-0.2, 0.2), st.floats(-0.01, 0.01))
def test_project_points_with_distortion_inverts_compute_rays(column, row, radial, tangential):
    distortion = (radial, 0.05, tangential, -tangential / 2, 0.01)
    projection = Projection(CameraModel(fx=900, fy=900, cx=219.5, cy=199.5, distortion=distortion))
    pixels = np.array([[column, row]])
    points = 250 * projection.compute_rays(pixels)
    assert pytest.approx(pixels, abs=0.01) == projection.project_points(points.T).T
