"""The sparse coding baselines SRC and LC-KSVD, on scikit-learn's solvers.

Samples are rows, and labels number the classes from 0.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt
from sklearn.decomposition import sparse_encode
from sklearn.linear_model import orthogonal_mp_gram

from ridgelight_core.array_types import Float64Array


@dataclass(frozen=True)
class SrcParameters:
    """Parameters of SRC and its features. All are empirical, on simulated ears.

    Attributes
    ----------
    neighborhood_size : int
        Side of the window of the local PCA, in pixels.
    feature_spacing : int
        Distance between windows, in pixels.
    l1_weight : float
        Weight of the L1 penalty.
    """

    neighborhood_size: Annotated[int, Field(ge=3, le=31)] = 9
    feature_spacing: PositiveInt = 3
    l1_weight: PositiveFloat = 0.01


@dataclass(frozen=True)
class LcKsvdParameters:
    """Parameters of LC-KSVD.

    The weights and `atoms_per_class` are from cross-validation within a gallery of UND-J2 ears.

    Attributes
    ----------
    sparsity : int
        Maximum number of atoms in a code, as in Jiang's released code.
    label_weight, class_weight : float
        Weights of the label consistency and classification terms, relative to samples of unit
        length. With those of Jiang's code, 4 and 2, the labels hold 99% of a stacked sample's
        energy, and K-SVD no longer fits the features.
    atoms_per_class : int
        Maximum number of dictionary atoms per class.
    iteration_count : int
        Number of K-SVD iterations. Empirical, on simulated ears.
    """

    sparsity: PositiveInt = 30
    label_weight: PositiveFloat = 0.2
    class_weight: PositiveFloat = 0.2
    atoms_per_class: PositiveInt = 10
    iteration_count: PositiveInt = 5


SRC_PARAMETERS = SrcParameters()
LC_KSVD_PARAMETERS = LcKsvdParameters()


def compute_local_pca_features(
    height: NDArray[Any], parameters: SrcParameters = SRC_PARAMETERS
) -> Float64Array:
    """Return the centered standard deviations along the least principal axis of each window."""
    size, spacing = parameters.neighborhood_size, parameters.feature_spacing
    points = np.dstack([*np.indices(height.shape), height - height.mean()]).astype(float)
    window, radius = (size, size), size // 2
    grid = np.s_[radius:-radius:spacing, radius:-radius:spacing]
    mean = cv2.blur(points, window)[grid]
    moments = np.stack([cv2.blur(points * points[..., [i]], window)[grid] for i in range(3)], 2)
    min_eigenvalues = np.linalg.eigvalsh(moments - mean[..., None] * mean[..., None, :])[..., 0]
    deviations = np.sqrt(np.maximum(min_eigenvalues, 0)).ravel()
    return deviations - deviations.mean()


class SrcClassifier:
    """Sparse representation based classification (SRC; Wright et al., 2009), with the lasso."""

    def __init__(
        self,
        features: Sequence[NDArray[Any]],
        labels: NDArray[Any],
        parameters: SrcParameters = SRC_PARAMETERS,
    ) -> None:
        self._l1_weight = parameters.l1_weight
        self._atoms = _normalize_rows(features)
        self._gram = self._atoms @ self._atoms.T
        self._class_members = _group_by_class(labels)

    def compute_scores(self, probes: Sequence[NDArray[Any]]) -> Float64Array:
        """Return the (probe_count, class_count) squared residuals of each class's coefficients."""
        y = _normalize_rows(probes)
        projections = y @ self._atoms.T
        # Nearly collinear atoms cause convergence warnings.
        with warnings.catch_warnings(action="ignore"):
            codes = sparse_encode(
                y,
                self._atoms,
                gram=self._gram,
                cov=projections.T,
                algorithm="lasso_cd",
                alpha=self._l1_weight,
            )
        explained_energy = []
        for members in self._class_members:
            x, gram = codes[:, members], self._gram[np.ix_(members, members)]
            explained_energy.append((x * (2 * projections[:, members] - x @ gram)).sum(axis=1))
        return 1 - np.stack(explained_energy, axis=1)


