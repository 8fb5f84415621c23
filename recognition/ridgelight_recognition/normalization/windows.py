"""Conversion of polygons in frame pixels to binned windows and masks."""

import cv2
import numpy as np

from ridgelight_core.array_types import BoolArray, Float64Array
from ridgelight_recognition.geometry2d import scale_coordinates
from ridgelight_reconstruction.surface import Window

_FRACTION_BITS = 4
_MAX_FIXED_POINT_VALUE = 1e6  # keeps far vertices within the rasterizer's integer range


def rasterize_polygon(corners: Float64Array, window: Window) -> BoolArray:
    """Return the mask of the bins of `window` inside a convex polygon given in frame pixels."""
    mask = np.zeros((window.height // window.step, window.width // window.step), np.uint8)
    vertices = scale_coordinates(corners - [window.left, window.top], 1 / window.step)
    vertices = np.clip(
        vertices * 2**_FRACTION_BITS, -_MAX_FIXED_POINT_VALUE, _MAX_FIXED_POINT_VALUE
    )
    cv2.fillConvexPoly(mask, vertices.round().astype(np.int32), 1, cv2.LINE_8, _FRACTION_BITS)
    return mask > 0


def compute_bounding_window(
    points: Float64Array, frame_shape: tuple[int, int], step: int
) -> Window:
    """Return the bounding box of `points` in whole bins: at least 2 x 2, and inside the frame."""
    bin_counts = np.array(frame_shape[::-1]) // step
    left, top = np.clip(np.floor(points.min(0) / step), 0, bin_counts - 2).astype(int).tolist()
    stops = np.clip(np.ceil(points.max(0) / step) + 1, [left + 2, top + 2], bin_counts)
    right, bottom = stops.astype(int).tolist()
    return Window(top * step, left * step, (bottom - top) * step, (right - left) * step, step)
