"""Segmentation of a scan by shading and cast shadows, which do not depend on albedo.

Two facts separate a hand from whatever is behind it. The hand shadows the background under some
lights, which no surface normal explains. And skin curves away from the camera at its silhouette, so
the normals jump back there: the silhouette is a concave line, with a convex rim on the hand's side.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_acquisition.rig import Rig
from ridgelight_core.array_types import BoolArray, Float32Array, UInt8Array
from ridgelight_recognition.geometry2d import get_disk_kernel
from ridgelight_reconstruction.photometric_stereo.light_model import LightModel
from ridgelight_reconstruction.rays import compute_view_rays


@dataclass(frozen=True)
class ShadingParameters:
    """Parameters of segmentation by shading, empirical on relief derived from photographs.

    Pixels are those of an image in which a finger is 16 to 32 pixels wide.
    """

    flat_field_step_px: int = 8
    bright_quantile: float = 0.99
    min_brightness: float = 0.08  # of the brightness at that quantile

    # A light is occluded if its sample is below a fraction of the fit, by a margin.
    shadow_fraction: float = 0.65
    shadow_margin: float = 0.08  # of the mean sample

    # Change of the unit normal per pixel. The lowest closes a faint silhouette, and the highest
    # ignores deep creases.
    concavity_thresholds: tuple[float, ...] = (0.04, 0.08, 0.16)
    smoothing_sigma_px: float = 0.6
    min_region_area_px: int = 30
    rim_width_px: int = 4
    min_rim_convexity: float = 0.1  # outward change of the unit normal across the rim
    min_convex_rim_fraction: float = 0.6
    growth_radius_px: int = 2
    crease_radius_px: int = 2
    max_crease_concavity: float = 0.26
    max_hole_area_px: int = 40

    # Static texture has this high-pass contrast, with the same sign, in every frame.
    min_static_contrast: float = 0.015
    texture_sigma_px: float = 1.5
    tracking_margin_px: int = 3  # registration dilates its mask by as much

    border_brightness: float = 0.7  # of the adjacent skin's
    min_background_brightness: float = 0.12  # of the subject's
    backdrop_quantile: float = 0.6


SHADING_PARAMETERS = ShadingParameters()


def segment_by_shading(
    frames: Float32Array, rig: Rig, step: int, parameters: ShadingParameters = SHADING_PARAMETERS
) -> UInt8Array:
    """Segment the convex objects that are in front of everything else.

    Parameters
    ----------
    frames : (N, H, W) ndarray
        Registered frames without ambient light.
    rig : Rig
        The lights and the camera.
    step : int
        The binning of `frames`.
    parameters : ShadingParameters

    Returns
    -------
    (H, W) ndarray
        1 on the objects and 0 elsewhere. All zero for a flat subject or an empty scene.
    """
    normals, lit_mask = _fit_normals(frames, rig, step, parameters)
    mask = np.zeros(lit_mask.shape, np.uint8)
    left, top, width, height = cv2.boundingRect(lit_mask.view(np.uint8))
    if width:
        margin = parameters.rim_width_px
        rows = slice(max(0, top - margin), top + height + margin)
        window = rows, slice(max(0, left - margin), left + width + margin)
        mask[window] = _segment_convex_objects(normals[window], lit_mask[window], parameters)
    return mask


def segment_trackable_area(
    frames: Float32Array, rig: Rig, step: int, parameters: ShadingParameters = SHADING_PARAMETERS
) -> UInt8Array:
    """Return the bright pixels of unregistered `frames` that can only show the subject's motion.

    Shadows move with the light, and a background's texture is static, so both are excluded. The
    parameters are those of `segment_by_shading`.
    """
    sigma_px, threshold = parameters.texture_sigma_px, parameters.min_static_contrast
    lowpass = np.array([cv2.GaussianBlur(frame, (0, 0), sigma_px) for frame in frames])
    is_static = (frames > (1 + threshold) * lowpass).all(0)
    is_static |= (frames < (1 - threshold) * lowpass).all(0)
    mask = _fit_normals(frames, rig, step, parameters)[1] & ~is_static
    return cv2.erode(mask.view(np.uint8), get_disk_kernel(parameters.tracking_margin_px))


def remove_background(
    gray: Float32Array, mask: UInt8Array, parameters: ShadingParameters = SHADING_PARAMETERS
) -> Float32Array:
    """Return `gray` as on a black backdrop, given the `mask` from `segment_by_shading`.

    The mask ends inside the concave line, so its border is extended at reduced brightness.
    """
    border = cv2.dilate(gray * mask, get_disk_kernel(1)) * np.float32(parameters.border_brightness)
    return np.where(mask, gray, border)


def measure_background_area(
    gray: Float32Array, mask: UInt8Array, parameters: ShadingParameters = SHADING_PARAMETERS
) -> float:
    """Return the area outside a nonempty `mask` that could pass for skin, over that of `mask`."""
    min_brightness = parameters.min_background_brightness * cv2.mean(gray, mask)[0]
    outside_mask = cv2.dilate(mask, get_disk_kernel(parameters.rim_width_px)) == 0
    return np.count_nonzero(outside_mask & (gray > min_brightness)) / np.count_nonzero(mask)


def has_dark_backdrop(
    gray: Float32Array, parameters: ShadingParameters = SHADING_PARAMETERS
) -> bool:
    """Return whether most of the image is too dark to pass for skin."""
    dark_level, bright_level = np.quantile(
        gray, [parameters.backdrop_quantile, parameters.bright_quantile]
    )
    return bool(dark_level < parameters.min_background_brightness * bright_level)


def _segment_convex_objects(
    normals: Float32Array, lit_mask: BoolArray, parameters: ShadingParameters
) -> UInt8Array:
    normals = cv2.GaussianBlur(normals, (0, 0), parameters.smoothing_sigma_px)
    concavity = _compute_concavity(normals)
    mask, kernel = np.zeros(lit_mask.shape, np.uint8), get_disk_kernel(1)
    for threshold in parameters.concavity_thresholds:
        smooth_mask = (lit_mask & (concavity < threshold)).view(np.uint8)
        # The erosion closes small breaks in the silhouette.
        mask |= _select_convex_regions(cv2.erode(smooth_mask, kernel), normals, parameters)
    for _ in range(parameters.growth_radius_px):
        mask = cv2.dilate(mask, kernel) & smooth_mask
    closed_mask = cv2.morphologyEx(
        mask, cv2.MORPH_CLOSE, get_disk_kernel(parameters.crease_radius_px)
    )
    mask |= closed_mask & lit_mask & (concavity < parameters.max_crease_concavity)
    # A highlight or a deep crease leaves a small hole.
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(1 - mask)
    is_hole = statistics[:, cv2.CC_STAT_AREA] < parameters.max_hole_area_px
    return np.asarray(mask | is_hole.take(labels))


def _fit_normals(
    frames: Float32Array, rig: Rig, step: int, parameters: ShadingParameters
) -> tuple[Float32Array, BoolArray]:
    """Return the normals' (H, W, 2) x and y (down), and the mask of bright, unshadowed pixels."""
    light_model = LightModel(rig)
    samples = frames / _compute_flat_field(light_model, rig, frames.shape[1:], step, parameters)
    directions = light_model.directions.astype(np.float32)
    normals, is_unshadowed = _fit_lambertian_rows(
        samples.astype(np.float32, copy=False),
        np.linalg.pinv(directions),
        np.float32(parameters.shadow_fraction) * directions,
        np.float32(parameters.shadow_margin / len(frames)),
    )
    brightness = frames.sum(0)
    bright_level = np.quantile(brightness.ravel()[::7], parameters.bright_quantile)
    return normals, is_unshadowed & (brightness > parameters.min_brightness * bright_level)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fit_lambertian_rows(
    samples: Float32Array, inverse: Float32Array, shadow_vectors: Float32Array, margin: np.float32
) -> tuple[Float32Array, BoolArray]:
    """Return the normals of `_fit_normals`, and where no sample is below its shadow level.

    That level is predicted by a row of `shadow_vectors`, less `margin` times the samples' sum.
    """
    light_count, height, width = samples.shape
    normals = np.empty((height, width, 2), np.float32)
    is_unshadowed = np.ones((height, width), np.bool_)
    sums = np.empty((4, width), np.float32)
    xs, ys, zs, totals = sums[0], sums[1], sums[2], sums[3]
    for row in range(height):
        sums[:] = 0
        for i in range(light_count):
            for axis in range(4):
                weight, out = inverse[axis, i] if axis < 3 else margin, sums[axis]
                for x in range(width):
                    out[x] += weight * samples[i, row, x]
        for i in range(light_count):
            a, b, c = shadow_vectors[i, 0], shadow_vectors[i, 1], shadow_vectors[i, 2]
            for x in range(width):
                level = a * xs[x] + b * ys[x] + c * zs[x] - totals[x]
                is_unshadowed[row, x] &= samples[i, row, x] > level
        for x in range(width):
            length = np.sqrt(xs[x] * xs[x] + ys[x] * ys[x] + zs[x] * zs[x] + np.float32(1e-24))
            normals[row, x, 0], normals[row, x, 1] = xs[x] / length, -ys[x] / length
    return normals, is_unshadowed


