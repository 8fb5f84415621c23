"""Input features of the network: eight samples per pixel, their lights and two Lambertian fits.

Other light counts are mapped to sets of eight, so that one network serves every rig. The constants
in `encode_features` are part of the trained model: changing one requires retraining.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array

SLOT_COUNT = 8
_SLOT_FEATURE_COUNT = 8
_PIXEL_FEATURE_COUNT = 9
FEATURE_COUNT = _PIXEL_FEATURE_COUNT + SLOT_COUNT * _SLOT_FEATURE_COUNT


def sort_by_azimuth(directions: NDArray[np.floating]) -> NDArray[np.intp]:
    """Return the light index of each slot, counterclockwise, repeating lights if fewer than 8."""
    centered = directions - directions.mean(0)
    order = np.argsort(
        (np.arctan2(centered[:, 1], centered[:, 0]) + np.pi / SLOT_COUNT) % (2 * np.pi)
    )
    return order[np.arange(SLOT_COUNT) * len(order) // SLOT_COUNT]


def sample_light_subset(
    directions: NDArray[np.floating], rng: np.random.Generator
) -> NDArray[np.intp]:
    """Select up to eight of (N, 3) `directions` by randomized farthest-point sampling.

    The result is the light index of each slot.
    """
    selected = [int(rng.integers(len(directions)))]
    min_distance = np.full(len(directions), np.inf)
    while len(selected) < min(SLOT_COUNT, len(directions)):
        min_distance = np.minimum(
            min_distance, np.linalg.norm(directions - directions[selected[-1]], axis=1)
        )
        min_distance[selected] = -1
        selected.append(int(np.argmax(min_distance * rng.uniform(0.4, 1, len(min_distance)))))
    return np.array(selected)[sort_by_azimuth(directions[selected])]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def encode_features(
    values: Float32Array,
    clipped: NDArray[np.bool_],
    lights: Float32Array,
    mask: NDArray[np.bool_],
) -> Float32Array:
    """Compute the network's input.

    Parameters
    ----------
    values, clipped : (H, W, 8) ndarray
        Intensities under lights of equal power, of order 1, and their clipping flags.
    lights : (H, W, 8, 3) ndarray
        Unit light directions, with z toward the camera.
    mask : (H, W) ndarray of bool
        The features of other pixels are zero.

    Returns
    -------
    (H, W, FEATURE_COUNT) ndarray
        The first three features are a robust Lambertian normal.
    """
    features = np.zeros((*mask.shape, FEATURE_COUNT), np.float32)
    observed, weight = np.empty(SLOT_COUNT, np.float32), np.empty(SLOT_COUNT, np.float32)
    for row in range(mask.shape[0]):
        for column in range(mask.shape[1]):
            if not mask[row, column]:
                continue
            out, pixel_lights = features[row, column], lights[row, column]
            mean_root = 1e-4
            for i in range(SLOT_COUNT):
                observed[i] = max(values[row, column, i], 0)
                mean_root += np.sqrt(observed[i]) / SLOT_COUNT
            for i in range(SLOT_COUNT):
                observed[i] /= mean_root**2
                weight[i] = 1
            x, y, z = _solve_weighted_least_squares(observed, weight, pixel_lights)
            albedo = np.sqrt(x * x + y * y + z * z)
            out[3], out[4], out[5] = x / albedo, y / albedo, z / albedo
            # Iteratively reweighted least squares with Cauchy weights of decreasing scale.
            for scale in (1e3, 0.3, 0.15, 0.08):
                for i in range(SLOT_COUNT):
                    residual = (
                        observed[i]
                        - x * pixel_lights[i, 0]
                        - y * pixel_lights[i, 1]
                        - z * pixel_lights[i, 2]
                    ) / scale
                    shadow_weight = observed[i] ** 2 / (observed[i] ** 2 + 0.1) + 0.01
                    weight[i] = (
                        shadow_weight / (1 + residual * residual) / (1 + 0.1 * observed[i] ** 2)
                    )
                x, y, z = _solve_weighted_least_squares(observed, weight, pixel_lights)
            albedo = np.sqrt(x * x + y * y + z * z)
            out[0], out[1], out[2] = x / albedo, y / albedo, z / albedo
            out[6], out[7], out[8] = np.log(albedo + 0.1), np.log(mean_root + 0.05), 1
            for i in range(SLOT_COUNT):
                offset = _PIXEL_FEATURE_COUNT + _SLOT_FEATURE_COUNT * i
                shading = x * pixel_lights[i, 0] + y * pixel_lights[i, 1] + z * pixel_lights[i, 2]
                residual = observed[i] - max(shading, 0)
                out[offset] = min(observed[i], 5) - 1
                out[offset + 1] = 0.7 * np.log(np.float32(observed[i] + 0.02))
                out[offset + 2] = 2 * residual / (abs(residual) + 0.15)
                out[offset + 3] = 2 * shading / albedo - 1
                out[offset + 4] = clipped[row, column, i]
                out[offset + 5] = 1.5 * pixel_lights[i, 0]
                out[offset + 6] = 1.5 * pixel_lights[i, 1]
                out[offset + 7] = 3 * (pixel_lights[i, 2] - 0.8)
    return features


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", forceinline=True)
def _solve_weighted_least_squares(
    observed: Float32Array, weight: Float32Array, pixel_lights: Float32Array
) -> tuple[float, float, float]:
    """Solve by Cramer's rule, regularized toward the z axis so that a solution always exists."""
    xx = yy = zz = bz = 1e-4
    xy = xz = yz = bx = by = 0.0
    for i in range(SLOT_COUNT):
        x, y, z, w = pixel_lights[i, 0], pixel_lights[i, 1], pixel_lights[i, 2], weight[i]
        xx, xy, xz = xx + w * x * x, xy + w * x * y, xz + w * x * z
        yy, yz, zz = yy + w * y * y, yz + w * y * z, zz + w * z * z
        bx, by, bz = bx + w * x * observed[i], by + w * y * observed[i], bz + w * z * observed[i]
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    determinant = xx * a + xy * b + xz * c
    return (
        (a * bx + b * by + c * bz) / determinant,
        (b * bx + d * by + e * bz) / determinant,
        (c * bx + e * by + f * bz) / determinant,
    )
