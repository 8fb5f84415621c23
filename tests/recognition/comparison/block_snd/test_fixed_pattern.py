from itertools import combinations

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, shift

from ridgelight import (
    Presentation,
    Retake,
    Rig,
    Roi,
    Settings,
    Station,
    cut_depth,
    decide,
    extract,
    render_scan,
)
from ridgelight_sim.environment import ImagingDefects
from tests.support.palms import build_index, get_matched_identity


def create_noisy_roi(depth, trait="palm", std_mm=0.03, sigma_px=1):
    """Return the ROI of `depth` with the same noise as every other call."""
    noise = gaussian_filter(np.random.default_rng(0).normal(size=depth.shape), sigma_px)
    return Roi.from_depth(depth + noise * std_mm / noise.std(), trait)


@pytest.mark.parametrize(("std_mm", "sigma_px"), [(0.005, 1), (0.03, 1), (0.03, 0), (0.06, 2.5)])
@pytest.mark.parametrize("trait", ["palm", "knuckle"])
def test_decide_shared_noise_matches_no_impostor(trait, std_mm, sigma_px):
    reference, *probes = (
        create_noisy_roi(cut_depth(trait, subject), trait, std_mm, sigma_px) for subject in range(9)
    )
    index = build_index([[reference]])
    assert [get_matched_identity(index, probe) for probe in probes] == [None] * 8
    assert get_matched_identity(index, reference) == "0"


@pytest.mark.parametrize("offset", [(0, 1), (3, 4)])
def test_decide_displaced_shared_noise_matches_no_impostor(offset):
    noise = gaussian_filter(np.random.default_rng(1).normal(size=(128, 128)), 1)
    noise *= 0.03 / noise.std()
    index = build_index([[Roi.from_depth(cut_depth("palm", 0) + noise)]])
    depths = [
        cut_depth("palm", subject) + np.roll(noise, offset, (0, 1)) for subject in range(1, 7)
    ]
    assert [get_matched_identity(index, Roi.from_depth(depth)) for depth in depths] == [None] * 6


def test_decide_shared_noise_matches_displaced_mate():
    depth = cut_depth("palm", 0)
    index = build_index([[create_noisy_roi(depth, std_mm=0.01)]])
    probe = create_noisy_roi(shift(depth, (9, -7), mode="reflect"), std_mm=0.01)
    assert get_matched_identity(index, probe) == "0"


def test_identify_shared_noise_reports_fixed_pattern(tmp_path):
    reference, probe = (create_noisy_roi(cut_depth("palm", n), "palm", 0.06, 2.5) for n in (0, 1))
    with Station(tmp_path / "gallery.db") as station:
        station.enroll("person-0", reference)
        assert not station.has_fixed_pattern
        decision = station.identify(probe)
        assert (decision.decision, decision.gate) == ("retake", "fixed_pattern")
        assert station.has_fixed_pattern


def test_decide_smeared_window_matches_no_impostor():
    rig, rois = Rig.reference("palm").binned(2), []
    distance_mm = rig.working_distance_mm
    for person in range(4):
        pose = {"distance_mm": distance_mm, "offset_mm": (0, 0), "tilt_deg": 0, "rotation_deg": 0}
        defects = ImagingDefects(window_dirt=0.45, seed=1)
        scan = render_scan(rig, Presentation(person, defects=defects, **pose))
        rois.append(extract(scan, Settings(attack_checks=False)).roi)
    outcomes = set()
    for reference, probe in combinations(rois, 2):
        try:
            outcomes.add(decide(build_index([[reference]]), probe).decision)
        except Retake as retake:
            outcomes.add(retake.gate)
    assert outcomes - {"no_match", "noisy"} == {"fixed_pattern"}
