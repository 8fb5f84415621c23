"""Quality checks on the pose, motion and exposure of a capture.

Limits are ratios to the rig, the hand or the ROI, so that they hold on any rig and exposure. They
are empirical, and have not been validated on a physical rig.
"""

from dataclasses import dataclass, replace

import numpy as np

from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import Scan
from ridgelight_core.array_types import BoolArray, Float32Array, Float64Array
from ridgelight_core.limit_check import Bound, LimitCheck, find_first_failure
from ridgelight_recognition.geometry2d import compute_visible_fraction
from ridgelight_recognition.landmarks.detection import Landmarks
from ridgelight_recognition.quality.advice import Advice
from ridgelight_recognition.segmentation.foreground import segment_subject
from ridgelight_reconstruction.surface import Evidence

BLURRED_GATE = "blurred"  # Its limit depends on the trait.
OUT_OF_FRAME = Advice.OUT_OF_FRAME.create_limit(
    "out_of_frame", Bound.LOWER, 0.9, "of the ROI in the frame"
)
FINGERS_CLOSED = Advice.FINGERS_CLOSED.create_limit(
    "fingers_closed", Bound.LOWER, 0.09, "gap over finger pitch"
)
AMBIENT = Advice.AMBIENT.create_limit("ambient", Bound.UPPER, 2.0, "times the ring's light")
DARK = Advice.DARK.create_limit("dark", Bound.LOWER, 0.005, "of the white level")
CLIPPED = Advice.CLIPPED.create_limit("clipped", Bound.UPPER, 0.1, "of the ROI")
MOVED = Advice.MOVED.create_limit("moved", Bound.UPPER, 0.12, "finger widths per frame")
TOO_NEAR = Advice.TOO_NEAR.create_limit("too_near", Bound.LOWER, 0.75, "working distances")
TOO_FAR = Advice.TOO_FAR.create_limit("too_far", Bound.UPPER, 1.3, "working distances")
SIZE = Advice.TOO_LARGE.create_limit("size", Bound.UPPER, 1.7, "times the nominal size")
HAND_TILTED = Advice.TILTED.create_limit("tilted", Bound.UPPER, 35.0, "degrees")
# Only part of an isolated finger's roll is observable.
FINGER_TILTED = replace(HAND_TILTED, limit=28.0)
COVERED = Advice.COVERED.create_limit("covered", Bound.LOWER, 0.8, "of the ROI valid")


@dataclass(frozen=True)
class CaptureParameters:
    """Parameters that attribute a failure to its cause. All values are empirical."""

    nominal_finger_width_mm: float = 18.0
    # For a subject that touches the border and has no reliable landmarks.
    max_subject_fraction: float = 0.4  # of the image's area
    max_centroid_offset: float = 0.3  # of the image's size

    glare_stride_px: int = 8
    glare_level: float = 0.9  # of the white level, in the ambient frame
    max_glare_fraction: float = 0.03  # of the frame

    # The solver tolerates a specular highlight that clips a few lights.
    max_clipped_light_fraction: float = 0.25
    min_unclipped_light_count: int = 3
    max_ambient_ratio: float = 0.5  # above this, clipping is attributed to ambient light


CAPTURE_PARAMETERS = CaptureParameters()


def check_landmarks(
    gray: Float32Array,
    landmarks: Landmarks | None,
    no_hand_advice: Advice,
    parameters: CaptureParameters = CAPTURE_PARAMETERS,
) -> LimitCheck:
    """Check that `landmarks` are reliable, or else infer the cause from the image `gray`."""
    hand = landmarks.hand if landmarks else None
    is_complete = landmarks is not None and landmarks.is_complete
    if landmarks and landmarks.is_reliable:
        return LimitCheck("no_hand", True)
    mask = segment_subject(gray)
    if mask[[0, -1]].any() or mask[:, [0, -1]].any():
        if mask.mean() > parameters.max_subject_fraction and not is_complete:
            return TOO_NEAR.create_failure()
        centroid_offset = np.abs(np.argwhere(mask).mean(0) / mask.shape - 0.5).max()
        if centroid_offset > parameters.max_centroid_offset:
            return OUT_OF_FRAME.create_failure()
    if is_complete:
        return LimitCheck("no_hand", True)
    if landmarks and hand:
        return find_first_failure(check_finger_spread(landmarks)) or OUT_OF_FRAME.create_failure()
    return no_hand_advice.create_failure("no_hand")


