"""Detection of a whole hand in one gray image: a photograph, a preview or the mean of a scan.

A span is the distance between the two outer finger valleys, and a pitch is half a span.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import cv2
import numpy as np

from ridgelight_core.array_types import Float32Array, Float64Array, UInt8Array
from ridgelight_recognition.geometry2d import (
    compute_length,
    get_disk_kernel,
    get_perpendicular,
    normalize_vector,
    scale_coordinates,
)
from ridgelight_recognition.landmarks.finger_valleys import (
    Valley,
    ValleyTriplet,
    find_valley_triplets,
    find_valleys,
    refine_valleys,
)
from ridgelight_recognition.landmarks.hand_shape import correct_displaced_valley, is_palm_too_wide
from ridgelight_recognition.landmarks.palm_patch import (
    PalmPatch,
    extract_palm_patch,
    find_inscribed_circles,
    find_shifted_circles,
)


@dataclass(frozen=True)
class HandParameters:
    """Parameters of hand detection. All values are empirical. Sizes are (width, height)."""

    # Relative to the local maximum. The first gives the silhouette; the others part closed fingers.
    thresholds: tuple[float, ...] = (0.4, 0.6, 0.75, 0.85, 0.92)
    secondary_threshold_count: int = 2  # thresholds tried on all but the largest circle
    max_contour_length: float = 45  # palm radii; a hand has 10 to 25, and clutter far more
    max_triplet_count: int = 4
    finger_width: float = 0.45  # spans

    # On the scale of the valley shape model's chi-square.
    confident_cost: float = 7.0  # a lower cost ends the search
    good_chi_square: float = 14.0  # also the cost added for closed fingers
    max_chi_square: float = 30.0
    min_open_spread: float = 0.1  # pitches

    # Silhouette tests, in spans from the midpoint of the outer valleys.
    min_visible_fraction: float = 0.25  # of a rectangle, for its test to count
    palm_offset: float = 0.2
    palm_size: tuple[float, float] = (1.3, 1.4)
    min_palm_skin_fraction: float = 0.9
    flank_offset: tuple[float, float] = (1.4, 0.3)  # lateral, proximal
    flank_size: tuple[float, float] = (0.3, 0.6)
    max_flank_skin_fraction: float = 0.4
    finger_sizes: tuple[tuple[float, float], ...] = ((0.12, 0.25), (0.12, 0.6))
    min_finger_skin_fraction: float = 0.7
    spread_offsets: tuple[float, float] = (0.0, 1.2)  # pitches: finger base, middle joint

    # Asymmetry of the fingertips, in palm radii.
    fingertip_distance: float = 1.7
    fingertip_size: tuple[float, float] = (3.6, 0.6)
    asymmetry_sigma: float = 0.25
    max_asymmetry_cost: float = 9.0

    # Vote on the side of the thumb, in palm radii.
    valley_distance_weight: float = 0.5
    thumb_valley_weight: float = 0.4
    thumb_valley_min_separation: float = 0.3
    thumb_valley_cosine_range: tuple[float, float] = (-0.5, 0.6)  # position, with the distal axis
    thumb_valley_min_direction_cosine: float = -0.4
    thumb_area_weight: float = 1.5
    thumb_slopes: tuple[float, float] = (-0.15, 0.3)  # distal / lateral
    thumb_distance: float = 1.25
    thumb_size: tuple[float, float] = (1.4, 0.9)

    # Closed fingers, in a polar image. Angles are radians from the distal direction.
    closing_divisor: int = 16  # kernel radius = palm radius / divisor
    erosion_divisor: int = 8
    polar_size: tuple[int, int] = (24, 180)  # radius count, angle count
    polar_radius: float = 2.4  # palm radii
    polar_columns: tuple[int, int] = (13, 21)  # 1.3 to 2.1 palm radii
    line_half_angle: float = 0.45
    min_line_response: float = 0.05  # normalized intensity
    mean_shift_half_angle: float = 0.75
    mean_shift_iteration_count: int = 4
    block_half_angle: float = 0.3
    side_angle: float = 0.9
    side_cosine_tolerance: float = 0.12
    block_skin_fraction: float = 0.4  # minimum on the fingers, and maximum at their sides
    nominal_span: float = 1.05  # palm radii
    nominal_valley_distance: float = 1.2  # palm radii


HAND_PARAMETERS = HandParameters()


@dataclass(frozen=True, eq=False)
class Hand:
    """The landmarks of a hand. Left and right are as seen with the fingers pointing up.

    Attributes
    ----------
    valleys : (3, 2) ndarray
        Bottoms of the gaps between the fingers as (column, row), left to right.
    directions : (3, 2) ndarray
        Unit vectors that point out of the gaps.
    thumb_score : float
        Evidence for the side of the thumb: positive for the right, and about 1 if it is clear.
    spread : float
        Width of the narrower gaps, in pitches; 0 if the valleys were inferred.
    chi_square : float
        Residual of the valley shape model; infinite if the valleys were inferred.
    """

    valleys: Float64Array
    directions: Float64Array
    thumb_score: float
    spread: float
    chi_square: float
    parameters: HandParameters

    @property
    def is_thumb_right(self) -> bool:
        """Whether the thumb is more probably on the right."""
        return self.thumb_score > 0

    @property
    def has_observed_valleys(self) -> bool:
        """Whether the valleys were found on the contour, rather than inferred."""
        return bool(np.isfinite(self.chi_square))

    @property
    def has_good_fit(self) -> bool:
        """Whether the valleys fit the shape model well."""
        return self.chi_square < self.parameters.good_chi_square

    @property
    def is_open(self) -> bool:
        """Whether the valleys fit well and the fingers are apart."""
        return self.has_good_fit and self.spread >= self.parameters.min_open_spread

    @property
    def cost(self) -> float:
        """Rank among detections; lower is better. Clutter rarely has open, evenly spaced gaps."""
        parameters = self.parameters
        closed_cost = parameters.good_chi_square * (not self.is_open)
        return min(self.chi_square, parameters.max_chi_square) + closed_cost

    @property
    def is_confident(self) -> bool:
        """Whether the cost is so low that no other candidate needs to be tried."""
        return self.cost < self.parameters.confident_cost

    @property
    def finger_width(self) -> float:
        """Nominal width of one finger, in pixels."""
        span = float(np.linalg.norm(self.valleys[2] - self.valleys[0]))
        return self.parameters.finger_width * span

    def scale_coordinates(self, factor: float) -> Self:
        """Return the hand in an image with `factor` times the resolution."""
        return replace(self, valleys=scale_coordinates(self.valleys, factor))


def detect_hand(
    gray: Float32Array, resolution_px: int, parameters: HandParameters = HAND_PARAMETERS
) -> Hand | None:
    """Detect a hand by fitting a shape model to the valleys around each inscribed circle.

    Parameters
    ----------
    gray : (H, W) ndarray
        Image in which skin is brighter than the background.
    resolution_px : int
        Pixels per palm radius at which the contour is traced.
    parameters : HandParameters

    Returns
    -------
    Hand or None
        The detection with the lowest cost.
    """
    best_hand = None
    for rank, circle in enumerate(find_inscribed_circles(gray)):
        patch = extract_palm_patch(gray, circle, resolution_px)
        threshold_count = parameters.secondary_threshold_count if rank else None
        hand = patch and _fit_hand(patch, parameters.thresholds[:threshold_count], parameters)
        is_acceptable = hand and (rank == 0 or hand.has_good_fit)
        if hand and is_acceptable and (not best_hand or hand.cost < best_hand.cost):
            best_hand = hand
        if best_hand and best_hand.is_confident:
            break
    return best_hand


def detect_open_or_closed_hand(
    gray: Float32Array, resolution_px: int, parameters: HandParameters = HAND_PARAMETERS
) -> Hand | None:
    """Run `detect_hand`, and without a good fit also try circles shifted off closed fingers."""
    best_hand = detect_hand(gray, resolution_px, parameters)
    if best_hand and best_hand.has_good_fit:
        return best_hand
    for circle in find_shifted_circles(gray):
        patch = extract_palm_patch(gray, circle, resolution_px)
        hand = patch and _fit_hand(patch, parameters.thresholds, parameters)
        if hand and hand.chi_square < (best_hand.chi_square if best_hand else np.inf):
            best_hand = replace(hand, spread=0.0)  # detect_hand would have found open fingers.
    return best_hand


def _fit_hand(
    patch: PalmPatch, thresholds: tuple[float, ...], parameters: HandParameters
) -> Hand | None:
    """Raise the threshold until a valley triplet fits well, or else infer the valleys."""
    silhouette = (patch.compute_level_set(thresholds[0]) > 0).astype(np.uint8)
    edge_count = np.count_nonzero((silhouette[1:] ^ silhouette[:-1]) & patch.visible_mask[1:])
    if edge_count > parameters.max_contour_length * patch.radius_px:
        return None
    best_hand = None
    for threshold in thresholds:
        level_set = patch.compute_level_set(threshold)
        valleys = find_valleys(patch, level_set)
        max_chi_square = parameters.max_chi_square
        if best_hand:
            max_chi_square = min(max_chi_square, best_hand.chi_square)
        triplets = find_valley_triplets(valleys, max_chi_square)
        triplet = _select_triplet(patch, silhouette, triplets, parameters)
        if not (triplet and (triplet := refine_valleys(patch, level_set, triplet))):
            continue
        hand = _create_hand(patch, silhouette, triplet, valleys, parameters)
        if not best_hand or hand.chi_square < best_hand.chi_square:
            best_hand = hand
        if best_hand.has_good_fit:
            break
    if not best_hand and (triplet := _infer_closed_valleys(patch, silhouette, parameters)):
        return _create_hand(patch, silhouette, triplet, [], parameters)
    return best_hand


def _create_hand(
    patch: PalmPatch,
    silhouette: UInt8Array,
    triplet: ValleyTriplet,
    all_valleys: list[Valley],
    parameters: HandParameters,
) -> Hand:
    thumb_score = _score_thumb_side(patch, silhouette, triplet.points, all_valleys, parameters)
    spread = 0.0
    if np.isfinite(triplet.chi_square):
        spread = _measure_spread(patch, silhouette, triplet, parameters)
        # The correction relies on the palm's center, which a cropped palm does not give.
        if not patch.is_circle_at_border:
            triplet = correct_displaced_valley(triplet, thumb_score > 0)
    return Hand(
        valleys=patch.convert_to_image(triplet.points),
        directions=np.array([valley.direction for valley in triplet.valleys]),
        thumb_score=thumb_score,
        spread=spread,
        chi_square=triplet.chi_square,
        parameters=parameters,
    )


def _select_triplet(
    patch: PalmPatch,
    silhouette: UInt8Array,
    triplets: list[ValleyTriplet],
    parameters: HandParameters,
) -> ValleyTriplet | None:
    def compute_cost(triplet: ValleyTriplet) -> float:
        return triplet.chi_square + _compute_asymmetry_cost(patch, silhouette, triplet, parameters)

    candidates = [
        triplet
        for triplet in triplets[: parameters.max_triplet_count]
        if _matches_silhouette(patch, silhouette, triplet, parameters)
        and not is_palm_too_wide(patch, silhouette, triplet)
    ]
    return (
        candidates[0] if len(candidates) == 1 else min(candidates, key=compute_cost, default=None)
    )


def _measure_skin_fraction(
    patch: PalmPatch,
    silhouette: UInt8Array,
    rectangle: tuple[Float64Array, Float64Array, Float64Array],
    parameters: HandParameters,
) -> float:
    """Return the skin fraction of a (start, up, size) rectangle; NaN if too little is visible."""
    visible_mask = patch.sample_rectangle(patch.visible_mask, *rectangle)
    if visible_mask.mean() <= parameters.min_visible_fraction:
        return np.nan
    skin_mask = patch.sample_rectangle(silhouette, *rectangle) & visible_mask
    return float(skin_mask.sum() / visible_mask.sum())


def _matches_silhouette(
    patch: PalmPatch, silhouette: UInt8Array, triplet: ValleyTriplet, parameters: HandParameters
) -> bool:
    """Return whether there are fingers between the valleys, and a bounded palm below them."""
    left, middle, right = triplet.points
    baseline, base = right - left, (left + right) / 2
    span, up = compute_length(baseline), get_perpendicular(normalize_vector(baseline))

    def measure_skin(start: Float64Array, axis: Float64Array, size: tuple[float, float]) -> float:
        rectangle = start, axis, span * np.array(size)
        return _measure_skin_fraction(patch, silhouette, rectangle, parameters)

    palm_start = base - parameters.palm_offset * span * up
    if not measure_skin(palm_start, -up, parameters.palm_size) > parameters.min_palm_skin_fraction:
        return False
    # A flank or finger outside the image measures NaN, which does not reject the triplet.
    lateral_offset, proximal_offset = parameters.flank_offset
    if all(
        measure_skin(
            base + offset * baseline - proximal_offset * span * up, -up, parameters.flank_size
        )
        > parameters.max_flank_skin_fraction
        for offset in (-lateral_offset, lateral_offset)
    ):
        return False
    # A dark ring occludes much of the short rectangle, but little of the long one.
    return not any(
        all(
            measure_skin((outer + middle) / 2, up, size) < parameters.min_finger_skin_fraction
            for size in parameters.finger_sizes
        )
        for outer in (left, right)
    )


def _compute_asymmetry_cost(
    patch: PalmPatch, silhouette: UInt8Array, triplet: ValleyTriplet, parameters: HandParameters
) -> float:
    """Penalize a triplet that includes the thumb's valley, and so has its fingertips off axis."""
    left, _, right = triplet.points
    up, size = normalize_vector(left + right), np.array(parameters.fingertip_size)
    start = parameters.fingertip_distance * up
    profile = patch.sample_rectangle(silhouette & patch.visible_mask, start, up, size).sum(0)
    offsets = np.linspace(-size[0] / 2, size[0] / 2, len(profile))
    centroid = profile @ offsets / max(profile.sum(), 1)
    return min(float(centroid / parameters.asymmetry_sigma) ** 2, parameters.max_asymmetry_cost)


