"""Numerical results of 0.1.0 on fixed inputs.

The station's matcher must give the same decisions. The tolerances allow for other CPUs, whose
rounding can flip individual code bits and quantized pixel values.
"""

import numpy as np
import pytest

import ridgelight
from tests.release.helpers import FIXTURE_DIRECTORY, RECORDING, load_snapshot

TRAITS = ("palm", "knuckle", "ear")
REFERENCE_PEOPLE = (0, 1, 2)
PROBE_PEOPLE = (0, 2, 5)
SCORE_TOLERANCE = 2e-3


def create_rois(trait, people, visit):
    depths = (ridgelight.cut_depth(trait, person=person, visit=visit) for person in people)
    return [ridgelight.Roi.from_depth(depth, trait) for depth in depths]


def compute_block_statistics(image, block_count=3):
    """Return the mean and standard deviation of each channel in each block of a square grid."""
    return [
        [block.mean(axis=(0, 1)), block.std(axis=(0, 1))]
        for strip in np.array_split(np.asarray(image, np.float64), block_count)
        for block in np.array_split(strip, block_count, axis=1)
    ]


def assert_close_to_snapshot(snapshot_name, key, actual, tolerance):
    expected = load_snapshot(snapshot_name)[key]
    np.testing.assert_allclose(np.ravel(actual), expected, rtol=0, atol=tolerance, err_msg=key)


@pytest.mark.parametrize("method", ["default", "snd", "mdcr"])
@pytest.mark.parametrize("trait", TRAITS)
def test_decide_fixed_rois_returns_release_decisions(trait, method):
    index = ridgelight.Index(trait)
    for person, roi in zip(REFERENCE_PEOPLE, create_rois(trait, REFERENCE_PEOPLE, 0), strict=True):
        index.add([(person + 1, f"person-{person}", ridgelight.make_template(roi))])
    probes = create_rois(trait, PROBE_PEOPLE, 1)
    decisions = [ridgelight.decide(index, probe, method=method) for probe in probes]
    assert [decision.identity for decision in decisions] == ["person-0", "person-2", None]


@pytest.mark.parametrize(("trait", "source"), [("palm", RECORDING), ("knuckle", "session")])
@pytest.mark.usefixtures("workspace")
def test_decide_release_session_matches_release_gallery(trait, source):
    with ridgelight.Station("gallery.db", settings=ridgelight.Settings(trait=trait)) as station:
        assert station.identify(source).decision == "match"


@pytest.mark.parametrize("trait", TRAITS)
def test_published_scores_fixed_rois_returns_release_scores(trait):
    probes = [roi.normals for roi in create_rois(trait, PROBE_PEOPLE, 1)]
    references = [roi.normals for roi in create_rois(trait, REFERENCE_PEOPLE, 0)]
    scores = ridgelight.published_scores(probes, references, trait)
    assert_close_to_snapshot("numerical_results", f"published {trait}", scores, SCORE_TOLERANCE)


@pytest.mark.parametrize(("trait", "source"), [("palm", RECORDING), ("knuckle", "session")])
def test_extract_release_session_returns_release_roi(trait, source):
    settings, path = ridgelight.Settings(trait=trait), FIXTURE_DIRECTORY / source
    corners = ridgelight.locate_region(path, settings).corners
    assert_close_to_snapshot("numerical_results", f"{trait} corners", corners, 0.25)
    roi = ridgelight.extract(ridgelight.load_session(path), settings).roi
    for field, tolerance in [("normals", 2e-3), ("depth", 0.02)]:
        statistics = compute_block_statistics(getattr(roi, field))
        assert_close_to_snapshot("numerical_results", f"{trait} ROI {field}", statistics, tolerance)


@pytest.mark.parametrize("method", ["default", "least-squares"])
def test_reconstruct_release_session_returns_release_statistics(method):
    scan = ridgelight.load_session(FIXTURE_DIRECTORY / "session")
    surface = ridgelight.reconstruct(scan, method=method)
    mask = surface.mask
    for field, image, tolerance in [
        ("mask", mask, 2e-3),
        ("normals", surface.normals * mask[..., None], 2e-3),
        ("albedo", surface.albedo / np.median(surface.albedo[mask]) * mask, 5e-3),
        ("depth", (surface.depth - surface.distance_mm) * mask, 0.05),
    ]:
        statistics = compute_block_statistics(image)
        assert_close_to_snapshot("numerical_results", f"{method} {field}", statistics, tolerance)
    assert_close_to_snapshot("numerical_results", f"{method} distance", surface.distance_mm, 0.5)


@pytest.mark.parametrize("trait", ["palm", "knuckle"])
def test_render_scan_fixed_presentation_returns_release_statistics(trait):
    rig = ridgelight.Rig.load(FIXTURE_DIRECTORY / "rigs" / f"{trait}.toml").binned(4)
    scan = ridgelight.render_scan(rig, ridgelight.Presentation(person=3, visit=1, trait=trait))
    statistics = compute_block_statistics(np.stack(list(scan.frames), axis=-1), block_count=2)
    # In 12-bit counts.
    assert_close_to_snapshot("numerical_results", f"rendered {trait}", statistics, 1.0)
