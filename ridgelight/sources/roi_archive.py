"""An ROI as a ``.npz`` file of plain arrays."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ridgelight_core.array_io import read_npz
from ridgelight_core.errors import InputError, add_input_context
from ridgelight_recognition.roi import Roi, Translucency

ARCHIVE_SUFFIX = ".npz"
_MAX_ARCHIVE_BYTES = 8 << 20
_TEXT_FIELDS = ("hand", "finger", "origin")
_REQUIRED_NAMES = ("trait", "pixel_mm", "depth", "normals", "mask")


def save_roi_archive(roi: Roi, path: Path) -> None:
    """Write `roi` losslessly. Attributes that are None are omitted, except for ``mask``."""
    names = ("trait", "pixel_mm", "depth", "normals", "albedo", "image_transform", *_TEXT_FIELDS)
    arrays = {name: value for name in names if (value := getattr(roi, name)) is not None}
    arrays["mask"] = np.ones(roi.depth.shape, bool) if roi.valid is None else roi.valid
    if roi.translucency:
        arrays["translucency"], arrays["bands"] = roi.translucency
    np.savez(path, allow_pickle=False, **arrays)


def load_roi_archive(path: Path, trait: str) -> Roi:
    """Read a file of `save_roi_archive`, or raise `InputError` unless it is a valid `trait`."""
    arrays = read_npz(path, _MAX_ARCHIVE_BYTES)
    with add_input_context(path):
        if missing_names := [name for name in _REQUIRED_NAMES if name not in arrays]:
            raise InputError(f"not an exported ROI: it has no array {missing_names[0]!r}")

        def get_array(name: str, shape: tuple[int, ...], dtype: type) -> Any:
            return _convert_array(name, arrays[name], shape, dtype) if name in arrays else None

        if (stored_trait := get_array("trait", (), str).item()) != trait:
            raise InputError(
                f"its trait is {stored_trait!r}, not {trait!r}",
                hint="set {parameter}",
                parameter="trait",
            )
        # This validates the depth and the pixel size.
        base = Roi.from_depth(arrays["depth"], trait, get_array("pixel_mm", (), float).item())
        shape = base.depth.shape
        normals, mask = (
            get_array("normals", (*shape, 3), np.float32),
            get_array("mask", shape, bool),
        )
        if not np.allclose(np.linalg.norm(normals.astype(float), axis=2), 1, atol=0.01):
            raise InputError("normals must be unit vectors")
        translucency = None
        if "translucency" in arrays and "bands" in arrays:
            ratio, bands = get_array("translucency", (), float), get_array("bands", (2,), str)
            translucency = Translucency(ratio.item(), tuple(bands.tolist()))
        return Roi(
            trait,
            base.pixel_mm,
            get_array("depth", shape, np.float32),
            normals,
            None if mask.all() else mask,
            image_transform=get_array("image_transform", (3, 3), float),
            translucency=translucency,
            albedo=get_array("albedo", shape, np.float32),
            **{name: get_array(name, (), str).item() for name in _TEXT_FIELDS if name in arrays},
        )


def _convert_array(
    name: str, values: NDArray[Any], shape: tuple[int, ...], dtype: type
) -> NDArray[Any]:
    if values.shape != shape or values.dtype.kind != np.dtype(dtype).kind:
        raise InputError(
            f"{name} is {values.dtype} of shape {values.shape}, "
            f"expected {dtype.__name__} of shape {shape}"
        )
    with np.errstate(over="ignore"):
        values = values.astype(dtype, order="C")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise InputError(f"{name} contains NaN or infinite values")
    return values
