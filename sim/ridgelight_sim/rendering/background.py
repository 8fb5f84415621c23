"""Geometry and shading of the background, with the shadow that the subject casts on it."""

import cv2
import numpy as np

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_core.array_types import Float64Array
from ridgelight_sim.environment import Background
from ridgelight_sim.rendering.camera import compute_frame_shape
from ridgelight_sim.rendering.height_field import FloatArray, Grid, HeightField, Pose
from ridgelight_sim.rendering.rasterizer import (
    ALBEDO,
    COVERAGE,
    DIFFUSE_NORMAL,
    NORMAL,
    PLANE_COUNT,
    POSITION,
    GeometryBuffer,
)
from ridgelight_sim.rng import create_rng

BLACK_BACKGROUND = Background(albedo=0.04, cast_shadows=False)

# Plausible choices, not measurements.
_DEFAULT_DEPTH_RATIO = 1.7  # Relative to the working distance.
_UNIFORM_GRID_SIZE = 16
_MAX_GRID_WIDTH = 640
_RECTANGLE_COUNT = 70
_MIN_ALBEDO_RATIO = 0.25
_CLUTTER_DEPTH_RANGE_MM = 150.0
_MAX_CLUTTER_SLOPE = 0.7
_TORSO_RADIUS_MM = 260.0
_PENUMBRA_MM = 2.0  # in the plane of the subject
_INDIRECT_LIGHT_FRACTION = 0.08


def create_background_geometry(
    background: Background, camera: CameraModel, working_distance_mm: float
) -> GeometryBuffer:
    """Return the background, on a grid that spans the frame and may be coarser than it."""
    frame_shape = compute_frame_shape(camera)
    step = max(1, frame_shape[1] // _MAX_GRID_WIDTH)
    shape = frame_shape[0] // step, frame_shape[1] // step
    if background.kind == "wall" and not background.cast_shadows:
        shape = _UNIFORM_GRID_SIZE, _UNIFORM_GRID_SIZE
    rows, columns = (
        (np.arange(size) + 0.5) * count / size
        for size, count in zip(shape, frame_shape, strict=True)
    )
    ray_x, ray_y = np.broadcast_arrays(
        (columns - camera.cx) / camera.fx, (camera.cy - rows[:, None]) / camera.fy
    )
    distance_mm = background.distance_mm or _DEFAULT_DEPTH_RATIO * working_distance_mm
    depth, slope_x, slope_y, albedo = _draw_surface(background, ray_x, ray_y, distance_mm)
    planes = np.zeros((PLANE_COUNT, *shape), np.float32)
    planes[POSITION : POSITION + 3] = ray_x * depth, ray_y * depth, -depth
    normals = np.stack([slope_x, slope_y, np.ones(shape)]) / np.sqrt(1 + slope_x**2 + slope_y**2)
    planes[NORMAL : NORMAL + 3] = planes[DIFFUSE_NORMAL : DIFFUSE_NORMAL + 3] = normals
    planes[ALBEDO], planes[COVERAGE] = background.albedo * albedo, 1
    return GeometryBuffer(0, 0, planes, 1.0, {})


def compute_cast_shadow(
    geometry: GeometryBuffer, light_position: Float64Array, occluder: HeightField, pose: Pose
) -> FloatArray:
    """Return the fraction of a light that reaches `geometry` past the outline of `occluder`."""
    signed_distance = sample_along_rays(
        occluder.signed_distance, occluder.body_grid, pose, geometry, light_position, -_PENUMBRA_MM
    )
    occlusion = np.clip(0.5 + signed_distance / _PENUMBRA_MM, 0, 1)
    return 1 - (1 - _INDIRECT_LIGHT_FRACTION) * occlusion


def sample_along_rays(
    values: FloatArray,
    grid: Grid,
    pose: Pose,
    geometry: GeometryBuffer,
    source: Float64Array,
    fill_value: float,
) -> FloatArray:
    """Sample a planar map where the segments from `source` to the points of `geometry` cross it.

    `values` lies on `grid` in the plane z = 0 of `pose`. A segment that misses gives `fill_value`.
    """
    points = geometry.planes[POSITION : POSITION + 3] - source.astype(np.float32)[:, None, None]
    dx, dy, dz = np.einsum("kj,krc->jrc", pose.rotation.astype(np.float32), points)
    x, y, z = ((source - pose.translation) @ pose.rotation).tolist()
    fraction = z / np.maximum(-dz, 1e-6)
    columns = np.where(fraction < 1, (x + fraction * dx - grid.left) / grid.pitch, -2)
    rows = (grid.top - y - fraction * dy) / grid.pitch
    return cv2.remap(values, columns, rows, cv2.INTER_LINEAR, borderValue=fill_value)


def _draw_surface(
    background: Background, ray_x: Float64Array, ray_y: Float64Array, distance_mm: float
) -> Float64Array:
    """Return the depth, its derivatives along x and y, and the relative albedo on each ray."""
    rng = create_rng("background", background.seed)
    maps = np.zeros((4, *ray_x.shape))
    maps[0], maps[3] = distance_mm, 1
    x, y = ray_x * distance_mm, ray_y * distance_mm
    if background.kind == "torso":
        angle = np.clip((x + rng.uniform(-60, 60)) / _TORSO_RADIUS_MM, -1, 1)
        fold_phase = (x + 0.3 * y) / 11 + 2 * np.sin(y / 45 + rng.uniform(0, 2 * np.pi))
        maps[0] += _TORSO_RADIUS_MM * (1 - np.cos(angle))
        maps[1], maps[2] = np.tan(angle) + 0.2 * np.sin(fold_phase), 0.06 * np.sin(fold_phase)
        maps[3] = np.where(np.sin(y / rng.uniform(4, 15)) > 0, 1, rng.uniform(_MIN_ALBEDO_RATIO, 1))
    elif background.kind != "wall":
        for _ in range(_RECTANGLE_COUNT):
            u, v = x - rng.uniform(x.min(), x.max()), y - rng.uniform(y.min(), y.max())
            azimuth, half_sides = rng.uniform(0, np.pi), rng.uniform(0.015, 0.12, 2) * np.ptp(x[0])
            mask = abs(u * np.cos(azimuth) + v * np.sin(azimuth)) < half_sides[0]
            mask &= abs(v * np.cos(azimuth) - u * np.sin(azimuth)) < half_sides[1]
            maps[3, mask] = rng.choice([_MIN_ALBEDO_RATIO, 1, rng.uniform(_MIN_ALBEDO_RATIO, 1)])
            if background.kind == "clutter":
                slopes = rng.uniform(-_MAX_CLUTTER_SLOPE, _MAX_CLUTTER_SLOPE, 2)
                offset = slopes[0] * u[mask] + slopes[1] * v[mask]
                offset += rng.uniform(0, _CLUTTER_DEPTH_RANGE_MM) - offset.min(initial=0)
                maps[0, mask], maps[1:3, mask] = distance_mm + offset, slopes[:, None]
    return maps
