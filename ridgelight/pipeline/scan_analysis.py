"""The stages that analyze the whole frame of a scan: registration, landmarks and coarse surface.

Each stage is a pure function. Its result is immutable, and holds its checks in reporting order.
"""

from dataclasses import dataclass, replace
from functools import cache, partial

import cv2
import numpy as np

from ridgelight_acquisition.scan import Scan
from ridgelight_core.array_types import BoolArray, Float32Array, Float64Array, UInt8Array
from ridgelight_core.limit_check import LimitCheck
from ridgelight_core.parallel import start_task
from ridgelight_recognition.landmarks.detection import Landmarks
from ridgelight_recognition.locators import RoiEstimate, RoiLocator
from ridgelight_recognition.normalization.windows import compute_bounding_window, rasterize_polygon
from ridgelight_recognition.quality import capture_checks
from ridgelight_recognition.segmentation.foreground import segment_foreground, segment_subject
from ridgelight_recognition.segmentation.shading import (
    has_dark_backdrop,
    measure_background_area,
    remove_background,
    segment_by_shading,
    segment_trackable_area,
)
from ridgelight_reconstruction.photometric_stereo.observations import read_window_frames
from ridgelight_reconstruction.photometric_stereo.reconstruction import reconstruct
from ridgelight_reconstruction.registration.motion_estimation import Motion, estimate_motion
from ridgelight_reconstruction.surface import Surface, Window


@dataclass(frozen=True)
class AnalysisParameters:
    """Parameters of the whole-frame stages. All values are empirical, from simulated hands."""

    overview_size_px: int = 320  # minimum length of the longer side
    landmark_resolution_px: int = 64  # per palm radius
    max_motion_fraction: float = 0.01  # of the frame's longer side, if there are no landmarks
    coarse_resolution_px: int = 8  # per finger width
    max_coarse_step_ratio: int = 2  # relative to the overview's step
    skin_threshold: int = 240  # of 255, for a coarse bin to count as skin
    min_subject_fraction: float = 0.03  # of the frame; a hand covers 0.1 to 0.3
    max_background_area: float = 0.1  # of the subject's area, for brightness alone to segment it
    backdrop_stride_px: int = 4  # subsampling of the overview, to predict a dark backdrop


ANALYSIS_PARAMETERS = AnalysisParameters()


@dataclass(frozen=True, eq=False)
class RegisteredScan:
    """The primary band of a scan, its motion, and a binned overview of the whole frame.

    Attributes
    ----------
    window : Window
        The whole frame, with the overview's binning step.
    frames : (N, h, w) ndarray
        The binned and registered frames, without ambient light.
    mean_image : (h, w) ndarray
        Their mean, multiplied by the scan's mask, and by the subject's once it is isolated.
    motion_mask : ndarray or None
        The area from which `motion` was estimated, if not the whole frame.
    """

    scan: Scan
    motion: Motion
    window: Window
    frames: Float32Array
    mean_image: Float32Array
    motion_mask: UInt8Array | None = None


@dataclass(frozen=True, eq=False)
class DetectionResult:
    """Landmarks in frame pixels; None, with a failed check, unless they are complete."""

    landmarks: Landmarks | None
    checks: tuple[LimitCheck, ...]


@dataclass(frozen=True, eq=False)
class LocalizationResult:
    """The ROI in frame pixels, before tilt correction."""

    estimate: RoiEstimate
    checks: tuple[LimitCheck, ...]


@dataclass(frozen=True, eq=False)
class CoarseResult:
    """The surface of the whole hand, and its skin mask at the resolution of the overview."""

    surface: Surface
    skin_mask: UInt8Array
    checks: tuple[LimitCheck, ...]


