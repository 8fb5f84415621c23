"""Binning of a frame, with the detection of clipped pixels."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import BoolArray, Float32Array


def bin_image(
    image: NDArray[Any], step: int, clipping_level: float = np.inf
) -> tuple[Float32Array, BoolArray]:
    """Return the mean of each whole bin, and whether any of its pixels reached `clipping_level`."""
    if step == 1:
        return image.astype(np.float32, copy=False), image >= np.float32(clipping_level)
    shape = image.shape[0] // step, image.shape[1] // step
    mean, clipped = np.empty(shape, np.float32), np.zeros(shape, np.bool_)
    _bin_rows(convert_to_kernel_input(image), step, float(clipping_level), mean, clipped)
    return mean, clipped


def convert_to_kernel_input(image: NDArray[Any]) -> NDArray[Any]:
    """Return `image` as contiguous uint16 or float32, so that kernels have two specializations."""
    dtype = np.uint16 if image.dtype in (np.uint8, np.uint16) else np.float32
    return np.require(image, dtype, ["C", "W"])


@njit(cache=True, nogil=True, fastmath={"nnan", "nsz"})
def _bin_rows(
    image: NDArray[Any], step: int, clipping_level: float, mean: Float32Array, clipped: BoolArray
) -> None:
    width, inverse_area = mean.shape[1] * step, np.float32(1 / step**2)
    column_sums, pair_sums = np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(mean.shape[0]):
        column_sums[:] = 0
        for y in range(row * step, (row + 1) * step):
            image_row, peak = image[y], image[y, 0]
            for x in range(width):
                column_sums[x] += np.float32(image_row[x])
                peak = max(peak, image_row[x])
            for x in range(width if peak >= clipping_level else 0):
                if image_row[x] >= clipping_level:
                    clipped[row, x // step] = True
        # Pairs are summed first, because only a constant stride vectorizes.
        means, sums, next_sums, stride = mean[row], column_sums, pair_sums, step
        while stride % 2 == 0:
            stride //= 2
            for x in range(len(means) * stride):
                next_sums[x] = sums[2 * x] + sums[2 * x + 1]
            sums, next_sums = next_sums, sums
        for column in range(len(means)):
            means[column] = sums[np.uint64(column * stride)]
        for offset in range(1, stride):
            for column in range(len(means)):
                means[column] += sums[np.uint64(column * stride + offset)]
        for column in range(len(means)):
            means[column] *= inverse_area
