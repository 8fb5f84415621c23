"""The region of interest (ROI): the surface patch that is compared."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ridgelight_acquisition.rig import Band
from ridgelight_core.array_types import BoolArray, Float32Array, Float64Array
from ridgelight_core.errors import InputError
from ridgelight_core.limits import validate_image_size
from ridgelight_recognition.traits import get_trait

# An ROI with another aspect ratio than its trait's would be distorted by resampling.
_ASPECT_RATIO_TOLERANCE = 0.1
_MIN_SIDE_LENGTH = 32
# These bounds keep squared gradients within the range of float32.
_MAX_ABSOLUTE_VALUE = 1e7
_MIN_PIXEL_MM, _MAX_PIXEL_MM = 1e-6, 1e6
_MIN_NORMAL_LENGTH = 1e-6


class Translucency(NamedTuple):
    """The fine relief in the second of `bands` over that in the first; 1 for an opaque surface."""

    ratio: float
    bands: tuple[Band, Band]


@dataclass(frozen=True, eq=False)
class Roi:
    """A region of interest, resampled to the size of its trait. Every value is finite.

    Use `from_depth` or `from_normals` to create one from an array.

    Attributes
    ----------
    trait : str
        ``"palm"``, ``"knuckle"`` or ``"ear"``.
    pixel_mm : float
        Size of a pixel on the subject.
    depth : (H, W) ndarray of float32
        In mm; larger is farther.
    normals : (H, W, 3) ndarray of float32
        Unit vectors with x right, y up and z toward the camera.
    valid : (H, W) ndarray of bool or None
        True where the surface was measured. None if it was measured everywhere.
    hand : str or None
        ``"left"`` or ``"right"``, if known.
    finger : str or None
        The finger of a knuckle, if known.
    origin : str or None
        Digest of the scan from which the ROI was extracted.
    image_transform : (3, 3) ndarray or None
        Homography from the (column, row) of the ROI to that of the scan's frames, if known.
    translucency : Translucency or None
        None unless the scan had two spectral bands, and its attack checks were enabled.
    albedo : (H, W) ndarray of float32 or None
        As in `Surface`, and 0 at invalid pixels. None unless the ROI comes from a scan.
    signal_fraction : float or None
        Fraction of the power at the scale of creases that was relief and not noise, before any
        denoising. None unless the ROI was extracted from a scan.
    """

    trait: str
    pixel_mm: float
    depth: Float32Array
    normals: Float32Array
    valid: BoolArray | None = None
    hand: str | None = None
    finger: str | None = None
    origin: str | None = None
    image_transform: Float64Array | None = None
    translucency: Translucency | None = None
    albedo: Float32Array | None = None
    signal_fraction: float | None = None

    def __repr__(self) -> str:
        name = " ".join(filter(None, (self.hand, self.finger, self.trait)))
        height, width = self.depth.shape
        return f"<Roi {name}, {height} x {width} at {self.pixel_mm:.3g} mm>"

    def _repr_png_(self) -> bytes:
        # Deferred, because a decision does not need it.
        from ridgelight_reconstruction.visualization.montage import encode_preview

        return encode_preview(self.normals, self.depth, self.albedo, self.valid, "mm")

    @cached_property
    def digest(self) -> str:
        """Hash shared by the ROIs of one capture, used to exclude self-comparisons."""
        return self.origin or compute_depth_digest(self.depth)

    @classmethod
    def from_depth(
        cls, depth: ArrayLike, trait: str = "palm", pixel_mm: float | None = None
    ) -> Self:
        """Create an ROI from a depth map. Normals are computed by central differences.

        Parameters
        ----------
        depth : (H, W) array_like
            In mm, at any resolution, with the aspect ratio of the trait within 10%.
        trait : str
            ``"palm"``, ``"knuckle"`` or ``"ear"``.
        pixel_mm : float, optional
            Size of a pixel of `depth`; by default that of the trait.

        Raises
        ------
        InputError
            If the shape, the data type or a value is invalid.
        """
        values = _convert_to_array(depth)
        if values.shape[2:] not in ((), (1,)) or values.ndim < 2:
            raise InputError(f"depth shape is {values.shape}, expected H x W")
        values, pixel_mm = _resample_to_trait(values.reshape(values.shape[:2]), trait, pixel_mm)
        return cls(trait, pixel_mm, values, compute_normals_from_depth(values, pixel_mm))

    @classmethod
    def from_normals(
        cls, normals: ArrayLike, trait: str = "palm", pixel_mm: float | None = None
    ) -> Self:
        """Create an ROI from a normal map. Depth is integrated by the Frankot-Chellappa method.

        Parameters
        ----------
        normals : (H, W, 3) array_like
            With x right, y up and z toward the camera. A zero vector marks an invalid pixel.
        trait, pixel_mm
            As in `from_depth`.

        Raises
        ------
        InputError
            If the shape, the data type or a value is invalid.
        """
        # Deferred, because it loads SciPy.
        from ridgelight_reconstruction.integration.frankot_chellappa import (
            integrate_frankot_chellappa,
        )

        values = _convert_to_array(normals)
        if values.shape[2:] != (3,):
            raise InputError(f"normals shape is {values.shape}, expected H x W x 3")
        values, pixel_mm = _resample_to_trait(values, trait, pixel_mm)
        lengths = np.linalg.norm(values, axis=2, keepdims=True)
        valid_mask = lengths[..., 0] > _MIN_NORMAL_LENGTH
        unit_normals = np.divide(values, np.maximum(lengths, _MIN_NORMAL_LENGTH), dtype=np.float32)
        unit_normals[~valid_mask] = 0, 0, 1
        if np.median(unit_normals[..., 2]) < 0:
            raise InputError("normals point away from the camera; z must be positive")
        depth = integrate_frankot_chellappa(unit_normals, pixel_mm)
        return cls(trait, pixel_mm, depth, unit_normals, None if valid_mask.all() else valid_mask)


def compute_depth_digest(depth: Float32Array) -> str:
    """Return the `Roi.digest` of an ROI that has no origin."""
    return hashlib.sha256(depth.tobytes()).hexdigest()[:32]


def compute_normals_from_depth(depth: NDArray[Any], pixel_mm: float) -> Float32Array:
    """Return (H, W, 3) unit normals, with y up, from (H, W) depth by central differences."""
    row_slope, column_slope = np.gradient(depth, pixel_mm)
    normal_z = 1 / np.sqrt(1 + column_slope * column_slope + row_slope * row_slope)
    normals = np.stack([column_slope * normal_z, -row_slope * normal_z, normal_z], axis=2)
    return normals.astype(np.float32, copy=False)


def _convert_to_array(values: ArrayLike) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError("ROI is not a rectangular array") from None
    if array.dtype.kind not in "fiu":
        raise InputError(f"ROI values are {array.dtype}, not real numbers")
    return array


def _resample_to_trait(
    values: NDArray[Any], trait_name: str, pixel_mm: float | None
) -> tuple[Float32Array, float]:
    """Validate and resample `values`, and return them with the new pixel size."""
    trait = get_trait(trait_name)
    if pixel_mm is not None and not (
        isinstance(pixel_mm, Real) and _MIN_PIXEL_MM <= pixel_mm <= _MAX_PIXEL_MM
    ):
        raise InputError(
            f"pixel_mm must be positive, from {_MIN_PIXEL_MM:g} to {_MAX_PIXEL_MM:g}, "
            f"not {pixel_mm!r}"
        )
    (target_height, target_width), (height, width) = trait.shape, values.shape[:2]
    validate_image_size(width, height)
    aspect_error = abs(height * target_width - width * target_height)
    is_distorted = aspect_error > _ASPECT_RATIO_TOLERANCE * width * target_height
    if is_distorted or min(height, width) < _MIN_SIDE_LENGTH:
        raise InputError(
            f"ROI size is {height} x {width}, but the {trait.name} requires {target_height} x "
            f"{target_width}, or that aspect ratio with sides of at least {_MIN_SIDE_LENGTH}"
        )
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.ascontiguousarray(values, np.float32)
    if not np.isfinite(values).all():
        raise InputError("ROI contains NaN or infinite values")
    if np.abs(values).max() > _MAX_ABSOLUTE_VALUE:
        raise InputError("ROI contains values beyond 1e7, such as a no-data marker")
    if (height, width) != trait.shape:
        interpolation = cv2.INTER_AREA if width > target_width else cv2.INTER_CUBIC
        values = cv2.resize(values, (target_width, target_height), interpolation=interpolation)
    return values, (pixel_mm or trait.pixel_mm) * width / target_width
