from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ridgelight import load_source
from ridgelight_acquisition.rig import Light, Rig
from ridgelight_acquisition.scan import DARK, Scan
from ridgelight_reconstruction.registration.motion_estimation import Aligner, estimate_motion
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.staging import render_scan
from tests.support.poses import measure_roi_misregistration, sample_presentation
from tests.support.reconstruction_accuracy import DILIGENT_RING_INDICES, measure_registration_error

BINNED_RIG = Rig.reference().binned(2)
IDENTITIES = np.tile(np.eye(2, 3), (10, 1, 1))


@pytest.mark.parametrize("trait", ["palm", "knuckle"])
@pytest.mark.parametrize("person", [0, 5])
def test_estimate_motion_with_tremor_recovers_transforms(trait, person):
    rig = Rig.reference(trait)
    error, motion = measure_roi_misregistration(
        rig, sample_presentation(rig, person, trait=trait, tremor_px=3)
    )
    assert error < 0.25
    assert motion.largest_px == pytest.approx(3, abs=0.6)
    np.testing.assert_array_equal(motion.transforms[motion.reference], np.eye(2, 3))


@settings(max_examples=12)
@given(st.integers(0, 1000), st.sampled_from(["palm", "knuckle"]))
def test_estimate_motion_static_hand_returns_identities(person, trait):
    rig = Rig.reference(trait).binned(2)
    motion = estimate_motion(
        render_scan(rig, sample_presentation(rig, person, trait=trait, tremor_px=0))
    )
    np.testing.assert_array_equal(motion.transforms, IDENTITIES)
    assert motion.largest_px == 0


def test_estimate_motion_flat_print_registers_by_albedo():
    presentation = sample_presentation(BINNED_RIG, 2, kind="print", tremor_px=1.5)
    error, _ = measure_roi_misregistration(BINNED_RIG, presentation)
    assert error < 0.1


def test_estimate_motion_shallow_relief_registers_by_shading():
    presentation = sample_presentation(BINNED_RIG, 2, relief_scale=0.2, tremor_px=1.5)
    error, _ = measure_roi_misregistration(BINNED_RIG, presentation)
    assert error < 0.3


def test_estimate_motion_fast_hand_reports_large_displacement():
    presentation = sample_presentation(BINNED_RIG, 1, tremor_px=15)
    _, motion = measure_roi_misregistration(BINNED_RIG, presentation)
    assert motion.largest_px > 12


def test_aligner_after_aborted_scan_equals_batch_result():
    aligner = Aligner(BINNED_RIG)
    aborted_scan, scan = (render_scan(BINNED_RIG, Presentation(n, tremor_px=1.5)) for n in (0, 1))
    for current_scan, step_count in ((aborted_scan, 5), (scan, 11)):
        for step, light in enumerate(current_scan.order[:step_count]):
            aligner.add(
                step, light, current_scan.ambient if light == DARK else current_scan.frames[light]
            )
        if current_scan is aborted_scan:
            with pytest.raises(ValueError, match="one frame for each light"):
                aligner.motion()
    np.testing.assert_array_equal(aligner.motion().transforms, estimate_motion(scan).transforms)


def test_estimate_motion_independent_rendering_recovers_shifts():
    rng = np.random.default_rng(0)
    height, albedo = (cv2.GaussianBlur(rng.normal(size=(240, 300)), (0, 0), 2) for _ in range(2))
    y_slope, x_slope = np.gradient(3 * height)
    angles = np.arange(8) * np.pi / 4
    lights = np.c_[0.6 * np.cos(angles), 0.6 * np.sin(angles), np.full(8, 0.8)]
    shading = np.tensordot(lights, [-x_slope, y_slope, np.ones_like(y_slope)], 1) / np.hypot(
        1, np.hypot(y_slope, x_slope)
    )
    frames = (0.5 + 0.2 * height + 0.1 * albedo) * shading
    rig = Rig(lights=[Light(direction=tuple(light)) for light in lights])
    assert measure_registration_error(Scan(frames.astype(np.float32), rig), 3) < 0.15


@pytest.mark.parametrize("value", [0, 900, 4095])
@pytest.mark.parametrize("shape", [(1, 1), (65, 67), (200, 90)])
def test_estimate_motion_uniform_frames_returns_identities(shape, value):
    camera = BINNED_RIG.camera.model_copy(update={"width": None, "height": None})
    scan = Scan(
        np.full((10, *shape), value, np.uint16), BINNED_RIG.model_copy(update={"camera": camera})
    )
    np.testing.assert_array_equal(estimate_motion(scan).transforms, IDENTITIES)


def test_estimate_motion_empty_scene_reports_zero_displacement():
    assert estimate_motion(render_scan(BINNED_RIG, None)).largest_px == 0


def test_estimate_motion_other_dtype_and_scale_gives_same_transforms():
    scan = render_scan(BINNED_RIG, Presentation(tremor_px=1.5))
    expected = estimate_motion(scan).transforms @ [320, 256, 1]
    for frames in (scan.frames / np.float32(4095), (scan.frames >> 4).astype(np.uint8)):
        estimated = estimate_motion(replace(scan, frames=frames)).transforms @ [320, 256, 1]
        np.testing.assert_allclose(estimated, expected, atol=0.25)


def test_estimate_motion_diligent_cat_recovers_shifts(data_directory):
    scan = load_source(data_directory / "diligent" / "cat").with_lights(DILIGENT_RING_INDICES)
    assert estimate_motion(scan).largest_px == 0
    assert measure_registration_error(scan, 3) < 0.2
