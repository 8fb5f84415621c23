"""Soft SND codes: directional curvatures of the relief, whitened and normalized in contrast.

The Surface Normal Direction (SND) code of Cheng and Kumar says whether a surface is convex or
concave along a direction, which is the sign of its directional curvature. A soft code keeps the
magnitude too, in units of the local root mean square.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

from ridgelight_core.array_types import BoolArray, Float32Array, UInt8Array
from ridgelight_recognition.features.bandpass_gradients import MIN_SLOPE_DIFFERENCE, erode_mask
from ridgelight_recognition.features.order_statistics import EXCLUDED, select_quantile
from ridgelight_recognition.features.separable_filters import (
    SeparableFilter,
    apply_filter,
    create_blur_matrix,
    create_filter,
)
from ridgelight_recognition.parameters import BlockSndParameters, CodeBand

_MIN_BLUR_WEIGHT = np.float32(1e-3)
# Frequency times the low-pass sigma above which a band's gain, 0.2%, is neglected.
_CUTOFF = 3.5
_TINY = np.finfo(np.float32).tiny


class _BandFilters(NamedTuple):
    """The filters and the scalars of a `CodeBand`. `gain` omits the frequencies beyond the band."""

    gain: Float32Array
    spectral_blur: SeparableFilter
    inverse_dct: SeparableFilter
    contrast_blur: SeparableFilter
    whitening: np.float32
    whitening_floor: np.float32
    contrast_floor: np.float32
    anisotropy: np.float32


def compute_soft_codes(
    slopes: Float32Array,
    valid_mask: BoolArray,
    parameters: BlockSndParameters,
    direction_count: int,
) -> tuple[Float32Array, UInt8Array]:
    """Compute the soft codes of both bands from the discrete cosine transform of the slopes.

    Parameters
    ----------
    slopes, valid_mask : ndarray
        From `compute_detrended_slopes`.
    parameters : BlockSndParameters
        Has the bands.
    direction_count : int
        Direction ``k`` is ``180 k / direction_count`` degrees clockwise from the x axis.

    Returns
    -------
    codes : (2, direction_count, H, W) ndarray
        The fine and the coarse band. Positive is convex, and 0 is ambiguous.
    code_mask : (H, W) ndarray of uint8
        1 where a code exists: the pixel and its neighbors were measured.
    """
    filters = _get_filters(valid_mask.shape, parameters.fine_band, parameters.coarse_band)
    return _compute_codes(slopes, valid_mask, direction_count, *filters)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _compute_codes(
    slopes: Float32Array,
    valid_mask: BoolArray,
    direction_count: int,
    dct: SeparableFilter,
    frequency_squared: Float32Array,
    bands: tuple[_BandFilters, ...],
) -> tuple[Float32Array, UInt8Array]:
    (height, width), mask = valid_mask.shape, erode_mask(valid_mask)
    coefficients = apply_filter(slopes, dct)
    power, mean_power = np.empty((1, height, width), np.float32), np.float32(0)
    for y in range(height):
        mask[y, 0] = mask[y, -1] = 0
        for x in range(width):
            p, q = coefficients[0, y, x], coefficients[1, y, x]
            power[0, y, x] = (p * p + q * q) * frequency_squared[y, x]
            mean_power += power[0, y, x]
    mean_power /= np.float32(power.size)
    mask[0] = mask[-1] = 0
    if mean_power < (MIN_SLOPE_DIFFERENCE / 2) ** 2 or not mask.any():
        return np.zeros((len(bands), direction_count, height, width), np.float32), np.zeros_like(
            mask
        )
    codes = np.empty((len(bands), direction_count, height, width), np.float32)
    for index in range(len(bands)):
        band = bands[index]
        whitened = _whiten_coefficients(coefficients, power, mean_power, band)
        hessian, products = _compute_hessian(apply_filter(whitened, band.inverse_dct), mask)
        moments, floor = _compute_local_moments(products, band)
        _normalize_curvatures(hessian, moments, floor, band.anisotropy, codes[index])
    return codes, mask


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", forceinline=True)
def _whiten_coefficients(
    coefficients: Float32Array, power: Float32Array, mean_power: np.float32, band: _BandFilters
) -> Float32Array:
    """Return the band's DCT `coefficients`, whitened by the smoothed `power` of the curvature."""
    gain, exponent = band.gain, band.whitening / np.float32(-2)
    smoothed, (height, width) = apply_filter(power, band.spectral_blur)[0], gain.shape
    factors, whitened = smoothed.ravel(), np.empty((2, height, width), np.float32)
    for i in range(len(factors)):
        factors[i] = _compute_power(factors[i] / mean_power + band.whitening_floor, exponent)
    for axis in range(2):
        for y in range(height):
            for x in range(width):
                whitened[axis, y, x] = coefficients[axis, y, x] * gain[y, x] * smoothed[y, x]
    return whitened


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", inline="always")
def _compute_power(base: np.float32, exponent: np.float32) -> np.float32:
    """Return ``base ** exponent`` by the series of log and exp, which vectorize.

    They apply to the 16th root. The relative error is below 1e-5 for a base of 1e-3 to 1e3.
    """
    f32 = np.float32
    root = np.sqrt(np.sqrt(np.sqrt(np.sqrt(base))))
    ratio, series = (root - f32(1)) / (root + f32(1)), f32(0)
    for divisor in range(11, 0, -2):
        series = series * ratio * ratio + f32(2 / divisor)
    logarithm, result = exponent * ratio * series, f32(1)
    for divisor in range(7, 0, -1):
        result = result * logarithm * f32(1 / divisor) + f32(1)
    for _ in range(4):
        result *= result
    return result


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _compute_hessian(slopes: Float32Array, mask: UInt8Array) -> tuple[Float32Array, Float32Array]:
    """Return the terms (a, b, c) of the curvature ``a + b cos 2t + c sin 2t``, and their products.

    The products aa, ab, ac, bb, bc and cc, and then the mask, are summed over 2 x 2 cells.
    """
    height, width = mask.shape
    hessian = np.zeros((4, height + height % 2, width + width % 2), np.float32)
    p, q = slopes[0], slopes[1]
    for y in range(1, height - 1):
        for x in range(width - 2):
            weight = np.float32(mask[y, x + 1])
            px, py = p[y, x + 2] - p[y, x], p[y + 1, x + 1] - p[y - 1, x + 1]
            qx, qy = q[y, x + 2] - q[y, x], q[y + 1, x + 1] - q[y - 1, x + 1]
            # Rows run down and q points up.
            hessian[0, y, x + 1], hessian[1, y, x + 1] = (px - qy) * weight, (px + qy) * weight
            hessian[2, y, x + 1], hessian[3, y, x + 1] = (py - qx) * weight, weight
    products = np.empty((7, hessian.shape[1] // 2, hessian.shape[2] // 2), np.float32)
    sums = np.empty(hessian.shape[2], np.float32)
    for index, (i, j) in enumerate(((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2), (3, 3))):
        first, second = hessian[i], hessian[j]
        for y in range(products.shape[1]):
            for x in range(len(sums)):
                sums[x] = first[2 * y, x] * second[2 * y, x]
                sums[x] += first[2 * y + 1, x] * second[2 * y + 1, x]
            for x in range(products.shape[2]):
                products[index, y, x] = sums[2 * x] + sums[2 * x + 1]
    return hessian, products


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", forceinline=True)
def _compute_local_moments(
    products: Float32Array, band: _BandFilters
) -> tuple[Float32Array, np.float32]:
    """Return the local means of the terms' six products, and the floor on a mean square."""
    blurred = apply_filter(products, band.contrast_blur)
    m, weights = blurred.reshape(7, -1), blurred[6].ravel()
    for index in range(6):
        for i in range(len(weights)):
            m[index, i] /= weights[i] + np.float32(4) * _MIN_BLUR_WEIGHT
    mean_squares, half = np.empty_like(weights), np.float32(0.5)
    min_weight = half * weights.max()
    for i in range(len(weights)):
        mean_square = m[0, i] + half * (m[3, i] + m[5, i])
        mean_squares[i] = mean_square if weights[i] >= min_weight else EXCLUDED
    return blurred[:6], band.contrast_floor * select_quantile(mean_squares, 0.5) + _TINY


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", forceinline=True)
def _normalize_curvatures(
    hessian: Float32Array,
    moments: Float32Array,
    floor: np.float32,
    anisotropy: np.float32,
    codes: Float32Array,
) -> None:
    direction_count, height, width = codes.shape
    angles = np.arange(direction_count) * (2 * np.pi / direction_count)
    cosines, sines = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    half, two = np.float32(0.5), np.float32(2)
    m = np.empty((6, hessian.shape[2]), np.float32)
    scratch = np.empty(moments.shape[2] + 2, np.float32)
    for y in range(height):
        _interpolate_row(moments, y, scratch, m)
        for direction in range(direction_count):
            cos, sin = cosines[direction], sines[direction]
            for x in range(width):
                isotropic = m[0, x] + half * (m[3, x] + m[5, x])
                directional = m[0, x] + cos * cos * m[3, x] + sin * sin * m[5, x]
                directional += two * (cos * m[1, x] + sin * m[2, x] + cos * sin * m[4, x])
                square = max(isotropic + anisotropy * (directional - isotropic), np.float32(0))
                curvature = hessian[0, y, x] + cos * hessian[1, y, x] + sin * hessian[2, y, x]
                codes[direction, y, x] = curvature / np.sqrt(square + floor)


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _interpolate_row(
    images: Float32Array, y: int, scratch: Float32Array, out: Float32Array
) -> None:
    """Fill `out` with row `y` of `images`, enlarged twofold by bilinear interpolation."""
    count, height, width = images.shape
    near, far = np.float32(0.75), np.float32(0.25)
    near_y, far_y = y // 2, min(max(y // 2 + 2 * (y % 2) - 1, 0), height - 1)
    for index in range(count):
        for x in range(width):
            scratch[x + 1] = near * images[index, near_y, x] + far * images[index, far_y, x]
        scratch[0], scratch[width + 1] = scratch[1], scratch[width]
        for x in range(width):
            out[index, 2 * x] = near * scratch[x + 1] + far * scratch[x]
            out[index, 2 * x + 1] = near * scratch[x + 1] + far * scratch[x + 2]


@cache
def _get_filters(
    shape: tuple[int, int], *bands: CodeBand
) -> tuple[SeparableFilter, Float32Array, tuple[_BandFilters, ...]]:
    """Return the DCT-II, each coefficient's squared frequency, and the filters of `bands`."""
    bases = [_create_dct_matrix(side) for side in shape]
    rows, columns = (np.arange(side, dtype=np.float32) * np.pi / side for side in shape)
    frequency_squared = rows[:, None] ** 2 + columns**2
    filters = tuple(_create_band_filters(band, bases, frequency_squared) for band in bands)
    return create_filter(*bases), frequency_squared, filters


def _create_band_filters(
    band: CodeBand, bases: list[Float32Array], frequency_squared: Float32Array
) -> _BandFilters:
    spectral_blurs, inverses, contrast_blurs = [], [], []
    for basis in bases:
        side = len(basis)
        inverse = basis[: int(side * _CUTOFF / band.sigmas_px[0] / np.pi) + 1].T
        count, sigma = inverse.shape[1], band.spectral_smoothing * side
        blur = create_blur_matrix(count, sigma, radius=round(8 * sigma + 1) // 2)
        spectral_blurs.append(np.pad(blur, [(0, 0), (0, side - count)]))
        inverses.append(inverse)
        contrast_blurs.append(create_blur_matrix((side + 1) // 2, band.contrast_sigma_px / 2))
    squares = frequency_squared[: len(spectral_blurs[0]), : len(spectral_blurs[1])]
    low_pass, background = (np.exp(-squares * sigma**2 / 2) for sigma in band.sigmas_px)
    return _BandFilters(
        low_pass * (1 - background),
        create_filter(*spectral_blurs),
        create_filter(*inverses),
        create_filter(*contrast_blurs),
        *(np.float32(getattr(band, name)) for name in _BandFilters._fields[4:]),
    )


def _create_dct_matrix(size: int) -> Float32Array:
    """Return the orthonormal DCT-II matrix; `cv2.dct` rejects an odd `size`."""
    indices = np.arange(size)
    matrix = np.cos(np.outer(indices, indices + 0.5) * np.pi / size)
    return (matrix / np.linalg.norm(matrix, axis=1, keepdims=True)).astype(np.float32)
