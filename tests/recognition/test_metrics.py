import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyeer.eer_stats import calculate_roc, get_eer_values
from scipy.stats import binomtest, norm
from sklearn.metrics import roc_auc_score, roc_curve, top_k_accuracy_score

from ridgelight_recognition import metrics
from tests.support.random_surfaces import SEEDS

INF = np.inf
LEVEL_COUNTS = st.sampled_from([2, 5, 50, 100_000])


def create_random_scores(seed, level_count, subject_count=7, probes_per_subject=4, separation=1.2):
    """Return a score matrix and its mated columns. A small `level_count` causes many ties."""
    mated_columns = np.repeat(np.arange(subject_count), probes_per_subject)
    scores = np.random.default_rng(seed).normal(size=(len(mated_columns), subject_count))
    scores[np.arange(len(mated_columns)), mated_columns] -= separation
    return np.float32(np.round(scores * level_count / 2)), mated_columns


def compute_pyeer_eer(mated, non_mated):
    _, fmr, fnmr = calculate_roc(mated, non_mated, ds_scores=True)
    with warnings.catch_warnings(action="error"):
        return get_eer_values(fmr, fnmr)[3]


def test_metrics_small_matrix_equal_manual_values():
    scores = np.float32([[1, 5, 6], [2, 3, 7], [8, 9, 4], [10, 12, 11]])
    mated_columns = np.array([0, 1, 2, 2])
    assert metrics.compute_ranks(scores, mated_columns).tolist() == [1, 2, 1, 2]
    assert metrics.compute_cmc(scores, mated_columns).tolist() == [0.5, 1, 1]
    # At threshold 5, the FMR is 2/8 and the FNMR is 1/4.
    assert metrics.estimate_eer(scores, mated_columns).value == 0.25
    curve = metrics.compute_error_curve(*metrics.split_scores(scores, mated_columns))
    assert [curve.get_false_negative_rate(rate) for rate in (0, 0.125, 0.8, 0.875)] == [
        0.75,
        0.25,
        0.25,
        0,
    ]
    assert curve.compute_auc() == (8 + 7 + 7 + 1) / 32


def test_compute_open_set_curve_small_matrix_equals_manual_values():
    scores = np.float32([[1, 9], [2, 5], [3, 8], [7, 6]])
    curve = metrics.compute_open_set_curve(scores, np.array([0, 1, -1, -1]))
    points = dict(
        zip(
            curve.thresholds,
            zip(curve.false_positive_rates, curve.false_negative_rates, strict=True),
            strict=True,
        )
    )
    # The second search ranks a non-mated identity first, which equation 21 does not count.
    assert points == {-INF: (0, 1), 1: (0, 0.5), 3: (0.5, 0.5), 5: (0.5, 0), 6: (1, 0)}


def test_metrics_constant_scores_report_no_discrimination():
    mated_columns = np.arange(4)
    for value, expected_eer in ((0.0, 0.5), (INF, 1.0)):
        scores = np.full((4, 4), value, np.float32)
        assert metrics.compute_cmc(scores, mated_columns).tolist() == [0, 0, 0, 1]
        assert metrics.estimate_eer(scores, mated_columns).value == expected_eer
        assert (
            metrics.compute_error_curve(*metrics.split_scores(scores, mated_columns)).compute_auc()
            == 0.5
        )


def test_estimate_eer_pruned_mated_pair_counts_as_error():
    scores = np.where(np.eye(10), 0.1, INF).astype(np.float32)
    scores[3, 3] = INF
    assert metrics.compute_ranks(scores, np.arange(10))[3] == 10
    assert metrics.estimate_eer(scores, np.arange(10)).value == pytest.approx(0.1)


@given(SEEDS, LEVEL_COUNTS)
def test_compute_error_curve_equals_scikit_learn(seed, level_count):
    scores, mated_columns = create_random_scores(seed, level_count)
    mated, non_mated = metrics.split_scores(scores, mated_columns)
    labels = np.arange(scores.size) < len(mated)
    similarity = -np.concatenate([mated, non_mated])
    fmr, true_match_rates, thresholds = roc_curve(labels, similarity, drop_intermediate=False)
    curve = metrics.compute_error_curve(mated, non_mated)
    indices = np.searchsorted(-thresholds, curve.thresholds)
    np.testing.assert_allclose(curve.false_positive_rates, fmr[indices])
    np.testing.assert_allclose(
        1 - curve.false_negative_rates, true_match_rates[indices], atol=1e-12
    )
    assert curve.compute_auc() == pytest.approx(roc_auc_score(labels, similarity))
    for rate in (0, 0.01, 0.3):
        assert curve.get_false_negative_rate(rate) == pytest.approx(
            1 - true_match_rates[fmr <= rate].max()
        )


