"""Vector and resampling helpers in image coordinates.

Points are (column, row), and (0, 0) is the center of the top left pixel.
"""

from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array, Float64Array, UInt8Array


def compute_cross_product(first: Float64Array, second: Float64Array) -> float:
    """Return the z component of the cross product of two 2D vectors."""
    return float(first[0] * second[1] - first[1] * second[0])


def compute_length(vector: Float64Array) -> float:
    """Return the Euclidean norm of a 2D vector."""
    return float(np.hypot(vector[0], vector[1]))


def normalize_vector(vector: Float64Array) -> Float64Array:
    """Return a 2D vector scaled to unit length. The zero vector is returned unchanged."""
    return vector / max(compute_length(vector), 1e-12)


def get_perpendicular(vector: Float64Array) -> Float64Array:
    """Return `vector` rotated 90 degrees counterclockwise on screen: right becomes up."""
    return np.array([vector[1], -vector[0]])


def create_rectangle(center: Float64Array, right: Float64Array, up: Float64Array) -> Float64Array:
    """Return the (4, 2) corners, clockwise from the top left, given the center and side vectors."""
    return center + np.array([[-1, 1], [1, 1], [1, -1], [-1, -1]]) @ np.array([right, up]) / 2


def compute_visible_fraction(
    corners: Float64Array, image_shape: tuple[int, ...], *, samples_per_side: int = 24
) -> float:
    """Return the fraction of a quadrilateral that lies inside an image.

    The samples are uniform in the quadrilateral's bilinear coordinates, like the pixels of an ROI.

    Parameters
    ----------
    corners : (4, 2) ndarray
        Vertices, clockwise from the top left.
    image_shape : tuple of int
        Image size as (row_count, column_count, ...).
    samples_per_side : int
        Size of the sampling grid along each side.
    """
    fractions = (np.arange(samples_per_side)[:, None] + 0.5) / samples_per_side
    top = corners[0] + fractions * (corners[1] - corners[0])
    bottom = corners[3] + fractions * (corners[2] - corners[3])
    points = top + fractions[:, None] * (bottom - top)
    return float(((points > -0.5) & (points < np.array(image_shape[1::-1]) - 0.5)).all(2).mean())


def scale_coordinates(points: Float64Array, factor: float) -> Float64Array:
    """Convert `points` to the coordinates of an image with `factor` times the resolution."""
    return (points + 0.5) * factor - 0.5


def downsample_image(image: NDArray[Any], target_size_px: float) -> tuple[NDArray[Any], int]:
    """Bin `image` by the largest integer that keeps its longer side at least `target_size_px`.

    Return the binned image and the factor. Rows and columns that fill no bin are dropped.
    """
    factor = max(1, min(int(max(image.shape[:2]) / target_size_px), *image.shape[:2]))
    if factor == 1:
        return image, 1
    row_count, column_count = image.shape[0] // factor, image.shape[1] // factor
    cropped = image[: row_count * factor, : column_count * factor]
    return cv2.resize(cropped, (column_count, row_count), interpolation=cv2.INTER_AREA), factor


def downsample_for_stride(image: NDArray[Any], stride_px: float) -> tuple[NDArray[Any], int]:
    """Bin `image` to limit aliasing when it is sampled every `stride_px` pixels.

    Return the binned image and the factor.
    """
    return downsample_image(image, max(image.shape) / max(1.0, stride_px))


def sample_strip(
    image: Float32Array, start: Float64Array, step: Float64Array, shape: tuple[int, int]
) -> Float32Array:
    """Resample a rotated rectangle of `image` bilinearly, with replicated borders.

    The result has `shape`. Its middle row begins at `start` and advances by `step` per column.
    """
    down = -get_perpendicular(step)
    transform = np.column_stack([step, down, start - down * (shape[0] - 1) / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    strip: Float32Array = cv2.warpAffine(
        image, transform, shape[::-1], None, flags, cv2.BORDER_REPLICATE
    )
    return strip


@cache
def get_disk_kernel(radius_px: int) -> UInt8Array:
    """Return a disk-shaped structuring element. The array is shared, and must not be modified."""
    y, x = np.ogrid[-radius_px : radius_px + 1, -radius_px : radius_px + 1]
    return (y * y + x * x <= radius_px * (radius_px + 1)).astype(np.uint8)
