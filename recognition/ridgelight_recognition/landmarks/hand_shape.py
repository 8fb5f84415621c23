"""Verification of the finger valleys against the shape of the whole hand.

Where two fingers touch at their base, the outline's valley lies too far towards the fingertips.
An outer valley that is displaced so rotates the ROI. Points are in palm radii from the palm center.
"""

from dataclasses import dataclass

import numpy as np

from ridgelight_core.array_types import Float64Array, UInt8Array
from ridgelight_recognition.geometry2d import compute_length, get_perpendicular
from ridgelight_recognition.landmarks.finger_valleys import Valley, ValleyTriplet
from ridgelight_recognition.landmarks.palm_patch import PalmPatch
from ridgelight_recognition.segmentation.foreground import compute_distance_transform


@dataclass(frozen=True)
class HandShapeParameters:
    """Proportions of a hand, in spans. The priors are from COEP, CMC and Tongji photographs."""

    # From the valleys' perpendicular bisector to the palm center, towards the little finger.
    axis_angle_deg: tuple[float, float] = (4.5, 5.0)  # mean, sigma
    middle_distal_offset: tuple[float, float] = (0.125, 0.035)  # mean, sigma
    max_middle_z: float = 2.0  # of a middle valley that is too distal; the ROI does not use it
    max_displacement: float = 0.6
    displacement_count: int = 31
    displacement_cost: float = 7.0  # chi-square that a correction must save

    # The radius of the largest circle on the palm's axis; it is about 0.95 on a real hand.
    max_palm_radius: float = 1.3
    palm_axis_range: tuple[float, float] = (0.9, 1.6)  # from the valleys
    sampling_stride_px: int = 4


HAND_SHAPE_PARAMETERS = HandShapeParameters()


def correct_displaced_valley(
    triplet: ValleyTriplet,
    is_thumb_right: bool,
    parameters: HandShapeParameters = HAND_SHAPE_PARAMETERS,
) -> ValleyTriplet:
    """Move one outer valley down its gap, if the palm center and the middle valley require it.

    The chi-square of the result is reduced by what the correction saves, but is at least that of
    these two proportions.
    """
    span = compute_length(triplet.points[2] - triplet.points[0])
    displacements = np.linspace(0, parameters.max_displacement, parameters.displacement_count)
    candidates = np.tile(triplet.points, (2, len(displacements), 1, 1))
    for side, index in enumerate((0, 2)):
        candidates[side, :, index] -= np.outer(
            span * displacements, triplet.valleys[index].direction
        )
    costs = _compute_shape_costs(candidates, is_thumb_right, parameters)
    costs += parameters.displacement_cost * (displacements > 0)
    best_index = np.unravel_index(costs.argmin(), costs.shape)
    saving = costs[0, 0] - costs[best_index]
    valleys = zip(candidates[best_index], triplet.valleys, strict=True)
    return ValleyTriplet(
        tuple(Valley(point, valley.direction) for point, valley in valleys),
        float(max(triplet.chi_square - saving, costs[best_index])),
    )


def is_palm_too_wide(
    patch: PalmPatch,
    silhouette: UInt8Array,
    triplet: ValleyTriplet,
    parameters: HandShapeParameters = HAND_SHAPE_PARAMETERS,
) -> bool:
    """Return whether the valleys are too close together for the skin below them."""
    left, _, right = triplet.points
    stride = parameters.sampling_stride_px
    distances = stride * compute_distance_transform(
        (silhouette & patch.visible_mask)[::stride, ::stride]
    )
    offsets = np.outer(np.linspace(*parameters.palm_axis_range), get_perpendicular(right - left))
    pixels = (patch.center + patch.radius_px * ((left + right) / 2 - offsets)) / stride
    columns, rows = np.clip(np.rint(pixels).astype(int), 0, len(distances) - 1).T
    max_radius_px = parameters.max_palm_radius * compute_length(right - left) * patch.radius_px
    return bool(distances[rows, columns].max() > max_radius_px)


def _compute_shape_costs(
    points: Float64Array, is_thumb_right: bool, parameters: HandShapeParameters
) -> Float64Array:
    """Return the chi-square of each triplet in (..., 3, 2) `points`."""
    # As complex numbers in units of the baseline: the real axis is lateral, and -1j is distal.
    left, middle, right = np.moveaxis(points @ [1, 1j], -1, 0)
    base = (left + right) / 2
    angle_deg = np.angle(1j * base / (right - left), deg=True) * (1 if is_thumb_right else -1)
    middle_offset = ((base - middle) / (right - left)).imag
    angle_mean, angle_sigma = parameters.axis_angle_deg
    middle_mean, middle_sigma = parameters.middle_distal_offset
    middle_z = np.minimum((middle_offset - middle_mean) / middle_sigma, parameters.max_middle_z)
    return np.asarray(((angle_deg - angle_mean) / angle_sigma) ** 2 + middle_z**2)