@given(SEEDS, LEVEL_COUNTS)
def test_compute_cmc_ties_ranked_last_equals_scikit_learn(seed, level_count):
    scores, mated_columns = create_random_scores(seed, level_count)
    penalized_scores = scores + 0.25 * (np.arange(7) == mated_columns[:, None])
    expected = [top_k_accuracy_score(mated_columns, -penalized_scores, k=k) for k in range(1, 7)]
    np.testing.assert_allclose(metrics.compute_cmc(scores, mated_columns)[:6], expected)
    assert metrics.estimate_rank1_rate(scores, mated_columns).value == pytest.approx(expected[0])


@given(SEEDS, LEVEL_COUNTS)
def test_estimate_eer_equals_pyeer(seed, level_count):
    scores, mated_columns = create_random_scores(seed, level_count)
    expected = compute_pyeer_eer(*metrics.split_scores(scores, mated_columns))
    assert metrics.estimate_eer(scores, mated_columns).value == pytest.approx(expected)


def test_estimate_eer_interval_equals_explicit_subject_bootstrap():
    scores, mated_columns = create_random_scores(1, 1000, subject_count=12, probes_per_subject=10)
    scores[mated_columns < 3, mated_columns[mated_columns < 3]] += 2000
    rates = []
    for counts in metrics._resample_subjects(12, 0):
        resampled_subjects = np.repeat(np.arange(12), counts)
        rows = np.concatenate(
            [np.flatnonzero(mated_columns == subject) for subject in resampled_subjects]
        )
        non_mated = scores[np.ix_(rows, resampled_subjects)][
            mated_columns[rows, None] != resampled_subjects
        ]
        rates.append(compute_pyeer_eer(scores[rows, mated_columns[rows]], non_mated))
    estimate = metrics.estimate_eer(scores, mated_columns)
    np.testing.assert_allclose([estimate.low, estimate.high], np.percentile(rates, [2.5, 97.5]))


def test_estimate_rank1_rate_clustered_errors_widen_interval():
    mated_columns = np.repeat(np.arange(20), 10)

    def estimate_rate(is_error):
        scores = np.ones((200, 20), np.float32)
        scores[np.arange(200), mated_columns] = 2 * is_error
        return metrics.estimate_rank1_rate(scores, mated_columns)

    dispersed, clustered = estimate_rate(np.arange(200) % 10 == 0), estimate_rate(mated_columns < 2)
    assert dispersed.value == clustered.value == 0.9
    assert clustered.low < dispersed.low - 0.05
    error_free = estimate_rate(np.zeros(200))
    wilson = binomtest(200, 200).proportion_ci(method="wilson")
    assert (error_free.low, error_free.high) == pytest.approx(wilson)


@given(SEEDS, LEVEL_COUNTS)
def test_run_delong_test_equals_definition(seed, level_count):
    (first_scores, mated_columns), (second_scores, _) = (
        create_random_scores(seed, level_count),
        create_random_scores(seed + 1, level_count, separation=1),
    )
    second_scores += first_scores

    def compute_mann_whitney_kernel(scores):
        mated, non_mated = metrics.split_scores(scores, mated_columns)
        return (mated[:, None] < non_mated) + 0.5 * (mated[:, None] == non_mated)

    kernels = np.stack(
        [compute_mann_whitney_kernel(first_scores), compute_mann_whitney_kernel(second_scores)]
    )
    covariance = (
        np.cov(kernels.mean(2)) / kernels.shape[1] + np.cov(kernels.mean(1)) / kernels.shape[2]
    )
    difference = kernels[0].mean() - kernels[1].mean()
    p_value = 2 * norm.sf(abs(difference) / np.sqrt([1, -1] @ covariance @ [1, -1]))
    assert metrics.run_delong_test(first_scores, second_scores, mated_columns) == pytest.approx(
        (difference, p_value)
    )
    assert metrics.run_delong_test(first_scores, first_scores, mated_columns) == (0, 1)
