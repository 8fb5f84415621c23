from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ridgelight_recognition.normalization.denoising import denoise_roi
from ridgelight_recognition.roi import Roi
from tests.support.palms import create_palm_roi


def add_slope_noise(roi, sigma, seed=0):
    noise = np.random.default_rng(seed).normal(0, sigma, roi.normals.shape) * [1, 1, 0]
    return Roi.from_normals(roi.normals + noise)


def compute_rms_error(roi, truth):
    return np.sqrt(np.square(roi.normals - truth.normals).mean())


def test_denoise_roi_integrable_normals_are_unchanged():
    truth = create_palm_roi(0)
    denoised = denoise_roi(truth)
    np.testing.assert_array_equal(denoised.normals, truth.normals)
    assert denoised.signal_fraction > 0.99


@settings(max_examples=10)
@given(st.integers(0, 1000), st.floats(0.12, 0.2))
def test_denoise_roi_white_noise_reduces_error(seed, sigma):
    truth = create_palm_roi(0)
    noisy = add_slope_noise(truth, sigma, seed)
    assert compute_rms_error(denoise_roi(noisy), truth) < 0.6 * compute_rms_error(noisy, truth)


@pytest.mark.parametrize("sigma", [0, 0.01])
def test_denoise_roi_plane_has_no_signal(sigma):
    plane = Roi.from_depth(np.zeros((128, 128)))
    assert denoise_roi(add_slope_noise(plane, sigma)).signal_fraction < 0.15


def test_denoise_roi_occluded_pixels_stay_invalid():
    normals = add_slope_noise(create_palm_roi(0), 0.15).normals
    normals[:30, :40] = 0
    roi = replace(Roi.from_normals(normals), hand="left")
    denoised = denoise_roi(roi)
    np.testing.assert_array_equal(denoised.valid, roi.valid)
    np.testing.assert_array_equal(denoised.normals[:30, :40], roi.normals[:30, :40])
    assert denoised.hand == "left"
