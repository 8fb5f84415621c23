import numpy as np
import pytest
from scipy.io import loadmat

from ridgelight import InputError, reconstruct_source, save_session
from ridgelight_core import limits
from ridgelight_core.image_io import read_image
from tests.support.rendering import build_ring_rig, render_skin_scan
from tests.support.shapes import (
    BUMP_NORMALS,
    LIGHTS,
    compute_angle_deg,
    create_ring_lights,
    create_sphere,
    encode_srgb,
    render_bumps,
    render_sphere_frames,
    write_image,
    write_image_directory,
)


def test_reconstruct_source_least_squares_uses_saturated_channel_unmarked(tmp_path):
    frames = (render_sphere_frames()[..., None] * (0.6, 0.6, 1.3)).clip(0, 1)
    result = reconstruct_source(write_image_directory(tmp_path, frames=frames), "least-squares")
    expected_normals, mask, _ = create_sphere(radius_fraction=0.6)
    assert compute_angle_deg(result.surface.normals, expected_normals)[mask].mean() < 1


@pytest.mark.parametrize("light_count", [3, 4, 8])
@pytest.mark.parametrize("gamma", [1, 1.8, 2.2])
def test_reconstruct_source_untagged_8_bit_frames_are_right_or_ask_for_response(
    tmp_path, light_count, gamma
):
    lights = create_ring_lights(light_count)
    frames = render_bumps(lights) ** (1 / gamma)
    write_image_directory(tmp_path, dtype=np.uint8, frames=frames, lights=lights)
    if gamma == 1 or (gamma == 2.2 and light_count > 3):
        surface = reconstruct_source(tmp_path).surface
    else:
        with pytest.raises(InputError, match="set response to srgb"):
            reconstruct_source(tmp_path)
        surface = reconstruct_source(tmp_path, response=gamma).surface
    assert compute_angle_deg(surface.normals, BUMP_NORMALS).mean() < 1


@pytest.mark.parametrize("encode", [np.asarray, encode_srgb])
def test_reconstruct_source_unequal_lamps_are_fitted_and_reported(tmp_path, encode):
    frames = render_bumps(LIGHTS) * np.linspace(0.5, 1.3, 8)[[3, 0, 7, 2, 5, 1, 4, 6], None, None]
    result = reconstruct_source(write_image_directory(tmp_path, "{}.png", np.uint8, encode(frames)))
    assert compute_angle_deg(result.surface.normals, BUMP_NORMALS).mean() < 1
    assert "intensities were fitted" in result.notes[-1]


def test_reconstruct_source_signed_names_report_alphabetical_order(tmp_path):
    write_image_directory(tmp_path, frames=[])
    names = sorted(f"x{x}_y{y}.png" for x in (-1, 1) for y in (-2, -1, 1, 2))
    for name, frame in zip(names, render_bumps(LIGHTS), strict=True):
        write_image(tmp_path / name, frame)
    with pytest.raises(InputError, match=r"paired in order with x1_y1\.png.*alphabetical order"):
        reconstruct_source(tmp_path)


@pytest.mark.parametrize("ambient", [0, 0.05])
def test_reconstruct_source_near_lights_without_ambient_frame_are_reported(tmp_path, ambient):
    save_session(render_skin_scan(build_ring_rig(binning=8), ambient=ambient)[0], tmp_path)
    notes = reconstruct_source(tmp_path, align=False).notes
    assert ("no ambient frame" in " ".join(notes)) == (not ambient)


@pytest.mark.parametrize("align", [False, True])
def test_reconstruct_source_disk_backed_stack_equals_in_memory(tmp_path, monkeypatch, align):
    write_image(write_image_directory(tmp_path) / "mask.png", create_sphere()[1], np.uint8)
    expected = reconstruct_source(tmp_path, align=align).surface
    monkeypatch.setattr(limits, "MAX_IN_MEMORY_STACK_BYTES", 0)
    actual = reconstruct_source(tmp_path, align=align).surface
    np.testing.assert_array_equal(actual.normals, expected.normals)


def test_reconstruct_source_polyu_palm_preserves_depth(tmp_path):
    depth = np.sin(np.indices((128, 128)).sum(0) / 12).astype("<f4")
    depth.tofile(tmp_path / "palm.dat")
    surface = reconstruct_source(tmp_path / "palm.dat").surface
    assert (surface.depth_unit, surface.pixel_mm) == ("mm", 0.5)
    assert (surface.depth - depth).std() < 0.01


def test_reconstruct_source_diligent_cat_matches_published_error(data_directory):
    source = data_directory / "diligent" / "cat"
    normals = reconstruct_source(source, "least-squares").surface.normals
    errors = compute_angle_deg(normals, loadmat(source / "Normal_gt.mat")["Normal_gt"])
    assert errors[read_image(source / "mask.png") > 0].mean() == pytest.approx(8.41, abs=0.02)


def test_reconstruct_source_rti_leaf_has_concave_relief(data_directory):
    depth = reconstruct_source(data_directory / "rti_leaf").surface.depth
    stalk_profile, vein_profile = depth[200:240, 140:180].mean(0), depth[160:195, 105:115].mean(1)
    for profile in stalk_profile, vein_profile:
        relief = profile - np.linspace(profile[0], profile[-1], len(profile))
        assert relief.max() > -2 * relief.min()
