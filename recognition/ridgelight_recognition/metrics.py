"""Error rates of a recognition method, from its comparison scores.

Scores are distances, and a score at or below the threshold is accepted. An infinite score marks a
pair that a candidate search pruned: it ranks last and no threshold accepts it.

A *score matrix* has the shape (probe_count, identity_count), and ``mated_columns`` holds the column
of each probe's own identity.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import BoolArray, Float64Array
from ridgelight_core.parallel import run_in_parallel

ScoreArray = NDArray[np.floating[Any]]
IndexArray = NDArray[np.integer[Any]]

BOOTSTRAP_RESAMPLE_COUNT = 1000
# The 97.5th percentile of the standard normal distribution.
_Z_95 = 1.959964


@dataclass(frozen=True)
class RateEstimate:
    """A rate and the bounds of its 95% confidence interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class ErrorCurve:
    """Both error rates at ascending thresholds, of which the first accepts nothing."""

    thresholds: Float64Array
    false_positive_rates: Float64Array
    false_negative_rates: Float64Array

    def get_false_negative_rate(self, max_false_positive_rate: float) -> float:
        """Return the lowest false negative rate within `max_false_positive_rate`."""
        index = np.searchsorted(self.false_positive_rates, max_false_positive_rate, "right") - 1
        return float(self.false_negative_rates[index])

    def compute_auc(self) -> float:
        """Return the area under the ROC curve. A tie counts half."""
        true_positive_rates = np.append(1 - self.false_negative_rates, 1)
        return float(np.trapezoid(true_positive_rates, np.append(self.false_positive_rates, 1)))


def split_scores[T: np.generic](
    scores: NDArray[T], mated_columns: IndexArray
) -> tuple[NDArray[T], NDArray[T]]:
    """Return the mated and the non-mated scores of a score matrix, each in row-major order."""
    is_mated = np.arange(scores.shape[1]) == mated_columns[:, None]
    return scores[is_mated], scores[~is_mated]


def compute_ranks(scores: ScoreArray, mated_columns: IndexArray) -> IndexArray:
    """Return the rank of each probe's identity, from 1. It ranks after all that tie with it."""
    mated_scores = scores[np.arange(len(mated_columns)), mated_columns, None]
    return np.count_nonzero(scores <= mated_scores, axis=1)


def compute_cmc(scores: ScoreArray, mated_columns: IndexArray) -> Float64Array:
    """Return the cumulative match characteristic: element ``k`` is the rank-``k + 1`` rate."""
    counts = np.bincount(compute_ranks(scores, mated_columns) - 1, minlength=scores.shape[1])
    return np.cumsum(counts) / len(mated_columns)


def compute_error_curve(mated_scores: ScoreArray, non_mated_scores: ScoreArray) -> ErrorCurve:
    """Return the false match rate (FMR) and false non-match rate (FNMR) for ROC and DET curves.

    Only the FMR changes between two mated scores. The curve is therefore exact with one point at
    each mated score and one at the preceding non-mated score.
    """
    mated, non_mated = np.sort(mated_scores), np.sort(non_mated_scores)
    finite_mated = mated[np.isfinite(mated)]
    upper_bounds = np.append(finite_mated, non_mated.dtype.type(np.inf))
    preceding_indices = np.searchsorted(non_mated, upper_bounds) - 1
    preceding_scores = non_mated[preceding_indices[preceding_indices >= 0]]
    thresholds = np.insert(np.unique(np.concatenate([finite_mated, preceding_scores])), 0, -np.inf)
    return ErrorCurve(
        thresholds.astype(float),
        np.searchsorted(non_mated, thresholds, "right") / len(non_mated),
        1 - np.searchsorted(mated, thresholds, "right") / len(mated),
    )


def compute_open_set_curve(scores: ScoreArray, mated_columns: IndexArray) -> ErrorCurve:
    """Return the false positive and false negative identification rates (FPIR and FNIR).

    `mated_columns` is -1 for non-mated searches. As in equations 20 and 21 of the SND paper, FPIR
    is the fraction of non-mated searches whose best score is accepted, and FNIR the fraction of
    mated searches whose mated score is rejected, regardless of its rank.
    """
    is_mated = mated_columns >= 0
    mated_scores = scores[is_mated, mated_columns[is_mated]]
    return compute_error_curve(mated_scores, scores.min(axis=1)[~is_mated])


def estimate_rank1_rate(
    scores: ScoreArray, mated_columns: IndexArray, seed: int = 0
) -> RateEstimate:
    """Return the fraction of probes at rank 1, with a bootstrap interval over subjects."""
    subject_count = scores.shape[1]
    is_correct = compute_ranks(scores, mated_columns) == 1
    correct_counts = np.bincount(mated_columns, is_correct, subject_count)
    probe_counts = np.bincount(mated_columns, minlength=subject_count)
    weights = _resample_subjects(subject_count, seed)
    with np.errstate(invalid="ignore"):
        rates = (weights @ correct_counts) / (weights @ probe_counts)
    return _summarize_bootstrap(rates, len(mated_columns))


