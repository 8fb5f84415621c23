from dataclasses import replace

import numpy as np
import pytest
from scipy.interpolate import griddata
from scipy.spatial.transform import Rotation

from ridgelight_recognition.comparison.block_snd.comparator import BlockSndComparator
from ridgelight_recognition.comparison.block_snd.template import Template, make_template
from ridgelight_recognition.decision.recognition import decide
from ridgelight_recognition.decision.thresholds import get_default_thresholds
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.search.index import Index
from tests.support.ears import simulate_clean_ear, simulate_degraded_ear

SUBJECT_COUNT = 12
THRESHOLD = get_default_thresholds("ear").compute_threshold()
COMPARATOR = BlockSndComparator()


def compute_scores(probes, references):
    templates = [make_template(reference) for reference in references]
    return np.array([COMPARATOR.compare(probe, templates) for probe in probes])


def simulate_visit(simulate_ear, visit):
    return [simulate_ear(person, visit) for person in range(SUBJECT_COUNT)]


def rotate_ear(roi, angles_deg):
    """Resample the range image after a rigid rotation about x, y and z."""
    y, x = (axis - axis.mean() for axis in np.indices(roi.depth.shape))
    points = np.dstack([x, y, (roi.depth - roi.depth.mean()) / roi.pixel_mm]).reshape(-1, 3)
    points = Rotation.from_euler("xyz", angles_deg, degrees=True).apply(points)
    depth = griddata(points[:, :2], points[:, 2], (x, y)) * roi.pixel_mm
    return replace(Roi.from_depth(np.nan_to_num(depth), "ear"), valid=np.isfinite(depth))


def test_decide_clean_ears_matches_only_enrolled_subjects():
    index = Index("ear")
    index.add((i, str(i), make_template(simulate_clean_ear(i, 0))) for i in range(6))
    decisions = [decide(index, probe) for probe in simulate_visit(simulate_clean_ear, 1)]
    assert [each.decision for each in decisions] == ["match"] * 6 + ["no_match"] * 6
    assert [each.sample for each in decisions[:6]] == list(range(6))


def test_compare_degraded_ears_separates_mated_pairs_with_one_reference():
    scores = compute_scores(*(simulate_visit(simulate_degraded_ear, visit) for visit in (10, 0)))
    assert scores.argmin(axis=1).tolist() == list(range(SUBJECT_COUNT))
    assert np.mean(scores.diagonal() <= THRESHOLD) > 0.8
    non_mated_scores = scores[~np.eye(SUBJECT_COUNT, dtype=bool)]
    assert non_mated_scores.min() > max(THRESHOLD, scores.diagonal().max())


@pytest.mark.parametrize("angles_deg", [(0, 20, 0), (0, -20, 0), (15, 0, 0), (-10, 10, 12)])
def test_compare_rotated_ear_matches(angles_deg):
    probe = rotate_ear(simulate_clean_ear(0, 1), angles_deg)
    assert compute_scores([probe], [simulate_clean_ear(0, 0)]) < THRESHOLD


def test_compare_identical_copy_at_another_distance_matches():
    roi = simulate_degraded_ear(0, 0)
    assert 0 < compute_scores([Roi.from_depth(roi.depth + 500, "ear")], [roi]) < THRESHOLD / 2


def test_compare_featureless_surfaces_match_neither_ears_nor_themselves():
    y, x = np.indices((96, 65))
    noise = np.random.default_rng(0).normal(0, 0.03, y.shape)
    dome = ((x - 32) ** 2 + (y - 48) ** 2) / 400
    surfaces = [Roi.from_depth(depth, "ear") for depth in (0 * noise, noise, 0.3 * x, dome)]
    surfaces.append(replace(simulate_clean_ear(0, 0), valid=np.zeros(y.shape, bool)))
    scores = compute_scores(surfaces, surfaces + simulate_visit(simulate_clean_ear, 0))
    assert scores.min() > THRESHOLD
    assert scores.max() <= COMPARATOR.max_score


@pytest.mark.parametrize("window", [np.s_[:48], np.s_[48:], np.s_[:, :24], np.s_[36:66, 25:55]])
def test_compare_partly_measured_non_mated_ears_do_not_match(window):
    valid_mask = np.zeros((96, 65), bool)
    valid_mask[window] = True
    ears = simulate_visit(simulate_clean_ear, 0)
    probes = [replace(ear, valid=valid_mask) for ear in ears[:6]]
    assert compute_scores(probes, ears[6:]).min() > THRESHOLD


def test_template_round_trip_retains_score():
    template, probe = make_template(simulate_clean_ear(0, 0)), simulate_clean_ear(0, 1)
    restored = Template.from_bytes("ear", template.to_bytes())
    original_score, restored_score = COMPARATOR.compare(probe, [template, restored])
    assert restored_score == original_score
