"""Weighted Poisson solver: conjugate gradients with an aggregation multigrid preconditioner.

Grids are flat float32 arrays with a border of zero weight, so that the neighbors of a pixel are at
offsets of 1 and of the stride, and every loop vectorizes. ``x_weights[i]`` belongs to the edge from
``i`` to ``i + 1``, and ``y_weights[i]`` to the edge from ``i`` to ``i + stride``.
"""

from functools import lru_cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array

# Chebyshev relaxation factors of two Jacobi steps, for the upper three quarters of the spectrum.
_FIRST_RELAXATION, _SECOND_RELAXATION = np.float32(0.56), np.float32(1.39)
# Aggregating 2 x 2 cells doubles the operator. Slightly above 1/2 avoids overshoot in thin regions.
_COARSE_WEIGHT_SCALE = np.float32(0.55)
# Keeps rounding errors from moving pixels that are almost disconnected.
_MIN_DIAGONAL = np.float32(1e-6)
# Rows of a level's arrays.
_X_WEIGHTS, _Y_WEIGHTS, _INVERSE_DIAGONAL, _RESIDUAL, _CORRECTION, _SCRATCH, _ROW_COUNT = range(7)


def pad_grid(values: np.ndarray) -> Float32Array:
    """Return (H, W) `values` as float32 inside a border of zeros, with even dimensions."""
    height, width = values.shape
    grid = np.zeros((height + 2 + height % 2, width + 2 + width % 2), np.float32)
    grid[1 : height + 1, 1 : width + 1] = values
    return grid


