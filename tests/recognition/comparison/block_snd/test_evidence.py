import numpy as np
import pytest

from ridgelight import TRAITS
from ridgelight_recognition.comparison.block_snd.evidence import (
    compute_likelihood_ratios,
    marginalize_displacements,
)
from ridgelight_recognition.comparison.block_snd.geometry import get_block_grid

COUNTS = np.full(3, 100, np.int32)


def create_model(**changes):
    """Return the model of three blocks in a row, whose root is the middle one."""
    changes = {"block_grid": (1, 3), "winsorized_fraction": 0.0, **changes}
    return get_block_grid((16, 48), TRAITS["palm"].block_snd.model_copy(update=changes)).model


def test_marginalize_displacements_equals_sum_over_all_displacements():
    model = create_model()
    ratios = np.random.default_rng(0).lognormal(0, 1.5, (3, 256)).astype(np.float32)
    distances = abs(np.arange(16)[:, None] - np.arange(16))
    axis_steps = np.append(model.step_weights, 0)[np.minimum(distances, 3)]
    steps = np.kron(axis_steps, axis_steps)
    left, middle, right = ratios.astype(np.float64)
    expected = np.log(np.mean(middle * (steps @ left) * (steps @ right)))
    evidence = marginalize_displacements(ratios, COUNTS, model, np.empty((3, 2), np.int32))
    assert evidence == pytest.approx(expected, abs=1e-4)


def test_marginalize_displacements_follows_smooth_deformation():
    expected = np.array([[1, -3], [2, -2], [4, -2]])
    ratios = np.full((3, 16, 16), 0.4, np.float32)
    ratios[range(3), expected[:, 1] + 8, expected[:, 0] + 8] = 1000
    displacements = np.empty((3, 2), np.int32)
    marginalize_displacements(ratios.reshape(3, -1), COUNTS, create_model(), displacements)
    assert displacements.tolist() == expected.tolist()


def test_compute_likelihood_ratios_approximates_gaussian_mixture():
    model = create_model(mated_response=0.3, block_variance_weight=0.0)
    sums = np.random.default_rng(0).normal(5, 40, (3, 256)).astype(np.int16)
    counts = np.array([100, 100, 100], np.int32)
    centered, variance = sums - sums.mean(axis=1, keepdims=True), sums.var(axis=1).mean()
    gaussian_ratios = np.exp((centered**2 - (centered - 30) ** 2) / (2 * variance))
    expected = model.outlier_probability + (1 - model.outlier_probability) * gaussian_ratios
    assert compute_likelihood_ratios(sums, counts, model)[0] == pytest.approx(expected, rel=0.1)


def test_compute_likelihood_ratios_block_outside_overlap_is_neutral():
    sums = np.random.default_rng(0).normal(0, 40, (3, 256)).astype(np.int16)
    ratios, _ = compute_likelihood_ratios(sums, np.array([100, 0, 100], np.int32), create_model())
    assert (ratios[1] == 1).all()
    assert (ratios[0] != 1).any()
