"""Bicubic resampling of a frame under the small rigid motion of a scan.

An output row maps to a nearly horizontal line of the source, so interpolation is separable: down
the columns, then along that line. The integer offset is constant over long runs of pixels, which
therefore vectorize without gathers, several times faster than `cv2.warpAffine`.
"""

import math
from typing import Any

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array, Float64Array
from ridgelight_reconstruction.binning import convert_to_kernel_input

# Largest deviation of the linear part from the identity; beyond it, runs are too short.
_MAX_DEVIATION = 0.1
# The parameter of Keys' kernel is OpenCV's.
_SHARPNESS, _ONE, _TWO, _THREE = map(np.float32, (-0.75, 1, 2, 3))


def warp_cubic(image: NDArray[Any], matrix: Float64Array, shape: tuple[int, int]) -> Float32Array:
    """Sample `image` at ``matrix @ (x, y, 1)`` for each pixel of `shape`; the border repeats."""
    if not abs(matrix[:, :2] - np.eye(2)).max() <= _MAX_DEVIATION:
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        image = image.astype(np.float32, copy=False)
        return cv2.warpAffine(image, matrix, shape[::-1], None, flags, cv2.BORDER_REPLICATE)
    output = np.empty(shape, np.float32)
    _warp_rows(convert_to_kernel_input(image), np.ascontiguousarray(matrix, float), output)
    return output


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _warp_rows(image: NDArray[Any], matrix: Float64Array, output: Float32Array) -> None:
    height, width = image.shape
    column_count, x_slope = output.shape[1], matrix[0, 0] - 1
    y_slope = matrix[1, 0] / matrix[0, 0]
    line = np.empty(math.ceil(matrix[0, 0] * column_count) + 6, np.float32)
    for row in range(len(output)):
        x, y = matrix[0, 1] * row + matrix[0, 2], matrix[1, 1] * row + matrix[1, 2]
        # `line` starts at this column of `image`, and overlaps it from `begin` to `end`.
        left = min(max(math.floor(x) - 2, 1 - len(line)), width - 1)
        x = min(max(x - left, 2.0), 3.0)
        y -= y_slope * x
        begin, end = max(0, -left), min(len(line), width - left)
        start = begin
        while start < end:
            top, fraction, stop = _find_run(y, y_slope, start, end)
            _interpolate_run(
                image[min(max(top - 1, 0), height - 1), left + start :],
                image[min(max(top, 0), height - 1), left + start :],
                image[min(max(top + 1, 0), height - 1), left + start :],
                image[min(max(top + 2, 0), height - 1), left + start :],
                fraction,
                np.float32(y_slope),
                line[start:stop],
            )
            start = stop
        line[:begin], line[end:] = line[begin], line[end - 1]
        start = 0
        while start < column_count:
            offset, fraction, stop = _find_run(x, x_slope, start, column_count)
            taps = line[start + offset - 1 :]
            _interpolate_run(
                taps,
                taps[1:],
                taps[2:],
                taps[3:],
                fraction,
                np.float32(x_slope),
                output[row, start:stop],
            )
            start = stop


@njit(cache=True, nogil=True, error_model="numpy")
def _find_run(origin: float, slope: float, start: int, end: int) -> tuple[int, np.float32, int]:
    """Split ``origin + slope * start`` into integer and fraction; return where the integer ends."""
    position = origin + slope * start
    integer = math.floor(position)
    fraction = position - integer
    length = (1 - fraction if slope >= 0 else fraction) / (abs(slope) + 1e-30)
    return integer, np.float32(fraction), start + 1 + int(min(length, end - start - 1))


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _interpolate_run(
    before: NDArray[Any],
    first: NDArray[Any],
    second: NDArray[Any],
    after: NDArray[Any],
    fraction: np.float32,
    slope: np.float32,
    output: Float32Array,
) -> None:
    for index in range(len(output)):
        t = fraction + slope * np.float32(np.int32(index))
        a, b = np.float32(before[index]), np.float32(first[index])
        c, d = np.float32(second[index]), np.float32(after[index])
        # A Hermite spline whose tangents are proportional to the central differences.
        tangents = (_ONE - t) * (a - c) + t * (d - b)
        output[index] = b + t * (
            t * (_THREE - _TWO * t) * (c - b) + _SHARPNESS * (_ONE - t) * tangents
        )
