"""The creases that identify a hand, as strokes in skeleton coordinates (mm)."""

import numpy as np

from ridgelight_sim.models.procedural_texture import (
    Strokes,
    create_arcs,
    create_strokes,
    create_value_noise,
    transform_strokes,
)
from ridgelight_sim.models.skeleton import WRIST_Y_MM, Digit
from ridgelight_sim.rendering.height_field import FloatArray, Grid
from ridgelight_sim.rng import create_rng

# Bezier control points of the distal transverse, proximal transverse, thenar and longitudinal
# creases, then their standard deviations between subjects. Plausible values, not measurements.
_PRINCIPAL_LINES_MM = np.array(
    [
        [[-45, 15], [-20, 17], [4, 20], [20, 39]],
        [[43, 19], [18, 18], [-8, 6], [-31, -9]],
        [[43, 17], [10, 12], [-5, -22], [4, -53]],
        [[0, -50], [-5, -25], [-5, 0], [2, 28]],
    ],
    float,
)
_PRINCIPAL_LINE_STD_MM = np.array(
    [
        [[0.5, 3], [4, 3], [4, 3.5], [6, 4]],
        [[0.5, 2.5], [4, 3], [4, 4], [6, 6]],
        [[0.5, 2.5], [4, 4], [4.5, 5], [4, 2]],
        [[4, 6], [4, 5], [5, 5], [7, 9]],
    ]
)


def create_palm_creases(person: int, hand: str) -> Strokes:
    """Return the principal lines and their branches, the secondary lines and the wrinkles."""
    rng = create_rng("palm creases", person, hand)
    lines = _PRINCIPAL_LINES_MM + _PRINCIPAL_LINE_STD_MM * rng.standard_normal(
        _PRINCIPAL_LINES_MM.shape
    )
    depth = rng.uniform([0.18, 0.16, 0.18, 0.02], [0.38, 0.36, 0.38, 0.2])
    phase = rng.uniform(1, 9, 4)
    stroke_groups = [
        create_strokes(lines, rng.uniform(0.42, 0.6, 4), -depth, phase),
        create_strokes(lines, 1.7, -0.7 * depth, phase),
    ]

    parent, t = lines[rng.integers(0, 4, 26)], rng.uniform(0.05, 0.95, (26, 1))
    s = 1 - t
    weights = np.stack([s**3, 3 * s * s * t, 3 * s * t * t, t**3], axis=1)
    tangent = s * (parent[:, 2] - parent[:, 0]) + t * (parent[:, 3] - parent[:, 1])
    angle = np.arctan2(tangent[:, 1], tangent[:, 0]) + rng.normal(0, 0.45, 26)
    length = rng.uniform(6, 18, 26) * np.sign(rng.random(26) - 0.5)
    centers = (weights * parent).sum(1) + 0.42 * length[:, None] * _compute_unit_vectors(angle)
    stroke_groups.append(_create_wrinkles(rng, centers, angle, length, 0.36, 0.13))

    # Wrinkles are approximately tangential or radial to the base of the thumb.
    depth_scale = rng.uniform(0.8, 1.3)
    for count, max_length, sigma, max_depth in ((60, 30, 0.42, 0.15), (330, 13, 0.27, 0.07)):
        centers = rng.uniform((-42, -52), (46, 46), (count, 2))
        tangential_angle = np.arctan2(centers[:, 1] + 32, centers[:, 0] - 48) + np.pi / 2
        angle = (
            tangential_angle + np.pi / 2 * (rng.random(count) < 0.4) + rng.normal(0, 0.33, count)
        )
        length = rng.uniform(0.3, 1, count) * max_length
        stroke_groups.append(
            _create_wrinkles(rng, centers, angle, length, sigma, max_depth * depth_scale)
        )

    wrist_centers = np.c_[
        rng.normal(0, 3, 3), WRIST_Y_MM - np.array([1, 7, 13]) + rng.normal(0, 1, 3)
    ]
    wrist_creases = create_arcs(wrist_centers, rng.normal(0, 0.04, 3), 62, rng.normal(1.5, 1, 3))
    return np.vstack(
        [*stroke_groups, create_strokes(wrist_creases, 0.55, [-0.3, -0.18, -0.1], phase[:3])]
    )


def create_palm_undulation(person: int, hand: str, grid: Grid) -> FloatArray:
    """Return the low-amplitude height variation between the creases, in mm."""
    return 0.036 * create_value_noise(
        create_rng("palm swell", person, hand), grid, 3.2, lattice_size=32
    )


