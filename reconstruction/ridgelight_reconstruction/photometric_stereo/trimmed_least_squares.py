"""Per-pixel linear least squares with iterative outlier rejection.

The kernels process tiles of pixels and keep every accumulator in one flat scratch array at a
constant offset, so that the compiler can exclude aliasing and vectorize the loops. Tuned values are
module constants because Numba compiles them into the kernels.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array

TILE_SIZE = 128
# Offsets in the scratch array: normal matrix, right-hand side, solution, trimming state.
(
    _XX,
    _XY,
    _XZ,
    _YY,
    _YZ,
    _ZZ,
    _BX,
    _BY,
    _BZ,
    _X,
    _Y,
    _Z,
    _MAX_SCORE,
    _MAX_INDEX,
    _INLIER_COUNT,
    _SCRATCH_SIZE,
) = range(0, 16 * TILE_SIZE, TILE_SIZE)
SHADOW_RATIO = 0.3
"""A sample below this fraction of its pixel's median is in shadow (empirical)."""
OUTLIER_WEIGHT = 1e-4
"""Weight of an excluded sample; nonzero so that every pixel has a solution."""
MIN_LEVERAGE_COMPLEMENT = 0.02
"""Lower bound of ``1 - leverage``, by which squared residuals are divided."""
_ZERO, _ONE, _OUTLIER_WEIGHT, _HALF_SHADOW_RATIO, _MIN_LEVERAGE_COMPLEMENT, _TINY, _RIDGE = (
    np.float32(v)
    for v in (0, 1, OUTLIER_WEIGHT, SHADOW_RATIO / 2, MIN_LEVERAGE_COMPLEMENT, 1e-30, 1e-6)
)


NO_PRIOR = np.zeros((4, 0), np.float32)


