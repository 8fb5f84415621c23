from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ridgelight.pipeline.roi_extraction import extract, inspect_scan
from ridgelight.settings import Settings
from ridgelight.sources.loading import load_source
from ridgelight_core.errors import Retake
from ridgelight_core.limit_check import find_first_failure
from ridgelight_recognition.presentation_attack_detection import PAD_GATES, check_presentation
from ridgelight_recognition.roi import compute_normals_from_depth
from ridgelight_reconstruction.surface import Evidence, Surface, Window
from ridgelight_sim.presentation import ATTACKS, Presentation
from ridgelight_sim.staging import render_scan
from tests.support.palm_relief import load_palm_depths
from tests.support.poses import perturb_rig, sample_presentation
from tests.support.whole_hands import BINNED_RIGS

LIGHT_INDICES = np.arange(8)
ROTATIONS = [(LIGHT_INDICES + shift) % 8 for shift in range(1, 8)]
REFLECTIONS = [(shift - LIGHT_INDICES) % 8 for shift in range(8)]


def get_failed_gates(scan, trait="palm"):
    checks = inspect_scan(scan, Settings(trait=trait)).checks
    return {check.gate for check in checks if not check.passed}


def find_failed_pad_gate(normals, albedo=None, mask=None):
    """Run PAD on the given arrays, independently of the simulator and the solver."""
    zeros = np.zeros(normals.shape[:2], np.float32)
    albedo = zeros + 0.5 if albedo is None else albedo.astype(np.float32)
    mask = np.ones(zeros.shape, bool) if mask is None else mask
    window, evidence = Window(0, 0, *zeros.shape), Evidence(*[zeros] * 5)
    normals = np.ascontiguousarray(normals, np.float32)
    surface = Surface(normals, albedo, zeros, mask, "mm", window, evidence, pixel_mm=0.5)
    checks = check_presentation(surface, surface, "palm", 0.5)
    failed_check = find_first_failure(checks)
    return failed_check and failed_check.gate


def generate_smooth_noise(seed):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(128, 128)), (0, 0), 2)
    return noise / noise.std()


@pytest.mark.parametrize("trait", BINNED_RIGS)
@pytest.mark.parametrize("person", [0, 5])
def test_inspect_scan_bona_fide_on_miscalibrated_rig_passes(trait, person):
    rig = BINNED_RIGS[trait]
    scan = render_scan(perturb_rig(rig, person), Presentation(person, 1, trait))
    assert get_failed_gates(replace(scan, rig=rig), trait) == set()


@pytest.mark.parametrize("trait", BINNED_RIGS)
@pytest.mark.parametrize("kind", ATTACKS)
@settings(max_examples=3)
@given(person=st.integers(0, 1000))
def test_extract_attack_raises_retake(trait, kind, person):
    rig = BINNED_RIGS[trait]
    scan = render_scan(rig, sample_presentation(rig, person, trait=trait, kind=kind))
    with pytest.raises(Retake):
        extract(scan, Settings(trait=trait))


@pytest.mark.parametrize("kind", ["print", "curved_print"])
def test_extract_cut_out_print_fails_only_pad(kind):
    scan = render_scan(BINNED_RIGS["palm"], Presentation(kind=kind, cut_out=True))
    assert get_failed_gates(scan) & PAD_GATES
    assert extract(scan, Settings(attack_checks=False)).roi.trait == "palm"


@pytest.mark.parametrize("trait", BINNED_RIGS)
def test_inspect_scan_rotated_or_reflected_light_order_fails(trait):
    scan = render_scan(BINNED_RIGS[trait], Presentation(1, 1, trait, tremor_px=0))
    assert not get_failed_gates(scan, trait)
    for permutation in ROTATIONS + REFLECTIONS:
        assert get_failed_gates(replace(scan, frames=scan.frames[[*permutation, 8, 9]]), trait), (
            permutation
        )


def test_inspect_scan_two_swapped_frames_fails_lights_gate():
    scan = render_scan(BINNED_RIGS["palm"], Presentation(1, 1))
    frames = scan.frames[[0, 1, 3, 2, *range(4, 10)]]
    assert "lights" in get_failed_gates(replace(scan, frames=frames))


@given(st.integers(0, 1000), st.floats(0.05, 0.3))
def test_check_presentation_rotated_or_reflected_slopes_fail(seed, height_mm):
    normals = compute_normals_from_depth(height_mm * generate_smooth_noise(seed), 0.5)
    assert find_failed_pad_gate(normals) is None
    rotations = [0.5**0.5 * np.array([[1, -1], [1, 1]]), [[0, -1], [1, 0]]]
    reflections = [[[1, 0], [0, -1]], [[0, 1], [1, 0]]]
    for matrix in rotations + reflections:
        transformed = np.dstack([normals[..., :2] @ matrix, normals[..., 2]])
        assert find_failed_pad_gate(transformed) in PAD_GATES


@given(st.integers(0, 1000), st.floats(0.05, 0.6))
def test_check_presentation_albedo_leakage_fails_flat_gate(seed, contrast):
    log_albedo = contrast * generate_smooth_noise(seed)
    gradient_y, gradient_x = np.gradient(log_albedo)
    ones = np.ones_like(log_albedo)
    misregistered = [0.3 * gradient_x, -0.3 * gradient_y, ones]
    specular = [0.2 * log_albedo, 0.1 * log_albedo, ones]
    for components in (misregistered, specular):
        assert find_failed_pad_gate(np.dstack(components), 0.3 * np.exp(log_albedo)) == "flat"


@pytest.mark.parametrize(("rim_sign", "expected_gate"), [(1, None), (0, "flat"), (-1, "lights")])
def test_check_presentation_faint_relief_requires_convex_rim(rim_sign, expected_gate):
    radius_mm = np.hypot(*np.mgrid[-64:64, -64:64] / 2)
    rim_depth = np.maximum(radius_mm - 18, 0) ** 2 / 15
    normals = compute_normals_from_depth(
        0.015 * generate_smooth_noise(0) + rim_sign * rim_depth, 0.5
    )
    assert find_failed_pad_gate(normals, mask=radius_mm < 28) == expected_gate


def test_check_presentation_pixels_outside_mask_are_ignored():
    mask = np.hypot(*np.mgrid[-64:64, -64:64]) < 45
    normals = compute_normals_from_depth(0.03 * generate_smooth_noise(0), 0.5)
    masked_normals = np.where(mask[..., None], normals, [0, 0, 1])
    assert find_failed_pad_gate(masked_normals, 0.4 * mask, mask) is None


def test_check_presentation_real_knuckles_and_palm_relief_pass(data_directory):
    knuckle_paths = sorted(data_directory.glob("knuckles/**/surfNormal.mat"))
    assert len(knuckle_paths) == 4
    for path in knuckle_paths:
        assert find_failed_pad_gate(load_source(path, Settings(trait="knuckle")).normals) is None
    for depth in load_palm_depths(data_directory, 1, 1)[:, 0]:
        assert find_failed_pad_gate(compute_normals_from_depth(depth, 0.5)) is None


@pytest.mark.parametrize(("relief_scale", "expected_gates"), [(0.3, set()), (0, {"flat"})])
def test_inspect_scan_convex_hand_needs_only_shallow_relief(relief_scale, expected_gates):
    scan = render_scan(BINNED_RIGS["palm"], Presentation(1, 1, relief_scale=relief_scale))
    assert get_failed_gates(scan) & PAD_GATES == expected_gates
