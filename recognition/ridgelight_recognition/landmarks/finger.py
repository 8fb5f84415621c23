"""Tracing of one finger's centerline and width, in a close-up or on a whole hand."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from ridgelight_core.array_types import BoolArray, Float32Array, Float64Array
from ridgelight_recognition.geometry2d import (
    compute_length,
    create_rectangle,
    downsample_for_stride,
    downsample_image,
    get_disk_kernel,
    get_perpendicular,
    normalize_vector,
    sample_strip,
    scale_coordinates,
)
from ridgelight_recognition.landmarks.hand import Hand
from ridgelight_recognition.segmentation.foreground import (
    compute_distance_transform,
    segment_foreground,
)
from ridgelight_recognition.traits import FINGERS


@dataclass(frozen=True)
class FingerParameters:
    """Parameters of finger tracing. All values are empirical.

    A ``_tolerance`` is a relative deviation from the median width.
    """

    # Tracing. Lengths are in finger widths, and intensities relative to that on the centerline.
    resolution_px: int = 24  # strip pixels per finger width
    max_length: int = 7  # beyond the seed
    min_length: float = 1.8
    background_quantile: float = 0.1
    end_intensity: float = 0.25
    edge_intensity: float = 0.18  # low, because the centerline of dark skin is mostly specular
    centerline_intensity_range: tuple[float, float] = (0.5, 1.3)  # relative to that at the seed
    min_half_width_px: int = 3  # in the strip
    min_bounded_fraction: float = 0.6  # of the cross sections
    inlier_tolerance: float = 0.2
    min_inlier_count: int = 9

    # Derived geometry.
    uniformity_tolerance: float = 0.15
    axis_tolerance: float = 0.25
    bounding_width: float = 1.3  # finger widths

    # Seed on a whole hand. Lengths are in pitches, the distance between adjacent valleys.
    outer_valley_offset: float = 0.2  # proximal
    ray_half_angle: float = 0.5  # radians
    ray_count: int = 21
    ray_range: tuple[float, float] = (0.3, 1.8)
    samples_per_ray: int = 12
    ray_clip_quantile: float = 0.7
    ray_threshold: float = 0.9  # fraction of the range of the rays' mean intensities
    seed_offset: float = 0.35
    initial_width: float = 0.9

    # Seed in a close-up. Pixels are those of the thumbnail.
    thumbnail_size_px: int = 160
    clip_quantile: float = 0.94  # stops a pale nail on dark skin from becoming the foreground
    ridge_tolerance_px: float = 0.6
    min_ridge_radius_px: float = 2.5
    min_ridge_radius_ratio: float = 0.25  # of the largest radius
    min_ridge_pixel_count: int = 8
    medial_axis_tolerance: float = 0.3
    line_fit_accuracy: float = 0.01  # pixels and radians
    backtrack_length: float = 6.0  # finger widths
    min_uniformity: float = 0.45  # simulated fingers have 0.6 or more, even when tilted
    visible_end_weight: float = 0.3  # in the vote on which end is the tip
    taper_weight: float = 2.0


FINGER_PARAMETERS = FingerParameters()


@dataclass(frozen=True, eq=False)
class Finger:
    """A finger, traced from its base to its tip.

    Attributes
    ----------
    centerline : (N, 2) ndarray
        Midpoints of the cross sections, as (column, row).
    widths : (N,) ndarray
        Lengths of the cross sections, in pixels.
    is_base_visible, is_tip_visible : bool
        Whether the finger ends inside the image, at each end.
    is_isolated : bool
        Whether its direction was estimated without a hand.
    """

    centerline: Float64Array
    widths: Float64Array
    is_base_visible: bool
    is_tip_visible: bool
    parameters: FingerParameters
    is_isolated: bool = False

    @cached_property
    def width(self) -> float:
        """Median width, in pixels."""
        return float(np.median(self.widths))

    @property
    def taper(self) -> float:
        """Relative decrease in width from the first third to the last."""
        first_third, _, last_third = np.array_split(self.widths, 3)
        return float(np.median(first_third) - np.median(last_third)) / self.width

    @property
    def uniformity(self) -> float:
        """Fraction of the cross sections that have nearly the median width."""
        return float(self.select_inliers(self.parameters.uniformity_tolerance).mean())

    def select_inliers(self, tolerance: float) -> BoolArray:
        """Return which widths deviate from the median by less than the relative `tolerance`."""
        return np.abs(self.widths / self.width - 1) < tolerance

    def fit_axis(self, weights: Float64Array | None = None) -> tuple[Float64Array, Float64Array]:
        """Fit a line to the centerline by weighted total least squares.

        Return a point on the line, and the unit vector towards the tip.
        """
        if weights is None:
            weights = self.select_inliers(self.parameters.axis_tolerance).astype(np.float64) + 1e-9
        point = np.average(self.centerline, axis=0, weights=weights)
        offsets = self.centerline - point
        direction = np.linalg.eigh((offsets.T * weights) @ offsets)[1][:, 1]
        return point, direction if direction @ (offsets[-1] - offsets[0]) > 0 else -direction

    def compute_bounding_box(self) -> Float64Array:
        """Return the (4, 2) corners of a rotated rectangle around the finger."""
        point, direction = self.fit_axis()
        base_position, tip_position = (self.centerline[[0, -1]] - point) @ direction
        return create_rectangle(
            point + direction * (base_position + tip_position) / 2,
            direction * (tip_position - base_position),
            get_perpendicular(direction) * self.parameters.bounding_width * self.width,
        )

    def scale_coordinates(self, factor: float, offset: Float64Array | float = 0.0) -> Self:
        """Return the finger in an image with `factor` times the resolution, moved by `offset`."""
        centerline = scale_coordinates(self.centerline, factor) + offset
        return replace(self, centerline=centerline, widths=self.widths * factor)


def trace_hand_finger(
    gray: Float32Array,
    hand: Hand,
    finger_name: str,
    parameters: FingerParameters = FINGER_PARAMETERS,
) -> Finger | None:
    """Trace the finger `finger_name` of `hand`. Return None if it has no clear edges in `gray`."""
    index = (FINGERS[::-1] if hand.is_thumb_right else FINGERS).index(finger_name)
    left, middle, right = hand.valleys
    pitch, up = compute_length(right - left) / 2, get_perpendicular(normalize_vector(right - left))
    # The outer fingers have a valley on one side only, so the other is extrapolated.
    outer_offset = parameters.outer_valley_offset * pitch * up
    valleys = [2 * left - middle - outer_offset, *hand.valleys, 2 * right - middle - outer_offset]
    base = (valleys[index] + valleys[index + 1]) / 2

    # Of the rays from the base, those along the finger have the highest mean intensity.
    gap_direction = hand.directions[max(0, index - 1) : index + 1].sum(0)
    angles = np.arctan2(gap_direction[1], gap_direction[0]) + np.linspace(
        -parameters.ray_half_angle, parameters.ray_half_angle, parameters.ray_count
    )
    rays = np.column_stack([np.cos(angles), np.sin(angles)])
    distances = pitch * np.linspace(*parameters.ray_range, parameters.samples_per_ray)
    sample_points = (base + distances[:, None, None] * rays).astype(np.float32)
    samples = cv2.remap(gray, sample_points, None, cv2.INTER_LINEAR)
    ray_means = np.minimum(samples, np.quantile(samples, parameters.ray_clip_quantile)).mean(0)
    threshold = ray_means.min() + parameters.ray_threshold * np.ptp(ray_means)
    weights = np.maximum(ray_means - threshold, 0) * np.hanning(len(rays))
    direction = normalize_vector(weights @ rays + 1e-9 * gap_direction)
    seed = base + parameters.seed_offset * pitch * direction
    return _trace_finger(gray, seed, direction, parameters.initial_width * pitch, 0.0, parameters)


def detect_isolated_finger(
    gray: Float32Array, parameters: FingerParameters = FINGER_PARAMETERS
) -> Finger | None:
    """Detect the single finger of a close-up, from the medial axis of the foreground.

    The tip is the end that is visible, or else the narrower end.
    """
    thumbnail, factor = downsample_image(gray, parameters.thumbnail_size_px)
    if (medial_axis := _find_medial_axis(thumbnail, parameters)) is None:
        return None
    points, radius = medial_axis
    accuracy = parameters.line_fit_accuracy
    line = cv2.fitLine(points, cv2.DIST_L1, 0, accuracy, accuracy)[:, 0].astype(float)
    direction, point = line[:2], line[2:]
    seed = scale_coordinates(point + direction * np.median((points - point) @ direction), factor)
    width = 2 * radius * factor
    finger = _trace_finger(gray, seed, direction, width, parameters.backtrack_length, parameters)
    if finger is None or finger.uniformity < parameters.min_uniformity:
        return None
    end_vote = parameters.visible_end_weight * (finger.is_tip_visible - finger.is_base_visible)
    if end_vote + parameters.taper_weight * finger.taper >= 0:
        return replace(finger, is_isolated=True)
    return replace(
        finger,
        centerline=finger.centerline[::-1],
        widths=finger.widths[::-1],
        is_base_visible=finger.is_tip_visible,
        is_tip_visible=finger.is_base_visible,
        is_isolated=True,
    )


def _find_medial_axis(
    thumbnail: Float32Array, parameters: FingerParameters
) -> tuple[Float32Array, float] | None:
    """Return the ridge points of the largest component's distance transform, and their radius."""
    max_intensity = np.quantile(thumbnail[::2, ::2], parameters.clip_quantile)
    mask = segment_foreground(np.minimum(thumbnail, max_intensity))
    label_count, labels, statistics, _ = cv2.connectedComponentsWithStats(mask)
    if label_count < 2:
        return None
    largest_label = 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()
    distances = compute_distance_transform((labels == largest_label).astype(np.uint8))
    local_maximum = cv2.dilate(distances, get_disk_kernel(2))
    min_radius = max(
        parameters.min_ridge_radius_px, parameters.min_ridge_radius_ratio * float(distances.max())
    )
    ridge = (distances >= local_maximum - parameters.ridge_tolerance_px) & (distances > min_radius)
    if np.count_nonzero(ridge) < parameters.min_ridge_pixel_count:
        return None
    radius = np.median(distances[ridge])
    ridge &= np.abs(distances / radius - 1) < parameters.medial_axis_tolerance
    if np.count_nonzero(ridge) < parameters.min_ridge_pixel_count:
        return None
    return np.argwhere(ridge)[:, ::-1].astype(np.float32), radius


