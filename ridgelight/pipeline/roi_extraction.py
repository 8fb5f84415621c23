"""The stages from a coarse surface to an ROI, and the functions that run all stages in order."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, cast

import numpy as np

from ridgelight.pipeline.frame_analysis import FrameAnalysis
from ridgelight.pipeline.scan_analysis import (
    CoarseResult,
    RegisteredScan,
    find_subject,
    localize_roi,
    reconstruct_hand,
    reconstruct_skin,
)
from ridgelight.settings import Settings
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import Scan
from ridgelight_core.array_types import BoolArray, Float64Array
from ridgelight_core.errors import InputError
from ridgelight_core.limit_check import LimitCheck, find_first_failure, raise_on_failure
from ridgelight_core.parallel import limit_blas_threads, start_task
from ridgelight_recognition.landmarks.detection import Landmarks
from ridgelight_recognition.locators import RoiEstimate, create_locator
from ridgelight_recognition.normalization.denoising import denoise_roi
from ridgelight_recognition.normalization.plane import create_projection
from ridgelight_recognition.normalization.rectification import (
    compute_roi_pixel_size,
    rectify_surface,
)
from ridgelight_recognition.normalization.roi_placement import Placement
from ridgelight_recognition.normalization.windows import compute_bounding_window, rasterize_polygon
from ridgelight_recognition.presentation_attack_detection import check_presentation
from ridgelight_recognition.quality import capture_checks
from ridgelight_recognition.quality.cast_checks import check_translucency_measured
from ridgelight_recognition.quality.light_faults import (
    LightFaults,
    check_working_lights,
    compensate_light_faults,
    find_light_faults,
)
from ridgelight_recognition.quality.sharpness import measure_edge_width
from ridgelight_recognition.quality.texture_checks import check_relief
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.traits import TraitSpec, get_trait
from ridgelight_reconstruction.registration.motion_estimation import Motion
from ridgelight_reconstruction.surface import Surface, Window


@dataclass(frozen=True)
class ExtractionParameters:
    """Parameters of the ROI stages. All values are empirical, from simulated hands."""

    # A factor on the nominal finger width. It is small because photometric stereo rarely fails to
    # measure the distance of a hand that is within range.
    finger_width_tolerance: float = 1.1
    # Mean angle of the LEDs off the optical axis, seen from the subject. On a smaller ring, errors
    # of the reflectance model bias the distance far beyond its standard error.
    min_ranging_angle_deg: float = 20.0
    min_oversampling: float = 1.25  # surface pixels per ROI pixel
    # From this size of an ROI pixel in the frame, bins of 2 x 2 raise mated scores by under 1%.
    # Wider bins need `min_oversampling`, because they are warped after binning.
    min_binned_pixel_size_px: float = 1.4
    window_scale: float = 1.12  # of the ROI: a margin for parallax and the low-pass filter
    min_frame_bin_count: int = 4  # along the shorter side


EXTRACTION_PARAMETERS = ExtractionParameters()


@dataclass(frozen=True, eq=False)
class PlacementResult:
    """The ROI's rectangle in 3D; None, with a failed check, if the surface is invalid there."""

    placement: Placement | None
    checks: tuple[LimitCheck, ...]


@dataclass(frozen=True, eq=False)
class Extraction:
    """The ROI of a scan, and the intermediate results.

    Attributes
    ----------
    roi : Roi
        The rectified ROI.
    coarse_surface : Surface
        Low-resolution reconstruction of the whole frame.
    fine_surface : Surface
        Reconstruction of the ROI's window, with the depth of `coarse_surface`.
    corners : (4, 2) ndarray
        The ROI's corners in the frame, as (column, row).
    """

    roi: Roi
    coarse_surface: Surface
    fine_surface: Surface
    corners: Float64Array


