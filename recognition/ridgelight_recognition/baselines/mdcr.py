"""MDCR for whole galleries: incremental updates, and a kernel for single probes."""

from collections.abc import Collection, Sequence
from typing import Any, override

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from ridgelight_core.array_types import Float32Array, Float64Array
from ridgelight_core.errors import InputError
from ridgelight_recognition.comparison.mdcr import MdcrClassifier

# From this many probes, matrix products are faster than one pass over the samples per probe.
_MIN_BLAS_PROBE_COUNT = 8
# Rows of an inverse that are updated together, so that their product stays in the CPU cache.
_UPDATE_ROW_COUNT = 32


class Mdcr(MdcrClassifier):
    """Multi-dictionary collaborative representation (MDCR; Zhang et al., equations 9 and 10).

    Each block is one dictionary, and votes for the class with the smallest ridge regression
    residual. This is a closed-set classifier: it has no reject option, so it cannot decide access.

    Parameters
    ----------
    features : (sample_count, block_count, feature_count) array_like
        Features as from `block_features`. Each vector is normalized to unit length. Without the
        block axis there is one dictionary, which is CRC.
    labels : sequence of hashable
        Class of each sample.
    ridge : float
        Weight of the L2 penalty.

    Attributes
    ----------
    classes : list
        The distinct labels in order of first occurrence, which is the column order of all results.

    Raises
    ------
    InputError
        If `features` is not finite, does not match `labels`, or `ridge` is not positive.
    """

    def add(self, features: ArrayLike, labels: Sequence[Any]) -> None:
        """Add samples of new or existing classes, by a low-rank update where that is cheaper."""
        old_count, was_primal = len(self), self._is_primal
        self._append_samples(self._validate_features(features), labels)
        if was_primal and len(labels) < self._samples.shape[2]:
            self._update_inverses(np.arange(old_count, len(self)), sign=1)
        else:
            self._compute_inverses()

    def remove(self, labels: Collection[Any]) -> None:
        """Remove all samples of the classes `labels`. At least one class must remain."""
        if unknown_labels := set(labels) - set(self.classes):
            raise InputError(f"cannot remove the unknown class {unknown_labels.pop()!r}")
        is_retained = ~np.isin(self._class_indices, [self.classes.index(each) for each in labels])
        retained, removed = np.flatnonzero(is_retained), np.flatnonzero(~is_retained)
        if not len(retained):
            raise InputError("cannot remove every class: MDCR needs at least one sample")
        can_update = len(removed) < self._samples.shape[2] < len(retained)
        if can_update:
            self._update_inverses(removed, sign=-1)
        is_pair_retained = is_retained[self._pairs[0]]
        self._pairs = (np.cumsum(is_retained) - 1)[self._pairs.compress(is_pair_retained, axis=1)]
        self._pair_products = self._pair_products.compress(is_pair_retained, axis=1)
        _compact_samples(self._buffer, retained)
        self._samples = self._buffer[:, : len(retained)]
        self._inverse_norms = self._inverse_norms.compress(is_retained, axis=1)
        self._set_labels([self._labels[index] for index in retained.tolist()])
        if not can_update:
            self._compute_inverses()

    @override
    def _uses_blas(self, probe_count: int) -> bool:
        is_streamable = self._is_primal and self._samples.dtype == np.uint8
        return not is_streamable or probe_count >= _MIN_BLAS_PROBE_COUNT

    @override
    def _compute_inverses(self) -> None:
        super()._compute_inverses()
        if self._is_primal:
            # A single probe is memory-bound, so it reads one triangle of the inverse, in float32.
            block_count, size = self._inverses.shape[:2]
            self._packed_inverses = np.empty((block_count, size * (size + 1) // 2), np.float32)
            for inverse, packed in zip(self._inverses, self._packed_inverses, strict=True):
                _pack_lower_triangle(inverse, packed)

    @override
    def _encode_probes(self, block: int, y: Float64Array) -> tuple[Float64Array, Float64Array]:
        if self._uses_blas(len(y)):
            return super()._encode_probes(block, y)
        x, projections = np.empty((2, len(y), len(self)))
        packed_inverse, samples = self._packed_inverses[block], self._samples[block]
        for index, probe in enumerate(y.astype(np.float32)):
            _encode_probe(packed_inverse, samples, probe, x[index], projections[index])
        return x * self._inverse_norms[block], projections * self._inverse_norms[block]

    def _update_inverses(self, indices: NDArray[Any], sign: int) -> None:
        """Add or subtract the outer products of the samples `indices` (Woodbury identity)."""
        for block, inverse in enumerate(self._inverses):
            unit_samples = self._get_unit_samples(block, indices)
            transformed = unit_samples @ inverse
            capacitance = transformed @ unit_samples.T + sign * np.eye(len(unit_samples))
            gain = np.linalg.inv(capacitance) @ transformed
            for start in range(0, len(inverse), _UPDATE_ROW_COUNT):
                rows = slice(start, start + _UPDATE_ROW_COUNT)
                inverse[rows] -= gain[:, rows].T @ transformed
            _pack_lower_triangle(inverse, self._packed_inverses[block])


@njit(cache=True, nogil=True)
def _compact_samples(samples: NDArray[Any], retained_indices: NDArray[np.intp]) -> None:
    """Move the samples `retained_indices` to the start of each block."""
    for block in samples:
        for target_index, source_index in enumerate(retained_indices):
            if target_index != source_index:
                target, source = block[target_index], block[source_index]
                for feature in range(len(target)):
                    target[feature] = source[feature]


@njit(cache=True, nogil=True)
def _pack_lower_triangle(matrix: Float64Array, packed: Float32Array) -> None:
    for row in range(len(matrix)):
        packed_row = packed[row * (row + 1) // 2 :]
        for column in range(row + 1):
            packed_row[column] = matrix[row, column]


@njit(cache=True, nogil=True, fastmath=True)
def _encode_probe(
    packed_inverse: Float32Array,
    samples: NDArray[Any],
    y: Float32Array,
    x: Float64Array,
    projections: Float64Array,
) -> None:
    """Compute ``z = inverse y``, then ``x = samples z`` and ``projections = samples y``."""
    z = np.zeros(len(y), np.float32)
    for row in range(len(y)):
        packed_row, total, weight = packed_inverse[row * (row + 1) // 2 :], np.float32(0), y[row]
        for column in range(row):
            total += packed_row[column] * y[column]
            z[column] += packed_row[column] * weight
        z[row] += total + packed_row[row] * weight
    # Unrolled over four samples, which share each load of z and y and are prefetched in parallel.
    stride, last = (len(samples) + 3) // 4, len(samples) - 1
    for a in range(stride):
        b, c, d = min(a + stride, last), min(a + 2 * stride, last), min(a + 3 * stride, last)
        az = bz = cz = dz = ay = by = cy = dy = np.float32(0)
        for i in range(len(y)):
            ai, bi = np.float32(samples[a, i]), np.float32(samples[b, i])
            ci, di = np.float32(samples[c, i]), np.float32(samples[d, i])
            az, bz, cz, dz = az + ai * z[i], bz + bi * z[i], cz + ci * z[i], dz + di * z[i]
            ay, by, cy, dy = ay + ai * y[i], by + bi * y[i], cy + ci * y[i], dy + di * y[i]
        x[a], x[b], x[c], x[d] = az, bz, cz, dz
        projections[a], projections[b], projections[c], projections[d] = ay, by, cy, dy