def create_flexion_creases(person: int, hand: str, digit: Digit) -> Strokes:
    """Return the flexion creases and fine wrinkles on the palmar side of `digit`."""
    rng = create_rng("flexion creases", person, hand, digit.name)
    stroke_groups = []
    for joint in range(digit.name == "thumb", 3):
        count = (2, 3, 2)[joint]
        centers = np.c_[rng.normal(0, 1, count), np.linspace(-1.2, 1.2, count)]
        centers[:, 1] += rng.normal(0, 0.45, count)
        width = 2.3 * digit.radii[joint]
        lines = create_arcs(centers, rng.normal(0, 0.06, count), width, rng.normal(0, 0.5, count))
        depth = rng.uniform(0.1, 0.32, count)
        wrinkle_centers = rng.uniform((-7, 2), (7, 20), (16, 2))
        angle = np.pi / 2 * (rng.random(16) < 0.7) + rng.normal(0, 0.12, 16)
        local_strokes = [
            create_strokes(lines, 0.42, -depth, rng.uniform(1, 9, count)),
            create_strokes(create_arcs([0, 0], 0, width, 0), 1.8, -0.35),
            _create_wrinkles(rng, wrinkle_centers, angle, rng.uniform(5, 12, 16), 0.25, 0.05),
        ]
        stroke_groups.append(
            transform_strokes(
                np.vstack(local_strokes), digit.compute_basis(joint), digit.points[joint]
            )
        )
    return np.vstack(stroke_groups)


def create_knuckle_creases(person: int, hand: str, digit: Digit) -> Strokes:
    """Return the wrinkles on the dorsal side of the two interphalangeal joints of `digit`."""
    rng = create_rng("knuckle creases", person, hand, digit.name)
    stroke_groups = []
    for joint, extent, depth_scale in ((1, rng.uniform(8, 11), 1.0), (2, 3.5, 0.5)):
        local_strokes = _create_joint_wrinkles(rng, digit.radii[joint], extent, depth_scale)
        stroke_groups.append(
            transform_strokes(local_strokes, digit.compute_basis(joint), digit.points[joint])
        )
    centers = rng.uniform((-9, -50), (9, 30), (700, 2))
    angle = rng.choice([-0.5, 0, 0.5], 700) + rng.normal(0, 0.2, 700)
    fine_wrinkles = _create_wrinkles(rng, centers, angle, rng.uniform(2, 6, 700), 0.12, 0.035)
    return np.vstack(
        [*stroke_groups, transform_strokes(fine_wrinkles, digit.compute_basis(1), digit.points[1])]
    )


def _create_joint_wrinkles(
    rng: np.random.Generator, radius: float, extent: float, depth_scale: float
) -> Strokes:
    """Return transverse folds that curve around a joint, with branches between them."""
    y = np.cumsum(rng.uniform(1.1, 3.2, round(extent) + 1))
    y -= y.mean()
    count, relative_offset = len(y), np.minimum(abs(y) / extent, 1)
    sagitta = y * rng.uniform(0.15, 0.35) + rng.normal(0, 0.5, count)
    centers = np.c_[rng.normal(0, 1.3, count), y - 0.7 * sagitta]
    angle = rng.normal(0, 0.05) + rng.normal(0, 0.07, count)
    length = radius * rng.uniform(1.5, 2.5, count)
    depth = depth_scale * rng.uniform(0.16, 0.38, count) * (1 - 0.55 * relative_offset)
    folds = create_arcs(centers, angle, length, sagitta)
    sigma, phase = rng.uniform(0.2, 0.36, count), rng.uniform(1, 9, count)
    branch_centers = rng.uniform((-radius, -extent), (radius, extent), (3 * count, 2))
    branch_angle = -0.01 * branch_centers[:, 0] * branch_centers[:, 1] + rng.normal(
        0, 0.35, 3 * count
    )
    return np.vstack(
        [
            create_strokes(folds, sigma, -depth, phase),
            create_strokes(folds, 2.5 * sigma, -0.3 * depth, phase),
            _create_wrinkles(
                rng,
                branch_centers,
                branch_angle,
                rng.uniform(3, 9, 3 * count),
                0.18,
                0.12 * depth_scale,
            ),
        ]
    )


def _create_wrinkles(
    rng: np.random.Generator,
    centers: Strokes,
    angle: Strokes,
    length: Strokes,
    sigma: float,
    max_depth: float,
) -> Strokes:
    sagitta, width, depth, phase = rng.random((4, len(centers)))
    curves = create_arcs(centers, angle, length, 0.16 * length * (sagitta - 0.5))
    return create_strokes(
        curves, sigma * (0.75 + 0.5 * width), -max_depth * (0.3 + 0.7 * depth), 1 + phase
    )


def _compute_unit_vectors(angle: Strokes) -> Strokes:
    return np.stack([np.cos(angle), np.sin(angle)], axis=1)
