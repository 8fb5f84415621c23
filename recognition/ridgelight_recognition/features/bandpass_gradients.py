"""Band-pass filtered surface gradients: the fine relief of an ROI without its tilt or shape."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from ridgelight_core.array_types import BoolArray, Float32Array, UInt8Array
from ridgelight_recognition.features.order_statistics import EXCLUDED, select_quantile
from ridgelight_recognition.features.separable_filters import (
    GAUSSIAN_TRUNCATION_SIGMAS,
    SeparableFilter,
    apply_filter,
    create_blur_matrix,
    create_filter,
    subtract_filtered,
)
from ridgelight_recognition.features.snd import (
    compute_code_bytes,
)

# Slope differences below this value are rounding errors.
MIN_SLOPE_DIFFERENCE = 2e-4
# Slopes scaled by this factor approximate unit normals, by the small-angle approximation.
_SMALL_ANGLE_SCALE = 0.01

# A code is ambiguous below this fraction of the ROI's median curvature. Empirical.
_MIN_RELATIVE_CURVATURE = 0.2


class BandpassGradients(NamedTuple):
    """Surface gradients after a difference-of-Gaussians filter.

    Attributes
    ----------
    slopes : (2, H, W) ndarray
        Filtered ``nx / nz`` and ``ny / nz``.
    valid_mask : (H, W) ndarray of uint8
        1 where the slopes are valid and 0 elsewhere.
    min_difference : float
        Difference between neighboring slopes below which a pixel is ambiguous.
    """

    slopes: Float32Array
    valid_mask: UInt8Array
    min_difference: float

    def compute_codes(self) -> UInt8Array:
        """Return (H, W) SND code bytes, ambiguous where the surface is flat or invalid."""
        normals = np.ones((3, *self.valid_mask.shape), np.float32)
        np.multiply(self.slopes, _SMALL_ANGLE_SCALE, out=normals[:2])
        codes = compute_code_bytes(normals, self.min_difference * _SMALL_ANGLE_SCALE)
        return codes * self.valid_mask


def compute_bandpass_gradients(
    slopes: Float32Array, valid_mask: BoolArray, sigmas_px: tuple[float, float]
) -> BandpassGradients:
    """Filter (2, H, W) detrended `slopes` with the difference of two Gaussians."""
    return filter_gradients(
        slopes, valid_mask, *get_bandpass_filters(valid_mask.shape, sigmas_px, 1)
    )


@cache
def get_bandpass_filters(
    shape: tuple[int, int], sigmas_px: tuple[float, float], step: int
) -> tuple[SeparableFilter, ...]:
    """Return a Gaussian filter for each of `sigmas_px`, which first averages cells of `step`."""
    means = [(np.arange(side // step)[:, None] == np.arange(side) // step) / step for side in shape]
    return tuple(
        create_filter(*(create_blur_matrix(len(mean), sigma) @ mean for mean in means))
        for sigma in sigmas_px
    )


@njit(cache=True, nogil=True, fastmath=False)
def filter_gradients(
    slopes: Float32Array,
    valid_mask: BoolArray,
    low_pass: SeparableFilter,
    background: SeparableFilter,
) -> BandpassGradients:
    """Subtract two filters of `slopes`. `min_difference` derives from every third pixel."""
    filtered = apply_filter(slopes, low_pass)
    subtract_filtered(filtered, slopes, background)
    (_, height, width), p, q = filtered.shape, filtered[0], filtered[1]
    step = len(valid_mask) // height
    mask = erode_mask(valid_mask[: step * height : step, : step * width : step].copy())
    curvatures = np.full((height // 3 + 1, width // 3 + 1), EXCLUDED)
    for y in range(1, height - 1, 3):
        for x in range(1, width - 1, 3):
            if mask[y, x]:
                curvature = abs(p[y, x + 1] - p[y, x - 1]) + abs(q[y + 1, x] - q[y - 1, x])
                curvatures[y // 3, x // 3] = curvature / 2
    median = select_quantile(curvatures.ravel(), 0.5)
    return BandpassGradients(
        filtered, mask, max(MIN_SLOPE_DIFFERENCE, _MIN_RELATIVE_CURVATURE * median)
    )


@njit(cache=True, nogil=True)
def erode_mask(mask: BoolArray) -> UInt8Array:
    """Return 1 where `mask` is true at a pixel and at all its neighbors inside the image."""
    (height, width), values = mask.shape, mask.view(np.uint8)
    eroded, columns = np.empty_like(values), np.ones(width + 2, np.uint8)
    for y in range(height):
        above, row, below = values[max(y - 1, 0)], values[y], values[min(y + 1, height - 1)]
        for x in range(width):
            columns[x + 1] = above[x] & row[x] & below[x]
        for x in range(width):
            eroded[y, x] = columns[x] & columns[x + 1] & columns[x + 2]
    return eroded


def blur_gaussian(image: Float32Array, sigma: float) -> Float32Array:
    """Apply a Gaussian filter of `sigma` pixels, with reflected borders."""
    size = 2 * int(np.ceil(GAUSSIAN_TRUNCATION_SIGMAS * sigma)) + 1
    return cv2.GaussianBlur(image, (size, size), sigma, borderType=cv2.BORDER_REFLECT)