def estimate_eer(scores: ScoreArray, mated_columns: IndexArray, seed: int = 0) -> RateEstimate:
    """Return the equal error rate (EER), with a bootstrap interval over subjects.

    As in FVC2000 and pyeer, the EER is the mean of FMR and FNMR at one of the two thresholds
    between which they cross: the one with the smaller sum. If pruning prevents a crossing, it is
    the larger rate.
    """
    subject_count = scores.shape[1]
    pair_indices = np.flatnonzero(np.isfinite(scores))
    finite_scores = scores.ravel()[pair_indices]
    order = np.argsort(finite_scores)
    finite_scores, pair_indices = finite_scores[order], pair_indices[order]
    is_last_of_tie = np.append(finite_scores[1:] != finite_scores[:-1], True)
    probe_subjects = mated_columns.astype(np.int32)[pair_indices // subject_count]
    reference_subjects = (pair_indices % subject_count).astype(np.int32)

    weights = _resample_subjects(subject_count, seed)
    probe_counts = np.bincount(mated_columns, minlength=subject_count)
    mated_counts = weights @ probe_counts
    non_mated_counts = weights.sum(axis=1) * mated_counts - weights**2 @ probe_counts
    rates = np.full(len(weights), np.nan)

    def evaluate_resamples(start: int, stop: int) -> None:
        for index in range(start, stop):
            if non_mated_counts[index]:
                rates[index] = _compute_weighted_eer(
                    probe_subjects,
                    reference_subjects,
                    is_last_of_tie,
                    weights[index],
                    mated_counts[index],
                    non_mated_counts[index],
                )

    run_in_parallel(evaluate_resamples, len(weights))
    return _summarize_bootstrap(rates, len(mated_columns))


def run_delong_test(
    first_scores: ScoreArray, second_scores: ScoreArray, mated_columns: IndexArray
) -> tuple[float, float]:
    """Compare two correlated ROC curves (DeLong, DeLong and Clarke-Pearson, 1988).

    Parameters
    ----------
    first_scores, second_scores : (P, N) ndarray
        Score matrices of two methods on the same pairs.
    mated_columns : (P,) ndarray
        Column of each probe's identity.

    Returns
    -------
    auc_difference : float
        Area under the first ROC curve minus that under the second.
    p_value : float
        Two-sided p-value.
    """
    first_placements = _compute_placement_values(first_scores, mated_columns)
    second_placements = _compute_placement_values(second_scores, mated_columns)
    differences = [a - b for a, b in zip(first_placements, second_placements, strict=True)]
    auc_difference = float(differences[0].mean())
    if min(map(len, differences)) < 2:
        return auc_difference, 1.0
    variance = sum(values.var(ddof=1) / len(values) for values in differences)
    if variance == 0:
        return auc_difference, float(auc_difference == 0)
    return auc_difference, math.erfc(abs(auc_difference) / math.sqrt(2 * variance))


@njit(cache=True, nogil=True)
def _compute_weighted_eer(
    probe_subjects: IndexArray,
    reference_subjects: IndexArray,
    is_last_of_tie: BoolArray,
    weights: IndexArray,
    mated_count: int,
    non_mated_count: int,
) -> float:
    """Sweep the threshold over pairs sorted by score, each weighted by its subjects' weights."""
    # Both rates are scaled by a common denominator, so that they compare exactly.
    denominator = float(mated_count) * float(non_mated_count)
    fmr, fnmr, previous_sum = 0.0, denominator, denominator
    for pair in range(len(probe_subjects)):
        probe, reference = probe_subjects[pair], reference_subjects[pair]
        if probe == reference:
            fnmr -= float(weights[probe] * non_mated_count)
        else:
            fmr += float(weights[probe] * weights[reference] * mated_count)
        if is_last_of_tie[pair]:
            if fmr > fnmr:
                return min(previous_sum, fmr + fnmr) / (2 * denominator)
            if fmr == fnmr:
                break
            previous_sum = fmr + fnmr
    return fnmr / denominator


def _resample_subjects(subject_count: int, seed: int) -> IndexArray:
    """Return the multiplicity of each subject in each resample. Row 0 is the original sample."""
    weights = np.random.default_rng(seed).multinomial(
        subject_count, np.full(subject_count, 1 / subject_count), BOOTSTRAP_RESAMPLE_COUNT + 1
    )
    weights[0] = 1
    return weights


def _summarize_bootstrap(rates: Float64Array, probe_count: int) -> RateEstimate:
    """Return the union of the percentile and Wilson intervals; the former collapses at rate 0."""
    rate, correction = float(rates[0]), _Z_95**2 / probe_count
    center = (rate + correction / 2) / (1 + correction)
    half_width = math.sqrt(correction * rate * (1 - rate) + correction**2 / 4) / (1 + correction)
    low, high = np.nanpercentile(rates, [2.5, 97.5]).tolist()
    return RateEstimate(
        rate, max(0.0, min(low, center - half_width)), min(1.0, max(high, center + half_width))
    )


def _compute_placement_values(
    scores: ScoreArray, mated_columns: IndexArray
) -> tuple[Float64Array, Float64Array]:
    """Return, per mated and non-mated score, the correctly ordered fraction of the other class."""
    mated, non_mated = split_scores(scores, mated_columns)
    return 1 - _compute_fraction_below(mated, non_mated), _compute_fraction_below(non_mated, mated)


def _compute_fraction_below(values: ScoreArray, population: ScoreArray) -> Float64Array:
    """Return the fraction of `population` below each of `values`. A tie counts half."""
    population = np.sort(population)
    left, right = (np.searchsorted(population, values, side) for side in ("left", "right"))
    return (left + right) / (2 * len(population))
