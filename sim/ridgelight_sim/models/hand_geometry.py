"""The outline and the smooth height of a hand or finger, from signed distance fields."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ridgelight_core.array_types import Float64Array
from ridgelight_sim.models.procedural_texture import (
    Strokes,
    create_arcs,
    create_strokes,
    draw_strokes,
)
from ridgelight_sim.models.skeleton import PALM_CORNER_RADIUS_MM, WRIST_Y_MM, Digit, Skeleton
from ridgelight_sim.rendering.height_field import FloatArray, Grid

# Keeps the slope finite at the outline: about 75 degrees on a finger.
_EDGE_REGULARIZATION = 0.06


def create_hand_body(
    skeleton: Skeleton, grid: Grid, prominences: Strokes, cupping: float, cuff_y: float | None
) -> tuple[FloatArray, FloatArray]:
    """Return the height of a hand and the signed distance to its outline, in mm on `grid`.

    The distance is positive inside. `cupping` is negative for the dorsal side. `cuff_y` is the
    position of the edge of a sleeve, if there is one.
    """
    x, y = grid.compute_coordinates()
    signed_distance = np.full(grid.shape, -30, np.float32)
    second_distance, radius = signed_distance - 30, np.full(grid.shape, 9, np.float32)
    elevation = np.zeros(grid.shape, np.float32)
    for finger in skeleton.fingers:
        root = finger.points[0] * [0.97, 1] - [0, 16]
        points, radii = np.vstack([root, finger.points]), np.r_[finger.radii[0], finger.radii]
        digit_distance, digit_radius = _compute_capsule_distance(x, y, points, radii)
        is_nearest = digit_distance > signed_distance
        np.copyto(radius, digit_radius, where=is_nearest)
        np.copyto(elevation, _compute_elevation(x, y, finger, 0), where=is_nearest)
        second_distance = np.maximum(second_distance, np.minimum(signed_distance, digit_distance))
        signed_distance = np.maximum(signed_distance, digit_distance)
    gap_distance = (signed_distance - second_distance) / 2 - 0.35

    forearm_direction = np.array(
        [np.sin(skeleton.forearm_angle_rad), -np.cos(skeleton.forearm_angle_rad)]
    )
    points = np.array([0, WRIST_Y_MM]) + np.outer([-4, 18, 170, 900], forearm_direction)
    forearm, _ = _compute_capsule_distance(
        x, y, points, skeleton.wrist_radius * np.array([1, 0.98, 1.35, 1.4])
    )
    if cuff_y is not None:
        forearm += 5 * compute_smoothstep(cuff_y - y, 2)
    palm, forearm_weight = _compute_smooth_union(
        _compute_polygon_distance(x, y, skeleton.palm) + PALM_CORNER_RADIUS_MM, forearm, 9
    )
    thumb, thumb_radius = _compute_capsule_distance(
        x, y, skeleton.thumb.points, skeleton.thumb.radii
    )
    # The first web space widens with the abduction of the thumb.
    web_radius = 11 * compute_smoothstep(skeleton.thumb.compute_basis(1)[0, 1] - 0.66, 0.3)
    palm, thumb_weight = _compute_smooth_union(
        palm,
        thumb,
        4 + web_radius * compute_smoothstep(y + 22, 24) * compute_smoothstep(x - 25, 14),
    )
    palm_radius = 17 + 12 * forearm_weight * compute_smoothstep(WRIST_Y_MM + 10 - y, 30)
    palm_radius += thumb_weight * (np.minimum(thumb_radius, 17) - palm_radius)
    signed_distance, finger_weight = _compute_smooth_union(palm, signed_distance, 3)
    # Round the valleys between the fingers, but keep a gap between adjacent closed fingers.
    signed_distance = np.minimum(
        _smooth_field(signed_distance, grid, 0.8),
        gap_distance + 99 * compute_smoothstep(palm + 2, 4),
    )

    radius = _smooth_field(palm_radius + finger_weight * (radius - palm_radius), grid, 3)
    thumb_elevation = _compute_elevation(x, y, skeleton.thumb, 1)
    elevation = finger_weight * elevation + (1 - finger_weight) * thumb_weight * thumb_elevation
    profile = _compute_circular_profile(signed_distance, radius)
    height = profile * (4.2 + 0.42 * radius) + _smooth_field(elevation, grid, 2)
    # Smooth the ridges that a distance field has along its medial axis.
    height += compute_smoothstep(signed_distance - 5, 6) * (
        _smooth_field(height, grid, 2.2) - height
    )
    height -= 5 * compute_smoothstep(WRIST_Y_MM - y, 34)
    transverse_profile = np.sqrt(x * x + 3600) - 60
    height += cupping * (
        0.55 * transverse_profile * compute_smoothstep(y - WRIST_Y_MM, 60)
        + np.maximum(y, 0) ** 2 / 380
    )
    return height + draw_strokes(prominences, grid), signed_distance


def create_finger_body(
    finger: Digit, grid: Grid, prominences: Strokes, flexion_slope: float
) -> tuple[FloatArray, FloatArray]:
    """Return the dorsal height of a finger and the signed distance to its outline, in mm.

    The finger is flexed at its middle joint, the origin, and its base extends beyond `grid`.
    """
    x, y = grid.compute_coordinates()
    base = finger.points[0] - np.outer([900, 40], finger.compute_basis(0)[:, 1])
    radii = np.r_[finger.radii[0] * np.array([1.35, 1.22]), finger.radii]
    signed_distance, radius = _compute_capsule_distance(
        x, y, np.vstack([base, finger.points]), radii
    )
    signed_distance = _smooth_field(signed_distance, grid, 1) + 0.35 * np.exp(-((y / 8) ** 2))
    radius = _smooth_field(radius, grid, 2)
    height = 0.88 * radius * _compute_circular_profile(signed_distance, radius) + draw_strokes(
        prominences, grid
    )
    return height - flexion_slope * np.sqrt(y * y + 120), signed_distance


def create_palm_eminences(rng: np.random.Generator, cupping: float) -> Strokes:
    """Return the thenar and hypothenar eminences, the interdigital pads and the central hollow."""
    # x, y, angle, length, sigma, height
    table = np.array(
        [
            [23, -27, 1.05, 46, 11.5, 8.0],
            [-26, -20, 1.7, 62, 9.5, 4.6],
            [20, 36, 1.5, 20, 6.0, 2.2],
            [-1, 38, 1.6, 20, 5.5, 2.2],
            [-22, 31, 1.9, 20, 6.0, 2.4],
            [-1, 2, 1.4, 50, 13.0, -2.5 - 4 * cupping],
        ]
    )
    table += rng.standard_normal(table.shape) * [1.3, 1.3, 0.08, 2, 0.4, 0.4]
    return create_strokes(
        create_arcs(table[:, :2].copy(), table[:, 2], table[:, 3], 0), table[:, 4], table[:, 5]
    )


def create_finger_pads(digit: Digit) -> Strokes:
    """Return the pads between the flexion creases of `digit`."""
    bone_vectors = digit.points[1:] - digit.points[:-1]
    centers = digit.points[:-1] + bone_vectors * [[0.5], [0.5], [0.7]]
    angles = np.arctan2(bone_vectors[:, 1], bone_vectors[:, 0])
    return create_strokes(
        create_arcs(centers, angles, 0.8 * np.hypot(*bone_vectors.T), 0), 4.2, 1.2
    )


def create_joint_prominences(digit: Digit) -> Strokes:
    """Return the dorsal prominence of each interphalangeal joint of `digit`."""
    transverse_angle = np.arctan2(*digit.compute_basis(1)[::-1, 0])
    return create_strokes(
        create_arcs(digit.points[1:3], transverse_angle, [13, 10], 0), [5, 3.5], [1.3, 0.5]
    )


def create_dorsal_prominences(skeleton: Skeleton) -> Strokes:
    """Return the dorsal arch, the extensor tendons and the metacarpal heads."""
    stroke_groups = [create_strokes(create_arcs([2, -8], np.pi / 2, 100, 0), 19, 6)]
    for finger in skeleton.fingers:
        knuckle = finger.points[0] - [0, 19]
        tendon = np.linspace([0.3 * knuckle[0], WRIST_Y_MM + 10], finger.points[0], 4)
        stroke_groups += [
            create_strokes(tendon, 2.3, 0.7),
            create_strokes(create_arcs(knuckle, np.pi / 2, 18, 0), 5, 3),
        ]
    return np.vstack(stroke_groups)


def compute_smoothstep(values: ArrayLike, width: float) -> FloatArray:
    """Return the smoothstep function, rising from 0 to 1 over `width` centered on zero."""
    t = np.clip(np.asarray(values, np.float32) / np.float32(width) + 0.5, 0, 1)
    return t * t * (3 - 2 * t)


def _compute_circular_profile(signed_distance: FloatArray, radius: FloatArray) -> FloatArray:
    """Return a quarter circle over `radius` inside the outline, extrapolated linearly outside."""
    t = np.clip(signed_distance / radius, 0, 1)
    return (
        np.sqrt(t * (2 - t) + _EDGE_REGULARIZATION)
        + np.clip(signed_distance / radius, -0.3, 0) / _EDGE_REGULARIZATION**0.5
    )


def _compute_elevation(x: FloatArray, y: FloatArray, digit: Digit, joint: int) -> FloatArray:
    (x0, y0), (dx, dy) = digit.points[joint].tolist(), digit.compute_basis(joint)[:, 1].tolist()
    return digit.elevation_slope * np.maximum((x - x0) * dx + (y - y0) * dy, 0)


def _compute_segment_distance(
    x: FloatArray, y: FloatArray, start: Float64Array, end: Float64Array
) -> tuple[FloatArray, FloatArray]:
    """Return the distance to a segment and the parameter of its nearest point."""
    (x0, y0), (dx, dy) = start.tolist(), (end - start).tolist()
    x, y, squared_length = x - x0, y - y0, dx * dx + dy * dy
    t = np.clip(x * (dx / squared_length) + y * (dy / squared_length), 0, 1)
    return cv2.magnitude(x - t * dx, y - t * dy), t


def _compute_capsule_distance(
    x: FloatArray, y: FloatArray, points: Float64Array, radii: Float64Array
) -> tuple[FloatArray, FloatArray]:
    """Return the signed distance to a chain of tapered capsules, and the local radius."""
    signed_distance = np.full((y.size, x.size), -1e3, np.float32)
    radius = np.zeros_like(signed_distance)
    for joint in range(len(points) - 1):
        distance, t = _compute_segment_distance(x, y, points[joint], points[joint + 1])
        capsule_radius = float(radii[joint]) + t * float(radii[joint + 1] - radii[joint])
        np.copyto(radius, capsule_radius, where=capsule_radius - distance > signed_distance)
        signed_distance = np.maximum(signed_distance, capsule_radius - distance)
    return signed_distance, radius


def _compute_polygon_distance(x: FloatArray, y: FloatArray, vertices: Float64Array) -> FloatArray:
    """Return the signed distance to a convex polygon with counterclockwise vertices."""
    distance = np.full((y.size, x.size), np.inf, np.float32)
    is_inside = np.ones(distance.shape, np.bool_)
    for start, end in zip(vertices, np.roll(vertices, -1, axis=0), strict=True):
        distance = np.minimum(distance, _compute_segment_distance(x, y, start, end)[0])
        (x0, y0), (dx, dy) = start.tolist(), (end - start).tolist()
        is_inside &= dx * (y - y0) >= dy * (x - x0)
    return np.where(is_inside, distance, -distance)


def _compute_smooth_union(
    first: FloatArray, second: FloatArray, blend_radius: FloatArray | float
) -> tuple[FloatArray, FloatArray]:
    """Return the polynomial smooth maximum of two distance fields, and the weight of `second`."""
    weight = np.clip(0.5 + 0.5 * (second - first) / blend_radius, 0, 1)
    return first + weight * (second - first) + blend_radius * weight * (1 - weight), weight


def _smooth_field(values: FloatArray, grid: Grid, sigma_mm: float) -> FloatArray:
    return cv2.GaussianBlur(values, (0, 0), sigma_mm / grid.pitch)
