import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ridgelight import InputError, Mdcr
from tests.support.random_surfaces import SEEDS


def compute_expected_residuals(gallery, labels, probe):
    """Evaluate equations 9 and 10 for one dictionary."""
    dictionary = (gallery / np.linalg.norm(gallery, axis=1, keepdims=True)).T
    y = probe / np.linalg.norm(probe)
    x = np.linalg.inv(dictionary.T @ dictionary + 0.01 * np.eye(len(gallery))) @ dictionary.T @ y
    return [
        np.sum((y - dictionary @ (x * (labels == label))) ** 2)
        for label in dict.fromkeys(labels.tolist())
    ]


@given(SEEDS, st.integers(1, 40), st.sampled_from([1, 9]))
def test_compute_residuals_equal_published_equations(seed, sample_count, probe_count):
    rng = np.random.default_rng(seed)
    gallery, probes = (
        rng.integers(1, 145, (count, 3, 17), np.uint8) for count in (sample_count, probe_count)
    )
    labels = rng.integers(0, 6, sample_count)
    expected = [
        [compute_expected_residuals(gallery[:, block], labels, probe[block]) for block in range(3)]
        for probe in probes
    ]
    actual = Mdcr(gallery, labels.tolist()).compute_residuals(probes)
    np.testing.assert_allclose(actual, expected, atol=2e-4)


@given(SEEDS, st.integers(2, 40))
def test_add_and_remove_equal_refitting(seed, sample_count):
    rng = np.random.default_rng(seed)
    gallery, probes = (
        rng.integers(1, 145, (count, 2, 17), np.uint8) for count in (sample_count + 3, 1)
    )
    labels = np.array([0, 1, *rng.integers(0, 6, sample_count - 2), 1, 9, 9])
    model = Mdcr(gallery[:sample_count], labels[:sample_count].tolist())
    model.add(gallery[sample_count:], labels[sample_count:].tolist())
    model.remove([0])
    refitted = Mdcr(gallery[labels != 0], labels[labels != 0].tolist())
    assert model.classes == refitted.classes
    expected = refitted.compute_residuals(probes)
    np.testing.assert_allclose(model.compute_residuals(probes), expected, atol=2e-4)


def test_predict_majority_vote_overrides_mean_residual():
    model = Mdcr(np.eye(2)[:, None].repeat(3, axis=1), ["first", "second"])
    assert model.predict([[[1, 0.9], [1, 0.9], [0, 1]]]) == ["first"]


def test_predict_tied_vote_selects_lower_mean_residual():
    model = Mdcr(np.eye(2)[:, None].repeat(2, axis=1), ["first", "second"])
    assert model.predict([[[1, 0.9], [0, 1]], [[1, 0], [0.9, 1]]]) == ["second", "first"]


@pytest.mark.parametrize("ridge", [0, -1, np.nan])
def test_mdcr_invalid_ridge_raises_input_error(ridge):
    with pytest.raises(InputError, match="ridge"):
        Mdcr(np.eye(2), ["first", "second"], ridge)
