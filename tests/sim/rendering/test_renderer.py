"""The renderer against closed-form equations, on planes and simple shapes."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import DARK
from ridgelight_sim.rendering.height_field import HeightField, Pose
from ridgelight_sim.rendering.renderer import HeightFieldScene

RIG = Rig.reference().binned(8)
# As documented: a white card that faces an LED at the working distance gives 85% of the white
# level. The reference LEDs are 140 mm off the axis and 220 mm above that card.
REFERENCE_INTENSITY = 4095 * 0.85 * (140**2 + 220**2)


def create_card(albedo=0.5, specular=0.0):
    return HeightField.from_albedo(np.full((200, 200), albedo), 1.0, specular)


def replace_camera_fields(rig, **overrides):
    return rig.model_copy(update={"camera": rig.camera.model_copy(update=overrides)})


def normalize_vectors(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def intersect_plane(pose, rig=RIG):
    camera = rig.camera
    rows, columns = np.indices((camera.height, camera.width))
    x, y = (columns - camera.cx) / camera.fx, (camera.cy - rows) / camera.fy
    rays = np.dstack([x, y, -np.ones_like(x)])
    normal = pose.rotation[:, 2]
    return rays * (pose.translation @ normal / (rays @ normal))[..., None], normal


def compute_irradiance(rig, light_index, points):
    light_vectors = rig.get_light_positions()[light_index] - points
    beam = (
        -normalize_vectors(light_vectors) @ rig.compute_light_axes()[light_index]
    ) ** rig.lights[light_index].beam_exponent
    return beam / (light_vectors**2).sum(-1), normalize_vectors(light_vectors)


def compute_interior_mask(scene):
    return cv2.erode(scene.truth().mask.astype(np.uint8), np.ones((5, 5))) > 0


@given(st.floats(0, 25), st.floats(0, 360), st.floats(290, 380), st.integers(0, 7), st.floats(0, 3))
def test_render_frame_lambertian_plane_matches_near_light_equation(
    tilt, direction, distance, light_index, exponent
):
    lights = tuple(item.model_copy(update={"beam_exponent": exponent}) for item in RIG.lights)
    rig = RIG.model_copy(update={"lights": lights})
    pose = Pose.from_angles(distance, tilt, direction, 30)
    scene = HeightFieldScene(rig, create_card(0.3), pose)
    points, normal = intersect_plane(pose)
    irradiance, light_vectors = compute_irradiance(rig, light_index, points)
    expected = REFERENCE_INTENSITY * 0.3 * irradiance * (light_vectors @ normal)
    interior_mask = compute_interior_mask(scene)
    assert np.median(abs(scene.render_frame(light_index, 0) / expected - 1)[interior_mask]) < 0.03
    truth = scene.truth()
    np.testing.assert_allclose(truth.depth[interior_mask], -points[interior_mask, 2], atol=0.02)
    assert abs(truth.normals[interior_mask] - normal).max() < 1e-4


def test_render_frame_specular_plane_matches_ggx_lobe():
    pose, alpha, normal_reflectance = Pose.from_angles(320), 0.3, 0.1
    scene = HeightFieldScene(
        RIG, replace(create_card(0.0, normal_reflectance), roughness=alpha), pose
    )
    points, normal = intersect_plane(pose)
    irradiance, light_vectors = compute_irradiance(RIG, 2, points)
    view_vectors = -normalize_vectors(points)
    half_vectors = normalize_vectors(light_vectors + view_vectors)
    distribution = alpha**2 / (np.pi * ((half_vectors @ normal) ** 2 * (alpha**2 - 1) + 1) ** 2)
    masking = np.prod(
        [
            2 * cosine / (cosine + np.sqrt(alpha**2 + (1 - alpha**2) * cosine**2))
            for cosine in (light_vectors @ normal, view_vectors @ normal)
        ],
        axis=0,
    )
    lobe = np.pi * normal_reflectance * distribution * masking / (4 * (view_vectors @ normal))
    expected = REFERENCE_INTENSITY * irradiance * lobe
    ratio = (scene.render_frame(2, 0) / expected)[compute_interior_mask(scene)]
    assert np.median(ratio) == pytest.approx(1, abs=0.02)
    assert ratio.std() < 0.1


def test_render_frame_step_edge_casts_shadow_of_expected_length():
    rig, surface = Rig.reference().binned(2), create_card()
    x, _ = surface.body_grid.compute_coordinates()
    wall = replace(surface, height=surface.height + np.float32(20) * ((x > -1) & (x < 21)))
    profiles = [
        HeightFieldScene(rig, item).render_frame(0, 0)[250:262].mean(0) for item in (wall, surface)
    ]
    shaded_mm = (
        (np.flatnonzero(profiles[0] < 0.5 * profiles[1]) - rig.camera.cx) * 320 / rig.camera.fx
    )
    assert shaded_mm.max() < surface.body_grid.pitch
    assert shaded_mm.min() == pytest.approx(-20 * 140 / 200, abs=4)


def test_render_frame_ambient_light_has_shot_noise_and_clips_at_white_level():
    rig = replace_camera_fields(RIG, black_level=100.0)
    for ambient in (0.1, 0.8):
        scene = HeightFieldScene(rig, create_card(1.0), ambient=ambient)
        first, second = (
            scene.render_frame(DARK, 0)[compute_interior_mask(scene)].astype(float)
            for _ in range(2)
        )
        electrons = (first.mean() - 100) / 3995 * 10_500
        assert (first - second).std() / 2**0.5 == pytest.approx(
            electrons**0.5 * 3995 / 10_500, 0.05
        )
    scene = HeightFieldScene(rig, create_card(1.0), ambient=3)
    assert (scene.render_frame(DARK, 0)[compute_interior_mask(scene)] == 4095).all()


def test_render_frame_flicker_modulates_ambient_at_twice_mains_frequency():
    scene = HeightFieldScene(RIG, create_card(), ambient=0.5, flicker=0.3)
    levels = np.array(
        [
            scene.render_frame(DARK, step_index)[compute_interior_mask(scene)].mean()
            for step_index in range(6)
        ]
    )
    np.testing.assert_allclose(levels[:3], levels[3:], rtol=0.01)
    assert levels.std() / levels.mean() == pytest.approx(0.3 / 2**0.5, 0.03)


def test_truth_distorted_lens_matches_opencv_projection():
    distortion = (-0.2, 0.05, 0.004, -0.003, 0.0)
    rig = replace_camera_fields(Rig.reference().binned(2), distortion=distortion)
    image = np.zeros((201, 201))
    image[18:23, 178:183] = 0.8
    pose = Pose.from_angles(320, 15, 40, 10)
    marker = HeightFieldScene(rig, HeightField.from_albedo(image, 1.0), pose).truth().albedo
    rows, columns = np.indices(marker.shape)
    camera = rig.camera
    matrix = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    point = (pose.rotation @ [80, 80, 0] + pose.translation) * [1, -1, -1]
    expected = cv2.projectPoints(
        point[None], np.zeros(3), np.zeros(3), matrix, np.array(distortion)
    )
    actual = [np.average(axis, weights=marker) for axis in (columns, rows)]
    np.testing.assert_allclose(actual, expected[0].ravel(), atol=0.1)
