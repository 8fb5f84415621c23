"""Multi-dictionary collaborative representation (MDCR; Zhang et al.).

With one dictionary it is collaborative representation based classification (CRC). With unit
samples as the rows of ``D``, equation 9 of the paper encodes a probe ``y`` as::

    x = (D D' + ridge I)^-1 D y = D (D' D + ridge I)^-1 y

The first (dual) form is used with fewer samples than features, and the second (primal) otherwise.
Class ``c`` has the residual ``|y|^2 - 2 x_c . (D y)_c + x_c' (D_c D_c') x_c`` (equation 10).
"""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from ridgelight_core.array_types import Float64Array, Int64Array
from ridgelight_core.errors import InputError
from ridgelight_core.parallel import run_in_parallel

DEFAULT_RIDGE = 0.01
_PROBE_BATCH_SIZE = 256


class MdcrClassifier:
    """MDCR on a fixed set of samples. `ridgelight.Mdcr` describes the parameters."""

    def __init__(
        self, features: ArrayLike, labels: Sequence[Any], ridge: float = DEFAULT_RIDGE
    ) -> None:
        if not 0 < ridge < math.inf:
            raise InputError(f"ridge must be positive and finite, not {ridge}")
        self._ridge = ridge
        samples = _convert_to_block_major(features)
        # `_samples` is a prefix of `_buffer`, so that appending need not copy every sample.
        self._buffer = self._samples = np.empty_like(samples[:, :0])
        self._labels: list[Hashable] = []
        self._inverse_norms = np.empty((len(samples), 0))
        # Every pair of samples of one class, and their inner product in each block.
        self._pairs = np.empty((2, 0), np.int64)
        self._pair_products = np.empty((len(samples), 0))
        self._append_samples(samples, labels)
        self._compute_inverses()

    def __len__(self) -> int:
        return len(self._labels)

    def compute_residuals(self, probes: ArrayLike) -> Float64Array:
        """Return the (probe_count, block_count, class_count) squared residuals of equation 10."""
        features = self._validate_features(probes)
        y = features * _compute_inverse_norms(features)[..., None]
        block_count, probe_count = y.shape[:2]
        residuals = np.empty((block_count, probe_count, len(self.classes)))

        def solve_blocks(start: int, stop: int) -> None:
            for block in range(start, stop):
                x, projections = self._encode_probes(block, y[block])
                residuals[block] = (y[block] ** 2).sum(axis=1, keepdims=True)
                _add_class_terms(
                    x,
                    projections,
                    self._class_indices,
                    self._pairs,
                    self._pair_products[block],
                    residuals[block],
                )

        # BLAS has its own threads, so the blocks then form one chunk.
        min_chunk_size = block_count if self._uses_blas(probe_count) else 1
        run_in_parallel(solve_blocks, block_count, min_chunk_size=min_chunk_size)
        return residuals.transpose(1, 0, 2)

    def compute_scores(self, probes: ArrayLike) -> Float64Array:
        """Return (probe_count, class_count) distances: the fraction of votes for other classes.

        The paper does not specify ties. The mean residual breaks them, scaled to under one vote.
        """
        probes = np.asarray(probes)
        scores = np.empty((len(probes), len(self.classes)))
        for start in range(0, len(probes), _PROBE_BATCH_SIZE):
            batch = slice(start, start + _PROBE_BATCH_SIZE)
            residuals = self.compute_residuals(probes[batch])
            opposing_votes = (residuals > residuals.min(axis=2, keepdims=True)).sum(axis=1)
            mean_residuals = residuals.mean(axis=1)
            scores[batch] = opposing_votes + mean_residuals / (1 + mean_residuals)
        return scores / (len(self._samples) + 1)

    def predict(self, probes: ArrayLike) -> list[Any]:
        """Return the label with the most block votes for each of `probes`."""
        return [self.classes[index] for index in self.compute_scores(probes).argmin(axis=1)]

    @property
    def _is_primal(self) -> bool:
        return len(self) > self._samples.shape[2]

    def _uses_blas(self, probe_count: int) -> bool:
        return True

    def _validate_features(self, features: ArrayLike) -> NDArray[Any]:
        samples = _convert_to_block_major(features)
        if samples.shape[::2] != self._samples.shape[::2]:
            raise InputError(
                f"MDCR expects (block_count, feature_count) = {self._samples.shape[::2]}, "
                f"not {samples.shape[::2]}"
            )
        return samples

    def _get_unit_samples(self, block: int, indices: Any = slice(None)) -> Float64Array:
        return self._samples[block, indices] * self._inverse_norms[block, indices, None]

    def _set_labels(self, labels: list[Hashable]) -> None:
        index_by_label = {label: index for index, label in enumerate(dict.fromkeys(labels))}
        self._labels, self.classes = labels, list(index_by_label)
        self._class_indices = np.array([index_by_label[label] for label in labels], np.int64)

    def _append_samples(self, samples: NDArray[Any], labels: Sequence[Any]) -> None:
        if not 0 < samples.shape[1] == len(labels):
            raise InputError(
                f"MDCR needs one label for each of one or more samples, not {len(labels)} labels "
                f"for {samples.shape[1]} samples"
            )
        old_count, new_count = len(self), len(self) + len(labels)
        dtype = np.result_type(self._buffer, samples)
        if new_count > self._buffer.shape[1] or dtype != self._buffer.dtype:
            self._buffer = np.empty((len(samples), new_count * 5 // 4, samples.shape[2]), dtype)
            self._buffer[:, :old_count] = self._samples
        self._buffer[:, old_count:new_count] = samples
        self._samples = self._buffer[:, :new_count]
        self._inverse_norms = np.hstack([self._inverse_norms, _compute_inverse_norms(samples)])
        self._set_labels([*self._labels, *labels])
        pairs, products = [self._pairs], [self._pair_products]
        for class_index in np.unique(self._class_indices[old_count:]):
            members = np.flatnonzero(self._class_indices == class_index)
            unit_samples = self._samples[:, members] * self._inverse_norms[:, members, None]
            is_new_pair = np.tri(len(members), dtype=bool) & (members >= old_count)[:, None]
            rows, columns = np.nonzero(is_new_pair)
            pairs.append(members[np.stack([rows, columns])])
            gram = unit_samples @ unit_samples.mT
            products.append(gram[:, rows, columns] * np.where(rows == columns, 1, 2))
        self._pairs = np.ascontiguousarray(np.concatenate(pairs, axis=1))
        self._pair_products = np.ascontiguousarray(np.concatenate(products, axis=1))

    def _compute_inverses(self) -> None:
        size = min(self._samples.shape[1:])
        self._inverses = np.empty((len(self._samples), size, size))
        for block in range(len(self._samples)):
            dictionary = self._get_unit_samples(block)
            gram = dictionary.T @ dictionary if self._is_primal else dictionary @ dictionary.T
            self._inverses[block] = np.linalg.inv(gram + self._ridge * np.eye(size))

    def _encode_probes(self, block: int, y: Float64Array) -> tuple[Float64Array, Float64Array]:
        """Return ``x`` and ``D y``, each of shape (probe_count, sample_count)."""
        dictionary, inverse = self._get_unit_samples(block), self._inverses[block]
        projections = y @ dictionary.T
        x = (y @ inverse) @ dictionary.T if self._is_primal else projections @ inverse
        return x, projections


def _convert_to_block_major(features: ArrayLike) -> NDArray[Any]:
    """Return (block_count, sample_count, feature_count) values, as float64 unless uint8."""
    values = np.asarray(features)
    if values.ndim not in (2, 3) or (values.dtype != np.uint8 and not np.isfinite(values).all()):
        raise InputError("MDCR needs finite features of shape (samples, blocks, features)")
    values = values[None] if values.ndim == 2 else values.transpose(1, 0, 2)
    return np.ascontiguousarray(values, np.uint8 if values.dtype == np.uint8 else np.float64)


def _compute_inverse_norms(samples: NDArray[Any]) -> Float64Array:
    squared_norms = np.einsum("bsf,bsf->bs", samples, samples, dtype=np.float64)
    return 1 / np.sqrt(np.where(squared_norms > 0, squared_norms, np.inf))


@njit(cache=True, nogil=True)
def _add_class_terms(
    x: Float64Array,
    projections: Float64Array,
    class_indices: Int64Array,
    pairs: Int64Array,
    pair_products: Float64Array,
    out: Float64Array,
) -> None:
    """Add the linear and quadratic terms of equation 10 to `out`."""
    for probe in range(len(x)):
        for sample in range(len(class_indices)):
            out[probe, class_indices[sample]] -= 2 * x[probe, sample] * projections[probe, sample]
        for pair in range(len(pair_products)):
            i, j = pairs[0, pair], pairs[1, pair]
            out[probe, class_indices[i]] += x[probe, i] * x[probe, j] * pair_products[pair]
