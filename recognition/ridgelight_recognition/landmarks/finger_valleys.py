"""Detection of the valleys of a hand contour, and of the three between the four fingers.

Points are in palm radii from the center of the patch. A span is the distance between the two
outer finger valleys.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import cv2
import numpy as np

from ridgelight_core.array_types import Float32Array, Float64Array
from ridgelight_recognition.geometry2d import (
    compute_cross_product,
    compute_length,
    get_perpendicular,
    normalize_vector,
)
from ridgelight_recognition.landmarks.palm_patch import PalmPatch


@dataclass(frozen=True)
class GaussianPrior:
    """The expected value of a measurement, and its standard deviation."""

    mean: float
    sigma: float

    def standardize_value(self, value: float) -> float:
        """Return the z-score of `value`."""
        return (value - self.mean) / self.sigma


@dataclass(frozen=True)
class ValleyParameters:
    """Parameters of valley detection, in palm radii unless stated otherwise.

    All values are empirical. The shape model is not taken from an anthropometric survey.
    """

    # Candidates on the contour.
    side_length: float = 0.25  # contour length on each side of a valley
    bottom_depth: float = 0.05  # depth over which the bottom is averaged
    distance_range: tuple[float, float] = (0.7, 2.0)  # from the palm center
    max_convex_sine: float = 0.15  # of the angle between the two sides
    min_opening_cosine: float = -0.75  # of the same angle
    min_radial_cosine: float = 0.4  # between the valley's direction and the radial direction
    max_valley_count: int = 12

    # Suppression of further minima along the same gap.
    max_collinear_offset: float = 0.13
    min_separation: float = 0.2

    # Intensity profile across the gap.
    profile_size: tuple[float, float] = (0.9, 0.45)  # width, height
    profile_margin_fraction: float = 0.4  # of the width, on each side of the gap
    max_gap_intensity_ratio: float = 0.93  # gap / fingers
    min_finger_intensity: float = 0.1  # normalized intensity

    # Shape model. Offsets are in spans; the base is the midpoint of the outer valleys.
    span_range: tuple[float, float] = (0.6, 1.7)
    span: GaussianPrior = GaussianPrior(1.07, 0.12)
    middle_lateral_offset: GaussianPrior = GaussianPrior(0, 0.055)  # from the base
    middle_distal_offset: GaussianPrior = GaussianPrior(0.12, 0.055)
    middle_excess_discount: float = 0.55  # fingers that touch displace the valley distally
    base_distal_offset: GaussianPrior = GaussianPrior(1.1, 0.25)  # from the palm center
    base_lateral_offset: GaussianPrior = GaussianPrior(0, 0.3)
    direction_cosine: GaussianPrior = GaussianPrior(1, 0.2)  # with the distal direction

    # Subpixel refinement. Lengths are in spans.
    iteration_count: int = 3
    max_refinement: float = 0.14
    window_size: float = 0.5
    window_overlap: float = 0.12  # how far the window extends into the palm
    window_ramp: float = 0.05
    decay_length: float = 0.05
    centroid_bias: float = 1.3  # decay lengths from the bottom to the weighted centroid
    gap_slopes: tuple[float, float, float] = (-0.2, 0, 0.2)  # lateral / distal, left to right
    transition_width: float = 0.12  # normalized intensity


VALLEY_PARAMETERS = ValleyParameters()


class Valley(NamedTuple):
    """The bottom of a concavity, and the unit bisector that points out of it."""

    point: Float64Array
    direction: Float64Array


class ValleyTriplet(NamedTuple):
    """Three valleys, left to right with the fingers up, and their shape model's chi-square."""

    valleys: tuple[Valley, ...]
    chi_square: float

    @property
    def points(self) -> Float64Array:
        """The (3, 2) bottoms of the valleys."""
        return np.array([valley.point for valley in self.valleys])


def find_valleys(
    patch: PalmPatch, level_set: Float32Array, parameters: ValleyParameters = VALLEY_PARAMETERS
) -> list[Valley]:
    """Find the local minima of the contour's distance from the palm center, nearest first.

    The contour is the zero crossing of `level_set`. Holes are included, because fingers that touch
    still leave a slit at their base.
    """
    mask = (level_set > 0).astype(np.uint8)
    side_px, center_px = round(parameters.side_length * patch.radius_px), (len(mask) - 1) / 2
    kernel = np.ones((1, 2 * side_px + 1), np.uint8)
    min_distance, max_distance = parameters.distance_range
    candidates = []
    for contour in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        if len(contour) < 2 * side_px:
            continue
        points = (contour[:, 0] - center_px) / patch.radius_px
        distances = np.hypot(points[:, 0], points[:, 1]).astype(np.float32)
        wrapped = np.concatenate([distances[-side_px:], distances, distances[:side_px]])
        is_minimum = distances == cv2.erode(wrapped[None], kernel)[0, side_px:-side_px]
        in_range = (distances > min_distance) & (distances < max_distance)
        for index in np.flatnonzero(is_minimum & in_range):
            segment = points.take(np.arange(index - side_px, index + side_px + 1), 0, mode="wrap")
            if (valley := _fit_valley(segment, parameters)) is not None:
                candidates.append(valley)
    valleys: list[Valley] = []
    for valley in sorted(candidates, key=lambda valley: compute_length(valley.point)):
        is_duplicate = any(_is_same_gap(valley, inner, parameters) for inner in valleys)
        if not is_duplicate and _has_gap_profile(patch, valley, parameters):
            valleys.append(valley)
    return valleys[: parameters.max_valley_count]


