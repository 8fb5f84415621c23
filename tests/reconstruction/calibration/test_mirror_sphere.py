import numpy as np

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_reconstruction.calibration.mirror_sphere import fit_mirror_sphere
from ridgelight_reconstruction.rays import compute_view_rays
from tests.support.shapes import (
    LIGHTS,
    compute_angle_deg,
    create_sphere,
    render_reflections,
)


def test_fit_mirror_sphere_ignores_constant_reflection():
    normals, mask, _ = create_sphere((150, 170), (80.3, 71.6), 60, radius_fraction=1)
    frames = np.array(render_reflections(normals, np.array([0, 0, -1]), mask))
    frames[:, 105:120, 55:75] = frames.max()
    lights = fit_mirror_sphere(frames, mask).lights
    assert compute_angle_deg(np.array([light.direction for light in lights]), LIGHTS).max() < 0.5


def test_fit_mirror_sphere_off_axis_in_perspective_recovers_directions():
    camera, center = CameraModel(fx=400, fy=400, cx=20, cy=100), np.array([2.0, 0.2, -8])
    rays = np.dstack([*compute_view_rays(camera, (200, 220)), -np.ones((200, 220))])
    rays /= np.linalg.norm(rays, axis=2, keepdims=True)
    discriminant = (rays @ center) ** 2 - center @ center + 1
    normals = rays * (rays @ center - np.sqrt(abs(discriminant)))[..., None] - center
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    fit = fit_mirror_sphere(
        render_reflections(normals, rays, discriminant > 0), discriminant > 0, camera=camera
    )
    assert (
        compute_angle_deg(np.array([light.direction for light in fit.lights]), LIGHTS).max() < 0.5
    )
