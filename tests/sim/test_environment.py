"""Backgrounds, imaging defects and 3D motion, against projective geometry."""

import cv2
import numpy as np
import pytest

from ridgelight import Background, ImagingDefects, InputError, Presentation, Rig, stage
from ridgelight_sim.rendering.height_field import HeightField, Pose
from ridgelight_sim.rendering.renderer import HeightFieldScene

RIG = Rig.reference("palm").binned(4)
FOCAL_LENGTH_PX, CENTER_COLUMN = RIG.camera.fx, RIG.camera.cx


def render_card(side_mm, light_index=0, step_index=0, **options):
    card = HeightField.from_albedo(np.full((side_mm, side_mm), 0.5), 1.0)
    scene = HeightFieldScene(RIG, card, Pose.from_angles(320), **options)
    return scene.render_frame(light_index, step_index).astype(np.float32)


def test_frame_wall_has_shadow_on_ray_from_light():
    lit, shadowed = (
        render_card(20, background=Background(distance_mm=420, cast_shadows=cast_shadows))
        for cast_shadows in (False, True)
    )
    light_x, _, light_z = RIG.lights[0].position_mm
    expected_x = -light_x * (420 - 320) / (320 + light_z)
    columns = np.nonzero(shadowed < 0.5 * lit)[1]
    expected_column = CENTER_COLUMN + FOCAL_LENGTH_PX * expected_x / 420
    assert columns.mean() == pytest.approx(expected_column, abs=1)


def test_frame_velocity_displaces_and_blurs_subject():
    still = render_card(20, step_index=3)[128]
    moving = render_card(20, step_index=3, velocity_mm_s=(600, 0, 0))[128]
    center = np.flatnonzero(moving > moving.max() / 2).mean()
    assert center == pytest.approx(CENTER_COLUMN + FOCAL_LENGTH_PX * 30 / 320, abs=1)
    assert np.diff(moving).max() / moving.max() < 0.5 * np.diff(still).max() / still.max()


def test_truth_angular_velocity_tilts_normals():
    card = HeightField.from_albedo(np.ones((40, 40)), 1.0)
    truth = HeightFieldScene(RIG, card, angular_velocity_deg_s=(0, 300, 0)).truth(6)
    assert truth.normals[128, 160] == pytest.approx([0.5, 0, 0.866], abs=0.01)


def test_frame_fixed_pattern_is_common_to_lights_and_dirt_shadow_is_not():
    def correlate_lights(**fields):
        ratios = [
            render_card(100, index, defects=ImagingDefects(**fields))
            / render_card(100, index, seed=1)
            for index in (0, 4)
        ]
        return np.corrcoef([ratio[90:166, 122:198].ravel() for ratio in ratios])[0, 1]

    assert correlate_lights(fixed_pattern_noise=0.1) > 0.9
    # The dirt in the line of sight is common to both lights, and has half of the variance.
    assert 0.25 < correlate_lights(window_dirt=0.8) < 0.7


def test_frame_vignetting_dims_corners():
    ratio = cv2.blur(render_card(500, defects=ImagingDefects(vignetting=0.4)), (5, 5))
    ratio /= cv2.blur(render_card(500), (5, 5))
    assert (ratio[128, 160], ratio[0, -1]) == pytest.approx((1, 0.6), abs=0.03)


def test_stage_relief_scale_scales_crease_slopes():
    flat, shallow, deep = (
        stage(RIG, Presentation(relief_scale=scale)).truth().normals[120:170, 140:180]
        for scale in (0, 0.4, 1)
    )
    assert (shallow - flat).std() / (deep - flat).std() == pytest.approx(0.4, abs=0.05)


@pytest.mark.parametrize("fields", [{"albedo": 2}, {"kind": "sky"}, {"distance": 500}])
def test_background_invalid_field_raises_input_error(fields):
    with pytest.raises(InputError, match=next(iter(fields))):
        Background(**fields)
