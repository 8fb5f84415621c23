"""Baselines that encode each pixel as bits and compare by Hamming distance over shifts.

For codes that are never ambiguous, the SND score equals the normalized Hamming distance. These
baselines therefore use the SND kernel and search. An encoder maps an (H, W) range image to
(plane_count, H, W) bits.
"""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_core.array_types import BoolArray, UInt8Array
from ridgelight_recognition.features.surface_types import (
    SURFACE_TYPE_COUNT,
    compute_reflected_curvatures,
    surface_types,
)

Encoder = Callable[[NDArray[Any]], BoolArray]

PLANES_PER_BYTE = 4
# Sides of the two box filters in pixels. Empirical: palm relief derived from photographs.
_ORDINAL_FILTER_SIZES = (3, 7)
# Boundaries of Koenderink and van Doorn's nine shape index classes, from cup (-1) to cap (1).
_SHAPE_INDEX_BIN_EDGES = np.array([-7, -5, -3, -1, 1, 3, 5, 7]) / 8


def encode_surface_code(height: NDArray[Any]) -> BoolArray:
    """Return the Surface Code: the shape index in nine levels, as four binary digits."""
    mean, gaussian = compute_reflected_curvatures(height)
    shape_index = np.arctan2(-mean, np.sqrt(np.maximum(mean * mean - gaussian, 0))) * (2 / np.pi)
    levels = np.searchsorted(_SHAPE_INDEX_BIN_EDGES, shape_index)
    return (levels >> np.arange(4)[:, None, None]) & 1 == 1


def encode_binary_feature(height: NDArray[Any]) -> BoolArray:
    """Return the Binary Feature: the sign of a center-surround ordinal filter."""
    center, surround = (cv2.blur(height, (size, size)) for size in _ORDINAL_FILTER_SIZES)
    return (center < surround)[None]


def encode_mean_curvature(height: NDArray[Any]) -> BoolArray:
    """Return the mean curvature image (MCI): set where the curvature is above its average."""
    curvature = compute_reflected_curvatures(height)[0]
    return (curvature > curvature.mean())[None]


def encode_gaussian_curvature(height: NDArray[Any]) -> BoolArray:
    """Return the Gaussian curvature image (GCI): set where the curvature is below its average."""
    curvature = compute_reflected_curvatures(height)[1]
    return (curvature < curvature.mean())[None]


def encode_surface_types(height: NDArray[Any]) -> BoolArray:
    """Return the one-hot encoding of the nine surface types (ST)."""
    return surface_types(height) == np.arange(1, SURFACE_TYPE_COUNT + 1)[:, None, None]


def pack_rotations(planes: BoolArray, rotations_deg: Sequence[float]) -> UInt8Array:
    """Return the (rotation_count, layer_count, H, W) code bytes of counterclockwise rotations."""
    plane_count, height, width = planes.shape
    layers = np.zeros((-(-plane_count // PLANES_PER_BYTE), height, width), np.uint8)
    for plane_index, plane in enumerate(planes.view(np.uint8)):
        layer_index, bit = divmod(plane_index, PLANES_PER_BYTE)
        layers[layer_index] |= (plane << 4 | 1) << bit

    # These codes are rotation-invariant, so resampling them is equivalent to encoding again.
    def rotate_layer(layer: UInt8Array, angle_deg: float) -> UInt8Array:
        matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle_deg, 1)
        return cv2.warpAffine(
            layer, matrix, (width, height), None, cv2.INTER_NEAREST, cv2.BORDER_REPLICATE
        )

    return np.array([[rotate_layer(layer, angle) for layer in layers] for angle in rotations_deg])


ENCODERS: dict[str, tuple[Encoder, dict[str, Any]]] = {
    "surface_code": (encode_surface_code, {"plane_count": 4}),
    "binary_feature": (
        encode_binary_feature,
        {"plane_count": 1, "filter_sizes": _ORDINAL_FILTER_SIZES},
    ),
    "mci": (encode_mean_curvature, {"plane_count": 1, "threshold": "mean"}),
    "gci": (encode_gaussian_curvature, {"plane_count": 1, "threshold": "mean"}),
    "st": (encode_surface_types, {"plane_count": SURFACE_TYPE_COUNT}),
}
"""The encoder and the reported parameters of each baseline."""