def _compute_flat_field(
    light_model: LightModel,
    rig: Rig,
    shape: tuple[int, ...],
    step: int,
    parameters: ShadingParameters,
) -> Float32Array:
    """Return the divisors after which a planar ring acts as distant lights of equal power."""
    if not (rig.has_near_lights and rig.camera and rig.working_distance_mm):
        return light_model.divisors[..., None]
    grid_step = min(parameters.flat_field_step_px, *shape)
    grid_shape = shape[0] // grid_step, shape[1] // grid_step
    rays = compute_view_rays(rig.camera.binned(step * grid_step), grid_shape).reshape(2, -1)
    depth = np.full(rays.shape[1], rig.working_distance_mm, np.float32)
    field = light_model.compute_field(rays, depth, np.ones(len(rig.lights), np.float32))
    gains = field.vectors[2] / light_model.directions[:, 2:].astype(np.float32)
    return np.stack([cv2.resize(gain.reshape(grid_shape), shape[::-1]) for gain in gains])


def _compute_concavity(normals: Float32Array) -> Float32Array:
    """Return minus the smaller principal curvature, per pixel."""
    (xx, yx), (xy, yy) = (
        cv2.split(cv2.Sobel(normals, cv2.CV_32F, order, 1 - order, ksize=1, scale=0.5))
        for order in (1, 0)
    )
    return np.asarray((cv2.magnitude(xx - yy, xy + yx) - xx - yy) / 2)


