"""File formats of precomputed ROIs: NumPy arrays, PolyU 3D palms and HKPolyU 3D knuckles."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ridgelight.settings import Settings
from ridgelight.sources.roi_archive import ARCHIVE_SUFFIX, load_roi_archive
from ridgelight_core.array_io import read_mat_matrix, read_npy
from ridgelight_core.errors import InputError, add_input_context
from ridgelight_core.limits import validate_input_file
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.traits import TRAITS

HKPOLYU_FILE_NAME = "surfNormal.mat"
_HKPOLYU_SHAPE = (212, 149)
_POLYU_SHAPE = (128, 128)
_POLYU_DTYPE = np.dtype("<f4")


def load_roi(path: Path, settings: Settings) -> Roi:
    """Load a precomputed ROI, with the trait and the pixel size of `settings`."""
    suffix, pixel_mm = path.suffix.lower(), settings.pixel_mm
    if suffix == ARCHIVE_SUFFIX:
        return load_roi_archive(path, settings.trait)
    if suffix not in ROI_SUFFIXES:
        raise InputError(
            f"{path}: not a source; expected a session, an image directory, .npy, .dat or .mat"
        )
    values = _READER_BY_SUFFIX[suffix](path)
    with add_input_context(path):
        if suffix == ".mat":
            if settings.trait != "knuckle":
                raise InputError(
                    f"contains a knuckle, but the trait is {settings.trait}",
                    hint="use {parameter} knuckle",
                    parameter="trait",
                )
            knuckle = TRAITS["knuckle"]
            pixel_mm = pixel_mm or knuckle.pixel_mm * knuckle.shape[1] / values.shape[1]
        if values.ndim == 2:
            return Roi.from_depth(values, settings.trait, pixel_mm)
        if values.shape[2:] != (3,):
            raise InputError(f"shape is {values.shape}, expected H x W depth or H x W x 3 normals")
        return Roi.from_normals(values, settings.trait, pixel_mm)


def _read_polyu_depth(path: Path) -> NDArray[Any]:
    expected_size = _POLYU_DTYPE.itemsize * math.prod(_POLYU_SHAPE)
    with add_input_context(path):
        if (size := validate_input_file(path)) != expected_size:
            raise InputError(f"size is {size} bytes, but a PolyU 3D palm has {expected_size}")
        return np.fromfile(path, _POLYU_DTYPE).reshape(_POLYU_SHAPE)


def _read_hkpolyu_normals(path: Path) -> NDArray[Any]:
    matrix = read_mat_matrix(path, "surfNormal", (math.prod(_HKPOLYU_SHAPE), 3))
    normals = matrix.reshape(*_HKPOLYU_SHAPE, 3, order="F").swapaxes(0, 1)
    # In the database, y points down and z away from the camera.
    with np.errstate(invalid="ignore"):
        return normals * np.array([1, -1, -1])


_READER_BY_SUFFIX = {".npy": read_npy, ".dat": _read_polyu_depth, ".mat": _read_hkpolyu_normals}
ROI_SUFFIXES = tuple(_READER_BY_SUFFIX)
