from dataclasses import replace

import numpy as np
import pytest

from ridgelight import InputError, Rig, Scan, Window, load_folder, reconstruct
from tests.support.rendering import build_ring_rig, render_skin_scan
from tests.support.shapes import (
    BUMP_NORMALS,
    LIGHTS,
    compute_angle_deg,
    create_ring_lights,
    create_sphere,
    render_bumps,
    render_sphere_frames,
    write_image_directory,
)

FRAMES = render_bumps(LIGHTS)
RING = create_ring_lights(12)
ANGLES = np.column_stack([np.arange(8) * 45, np.degrees(np.arcsin(LIGHTS[:, 2])), np.full(8, 300)])


def create_scan(frames, lights, noise_std=0.003, mask=None):
    noise = np.random.default_rng(0).normal(0, noise_std, frames.shape)
    rig = Rig(lights=[{"direction": direction} for direction in lights.tolist()])
    return Scan(np.float32(frames + noise), rig, mask=mask)


@pytest.mark.parametrize(
    ("frames", "lights", "expected_message"),
    [
        (FRAMES, LIGHTS[[3, 6, 0, 5, 2, 7, 1, 4]], "do not explain the frames"),
        (FRAMES, LIGHTS[[0, 1, 5, 3, 4, 2, 6, 7]], "exchanging frame 2 and frame 5"),
        (FRAMES, ANGLES, "not angles"),
        (FRAMES, LIGHTS * (1, -1, 1), "negate y, or else negate x"),
        (FRAMES, LIGHTS[:, [1, 0, 2]], "swap x and y"),
        (render_bumps(RING), np.roll(RING, -1, 0), "by 150 degrees.* by 330 degrees"),
        (render_bumps(RING[::4]), RING[::-4], "mirrored or rotated"),
        (FRAMES[[0] * 8], LIGHTS, "same in every frame"),
        (render_bumps(LIGHTS, 200), LIGHTS, "lamps are near"),
        (render_bumps(RING[::3], 120), RING[::3], "lamps are near"),
        (0.7 * FRAMES + 0.2, LIGHTS, "ambient light"),
        (FRAMES ** (1 / 1.8), LIGHTS, "gamma of about 1.8"),
        (FRAMES**2.2, LIGHTS, "response to linear"),
    ],
)
def test_reconstruct_contradictory_lights_raise_with_cause(frames, lights, expected_message):
    scan = create_scan(frames, lights)
    with pytest.raises(InputError, match=f"{expected_message}.*allow_inconsistent"):
        reconstruct(scan, "least-squares")
    assert reconstruct(scan, "least-squares", allow_inconsistent=True).mask.any()
    assert reconstruct(scan, "least-squares", window=Window(0, 0, 64, 64)).mask.any()


def test_reconstruct_identical_frames_raise():
    with pytest.raises(InputError, match="same image"):
        reconstruct(create_scan(FRAMES[[0] * 12], RING, noise_std=0))


def test_reconstruct_lights_rotated_by_half_turn_are_found_by_outline():
    scan = create_scan(render_sphere_frames(), LIGHTS * (-1, -1, 1), mask=create_sphere()[1])
    with pytest.raises(InputError, match="negate x and y"):
        reconstruct(scan)


def test_reconstruct_near_lights_in_camera_axes_raise():
    scan = render_skin_scan(build_ring_rig(binning=8))[0]
    lights = [
        {"position_mm": tuple(position), "beam_exponent": light.beam_exponent}
        for light, position in zip(
            scan.rig.lights, scan.rig.get_light_positions() * (1, -1, -1), strict=True
        )
    ]
    with pytest.raises(InputError, match="axes of the lights"):
        reconstruct(replace(scan, rig=Rig.parse({**dict(scan.rig), "lights": lights}, "test")))


@pytest.mark.parametrize("seed", range(8))
def test_reconstruct_noise_and_calibration_error_are_accepted(seed):
    rng = np.random.default_rng(seed)
    lights = create_ring_lights(3 + seed, rng.uniform(40, 65))
    assumed_lights = lights + rng.normal(0, 0.02, lights.shape)
    surface = reconstruct(create_scan(render_bumps(lights), assumed_lights, rng.uniform(0, 0.02)))
    assert compute_angle_deg(surface.normals, BUMP_NORMALS).mean() < 6


@pytest.mark.parametrize("light_count", [4, 6, 12])
def test_reconstruct_unequal_lamps_give_true_normals(light_count):
    lights = create_ring_lights(light_count)
    gains = np.resize([0.6, 1.2, 0.8, 1.4, 1], light_count)[:, None, None]
    surface = reconstruct(create_scan(render_bumps(lights) * gains, lights))
    assert compute_angle_deg(surface.normals, BUMP_NORMALS).mean() < 1


@pytest.mark.parametrize("lights", [None, [83, 79, 55, 31, 35, 24, 48, 72]])
def test_reconstruct_diligent_reading_is_refused_only_if_shuffled(data_directory, lights):
    scan = load_folder(data_directory / "diligent" / "reading", lights)
    reconstruct(scan, "least-squares", integrator="frankot-chellappa")
    order = np.random.default_rng(0).permutation(len(scan.frames)).tolist()
    shuffled_scan = replace(scan, rig=scan.rig.with_lights(order))
    with pytest.raises(InputError, match="do not explain"):
        reconstruct(shuffled_scan, "least-squares", integrator="frankot-chellappa")


def test_reconstruct_holes_in_mask_do_not_hide_outline():
    mask = create_sphere()[1]
    mask[14:48:4, 22:56:4] = False
    with pytest.raises(InputError, match="negate x and y"):
        reconstruct(create_scan(render_sphere_frames(), LIGHTS * (-1, -1, 1), mask=mask))


def test_reconstruct_gloss_under_four_lights_is_solved_or_named_as_cause(tmp_path):
    lights = create_ring_lights(4)
    half_vectors = lights + np.array([0, 0, 1])
    half_vectors /= np.linalg.norm(half_vectors, axis=1, keepdims=True)
    highlights = np.moveaxis(BUMP_NORMALS @ half_vectors.T, 2, 0) ** 40
    frames = 0.6 * (render_bumps(lights) + highlights)
    scan = load_folder(write_image_directory(tmp_path, frames=frames, lights=lights))
    assert compute_angle_deg(reconstruct(scan).normals, BUMP_NORMALS).mean() < 1.5
    with pytest.raises(InputError, match="at least 6 on a glossy subject"):
        reconstruct(scan, "least-squares")


@pytest.mark.parametrize("seed", [5, 13, 15, 39])
def test_reconstruct_inexact_directions_of_four_lights_are_not_fitted_as_gains(seed):
    rng = np.random.default_rng(seed)
    lights = create_ring_lights(4, rng.uniform(45, 70))
    surface = reconstruct(create_scan(render_bumps(lights), lights + rng.normal(0, 0.06, (4, 3))))
    assert compute_angle_deg(surface.normals, BUMP_NORMALS).mean() < 6


def test_reconstruct_16_bit_gamma_under_four_lights_raises(tmp_path):
    lights = create_ring_lights(4)
    write_image_directory(tmp_path, frames=render_bumps(lights) ** (1 / 2.2), lights=lights)
    with pytest.raises(InputError, match="response to srgb"):
        reconstruct(load_folder(tmp_path))
