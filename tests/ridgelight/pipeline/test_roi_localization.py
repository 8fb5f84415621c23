"""ROI localization in photographs, against the simulator's true landmarks and on real data."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from ridgelight.pipeline.roi_localization import locate_region
from ridgelight.settings import Settings
from ridgelight_core.errors import InputError
from ridgelight_recognition.traits import FINGERS
from tests.support.photographs import (
    PADDINGS,
    correlate_creases,
    get_side_length,
    measure_palm_alignment,
    measure_rotation_error,
)
from tests.support.whole_hands import render_hand_photograph


def generate_smooth_noise(seed, grid_shape):
    """Return 512 x 640 noise of about unit variance, interpolated from `grid_shape` samples."""
    samples = np.random.default_rng(seed).normal(size=grid_shape)
    return cv2.resize(samples, (640, 512), interpolation=cv2.INTER_CUBIC)


def assert_same_roi(modified_image, original_image, tolerance=0.1):
    location = locate_region(np.uint8(modified_image))
    expected = locate_region(original_image).corners
    assert location.reason is None
    assert np.abs(location.corners - expected).max() < tolerance * get_side_length(expected)


def assert_roi_on_joint(location, true_landmarks, finger):
    joint, top_side = true_landmarks[f"{finger}_joint"], location.corners[1] - location.corners[0]
    joint_to_tip = true_landmarks[f"{finger}_tip"] - joint
    assert location.reason is None
    assert np.linalg.norm(location.corners.mean(0) - joint) < 0.2 * np.linalg.norm(top_side)
    assert top_side @ joint_to_tip > 0.98 * np.linalg.norm(top_side) * np.linalg.norm(joint_to_tip)


@pytest.mark.parametrize("hand", ["left", "right"])
@pytest.mark.parametrize("rotation_deg", [0, 100, 215])
def test_locate_region_palm_is_centered_and_oriented(hand, rotation_deg):
    photograph, true_landmarks = render_hand_photograph(
        hand=hand, rotation_deg=rotation_deg, ring=True, sleeve=True
    )
    location = locate_region(photograph)
    assert (location.reason, location.hand) == (None, hand)
    center_error = np.linalg.norm(location.corners.mean(0) - true_landmarks["palm_centre"])
    assert center_error < 0.15 * get_side_length(location.corners)
    left_valley = true_landmarks["valley_0" if hand == "left" else "valley_2"]
    assert np.linalg.norm(location.corners - left_valley, axis=1).argmin() == 0
    relative_side, midline_offset = measure_palm_alignment(location)
    assert 0.6 < relative_side < 0.9
    assert midline_offset < 0.08


@given(st.floats(0, 360), st.sampled_from(PADDINGS))
def test_locate_region_rotated_photograph_gives_rotated_corners(angle_deg, padding):
    location = locate_region(render_hand_photograph()[0])
    assert measure_rotation_error(location, angle_deg, padding) < 0.03


def test_locate_region_cropped_fingertips_give_same_roi():
    photograph, true_landmarks = render_hand_photograph(rotation_deg=0)
    top_row = int(true_landmarks["valley_1"][1]) - 15
    location = locate_region(photograph[top_row:])
    expected = locate_region(photograph).corners - [0, top_row]
    assert location.reason is None
    assert np.abs(location.corners - expected).max() < 0.03 * get_side_length(location.corners)


def test_locate_region_cropped_palm_fails_out_of_frame_gate():
    photograph, true_landmarks = render_hand_photograph(rotation_deg=0)
    row_count = int(true_landmarks["palm_centre"][1]) + 25
    assert locate_region(photograph[:row_count]).gate == "out_of_frame"


@pytest.mark.parametrize(
    "color",
    [(245, 245, 245), (215, 200, 150), (170, 115, 50), (190, 40, 40), (110, 150, 190)],
    ids=["white", "beige", "wood", "red", "blue"],
)
def test_locate_region_colored_background_gives_same_roi(color):
    photograph, _ = render_hand_photograph()
    alpha = np.clip((photograph[..., :1] - 30.0) / 40, 0, 1)
    background = np.minimum((1 + 0.06 * generate_smooth_noise(0, (4, 120))[..., None]) * color, 255)
    assert_same_roi(alpha * photograph + (1 - alpha) * background, photograph)


def draw_symmetric_hand(valley_span_px=80):
    """Return a gray close-up of four fingers on a palm 150 px wide, without thumb or creases."""
    gray = np.full((400, 400), 10, np.uint8)
    cv2.rectangle(gray, (125, 180), (275, 400), 200, cv2.FILLED)
    for slope in (-1, 1):
        for base_offset, tip_offset in ((0.25, 0.4), (0.72, 1.25)):
            base_column, tip_column = (
                round(200 + slope * offset * valley_span_px) for offset in (base_offset, tip_offset)
            )
            cv2.line(gray, (base_column, 180), (tip_column, 40), 200, 28)
    cv2.ellipse(gray, (200, 182), (60, 14), 0, 180, 360, 200, cv2.FILLED)
    return gray


def test_locate_region_symmetric_hand_has_roi_but_no_side():
    location = locate_region(draw_symmetric_hand())
    assert (location.reason, location.hand) == (None, None)


def test_locate_region_splayed_fingers_keep_roi_inside_palm():
    location = locate_region(draw_symmetric_hand(valley_span_px=98))
    assert location.reason is None
    assert get_side_length(location.corners) == pytest.approx(0.75 * 150, rel=0.03)


def test_locate_region_fingers_fading_into_dark_give_same_roi():
    photograph, true_landmarks = render_hand_photograph(rotation_deg=0)
    span = np.linalg.norm(true_landmarks["valley_2"] - true_landmarks["valley_0"])
    pixels = np.dstack(np.indices(photograph.shape[:2])[::-1])
    distances = np.linalg.norm(pixels - true_landmarks["palm_centre"], axis=2) / span
    assert_same_roi(10 + photograph[..., 0] * np.exp(-1.2 * distances**2), photograph, 0.3)


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("half_width", [1.0, 1.15, 1.3])
def test_locate_region_cropped_thumb_never_gives_wrong_side(half_width, is_mirrored):
    photograph, true_landmarks = render_hand_photograph(hand="right", rotation_deg=0)
    valley_columns = [true_landmarks[name][0] for name in ("valley_0", "valley_2")]
    margin = half_width * np.ptp(valley_columns)
    start, stop = (round(np.mean(valley_columns) + offset) for offset in (-margin, margin))
    location = locate_region(photograph[:, start:stop][:, :: -1 if is_mirrored else 1])
    assert location.corners is not None
    assert location.hand in (None, "left" if is_mirrored else "right")


def test_locate_region_wide_dark_ring_gives_same_roi():
    photograph, _ = render_hand_photograph(rotation_deg=0, ring=False)
    left, middle, right = locate_region(photograph).landmarks.hand.valleys
    span = np.linalg.norm(right - left)
    endpoints = np.int32([left, middle] - np.array([0, 0.19 * span]))
    occluded = cv2.line(photograph.copy(), *endpoints, (8, 8, 8), round(0.11 * span))
    assert_same_roi(occluded, photograph, tolerance=0.06)


def test_locate_region_bright_border_line_is_not_replicated_into_padding():
    gray = np.maximum(render_hand_photograph(spread=0, distance_mm=330)[0][..., 0], 20)
    gray[:, -7:] = 200
    assert measure_rotation_error(locate_region(gray), 40, "black") < 0.05


def test_locate_region_hand_widest_at_closed_fingers_finds_valleys():
    gray = np.zeros((500, 400), np.uint8)
    palm_polygon = [[132, 390], [268, 390], [286, 255], [280, 215], [120, 215], [114, 255]]
    cv2.fillConvexPoly(gray, np.int32(palm_polygon), 200)
    cv2.line(gray, (200, 390), (200, 500), 200, 90)  # wrist
    cv2.line(gray, (260, 350), (345, 290), 200, 36)  # thumb
    for column, tip_row in ((140, 140), (180, 100), (220, 85), (260, 105)):
        cv2.line(gray, (column, 230), (column, tip_row), 200, 40)
    expected_valleys = [(160, 240), (200, 230), (240, 240)]
    for column, row in expected_valleys:
        cv2.line(gray, (column, row), (column, 100), 100, 2)
    assert np.abs(locate_region(gray).landmarks.hand.valleys - expected_valleys).max() < 10


@pytest.mark.parametrize("blur_sigma_px", [0.3, 2.5], ids=["gaps resolved", "gaps unresolved"])
def test_locate_region_closed_fingers_return_corners_and_failed_gate(blur_sigma_px):
    photograph, true_landmarks = render_hand_photograph(spread=0, rotation_deg=130, tilt_deg=0)
    location = locate_region(cv2.GaussianBlur(photograph, (0, 0), blur_sigma_px))
    corners = location.corners
    assert location.gate == "fingers_closed"
    center_error = np.linalg.norm(corners.mean(0) - true_landmarks["palm_centre"])
    assert center_error < 0.25 * get_side_length(corners)
    assert np.linalg.norm(corners - true_landmarks["middle_tip"], axis=1).argmin() in (0, 1)


@pytest.mark.parametrize("rotation_deg", [5, 80, 170, 290])
@pytest.mark.parametrize("distance_mm", [160, 220])
def test_locate_region_isolated_finger_is_oriented_to_tip(rotation_deg, distance_mm):
    photograph, true_landmarks = render_hand_photograph(
        "knuckle", trait="knuckle", rotation_deg=rotation_deg, distance_mm=distance_mm
    )
    location = locate_region(photograph, Settings(trait="knuckle"))
    assert_roi_on_joint(location, true_landmarks, "forefinger")
    assert location.hand is None


@pytest.mark.parametrize("finger", FINGERS)
@pytest.mark.parametrize("hand", ["left", "right"])
def test_locate_region_whole_hand_finds_requested_knuckle(hand, finger):
    photograph, true_landmarks = render_hand_photograph(
        trait="knuckle", hand=hand, rotation_deg=70, distance_mm=280, ring=True
    )
    location = locate_region(photograph, Settings(trait="knuckle", finger=finger))
    assert_roi_on_joint(location, true_landmarks, finger)
    assert location.hand == hand


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=12)), st.integers(1, 30))
@pytest.mark.filterwarnings("error")
def test_locate_region_arbitrary_image_returns_reason_or_finite_corners(samples, scale):
    gray = cv2.resize(samples, None, fx=scale, fy=scale)
    for trait in ("palm", "knuckle"):
        location = locate_region(gray, Settings(trait=trait))
        assert location.reason or np.isfinite(location.corners).all()


def test_locate_region_other_objects_fail_no_hand_gate():
    blank = np.zeros((400, 400), np.uint8)
    disk, rectangle = cv2.circle(blank.copy(), (200, 200), 90, 200, cv2.FILLED), blank.copy()
    rectangle[60:340, 120:280] = 200
    noise = np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)
    for image in (blank, disk, rectangle, noise):
        location = locate_region(image)
        assert (location.gate, location.corners) == ("no_hand", None)


@pytest.mark.parametrize("trait", ["palm", "knuckle"])
def test_locate_region_smooth_noise_returns_no_corners(trait):
    for seed in range(8):
        coarse_noise = generate_smooth_noise(seed, (6 + seed, 8 + seed))
        gray = 100 + 60 * coarse_noise + 15 * generate_smooth_noise(seed, (60, 80))
        image = np.uint8(np.clip(gray[..., None] * [1, 0.8, 0.7], 0, 255))
        assert locate_region(image, Settings(trait=trait)).corners is None


def test_locate_region_oversized_array_raises_input_error():
    with pytest.raises(InputError, match="60000 x 50000"):
        locate_region(np.broadcast_to(np.uint8(0), (50_000, 60_000)))


@pytest.mark.parametrize("trait", ["palm", "knuckle"])
def test_locate_region_real_figurine_returns_reason(data_directory, trait):
    assert locate_region(data_directory / "diligent" / "cat", Settings(trait=trait)).reason


def test_locate_region_real_photographs_are_aligned_and_repeatable(data_directory):
    locations = {
        path.stem: locate_region(path) for path in sorted((data_directory / "hands").glob("*/*"))
    }
    accepted = [location for location in locations.values() if location.reason is None]
    assert len(accepted) >= 0.95 * len(locations)
    for relative_side, midline_offset in map(measure_palm_alignment, accepted):
        assert 0.6 < relative_side < 0.9
        assert midline_offset < 0.1
    rotation_errors = [
        measure_rotation_error(location, 47 * index, PADDINGS[index % len(PADDINGS)])
        for index, location in enumerate(locations.values())
    ]
    assert np.quantile(rotation_errors, 0.9) < 0.03
    reference = locations["00051"]
    for mated_number in range(52, 61):
        assert correlate_creases(reference, locations[f"{mated_number:05}"])[0] > 0.7
    assert correlate_creases(reference, locations["00001"])[0] < 0.3


def test_locate_region_real_dim_palms_are_located(data_directory):
    paths = sorted((data_directory / "hand_photographs" / "infrared_dim").iterdir())
    assert np.mean([locate_region(path).reason is None for path in paths]) >= 0.8


def test_locate_region_real_close_ups_never_give_wrong_side(data_directory):
    paths = sorted((data_directory / "hand_photographs" / "phone").iterdir())
    sides = {path: side for path in paths if (side := locate_region(path).hand)}
    assert len(sides) > len(paths) / 2
    assert sides == {path: "left" if "_l_" in path.name else "right" for path in sides}