def register_scan(
    scan: Scan, motion: Motion | None = None, parameters: AnalysisParameters = ANALYSIS_PARAMETERS
) -> RegisteredScan:
    """Estimate the motion of `scan` unless it is given, and compute the overview."""
    motion = motion or estimate_motion(scan)
    if scan.rig.secondary_indices:
        motion = motion.with_lights(scan.rig.primary_indices)
        scan = scan.with_lights(scan.rig.primary_indices)
    step = max(1, min(max(scan.shape) // parameters.overview_size_px, *scan.shape))
    window = Window(0, 0, *scan.shape, step)
    frames = read_window_frames(scan, window, motion)
    mean_image = frames.mean(0)
    if scan.mask is not None:
        size = mean_image.shape[::-1]
        mean_image *= cv2.resize(np.float32(scan.mask), size, interpolation=cv2.INTER_AREA)
    return RegisteredScan(scan, motion, window, frames, mean_image)


def find_subject(
    scan: Scan,
    motion: Motion | None,
    locator: RoiLocator,
    parameters: AnalysisParameters = ANALYSIS_PARAMETERS,
) -> tuple[RegisteredScan, DetectionResult]:
    """Register `scan` on its subject, remove a visible background, and detect the landmarks."""
    registered = register_scan(scan, motion)
    get_mask = start_task(_segment_overview, registered)
    detect_unsegmented = cache(partial(detect_scan_landmarks, registered, locator))
    stride = parameters.backdrop_stride_px
    if has_dark_backdrop(registered.mean_image[::stride, ::stride]):
        landmarks = detect_unsegmented().landmarks
        # In a close-up, a knuckle's wrinkles are as concave as a silhouette, and split the mask.
        if landmarks and landmarks.is_reliable and not landmarks.hand:
            return registered, detect_unsegmented()
    mask = get_mask()
    if mask.any() and (
        measure_background_area(registered.mean_image, mask) < parameters.max_background_area
    ):
        return registered, detect_unsegmented()
    isolated = _isolate_subject(scan, registered, mask, parameters)
    detection = detect_scan_landmarks(isolated, locator)
    if not (detection.landmarks and detection.landmarks.is_reliable):
        # Shading does not outline a flat artifact or a smeared hand, whose cause is to be named.
        landmarks = detect_unsegmented().landmarks
        is_reliable = landmarks and landmarks.is_reliable
        if is_reliable or (
            not isolated.mean_image.any() and has_dark_backdrop(registered.mean_image)
        ):
            return registered, detect_unsegmented()
    return isolated, detection


def detect_scan_landmarks(
    registered: RegisteredScan,
    locator: RoiLocator,
    parameters: AnalysisParameters = ANALYSIS_PARAMETERS,
) -> DetectionResult:
    """Detect the landmarks in the overview, and check that they are reliable."""
    scan, gray = registered.scan, registered.mean_image
    landmarks = locator.detect_landmarks(gray, parameters.landmark_resolution_px)
    landmark_check = capture_checks.check_landmarks(gray, landmarks, locator.no_hand_advice)
    # Glare and motion prevent detection, so they are reported as the cause.
    cause_checks: tuple[LimitCheck, ...] = ()
    if not landmark_check.passed:
        cause_checks = capture_checks.check_glare(scan)
        max_motion_px = parameters.max_motion_fraction * max(scan.shape)
        if registered.motion.largest_px > max_motion_px and segment_subject(gray).any():
            cause_checks += (capture_checks.MOVED.create_failure(),)
    checks = (*cause_checks, landmark_check)
    if landmarks is None or not landmarks.is_complete:
        return DetectionResult(None, checks)
    return DetectionResult(landmarks.scale_coordinates(registered.window.step), checks)


def localize_roi(
    registered: RegisteredScan, landmarks: Landmarks, locator: RoiLocator
) -> LocalizationResult:
    """Locate the ROI in the image plane, and check motion and visibility."""
    scan = registered.scan
    estimate = locator.estimate_roi(landmarks, partial(_load_images, registered))
    relative_motion = registered.motion.largest_px / landmarks.finger_width
    motion_check = capture_checks.MOVED.check_value(relative_motion)
    # Glare corrupts the motion estimate, so it is reported as the cause.
    cause_checks = () if motion_check.passed else capture_checks.check_glare(scan)
    visibility_check = capture_checks.check_visibility(estimate.corners, scan.shape)
    return LocalizationResult(estimate, (*cause_checks, motion_check, visibility_check))


def reconstruct_hand(
    registered: RegisteredScan,
    landmarks: Landmarks,
    roi_corners: Float64Array,
    parameters: AnalysisParameters = ANALYSIS_PARAMETERS,
) -> CoarseResult:
    """Reconstruct the whole hand at low resolution, and check the exposure inside the ROI."""
    gray, overview_step = registered.mean_image, registered.window.step
    roi_mask = rasterize_polygon(roi_corners, registered.window)
    # Clipping at the ROI's level keeps brighter objects from raising the threshold.
    roi_level = float(np.median(gray[roi_mask]) if roi_mask.any() else gray.max())
    skin_mask = segment_foreground(np.minimum(gray, roi_level))

    step = round(landmarks.finger_width / parameters.coarse_resolution_px)
    step = max(overview_step, min(step, parameters.max_coarse_step_ratio * overview_step))
    window = registered.window._replace(step=step)
    size = window.width // step, window.height // step
    skin_coverage = cv2.resize(skin_mask * 255, size, interpolation=cv2.INTER_AREA)
    surface = reconstruct_skin(registered, window, skin_coverage > parameters.skin_threshold)
    checks = capture_checks.check_exposure(
        registered.scan, surface.evidence, rasterize_polygon(roi_corners, surface.window)
    )
    return CoarseResult(surface, skin_mask, checks)


def reconstruct_skin(
    registered: RegisteredScan,
    window: Window,
    mask: BoolArray,
    prior: Surface | None = None,
    integrator: str | None = "masked",
) -> Surface:
    """Reconstruct the bins of `window` in `mask`, or all of them if `mask` is empty."""
    return reconstruct(
        registered.scan,
        window=window,
        integrator=integrator,
        mask=mask if mask.any() else None,
        motion=registered.motion,
        prior=prior,
        even_albedo=True,
    )


def _isolate_subject(
    scan: Scan, registered: RegisteredScan, mask: UInt8Array, parameters: AnalysisParameters
) -> RegisteredScan:
    """Estimate the motion again from the subject alone, and remove the background."""
    if mask.mean() < parameters.min_subject_fraction or (
        registered.motion.largest_px > parameters.max_motion_fraction * max(scan.shape)
    ):
        # The motion may be that of a textured background, or of the subject's shadow.
        rig, window = registered.scan.rig, registered.window
        unregistered_frames = read_window_frames(registered.scan, window)
        trackable_mask = segment_trackable_area(unregistered_frames, rig, window.step)
        mask = _segment_overview(register_scan(scan, estimate_motion(scan, trackable_mask)))
        if mask.mean() < parameters.min_subject_fraction:  # The shadow's edges still dominate.
            mask = segment_by_shading(unregistered_frames, rig, window.step)
        if mask.mean() < parameters.min_subject_fraction:  # A fragment would misregister frames.
            mask = trackable_mask
    registered = register_scan(scan, estimate_motion(scan, mask))
    mean_image = remove_background(registered.mean_image, _segment_overview(registered))
    return replace(registered, mean_image=mean_image, motion_mask=mask)


def _segment_overview(registered: RegisteredScan) -> UInt8Array:
    return segment_by_shading(registered.frames, registered.scan.rig, registered.window.step)


def _load_images(
    registered: RegisteredScan, area: Float64Array, max_step: int
) -> tuple[Float32Array, Window]:
    """Return the individual frames, which show wrinkles that cancel in their mean."""
    if registered.window.step <= max_step:
        return registered.frames, registered.window
    window = compute_bounding_window(area, registered.scan.shape, max_step)
    return read_window_frames(registered.scan, window, registered.motion), window
