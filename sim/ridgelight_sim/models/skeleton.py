"""The skeleton of a hand: per-subject proportions in a per-visit pose.

The origin is the center of the palm, the fingers point up and the thumb lies towards +x, as in a
right palm. Lengths are in mm, for a hand of size 1.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ridgelight_core.array_types import Float64Array
from ridgelight_sim.presentation import FINGERS
from ridgelight_sim.rng import create_rng

WRIST_Y_MM = -55.0
PALM_CORNER_RADIUS_MM = 13.0
# Per finger: x and y of its base, its length and its radius in mm, then its angle towards the thumb
# in degrees when closed and when spread. Plausible values, not measurements.
_FINGER_DIMENSIONS = np.array(
    [
        [30.5, 46.0, 72.0, 9.7, -4.0, 13.0],
        [9.5, 51.0, 80.0, 9.7, 0.0, 1.0],
        [-11.3, 47.0, 74.5, 9.1, 3.2, -11.0],
        [-31.0, 38.0, 59.0, 8.3, 5.5, -26.0],
    ]
)
# The palm is this polygon dilated by PALM_CORNER_RADIUS_MM.
_PALM_POLYGON_MM = np.array(
    [
        [26.5, 29], [9, 35.5], [-11, 32], [-25.5, 22], [-28.8, 8], [-29.6, -7], [-28, -21],
        [-24, -33], [-15, -44], [14, -45], [25, -30], [29, 5],
    ]
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Digit:
    """A finger or thumb: (4, 2) `points` at its base, joints and tip, with a radius at each."""

    name: str
    points: Float64Array
    radii: Float64Array
    elevation_slope: float
    """Slope relative to the plane of the palm."""

    def compute_basis(self, joint: int) -> Float64Array:
        """Return the 2 x 2 matrix whose columns point across and along the bone after `joint`."""
        x, y = self.points[joint + 1] - self.points[joint]
        return np.array([[y, x], [-x, y]]) / np.hypot(x, y)

    def center_on_middle_joint(self) -> Self:
        """Return this digit pointing up, with its middle joint at the origin."""
        return replace(self, points=(self.points - self.points[1]) @ self.compute_basis(0))


@dataclass(frozen=True, eq=False)
class Skeleton:
    """The palm polygon, the digits and the forearm of a posed hand."""

    palm: Float64Array
    fingers: tuple[Digit, ...]
    thumb: Digit
    forearm_angle_rad: float
    """Angle between the forearm and the axis of the hand."""
    wrist_radius: float


def create_skeleton(person: int, hand: str, visit: int, spread: float) -> Skeleton:
    """Return the skeleton of a hand; `spread` is 0 for closed and 1 for spread fingers."""
    subject_rng = create_rng("proportions", person)
    hand_rng = create_rng("proportions", person, hand)
    visit_rng = create_rng("skeleton", person, hand, visit)
    width_scale, length_scale, radius_scale = subject_rng.normal(1, (0.025, 0.035, 0.03))
    fingers = []
    for name, (x, y, length, radius, closed_deg, spread_deg) in zip(
        FINGERS, _FINGER_DIMENSIONS, strict=True
    ):
        length *= length_scale * subject_rng.normal(1, 0.02) * hand_rng.normal(1, 0.008)
        angle_deg = closed_deg + spread * (
            spread_deg - closed_deg + subject_rng.normal(0, 1.2) + visit_rng.normal(0, 1.2)
        )
        angles_deg = angle_deg + np.cumsum(hand_rng.normal(0, (0.01, 1.2, 1.2))) * min(
            1, 0.3 + spread
        )
        bone_fractions = np.array([0.34, 0.31, 0.35]) + subject_rng.normal(0, 0.008, 3)
        radii = radius * min(radius_scale, 1.04) * width_scale * np.array([0.93, 1, 0.88, 0.79])
        bone_lengths = length * bone_fractions - [0, 0, radii[3]]
        base = np.array([x * width_scale, y + subject_rng.normal(0, 0.9)])
        fingers.append(
            Digit(
                name,
                _compute_joint_positions(base, angles_deg, bone_lengths),
                radii,
                visit_rng.normal(0, 0.025),
            )
        )
    abduction_deg = 32 + 15 * spread + subject_rng.normal(0, 3) + visit_rng.normal(0, 3)
    angles_deg = np.array(
        [32 + 0.3 * abduction_deg, abduction_deg, abduction_deg + subject_rng.normal(7, 5)]
    )
    bone_lengths = np.array([41, 31, 21]) * length_scale * subject_rng.normal(1, 0.025, 3)
    radii = radius_scale * np.array([20, 13, 10.8, 9])
    joints = _compute_joint_positions(np.array([17 * width_scale, -36]), angles_deg, bone_lengths)
    thumb = Digit("thumb", joints, radii, visit_rng.normal(0.08, 0.04))
    palm = (_PALM_POLYGON_MM + subject_rng.normal(0, 0.4, _PALM_POLYGON_MM.shape)) * [
        width_scale,
        1,
    ]
    return Skeleton(
        palm, tuple(fingers), thumb, visit_rng.normal(0, 0.1), 29 * width_scale * radius_scale
    )


def _compute_joint_positions(
    start: Float64Array, angles_deg: Float64Array, bone_lengths: Float64Array
) -> Float64Array:
    angles = np.radians(angles_deg)
    steps = bone_lengths[:, None] * np.stack([np.sin(angles), np.cos(angles)], axis=1)
    return np.cumsum(np.vstack([start, steps]), axis=0)
