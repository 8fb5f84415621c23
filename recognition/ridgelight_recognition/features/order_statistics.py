"""Selection of a quantile inside a kernel, where Numba's ``np.partition`` would be slow."""

import numpy as np
from numba import njit

from ridgelight_core.array_types import Float32Array, Int32Array

EXCLUDED = np.float32(-1)
"""Marks a value that `select_quantile` ignores."""


@njit(cache=True, nogil=True, fastmath=False)
def select_quantile(values: Float32Array, fraction: float) -> np.float32:
    """Return ``sorted(v)[int(fraction * len(v))]`` of the non-negative `values`, or 0 if none.

    Non-negative floats are ordered like their bit patterns, which are searched by bisection.
    """
    patterns, quantile = values.ravel().view(np.int32), np.zeros(1, np.int32)
    count = _count_from(patterns, np.int32(0))
    min_upper_count = max(count - int(fraction * count), 1)
    for bit in range(30, -1, -1):
        candidate = np.int32(quantile[0] | 1 << bit)
        if _count_from(patterns, candidate) >= min_upper_count:
            quantile[0] = candidate
    return np.float32(quantile.view(np.float32)[0])


@njit(cache=True, nogil=True, inline="always")
def _count_from(values: Int32Array, minimum: np.int32) -> int:
    count = np.int32(0)
    for i in range(len(values)):
        count = np.int32(count + (values[i] >= minimum))
    return int(count)
