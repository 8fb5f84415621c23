"""Measures of the accuracy and repeatability of a palm ROI in a photograph."""

import cv2
import numpy as np

from ridgelight.pipeline.roi_localization import locate_region

PADDINGS = ("black", "gray", "white", "replicated", "cropped")
CROP_SIZE_PX = 128


def get_side_length(corners):
    return np.linalg.norm(corners[1] - corners[0])


def rotate_photograph(photograph, angle_deg, padding):
    """Return `photograph` rotated about its center, and the (2, 3) affine transform."""
    size = np.array(photograph.shape[1::-1])
    transform = cv2.getRotationMatrix2D(tuple((size - 1) / 2), angle_deg, 1)
    if padding != "cropped":
        bounding_size = np.ceil(np.abs(transform[:, :2]) @ size).astype(int)
        transform[:, 2] += (bounding_size - size) / 2
        size = bounding_size
    border_mode = cv2.BORDER_REPLICATE if padding == "replicated" else cv2.BORDER_CONSTANT
    border_color = ({"gray": 128, "white": 255}.get(padding, 0),) * 3
    rotated = cv2.warpAffine(
        photograph, transform, size, None, cv2.INTER_LINEAR, border_mode, border_color
    )
    return rotated, transform


def measure_rotation_error(location, angle_deg, padding):
    """Return the maximum corner error after rotating the image, in ROI side lengths."""
    rotated, transform = rotate_photograph(location.image, angle_deg, padding)
    corners = locate_region(rotated).corners
    if corners is None or location.corners is None:
        return np.inf
    expected = location.corners @ transform[:, :2].T + transform[:, 2]
    return np.linalg.norm(corners - expected, axis=1).max() / get_side_length(expected)


def measure_palm_alignment(location):
    """Return the ROI's side length and its offset from the palm's midline, in palm widths.

    The palm width is the shortest chord of skin across the ROI's upper half, above the thumb.
    """
    top_left, top_right, _, bottom_left = location.corners
    red = location.image[..., 0]
    skin_mask = (red > 0.3 * np.median(_crop_roi(location, red))).astype(np.uint8)
    samples_per_side, center_index = 200, 300
    offsets = np.linspace(-1.5, 1.5, 2 * center_index + 1)[:, None]
    half_chords = []
    for row_fraction in (0.15, 0.25, 0.35):
        center = (top_left + top_right) / 2 + row_fraction * (bottom_left - top_left)
        points = (center + offsets * (top_right - top_left)).astype(np.float32)
        is_skin = cv2.remap(skin_mask, points[None], None, cv2.INTER_NEAREST)[0]
        halves = is_skin[center_index:], is_skin[center_index::-1]
        half_chords.append([half.argmin() / samples_per_side for half in halves])
    right, left = min(half_chords, key=sum)
    return 1 / (left + right), abs(right - left) / 2 / (left + right)


def correlate_creases(first_location, second_location, max_shift_px=12):
    """Return the peak correlation of two ROIs' creases, and its shift in ROI side lengths."""
    interior = slice(max_shift_px, -max_shift_px)
    template = _filter_creases(second_location)[interior, interior]
    scores = cv2.matchTemplate(_filter_creases(first_location), template, cv2.TM_CCOEFF_NORMED)
    _, peak_score, _, (column, row) = cv2.minMaxLoc(scores)
    return peak_score, np.hypot(column - max_shift_px, row - max_shift_px) / CROP_SIZE_PX


def _crop_roi(location, gray):
    target_corners = CROP_SIZE_PX * np.float32([[0, 0], [1, 0], [1, 1]])
    transform = cv2.getAffineTransform(location.corners[:3].astype(np.float32), target_corners)
    return cv2.warpAffine(cv2.GaussianBlur(gray, (0, 0), 1), transform, (CROP_SIZE_PX,) * 2)


def _filter_creases(location):
    log_green = np.log(_crop_roi(location, location.image[..., 1]).astype(np.float32) + 8)
    return cv2.GaussianBlur(log_green, (0, 0), 1) - cv2.GaussianBlur(log_green, (0, 0), 5)
