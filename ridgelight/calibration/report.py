"""The HTML report of a calibration: checks, fitted parameters and residual plots."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight.calibration.result import CalibrationResult
from ridgelight.reports.html import write_page
from ridgelight_core.array_types import UInt8Array
from ridgelight_reconstruction.calibration.board_observation import BoardObservation
from ridgelight_reconstruction.calibration.mirror_sphere import MirrorSphereFit
from ridgelight_reconstruction.visualization.rendering import render_albedo_image

_ERROR_MAGNIFICATION = 100
_FULL_SCALE_RESIDUAL = 0.03
_SMALL_IMAGE_WIDTH_PX, _LARGE_IMAGE_WIDTH_PX = 320, 720
_MAX_COORDINATE_PX = 1e4
_SPHERE_IMAGE_WIDTH_RADII = 2.4
_LABEL_OFFSET_PX = 14
_MARKER_COLOR, _CORNER_COLOR = (230, 60, 30), (30, 36, 48)
_BACKGROUND_LEVEL, _ZERO_RESIDUAL_LEVEL = 245, 200


def write_calibration_report(path: Path, result: CalibrationResult) -> None:
    """Write the report of `result` as one HTML file."""
    write_page(
        path,
        "calibration.html",
        result=result,
        poses=_summarize_poses(result),
        leds=_summarize_leds(result),
        reprojection_image=_render_reprojection_errors(result),
        sphere_image=_render_sphere(result.sphere_fit) if result.sphere_fit else None,
        error_magnification=_ERROR_MAGNIFICATION,
        full_scale_residual=_FULL_SCALE_RESIDUAL,
    )


def _summarize_poses(result: CalibrationResult) -> list[dict[str, Any]]:
    fit = result.camera_fit
    if fit is None:
        return []
    return [
        {
            "name": observation.name,
            "image": _render_detection(observation),
            "distance_mm": -center[2],
            "tilt_deg": np.degrees(np.arccos(min(1, normal[2]))),
            "rms_error_px": np.sqrt((errors**2).sum(1).mean()),
        }
        for observation, center, normal, errors in zip(
            result.observations, fit.centers, fit.normals, fit.reprojection_errors, strict=True
        )
    ]


def _summarize_leds(result: CalibrationResult) -> list[dict[str, Any]]:
    fit, nominal_rig = result.led_fit, result.nominal_rig
    if fit is None:
        return []
    points = np.concatenate([observation.sample_points for observation in result.observations])
    offsets_mm: Any = [None] * len(fit.lights)
    if nominal_rig and nominal_rig.has_near_lights:
        positions = np.array([light.position_mm for light in fit.lights])
        offsets_mm = np.linalg.norm(positions - nominal_rig.get_light_positions(), axis=1)
    return [
        {
            "light": light,
            "nominal_offset_mm": offsets_mm[index],
            "standard_error_mm": fit.position_errors_mm[index],
            "rms_residual_percent": 100 * np.sqrt(np.nanmean(fit.residuals[index] ** 2)),
            "image": _render_residuals(points, fit.residuals[index], result.observations[0].shape),
        }
        for index, light in enumerate(fit.lights)
    ]


def _render_detection(observation: BoardObservation) -> UInt8Array:
    image = cv2.cvtColor(render_albedo_image(observation.preview), cv2.COLOR_GRAY2RGB)
    for corner in observation.detection.pixels * image.shape[1] / observation.shape[1]:
        cv2.circle(image, _round_point(corner), 2, _MARKER_COLOR, -1, cv2.LINE_AA)
    return image


def _render_reprojection_errors(result: CalibrationResult) -> UInt8Array | None:
    if result.camera_fit is None:
        return None
    image, scale = _create_canvas(result.observations[0].shape, _LARGE_IMAGE_WIDTH_PX)
    corners = np.concatenate([observation.detection.pixels for observation in result.observations])
    ends = corners + _ERROR_MAGNIFICATION * np.concatenate(result.camera_fit.reprojection_errors)
    ends = np.clip(ends * scale, -_MAX_COORDINATE_PX, _MAX_COORDINATE_PX)
    for corner, end in zip(corners * scale, ends, strict=True):
        cv2.line(image, _round_point(corner), _round_point(end), _MARKER_COLOR, 1, cv2.LINE_AA)
        cv2.circle(image, _round_point(corner), 1, _CORNER_COLOR, -1, cv2.LINE_AA)
    return image


def _render_residuals(
    points: NDArray[Any], residuals: NDArray[Any], frame_shape: tuple[int, int]
) -> UInt8Array:
    image, scale = _create_canvas(frame_shape, _SMALL_IMAGE_WIDTH_PX)
    is_valid = np.isfinite(residuals)
    high = _ZERO_RESIDUAL_LEVEL
    for point, residual in zip(points[is_valid] * scale, residuals[is_valid], strict=True):
        low = high * (1 - min(1.0, abs(residual) / _FULL_SCALE_RESIDUAL))
        color = (high, low, low) if residual > 0 else (low, low, high)
        cv2.circle(image, _round_point(point), 2, color, -1, cv2.LINE_AA)
    return image


def _render_sphere(fit: MirrorSphereFit) -> UInt8Array:
    *center, radius = fit.circle
    size = _LARGE_IMAGE_WIDTH_PX
    scale = size / (_SPHERE_IMAGE_WIDTH_RADII * radius)
    translation = size / 2 - scale * np.array(center)
    transform = np.column_stack([scale * np.eye(2), translation])
    gray = cv2.warpAffine(render_albedo_image(fit.preview), transform, (size, size))
    image = cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB)
    cv2.circle(image, (size // 2, size // 2), round(radius * scale), _MARKER_COLOR, 1, cv2.LINE_AA)
    font = cv2.FONT_HERSHEY_SIMPLEX
    for index, highlight in enumerate(fit.highlights * scale + translation):
        cv2.drawMarker(image, _round_point(highlight), _MARKER_COLOR, cv2.MARKER_CROSS, 10)
        origin = _round_point(highlight + _LABEL_OFFSET_PX)
        cv2.putText(image, str(index), origin, font, 0.5, _MARKER_COLOR, 1, cv2.LINE_AA)
    return image


def _create_canvas(frame_shape: tuple[int, int], width: int) -> tuple[UInt8Array, float]:
    """Return a blank RGB image with the frame's aspect ratio, and its scale."""
    scale = width / frame_shape[1]
    return np.full((round(frame_shape[0] * scale), width, 3), _BACKGROUND_LEVEL, np.uint8), scale


def _round_point(point: NDArray[Any]) -> tuple[int, int]:
    return round(point[0]), round(point[1])
