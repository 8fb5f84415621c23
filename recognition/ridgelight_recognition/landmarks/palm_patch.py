"""Candidate palm circles, and the patch around one, normalized in scale and intensity."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array, Float64Array, UInt8Array
from ridgelight_recognition.geometry2d import (
    downsample_for_stride,
    downsample_image,
    get_disk_kernel,
    scale_coordinates,
)
from ridgelight_recognition.segmentation.foreground import (
    compute_distance_transform,
    segment_foreground,
)


@dataclass(frozen=True)
class PalmPatchParameters:
    """Parameters of the palm search and of the patch. All values are empirical.

    A ``_divisor`` gives a length as the palm radius divided by it.
    """

    # Inscribed circles. Ratios are relative to the largest radius.
    thumbnail_size_px: int = 160
    min_radius_px: float = 4.0  # in the thumbnail
    max_circle_count: int = 3
    min_radius_ratio: float = 0.35
    suppression_radius: float = 1.3  # radii of the circle just found
    shifted_radius_ratio: float = 0.88
    min_shift_ratio: float = 0.2
    max_shift_ratio: float = 0.9

    # Patch geometry and background level.
    half_size: float = 2.4  # palm radii
    border_distance: float = 1.08  # palm radii; the circle's radius is quantized
    smoothing_sigma_px: float = 0.7
    sampling_stride_px: int = 4
    background_band_divisor: int = 16  # applies on the subsampled grid
    background_quantiles: tuple[float, float] = (0.1, 0.35)  # lower tail, and typical level
    min_contrast: float = 1.3  # palm intensity / background intensity

    # Adaptive threshold, in normalized intensity (background 0, palm 1).
    min_threshold_range: tuple[float, float] = (0.12, 0.45)  # fingers are dimmer than the palm
    background_noise_factor: float = 4.0  # times the difference of `background_quantiles`
    max_local_intensity: float = 1.2
    local_max_divisor: int = 18  # applies at half resolution
    local_sigma_divisor: int = 40  # applies at half resolution


PALM_PATCH_PARAMETERS = PalmPatchParameters()


class Circle(NamedTuple):
    """A circle in image pixels."""

    center: Float64Array
    radius: float


@dataclass(frozen=True, eq=False)
class PalmPatch:
    """A square around a palm circle, resampled so that the circle has a fixed radius.

    Attributes
    ----------
    intensity : (S, S) ndarray
        Intensity, scaled to 0 on the background and 1 in the middle of the circle.
    min_threshold : float
        The lowest intensity that is distinguishable from the background's texture.
    visible_mask : (S, S) ndarray
        1 where the patch lies inside the image.
    radius_px : int
        Radius of the circle in the patch.
    origin : (2,) ndarray
        Image coordinates of the top left pixel.
    scale : float
        Image pixels per patch pixel.
    """

    intensity: Float32Array
    min_threshold: float
    visible_mask: UInt8Array
    radius_px: int
    origin: Float64Array
    scale: float
    parameters: PalmPatchParameters

    @cached_property
    def center(self) -> Float64Array:
        """Center of the circle, in patch pixels."""
        return np.full(2, (len(self.intensity) - 1) / 2)

    @property
    def is_circle_at_border(self) -> bool:
        """Whether the circle touches the image's border, which may have displaced it."""
        center_px = len(self.intensity) // 2
        margin_px = round(self.parameters.border_distance * self.radius_px)
        extent = slice(center_px - margin_px, center_px + margin_px + 1)
        return not self.visible_mask[extent, extent].all()

    def convert_to_image(self, points: Float64Array) -> Float64Array:
        """Convert `points` from palm radii relative to the center to image pixels."""
        return self.origin + self.scale * (self.center + self.radius_px * points)

    def sample_rectangle(
        self, layer: NDArray[Any], start: Float64Array, up: Float64Array, size: Float64Array
    ) -> NDArray[Any]:
        """Resample a rotated rectangle of `layer`, an array of the patch's shape.

        Row 0 of the result is centered on `start`, and the rows advance along the unit vector
        `up`. `start` and `size`, which is (width, height), are in palm radii.
        """
        column_count, row_count = (max(round(side * self.radius_px), 1) for side in size.tolist())
        (up_x, up_y), (x, y) = up.tolist(), (self.center + self.radius_px * start).tolist()
        half_width = (column_count - 1) / 2
        interpolation = cv2.INTER_NEAREST if layer.dtype == np.uint8 else cv2.INTER_LINEAR
        transform = np.array(
            [[-up_y, up_x, x + up_y * half_width], [up_x, up_y, y - up_x * half_width]]
        )
        rectangle: NDArray[Any] = cv2.warpAffine(
            layer, transform, (column_count, row_count), None, interpolation | cv2.WARP_INVERSE_MAP
        )
        return rectangle

    def compute_level_set(self, relative_threshold: float) -> Float32Array:
        """Return the intensity minus an adaptive threshold: positive on skin, negative elsewhere.

        The threshold is `relative_threshold` times the local maximum of the intensity. A high
        value separates fingers that touch.
        """
        threshold = np.maximum(relative_threshold * self._local_maximum, self.min_threshold)
        return self.intensity - threshold

    @cached_property
    def _local_maximum(self) -> Float32Array:
        parameters = self.parameters
        reduced = cv2.pyrDown(np.minimum(self.intensity, parameters.max_local_intensity))
        kernel = get_disk_kernel(self.radius_px // parameters.local_max_divisor)
        sigma_px = self.radius_px / parameters.local_sigma_divisor
        smoothed = cv2.GaussianBlur(cv2.dilate(reduced, kernel), (0, 0), sigma_px)
        local_maximum: Float32Array = cv2.pyrUp(smoothed, dstsize=self.intensity.shape)
        return local_maximum


def find_inscribed_circles(
    gray: Float32Array, parameters: PalmPatchParameters = PALM_PATCH_PARAMETERS
) -> Iterator[Circle]:
    """Yield the largest circles inscribed in the foreground, in descending order of radius.

    The first is usually the palm, but can be a sleeve or a lamp.
    """
    distances, factor = _compute_thumbnail_distances(gray, parameters)
    min_radius = max(parameters.min_radius_px, parameters.min_radius_ratio * float(distances.max()))
    for _ in range(parameters.max_circle_count):
        _, radius, _, peak = cv2.minMaxLoc(distances)
        if radius < min_radius:
            return
        yield Circle(scale_coordinates(np.array(peak, float), factor), (radius - 0.5) * factor)
        cv2.circle(distances, peak, round(parameters.suppression_radius * radius), 0, cv2.FILLED)


def find_shifted_circles(
    gray: Float32Array, parameters: PalmPatchParameters = PALM_PATCH_PARAMETERS
) -> Iterator[Circle]:
    """Yield slightly smaller inscribed circles, shifted to each end of the hand's principal axis.

    Closed fingers are as wide as the palm, so the largest circle may lie partly on them.
    """
    distances, factor = _compute_thumbnail_distances(gray, parameters)
    _, radius, _, peak = cv2.minMaxLoc(distances)
    if radius < parameters.min_radius_px:
        return
    shifted_radius = parameters.shifted_radius_ratio * radius
    offsets = np.argwhere(distances > shifted_radius)[:, ::-1] - np.array(peak, float)
    offsets = offsets[np.hypot(*offsets.T) < parameters.max_shift_ratio * radius]
    shifts = offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, 1]
    for index in (shifts.argmin(), shifts.argmax()):
        if abs(shifts[index]) > parameters.min_shift_ratio * radius:
            yield Circle(scale_coordinates(peak + offsets[index], factor), shifted_radius * factor)


