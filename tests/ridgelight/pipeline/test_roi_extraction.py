"""ROI extraction and the quality gates, on simulated scans."""

import gc
import weakref
from dataclasses import replace
from unittest import mock

import cv2
import numpy as np
import pytest

from ridgelight.pipeline import scan_analysis
from ridgelight.pipeline.roi_extraction import extract, inspect_scan
from ridgelight.settings import Settings
from ridgelight.simulation.rig_design import RigDesign
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import Scan
from ridgelight_core.errors import InputError, Retake
from ridgelight_recognition.comparison.block_snd.comparator import BlockSndComparator
from ridgelight_recognition.comparison.block_snd.template import make_template
from ridgelight_recognition.decision.recognition import decide
from ridgelight_recognition.search.index import Index
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.staging import render_scan, stage
from tests.support.live_station import wait_until
from tests.support.poses import sample_max_tremor_presentation
from tests.support.whole_hands import BINNED_RIGS, render_hand_scan


def correlate_normals(first_roi, second_roi, max_shift_px=14):
    """Return the peak correlation of the high-pass filtered normals of two ROIs."""
    image, template = (
        (roi.normals - cv2.GaussianBlur(roi.normals, (0, 0), 5))[..., :2]
        for roi in (first_roi, second_roi)
    )
    interior = slice(max_shift_px, -max_shift_px)
    return cv2.matchTemplate(image, template[interior, interior], cv2.TM_CCOEFF_NORMED).max()


@pytest.mark.parametrize(
    ("rig_name", "trait", "expected_hand"),
    [("palm", "palm", "left"), ("knuckle", "knuckle", None), ("palm", "knuckle", "left")],
)
def test_extract_different_poses_give_same_roi(rig_name, trait, expected_hand):
    second_pose = {
        "visit": 1,
        "rotation_deg": 200,
        "tilt_deg": 18,
        "distance_mm": 0.88 * BINNED_RIGS[rig_name].working_distance_mm,
        "tremor_px": 1.5,
    }
    scans = [
        render_hand_scan(rig_name, trait=trait, hand="left", finger="middle", **fields)
        for fields in ({}, second_pose, {"person": 9})
    ]
    settings = Settings(trait=trait, finger="middle", attack_checks=rig_name == trait)
    reference, mated, non_mated = (extract(scan, settings).roi for scan in scans)
    non_mated_score = correlate_normals(reference, non_mated)
    assert correlate_normals(reference, mated) > max(0.55, non_mated_score + 0.1)
    assert (reference.hand, reference.origin) == (expected_hand, scans[0].digest)
    assert reference.finger == ("middle" if trait == "knuckle" else None)
    assert mated.pixel_mm == pytest.approx(reference.pixel_mm, rel=0.08)


def test_extract_frees_frames_without_garbage_collection():
    scan = replace(render_hand_scan())  # The original is cached.
    reference = weakref.ref(scan)
    gc.disable()
    try:
        extract(scan)
        del scan
        wait_until(lambda: reference() is None)
    finally:
        gc.enable()


def test_extract_and_decide_wrong_argument_type_raise_input_error():
    with pytest.raises(InputError, match="must be a Scan, not str"):
        extract("session")
    with pytest.raises(InputError, match="must be a Roi, not Extraction"):
        decide(Index("palm"), extract(render_hand_scan()))


def test_extract_cast_too_small_for_translucency_raises_retake():
    scan = render_hand_scan(trait="knuckle", kind="cast", person=501, visit=1, tremor_px=3)
    with pytest.raises(Retake, match="higher resolution"):
        extract(scan, Settings(trait="knuckle"))


# Regression cases on the simulator, not an estimate of accuracy.
@pytest.mark.parametrize("person", [4085, 4115])
def test_extract_specular_dark_knuckle_gives_low_mated_score(person):
    rig, rois = BINNED_RIGS["knuckle"], []
    for pose_seed in (0, 1):
        presentation = sample_max_tremor_presentation(rig, "knuckle", person, pose_seed)
        scan = render_scan(rig, replace(presentation, skin_tone="dark"))
        rois.append(extract(scan, Settings(trait="knuckle")).roi)
    assert BlockSndComparator("default").compare(rois[0], [make_template(rois[1])])[0] < 0.18


def test_extract_fine_surface_covers_only_roi():
    extraction = extract(render_hand_scan())
    corners, (top, left, height, width, _) = extraction.corners, extraction.fine_surface.window
    assert ((corners > [left, top]) & (corners < [left + width, top + height])).all()
    assert extraction.fine_surface.mask.sum() < 1.5 * cv2.contourArea(np.float32(corners))


