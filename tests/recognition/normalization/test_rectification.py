"""Orthorectification, against an analytic surface."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_recognition.normalization.plane import Plane, Projection, fit_plane
from ridgelight_recognition.normalization.rectification import rectify_surface
from ridgelight_recognition.normalization.roi_placement import Placement
from ridgelight_recognition.traits import TRAITS
from ridgelight_reconstruction.surface import Surface, Window

CAMERA = CameraModel(fx=900, fy=900, cx=219.5, cy=199.5)
WINDOW = Window(10, 20, 380, 400)
CENTER_MM = np.array([5.0, -4.0, -300.0])
PALM = TRAITS["palm"]


def evaluate_relief(x, y):
    """Return the height in mm of a rippled dome, and its slopes along x and y."""
    height = 0.15 * np.sin(0.8 * x) + 0.1 * np.sin(0.5 * y + 1) - (x * x + y * y - 683) / 400
    return height, 0.12 * np.cos(0.8 * x) - x / 200, 0.05 * np.cos(0.5 * y + 1) - y / 200


def evaluate_albedo(x, y):
    return 0.5 + 0.004 * x + 0.1 * np.sin(0.3 * y)


def compute_normals(slope_x, slope_y):
    normals = np.stack([-slope_x, -slope_y, np.ones_like(slope_x)], -1)
    return normals / np.linalg.norm(normals, axis=-1, keepdims=True)


def render_surface(tilt_deg=0, rotation_deg=0):
    """Ray-cast the relief. Return the surface, and the placement of its central 64 mm square."""
    axes = cv2.Rodrigues(np.radians([0.6 * tilt_deg, 0.8 * tilt_deg, 0]))[0]
    axes = axes @ cv2.Rodrigues(np.radians([0, 0, float(rotation_deg)]))[0]
    rows, columns = np.indices(WINDOW[2:4]) + np.array(WINDOW[:2])[:, None, None]
    rays = np.dstack(
        [(columns - CAMERA.cx) / CAMERA.fx, (CAMERA.cy - rows) / CAMERA.fy, -np.ones(rows.shape)]
    )
    height = 0
    for _ in range(6):
        depth = (CENTER_MM @ axes[:, 2] + height) / (rays @ axes[:, 2])
        x, y, _ = np.moveaxis((rays * depth[..., None] - CENTER_MM) @ axes, -1, 0)
        height, *slopes = evaluate_relief(x, y)
    normals, mask = np.float32(compute_normals(*slopes) @ axes.T), np.ones(depth.shape, bool)
    albedo = np.float32(evaluate_albedo(x, y))
    surface = Surface(normals, albedo, np.float32(depth), mask, "mm", WINDOW, None)
    points = CENTER_MM + 32 * np.array([[-1, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]]) @ axes.T
    return surface, Placement(points, Plane(CENTER_MM, axes[:, 2]), Projection(CAMERA))


@pytest.mark.parametrize(("tilt_deg", "rotation_deg"), [(0, 0), (0, 90), (25, 0), (25, 217)])
def test_rectify_surface_any_pose_gives_orthographic_view(tilt_deg, rotation_deg):
    surface, placement = render_surface(tilt_deg, rotation_deg)
    roi = rectify_surface(surface, placement, PALM)
    coordinates_mm = (np.arange(128) - 63.5) / 2
    height, *slopes = evaluate_relief(*np.meshgrid(coordinates_mm, -coordinates_mm))
    errors_deg = np.degrees(np.linalg.norm(roi.normals - compute_normals(*slopes), axis=2))
    assert errors_deg.mean() < 0.25
    assert (roi.depth + height).std() < 0.05
    expected_albedo = evaluate_albedo(*np.meshgrid(coordinates_mm, -coordinates_mm))
    assert np.abs(roi.albedo - expected_albedo).mean() < 0.001
    assert roi.pixel_mm == pytest.approx(0.5)
    assert roi.valid is None
    plane = fit_plane(surface, placement.projection, placement.corners)
    assert plane.tilt_deg == pytest.approx(tilt_deg, abs=1.5)


def test_rectify_surface_masked_pixels_are_invalid_and_do_not_leak():
    surface, placement = render_surface()
    expected = rectify_surface(surface, placement, PALM)
    surface.mask[:, :170], surface.normals[:, :170] = False, (0.8, 0, 0.6)
    roi = rectify_surface(surface, placement, PALM)
    assert not roi.valid[:, :30].any()
    assert roi.valid[:, 38:].all()
    assert np.abs(roi.normals - expected.normals)[roi.valid].max() < 0.05
    np.testing.assert_allclose(roi.albedo, expected.albedo * roi.valid, atol=0.005)


def test_rectify_surface_nyquist_pattern_is_not_aliased():
    surface, placement = render_surface()
    expected = rectify_surface(surface, placement, PALM)
    surface.normals[:, ::2, 0] += 0.1
    surface.normals[:, 1::2, 0] -= 0.1
    roi = rectify_surface(surface, placement, PALM)
    assert (roi.normals - expected.normals)[..., 0].std() < 0.04


def test_surface_and_roi_notebook_displays_are_images_with_short_text():
    surface, placement = render_surface()
    roi = rectify_surface(surface, placement, PALM)
    for value in (surface, roi, replace(roi, albedo=None)):
        image = cv2.imdecode(np.frombuffer(value._repr_png_(), np.uint8), cv2.IMREAD_COLOR)
        assert image[60:260, 30:230].std() > 20  # The first tile shows the ripples.
        assert len(repr(value)) < 80
