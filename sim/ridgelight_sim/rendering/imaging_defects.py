"""Vignetting, fixed-pattern noise and a dirty window."""

from functools import lru_cache

import cv2
import numpy as np

from ridgelight_acquisition.rig import Rig
from ridgelight_core.array_types import Float64Array
from ridgelight_sim.environment import ImagingDefects
from ridgelight_sim.rendering.background import sample_along_rays
from ridgelight_sim.rendering.camera import compute_frame_shape, get_camera_geometry
from ridgelight_sim.rendering.height_field import FloatArray, Grid, Pose
from ridgelight_sim.rendering.rasterizer import GeometryBuffer
from ridgelight_sim.rng import create_rng

# Plausible choices, not measurements.
_WINDOW_GRID = Grid(-200.0, 200.0, 0.5, (801, 801))
_SMUDGE_SIGMA_MM = 1.2  # includes the blur from the size of an LED and of the aperture
_SMUDGE_THRESHOLD = 1.0  # standard deviations of the smoothed noise


def compute_pixel_gains(defects: ImagingDefects, rig: Rig) -> FloatArray:
    """Return the (H, W) factor on the exposure that is the same under every light."""
    camera, _ = get_camera_geometry(rig)
    height, width = shape = compute_frame_shape(camera)
    x = (np.arange(width, dtype=np.float32) - camera.cx) / camera.fx
    y = (np.arange(height, dtype=np.float32)[:, None] - camera.cy) / camera.fy
    squared_radius = x * x + y * y
    gains = 1 - defects.vignetting * squared_radius / squared_radius.max()
    rng = create_rng("fixed pattern", defects.seed)
    noise = rng.standard_normal(shape, np.float32) + rng.standard_normal(width, np.float32) / 2
    gains *= 1 + defects.fixed_pattern_noise * noise
    if defects.window_dirt:
        scale = _compute_window_depth(rig) / _WINDOW_GRID.pitch
        center = (_WINDOW_GRID.shape[0] - 1) / 2
        columns, rows = np.broadcast_arrays(center + scale * x, center + scale * y)
        transmittance = _create_window_transmittance(defects)
        gains *= cv2.remap(transmittance, columns, rows, cv2.INTER_LINEAR, borderValue=1)
    return gains


def compute_window_shadow(
    defects: ImagingDefects, rig: Rig, geometry: GeometryBuffer, light_position: Float64Array
) -> FloatArray:
    """Return the fraction of a light that reaches `geometry` through the window."""
    pose = Pose.from_angles(_compute_window_depth(rig))
    transmittance = _create_window_transmittance(defects)
    return sample_along_rays(transmittance, _WINDOW_GRID, pose, geometry, light_position, 1)


def _compute_window_depth(rig: Rig) -> float:
    return (get_camera_geometry(rig)[1] - float(rig.get_light_positions()[:, 2].min())) / 2


@lru_cache(maxsize=1)
def _create_window_transmittance(defects: ImagingDefects) -> FloatArray:
    noise = create_rng("window", defects.seed).standard_normal(_WINDOW_GRID.shape, np.float32)
    noise = cv2.GaussianBlur(noise, (0, 0), _SMUDGE_SIGMA_MM / _WINDOW_GRID.pitch)
    return 1 - defects.window_dirt * np.clip(noise / noise.std() - _SMUDGE_THRESHOLD, 0, 1)
