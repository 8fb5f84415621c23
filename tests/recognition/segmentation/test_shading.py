"""Segmentation and registration in simulated rooms, against the renderer's ground truth."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from ridgelight import Background, Presentation, inspect_scan, render_scan, stage
from ridgelight_recognition.segmentation.shading import segment_by_shading, segment_trackable_area
from ridgelight_reconstruction.photometric_stereo.observations import read_window_frames
from ridgelight_reconstruction.registration.motion_estimation import estimate_motion
from ridgelight_reconstruction.surface import Window
from ridgelight_sim.rendering.renderer import HeightFieldScene
from tests.support.whole_hands import BINNED_RIGS, render_hand_scan

RIG = BINNED_RIGS["palm"]
BACKGROUNDS = {
    "wall": Background(albedo=0.85, distance_mm=420),
    "unshadowed_wall": Background(albedo=0.85, distance_mm=420, cast_shadows=False),
    "unshadowed_patches": Background(kind="patches", distance_mm=545, cast_shadows=False),
    "clutter": Background(kind="clutter", distance_mm=500),
    "torso": Background(kind="torso", distance_mm=480),
}
each_background = pytest.mark.parametrize("background", BACKGROUNDS.values(), ids=BACKGROUNDS)


@each_background
def test_segment_by_shading_dark_hand_in_room_equals_true_mask(background):
    rig = RIG.binned(2)
    scene = stage(rig, Presentation(5, tremor_px=0, sleeve=False, background=background))
    scan = render_scan(rig, scene).with_lights(rig.primary_indices)
    mask = segment_by_shading(np.float32(scan.frames) - scan.ambient, scan.rig, 1)
    true_mask, kernel = np.uint8(scene.truth().mask), np.ones((5, 5), np.uint8)
    assert mask[cv2.erode(true_mask, kernel) > 0].mean() > 0.95
    assert mask[cv2.dilate(true_mask, kernel) == 0].mean() < 0.005


@each_background
def test_inspect_scan_moving_hand_in_room_gives_roi_of_black_backdrop(background):
    fields = {"tremor_px": 1.5, "watch": True, "sleeve": True}
    expected = inspect_scan(render_hand_scan(**fields))
    inspection = inspect_scan(render_hand_scan(background=background, **fields))
    assert inspection.failed_check is None
    side_px = np.linalg.norm(expected.corners[1] - expected.corners[0])
    assert np.abs(inspection.corners - expected.corners).max() < 0.08 * side_px


@pytest.mark.parametrize("name", ["wall", "clutter"])
def test_inspect_scan_empty_room_fails_no_hand_gate(name):
    scan = render_scan(RIG, HeightFieldScene(RIG, None, background=BACKGROUNDS[name]))
    assert inspect_scan(scan).failed_check.gate == "no_hand"


def test_inspect_scan_closed_fingers_in_room_fails_fingers_closed_gate():
    scan = render_hand_scan(spread=0, background=BACKGROUNDS["wall"])
    assert inspect_scan(scan).failed_check.gate == "fingers_closed"


@pytest.mark.parametrize("name", ["wall", "unshadowed_patches"])
def test_inspect_scan_cut_out_print_in_room_fails(name):
    scan = render_hand_scan(kind="curved_print", cut_out=True, background=BACKGROUNDS[name])
    assert inspect_scan(scan).failed_check.gate in ("flat", "no_hand")


def test_segment_trackable_area_hand_drifting_before_checkerboard_gives_its_motion():
    rig = RIG.with_lights(RIG.primary_indices)
    scene = stage(rig, Presentation(3, tremor_px=0, sleeve=False, ambient=0))
    scan, hand_mask = render_scan(rig, scene), scene.truth().mask
    checkerboard = np.where((np.indices(scan.shape) // 12).sum(0) % 2, 900, 250)
    shifts_px = np.array([2 * scan.order.index(index) for index in range(len(rig.lights))])
    frames = [
        np.where(np.roll(hand_mask, shift_px, 1), np.roll(frame, shift_px, 1), checkerboard)
        for frame, shift_px in zip(scan.frames, shifts_px, strict=True)
    ]
    scan = replace(scan, frames=np.uint16(frames))
    overview = read_window_frames(scan, Window(0, 0, *scan.shape, 2))
    motion = estimate_motion(scan, segment_trackable_area(overview, rig, 2))
    center_columns = motion.transforms[:, 0] @ [*np.argwhere(hand_mask).mean(0)[::-1], 1]
    assert np.ptp(center_columns - shifts_px) < 1