def _measure_spread(
    patch: PalmPatch, silhouette: UInt8Array, triplet: ValleyTriplet, parameters: HandParameters
) -> float:
    """Return a gap width that is 0 if one gap is closed throughout, or two at the middle joints."""
    left, _, right = triplet.points
    pitch = compute_length(right - left) / 2

    def measure_gap(valley: Valley, offset: float) -> float:
        start = valley.point + offset * pitch * valley.direction
        rectangle = start, valley.direction, np.full(2, pitch)
        return 1 - _measure_skin_fraction(patch, silhouette, rectangle, parameters)

    base_gaps, joint_gaps = (
        [measure_gap(valley, offset) for valley in triplet.valleys]
        for offset in parameters.spread_offsets
    )
    max_gaps = np.nan_to_num(np.fmax(base_gaps, joint_gaps), nan=1)
    return float(min(max_gaps.min(), np.median(np.nan_to_num(joint_gaps, nan=1))))


def _score_thumb_side(
    patch: PalmPatch,
    silhouette: UInt8Array,
    points: Float64Array,
    all_valleys: list[Valley],
    parameters: HandParameters,
) -> float:
    """Combine three cues: the little finger's lower valley, the thumb's valley and its area."""
    left, _, right = points
    up = normalize_vector(left + right)
    lateral = -get_perpendicular(up)
    vote = parameters.valley_distance_weight * (compute_length(right) - compute_length(left))
    min_cosine, max_cosine = parameters.thumb_valley_cosine_range
    for valley in all_valleys:
        separation = np.linalg.norm(points - valley.point, axis=1).min()
        if (
            separation > parameters.thumb_valley_min_separation
            and min_cosine < normalize_vector(valley.point) @ up < max_cosine
            and valley.direction @ up > parameters.thumb_valley_min_direction_cosine
        ):
            vote += parameters.thumb_valley_weight * float(np.sign(valley.point @ lateral))
    skin_mask, size = silhouette * patch.visible_mask, np.array(parameters.thumb_size)
    for sign, slope in product((-1, 1), parameters.thumb_slopes):
        outward = normalize_vector(sign * lateral + slope * up)
        area = patch.sample_rectangle(skin_mask, parameters.thumb_distance * outward, outward, size)
        vote += parameters.thumb_area_weight * sign * area.mean()
    return float(vote)


