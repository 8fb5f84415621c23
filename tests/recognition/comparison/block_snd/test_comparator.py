from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ridgelight import TRAITS, InputError, Retake, Roi, cut_depth, decide, make_template
from ridgelight_recognition.comparison.block_snd.comparator import BlockSndComparator
from ridgelight_recognition.comparison.selection import METHOD_NAMES
from ridgelight_recognition.decision.thresholds import get_default_thresholds
from tests.support.false_surfaces import (
    X,
    Y,
    generate_featureless_surfaces,
    generate_flattened_surfaces,
)
from tests.support.palms import build_index, create_palm_roi, create_roi, get_matched_identity

COMPARATOR = BlockSndComparator()


@given(st.floats(-100, 600), st.floats(-0.3, 0.3), st.floats(-0.3, 0.3))
def test_compare_depth_offset_and_tilt_preserve_scores(palm_index, offset, x_slope, y_slope):
    depth = cut_depth("palm", 2, 5)
    expected, actual = (
        palm_index.compare(Roi.from_depth(each), [20, 30])
        for each in (depth, depth + offset + x_slope * X + y_slope * Y)
    )
    assert actual == pytest.approx(expected, abs=1e-3)


def warp_roi(trait, depth, scale=1.0, angle_deg=0.0, shift=(0, 0), stretch_px=0.0):
    """Return the ROI of a moved and stretched `depth`; what leaves it is not measured."""
    height, width = depth.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), angle_deg, scale)
    rows, columns = np.indices(depth.shape, np.float32)
    points = np.dstack([columns + shift[0], rows + shift[1]])
    points += stretch_px * np.dstack([np.sin(rows / 20), np.sin(columns / 20)])
    points = cv2.transform(points, matrix)
    warped = cv2.remap(depth, points, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    is_inside = ((points >= 0) & (points <= (width - 1, height - 1))).all(axis=2)
    return replace(Roi.from_depth(warped, trait), valid=is_inside)


@pytest.mark.parametrize(
    "motion",
    [
        {"scale": 0.8},
        {"scale": 1.25},
        {"angle_deg": -14},
        {"angle_deg": 7},
        {"shift": (30, 0)},
        {"shift": (0, -24)},
        {"stretch_px": 4},
        {"scale": 0.87, "angle_deg": 6, "shift": (-12, 8), "stretch_px": 2},
    ],
    ids=str,
)
@pytest.mark.parametrize("trait", ["palm", "knuckle"])
def test_compute_score_matrix_misaligned_mate_passes_threshold(trait, motion):
    index = build_index([[create_roi(trait, subject)] for subject in range(4)])
    probe = warp_roi(trait, cut_depth(trait, 2, 5), **motion)
    is_match = (
        index.compute_score_matrix([probe])[0] <= get_default_thresholds(trait).compute_threshold()
    )
    assert is_match.tolist() == [False, False, True, False]


def test_decide_scaled_palm_matches_in_wide_search(palm_index):
    probe = warp_roi("palm", cut_depth("palm", 2, 5), scale=0.79, shift=(14, 0))
    assert get_matched_identity(palm_index, probe) == "2"


@pytest.mark.parametrize("trait", TRAITS)
def test_decide_identical_copy_matches(trait):
    roi = create_roi(trait, 0)
    assert get_matched_identity(build_index([[roi]]), roi) == "0"


@pytest.mark.parametrize("size", [16, 32])
@pytest.mark.parametrize("surrounding", ["impostor", "unmeasured", "tiles"])
def test_decide_small_patch_of_mate_never_matches(palm_index, surrounding, size):
    patch = cut_depth("palm", 2, 0)[48 : 48 + size, 48 : 48 + size]
    is_patch = (abs(X + 16 - size / 2) < size / 2) & (abs(Y + 16 - size / 2) < size / 2)
    depth = cut_depth("palm", 99)
    if surrounding == "tiles":
        depth = np.pad(patch, (48, 80 - size), "symmetric")
    depth[is_patch] = patch.ravel() - patch.mean() + depth[is_patch].mean()
    roi = replace(Roi.from_depth(depth), valid=is_patch if surrounding == "unmeasured" else None)
    assert get_matched_identity(palm_index, roi, claim="2") is None


def test_decide_invalid_pixels_are_ignored(palm_index):
    roi, invalid_mask = create_palm_roi(2, 5), (X < 0) & (Y < 0)
    corrupted_normals = np.where(invalid_mask[..., None], create_palm_roi(7).normals, roi.normals)
    expected, actual = (
        decide(palm_index, replace(roi, normals=normals, valid=~invalid_mask))
        for normals in (roi.normals, corrupted_normals)
    )
    assert actual == expected
    assert actual.identity == "2"
    with pytest.raises(Retake, match="hidden"):
        decide(palm_index, replace(roi, valid=np.zeros_like(invalid_mask)))


def test_compare_plane_returns_max_score():
    plane = Roi.from_depth(np.zeros((128, 128)))
    assert COMPARATOR.compare(plane, [make_template(create_palm_roi(0))]) == pytest.approx([0.5])


def test_decide_featureless_surface_fails_quality_check_and_threshold(palm_index):
    threshold = get_default_thresholds("palm").compute_threshold()
    for name, depth in generate_featureless_surfaces(np.random.default_rng(0)):
        roi = Roi.from_depth(depth)
        assert palm_index.compute_score_matrix([roi]).min() > threshold, name
        with pytest.raises(Retake, match=r"too little relief|steeper"):
            decide(palm_index, roi)


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_decide_flattened_impostor_never_matches(palm_index, method):
    for name, depth in generate_flattened_surfaces(cut_depth("palm", 99), np.random.default_rng(0)):
        assert get_matched_identity(palm_index, Roi.from_depth(depth), method=method) is None, name


@pytest.mark.parametrize("height_mm", [0.5, 3])
def test_decide_shared_occluder_matches_only_mated_probes(height_mm):
    def create_occluded_roi(subject, sample):
        depth = cut_depth("palm", subject, sample)
        return Roi.from_depth(np.where((X < 0) & (Y < 0), depth.min() - height_mm, depth))

    index = build_index([[create_occluded_roi(0, 0)], [create_palm_roi(1)]])
    identities = [get_matched_identity(index, create_occluded_roi(s, 1)) for s in range(4)]
    assert identities == ["0", "1", None, None]


def test_compare_ear_penalizes_nonrigid_shift():
    reference = create_roi("ear", 0)
    shifted, sheared = (np.roll(reference.depth, (step, step), (0, 1)) for step in (1, -1))
    sheared[:, 32:] = shifted[:, 32:]
    shifted_score, sheared_score = (
        COMPARATOR.compare(Roi.from_depth(depth, "ear"), [make_template(reference)])[0]
        for depth in (shifted, sheared)
    )
    assert shifted_score + 0.05 < sheared_score


@pytest.mark.parametrize("trait", TRAITS)
def test_serialize_template_round_trip_preserves_fields(trait):
    template = make_template(create_roi(trait, 0))
    data = COMPARATOR.serialize_template(template)
    restored = COMPARATOR.deserialize_template(data, trait)
    for field in ("code_bits", "key_codes", "labels"):
        assert np.array_equal(getattr(restored, field), getattr(template, field))
    with pytest.raises(InputError, match="bytes"):
        COMPARATOR.deserialize_template(data[:-1], trait)
