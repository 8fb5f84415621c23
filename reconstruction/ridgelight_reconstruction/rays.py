"""Back-projection of pixels to viewing rays."""

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.camera_model import CameraModel

# Distortion is smooth, so it is inverted on a grid of knots and interpolated between them.
_MAX_KNOT_COUNT = 128
_TERMINATION_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-4)


def build_camera_matrix(camera: CameraModel) -> NDArray[np.float64]:
    """Return the 3 x 3 intrinsic matrix K, as OpenCV defines it."""
    return np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])


def undistort_pixels(camera: CameraModel, pixels: NDArray[np.floating]) -> NDArray[np.float64]:
    """Convert pixel coordinates to undistorted, normalized image coordinates.

    Parameters
    ----------
    camera : CameraModel
        Intrinsics and Brown-Conrady distortion coefficients.
    pixels : (N, 2) ndarray
        Coordinates as (column, row).

    Returns
    -------
    (N, 2) ndarray
        (x / depth, y / depth), with y up.
    """
    points = np.ascontiguousarray(pixels, np.float64).reshape(-1, 1, 2)
    distortion = np.array(camera.distortion or (0.0,) * 5)
    rays = cv2.undistortPoints(
        points,
        build_camera_matrix(camera),
        distortion,
        R=None,
        P=None,
        criteria=_TERMINATION_CRITERIA,
    )
    return rays.reshape(-1, 2) * (1, -1)


def compute_view_rays(camera: CameraModel, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Return `undistort_pixels` for every pixel of an (H, W) image, as a (2, H, W) array."""
    height, width = shape[:2]
    rays = np.empty((2, height, width), np.float32)
    rays[0] = (np.arange(width, dtype=np.float32) - camera.cx) / camera.fx
    rays[1] = (camera.cy - np.arange(height, dtype=np.float32)[:, None]) / camera.fy
    if camera.distortion and any(camera.distortion):
        knot_count = max(2, min(_MAX_KNOT_COUNT, max(height, width) // 8))
        columns = np.linspace(0, width - 1, knot_count)
        rows = np.linspace(0, height - 1, knot_count)
        knots = np.stack(np.meshgrid(columns, rows), -1).reshape(-1, 2)
        pinhole_camera = camera.model_copy(update={"distortion": None})
        displacement = (
            undistort_pixels(camera, knots) - undistort_pixels(pinhole_camera, knots)
        ).T.reshape(2, knot_count, knot_count)
        rays += (
            _build_interpolation_matrix(height, knot_count)
            @ displacement.astype(np.float32)
            @ _build_interpolation_matrix(width, knot_count).T
        )
    return rays


def _build_interpolation_matrix(size: int, knot_count: int) -> NDArray[np.float32]:
    """Return the (size, knot_count) matrix of linear interpolation between uniform knots."""
    position = np.linspace(0, knot_count - 1, size, dtype=np.float32)[:, None]
    return np.maximum(0, 1 - np.abs(position - np.arange(knot_count, dtype=np.float32)))