def find_valley_triplets(
    valleys: list[Valley], max_chi_square: float, parameters: ValleyParameters = VALLEY_PARAMETERS
) -> list[ValleyTriplet]:
    """Return the triplets of `valleys` that fit the shape model, by ascending chi-square."""
    min_span, max_span = parameters.span_range
    triplets = []
    for combination in combinations(valleys, 3):
        outward = sum((valley.point for valley in combination), np.zeros(2))
        left, middle, right = sorted(
            combination, key=lambda valley: compute_cross_product(outward, valley.point)
        )
        span = compute_length(right.point - left.point)
        if not min_span < span < max_span:
            continue
        lateral = (right.point - left.point) / span
        distal, base = get_perpendicular(lateral), (left.point + right.point) / 2
        middle_offset = float((middle.point - base) @ distal) / span
        excess = max(0.0, middle_offset - parameters.middle_distal_offset.mean)
        middle_offset -= parameters.middle_excess_discount * excess
        measurements: list[tuple[GaussianPrior, Any]] = [
            (parameters.span, span),
            (parameters.middle_lateral_offset, (middle.point - base) @ lateral / span),
            (parameters.middle_distal_offset, middle_offset),
            (parameters.base_distal_offset, base @ distal / span),
            (parameters.base_lateral_offset, base @ lateral / span),
            *((parameters.direction_cosine, valley.direction @ distal) for valley in combination),
        ]
        z_scores = [prior.standardize_value(value) for prior, value in measurements]
        chi_square = float(np.square(z_scores).sum())
        if chi_square < max_chi_square:
            triplets.append(ValleyTriplet((left, middle, right), chi_square))
    return sorted(triplets, key=lambda triplet: triplet.chi_square)


def refine_valleys(
    patch: PalmPatch,
    level_set: Float32Array,
    triplet: ValleyTriplet,
    parameters: ValleyParameters = VALLEY_PARAMETERS,
) -> ValleyTriplet | None:
    """Refine the valleys to subpixel precision, independently of the patch's center.

    Each valley moves to the centroid of the nearby background, with weights that decay
    exponentially towards the fingertips. Return None if one leaves its gap, as a crease does.
    """
    points = triplet.points
    for _ in range(parameters.iteration_count):
        baseline = points[2] - points[0]
        span, lateral = compute_length(baseline), normalize_vector(baseline)
        size, decay = np.full(2, parameters.window_size * span), parameters.decay_length * span
        heights = np.arange(max(1, np.rint(size[0] * patch.radius_px))) / patch.radius_px
        offsets = heights - heights.mean()
        window = np.outer(
            np.minimum(heights / (parameters.window_ramp * span), 1) * np.exp(-heights / decay),
            np.minimum(2 * np.cos(offsets * np.pi / size[0]), 1),
        )
        for index, slope in enumerate(parameters.gap_slopes):
            up = normalize_vector(get_perpendicular(lateral) + slope * lateral)
            start = points[index] - parameters.window_overlap * span * up
            levels = patch.sample_rectangle(level_set, start, up, size)
            weights = window * np.clip(0.5 - levels / parameters.transition_width, 0, 1)
            if (total_weight := weights.sum()) > 0:
                offset = weights.sum(0) @ offsets / total_weight
                height = weights.sum(1) @ heights / total_weight - parameters.centroid_bias * decay
                points[index] = start + height * up - offset * get_perpendicular(up)
    if np.linalg.norm(points - triplet.points, axis=1).max() > parameters.max_refinement * span:
        return None
    valleys = zip(points, triplet.valleys, strict=True)
    return triplet._replace(
        valleys=tuple(Valley(point, valley.direction) for point, valley in valleys)
    )


def _fit_valley(segment: Float64Array, parameters: ValleyParameters) -> Valley | None:
    """Return the valley in the middle of a contour segment, if it is concave and opens outwards."""
    bottom = segment[len(segment) // 2]
    first_side = normalize_vector(segment[0] - bottom)
    second_side = normalize_vector(segment[-1] - bottom)
    direction, radial = normalize_vector(first_side + second_side), normalize_vector(bottom)
    # Contours have the foreground on their left, so the sign separates convex from concave.
    if (
        compute_cross_product(first_side, second_side) > parameters.max_convex_sine
        or first_side @ second_side < parameters.min_opening_cosine
        or direction @ radial < parameters.min_radial_cosine
    ):
        return None
    heights = segment @ normalize_vector(direction + radial)
    weights = np.maximum(heights.min() + parameters.bottom_depth - heights, 0)
    return Valley(weights @ segment / weights.sum(), direction)


def _is_same_gap(valley: Valley, inner_valley: Valley, parameters: ValleyParameters) -> bool:
    offset = valley.point - inner_valley.point
    is_collinear = (
        abs(compute_cross_product(inner_valley.direction, offset)) < parameters.max_collinear_offset
        and inner_valley.direction @ offset > 0
    )
    return bool(is_collinear or compute_length(offset) < parameters.min_separation)


def _has_gap_profile(patch: PalmPatch, valley: Valley, parameters: ValleyParameters) -> bool:
    """Return whether a dark line with skin on both sides extends from `valley`."""
    intensity, visible_mask = (
        patch.sample_rectangle(layer, *valley, np.array(parameters.profile_size))
        for layer in (patch.intensity, patch.visible_mask)
    )
    profile = (intensity * visible_mask).sum(0) / np.maximum(visible_mask.sum(0), 1)
    margin = round(parameters.profile_margin_fraction * len(profile))
    gap_index = margin + profile[margin:-margin].argmin()
    finger_intensity = min(profile[:gap_index].max(), profile[gap_index:].max())
    return bool(
        profile[gap_index] < parameters.max_gap_intensity_ratio * finger_intensity
        and finger_intensity > parameters.min_finger_intensity
    )