def _select_convex_regions(
    mask: UInt8Array, normals: Float32Array, parameters: ShadingParameters
) -> UInt8Array:
    """Return the components of `mask` whose normals turn outward along most of their border."""
    region_count, labels = cv2.connectedComponents(mask, connectivity=4)
    areas, border_counts, convex_counts = _count_region_pixels(
        labels,
        region_count,
        cv2.erode(mask, get_disk_kernel(1)),
        cv2.GaussianBlur(mask.astype(np.float32), (5, 5), 0),
        normals,
        parameters.rim_width_px,
        parameters.min_rim_convexity,
    )
    is_selected = convex_counts > parameters.min_convex_rim_fraction * border_counts
    is_selected &= areas >= parameters.min_region_area_px
    return np.asarray(is_selected.view(np.uint8).take(labels))


@njit(cache=True, nogil=True, error_model="numpy")
def _count_region_pixels(
    labels: NDArray[np.int32],
    region_count: int,
    interior: UInt8Array,
    blurred: Float32Array,
    normals: Float32Array,
    rim_width_px: int,
    min_convexity: float,
) -> NDArray[np.int64]:
    """Return (3, region_count) counts: all pixels, those of the border, and its convex ones."""
    counts, (height, width) = np.zeros((3, region_count), np.int64), labels.shape
    for row in range(height):
        for column in range(width):
            label = labels[row, column]
            if label:
                counts[0, label] += 1
            if not label or interior[row, column]:
                continue
            # The Sobel gradient of the blurred mask points inward.
            above, below = max(row - 1, 0), min(row + 1, height - 1)
            left, right = max(column - 1, 0), min(column + 1, width - 1)
            diagonal = blurred[below, right] - blurred[above, left]
            antidiagonal = blurred[above, right] - blurred[below, left]
            x = diagonal + antidiagonal + 2 * (blurred[row, right] - blurred[row, left])
            y = diagonal - antidiagonal + 2 * (blurred[below, column] - blurred[above, column])
            length = max(np.hypot(x, y), 1e-6)
            inner_row = min(max(row + round(rim_width_px * y / length), 0), height - 1)
            inner_column = min(max(column + round(rim_width_px * x / length), 0), width - 1)
            convexity = x * (normals[inner_row, inner_column, 0] - normals[row, column, 0])
            convexity += y * (normals[inner_row, inner_column, 1] - normals[row, column, 1])
            counts[1, label] += 1
            if convexity > min_convexity * length and labels[inner_row, inner_column] == label:
                counts[2, label] += 1
    return counts
