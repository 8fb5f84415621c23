import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ridgelight_acquisition.rig import Light, Rig
from ridgelight_acquisition.scan import Scan
from ridgelight_core.image_io import read_image
from ridgelight_recognition.quality.cast_checks import check_translucency
from ridgelight_recognition.roi import Translucency
from ridgelight_recognition.translucency import measure_translucency, pair_bands
from ridgelight_reconstruction.surface import Window

AZIMUTHS = np.radians([*range(0, 360, 45), 10, 190])
DIRECTIONS = np.c_[0.55 * np.cos(AZIMUTHS), 0.55 * np.sin(AZIMUTHS), np.full(10, 0.835)]


def render_two_bands(seed, fine_gain, band="red", shift_px=0):
    """Shade a pigmented surface whose fine relief is multiplied by `fine_gain` in `band`."""
    rng = np.random.default_rng(seed)
    fine, coarse, pigment = (
        cv2.GaussianBlur(rng.normal(size=(128, 128)), (0, 0), sigma) for sigma in (1, 14, 1.5)
    )
    frames, lights = [], []
    for index, direction in enumerate(DIRECTIONS):
        is_secondary = index >= 8
        height = 0.6 * fine * (fine_gain if is_secondary else 1) + 90 * coarse
        y_slope, x_slope = np.gradient(height)
        albedo = 0.7 + 0.05 * pigment if is_secondary else 0.4 + 0.1 * pigment
        frame = albedo * np.tensordot(direction, [-x_slope, y_slope, np.ones_like(height)], 1)
        frame = np.roll(frame, shift_px * is_secondary, 1)
        frames.append(frame + rng.normal(0, 0.005, frame.shape))
        lights.append(Light(direction=tuple(direction), band=band if is_secondary else "white"))
    return Scan(np.array(frames, np.float32), Rig(lights=lights))


def measure_whole_scan(scan, pixel_mm=0.5):
    mask = np.ones(scan.shape, bool) if scan.mask is None else scan.mask
    pairs = pair_bands(scan, Window(0, 0, *scan.shape), mask, pixel_mm)
    return pairs and measure_translucency(pairs, pixel_mm)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.floats(0.6, 1), st.integers(0, 3), st.sampled_from([0, 1, 9]))
def test_measure_translucency_shifted_frames_and_missing_light_recovers_gain(
    seed, fine_gain, shift_px, missing_index
):
    scan = render_two_bands(seed, fine_gain, shift_px=shift_px)
    scan = scan.with_lights([index for index in range(10) if index != missing_index])
    assert measure_whole_scan(scan).ratio == pytest.approx(fine_gain, abs=0.05)


def test_measure_translucency_shorter_secondary_band_inverts_ratio():
    ratio, bands = measure_whole_scan(render_two_bands(0, 1.25, "blue"))
    assert (ratio, bands) == (pytest.approx(0.8, abs=0.04), ("blue", "white"))


def test_measure_translucency_one_band_returns_none():
    assert measure_whole_scan(render_two_bands(0, 1).with_lights(range(8))) is None


def test_measure_translucency_uniform_frames_fails_check():
    scan = render_two_bands(0, 1)
    translucency = measure_whole_scan(replace(scan, frames=np.ones_like(scan.frames)))
    assert math.isnan(translucency.ratio)
    assert not check_translucency(translucency, None).passed


@pytest.mark.parametrize("name", ["skin", "statuette", "cardboard"])
def test_measure_translucency_real_color_frames_passes_only_skin(data_directory, name):
    directory = data_directory / "near_light" / name
    frames = np.array([cv2.imread(str(directory / f"{i}.png"), -1) for i in range(1, 9)])
    ambient, rig = cv2.imread(str(directory / "ambient.png"), -1), Rig.load(directory / "rig.toml")
    blue, green, red = (Scan(frames[..., i], rig, ambient[..., i]) for i in range(3))
    mask = read_image(directory / "mask.png") > 0
    scan = replace(green, mask=mask, channels={"red": red, "blue": blue})
    translucency = measure_whole_scan(scan, 0.35)
    assert translucency.ratio == pytest.approx(0.7 if name == "skin" else 1, abs=0.05)
    assert check_translucency(translucency, None).passed == (name == "skin")


@given(st.floats(0.5, 1.05))
def test_check_translucency_enrolled_value_always_passes(ratio):
    enrolled = Translucency(ratio, ("white", "red"))
    assert check_translucency(enrolled._replace(ratio=ratio + 0.03), enrolled).passed


def test_check_translucency_reference_of_other_bands_uses_population_limit():
    probe = Translucency(0.89, ("white", "red"))
    assert not check_translucency(probe, probe._replace(ratio=0.7)).passed
    assert check_translucency(probe, Translucency(0.7, ("blue", "red"))).passed
