"""The default comparator and the published methods on real data."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import ridgelight
from ridgelight import Roi
from ridgelight_recognition.roi import compute_normals_from_depth
from tests.support.false_surfaces import X, Y
from tests.support.palm_relief import load_palm_depths
from tests.support.palms import build_index, get_matched_identity


@pytest.fixture(scope="module")
def sessions(data_directory):
    """Return two sessions of 200 palms. No parameter was tuned on palms 100 to 199."""
    return load_palm_depths(data_directory, 1, 3), load_palm_depths(data_directory, 2, 2)


def count_correct(identities):
    return sum(identity == str(subject) for subject, identity in enumerate(identities))


def test_decide_palm_relief_matches_mated_and_rejects_non_mated(sessions):
    references, probes = sessions
    index = build_index([list(map(Roi.from_depth, depths)) for depths in references[100:]])
    identities = [get_matched_identity(index, Roi.from_depth(depth)) for depth in probes[:, 0]]
    assert identities[:100] == [None] * 100
    assert count_correct(identities[100:]) >= 98
    occluded = [Roi.from_depth(np.where((X > 0) & (Y > 0), 0, depth)) for depth in probes[100:, 1]]
    assert count_correct(get_matched_identity(index, roi) for roi in occluded) >= 95


def test_decide_smoothed_palms_on_curved_base_matches_only_mated(sessions):
    rng = np.random.default_rng(0)
    empty_index = ridgelight.Index("palm")

    def create_smoothed_roi(depth):
        base = 500 + 6e-4 * (X * X + Y * Y) + rng.normal(0, 0.003, X.shape)
        roi = Roi.from_depth(base + gaussian_filter(depth, 2))
        ridgelight.decide(empty_index, roi)  # Raises Retake if the ROI fails the relief check.
        return roi

    references, probes = sessions
    index = build_index([list(map(create_smoothed_roi, depths)) for depths in references[100:130]])
    identities = [
        get_matched_identity(index, create_smoothed_roi(depth)) for depth in probes[100:160, 0]
    ]
    assert identities == [*map(str, range(30)), *[None] * 30]


def test_decide_real_knuckles_matches_only_mated_capture(data_directory):
    paths = sorted((data_directory / "knuckles").rglob("surfNormal.mat"))
    rois = [ridgelight.region_of(path, ridgelight.Settings(trait="knuckle")) for path in paths]
    index = build_index([rois[:2], rois[2:]])
    for roi, sample_id in zip(rois, (0, 1, 10, 11), strict=True):
        mated_id = sample_id ^ 1
        decision = ridgelight.decide(index, roi, exclude=[sample_id])
        assert (decision.decision, decision.sample) == ("match", mated_id)
        assert get_matched_identity(index, roi, exclude=[sample_id, mated_id]) is None


def test_published_methods_palm_relief_reach_rank1_rates(sessions):
    references, probes = sessions[0][:, 0], np.concatenate(sessions[1])
    expected_labels = np.arange(len(probes)) // 2
    probe_normals, reference_normals = (
        [compute_normals_from_depth(depth, 0.5) for depth in depths]
        for depths in (probes, references)
    )
    snd_scores = ridgelight.published_scores(probe_normals, reference_normals)
    assert np.mean(snd_scores.argmin(axis=1) == expected_labels) >= 0.997
    probe_features, reference_features = (
        [ridgelight.block_features(depth / -0.5) for depth in depths]
        for depths in (probes, references)
    )
    model = ridgelight.Mdcr(reference_features, range(200))
    assert np.mean(model.predict(probe_features) == expected_labels) >= 0.965


def test_published_methods_reproduce_conformance_arrays(data_directory):
    arrays = np.load(data_directory / "conformance.npz")
    for i, (normals, height) in enumerate(zip(arrays["normals"], arrays["height"], strict=True)):
        assert np.array_equal(ridgelight.snd_codes(normals)[1:-1, 1:-1], arrays["snd_codes"][i])
        assert np.array_equal(ridgelight.surface_types(height), arrays["surface_types"][i])
        np.testing.assert_allclose(ridgelight.lh_st(height), arrays["lh_st"][i], atol=1e-12)
    search = ridgelight.SndSearch((62, 62))
    scores = ridgelight.published_scores(arrays["normals"], arrays["normals"], search)
    np.testing.assert_allclose(scores, arrays["snd_scores"], atol=1e-7)
    model = ridgelight.Mdcr(arrays["crc_gallery"], arrays["crc_labels"])
    residuals = model.compute_residuals(arrays["crc_probes"])
    np.testing.assert_allclose(residuals[:, 0], arrays["crc_residuals"], atol=1e-10)
