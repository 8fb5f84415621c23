"""Decoding of the stored values of a normal map into unit vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.response_curve import linearize_values
from ridgelight_core.array_types import BoolArray, Float32Array
from ridgelight_core.errors import InputError


@dataclass(frozen=True)
class NormalEncodingParameters:
    """Thresholds that select the encoding and the subject of a normal map. All are empirical."""

    length_tolerance: float = 0.2
    """Maximum deviation of a unit vector's length from 1."""
    min_length: float = 0.1
    """Excludes a gray background."""
    min_corner_component: float = 0.97
    """Excludes a black or white background, whose components all have the magnitude 1."""
    edge_width_px: int = 2
    """Distance from the background within which a non-unit vector is a blend with it."""
    min_valid_fraction: float = 0.8
    """Of the foreground pixels."""
    max_back_facing_fraction: float = 0.25
    """Of the valid pixels."""
    min_mean_normal_z: float = 0.8
    """Of non-unit vectors. The colors of a photograph lie around gray, which has 0.58."""
    max_encoding_error_ratio: float = 0.3
    """Mean length error, relative to that of the default encoding, that selects another."""
    max_unused_channel_value: float = 0.505
    """Blue that never exceeds this fraction of the full scale encodes no positive z."""
    sample_pixel_count: int = 10_000


_PARAMETERS = NormalEncodingParameters()
_DECODERS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "RGB = (normal + 1) / 2": lambda values: 2 * values - 1,
    "the vectors themselves": lambda values: values,
    "RG = (normal + 1) / 2 and B = z": lambda values: values * (2, 2, 1) - (1, 1, 0),
    "RGB = (normal + 1) / 2 in sRGB": lambda values: 2 * linearize_values(values, "srgb") - 1,
}


@np.errstate(all="ignore")  # Non-finite vectors are background.
def decode_vectors(values: NDArray[Any]) -> tuple[Float32Array, tuple[str, ...]]:
    """Decode (H, W, 3) `values` with the encoding that gives unit vectors; note an unusual one."""
    step = 1 + int(np.sqrt(values[..., 0].size / _PARAMETERS.sample_pixel_count))
    sample = values[::step, ::step].astype(np.float32)
    default = list(_DECODERS)[values.dtype.kind != "u"]
    # Floats and wide integers may hold the counts of an 8-bit or 16-bit image.
    scales = [1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max, 255, 65535]
    if values.dtype.kind == "u" and _has_two_channels(sample / scales[0]):
        note = "the file holds RG = (normal + 1) / 2, and z is derived from them"
        return _decode_two_channels(values / np.float32(scales[0])).astype(np.float32), (note,)
    errors = {
        (name, scale): _compute_length_error(decode(sample / scale))
        for name, decode in _DECODERS.items()
        for scale in scales
    }
    name, scale = min(errors, key=errors.__getitem__)
    notes: tuple[str, ...] = (f"the file holds {name}, with a full scale of {scale}",)
    if not errors[name, scale] < _PARAMETERS.max_encoding_error_ratio * errors[default, scales[0]]:
        name, scale, notes = default, scales[0], ()
    vectors = _DECODERS[name](values.astype(np.float32) / np.float32(scale))
    return vectors.astype(np.float32, copy=False), notes


@np.errstate(all="ignore")
def normalize_vectors(vectors: Float32Array, subject_mask: BoolArray | None) -> BoolArray:
    """Normalize (H, W, 3) `vectors` in place, and return the mask of those that are normals.

    Filtering and compression shorten normals, so their length does not matter inside the subject.
    """
    lengths, foreground_mask = _measure_vectors(vectors)
    if subject_mask is not None:
        foreground_mask &= subject_mask
    is_unit = abs(lengths - 1) < _PARAMETERS.length_tolerance
    mask = foreground_mask & (is_unit | (vectors[..., 2] > 0))
    kernel = np.ones((2 * _PARAMETERS.edge_width_px + 1,) * 2, np.uint8)
    valid_count = mask.sum()
    mask &= is_unit | cv2.erode(mask.view(np.uint8), kernel).view(bool)
    vectors /= np.where(mask, lengths, 1)[..., None]
    vectors[~mask] = 0, 0, 1
    min_count = _PARAMETERS.min_valid_fraction * foreground_mask.sum()
    is_valid = mask.any() and valid_count >= min_count
    if is_valid and (is_unit & mask).sum() < min_count:
        mean = vectors[mask].mean(0, float)
        is_valid = mean[2] > _PARAMETERS.min_mean_normal_z * np.linalg.norm(mean)
    if not is_valid:
        raise InputError("not a normal map; its vectors do not have unit length")
    if (vectors[..., 2] < 0).sum() > _PARAMETERS.max_back_facing_fraction * mask.sum():
        raise InputError(
            "normals point away from the camera",
            hint="z must be positive, and in the third (blue) channel",
        )
    return mask


def is_z_reversed(vectors: Float32Array) -> bool:
    """Return whether the unit vectors among (H, W, 3) `vectors` point along -z on average."""
    with np.errstate(all="ignore"):
        lengths, mask = _measure_vectors(vectors)
    mask &= abs(lengths - 1) < _PARAMETERS.length_tolerance
    mean = vectors[mask].sum(0, float)
    return bool(-mean[2] > _PARAMETERS.min_mean_normal_z * np.linalg.norm(mean))


def _has_two_channels(colors: NDArray[Any]) -> bool:
    """Return whether blue is one unused value, and red and green vary around mid-gray."""
    colors = colors[colors[..., :2].any(2)]
    if not (colors.size and np.ptp(colors[:, :2]) and np.ptp(colors[:, 2]) == 0):
        return False
    is_in_unit_disk = np.hypot(*(2 * colors[:, :2].T - 1)) <= 1
    is_unused = colors[0, 2] < _PARAMETERS.max_unused_channel_value
    return bool(is_unused and is_in_unit_disk.mean() > _PARAMETERS.min_valid_fraction)


def _measure_vectors(vectors: NDArray[Any]) -> tuple[NDArray[Any], BoolArray]:
    """Return the lengths of `vectors`, and the mask of those that are not a background color."""
    lengths = np.sqrt(np.einsum("ijk,ijk->ij", vectors, vectors))
    x, y, z = (abs(abs(vectors[..., axis]) - 1) for axis in range(3))
    is_corner = np.maximum(np.maximum(x, y), z) < 1 - _PARAMETERS.min_corner_component
    return lengths, np.isfinite(lengths) & (lengths > _PARAMETERS.min_length) & ~is_corner


def _compute_length_error(vectors: NDArray[Any]) -> float:
    lengths, mask = _measure_vectors(vectors)
    errors = np.minimum(abs(lengths[mask] - 1), _PARAMETERS.length_tolerance)
    # The offset is the error of 8-bit quantization, below which no encoding is better.
    return float(errors.mean()) + 0.002 if errors.size else np.inf


def _decode_two_channels(values: NDArray[Any]) -> NDArray[Any]:
    """Derive z from x and y, as for BC5 textures. Black is background."""
    planar = 2 * values[..., :2] - 1
    z = np.sqrt(np.maximum(1 - (planar**2).sum(2), 0))
    return np.dstack([planar, np.where(values[..., :2].any(2), z, np.nan)])
