"""Calibration of distant light directions from highlights on a mirror sphere."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_acquisition.frame_stack import FrameStack
from ridgelight_acquisition.rig import Light
from ridgelight_core.array_types import Float64Array
from ridgelight_core.errors import InputError
from ridgelight_core.limit_check import Bound, Limit, LimitCheck
from ridgelight_reconstruction.rays import undistort_pixels


@dataclass(frozen=True)
class MirrorSphereParameters:
    """Parameters and acceptance limits of the sphere calibration. The values are empirical."""

    min_contour_length_px: int = 20
    # Mean distance by which the centers of contour pixels lie inside the true edge.
    contour_offset_px: float = 0.45
    smoothing_sigma_px: float = 0.8
    # Minimum ratio of a highlight's peak to the median of the sphere.
    min_peak_ratio: int = 2
    # Threshold of a highlight, between the median (0) and the peak (1).
    highlight_threshold: float = 0.7
    min_radius_px: int = 20
    # RMS deviation from a circle, relative to the radius.
    max_contour_error_percent: int = 3
    max_light_radius_deg: int = 20
    # Strength of the second highlight relative to the first.
    max_secondary_percent: int = 50


PARAMETERS = MirrorSphereParameters()


@dataclass(frozen=True, eq=False)
class MirrorSphereFit:
    """The calibrated lights and the measurements behind them.

    Attributes
    ----------
    lights : tuple of Light
        N distant lights of equal intensity.
    circle : tuple of float
        Column, row and radius of the sphere, in pixels.
    highlights : (N, 2) ndarray
        Centroid of each highlight, as (column, row).
    widths_deg : (N,) ndarray
        Angular radius of each light, from the area of its highlight.
    preview : (H, W) ndarray
        Maximum over the frames.
    limit_checks : list of LimitCheck
        Acceptance checks.
    """

    lights: tuple[Light, ...]
    circle: tuple[float, float, float]
    highlights: Float64Array
    widths_deg: Float64Array
    preview: NDArray[Any]
    limit_checks: list[LimitCheck]


def create_disk_mask(
    shape: tuple[int, ...], column: float, row: float, radius: float
) -> NDArray[np.bool_]:
    """Return a mask of `shape` that is true within `radius` pixels of (`column`, `row`)."""
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return (columns - column) ** 2 + (rows - row) ** 2 <= radius**2


def fit_mirror_sphere(
    frames: FrameStack,
    mask: NDArray[np.bool_],
    ambient: NDArray[Any] | None = None,
    camera: CameraModel | None = None,
) -> MirrorSphereFit:
    """Estimate each light's direction by reflecting the view direction at its highlight.

    The direction is ``2 (n . v) n - v``, for the sphere's normal ``n`` and the view direction
    ``v``.

    Parameters
    ----------
    frames : (N, H, W) FrameStack
        One frame of the sphere per light.
    mask : (H, W) ndarray of bool
        Silhouette of the sphere.
    ambient : (H, W) ndarray, optional
        Frame with all lights off; by default the minimum over `frames`.
    camera : CameraModel, optional
        Intrinsics. Without them the view is orthographic.

    Raises
    ------
    InputError
        If `mask` is too small, or a frame has no highlight.
    """
    contours = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    contour = max(contours, key=len, default=np.empty(0)).reshape(-1, 2).astype(float)
    if len(contour) < PARAMETERS.min_contour_length_px:
        raise InputError("the ball's mask is empty or too small")
    # Algebraic (Kasa) circle fit: x^2 + y^2 is linear in x and y.
    design_matrix = np.column_stack([2 * contour, np.ones(len(contour))])
    center = np.linalg.lstsq(design_matrix, (contour**2).sum(1))[0][:2]
    radii = np.linalg.norm(contour - center, axis=1)
    radius = float(radii.mean()) + PARAMETERS.contour_offset_px
    edge = center + (contour - center) * (radius / radii.mean())
    left, top, width, height = cv2.boundingRect(contour.astype(np.int32))
    bounding_box = np.s_[top : top + height, left : left + width]
    measurements, preview = [], np.zeros(mask.shape, frames.dtype)
    # A reflection that is in every frame, such as that of a window, is ambient light.
    background = (
        reduce(np.minimum, (frame[bounding_box] for frame in frames))
        if ambient is None
        else ambient[bounding_box]
    )
    for light_index, frame in enumerate(frames):
        np.maximum(preview, frame, out=preview)
        image = frame[bounding_box].astype(np.float32) - background
        measurements.append(_locate_highlight(image, mask[bounding_box], light_index))
    table = np.array(measurements)
    highlights, areas, secondary_ratios = table[:, :2] + (left, top), table[:, 2], table[:, 3]
    if camera:
        directions, contour_error = _compute_perspective_directions(camera, edge, highlights)
    else:
        directions = _compute_orthographic_directions((highlights - center) * (1, -1) / radius)
        contour_error = float(radii.std() / radius)
    widths = np.degrees(2 * np.sqrt(areas / np.pi) / radius)
    widest_index, secondary_index = widths.argmax(), secondary_ratios.argmax()
    checks = [
        Limit(
            "radius of the ball",
            Bound.LOWER,
            PARAMETERS.min_radius_px,
            "px",
            "bring the ball closer",
        ).check_value(radius),
        Limit(
            "contour error",
            Bound.UPPER,
            PARAMETERS.max_contour_error_percent,
            "%",
            "the mask must cover just the whole ball",
        ).check_value(100 * contour_error),
        Limit(
            f"reflection's radius, worst at light {widest_index}",
            Bound.UPPER,
            PARAMETERS.max_light_radius_deg,
            "degrees",
            "use a mirror ball and a shorter exposure",
        ).check_value(widths[widest_index]),
        Limit(
            f"second reflection, worst at light {secondary_index}",
            Bound.UPPER,
            PARAMETERS.max_secondary_percent,
            "%",
            "light one lamp at a time",
        ).check_value(100 * secondary_ratios[secondary_index]),
    ]
    lights = tuple(Light(direction=direction.round(5).tolist()) for direction in directions)
    return MirrorSphereFit(
        lights, (center[0], center[1], radius), highlights, widths, preview, checks
    )


def _locate_highlight(
    image: NDArray[Any], mask: NDArray[np.bool_], light_index: int
) -> tuple[float, ...]:
    """Return the strongest highlight's column, row and area, and the second's relative strength."""
    image = cv2.GaussianBlur(image, (0, 0), PARAMETERS.smoothing_sigma_px) * mask
    median, peak = np.median(image[mask]), image.max()
    if peak <= 0 or peak < PARAMETERS.min_peak_ratio * median:
        raise InputError(f"light {light_index} has no reflection in the ball: is it a mirror ball?")
    excess = np.maximum(image - (median + PARAMETERS.highlight_threshold * (peak - median)), 0)
    labels = cv2.connectedComponents((excess > 0).view(np.uint8))[1]
    strengths = np.bincount(labels.ravel(), excess.ravel())
    second_label, first_label = np.argsort(strengths)[-2:]
    rows, columns = np.nonzero(labels == first_label)
    column, row = np.average([columns, rows], axis=1, weights=excess[rows, columns])
    return column, row, len(rows), strengths[second_label] / strengths[first_label]


def _compute_orthographic_directions(offsets: Float64Array) -> Float64Array:
    nz = np.sqrt(np.maximum(1 - (offsets**2).sum(1, keepdims=True), 0))
    return 2 * nz * np.hstack([offsets, nz]) - (0, 0, 1)


def _compute_perspective_directions(
    camera: CameraModel, edge: Float64Array, highlights: Float64Array
) -> tuple[Float64Array, float]:
    """Return the light directions, and the contour's relative deviation from a circular cone."""

    def compute_unit_rays(pixels: Float64Array) -> Float64Array:
        directions = np.column_stack([undistort_pixels(camera, pixels), -np.ones(len(pixels))])
        return directions / np.linalg.norm(directions, axis=1, keepdims=True)

    # The contour's rays form a cone about the sphere's center, which is placed at unit distance.
    cone, highlight_rays = compute_unit_rays(edge), compute_unit_rays(highlights)
    center = np.linalg.lstsq(cone, np.ones(len(cone)))[0]
    center /= np.linalg.norm(center)
    sines = np.linalg.norm(np.cross(cone, center), axis=1)
    radius, projection = sines.mean(), highlight_rays @ center
    distance = projection - np.sqrt(np.maximum(projection**2 - 1 + radius**2, 0))
    normals = highlight_rays * distance[:, None] - center
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    reflected = highlight_rays - 2 * (highlight_rays * normals).sum(1, keepdims=True) * normals
    return reflected, float(sines.std() / radius)
