"""Point-to-point iterative closest point (ICP; Besl and McKay, 1992) between range images.

The pixel grid of a range image is a spatial index, in which a kernel finds exact nearest neighbors
faster than a k-d tree does.
"""

import math
from collections.abc import Sequence

import numpy as np
from numba import njit

from ridgelight_core.array_types import Float32Array, Float64Array
from ridgelight_core.parallel import run_in_parallel

MAX_ITERATIONS = 30
# Iteration stops when the RMS distance falls by no more than this fraction.
RELATIVE_TOLERANCE = 0.005
POINT_SPACING_PX = 6
# Points nearer to the border may have no correspondence in a shifted ROI.
_BORDER_MARGIN_PX = 6


def sample_points(height: Float32Array, spacing: int = POINT_SPACING_PX) -> Float64Array:
    """Return (N, 3) points as (row, column, height) in pixels, on a sparse grid."""
    rows, columns = np.mgrid[
        _BORDER_MARGIN_PX : height.shape[0] - _BORDER_MARGIN_PX : spacing,
        _BORDER_MARGIN_PX : height.shape[1] - _BORDER_MARGIN_PX : spacing,
    ].reshape(2, -1)
    return np.stack([rows, columns, height[rows, columns]], axis=1).astype(float)


def compute_icp_distances(
    probes: Sequence[Float64Array],
    references: Sequence[Float32Array],
    max_iterations: int = MAX_ITERATIONS,
    tolerance: float = RELATIVE_TOLERANCE,
) -> Float32Array:
    """Return the (P, R) RMS distances, in pixels, of point sets registered to range images."""
    distances = np.empty((len(probes), len(references)), np.float32)
    probe_points = np.array(probes)

    def register_references(start: int, stop: int) -> None:
        for index in range(start, stop):
            height = np.ascontiguousarray(references[index], np.float32)
            distances[:, index] = _register_probes(probe_points, height, max_iterations, tolerance)

    run_in_parallel(register_references, len(references))
    return distances


@njit(cache=True, nogil=True)
def _register_probes(
    probes: Float64Array, height: Float32Array, max_iterations: int, tolerance: float
) -> Float64Array:
    distances = np.empty(len(probes))
    neighbors = np.empty(probes.shape[1:])
    for probe in range(len(probes)):
        points, height_offset = probes[probe].copy(), 0.0
        for point in range(len(points)):
            row, column = int(points[point, 0]), int(points[point, 1])
            neighbors[point, 0], neighbors[point, 1] = row, column
            neighbors[point, 2] = height[row, column]
            height_offset += (neighbors[point, 2] - points[point, 2]) / len(points)
        for point in range(len(points)):
            points[point, 2] += height_offset
        error = _update_neighbors(points, height, neighbors)
        for _ in range(max_iterations):
            _apply_best_rigid_transform(points, neighbors)
            previous_error, error = error, _update_neighbors(points, height, neighbors)
            if previous_error - error <= tolerance * previous_error:
                break
        distances[probe] = error
    return distances


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _update_neighbors(points: Float64Array, height: Float32Array, neighbors: Float64Array) -> float:
    """Find each nearest neighbor within the previous one's distance; return the RMS distance."""
    total = 0.0
    for point in range(len(points)):
        y, x, z = points[point, 0], points[point, 1], points[point, 2]
        row, column = int(neighbors[point, 0]), int(neighbors[point, 1])
        min_squared_distance = (y - row) ** 2 + (x - column) ** 2 + (z - height[row, column]) ** 2
        radius = math.sqrt(min_squared_distance)
        left, right = max(math.ceil(x - radius), 0), min(int(x + radius) + 1, height.shape[1])
        for i in range(max(math.ceil(y - radius), 0), min(int(y + radius) + 1, height.shape[0])):
            for j in range(left, right):
                squared_distance = (y - i) ** 2 + (x - j) ** 2 + (z - height[i, j]) ** 2
                if squared_distance < min_squared_distance:
                    min_squared_distance, row, column = squared_distance, i, j
        neighbors[point, 0], neighbors[point, 1] = row, column
        neighbors[point, 2] = height[row, column]
        total += min_squared_distance
    return math.sqrt(total / len(points))


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _apply_best_rigid_transform(points: Float64Array, targets: Float64Array) -> None:
    """Transform `points` in place by the least-squares rigid motion (Kabsch algorithm)."""
    centroid, target_centroid, covariance = np.zeros(3), np.zeros(3), np.zeros((3, 3))
    for k in range(len(points)):
        for i in range(3):
            centroid[i] += points[k, i] / len(points)
            target_centroid[i] += targets[k, i] / len(points)
    for k in range(len(points)):
        for i in range(3):
            for j in range(3):
                covariance[i, j] += (points[k, i] - centroid[i]) * (
                    targets[k, j] - target_centroid[j]
                )
    u, _, vt = np.linalg.svd(covariance)
    if np.linalg.det(u) * np.linalg.det(vt) < 0:
        for j in range(3):
            vt[2, j] = -vt[2, j]
    rotation = u @ vt
    for k in range(len(points)):
        y, x, z = points[k, 0] - centroid[0], points[k, 1] - centroid[1], points[k, 2] - centroid[2]
        for j in range(3):
            points[k, j] = (
                y * rotation[0, j] + x * rotation[1, j] + z * rotation[2, j] + target_centroid[j]
            )