class LcKsvdClassifier:
    """Label-consistent K-SVD (LC-KSVD2; Jiang, Lin and Davis, 2013).

    The dictionary and a linear classifier are learned jointly: K-SVD runs on the samples stacked
    with their discriminative codes ``Q`` and their one-hot labels ``H``.
    """

    def __init__(
        self,
        features: Sequence[NDArray[Any]],
        labels: NDArray[Any],
        parameters: LcKsvdParameters = LC_KSVD_PARAMETERS,
    ) -> None:
        self._parameters = parameters
        y = _normalize_rows(features)
        class_count, feature_count = labels.max() + 1, y.shape[1]
        clusters = [
            cluster
            for members in _group_by_class(labels)
            for cluster in np.array_split(members, min(len(members), parameters.atoms_per_class))
        ]
        atoms = _normalize_rows([y[cluster].mean(axis=0) for cluster in clusters])
        q = labels[:, None] == labels[[cluster[0] for cluster in clusters]]
        h = labels[:, None] == np.arange(class_count)
        targets = np.hstack([parameters.label_weight * q, parameters.class_weight * h])
        codes = _encode_omp(y, atoms, parameters.sparsity)
        ridge_weights = np.linalg.solve(codes.T @ codes + np.eye(len(atoms)), codes.T @ targets)
        stacked_atoms = fit_ksvd(
            np.hstack([y, targets]),
            _normalize_rows(np.hstack([atoms, ridge_weights])),
            iteration_count=parameters.iteration_count,
            sparsity=parameters.sparsity,
        )
        stacked_atoms /= np.linalg.norm(stacked_atoms[:, :feature_count], axis=1, keepdims=True)
        self._atoms = stacked_atoms[:, :feature_count]
        self._classifier = stacked_atoms[:, -class_count:]

    def compute_scores(self, probes: Sequence[NDArray[Any]]) -> Float64Array:
        """Return (probe_count, class_count) distances: 1 minus the classifier's output."""
        codes = _encode_omp(_normalize_rows(probes), self._atoms, self._parameters.sparsity)
        return 1 - codes @ self._classifier / self._parameters.class_weight


def fit_ksvd(
    samples: Float64Array, initial_atoms: Float64Array, *, iteration_count: int, sparsity: int
) -> Float64Array:
    """Return unit atoms learned by approximate K-SVD, with one power iteration for each SVD."""
    atoms = initial_atoms.copy()
    for _ in range(iteration_count):
        codes = _encode_omp(samples, atoms, sparsity)
        residuals = samples - codes @ atoms
        for atom, coefficients in zip(atoms, codes.T, strict=True):
            if not (support := np.flatnonzero(coefficients)).size:
                continue
            errors = residuals[support] + np.outer(coefficients[support], atom)
            atom[:] = _normalize_rows([coefficients[support] @ errors])[0]
            residuals[support] = errors - np.outer(errors @ atom, atom)
    return atoms


def _encode_omp(samples: Float64Array, atoms: Float64Array, sparsity: int) -> Float64Array:
    """Return (sample_count, atom_count) codes by orthogonal matching pursuit."""
    # With dense codes, K-SVD would mix the atoms of different classes.
    nonzero_count = min(sparsity, max(1, len(atoms) // 2))
    # scikit-learn warns when fewer atoms fit a sample exactly.
    with warnings.catch_warnings(action="ignore"):
        codes = orthogonal_mp_gram(
            atoms @ atoms.T, atoms @ samples.T, n_nonzero_coefs=nonzero_count
        )
    return codes.reshape(len(atoms), len(samples)).T


def _group_by_class(labels: NDArray[Any]) -> list[NDArray[np.intp]]:
    return [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]


def _normalize_rows(rows: Any) -> Float64Array:
    rows = np.asarray(rows, float).reshape(len(rows), -1)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
