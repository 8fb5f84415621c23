import cv2
import numpy as np

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_reconstruction.rays import build_camera_matrix, compute_view_rays


def test_compute_view_rays_with_distortion_reproject_to_their_pixels():
    camera = CameraModel(fx=600, fy=590, cx=310, cy=250, distortion=(-0.2, 0.05, 0.002, 0.001, 0))
    x, y = compute_view_rays(camera, (512, 640))[:, ::73, ::71].reshape(2, -1).astype(float)
    points, zero = np.stack([x, -y, np.ones_like(x)], 1), np.zeros(3)
    projected = cv2.projectPoints(
        points, zero, zero, build_camera_matrix(camera), np.array(camera.distortion)
    )
    rows, columns = np.mgrid[:512:73, :640:71].reshape(2, -1)
    np.testing.assert_allclose(projected[0].reshape(-1, 2), np.stack([columns, rows], 1), atol=0.05)