@dataclass(frozen=True, eq=False)
class Inspection:
    """The checks and results of the stages that have run. A result not yet reached is None.

    Attributes
    ----------
    checks : tuple of LimitCheck
        Each gate's value and limit, in reporting order.
    landmarks : Landmarks or None
        Landmarks in frame pixels.
    corners : (4, 2) ndarray or None
        The latest estimate of the ROI's corners in the frame.
    extraction : Extraction or None
        The ROI, even if a check failed.
    light_faults : LightFaults or None
        The dead and weak lights, if the frames show them.
    """

    checks: tuple[LimitCheck, ...] = ()
    landmarks: Landmarks | None = None
    corners: Float64Array | None = None
    extraction: Extraction | None = None
    light_faults: LightFaults | None = None

    @property
    def failed_check(self) -> LimitCheck | None:
        """The first check that failed, which is the one that a station reports."""
        return find_first_failure(self.checks)

    def add_checks(self, *checks: LimitCheck) -> Self:
        """Return a copy with `checks` appended."""
        return replace(self, checks=self.checks + checks)


class StageResult(NamedTuple):
    """The cumulative checks of the stages up to the ROI's placement.

    `analysis` and `placed` are only in the result of the stage that creates them.
    """

    inspection: Inspection
    registered: RegisteredScan
    analysis: FrameAnalysis | None = None
    placed: tuple[Landmarks, Surface, Placement] | None = None


def extract(
    scan: Scan, settings: Settings | None = None, motion: Motion | None = None
) -> Extraction:
    """Extract the ROI of a scan. No stage runs after one whose check has failed.

    Parameters
    ----------
    scan : Scan
        Frames of a whole hand, or of one finger.
    settings : Settings, optional
        The trait and finger, and whether to run presentation attack detection.
    motion : Motion, optional
        The scan's motion, if it was estimated during capture.

    Returns
    -------
    Extraction
        The ROI, its corners and the surfaces. The ``relief`` check has not been applied.

    Raises
    ------
    Retake
        For the first check that fails.
    InputError
        If the trait cannot be located in a scan.
    """
    inspection = run_until_failure(scan, settings or Settings(), motion)
    raise_on_failure(*inspection.checks)
    return cast(Extraction, inspection.extraction)


@limit_blas_threads()
def inspect_scan(scan: Scan, settings: Settings | None = None) -> Inspection:
    """Run every check on a scan that can be measured, continuing after failures.

    Parameters
    ----------
    scan : Scan
        Frames of a whole hand, or of one finger.
    settings : Settings, optional
        The trait and finger, and whether to run presentation attack detection.

    Returns
    -------
    Inspection
        The checks, including ``relief``, and the results that could be computed.

    Raises
    ------
    InputError
        If the trait cannot be located in a scan.
    """
    settings = settings or Settings()
    (inspection,) = deque(_apply_limits(_run_stages(scan, settings), settings), maxlen=1)
    if inspection.extraction:
        return inspection.add_checks(check_relief(inspection.extraction.roi))
    return inspection


@limit_blas_threads()
def run_until_failure(
    scan: Scan,
    settings: Settings,
    motion: Motion | None = None,
    early_stages: Iterator[StageResult] | None = None,
) -> Inspection:
    """Run the stages up to the first with a failed check. Without one, there is an extraction.

    `early_stages` is `run_placement_stages` of the primary band, begun during capture.
    """
    for inspection in _apply_limits(_run_stages(scan, settings, motion, early_stages), settings):
        if inspection.failed_check:
            break
    return inspection


def _apply_limits(stages: Iterator[Inspection], settings: Settings) -> Iterator[Inspection]:
    """Yield the results of `stages`, checked against ``settings.gate_limits``."""
    for inspection in stages:
        checks = tuple(check.override_limit(settings.gate_limits) for check in inspection.checks)
        yield replace(inspection, checks=checks)
    # No limit can accept a scan whose ROI could not be extracted.
    if inspection.extraction is None and not find_first_failure(checks):
        yield inspection


