"""Estimation of `Thresholds` from the non-mated comparisons within a gallery."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array
from ridgelight_core.errors import InputError
from ridgelight_core.parallel import run_in_parallel
from ridgelight_recognition.comparison.selection import resolve_score_name, select_comparator
from ridgelight_recognition.decision.thresholds import ANCHOR_FALSE_MATCH_RATE, Thresholds
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.search.base_index import BaseIndex
from ridgelight_recognition.traits import get_trait


@dataclass(frozen=True)
class ThresholdFitParameters:
    """Parameters of the threshold fit. The values are design choices.

    Attributes
    ----------
    min_subject_count : int
        Minimum number of enrolled identities.
    min_subject_count_for_slope : int
        With fewer identities, ``per_decade`` cannot exceed the trait's default, if there is one.
    max_sample_count : int
        Maximum number of references that are compared with each other, at quadratic cost.
    log_floor, relative_log_floor : float
        Before the logarithm, scores are raised to `log_floor` or to `relative_log_floor` times
        their median, whichever is smaller.
    max_per_decade : float
        Upper bound on ``per_decade``, so that a lower FMR always lowers the threshold.
    resample_count : int
        Number of bootstrap resamples.
    confidence : float
        Level of the one-sided confidence bounds.
    """

    min_subject_count: int = 10
    min_subject_count_for_slope: int = 50
    max_sample_count: int = 300
    log_floor: float = 1e-3
    relative_log_floor: float = 0.1
    max_per_decade: float = 0.995
    resample_count: int = 200
    confidence: float = 0.95


_PARAMETERS = ThresholdFitParameters()


def fit_thresholds(
    index: BaseIndex, load_roi: Callable[[int], Roi], method: str = "default"
) -> Thresholds:
    """Fit thresholds to the comparisons between different enrolled identities.

    Parameters
    ----------
    index : Index
        The references and their comparator. At most 300 references are used.
    load_roi : callable
        Returns the ROI of a sample ID. It is called only from the calling thread.
    method : {"default", "snd", "mdcr"}
        Variant of the built-in comparator.

    Returns
    -------
    Thresholds
        The model to pass to `decide`.

    Raises
    ------
    InputError
        If fewer than 10 identities are enrolled.
    """
    comparator = select_comparator(index.comparator, method)
    identities = index.identities[: _PARAMETERS.max_sample_count]
    if len(identities) < _PARAMETERS.min_subject_count:
        raise InputError(
            f"fitting thresholds needs {_PARAMETERS.min_subject_count} people with their "
            f"{index.trait} enrolled, and the gallery has {len(identities)}"
        )
    # Round-robin order keeps every identity when the list is truncated.
    rounds = zip_longest(*(sorted(index.get_sample_ids(identity)) for identity in identities))
    labeled_ids = [pair for row in rounds for pair in enumerate(row) if pair[1] is not None]
    labels, sample_ids = np.array(labeled_ids[: _PARAMETERS.max_sample_count]).T
    rois = [load_roi(sample_id) for sample_id in sample_ids.tolist()]
    scores = np.full((len(rois), len(rois)), np.inf, np.float32)

    def compare_rows(start: int, stop: int) -> None:
        for row in range(start, stop):
            non_mated = labels != labels[row]
            scores[row, non_mated] = index.compare(
                rois[row], sample_ids[non_mated].tolist(), method
            )

    run_in_parallel(compare_rows, len(rois))
    anchor, per_decade = fit_score_tail(scores, labels, labels)
    default_tail = get_trait(index.trait).default_thresholds.get(
        resolve_score_name(comparator.name)
    )
    if default_tail and len(identities) < _PARAMETERS.min_subject_count_for_slope:
        per_decade = min(per_decade, default_tail.per_decade)
    comparison_count = int(np.isfinite(scores).sum())
    return Thresholds(
        trait=index.trait,
        method=comparator.name,
        anchor=min(anchor, comparator.max_score),
        per_decade=per_decade,
        origin=f"{comparison_count} comparisons among {len(identities)} people of this gallery",
        people=len(identities),
        comparisons=comparison_count,
        template_version=comparator.template_version,
    )


def fit_score_tail(
    scores: Float32Array, probe_labels: NDArray[np.intp], reference_labels: NDArray[np.intp]
) -> tuple[float, float]:
    """Fit a power law to the lowest 1% of the non-mated scores, with the Hill estimator.

    Parameters
    ----------
    scores : (P, R) ndarray
        Comparison scores. Mated pairs and infinite scores are ignored.
    probe_labels, reference_labels : (P,) and (R,) ndarray
        Subject of each row and column, numbered from 0.

    Returns
    -------
    anchor, per_decade : float
        Lower confidence bounds, from a bootstrap that resamples subjects and not comparisons.
    """
    rows, columns = np.nonzero((probe_labels[:, None] != reference_labels) & np.isfinite(scores))
    non_mated_scores = scores[rows, columns]
    if not len(rows) or (median := float(np.median(non_mated_scores))) <= 0:
        raise InputError("cannot fit thresholds: the non-mated scores are zero or not finite")
    floor = min(_PARAMETERS.log_floor, _PARAMETERS.relative_log_floor * median)
    order = np.argsort(non_mated_scores, kind="stable")
    log_scores = np.log(np.maximum(non_mated_scores[order], floor))
    probe_subjects, reference_subjects = probe_labels[rows[order]], reference_labels[columns[order]]
    subject_count = max(probe_subjects.max(), reference_subjects.max()) + 1
    resamples = np.random.default_rng(0).multinomial(
        subject_count, np.full(subject_count, 1 / subject_count), _PARAMETERS.resample_count
    )
    log_estimates = []
    for multiplicities in resamples:
        weights = multiplicities[probe_subjects] * multiplicities[reference_subjects]
        cumulative_weights = np.cumsum(weights)
        tail_weight = max(ANCHOR_FALSE_MATCH_RATE * cumulative_weights[-1], 1)
        anchor_index = np.searchsorted(cumulative_weights, tail_weight)
        if anchor_index < len(log_scores):
            log_anchor, tail = log_scores[anchor_index], slice(anchor_index + 1)
            mean_excess = np.average(log_anchor - log_scores[tail], weights=weights[tail])
            log_estimates.append((log_anchor, -mean_excess * math.log(10)))
    log_bounds = np.quantile(log_estimates, 1 - _PARAMETERS.confidence, axis=0)
    anchor, per_decade = np.exp(log_bounds).tolist()
    return anchor, min(per_decade, _PARAMETERS.max_per_decade)
