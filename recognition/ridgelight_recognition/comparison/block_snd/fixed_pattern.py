"""Detection of a pattern that two captures share apart from the hand.

A scanner's fixed-pattern noise, or the shadow of a dirty window, is stationary: it agrees rigidly
at zero offset, in the ROI or in the camera's image. A hand is stationary only if it was held
still, and then the whole of its relief agrees. If the ROIs' positions in the image are unknown, a
pattern can have any pose, and shows only as a rigid agreement without that of the coarse relief.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ridgelight_core.array_types import Float32Array
from ridgelight_recognition.comparison.block_snd.alignment import Alignment
from ridgelight_recognition.comparison.block_snd.correlation import WINDOW_SIZE
from ridgelight_recognition.comparison.block_snd.probe import PreparedProbe
from ridgelight_recognition.comparison.block_snd.template import Template
from ridgelight_recognition.features.texture_histograms import correlate_labels, warp_labels


class StationarityLimits(NamedTuple):
    """When an agreement counts as stationary in one frame of reference.

    Attributes
    ----------
    max_shift_px : int
        Distance of the correlation's peak from the stationary pose.
    max_offset_px : float
        Distance of each quadrant's own peak from that one, apart from noise.
    precise_evidence : float
        Evidence above which that distance shrinks in proportion.
    min_explained_fraction : float
        Minimum ratio of the stationary correlation to that of the best alignment.
    min_still_correlation : float
        LH_STCC correlation from which a stationary agreement is that of a still hand.
    """

    max_shift_px: int
    max_offset_px: float
    precise_evidence: float
    min_explained_fraction: float
    min_still_correlation: float


@dataclass(frozen=True)
class FixedPatternParameters:
    """Limits of the test. All are empirical: noise added to real ROIs, and simulated smears.

    Attributes
    ----------
    in_roi, in_image : StationarityLimits
        The second is wider, because shadows move with the hand's distance and its tremor.
    max_chi_square : float
        Limit on the quadrants' excess offsets, with 8 degrees of freedom.
    min_testable_evidence : float
        With less evidence, the offsets of the quadrants are too noisy to show that a hand moved.
    min_untested_fraction : float
        Replaces ``min_explained_fraction`` in that case, at a stationary pose.
    min_rigid_fraction : float
        Replaces it at the affine pose that fits the alignment.
    """

    in_roi: StationarityLimits = StationarityLimits(0, 0.16, 115, 0.7, 0.85)  # noqa: RUF009
    in_image: StationarityLimits = StationarityLimits(4, 0.8, math.inf, 0.6, 0.6)  # noqa: RUF009
    max_chi_square: float = 30
    min_testable_evidence: float = 60
    min_untested_fraction: float = 0.55
    min_rigid_fraction: float = 0.78


_PARAMETERS = FixedPatternParameters()
_CENTER = WINDOW_SIZE // 2


def find_pattern_poses(
    probe: PreparedProbe, reference: Template, alignment: Alignment
) -> list[Float32Array]:
    """Return the stationary poses at which a pattern, and not the hand, explains `alignment`."""
    poses, is_testable = [], alignment.evidence >= _PARAMETERS.min_testable_evidence
    for pose, limits in _iter_stationary_poses(probe, reference):
        quadrants = probe.correlate_quadrants(reference, pose)
        near = slice(_CENTER - limits.max_shift_px, _CENTER + limits.max_shift_px + 1)
        total = quadrants.sum(axis=0)[near, near]
        min_fraction = (
            limits.min_explained_fraction if is_testable else _PARAMETERS.min_untested_fraction
        )
        if total.max() < min_fraction * int(alignment.block_correlations.sum()):
            continue
        y, x = (near.start + index for index in divmod(int(total.argmax()), len(total)))
        if is_testable:
            null_quadrants = probe.correlate_quadrants(reference, _get_half_turn(probe))
            strength = alignment.evidence / limits.precise_evidence
            if not _is_rigid_peak(
                quadrants, null_quadrants, (y, x), limits.max_offset_px, strength
            ):
                continue
        pose[:, 2] += x - _CENTER, y - _CENTER
        labels = warp_labels(reference.labels, pose)
        if correlate_labels(probe.labels, labels) < limits.min_still_correlation:
            poses.append(pose)
    if probe.roi.image_transform is None or reference.image_transform is None:
        poses.extend(_find_displaced_pattern(probe, reference, alignment))
    return poses


def _find_displaced_pattern(
    probe: PreparedProbe, reference: Template, alignment: Alignment
) -> list[Float32Array]:
    """Return the pose of `alignment`, if it is rigid and the coarse relief disagrees."""
    weights = np.maximum(alignment.block_correlations, 0)[:, None]
    sources = np.column_stack([probe.grid.model.centers, np.ones(len(weights))])
    correction = np.linalg.lstsq(sources * weights, alignment.displacements * weights)[0]
    pose = (alignment.pose + correction.T).astype(np.float32, order="C")
    texture_correlation = correlate_labels(probe.labels, warp_labels(reference.labels, pose))
    min_correlation, min_translated_correlation = probe.parameters.min_texture_correlations
    if texture_correlation >= min_translated_correlation:
        return []
    min_peak = _PARAMETERS.min_rigid_fraction * int(alignment.block_correlations.sum())
    if texture_correlation < min_correlation:
        near = slice(_CENTER - 1, _CENTER + 2)
        peak = probe.correlate_quadrants(reference, pose).sum(axis=0)[near, near].max()
        return [pose] if peak > min_peak else []

    # Skin is seldom translated by whole pixels without any scaling or rotation.
    center = sources.mean(axis=0)
    translation = np.column_stack([np.eye(2), np.rint(pose @ center - center[:2])]).astype("f4")
    quadrants = probe.correlate_quadrants(reference, translation)
    if quadrants[:, _CENTER, _CENTER].sum() <= min_peak:
        return []
    null_quadrants = probe.correlate_quadrants(reference, _get_half_turn(probe))
    is_rigid = _is_rigid_peak(quadrants, null_quadrants, (_CENTER, _CENTER), 0, 1)
    return [translation] if is_rigid else []


def _iter_stationary_poses(
    probe: PreparedProbe, reference: Template
) -> Iterator[tuple[Float32Array, StationarityLimits]]:
    """Yield each pose that a stationary pattern would have."""
    identity = np.eye(2, 3, dtype=np.float32)
    if probe.roi.image_transform is None or reference.image_transform is None:
        yield identity, _PARAMETERS.in_roi
    else:
        homography = np.linalg.pinv(probe.roi.image_transform) @ reference.image_transform
        sources = probe.grid.model.centers.astype(np.float64)
        targets = cv2.perspectiveTransform(sources[None], homography)[0]
        affine = np.linalg.lstsq(np.column_stack([sources, np.ones(len(sources))]), targets)[0]
        yield affine.T.astype(np.float32, order="C"), _PARAMETERS.in_image


def _get_half_turn(probe: PreparedProbe) -> Float32Array:
    """Return the rotation by 180 degrees, whose correlations sample the null distribution."""
    height, width = probe.roi.depth.shape
    return np.array([[-1, 0, width - 1], [0, -1, height - 1]], np.float32)


def _is_rigid_peak(
    quadrants: Float32Array,
    null_quadrants: Float32Array,
    position: tuple[int, int],
    max_offset_px: float,
    strength: float,
) -> bool:
    """Return whether the correlation of every quadrant peaks at `position`.

    Creases of two hands can align by chance and bias a weak pattern's peak. So below a `strength`
    of 1 the worst offset is ignored, and above it the tolerance shrinks.
    """
    max_offset_px /= max(strength, 1)
    y, x = position
    # A parabola through three samples has its vertex at slope / curvature from the middle one.
    terms: list[float] = []
    for axis, (dy, dx) in enumerate([(1, 0), (0, 1)], 1):
        before, after = quadrants[:, y - dy, x - dx], quadrants[:, y + dy, x + dx]
        curvatures = np.maximum(2 * quadrants[:, y, x] - before - after, 0)
        excess_slopes = np.maximum(abs(after - before) / 2 - max_offset_px * curvatures, 0)
        null_variance = np.gradient(null_quadrants, axis=axis).var() + 1
        terms.extend(np.square(excess_slopes) / null_variance)
    return bool(sum(terms) - (max(terms) if strength < 1 else 0) <= _PARAMETERS.max_chi_square)