class MultigridSolver:
    """Minimizer of ``sum(weight * (depth[j] - depth[i] - target) ** 2)`` over the edges (i, j)."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._offsets, self._strides = _compute_level_layout(shape)
        # The levels follow each other in every row, from the finest to the coarsest.
        self._levels = np.zeros((_ROW_COUNT, self._offsets[-1]), np.float32)
        self.weights = self._levels[:_INVERSE_DIAGONAL, : self._offsets[1]]
        """(2, H * W) horizontal and vertical edge weights, which the caller fills."""

    def solve_depth(
        self,
        depth: Float32Array,
        target_differences: Float32Array,
        max_iteration_count: int,
        tolerance: float,
    ) -> bool:
        """Update `depth` in place; return True once no pixel changes by more than `tolerance`."""
        return _run_conjugate_gradients(
            depth.reshape(-1),
            target_differences,
            self._levels,
            self._offsets,
            self._strides,
            max_iteration_count,
            np.float32(tolerance),
        )


@lru_cache
def _compute_level_layout(shape: tuple[int, ...]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the flat offset of each level and of the end, and each level's stride."""
    shapes = [shape]
    while max(shapes[-1]) > 4:
        shapes.append(tuple(side // 2 + 1 + (side // 2 + 1) % 2 for side in shapes[-1]))
    sizes = [height * width for height, width in shapes]
    return np.cumsum([0, *sizes]), np.array([width for _, width in shapes])


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _run_conjugate_gradients(
    depth: Float32Array,
    target_differences: Float32Array,
    levels: Float32Array,
    offsets: NDArray[np.int64],
    strides: NDArray[np.int64],
    max_iteration_count: int,
    tolerance: np.float32,
) -> bool:
    for index, stride in enumerate(strides):
        x_weights, y_weights, inverse_diagonal, _, _, _ = _get_level(levels, offsets, index)
        _invert_diagonal(inverse_diagonal, x_weights, y_weights, stride)
        if index + 1 < len(strides):
            coarse_x, coarse_y, _, _, _, _ = _get_level(levels, offsets, index + 1)
            _coarsen_weights(coarse_x, coarse_y, strides[index + 1], x_weights, y_weights, stride)
    x_weights, y_weights, _, residual, correction, scratch = _get_level(levels, offsets, 0)
    residual[:] = 0
    _add_edge_residuals(residual, depth, target_differences[0], x_weights, 1)
    _add_edge_residuals(residual, depth, target_differences[1], y_weights, strides[0])
    direction, previous_energy = np.zeros(len(depth), np.float32), 1.0
    for _ in range(max_iteration_count):
        _run_v_cycle(levels, offsets, strides)
        energy = _compute_dot_product(residual, correction)
        if energy < 1e-20:
            return True
        momentum, previous_energy = np.float32(energy / previous_energy), energy
        for i in range(len(direction)):
            direction[i] = momentum * direction[i] + correction[i]
        _apply_laplacian(scratch, direction, x_weights, y_weights, strides[0])
        curvature = _compute_dot_product(direction, scratch)
        if curvature <= 0 or not _update_solution(
            depth, residual, direction, scratch, np.float32(energy / curvature), tolerance
        ):
            return True
    return False


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _add_edge_residuals(
    residual: Float32Array,
    depth: Float32Array,
    targets: Float32Array,
    weights: Float32Array,
    stride: int,
) -> None:
    """Add the weighted error of each edge to its first pixel, and subtract it from its second."""
    next_depth = depth[stride:]
    for sign, out in ((np.float32(1), residual[:-stride]), (np.float32(-1), residual[stride:])):
        for i in range(len(out)):
            out[i] += sign * weights[i] * (next_depth[i] - depth[i] - targets[i])


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _run_v_cycle(
    levels: Float32Array, offsets: NDArray[np.int64], strides: NDArray[np.int64]
) -> None:
    """Compute the correction of the finest level from its residual."""
    for index, stride in enumerate(strides):
        level = _get_level(levels, offsets, index)
        x_weights, y_weights, inverse_diagonal, residual, correction, scratch = level
        for i in range(len(scratch)):
            scratch[i] = _FIRST_RELAXATION * residual[i] * inverse_diagonal[i]
        _relax_jacobi(correction, scratch, _SECOND_RELAXATION, level, stride)
        if index + 1 < len(strides):
            _apply_laplacian(scratch, correction, x_weights, y_weights, stride)
            coarse_residual = _get_level(levels, offsets, index + 1)[_RESIDUAL]
            _restrict_residual(coarse_residual, strides[index + 1], residual, scratch, stride)
    for index in range(len(strides) - 1, -1, -1):
        level, stride = _get_level(levels, offsets, index), strides[index]
        correction, scratch = level[_CORRECTION], level[_SCRATCH]
        if index + 1 < len(strides):
            coarse_correction = _get_level(levels, offsets, index + 1)[_CORRECTION]
            _prolong_correction(correction, stride, coarse_correction, strides[index + 1])
        _relax_jacobi(scratch, correction, _SECOND_RELAXATION, level, stride)
        _relax_jacobi(correction, scratch, _FIRST_RELAXATION, level, stride)


@njit(cache=True, nogil=True)
def _get_level(
    levels: Float32Array, offsets: NDArray[np.int64], index: int
) -> tuple[Float32Array, ...]:
    start, stop = offsets[index], offsets[index + 1]
    return (
        levels[_X_WEIGHTS, start:stop],
        levels[_Y_WEIGHTS, start:stop],
        levels[_INVERSE_DIAGONAL, start:stop],
        levels[_RESIDUAL, start:stop],
        levels[_CORRECTION, start:stop],
        levels[_SCRATCH, start:stop],
    )


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", forceinline=True)
def _invert_diagonal(
    inverse_diagonal: Float32Array, x_weights: Float32Array, y_weights: Float32Array, stride: int
) -> None:
    out = inverse_diagonal[stride:]
    left = x_weights[stride - 1 :]
    right = x_weights[stride:]
    below = y_weights[stride:]
    for i in range(out.size):
        total = left[i] + right[i] + y_weights[i] + below[i]
        out[i] = np.float32(total > 0) / (total + _MIN_DIAGONAL)


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _apply_laplacian(
    result: Float32Array,
    x: Float32Array,
    x_weights: Float32Array,
    y_weights: Float32Array,
    stride: int,
) -> None:
    """Apply the weighted Laplacian, using differences so that a large offset loses no precision."""
    out, center = result[stride:], x[stride:]
    west, east, south = x[stride - 1 :], x[stride + 1 :], x[2 * stride :]
    left, right, below = x_weights[stride - 1 :], x_weights[stride:], y_weights[stride:]
    for i in range(south.size):
        horizontal = left[i] * (center[i] - west[i]) + right[i] * (center[i] - east[i])
        out[i] = horizontal + y_weights[i] * (center[i] - x[i]) + below[i] * (center[i] - south[i])


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _relax_jacobi(
    result: Float32Array,
    x: Float32Array,
    factor: np.float32,
    level: tuple[Float32Array, ...],
    stride: int,
) -> None:
    x_weights, y_weights, inverse_diagonal, residual, _, _ = level
    _apply_laplacian(result, x, x_weights, y_weights, stride)
    for i in range(stride, x.size - stride):
        j = np.uint64(i)  # An unsigned index needs no wraparound check.
        result[j] = x[j] + factor * inverse_diagonal[j] * (residual[j] - result[j])


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _coarsen_weights(
    coarse_x: Float32Array,
    coarse_y: Float32Array,
    coarse_stride: int,
    fine_x: Float32Array,
    fine_y: Float32Array,
    fine_stride: int,
) -> None:
    for row in range(1, fine_x.size // fine_stride // 2):
        for column in range(1, fine_stride // 2):
            i, j = row * coarse_stride + column, 2 * (row * fine_stride + column)
            coarse_x[i] = _COARSE_WEIGHT_SCALE * (fine_x[j - fine_stride] + fine_x[j])
            coarse_y[i] = _COARSE_WEIGHT_SCALE * (fine_y[j - 1] + fine_y[j])


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _restrict_residual(
    coarse: Float32Array,
    coarse_stride: int,
    residual: Float32Array,
    laplacian: Float32Array,
    fine_stride: int,
) -> None:
    for row in range(1, residual.size // fine_stride // 2):
        start = (2 * row - 1) * fine_stride + 1
        out = coarse[row * coarse_stride + 1 :]
        a = residual[start:]
        b = residual[start + fine_stride :]
        c = laplacian[start:]
        d = laplacian[start + fine_stride :]
        for i in range(fine_stride // 2 - 1):
            j, k = 2 * i, 2 * i + 1
            out[i] = a[j] + a[k] + b[j] + b[k] - (c[j] + c[k] + d[j] + d[k])


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _prolong_correction(
    fine: Float32Array, fine_stride: int, coarse: Float32Array, coarse_stride: int
) -> None:
    for row in range(1, fine.size // fine_stride - 1):
        out, source = fine[row * fine_stride + 1 :], coarse[(row + 1) // 2 * coarse_stride + 1 :]
        for i in range(fine_stride // 2 - 1):
            out[2 * i] += source[i]
            out[2 * i + 1] += source[i]


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _compute_dot_product(a: Float32Array, b: Float32Array) -> float:
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _update_solution(
    x: Float32Array,
    residual: Float32Array,
    direction: Float32Array,
    laplacian: Float32Array,
    step_length: np.float32,
    tolerance: np.float32,
) -> int:
    """Take one step, and return the number of pixels that change by more than `tolerance`."""
    unconverged_count = 0
    for i in range(x.size):
        step = step_length * direction[i] * np.float32(laplacian[i] != 0)
        x[i] += step_length * direction[i]
        residual[i] -= step_length * laplacian[i]
        unconverged_count += abs(step) > tolerance
    return unconverged_count
