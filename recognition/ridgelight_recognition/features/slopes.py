"""The slopes of an ROI, without its holes, the edges of occluding objects, or its overall shape."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

from ridgelight_core.array_types import BoolArray, Float32Array
from ridgelight_recognition.features.order_statistics import EXCLUDED, select_quantile
from ridgelight_recognition.features.separable_filters import (
    SeparableFilter,
    apply_filter,
    create_filter,
    subtract_filtered,
)
from ridgelight_recognition.roi import Roi


class SlopeParameters(NamedTuple):
    """Parameters of the masking of invalid slopes. All are empirical.

    Attributes
    ----------
    min_normal_z : float
        A pixel with a smaller z component of its normal is an occluding edge or a shadow.
    min_edge_range : float
        An edge pixel has a larger slope range than this in its 3 x 3 neighborhood.
    min_edge_range_ratio : float
        That range also exceeds this multiple of the ROI's median range.
    inpainting_sigma_px, inpainting_radius_px : float, int
        Gaussian window of the normalized convolution that fills invalid pixels.
    inpainting_prior_weight : float
        Weight of the mean slope in that convolution.
    """

    min_normal_z: float = 0.05
    min_edge_range: float = 0.4
    min_edge_range_ratio: float = 12.0
    inpainting_sigma_px: float = 3.0
    inpainting_radius_px: int = 8
    inpainting_prior_weight: float = 1e-3


_PARAMETERS = SlopeParameters()


def compute_detrended_slopes(roi: Roi, degree: int = 4) -> tuple[Float32Array, BoolArray]:
    """Subtract a least-squares polynomial from the slopes, which removes tilt and overall shape.

    Parameters
    ----------
    roi : Roi
        ROI of H x W pixels.
    degree : int
        Degree of the polynomial along each axis.

    Returns
    -------
    slopes : (2, H, W) ndarray
        Detrended ``nx / nz`` and ``ny / nz``. Invalid pixels are inpainted.
    valid_mask : (H, W) ndarray of bool
        False where the surface is unmeasured, too steep, or the edge of an occluding object.
    """
    shape = roi.normals.shape[:2]
    valid_mask = np.ones(shape, bool) if roi.valid is None else np.array(roi.valid, bool, order="C")
    normals = np.require(roi.normals, np.float32, ("C", "W"))
    return _compute_slopes(normals, valid_mask, *_get_polynomial_fit(shape, degree)), valid_mask


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def compute_slope_range(slopes: Float32Array) -> Float32Array:
    """Return the (H, W) maximum of the 3 x 3 morphological gradients of (2, H, W) `slopes`."""
    _, height, width = slopes.shape
    ranges = np.zeros((height, width), np.float32)
    low, high = np.empty(width + 2, np.float32), np.empty(width + 2, np.float32)
    for axis in range(2):
        for y in range(height):
            above, below = max(y - 1, 0), min(y + 1, height - 1)
            for x in range(width):
                values = slopes[axis, above, x], slopes[axis, y, x], slopes[axis, below, x]
                low[x + 1], high[x + 1] = min(values), max(values)
            low[0], high[0], low[-1], high[-1] = low[1], high[1], low[-2], high[-2]
            for x in range(width):
                span = max(high[x], high[x + 1], high[x + 2]) - min(low[x], low[x + 1], low[x + 2])
                ranges[y, x] = max(ranges[y, x], span)
    return ranges


@njit(cache=True, nogil=True, error_model="numpy")
def _compute_slopes(
    normals: Float32Array,
    valid_mask: BoolArray,
    analysis: SeparableFilter,
    synthesis: SeparableFilter,
) -> Float32Array:
    """Return the detrended slopes, and clear the steep and the edge pixels in `valid_mask`."""
    slopes = np.empty((2, *valid_mask.shape), np.float32)
    xyz, p, q, is_valid = normals.ravel(), slopes[0].ravel(), slopes[1].ravel(), valid_mask.ravel()
    min_z = np.float32(_PARAMETERS.min_normal_z)
    for i in range(len(is_valid)):
        z = max(xyz[3 * i + 2], min_z)
        p[i], q[i] = xyz[3 * i] / z, xyz[3 * i + 1] / z
        is_valid[i] &= z > min_z
    _clear_edges(compute_slope_range(slopes), valid_mask)
    if not valid_mask.all():
        _inpaint_slopes(slopes, valid_mask)
    subtract_filtered(slopes, apply_filter(slopes, analysis), synthesis)
    return slopes


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _clear_edges(ranges: Float32Array, valid_mask: BoolArray) -> None:
    """Clear the edges of occluding objects, which would correlate between non-mated samples."""
    height, width = valid_mask.shape
    for y in range(height):
        for x in range(width):
            if not valid_mask[y, x]:
                ranges[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2] = EXCLUDED
    values, candidate_count = ranges.ravel(), 0
    for i in range(len(values)):
        candidate_count += values[i] > np.float32(_PARAMETERS.min_edge_range)
    if not candidate_count:
        return
    median = select_quantile(values, 0.5)
    threshold = max(_PARAMETERS.min_edge_range, _PARAMETERS.min_edge_range_ratio * median)
    for y in range(height):
        for x in range(width):
            if ranges[y, x] > threshold:
                valid_mask[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2] = False


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _inpaint_slopes(slopes: Float32Array, valid_mask: BoolArray) -> None:
    """Fill invalid pixels by normalized convolution, so that their borders add no curvature."""
    (height, width), radius = valid_mask.shape, _PARAMETERS.inpainting_radius_px
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / _PARAMETERS.inpainting_sigma_px) ** 2)
    taps = (taps / taps.sum()).astype(np.float32)
    p, q, is_valid = slopes[0].ravel(), slopes[1].ravel(), valid_mask.ravel()
    p_sum = q_sum = count = np.float32(0)
    for i in range(len(is_valid)):
        weight = np.float32(is_valid[i])
        p_sum, q_sum, count = p_sum + weight * p[i], q_sum + weight * q[i], count + weight
    divisor = max(float(count), 1.0)
    prior = np.array([p_sum / divisor, q_sum / divisor, 1.0])
    prior *= _PARAMETERS.inpainting_prior_weight
    columns, sums = np.empty((3, width), np.float32), np.empty(3)
    for y in range(height):
        if valid_mask[y].all():
            continue
        columns[:] = 0
        for tap in range(len(taps)):
            row = _reflect_index(y + tap - radius, height)
            for x in range(width):
                weight = taps[tap] * np.float32(valid_mask[row, x])
                columns[0, x] += weight * slopes[0, row, x]
                columns[1, x] += weight * slopes[1, row, x]
                columns[2, x] += weight
        for x in range(width):
            if not valid_mask[y, x]:
                for field in range(3):
                    sums[field] = prior[field]
                    for tap in range(len(taps)):
                        column = _reflect_index(x + tap - radius, width)
                        sums[field] += taps[tap] * columns[field, column]
                slopes[0, y, x], slopes[1, y, x] = sums[0] / sums[2], sums[1] / sums[2]


@njit(cache=True, nogil=True, inline="always")
def _reflect_index(index: int, size: int) -> int:
    return max(min(max(index, -1 - index), 2 * size - 1 - index), 0)


@cache
def _get_polynomial_fit(shape: tuple[int, int], degree: int) -> tuple[SeparableFilter, ...]:
    """Return the filters to and from the coefficients of an orthonormal polynomial basis."""
    rows, columns = (np.linalg.qr(np.vander(np.linspace(-1, 1, n), degree + 1))[0] for n in shape)
    return create_filter(rows.T, columns.T), create_filter(rows, columns)