def _run_stages(
    scan: Scan,
    settings: Settings,
    motion: Motion | None = None,
    early_stages: Iterator[StageResult] | None = None,
) -> Iterator[Inspection]:
    """Yield the cumulative result after each stage. End early only after a failed check."""
    if not isinstance(scan, Scan):
        raise InputError(f"scan must be a Scan, not {type(scan).__name__}")
    measured_faults = find_light_faults(scan)
    faults, primary = measured_faults or LightFaults(), scan.rig.primary_indices
    if not (lights_check := check_working_lights(scan.rig, faults)).passed:
        yield Inspection((lights_check,), light_faults=measured_faults)
        return
    working_scan = compensate_light_faults(scan, faults)
    if early_stages and {*faults.dead, *faults.weak}.isdisjoint(primary):
        stages = early_stages
    else:
        motion = motion.with_lights(primary) if motion and not faults.dead else None
        primary_scan = working_scan.with_lights(working_scan.rig.primary_indices)
        stages = run_placement_stages(primary_scan, settings, motion)
    analysis = None
    for inspection, registered, new_analysis, placed in stages:
        inspection = replace(inspection, light_faults=measured_faults)
        yield inspection
        if new_analysis:
            analysis = new_analysis
            analysis.add_secondary_band(working_scan)
        if placed:
            yield from _run_roi_stages(scan, registered, *placed, analysis, inspection, settings)


def run_placement_stages(
    scan: Scan, settings: Settings, motion: Motion | None
) -> Iterator[StageResult]:
    """Run the stages up to the ROI's placement, on the working lights of the primary band."""
    trait = get_trait(settings.trait)
    locator = create_locator(trait, settings.finger)
    registered, detection = find_subject(scan, motion, locator)
    inspection = Inspection(detection.checks, detection.landmarks)
    yield StageResult(inspection, registered)
    if (landmarks := detection.landmarks) is None:
        return

    localization = localize_roi(registered, landmarks, locator)
    estimate = localization.estimate
    inspection = replace(inspection, corners=estimate.corners).add_checks(*localization.checks)
    analysis = None
    if settings.attack_checks:
        region = compute_roi_window(estimate.corners, scan.shape, trait)
        analysis = FrameAnalysis(registered, *region, trait.pixel_mm)
    yield StageResult(inspection, registered, analysis)

    coarse = reconstruct_hand(registered, landmarks, estimate.corners)
    inspection = inspection.add_checks(*coarse.checks)
    yield StageResult(inspection, registered)

    pose = place_roi(scan.rig, coarse.surface, landmarks, estimate, trait)
    inspection = inspection.add_checks(*pose.checks)
    if (placement := pose.placement) is None:
        yield StageResult(inspection, registered)
        return
    inspection = replace(inspection, corners=placement.corners)
    yield StageResult(inspection, registered)

    # Tilt and blur also close the gaps between the fingers, so they are reported first.
    inspection = inspection.add_checks(
        *check_sharpness(registered, coarse, landmarks, trait),
        *capture_checks.check_finger_spread(landmarks),
    )
    yield StageResult(inspection, registered, placed=(landmarks, coarse.surface, placement))


def _run_roi_stages(
    scan: Scan,
    registered: RegisteredScan,
    landmarks: Landmarks,
    coarse_surface: Surface,
    placement: Placement,
    analysis: FrameAnalysis | None,
    inspection: Inspection,
    settings: Settings,
) -> Iterator[Inspection]:
    """Reconstruct and rectify the ROI. With an `analysis`, another thread checks for attacks."""
    trait = get_trait(settings.trait)
    window, mask, _ = compute_roi_window(placement.corners, scan.shape, trait)
    if analysis:
        dead_indices = (inspection.light_faults or LightFaults()).dead
        get_order_check = start_task(
            analysis.check_light_order, scan.rig, dead_indices, coarse_surface.mask
        )
        frame_pixel_mm = coarse_surface.pixel_mm and placement.frame_pixel_size
        get_translucency = start_task(analysis.measure_translucency, frame_pixel_mm)
    fine_surface = reconstruct_skin(registered, window, mask, coarse_surface, integrator=None)
    if analysis:
        roi_pixel_mm = compute_roi_pixel_size(fine_surface, placement, trait)
        get_presentation_checks = start_task(
            check_presentation, coarse_surface, fine_surface, trait.name, roi_pixel_mm
        )
    roi = replace(
        denoise_roi(rectify_surface(fine_surface, placement, trait)),
        hand=landmarks.handedness,
        finger=settings.finger if landmarks.finger else None,
        origin=scan.digest,
        translucency=get_translucency() if analysis else None,
    )
    extraction = Extraction(roi, coarse_surface, fine_surface, placement.corners)
    valid_fraction = 1.0 if roi.valid is None else float(roi.valid.mean())
    coverage_check = capture_checks.COVERED.check_value(valid_fraction)
    inspection = replace(inspection, extraction=extraction).add_checks(coverage_check)
    yield inspection

    if analysis:
        yield inspection.add_checks(
            *get_presentation_checks(),
            get_order_check(),
            *check_translucency_measured(roi.translucency),
        )


