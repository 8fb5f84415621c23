import numpy as np
from sklearn.linear_model import Lasso

from ridgelight import method_named
from ridgelight_recognition.baselines.sparse_coding import SRC_PARAMETERS, SrcClassifier, fit_ksvd
from tests.support.palms import create_roi


def test_src_scores_equal_lasso_class_residuals():
    vectors = np.random.default_rng(0).normal(size=(13, 30))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    atoms, probe, labels = vectors[:12], vectors[12], np.repeat(np.arange(4), 3)
    lasso = Lasso(SRC_PARAMETERS.l1_weight / 30, fit_intercept=False, tol=1e-10)
    x = lasso.fit(atoms.T, probe).coef_
    expected = [np.sum((probe - (x * (labels == label)) @ atoms) ** 2) for label in range(4)]
    actual = SrcClassifier(atoms, labels).compute_scores([probe])[0]
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_fit_ksvd_sparse_samples_recovers_generating_atoms():
    rng = np.random.default_rng(0)
    true_atoms = np.linalg.qr(rng.normal(size=(20, 8)))[0].T
    supports = rng.permuted(np.tile([1, 1, 0, 0, 0, 0, 0, 0], (150, 1)), axis=1)
    initial_atoms = true_atoms + rng.normal(0, 0.15, true_atoms.shape)
    initial_atoms /= np.linalg.norm(initial_atoms, axis=1, keepdims=True)
    samples = (supports * rng.normal(size=supports.shape)) @ true_atoms
    atoms = fit_ksvd(samples, initial_atoms, iteration_count=8, sparsity=2)
    assert (initial_atoms * true_atoms).sum(1).max() < 0.95
    assert np.abs((atoms * true_atoms).sum(1)).min() > 0.999


def test_lc_ksvd_small_gallery_classifies_every_probe():
    gallery, probes = (
        [create_roi("ear", subject, sample) for sample in samples for subject in range(5)]
        for samples in (range(6), (6, 7))
    )
    scores = method_named("lc_ksvd", "ear").scores(probes, gallery, list(range(5)) * 6)
    assert scores.argmin(axis=1).tolist() == list(range(5)) * 2
