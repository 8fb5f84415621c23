"""The accuracy of a rig design, measured on simulated hands."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight.pipeline.roi_extraction import can_measure_distance, inspect_scan
from ridgelight.settings import Settings
from ridgelight.simulation.rig_design import RigDesign
from ridgelight_acquisition.drivers.factory import get_device_settings
from ridgelight_acquisition.rig import Rig
from ridgelight_core.array_types import Float32Array
from ridgelight_core.progress import Progress, ignore_progress
from ridgelight_reconstruction.surface import Surface
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.rendering.renderer import GroundTruth
from ridgelight_sim.staging import render_scan, stage

# One hand of each skin tone, from the lightest. They span the working range of +-15%.
RELATIVE_DISTANCES = (0.85, 1.09, 0.97, 1.15, 0.91, 1.03)
_MIN_VIEW_MM_BY_TRAIT = {"palm": 227.0, "knuckle": 60.0}  # a large hand; a finger's middle joint
_MAX_GAIN_DB = 12.0


@dataclass(frozen=True, eq=False)
class HandTrial:
    """The result of one simulated scan. A value that could not be measured is None.

    Attributes
    ----------
    preview : (H, W) ndarray
        The frame under light 0.
    failed_gate : str or None
        The gate that requests a retake.
    normal_errors_deg : (h, w) ndarray or None
        Angular error of the normals around the ROI; NaN where there is none.
    distance_error_mm : float or None
        Error of the distance from shading.
    """

    preview: NDArray[Any]
    failed_gate: str | None
    normal_errors_deg: Float32Array | None = None
    distance_error_mm: float | None = None


@dataclass(frozen=True, eq=False)
class DesignAssessment:
    """A design, its rig, and its results on simulated hands.

    Attributes
    ----------
    design : RigDesign
        The parameters, and the field of view and depth of field.
    rig : Rig
        The nominal rig.
    trials : tuple of HandTrial
        One hand of each skin tone, over the working range.
    """

    design: RigDesign
    rig: Rig
    trials: tuple[HandTrial, ...]

    def build_summary(self) -> dict[str, Any]:
        """Return the figures that ``design --json`` prints; an unavailable one is None."""
        design, camera = self.design, get_device_settings(self.rig).camera
        near_mm, far_mm = design.depth_of_field_mm
        errors = (trial.normal_errors_deg for trial in self.trials)
        normal_errors = [float(np.nanmean(error)) for error in errors if error is not None]
        distance_errors = [
            trial.distance_error_mm for trial in self.trials if trial.distance_error_mm is not None
        ]
        return {
            "lights": len(self.rig.lights),
            "red_lights": len(self.rig.secondary_indices),
            "field_of_view_mm": design.field_of_view_mm,
            "pixel_mm": design.pixel_mm,
            "depth_of_field_mm": (near_mm, far_mm if np.isfinite(far_mm) else None),
            "exposure_us": camera.exposure_us,
            "gain_db": camera.gain_db,
            "board_square_mm": design.board_square_mm,
            "hands": len(self.trials),
            "retakes": [trial.failed_gate for trial in self.trials if trial.failed_gate],
            "normal_error_deg": float(np.mean(normal_errors)) if normal_errors else None,
            "worst_normal_error_deg": max(normal_errors, default=None),
            "distances_measured": len(distance_errors),
            "distance_error_mm": (
                float(np.sqrt(np.mean(np.square(distance_errors)))) if distance_errors else None
            ),
            "warnings": list(self._generate_warnings()),
        }

    def _generate_warnings(self) -> Iterator[str]:
        design = self.design
        near_view_mm = min(design.field_of_view_mm) * min(RELATIVE_DISTANCES)
        if near_view_mm < (required_mm := _MIN_VIEW_MM_BY_TRAIT[design.trait]):
            yield (
                f"the nearest view is {near_view_mm:.0f} mm across, and {required_mm:.0f} mm are "
                "needed: use a shorter lens or a longer distance"
            )
        if design.ring_offset_mm > 0:
            half_diagonal_mm = float(np.hypot(*design.field_of_view_mm)) / 2
            min_diameter_mm = 2 * half_diagonal_mm * design.ring_offset_mm / design.distance_mm
            if design.ring_diameter_mm < min_diameter_mm:
                yield (
                    "the ring blocks the view, which is not simulated: "
                    f"widen it to over {min_diameter_mm:.0f} mm, or move it toward the lens"
                )
        if not can_measure_distance(self.rig):
            yield "the ring is too small to measure distance, so the gates use the finger width"
        if get_device_settings(self.rig).camera.gain_db > _MAX_GAIN_DB:
            yield "the high gain adds noise: open the aperture or use brighter LEDs"
        if not self.rig.secondary_indices:
            yield "without red LEDs, a cast is not detected"


def assess_design(design: RigDesign, progress: Progress = ignore_progress) -> DesignAssessment:
    """Build the rig of a design, and scan six simulated hands with it.

    Parameters
    ----------
    design : RigDesign
        The parts and their arrangement.
    progress : Progress
        Reports each hand.

    Returns
    -------
    DesignAssessment
        The hands are static and the calibration is exact, so a physical rig is less accurate.

    Raises
    ------
    InputError
        If the design is not a valid rig.
    """
    rig = design.build_rig()
    presentations = [
        Presentation(person, 1, design.trait, distance_mm=ratio * design.distance_mm, tremor_px=0)
        for person, ratio in enumerate(RELATIVE_DISTANCES)
    ]
    trials = (_run_trial(rig, presentation) for presentation in presentations)
    return DesignAssessment(design, rig, tuple(progress(trials, "Simulating", len(presentations))))


def _run_trial(rig: Rig, presentation: Presentation) -> HandTrial:
    scene = stage(rig, presentation)
    scan = render_scan(rig, scene)
    inspection = inspect_scan(scan, Settings.parse({"trait": presentation.trait}, "the design"))
    preview = scan.frames[0].copy()
    failed_gate = inspection.failed_check.gate if inspection.failed_check else None
    if inspection.extraction is None:
        return HandTrial(preview, failed_gate)
    surface = inspection.extraction.fine_surface
    normals, depth, mask = _sample_truth(scene.truth(), surface)
    if not mask.any():
        return HandTrial(preview, failed_gate)
    errors_deg = np.degrees(np.arccos(np.clip((normals * surface.normals).sum(2), -1, 1)))
    distance_error_mm = None
    if surface.distance_measured:
        distance_error_mm = float(np.median((surface.depth - depth)[mask]))
    return HandTrial(preview, failed_gate, np.where(mask, errors_deg, np.nan), distance_error_mm)


def _sample_truth(truth: GroundTruth, surface: Surface) -> tuple[NDArray[Any], ...]:
    """Return the true normals and depth in the bins of `surface`, and where both are valid."""
    top, left, _, _, step = surface.window
    row_count, column_count = surface.mask.shape
    window = np.s_[top : top + row_count * step, left : left + column_count * step]
    normals, depth, coverage = (
        cv2.resize(image[window], (column_count, row_count), interpolation=cv2.INTER_AREA)
        for image in (truth.normals, truth.depth, truth.mask.astype(np.float32))
    )
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    return normals, depth, surface.mask & (coverage > 0.999)
