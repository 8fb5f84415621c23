"""Random height fields for training, with their horizons and interreflection form factors.

The literals define the training distribution: changing one changes the trained weights.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array

IMAGE_SIDE = 96
AZIMUTH_COUNT = 12


class Shape(NamedTuple):
    """A square height field and its visibility along each azimuth.

    Attributes
    ----------
    height, normals, mask : ndarray
        Height in pixels, unit normals, and the pixels that belong to the shape.
    horizon : (H, W, AZIMUTH_COUNT) ndarray
        Elevation of the horizon, in radians.
    occluder_index : (H, W, AZIMUTH_COUNT) ndarray
        Flat index of a pixel that is visible below the horizon.
    form_factor : (H, W, AZIMUTH_COUNT) ndarray
        Form factor of the surface that this pixel represents.
    """

    height: Float32Array
    normals: Float32Array
    mask: NDArray[np.bool_]
    horizon: Float32Array
    occluder_index: NDArray[np.int16]
    form_factor: Float32Array


def generate_noise(
    rng: np.random.Generator, scale_px: float, side: int = IMAGE_SIDE
) -> Float32Array:
    """Return smooth noise of about unit variance with a correlation length of `scale_px`."""
    knots = rng.standard_normal((int(side / scale_px) + 4,) * 2, np.float32)
    smooth = cv2.GaussianBlur(
        cv2.resize(knots, None, None, scale_px, scale_px, cv2.INTER_CUBIC), (3, 3), 0
    )
    start = (len(smooth) - side) // 2
    return smooth[start : start + side, start : start + side]


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw from the log-uniform distribution between `low` and `high`."""
    return float(low * (high / low) ** rng.random())


def generate_shape(rng: np.random.Generator) -> Shape:
    """Generate a smooth union of warped ellipsoids, with folds and multiscale roughness."""
    down, right = np.mgrid[:IMAGE_SIDE, :IMAGE_SIDE].astype(np.float32) - IMAGE_SIDE / 2
    right, down = (axis + rng.uniform(0, 5) * generate_noise(rng, 40) for axis in (right, down))
    height = np.full((IMAGE_SIDE, IMAGE_SIDE), -1e3)
    for part_index in range(rng.choice([1, 2, 3, 4, 6, 9])):
        radius = rng.uniform(40, 120) if part_index == 0 else sample_log_uniform(rng, 9, 70)
        center = rng.uniform(-1, 1, 2) * (0.8 * radius if part_index == 0 else 55)
        rotation = rng.uniform(0, np.pi)
        x, y = right - center[0], down - center[1]
        along = x * np.cos(rotation) + y * np.sin(rotation)
        across = y * np.cos(rotation) - x * np.sin(rotation)
        squared_height = (
            1 - (along / sample_log_uniform(rng, 1, 4) / radius) ** 2 - (across / radius) ** 2
        )
        ellipsoid = radius * rng.uniform(0.6, 1.4) * np.sqrt(np.maximum(squared_height, 0))
        ellipsoid = ellipsoid + rng.normal(0, 0.35) * along
        if part_index == 0 and rng.random() < 0.15:
            ellipsoid = -ellipsoid
        center_index = tuple(np.clip(center[::-1] + IMAGE_SIDE / 2, 0, IMAGE_SIDE - 1).astype(int))
        base = height[center_index] if height[center_index] > -500 else height.max() - 30
        ellipsoid += base + rng.uniform(-0.6, 0.6) * radius if part_index else 0
        fillet = sample_log_uniform(rng, 0.3, 6)
        height = fillet * np.logaddexp(
            height / fillet, np.where(squared_height > 0, ellipsoid, -1e3) / fillet
        )
    mask = height > -500
    if mask.mean() < 0.4:
        return generate_shape(rng)
    height += rng.normal(0, 0.35) * right + rng.normal(0, 0.35) * down
    if rng.random() < 0.5:  # Deep folds, as in cloth or between limbs.
        scale_px = rng.uniform(25, 60)
        height += (
            rng.uniform(0.2, 0.9)
            * scale_px
            * np.hypot(generate_noise(rng, scale_px), sample_log_uniform(rng, 0.03, 0.4))
        )
    roughness = rng.choice([0.1, 0.5, 1, 1.4])
    for scale_px in (45, 22, 11, 5, 2.5):
        bumps = generate_noise(rng, scale_px * rng.uniform(0.8, 1.25))
        bumps = (bumps, np.hypot(bumps, 0.1), np.tanh(3 * bumps) / 2)[rng.integers(3)]
        patches = np.clip(generate_noise(rng, 40) + 0.7, 0, 1) if scale_px < 20 else 1
        height += (
            roughness
            * rng.random() ** 2
            * min(0.35, 0.07 * scale_px**0.5)
            * scale_px
            * bumps
            * patches
        )
    height = np.where(mask, height, -1e3).astype(np.float32)
    normals = np.dstack(
        [-_compute_row_slope(height.T).T, _compute_row_slope(height), np.ones_like(height)]
    )
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    return Shape(height, normals, mask, *_trace_horizons(height, normals))


