"""Extrapolation of values outside a mask, and alignment of its connected components."""

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import BoolArray, Float32Array


def fill_nearest(values: Float32Array, mask: BoolArray) -> Float32Array:
    """Return (H, W[, C]) `values` with each pixel outside `mask` set to the nearest valid one."""
    return values.reshape(mask.size, *values.shape[2:]).take(_find_nearest_valid(mask)[0], axis=0)


def align_components(depth: Float32Array, mask: BoolArray) -> None:
    """Offset each connected component of `depth` in place, to continue the largest one.

    The offset is the mean difference to the nearest pixel of the largest component, with inverse
    distance weighting of power 4.
    """
    label_count, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    if label_count <= 2:
        return
    valid_labels = labels[mask]
    largest_label = np.bincount(valid_labels).argmax()
    source, distance = _find_nearest_valid(labels == largest_label)
    weight = (1.0 + distance[mask]) ** -4
    difference = depth.take(source[mask]) - depth[mask]
    total_weight = np.bincount(valid_labels, weight)
    depth[mask] += (
        np.bincount(valid_labels, weight * difference) / np.maximum(total_weight, 1e-300)
    )[valid_labels]


def _find_nearest_valid(mask: BoolArray) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the flat index of the nearest pixel of `mask`, and the L1 distance to it."""
    source = np.arange(mask.size, dtype=np.int32).reshape(mask.shape)
    distance = (~mask).astype(np.int32, order="C") << 30
    _propagate_distance(source, distance)
    return source, distance


@njit(cache=True, nogil=True)
def _propagate_distance(source: NDArray[np.int32], distance: NDArray[np.int32]) -> None:
    """Run the two-pass L1 distance transform in place, propagating the source indices."""
    height, width = source.shape
    for step in (1, -1):
        for row in range(height) if step == 1 else range(height - 1, -1, -1):
            row_distance, row_source = distance[row], source[row]
            if 0 <= row - step < height:
                previous_distance, previous_source = distance[row - step], source[row - step]
                for i in range(width):
                    row_source[i] = (
                        previous_source[i]
                        if previous_distance[i] + 1 < row_distance[i]
                        else row_source[i]
                    )
                    row_distance[i] = min(previous_distance[i] + 1, row_distance[i])
            for i in range(1, width) if step == 1 else range(width - 2, -1, -1):
                if row_distance[i - step] + 1 < row_distance[i]:
                    row_distance[i] = row_distance[i - step] + 1
                    row_source[i] = row_source[i - step]
