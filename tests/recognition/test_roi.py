import numpy as np
import pytest

from ridgelight import InputError, Roi


@pytest.mark.parametrize("shape", [(), (128,), (128, 128, 3), (128, 128, 1, 1), (0, 0)])
def test_from_depth_invalid_shape_raises(shape):
    with pytest.raises(InputError, match=r"shape is|size is"):
        Roi.from_depth(np.ones(shape))


@pytest.mark.parametrize("shape", [(), (128,), (128, 128), (128, 128, 2), (128, 128, 3, 1)])
def test_from_normals_invalid_shape_raises(shape):
    with pytest.raises(InputError, match="expected H x W x 3"):
        Roi.from_normals(np.ones(shape))


@pytest.mark.parametrize("depth", [None, "palm.npy", [[1.0], [1.0, 2.0]]])
def test_from_depth_non_array_raises(depth):
    with pytest.raises(InputError, match="ROI"):
        Roi.from_depth(depth)


@pytest.mark.parametrize("pixel_mm", [0, np.nan, 1e-300, 1e300, "0.5"])
def test_from_depth_invalid_pixel_size_raises(pixel_mm):
    with pytest.raises(InputError, match="pixel_mm"):
        Roi.from_depth(np.eye(128), pixel_mm=pixel_mm)


def test_from_depth_no_data_marker_raises_input_error():
    depth = np.zeros((128, 128))
    depth[5, 5] = 3e38
    with pytest.raises(InputError, match="no-data marker"):
        Roi.from_depth(depth)
