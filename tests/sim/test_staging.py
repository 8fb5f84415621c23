from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import DARK
from ridgelight_core.errors import InputError
from ridgelight_sim.presentation import KINDS, SKIN_TONES, Presentation
from ridgelight_sim.staging import render_scan, stage
from tests.support.image_filters import apply_highpass
from tests.support.recorded_scene import RecordedScene

RIG = Rig.reference().binned(2)
LOW_RESOLUTION_RIG = Rig.reference().binned(8)
UPRIGHT = Presentation(tilt_deg=0, rotation_deg=0, distance_mm=320, tremor_px=0, sleeve=False)


def crop_window(image, point, radius=35):
    column, row = np.round(point).astype(int)
    return image[row - radius : row + radius, column - radius : column + radius]


def test_truth_normals_match_depth_gradient():
    rig = Rig.reference()
    truth, camera = stage(rig, replace(UPRIGHT, tilt_deg=15)).truth(), rig.camera
    rows, columns = np.indices(truth.depth.shape)
    x, y = (columns - camera.cx) / camera.fx, (camera.cy - rows) / camera.fy
    points = np.dstack([x, y, -np.ones_like(x)]) * truth.depth[..., None]
    normals = np.cross(
        *np.gradient(crop_window(points, truth.landmarks["palm_centre"], 90), axis=(0, 1))
    )
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    cosines = (normals * crop_window(truth.normals, truth.landmarks["palm_centre"], 90)).sum(2)
    assert np.degrees(np.arccos(np.minimum(cosines, 1))).mean() < 1


@pytest.mark.parametrize("person", range(4))
def test_truth_hand_has_human_proportions_and_consistent_landmarks(person):
    truth = stage(RIG, replace(UPRIGHT, person=person, size=1.0, spread=0.8)).truth()
    landmarks = {name: np.array(point) for name, point in truth.landmarks.items()}
    pixel_mm = 320 / RIG.camera.fx
    assert 170 < pixel_mm * np.linalg.norm(landmarks["middle_tip"] - landmarks["wrist"]) < 205
    assert 36 < pixel_mm * np.linalg.norm(landmarks["valley_0"] - landmarks["valley_2"]) < 48
    center_x, center_y = landmarks["palm_centre"]
    palm_row = truth.mask[round(center_y - 22 / pixel_mm), : round(center_x + 46 / pixel_mm)]
    assert 75 < pixel_mm * palm_row.sum() < 92
    for name, point in landmarks.items():
        neighborhood = crop_window(truth.mask, point, 5)
        assert neighborhood.any()
        assert neighborhood.all() != (name.startswith("valley") or name.endswith("tip")), name


@pytest.mark.parametrize(
    ("trait", "hand", "side"),
    [("palm", "right", 1), ("palm", "left", -1), ("knuckle", "right", -1), ("knuckle", "left", 1)],
)
def test_stage_trait_and_hand_determine_thumb_side(trait, hand, side):
    landmarks = (
        stage(LOW_RESOLUTION_RIG, replace(UPRIGHT, trait=trait, hand=hand)).truth().landmarks
    )
    assert np.sign(landmarks["thumb_tip"][0] - landmarks["little_tip"][0]) == side


def test_stage_narrow_view_shows_one_finger_at_requested_distance():
    truth = stage(
        Rig.reference("knuckle").binned(4), Presentation(trait="knuckle", distance_mm=210)
    ).truth()
    assert set(truth.landmarks) == {"forefinger_base", "forefinger_joint", "forefinger_tip"}
    assert crop_window(truth.depth, truth.landmarks["forefinger_joint"], 1) == pytest.approx(
        210, abs=0.6
    )


def test_render_scan_skin_tones_decrease_in_brightness():
    scans = (
        render_scan(LOW_RESOLUTION_RIG, replace(UPRIGHT, skin_tone=tone)) for tone in SKIN_TONES
    )
    assert (np.diff([scan.frames.mean() for scan in scans]) < 0).all()


def test_stage_red_light_or_defocus_reduces_crease_contrast():
    def measure_contrast(**overrides):
        scene = stage(RIG, replace(UPRIGHT, gloss=0, **overrides))
        right, left = (scene.render_frame(light_index, 0).astype(float) for light_index in (0, 4))
        slopes = cv2.GaussianBlur((right - left) / (right + left), (0, 0), 0.7)
        return crop_window(apply_highpass(slopes), scene.truth().landmarks["palm_centre"]).std()

    assert measure_contrast(light_colour="red") < 0.8 * measure_contrast(light_colour="blue")
    assert measure_contrast(defocus_px=3) < 0.6 * measure_contrast()


def test_stage_tremor_shifts_frames_by_requested_distance():
    scene = stage(RIG, replace(UPRIGHT, tremor_px=4))
    first, second = (apply_highpass(scene.render_frame(0, step_index)) for step_index in (0, 1))
    shift, _ = cv2.phaseCorrelate(first, second)
    assert np.hypot(*shift) == pytest.approx(4, abs=0.4)
    before, after = (scene.truth(step_index).landmarks["palm_centre"] for step_index in (0, 1))
    np.testing.assert_allclose(np.subtract(after, before), shift, atol=0.4)


@given(
    st.builds(
        Presentation,
        person=st.integers(0, 10**6),
        trait=st.sampled_from(["palm", "knuckle"]),
        kind=st.sampled_from(KINDS),
        close_up=st.booleans(),
        tilt_deg=st.floats(-75, 75),
        rotation_deg=st.floats(-360, 360),
        distance_mm=st.floats(100, 1000),
        offset_mm=st.tuples(st.floats(-400, 400), st.floats(-400, 400)),
        tremor_px=st.floats(0, 30),
        spread=st.floats(0, 1.5),
    )
)
def test_render_scan_any_presentation_is_deterministic(presentation):
    first = render_scan(LOW_RESOLUTION_RIG, presentation)
    second = render_scan(LOW_RESOLUTION_RIG, presentation)
    assert first.frames.max() <= 4095
    assert first.order == second.order
    np.testing.assert_array_equal(first.frames, second.frames)
    truth = stage(LOW_RESOLUTION_RIG, presentation).truth()
    np.testing.assert_allclose(np.linalg.norm(truth.normals, axis=2), 1, atol=1e-4)


def test_render_scan_same_scene_has_independent_noise():
    scene = stage(LOW_RESOLUTION_RIG, UPRIGHT)
    assert (
        render_scan(LOW_RESOLUTION_RIG, scene).digest
        != render_scan(LOW_RESOLUTION_RIG, scene).digest
    )


def test_render_scan_recorded_scene_ignores_light_order():
    recorded_scan = render_scan(LOW_RESOLUTION_RIG, UPRIGHT, (DARK, *range(10)))
    replayed = render_scan(
        LOW_RESOLUTION_RIG, RecordedScene(recorded_scan), (DARK, *reversed(range(10)))
    )
    np.testing.assert_array_equal(replayed.frames, recorded_scan.frames[::-1])


def test_render_scan_incomplete_order_raises_input_error():
    with pytest.raises(InputError, match="permutation"):
        render_scan(LOW_RESOLUTION_RIG, UPRIGHT, [0, 1, 2])
