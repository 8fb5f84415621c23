"""Orthorectification of a surface to an ROI."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ridgelight_core.array_types import Float32Array, Float64Array
from ridgelight_recognition.normalization.plane import Projection
from ridgelight_recognition.normalization.roi_placement import Placement
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.traits import TraitSpec
from ridgelight_reconstruction.surface import Surface, Window


@dataclass(frozen=True)
class RectificationParameters:
    """Parameters of orthorectification. All values are empirical."""

    max_unfiltered_stride: float = 1.1  # surface pixels per ROI pixel
    antialiasing_sigma: float = 0.45  # ROI pixels
    min_normal_z: float = 0.25  # steeper or mostly masked pixels are invalid
    parallax_iteration_count: int = 2
    height_box_size_px: int = 7  # smoothing of the height that corrects parallax


RECTIFICATION_PARAMETERS = RectificationParameters()


def rectify_surface(
    surface: Surface,
    placement: Placement,
    trait: TraitSpec,
    parameters: RectificationParameters = RECTIFICATION_PARAMETERS,
) -> Roi:
    """Resample a surface as an orthographic view along the normal of the ROI's plane.

    Parameters
    ----------
    surface : Surface
        A reconstruction that covers `placement`.
    placement : Placement
        The ROI's rectangle in camera coordinates.
    trait : TraitSpec
        Gives the ROI's shape, and its pixel size if the depth of `surface` is not metric.
    parameters : RectificationParameters

    Returns
    -------
    Roi
        The normals, rotated into the ROI's axes, their integral, and the albedo.
    """
    row_count, column_count = trait.shape
    top_left, top_right, _, bottom_left = placement.points
    right, down = (top_right - top_left) / column_count, (bottom_left - top_left) / row_count
    columns, rows = np.arange(column_count) + 0.5, np.arange(row_count)[:, None] + 0.5
    grid = np.array(
        [top_left[axis] + right[axis] * columns + down[axis] * rows for axis in range(3)],
        np.float32,
    )
    x, y = _compute_sampling_map(surface, placement, grid, parameters)

    stride = float(np.hypot(x[0, -1] - x[0, 0], y[0, -1] - y[0, 0])) / (column_count - 1)
    # Bins are already smoothed, and bilinear upsampling would blur them further.
    is_binned = surface.window.step > 1
    interpolation = cv2.INTER_CUBIC if is_binned and stride < 1 else cv2.INTER_LINEAR

    def resample_map(values: Float32Array) -> Float32Array:
        # Zeros outside the mask have no weight, so the low-pass filter mixes in no background.
        values = cv2.copyTo(values, surface.mask.view(np.uint8))
        if stride > parameters.max_unfiltered_stride:
            sigma_px = parameters.antialiasing_sigma * np.sqrt(stride**2 - 1)
            values = cv2.GaussianBlur(values, (0, 0), sigma_px)
        return cv2.remap(values, x, y, interpolation)

    normals = resample_map(surface.normals)
    rotation = np.array(
        [right / np.linalg.norm(right), -down / np.linalg.norm(down), placement.plane.normal]
    )
    normals = cv2.transform(normals, rotation)
    valid_mask = normals[..., 2] >= parameters.min_normal_z
    normals[~valid_mask] = 0
    albedo, coverage = resample_map(surface.albedo), resample_map(np.ones_like(surface.albedo))
    albedo = np.divide(albedo, coverage, out=np.zeros_like(albedo), where=valid_mask)
    pixel_mm = compute_roi_pixel_size(surface, placement, trait)
    roi = Roi.from_normals(normals, trait.name, pixel_mm)
    return replace(roi, albedo=albedo, image_transform=_fit_image_transform(x, y, surface.window))


def compute_roi_pixel_size(surface: Surface, placement: Placement, trait: TraitSpec) -> float:
    """Return the size of an ROI pixel in mm, or the nominal one if `surface` is not metric."""
    return placement.width / trait.shape[1] if surface.depth_unit == "mm" else trait.pixel_mm


def _fit_image_transform(x: Float32Array, y: Float32Array, window: Window) -> Float64Array | None:
    """Return the least-squares homography from the ROI to the frames, given its sampling map."""
    subsample = np.s_[::8, ::8]
    rows, columns = np.indices(x.shape, np.float32)[:, *subsample].reshape(2, -1)
    window_points = np.column_stack([x[subsample].ravel(), y[subsample].ravel()])
    image_points = (window_points + 0.5) * window.step - 0.5 + (window.left, window.top)
    return cv2.findHomography(np.column_stack([columns, rows]), image_points)[0]


def _compute_sampling_map(
    surface: Surface, placement: Placement, grid: Float32Array, parameters: RectificationParameters
) -> tuple[Float32Array, Float32Array]:
    """Return the surface pixels of the skin above a (3, H, W) `grid`, by fixed-point iteration."""
    projection, normal = placement.projection, placement.plane.normal.astype(np.float32)
    plane_offset = np.einsum("i,i", normal, grid[:, 0, 0])
    x, y = _project_to_window(projection, grid, surface.window)
    valid_mask = cv2.remap(surface.mask.view(np.uint8), x, y, cv2.INTER_NEAREST) > 0
    if not valid_mask.any():
        return x, y
    points = grid
    for _ in range(parameters.parallax_iteration_count):
        depth = cv2.remap(surface.depth, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        skin_points = points * ((depth + projection.depth_offset) / -points[2])
        height = np.einsum("i,i...", normal, skin_points) - plane_offset
        # The plane comes from the coarse reconstruction, whose mean distance may differ.
        height = np.where(valid_mask, height - height[valid_mask].mean(), 0)
        height = cv2.blur(height, (parameters.height_box_size_px,) * 2)
        points = grid + normal[:, None, None] * height
        x, y = _project_to_window(projection, points, surface.window)
    return x, y


def _project_to_window(
    projection: Projection, points: Float32Array, window: Window
) -> tuple[Float32Array, Float32Array]:
    x, y = projection.project_points(points)
    return (x + 0.5 - window.left) / window.step - 0.5, (y + 0.5 - window.top) / window.step - 0.5