def _infer_closed_valleys(
    patch: PalmPatch, silhouette: UInt8Array, parameters: HandParameters
) -> ValleyTriplet | None:
    """Place nominal valleys below a block of closed fingers, detected by its radial lines."""
    closing_kernel = get_disk_kernel(patch.radius_px // parameters.closing_divisor)
    erosion_kernel = get_disk_kernel(patch.radius_px // parameters.erosion_divisor)
    closed_mask = cv2.morphologyEx(silhouette, cv2.MORPH_CLOSE, closing_kernel)
    interior_mask = cv2.erode(closed_mask, erosion_kernel) * patch.visible_mask
    polar_intensity, polar_interior, polar_skin = (
        cv2.warpPolar(
            np.float32(layer),
            parameters.polar_size,
            tuple(patch.center),
            parameters.polar_radius * patch.radius_px,
            cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS,
        )[:, slice(*parameters.polar_columns)]
        for layer in (patch.intensity, interior_mask, closed_mask * patch.visible_mask)
    )
    neighbor_mean = (np.roll(polar_intensity, 2, 0) + np.roll(polar_intensity, -2, 0)) / 2
    line_depths = np.maximum(neighbor_mean - polar_intensity, 0) * polar_interior
    angles = np.linspace(0, 2 * np.pi, parameters.polar_size[1], endpoint=False)
    rays = np.column_stack([np.cos(angles), np.sin(angles)])
    line_response = (rays @ rays.T > np.cos(parameters.line_half_angle)) @ line_depths.mean(1)
    if line_response.max() < parameters.min_line_response:
        return None
    up, skin_fractions = rays[line_response.argmax()], polar_skin.mean(1)
    for _ in range(parameters.mean_shift_iteration_count):
        in_window = rays @ up > np.cos(parameters.mean_shift_half_angle)
        up = normalize_vector((skin_fractions * in_window) @ rays)
    # A hand has background on both sides of its fingers; a card or a wall does not.
    on_block = rays @ up > np.cos(parameters.block_half_angle)
    on_sides = np.abs(rays @ up - np.cos(parameters.side_angle)) < parameters.side_cosine_tolerance
    block_fraction, side_fraction = skin_fractions[on_block].mean(), skin_fractions[on_sides].mean()
    if not block_fraction > parameters.block_skin_fraction > side_fraction:
        return None
    base, lateral = parameters.nominal_valley_distance * up, -get_perpendicular(up)
    valleys = tuple(
        Valley(base + parameters.nominal_span * offset * lateral, up) for offset in (-0.5, 0, 0.5)
    )
    triplet = ValleyTriplet(valleys, np.inf)
    return triplet if _matches_silhouette(patch, closed_mask, triplet, parameters) else None