def place_roi(
    rig: Rig,
    coarse_surface: Surface,
    landmarks: Landmarks,
    estimate: RoiEstimate,
    trait: TraitSpec,
    parameters: ExtractionParameters = EXTRACTION_PARAMETERS,
) -> PlacementResult:
    """Place the ROI on the coarse surface, and check its distance, size and tilt."""
    placement = estimate.place_on_surface(coarse_surface, create_projection(rig, coarse_surface))
    if placement is None:
        return PlacementResult(None, (capture_checks.COVERED.check_value(0.0),))
    checks: tuple[LimitCheck, ...]
    if (
        coarse_surface.distance_measured
        and can_measure_distance(rig, parameters)
        and rig.working_distance_mm
    ):
        relative_distance = -placement.plane.point[2] / rig.working_distance_mm
        checks = (
            capture_checks.TOO_NEAR.check_value(relative_distance),
            capture_checks.TOO_FAR.check_value(relative_distance),
            capture_checks.SIZE.check_value(placement.width / (trait.shape[1] * trait.pixel_mm)),
        )
    else:
        tolerance = parameters.finger_width_tolerance
        checks = capture_checks.check_apparent_distance(landmarks, rig, tolerance)
    tilt_limit = capture_checks.HAND_TILTED if landmarks.hand else capture_checks.FINGER_TILTED
    return PlacementResult(placement, (*checks, tilt_limit.check_value(placement.plane.tilt_deg)))


def can_measure_distance(
    rig: Rig, parameters: ExtractionParameters = EXTRACTION_PARAMETERS
) -> bool:
    """Return whether the ring is wide enough for the gates to rely on the distance from shading."""
    angles_deg = np.degrees(np.arccos(rig.compute_light_directions()[:, 2]))
    return bool(angles_deg.mean() >= parameters.min_ranging_angle_deg)


def check_sharpness(
    registered: RegisteredScan, coarse: CoarseResult, landmarks: Landmarks, trait: TraitSpec
) -> tuple[LimitCheck, ...]:
    """Check the width of the silhouette's edge. Without a visible silhouette there is no check."""
    edge_width_px = measure_edge_width(
        registered.scan.frames,
        registered.motion.transforms,
        coarse.skin_mask,
        registered.window.step,
        landmarks.finger_width,
    )
    if edge_width_px is None or trait.max_edge_width is None:
        return ()
    relative_width = edge_width_px / landmarks.finger_width
    return (capture_checks.check_edge_width(relative_width, trait.max_edge_width),)


def compute_roi_window(
    corners: Float64Array,
    frame_shape: tuple[int, int],
    trait: TraitSpec,
    parameters: ExtractionParameters = EXTRACTION_PARAMETERS,
) -> tuple[Window, BoolArray, float]:
    """Return a window and mask around the ROI, and the slightly coarser size of an ROI pixel."""
    roi_pixel_size_px = np.linalg.norm(corners[1] - corners[0]) / trait.shape[1]
    min_step = 2 if roi_pixel_size_px >= parameters.min_binned_pixel_size_px else 1
    step = max(min_step, int(roi_pixel_size_px / parameters.min_oversampling))
    step = min(step, min(frame_shape) // parameters.min_frame_bin_count)
    corners = corners.mean(0) + parameters.window_scale * (corners - corners.mean(0))
    window = compute_bounding_window(corners, frame_shape, step)
    return window, rasterize_polygon(corners, window), float(roi_pixel_size_px)