def compute_min_inlier_count(light_count: int) -> int:
    """Return the sample count below which residuals no longer identify the outlier."""
    return max(5, round(0.6 * light_count))


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def find_usable_samples(
    values: Float32Array, power: Float32Array, clipped: NDArray[np.bool_]
) -> Float32Array:
    """Return 0 where a sample is clipped or in shadow, else 1. All arrays are (N, P)."""
    light_count, pixel_count = values.shape
    usable = np.empty((light_count, pixel_count), np.float32)
    normalized = np.empty((light_count, TILE_SIZE), np.float32)
    scratch = np.empty(3 * TILE_SIZE, np.float32)
    rank, lower, upper = 0, TILE_SIZE, 2 * TILE_SIZE
    lower_rank, upper_rank = np.float32((light_count - 1) // 2), np.float32(light_count // 2)
    for start in range(0, pixel_count, TILE_SIZE):
        size = min(TILE_SIZE, pixel_count - start)
        for p in range(TILE_SIZE):
            scratch[lower + p], scratch[upper + p] = 1e30, -1e30
        for i in range(light_count):
            observed, irradiance = values[i, start:], power[i, start:]
            for p in range(size):
                value = observed[p] / irradiance[p]
                normalized[i, p] = value
                scratch[lower + p] = min(scratch[lower + p], value)
                scratch[upper + p] = max(scratch[upper + p], value)
        # The median is at most the maximum, so most tiles cannot have a shadow.
        needs_median = np.int32(0)
        for p in range(size):
            is_dark = scratch[lower + p] < 2 * _HALF_SHADOW_RATIO * scratch[upper + p]
            needs_median = np.int32(needs_median | is_dark)
        for p in range(TILE_SIZE):
            scratch[lower + p] = scratch[upper + p] = -1e30
        # The k-th order statistic is the largest value that has at most k smaller values.
        for i in range(light_count if needs_median else 0):
            for p in range(TILE_SIZE):
                scratch[rank + p] = 0
            for j in range(light_count):
                for p in range(size):
                    scratch[rank + p] += _ONE if normalized[j, p] < normalized[i, p] else _ZERO
            for p in range(size):
                smaller_count = scratch[rank + p]
                value = normalized[i, p]
                low = scratch[lower + p]
                high = scratch[upper + p]
                scratch[lower + p] = max(low, value) if smaller_count <= lower_rank else low
                scratch[upper + p] = max(high, value) if smaller_count <= upper_rank else high
        for i in range(light_count):
            out, is_clipped = usable[i, start:], clipped[i, start:]
            for p in range(size):
                is_shadow = normalized[i, p] < _HALF_SHADOW_RATIO * (
                    scratch[lower + p] + scratch[upper + p]
                )
                out[p] = _ZERO if is_shadow | is_clipped[p] else _ONE
    return usable


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def solve_trimmed_least_squares(
    jacobian: Float32Array,
    targets: Float32Array,
    usable: Float32Array,
    tolerance: Float32Array,
    min_inlier_count: int,
    positive_residual_weight: np.float32,
    prior: Float32Array,
) -> tuple[Float32Array, Float32Array, Float32Array]:
    """Solve ``jacobian . x = targets`` per pixel, with backward elimination of outliers.

    Each iteration drops the sample with the largest leverage-adjusted residual, ``residual / sqrt(1
    - leverage)``, so that an outlier cannot mask itself by attracting the fit.

    Parameters
    ----------
    jacobian : (3, N, P) ndarray
        Design matrices, with entries of order 1.
    targets : (N, P) ndarray
        Right-hand sides.
    usable : (N, P) ndarray
        1 for the initial inliers, else 0.
    tolerance : (P,) ndarray
        Largest adjusted residual of an inlier.
    min_inlier_count : int
        No sample is dropped once only this many remain.
    positive_residual_weight : float32
        Factor on positive residuals when samples are ranked.
    prior : (4, P) ndarray
        Mean (three rows) and weight of a Tikhonov prior on x, or `NO_PRIOR`.

    Returns
    -------
    solution : (3, P) ndarray
        The estimates of x.
    inliers : (N, P) ndarray
        1 for the samples that remain, else 0.
    residual : (N, P) ndarray
        Residuals of all samples.
    """
    light_count, pixel_count = targets.shape
    solution = np.empty((3, pixel_count), np.float32)
    inliers, residual = usable.copy(), np.empty_like(targets)
    scratch, min_count = np.empty(_SCRATCH_SIZE, np.float32), np.float32(min_inlier_count)
    for start in range(0, pixel_count, TILE_SIZE):
        size = min(TILE_SIZE, pixel_count - start)
        tolerances = tolerance[start:]
        while True:
            for p in range(_SCRATCH_SIZE):
                scratch[p] = 0
            if prior.shape[1]:
                xs = prior[0, start:]
                ys = prior[1, start:]
                zs = prior[2, start:]
                prior_weight = prior[3, start:]
                for p in range(size):
                    scratch[_XX + p] = scratch[_YY + p] = scratch[_ZZ + p] = prior_weight[p]
                    scratch[_BX + p] = prior_weight[p] * xs[p]
                    scratch[_BY + p] = prior_weight[p] * ys[p]
                    scratch[_BZ + p] = prior_weight[p] * zs[p]
            for i in range(light_count):
                xs, ys, zs = jacobian[0, i, start:], jacobian[1, i, start:], jacobian[2, i, start:]
                observed, is_inlier = targets[i, start:], inliers[i, start:]
                for p in range(size):
                    x, y, z, weight = xs[p], ys[p], zs[p], max(is_inlier[p], _OUTLIER_WEIGHT)
                    scratch[_XX + p] += weight * x * x
                    scratch[_XY + p] += weight * x * y
                    scratch[_XZ + p] += weight * x * z
                    scratch[_YY + p] += weight * y * y
                    scratch[_YZ + p] += weight * y * z
                    scratch[_ZZ + p] += weight * z * z
                    scratch[_BX + p] += weight * x * observed[p]
                    scratch[_BY + p] += weight * y * observed[p]
                    scratch[_BZ + p] += weight * z * observed[p]
                    scratch[_INLIER_COUNT + p] += is_inlier[p]
            _solve_tile(scratch)
            can_trim = np.int32(0)
            for p in range(size):
                can_trim = np.int32(can_trim | (scratch[_INLIER_COUNT + p] > min_count))
            for i in range(light_count):
                xs, ys, zs = jacobian[0, i, start:], jacobian[1, i, start:], jacobian[2, i, start:]
                observed = targets[i, start:]
                is_inlier = inliers[i, start:]
                errors = residual[i, start:]
                for p in range(size):
                    errors[p] = (
                        observed[p]
                        - xs[p] * scratch[_X + p]
                        - ys[p] * scratch[_Y + p]
                        - zs[p] * scratch[_Z + p]
                    )
                for p in range(size if can_trim else 0):
                    x = xs[p]
                    y = ys[p] - scratch[_XY + p] * x
                    z = zs[p] - scratch[_XZ + p] * x - scratch[_YZ + p] * y
                    leverage = (
                        x * x * scratch[_XX + p]
                        + y * y * scratch[_YY + p]
                        + z * z * scratch[_ZZ + p]
                    )
                    score = max(positive_residual_weight * errors[p], -errors[p]) * is_inlier[p]
                    score *= score / max(_ONE - leverage, _MIN_LEVERAGE_COMPLEMENT)
                    max_score, max_index = scratch[_MAX_SCORE + p], scratch[_MAX_INDEX + p]
                    scratch[_MAX_INDEX + p] = np.float32(i) if score > max_score else max_index
                    scratch[_MAX_SCORE + p] = max(score, max_score)
            any_dropped = np.int32(0)
            for p in range(size):
                drop = (scratch[_MAX_SCORE + p] > tolerances[p] * tolerances[p]) & (
                    scratch[_INLIER_COUNT + p] > min_count
                )
                max_index = scratch[_MAX_INDEX + p]
                scratch[_MAX_INDEX + p] = max_index if drop else -_ONE
                any_dropped = np.int32(any_dropped | drop)
            if not any_dropped:
                break
            for i in range(light_count):
                is_inlier = inliers[i, start:]
                for p in range(size):
                    is_inlier[p] *= _ZERO if scratch[_MAX_INDEX + p] == np.float32(i) else _ONE
        for axis in range(3):
            out, component = solution[axis, start:], scratch[_X + axis * TILE_SIZE :]
            for p in range(size):
                out[p] = component[p]
    return solution, inliers, residual


@njit(cache=True, nogil=True, fastmath={"contract", "nnan"}, error_model="numpy", forceinline=True)
def _solve_tile(scratch: Float32Array) -> None:
    """Solve the normal equations by LDL' with bounded pivots; store L and 1 / D in place."""
    for p in range(TILE_SIZE):
        min_pivot = _RIDGE * (scratch[_XX + p] + scratch[_YY + p] + scratch[_ZZ + p]) + _TINY
        xy, xz, bx = scratch[_XY + p], scratch[_XZ + p], scratch[_BX + p]
        inverse_pivot_x = _ONE / max(scratch[_XX + p], min_pivot)
        yz = scratch[_YZ + p] - xy * inverse_pivot_x * xz
        by = scratch[_BY + p] - xy * inverse_pivot_x * bx
        inverse_pivot_y = _ONE / max(scratch[_YY + p] - xy * inverse_pivot_x * xy, min_pivot)
        zz = max(
            scratch[_ZZ + p] - xz * inverse_pivot_x * xz - yz * inverse_pivot_y * yz, min_pivot
        )
        z = (scratch[_BZ + p] - xz * inverse_pivot_x * bx - yz * inverse_pivot_y * by) / zz
        y = (by - yz * z) * inverse_pivot_y
        scratch[_X + p] = (bx - xy * y - xz * z) * inverse_pivot_x
        scratch[_Y + p] = y
        scratch[_Z + p] = z
        scratch[_XX + p] = inverse_pivot_x
        scratch[_YY + p] = inverse_pivot_y
        scratch[_ZZ + p] = _ONE / zz
        scratch[_XY + p] = xy * inverse_pivot_x
        scratch[_XZ + p] = xz * inverse_pivot_x
        scratch[_YZ + p] = yz * inverse_pivot_y
