"""Enrollment accepts skin, and rejects textures that different subjects could share."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from ridgelight import Retake, Roi, Station, extract
from ridgelight_core.limit_check import find_first_failure
from ridgelight_recognition.quality.enrollment_checks import check_enrollment_quality
from ridgelight_recognition.quality.texture_checks import check_relief
from ridgelight_recognition.traits import TRAITS
from ridgelight_sim.synthetic_roi import cut_depth
from tests.support.false_surfaces import X, Y
from tests.support.palm_relief import load_palm_depths
from tests.support.whole_hands import render_hand_scan

PALM_DEPTH = cut_depth("palm", 0)
NOISE = np.random.default_rng(0).normal(0, 0.03, X.shape)
DEPTH_BY_CAUSE = {
    "flat or hidden": np.where((X < 0) & (Y < 0), np.median(PALM_DEPTH), PALM_DEPTH),
    "regular pattern": PALM_DEPTH - 0.1 * (X % 12 < 4),
    "symmetric": 200 - 0.05 * np.sqrt(np.maximum(50**2 - (X - 5) ** 2 - Y**2, 0)) + NOISE,
}


@pytest.mark.parametrize("cause", DEPTH_BY_CAUSE)
def test_enroll_valid_probe_with_artifact_raises_retake(cause, tmp_path):
    roi = Roi.from_depth(DEPTH_BY_CAUSE[cause])
    assert check_relief(roi).passed
    with Station(tmp_path / "gallery.db") as station, pytest.raises(Retake, match=cause):
        station.enroll("subject", roi)
    assert not list(tmp_path.iterdir())


def test_check_enrollment_quality_shallow_relief_fails_only_if_underexposed():
    normal_check, underexposed_check = (
        check_enrollment_quality(extract(render_hand_scan(relief_scale=0.5, exposure=exposure)).roi)
        for exposure in (1, 0.02)
    )
    assert normal_check.passed
    assert "too faint against the noise" in underexposed_check.advice


@pytest.mark.parametrize("trait", TRAITS)
def test_check_enrollment_quality_simulated_skin_passes(trait):
    rois = (Roi.from_depth(cut_depth(trait, person), trait) for person in range(20))
    assert find_first_failure(map(check_enrollment_quality, rois)) is None


@pytest.mark.parametrize("blur_sigma_px", [0, 2])
def test_check_enrollment_quality_real_palm_relief_passes(data_directory, blur_sigma_px):
    depths = gaussian_filter(
        load_palm_depths(data_directory, 1, 1)[100:, 0], blur_sigma_px, axes=(1, 2)
    )
    assert find_first_failure(map(check_enrollment_quality, map(Roi.from_depth, depths))) is None
