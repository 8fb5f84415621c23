"""Rendering of surface maps as 8-bit images. Pixels outside a mask are black."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_core.array_types import BoolArray, UInt8Array

DISPLAY_GAMMA = 2.2
# Viewers perceive convex and concave correctly under light from the upper left.
_DEFAULT_LIGHT_DIRECTION = (-0.5, 0.6, 0.62)
_DISPLAY_PERCENTILES = (0.2, 99.8)
_PERCENTILE_SAMPLE_COUNT = 200_000


def render_normal_image(normals: NDArray[Any], mask: BoolArray | None = None) -> UInt8Array:
    """Render (H, W, 3) normals as RGB = (normal + 1) / 2."""
    return _apply_mask(_quantize_in_place(np.asarray(normals, np.float32) * 0.5 + 0.5), mask)


def render_depth_image(depth: NDArray[Any], mask: BoolArray | None = None) -> UInt8Array:
    """Render (H, W) depth as RGB in the viridis colormap, with yellow nearest."""
    return _apply_colormap(255 - _stretch_contrast(depth, mask), mask)


def render_heatmap(
    values: NDArray[Any], max_value: float, mask: BoolArray | None = None
) -> UInt8Array:
    """Render (H, W) `values` as RGB in the viridis colormap, from 0 to `max_value`."""
    return _apply_colormap(_quantize_in_place(np.divide(values, max_value, dtype=np.float32)), mask)


def render_shaded_image(
    normals: NDArray[Any],
    light: tuple[float, float, float] = _DEFAULT_LIGHT_DIRECTION,
    mask: BoolArray | None = None,
) -> UInt8Array:
    """Render the (H, W) Lambertian shading of `normals` for the distant direction `light`."""
    direction = (np.array(light) / np.linalg.norm(light)).astype(np.float32)
    return _apply_mask(_quantize_in_place(np.asarray(normals, np.float32) @ direction), mask)


def render_relief_image(normals: NDArray[Any], mask: BoolArray | None = None) -> UInt8Array:
    """Render the shading of `normals` with its contrast stretched, to show shallow creases."""
    shading = np.asarray(normals, np.float32) @ np.array(_DEFAULT_LIGHT_DIRECTION, np.float32)
    return _apply_mask(_stretch_contrast(shading, mask), mask)


def render_albedo_image(albedo: NDArray[Any], mask: BoolArray | None = None) -> UInt8Array:
    """Render (H, W) albedo as gamma-encoded gray, from 0 to the top of its display range."""
    max_albedo = compute_display_range(albedo, mask)[1] or 1.0
    encoded = np.maximum(albedo / max_albedo, 0) ** (1 / DISPLAY_GAMMA)
    return _apply_mask(_quantize_in_place(encoded), mask)


def compute_display_range(
    values: NDArray[Any], mask: BoolArray | None = None
) -> tuple[float, float]:
    """Return the 0.2 and 99.8 percentiles inside `mask`, or the extremes if those are equal."""
    step = max(1, int(np.sqrt(values.size / _PERCENTILE_SAMPLE_COUNT)))
    sample = values[::step, ::step]
    if mask is not None and mask[::step, ::step].any():
        sample = sample[mask[::step, ::step]]
    low, high = np.percentile(sample, _DISPLAY_PERCENTILES)
    return (float(low), float(high)) if high > low else (float(sample.min()), float(sample.max()))


def _stretch_contrast(values: NDArray[Any], mask: BoolArray | None) -> UInt8Array:
    low, high = compute_display_range(values, mask)
    if high <= low:
        return np.full(values.shape, 128 if high else 0, np.uint8)
    return _quantize_in_place((np.asarray(values, np.float32) - low) / (high - low))


def _apply_colormap(gray: UInt8Array, mask: BoolArray | None) -> UInt8Array:
    bgr = cv2.applyColorMap(gray, cv2.COLORMAP_VIRIDIS)
    return _apply_mask(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), mask)


def _quantize_in_place(values: NDArray[Any]) -> UInt8Array:
    """Map [0, 1] to uint8, overwriting `values` to avoid copying a large image."""
    values.clip(0, 1, out=values)
    values *= 255
    values += 0.5
    return values.astype(np.uint8)


def _apply_mask(image: UInt8Array, mask: BoolArray | None) -> UInt8Array:
    if mask is None:
        return image
    return cv2.copyTo(image, np.ascontiguousarray(mask, bool).view(np.uint8))