def _compute_row_slope(height: Float32Array) -> Float32Array:
    """Return central differences along axis 0, one-sided next to a discontinuity."""
    differences = np.pad(np.diff(height, axis=0), ((1, 1), (0, 0)), "edge")
    before, after = differences[:-1], differences[1:]
    smaller = np.where(abs(before) < abs(after), before, after)
    return np.where(abs(before - after) > 3 + abs(smaller), smaller, (before + after) / 2)


@njit(cache=True, fastmath=True)
def _trace_horizons(
    height: Float32Array, normals: Float32Array
) -> tuple[Float32Array, NDArray[np.int16], Float32Array]:
    horizon = np.zeros((IMAGE_SIDE, IMAGE_SIDE, AZIMUTH_COUNT), np.float32)
    occluder_index, form_factor = np.zeros(horizon.shape, np.int16), np.zeros_like(horizon)
    slopes, flat_indices = np.empty(32), np.empty(32, np.int16)
    for azimuth in range(AZIMUTH_COUNT):
        dx = np.cos(2 * np.pi * azimuth / AZIMUTH_COUNT)
        dy = np.sin(2 * np.pi * azimuth / AZIMUTH_COUNT)
        for row in range(IMAGE_SIDE):
            for column in range(IMAGE_SIDE):
                lateral = normals[row, column, 0] * dx + normals[row, column, 1] * dy
                nz = normals[row, column, 2]
                max_slope, distance, step_count = -lateral / nz, 1.5, 0
                while (
                    0 <= column + distance * dx < IMAGE_SIDE - 1
                    and 0 <= row - distance * dy < IMAGE_SIDE - 1
                ):
                    x, y = column + distance * dx, row - distance * dy
                    c, r = int(x), int(y)
                    upper = height[r, c] + (x - c) * (height[r, c + 1] - height[r, c])
                    lower = height[r + 1, c] + (x - c) * (height[r + 1, c + 1] - height[r + 1, c])
                    slopes[step_count] = (
                        upper + (y - r) * (lower - upper) - height[row, column]
                    ) / distance
                    flat_indices[step_count] = round(y) * IMAGE_SIDE + round(x)
                    max_slope = max(max_slope, slopes[step_count])
                    distance, step_count = distance * 1.17 + 0.7, step_count + 1
                horizon_angle, tangent_angle = np.arctan(max_slope), np.arctan(-lateral / nz)
                horizon[row, column, azimuth] = horizon_angle
                if horizon_angle - tangent_angle < 0.05 or height[row, column] < -500:
                    continue
                elevation = 0.6 * horizon_angle + 0.4 * tangent_angle
                occluder_index[row, column, azimuth] = flat_indices[
                    np.argmax(slopes[:step_count] >= np.tan(elevation))
                ]
                cosine = lateral * np.cos(elevation) + nz * np.sin(elevation)
                form_factor[row, column, azimuth] = (
                    2 / AZIMUTH_COUNT * (horizon_angle - tangent_angle) * np.cos(elevation) * cosine
                )
    return horizon, occluder_index, form_factor
