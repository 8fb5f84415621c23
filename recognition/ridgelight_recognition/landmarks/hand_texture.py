"""The texture of a photographed hand, in the coordinates of its finger valleys.

Lengths are in spans (the distance between the outer valleys) from the midpoint of those valleys.
With the fingers up, lateral offsets increase to the right and axial positions towards the wrist.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from ridgelight_core.array_types import BoolArray, Float32Array, Float64Array
from ridgelight_recognition.geometry2d import (
    compute_length,
    downsample_for_stride,
    get_perpendicular,
    sample_strip,
    scale_coordinates,
)
from ridgelight_recognition.landmarks.hand import Hand


@dataclass(frozen=True)
class TextureParameters:
    """Parameters of the texture patch. All values are empirical."""

    resolution_px: int = 24  # patch pixels per span
    half_width: float = 1.5
    position_range: tuple[float, float] = (-1.0, 1.5)
    smoothing_sigma_px: float = 0.7
    shading_sigma_px: float = 3.0
    log_offset: float = 8.0  # 8-bit gray levels; limits the amplification of noise


TEXTURE_PARAMETERS = TextureParameters()


@dataclass(frozen=True, eq=False)
class HandTexture:
    """A patch of a hand. Its rows are lateral offsets, and its columns are axial positions.

    Attributes
    ----------
    colors : (R, C, 3) ndarray
        RGB values.
    gradients : (2, R, C, 3) ndarray
        Lateral and axial gradients of the band-passed log image: independent of smooth shading.
    visible_mask : (R, C) ndarray
        True inside the photograph.
    offsets : (R, 1) ndarray
    positions : (C,) ndarray
    valleys : (3, 2) ndarray
        The hand's valleys as (offset, position).
    """

    colors: Float32Array
    gradients: Float32Array
    visible_mask: BoolArray
    offsets: Float64Array
    positions: Float64Array
    valleys: Float64Array

    def select_area(self, half_width: float, position_range: tuple[float, float]) -> BoolArray:
        """Return the (R, C) mask of the visible part of a rectangle on the hand's axis."""
        in_range = (self.positions > position_range[0]) & (self.positions < position_range[1])
        return self.visible_mask & (np.abs(self.offsets) < half_width) & in_range

    def select_disk(self, center: Float64Array, radius: float) -> BoolArray:
        """Return the (R, C) mask of a disk around the (offset, position) `center`."""
        return np.asarray(np.hypot(self.offsets - center[0], self.positions - center[1]) < radius)


def compute_log_image(
    image: Float32Array, parameters: TextureParameters = TEXTURE_PARAMETERS
) -> Float32Array:
    """Return the logarithm of an image with values from 0 to 255."""
    return np.log(image + np.float32(parameters.log_offset))


def extract_hand_texture(
    image: Float32Array, hand: Hand, parameters: TextureParameters = TEXTURE_PARAMETERS
) -> HandTexture:
    """Resample an (H, W, 3) RGB image around the valleys of `hand`."""
    span_px = parameters.resolution_px
    half_width_px = round(parameters.half_width * span_px)
    offsets = np.arange(-half_width_px, half_width_px + 1)[:, None] / span_px
    positions = np.arange(*parameters.position_range, 1 / span_px)
    left, _, right = hand.valleys
    binned, factor = downsample_for_stride(image, compute_length(right - left) / span_px)
    step = -get_perpendicular(right - left) / span_px / factor
    start = scale_coordinates((left + right) / 2, 1 / factor) + positions[0] * span_px * step
    interior = np.zeros(binned.shape[:2], np.float32)
    interior[1:-1, 1:-1] = 1
    colors, coverage = (
        sample_strip(layer, start, step, (len(offsets), len(positions)))[::-1]
        for layer in (binned, interior)
    )
    smoothed = cv2.GaussianBlur(
        compute_log_image(colors, parameters), (0, 0), parameters.smoothing_sigma_px
    )
    band_passed = smoothed - cv2.GaussianBlur(smoothed, (0, 0), parameters.shading_sigma_px)
    gradients = np.array(np.gradient(band_passed, axis=(0, 1)))
    axes = np.column_stack([right - left, -get_perpendicular(right - left)])
    valleys = np.linalg.solve(axes, (hand.valleys - (left + right) / 2).T).T
    return HandTexture(colors, gradients, coverage > 0.5, offsets, positions, valleys)
