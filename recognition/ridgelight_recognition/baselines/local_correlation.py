"""Local correlation (LC) of mean curvature maps (Zhang, Kanhangad, Luo and Kumar, 2010)."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array
from ridgelight_core.parallel import run_in_parallel
from ridgelight_recognition.features.surface_types import compute_reflected_curvatures

WINDOW_SIZE = 11
# Lower bound on the variance of a window, relative to that of the whole map.
_MIN_VARIANCE = 1e-4


def compute_curvature_map(height: NDArray[Any]) -> Float32Array:
    """Return the (H, W) mean curvature, standardized so that float32 sums stay precise."""
    curvature = compute_reflected_curvatures(height)[0]
    return ((curvature - curvature.mean()) / (curvature.std() or 1)).astype(np.float32)


def compute_correlation_distances(
    probes: Sequence[Float32Array], references: Sequence[Float32Array]
) -> Float32Array:
    """Return (P, R) distances ``(1 - r) / 2``, with ``r`` the mean correlation of all windows."""
    probe_stacks = np.array([_stack_window_statistics(probe) for probe in probes])
    correlations = np.empty((len(references), len(probes)), np.float32)

    def correlate_references(start: int, stop: int) -> None:
        for index in range(start, stop):
            reference_stack = _stack_window_statistics(references[index])
            _correlate_windows(probe_stacks, reference_stack, correlations[index])

    run_in_parallel(correlate_references, len(references))
    return ((1 - correlations.T) / 2).astype(np.float32)


def _stack_window_statistics(image: Float32Array) -> Float32Array:
    """Stack `image` with the mean and inverse standard deviation of the window at each pixel."""
    mean, mean_square = (
        cv2.boxFilter(values, cv2.CV_64F, (WINDOW_SIZE, WINDOW_SIZE), anchor=(0, 0))
        for values in (image, image * image)
    )
    inverse_std = 1 / np.sqrt(np.maximum(mean_square - mean * mean, _MIN_VARIANCE))
    return np.array([image, mean, inverse_std], np.float32)


@njit(cache=True, nogil=True, fastmath=True)
def _correlate_windows(probes: Float32Array, reference: Float32Array, out: Float32Array) -> None:
    height, width = reference.shape[1:]
    row_count, column_count = height - WINDOW_SIZE + 1, width - WINDOW_SIZE + 1
    # `column_sums` holds the running sum of products over the last WINDOW_SIZE rows.
    column_sums, totals = np.empty(width, np.float32), np.empty(column_count, np.float32)
    for index in range(len(probes)):
        probe = probes[index]
        column_sums[:], totals[:] = 0, 0
        for y in range(height):
            for x in range(width):
                column_sums[x] += probe[0, y, x] * reference[0, y, x]
            top = y - WINDOW_SIZE + 1
            if top < 0:
                continue
            for x in range(column_count):
                window_sum = np.float32(0)
                for step in range(WINDOW_SIZE):
                    window_sum += column_sums[np.uint64(x + step)]
                covariance = window_sum * np.float32(1 / WINDOW_SIZE**2)
                covariance -= probe[1, top, x] * reference[1, top, x]
                totals[x] += covariance * probe[2, top, x] * reference[2, top, x]
            for x in range(width):
                column_sums[x] -= probe[0, top, x] * reference[0, top, x]
        out[index] = totals.sum() / (row_count * column_count)