def check_visibility(corners: Float64Array, image_shape: tuple[int, ...]) -> LimitCheck:
    """Check the fraction of the ROI with (4, 2) `corners` that lies inside the image."""
    return OUT_OF_FRAME.check_value(compute_visible_fraction(corners, image_shape))


def check_finger_spread(landmarks: Landmarks, margin: float = 0.0) -> tuple[LimitCheck, ...]:
    """Check the gaps between the fingers, less `margin`, and then the fit of their valleys."""
    if (hand := landmarks.hand) is None:
        return ()
    spread_check = FINGERS_CLOSED.check_value(hand.spread - margin)
    if spread_check.passed and not hand.has_good_fit:
        return spread_check, Advice.UNCLEAR_OUTLINE.create_failure("no_hand")
    return (spread_check,)


def check_apparent_distance(
    landmarks: Landmarks,
    rig: Rig,
    width_tolerance: float,
    parameters: CaptureParameters = CAPTURE_PARAMETERS,
) -> tuple[LimitCheck, ...]:
    """Check the distance implied by the finger width, if the rig has a camera and a distance.

    A finger may be wider or narrower than nominal by the factor `width_tolerance`.
    """
    if not (rig.camera and rig.working_distance_mm):
        return ()
    distance = (parameters.nominal_finger_width_mm * rig.camera.fx) / (
        landmarks.finger_width * rig.working_distance_mm
    )
    unit = f"{TOO_NEAR.unit}, by size"
    return (
        replace(TOO_NEAR, unit=unit).check_value(distance * width_tolerance),
        replace(TOO_FAR, unit=unit).check_value(distance / width_tolerance),
    )


def check_edge_width(relative_width: float, max_relative_width: float) -> LimitCheck:
    """Check the width of the silhouette's edge. Both arguments are in finger widths."""
    unit = "edge width in finger widths"
    limit = Advice.BLURRED.create_limit(BLURRED_GATE, Bound.UPPER, max_relative_width, unit)
    return limit.check_value(relative_width)


def check_glare(
    scan: Scan, parameters: CaptureParameters = CAPTURE_PARAMETERS
) -> tuple[LimitCheck, ...]:
    """Return a failed ``ambient`` check if the ambient frame is saturated, and otherwise none."""
    if scan.ambient is None:
        return ()
    samples = scan.ambient[:: parameters.glare_stride_px, :: parameters.glare_stride_px]
    glare_fraction = (samples >= parameters.glare_level * scan.white_level).mean()
    return (AMBIENT.create_failure(),) if glare_fraction > parameters.max_glare_fraction else ()


def check_exposure(
    scan: Scan,
    evidence: Evidence,
    roi_mask: BoolArray,
    parameters: CaptureParameters = CAPTURE_PARAMETERS,
) -> tuple[LimitCheck, ...]:
    """Check ambient light, clipping and brightness over the pixels of `evidence` in `roi_mask`."""
    if not roi_mask.any():
        return ()
    brightness = max(float(np.median(evidence.brightness[roi_mask])), 1e-30)
    ambient = float(np.median(evidence.ambient[roi_mask]))
    light_count = len(scan.frames)
    max_clipped_count = min(
        int(parameters.max_clipped_light_fraction * light_count),
        light_count - parameters.min_unclipped_light_count,
    )
    clipped_fraction = float((evidence.clipped[roi_mask] > max_clipped_count).mean())
    clipping_check = CLIPPED.check_value(clipped_fraction)
    if not clipping_check.passed and ambient > parameters.max_ambient_ratio * brightness:
        clipping_check = replace(clipping_check, advice=AMBIENT.advice, label=AMBIENT.label)
    checks = AMBIENT.check_value(ambient / brightness), clipping_check
    return (*checks, DARK.check_value(brightness)) if np.isfinite(scan.white_level) else checks