def _trace_finger(
    gray: Float32Array,
    seed: Float64Array,
    direction: Float64Array,
    width: float,
    backtrack_length: float,
    parameters: FingerParameters,
) -> Finger | None:
    """Trace from `backtrack_length` widths before `seed`, then again along the fitted axis."""
    binned, factor = downsample_for_stride(gray, width / parameters.resolution_px)
    seed, width = scale_coordinates(seed, 1 / factor), width / factor
    finger = _trace_strip(binned, seed, direction, width, backtrack_length, parameters)
    if finger is not None:
        point, direction = finger.fit_axis()
        seed = point + direction * ((seed - point) @ direction)
        finger = _trace_strip(binned, seed, direction, finger.width, backtrack_length, parameters)
    if finger is None:
        return None
    length = compute_length(finger.centerline[-1] - finger.centerline[0])
    if length < parameters.min_length * finger.width:
        return None
    return finger.scale_coordinates(factor)


def _trace_strip(
    gray: Float32Array,
    seed: Float64Array,
    direction: Float64Array,
    width: float,
    backtrack_length: float,
    parameters: FingerParameters,
) -> Finger | None:
    """Find both edges in each column of a strip that is two finger widths high."""
    width_px = middle_row = parameters.resolution_px
    step, seed_column = direction * width / width_px, round(backtrack_length * width_px)
    shape = 2 * middle_row + 1, seed_column + parameters.max_length * width_px
    strip = sample_strip(gray, seed - seed_column * step, step, shape)
    axis_points = seed + (np.arange(shape[1]) - seed_column)[:, None] * step
    is_visible = ((axis_points > 0) & (axis_points < np.array(gray.shape[::-1]) - 1)).all(1)
    seed_columns = np.s_[seed_column : seed_column + width_px]
    strip = strip - np.quantile(strip[:, seed_columns], parameters.background_quantile)
    band_px = width_px // 4
    profile = np.sort(strip[middle_row - band_px : middle_row + band_px + 1], axis=0)[band_px]
    seed_level = float(np.median(profile[seed_columns]))
    # Morphological closing bridges a dark ring or a deep crease.
    profile = cv2.morphologyEx(profile[None], cv2.MORPH_CLOSE, np.ones((1, width_px // 2 + 1)))[0]

    is_end = (profile < parameters.end_intensity * seed_level) | ~is_visible
    end_columns = np.flatnonzero(np.append(is_end, True))
    start = end_columns[end_columns < seed_column].max(initial=-1) + 1
    stop = end_columns[end_columns >= seed_column].min()
    if seed_level <= 0 or stop - start < width_px:
        return None
    min_level, max_level = (ratio * seed_level for ratio in parameters.centerline_intensity_range)
    threshold = parameters.edge_intensity * np.clip(profile, min_level, max_level)
    level_set = (strip - threshold)[:, start:stop]
    upper_edge = _find_zero_crossings(level_set[middle_row::-1], parameters.min_half_width_px)
    lower_edge = _find_zero_crossings(level_set[middle_row:], parameters.min_half_width_px)
    center_offsets = ((lower_edge - upper_edge) / 2)[:, None] * get_perpendicular(step)
    finger = Finger(
        centerline=axis_points[start:stop] - center_offsets,
        widths=(upper_edge + lower_edge) * compute_length(step),
        is_base_visible=bool(start > 1 and is_visible[start - 2 : start].all()),
        is_tip_visible=bool(stop < len(is_visible) and is_visible[stop : stop + 2].all()),
        parameters=parameters,
    )
    # An object whose edges lie outside the strip is wider than a finger.
    bounded_fraction = (np.maximum(upper_edge, lower_edge) < middle_row - 1).mean()
    if bounded_fraction <= parameters.min_bounded_fraction:
        return None
    inlier_count = finger.select_inliers(parameters.inlier_tolerance).sum()
    return finger if inlier_count >= parameters.min_inlier_count else None


def _find_zero_crossings(level_set: Float32Array, min_row: int) -> Float64Array:
    """Return the subpixel row of the first downward zero crossing in each column."""
    is_background = level_set <= 0
    is_background[:min_row], is_background[-1] = False, True
    rows, columns = is_background.argmax(0), np.arange(level_set.shape[1])
    inner, outer = level_set[rows - 1, columns], level_set[rows, columns]
    return np.asarray(rows - 1 + np.clip(inner / np.maximum(inner - outer, 1e-30), 0, 1), float)
