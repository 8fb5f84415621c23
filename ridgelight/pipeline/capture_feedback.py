"""Feedback from one preview frame, so that a scan starts only when it is likely to pass."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ridgelight.settings import Settings
from ridgelight_acquisition.rig import Rig
from ridgelight_core.array_types import Float32Array
from ridgelight_core.limit_check import find_first_failure
from ridgelight_recognition.geometry2d import downsample_image, scale_coordinates
from ridgelight_recognition.locators import create_locator
from ridgelight_recognition.quality import capture_checks
from ridgelight_recognition.segmentation.foreground import segment_subject
from ridgelight_recognition.traits import get_trait


@dataclass(frozen=True)
class FeedbackParameters:
    """Parameters of the preview checks. All values are empirical, from simulated hands."""

    image_size_px: int = 320  # minimum length of the longer side
    landmark_resolution_px: int = 48  # per palm radius
    finger_width_tolerance: float = 1.28  # factor on the nominal finger width
    # In finger pitches. Under one light, the shaded side of a finger is segmented as gap.
    spread_margin: float = 0.05


FEEDBACK_PARAMETERS = FeedbackParameters()


@dataclass(frozen=True)
class CaptureFeedback:
    """The result of checking one preview frame.

    Attributes
    ----------
    present : bool
        Whether an object is in front of the camera.
    advice : str or None
        What the person must change; None if nothing is present, or if a scan can start.
    center : tuple of float or None
        (column, row) of the palm or finger, or else the centroid of the object.
    """

    present: bool
    advice: str | None = None
    center: tuple[float, float] | None = None


def guide(frame: NDArray[Any], rig: Rig, settings: Settings | None = None) -> CaptureFeedback:
    """Check presence, distance, framing and finger spread in one preview frame.

    A presentation that passes may still fail a check that needs the whole scan.

    Parameters
    ----------
    frame : (H, W) ndarray
        Sensor counts, with at least one light on.
    rig : Rig
        Gives the black level, the focal length and the working distance.
    settings : Settings, optional
        The trait and finger.

    Returns
    -------
    CaptureFeedback
        Presence, position, and the advice of the first check that failed.
    """
    binned, factor = downsample_image(frame, FEEDBACK_PARAMETERS.image_size_px)
    gray = binned.astype(np.float32) - np.float32(rig.camera.black_level if rig.camera else 0)
    return check_preview_image(gray, factor, rig, settings or Settings())


def check_preview_image(
    gray: Float32Array, factor: int, rig: Rig, settings: Settings
) -> CaptureFeedback:
    """Do the checks of `guide` on an image with a dark background, binned by `factor`."""
    parameters, frame_shape = FEEDBACK_PARAMETERS, (factor * gray.shape[0], factor * gray.shape[1])
    subject_mask = segment_subject(gray)
    if not subject_mask.any():
        return CaptureFeedback(present=False)
    locator = create_locator(get_trait(settings.trait), settings.finger)
    landmarks = locator.detect_landmarks(gray, parameters.landmark_resolution_px)
    checks = [capture_checks.check_landmarks(gray, landmarks, locator.no_hand_advice)]
    if landmarks is None or not checks[0].passed:
        centroid = np.argwhere(subject_mask).mean(0)[::-1]
        center = scale_coordinates(centroid, frame_shape[0] / len(subject_mask))
    else:
        landmarks = landmarks.scale_coordinates(factor)
        search_area = locator.compute_search_area(landmarks)
        center = search_area.mean(0)
        tolerance = parameters.finger_width_tolerance
        checks += capture_checks.check_apparent_distance(landmarks, rig, tolerance)
        if landmarks.finger is None:  # A finger may extend beyond the frame.
            checks.append(capture_checks.check_visibility(search_area, frame_shape))
        checks += capture_checks.check_finger_spread(landmarks, parameters.spread_margin)
        checks = [check.override_limit(settings.gate_limits) for check in checks]
    failed_check = find_first_failure(checks)
    advice = failed_check.advice if failed_check else None
    return CaptureFeedback(True, advice, (float(center[0]), float(center[1])))
