"""A sensor model with shot noise, read noise, quantization and clipping."""

import math
from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_acquisition.response_curve import ResponseCurve
from ridgelight_acquisition.rig import Rig
from ridgelight_sim.rendering.camera import get_camera_geometry
from ridgelight_sim.rendering.height_field import FloatArray
from ridgelight_sim.rendering.radiometry import compute_radiometry

# Typical of a global-shutter sensor with 3.45 um pixels.
_READ_NOISE_ELECTRONS = 2.4
_NOISE_TABLE_SIZE = 1 << 17


def simulate_readout(
    exposure: FloatArray, rig: Rig, rng: np.random.Generator
) -> NDArray[np.uint16]:
    """Return the sensor counts for an (H, W) `exposure`, the brightness in `Radiometry`."""
    (camera, _), radiometry = get_camera_geometry(rig), compute_radiometry(rig)
    counts = np.empty(exposure.shape, np.uint16)
    row_offsets = rng.integers(0, _NOISE_TABLE_SIZE - exposure.shape[1], exposure.shape[0])
    white_level = min(camera.white_level or 65535.0, 65535.0)
    levels = ResponseCurve(camera, white_level).linear_levels if camera.is_nonlinear else camera
    _digitize_exposure(
        exposure,
        _get_noise_table(),
        row_offsets,
        radiometry.exposure_scale,
        radiometry.white_level_electrons,
        float(levels.black_level),
        65535.0 if camera.is_nonlinear else float(white_level),
        counts,
    )
    if camera.is_nonlinear:
        return _get_encoding_table(camera.response, white_level).take(counts)
    return counts


@cache
def _get_encoding_table(response: str | float, white_level: float) -> NDArray[np.uint16]:
    """Return the camera's count for each 16-bit linear count. sRGB follows IEC 61966-2-1."""
    linear = np.linspace(0, 1, 1 << 16)
    if response == "srgb":
        encoded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    else:
        encoded = linear ** (1 / float(response))
    return np.rint(encoded * white_level).astype(np.uint16)


@cache
def _get_noise_table() -> FloatArray:
    """Return normal deviates that rows read at random offsets, ten times faster than sampling."""
    return np.random.default_rng(0).standard_normal(_NOISE_TABLE_SIZE, np.float32)


@njit(cache=True, nogil=True, fastmath=True)
def _digitize_exposure(
    exposure: FloatArray,
    noise_table: FloatArray,
    row_offsets: NDArray[np.int64],
    exposure_scale: float,
    white_level_electrons: float,
    black_level: float,
    white_level: float,
    counts: NDArray[np.uint16],
) -> None:
    shot_variance_scale, zero = np.float32(1 / white_level_electrons), np.float32(0)
    read_variance = np.float32((_READ_NOISE_ELECTRONS / white_level_electrons) ** 2)
    scale = np.float32(exposure_scale)
    gain = np.float32(white_level - black_level)
    offset = np.float32(black_level + 0.5)
    max_count = np.float32(white_level)
    for row in range(exposure.shape[0]):
        noise = noise_table[row_offsets[row] :]
        for column in range(exposure.shape[1]):
            mean = max(zero, scale * exposure[row, column])
            value = mean + math.sqrt(mean * shot_variance_scale + read_variance) * noise[column]
            counts[row, column] = np.int32(min(max_count, max(zero, value * gain + offset)))
