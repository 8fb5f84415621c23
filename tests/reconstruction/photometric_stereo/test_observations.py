from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ridgelight_reconstruction.binning import bin_image
from ridgelight_reconstruction.photometric_stereo.observations import read_window_frames
from ridgelight_reconstruction.registration.motion_estimation import Motion
from ridgelight_reconstruction.surface import Window
from tests.support.rendering import build_ring_rig, render_skin_scan

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 9), st.sampled_from(["uint8", "uint16", "float32"]))
def test_bin_image_any_dtype_matches_numpy(seed, step, dtype):
    image = np.random.default_rng(seed).integers(0, 256, (23, 40)).astype(dtype)[:, 3:]
    height, width = (side // step for side in image.shape)
    bins = image[: height * step, : width * step].reshape(height, step, width, step)
    mean, clipped = bin_image(image, step, 250)
    assert np.allclose(mean, bins.mean((1, 3)))
    assert np.array_equal(clipped, bins.max((1, 3)) >= 250)


@pytest.mark.parametrize("step", [1, 2, 4])
def test_read_window_frames_with_motion_equals_static_frames(step):
    scan, _ = render_skin_scan(build_ring_rig(binning=2))
    shifts = step * np.array([(i - 3, 2 - i // 2) for i in range(8)])
    shifted_frames = np.stack(
        [np.roll(frame, shift, (1, 0)) for frame, shift in zip(scan.frames, shifts, strict=True)]
    )
    motion = Motion(np.array([np.c_[np.eye(2), shift] for shift in shifts]), largest_px=step)
    window = Window(41, 50, 120, 161, step)
    registered = read_window_frames(replace(scan, frames=shifted_frames), window, motion)
    assert np.allclose(registered, read_window_frames(scan, window), atol=0.01)