@pytest.mark.parametrize(
    ("expected_gate", "expected_advice", "fields"),
    [
        ("out_of_frame", "middle", {"offset_mm": (0, -110), "rotation_deg": 0}),
        ("out_of_frame", "middle", {"offset_mm": (190, 0), "rotation_deg": 0}),
        ("too_near", "away", {"distance_mm": 205}),
        ("too_far", "closer", {"distance_mm": 480}),
        ("tilted", "flat", {"tilt_deg": 42}),
        ("fingers_closed", "spread", {"spread": 0}),
        ("blurred", "focus", {"defocus_px": 2.5}),
        ("moved", "still", {"tremor_px": 9}),
        ("clipped", "back", {"exposure": 5}),
        ("dark", "exposure", {"exposure": 0.01}),
        ("ambient", "shade", {"ambient": 1.2}),
        ("flat", "live hand", {"kind": "print", "cut_out": True}),
    ],
)
def test_extract_capture_fault_raises_retake_with_its_gate(expected_gate, expected_advice, fields):
    with pytest.raises(Retake, match=expected_advice) as raised:
        extract(render_hand_scan(**fields))
    assert raised.value.gate == expected_gate


@pytest.mark.parametrize(
    ("fields", "expected_call_count"),
    [({"tremor_px": 9}, 0), ({"tilt_deg": 42}, 1), ({"kind": "print", "cut_out": True}, 2)],
)
def test_extract_failed_check_skips_later_reconstructions(fields, expected_call_count):
    spy = mock.patch.object(scan_analysis, "reconstruct", wraps=scan_analysis.reconstruct)
    with spy as reconstruct, pytest.raises(Retake):
        extract(render_hand_scan(**fields))
    assert reconstruct.call_count == expected_call_count


def test_extract_directional_lights_without_camera_model_gives_same_roi():
    rig = BINNED_RIGS["palm"]
    directions = rig.compute_light_directions()
    distant_lights = [{"position_mm": position} for position in (20_000 * directions).tolist()]
    scan = render_scan(Rig.parse({**dict(rig), "lights": distant_lights}, "test"), Presentation(3))
    directional_lights = [{"direction": direction} for direction in directions.tolist()]
    directional_rig = Rig.parse({"lights": directional_lights}, "test")
    roi = extract(Scan(16 * scan.frames, directional_rig, 16 * scan.ambient)).roi
    assert correlate_normals(extract(render_hand_scan()).roi, roi) > 0.7


def test_inspect_scan_after_failure_reports_all_gates_in_order():
    inspection = inspect_scan(render_hand_scan(tilt_deg=42))
    assert inspection.failed_check.gate == "tilted"
    assert [check.gate for check in inspection.checks] == [
        *("no_hand", "moved", "out_of_frame", "ambient", "clipped", "dark"),
        *("too_near", "too_far", "size", "tilted", "blurred", "fingers_closed", "covered"),
        *("lights", "lights", "flat", "lights", "lights", "lights", "relief"),
    ]


@pytest.mark.parametrize("trait", BINNED_RIGS)
def test_inspect_scan_empty_or_unlit_scene_fails_no_hand_gate(trait):
    empty_scan = render_scan(BINNED_RIGS[trait], None)
    for scan in (empty_scan, replace(empty_scan, frames=0 * empty_scan.frames)):
        assert inspect_scan(scan, Settings(trait=trait)).failed_check.gate == "no_hand"


def test_inspect_scan_print_fails_unless_attack_checks_disabled():
    print_scan = render_hand_scan(kind="print", cut_out=True)
    assert inspect_scan(print_scan).failed_check.gate == "flat"
    assert extract(print_scan, Settings(attack_checks=False)).roi.trait == "palm"


def test_inspect_scan_values_are_invariant_to_exposure_and_skin_tone():
    scans = (
        render_hand_scan(skin_tone="very_light"),
        render_hand_scan(skin_tone="dark", exposure=0.4),
    )
    bright_values, dim_values = (
        {check.gate: check.value for check in inspect_scan(scan).checks} for scan in scans
    )
    for gate in ("blurred", "fingers_closed", "too_far"):
        assert dim_values[gate] == pytest.approx(bright_values[gate], rel=0.15)


@pytest.mark.parametrize(
    ("person", "distance_mm", "expected_gate"),
    [(3, 368, None), (4, 368, None), (7, 368, None), (3, 500, "too_far")],
)
def test_inspect_scan_small_ring_reports_too_far_only_if_true(person, distance_mm, expected_gate):
    design = RigDesign(led_count=8, red_leds=False, ring_diameter_mm=70, ring_offset_mm=0)
    rig = design.build_rig().binned(2)
    scan = render_scan(rig, Presentation(person, 2, distance_mm=distance_mm))
    failed_check = inspect_scan(scan).failed_check
    assert (failed_check and failed_check.gate) == expected_gate


def test_extract_close_up_with_deep_wrinkles_centers_roi_on_joint():
    rig = Rig.reference("knuckle")
    presentation = sample_max_tremor_presentation(rig, "knuckle", 12, 1)
    corners = extract(render_scan(rig, presentation), Settings(trait="knuckle")).corners
    joint = stage(rig, presentation).truth().landmarks["forefinger_joint"]
    assert np.linalg.norm(corners.mean(0) - joint) < 0.2 * np.linalg.norm(corners[1] - corners[0])