def extract_palm_patch(
    gray: Float32Array,
    circle: Circle,
    radius_px: int,
    parameters: PalmPatchParameters = PALM_PATCH_PARAMETERS,
) -> PalmPatch | None:
    """Resample `gray` so that `circle` has `radius_px`. Return None if the contrast is too low."""
    half_size_px = round(parameters.half_size * radius_px)
    size_px, scale = 2 * half_size_px + 1, circle.radius / radius_px
    origin = circle.center - scale * half_size_px
    binned, factor = downsample_for_stride(gray, scale)
    stride, (left, top) = scale / factor, scale_coordinates(origin, 1 / factor)
    patch = cv2.warpAffine(
        binned,
        np.array([[stride, 0, left], [0, stride, top]]),
        (size_px, size_px),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    patch = cv2.GaussianBlur(patch, (0, 0), parameters.smoothing_sigma_px)
    columns, rows = origin[:, None] + scale * np.arange(size_px)
    visible_mask = np.outer(
        (rows > -0.5) & (rows < gray.shape[0] - 0.5),
        (columns > -0.5) & (columns < gray.shape[1] - 0.5),
    )
    central = slice(half_size_px - radius_px // 2, half_size_px + radius_px // 2, 2)
    palm_level = float(np.median(patch[central, central]))
    low_level, background_level = _measure_background(patch, visible_mask, radius_px, parameters)
    if not palm_level > max(parameters.min_contrast * background_level, 0):
        return None
    contrast = palm_level - background_level
    noise_level = parameters.background_noise_factor * (background_level - low_level) / contrast
    min_threshold = float(np.clip(noise_level, *parameters.min_threshold_range))
    intensity = (patch - background_level) / contrast
    return PalmPatch(
        intensity, min_threshold, visible_mask.view(np.uint8), radius_px, origin, scale, parameters
    )


def _measure_background(
    patch: Float32Array, visible_mask: NDArray[Any], radius_px: int, parameters: PalmPatchParameters
) -> list[float]:
    """Return intensity quantiles in a band around the hand, which excludes image padding."""
    stride = parameters.sampling_stride_px
    samples = np.ascontiguousarray(patch[::stride, ::stride])
    hand_mask = segment_foreground(samples)
    kernel = get_disk_kernel(max(2, radius_px // parameters.background_band_divisor))
    band = (cv2.dilate(hand_mask, kernel) > hand_mask) & visible_mask[::stride, ::stride]
    if not band.any():
        return [0, 0]
    return np.quantile(samples[band], parameters.background_quantiles).tolist()


def _compute_thumbnail_distances(
    gray: Float32Array, parameters: PalmPatchParameters
) -> tuple[Float32Array, int]:
    """Return the distance transform of the binned foreground, and the binning factor."""
    thumbnail, factor = downsample_image(gray, parameters.thumbnail_size_px)
    mask = cv2.morphologyEx(segment_foreground(thumbnail), cv2.MORPH_CLOSE, get_disk_kernel(1))
    return compute_distance_transform(mask).copy(), factor
