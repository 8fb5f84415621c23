"""Loading normal maps from images and NumPy files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_core.array_io import read_npy
from ridgelight_core.array_types import BoolArray, Float32Array
from ridgelight_core.errors import InputError, add_input_context
from ridgelight_core.image_io import IMAGE_SUFFIXES, compute_alpha_mask, read_image, read_mask
from ridgelight_reconstruction.consistency import (
    find_field_of_view_error,
    report_inconsistency,
)
from ridgelight_reconstruction.integration.integrability import (
    IDENTITY,
    NEGATE_X,
    NEGATE_XY,
    NEGATE_Y,
    Integrability,
)
from ridgelight_reconstruction.io.file_discovery import DirectoryListing
from ridgelight_reconstruction.io.normal_encoding import (
    decode_vectors,
    is_z_reversed,
    normalize_vectors,
)
from ridgelight_reconstruction.io.numeric_text import read_table

_FILE_STEMS = "normal_map", "normals", "normal"
_FILE_NAMES = (
    *("normal_map.png", "normal_map.npy", "normals.npy", "normals.png", "normal.png", "normal.npy"),
    *(stem + suffix for stem in _FILE_STEMS for suffix in (".tif", ".tiff")),
)
# Fraction of the image, along each edge, in which a principal point indicates another image size.
_PRINCIPAL_POINT_MARGIN = 0.05
# Unrelated slopes have 1, and the normals of laser scans 0.07 to 0.2.
_MAX_RELATIVE_CURL = 0.75


@dataclass(frozen=True, eq=False)
class NormalMap:
    """A normal map with its mask and camera.

    Attributes
    ----------
    normals : (H, W, 3) ndarray of float32
        Unit vectors with x right, y up and z toward the camera; (0, 0, 1) outside `mask`.
    mask : (H, W) ndarray of bool
        True on the subject.
    camera : CameraModel or None
        From ``K.txt``.
    notes : tuple of str
        Assumptions made while reading the files.
    """

    normals: Float32Array
    mask: BoolArray
    camera: CameraModel | None
    notes: tuple[str, ...]


def find_normal_map(directory: Path) -> Path | None:
    """Return the file in `directory` that has a conventional name for a normal map."""
    return next(filter(None, map(DirectoryListing(directory).find_file, _FILE_NAMES)), None)


def load_normals(
    path: str | Path,
    green: str | None = None,
    *,
    red: str | None = None,
    allow_inconsistent: bool = False,
) -> NormalMap:
    """Load a normal map, with the ``mask.*`` and ``K.txt`` in its directory.

    Parameters
    ----------
    path : str or Path
        An image, an (H, W, 3) ``.npy`` file, or a directory with one such as ``normal_map.png``.
    green : {"up", "down"}, optional
        Direction of y in the file. By default up, unless the curl shows that an axis is reversed,
        and the outline or `red` shows that it is y. Required if z points away from the camera.
    red : {"right", "left"}, optional
        Direction of x in the file. By default right, with the same exception.
    allow_inconsistent : bool
        Return normals that belong to no surface, or a camera that does not fit, with a note.

    Returns
    -------
    NormalMap

    Raises
    ------
    InputError
        If a file is corrupt or above a size limit, does not contain the normals of a surface, or
        leaves open which axis is reversed.
    """
    if green not in (None, "up", "down"):
        raise InputError(f"green must be up or down, not {green!r}")
    if red not in (None, "right", "left"):
        raise InputError(f"red must be right or left, not {red!r}")
    map_path = find_normal_map(Path(path)) if Path(path).is_dir() else Path(path)
    if map_path is None:
        raise InputError(f"{path}: contains no {', '.join(_FILE_STEMS)} as .png, .tif or .npy")
    values = _read_values(map_path)
    normals, notes = decode_vectors(values[..., :3])
    with np.errstate(all="ignore"):
        subject_mask = compute_alpha_mask(values)
    listing = DirectoryListing(map_path.parent)
    if mask_path := listing.find_image("mask"):
        subject_mask = read_mask(mask_path)
        if subject_mask.shape != normals.shape[:2]:
            raise InputError(f"{mask_path}: size differs from that of {map_path.name}")
        notes += (f"the mask is {mask_path.name}",)
    camera = None
    if matrix_path := listing.find_file("K.txt"):
        camera = _read_camera_matrix(matrix_path)
        notes += (f"the camera is {matrix_path.name}",)
        with add_input_context(matrix_path):
            notes += report_inconsistency(
                _find_camera_error(camera, normals.shape), allow_inconsistent
            )
    with add_input_context(map_path):
        if is_z_reversed(normals):
            if green is None:  # Both conventions are common, and they give inverse reliefs.
                raise InputError(
                    "normals point away from the camera, so z is reversed and x and y may be too",
                    hint="set {parameter} down for OpenCV's camera axes, and also {parameter:red} "
                    "left for inward normals",
                    parameter="green",
                )
            normals[..., 2] *= -1
            notes += ("the file's z points away from the camera",)
        mask = normalize_vectors(normals, subject_mask)
        axis_notes, error = _orient_axes(normals, mask, camera, red, green)
        notes += axis_notes + report_inconsistency(error, allow_inconsistent)
    return NormalMap(normals, mask, camera, notes)


def _read_values(path: Path) -> NDArray[Any]:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        values = read_image(path)
    elif path.suffix.lower() == ".npy":
        values = read_npy(path)
    else:
        raise InputError(f"{path}: expected an image directory, a session or a normal map")
    if values.ndim == 3 and len(values) == 3 and values.shape[2] > 4:
        values = np.ascontiguousarray(np.moveaxis(values, 0, 2))
    if not (values.ndim == 3 and values.shape[2] in (3, 4) and values.size > 0):
        shape = " x ".join(map(str, values.shape))
        raise InputError(f"{path}: shape is {shape}, but a normal map is rows x columns x 3")
    return values


def _orient_axes(
    normals: Float32Array,
    mask: BoolArray,
    camera: CameraModel | None,
    red: str | None,
    green: str | None,
) -> tuple[tuple[str, ...], InputError | None]:
    """Negate the reversed axes of `normals` in place. Return notes, and any remaining error."""
    notes = []

    def negate_axis(axis: int, reason: str) -> None:
        normals[..., axis] *= -1
        notes.append(f"the file's {('x points left', 'y points down')[axis]}, {reason}")

    for axis in np.flatnonzero([red == "left", green == "down"]).tolist():
        negate_axis(axis, "as requested")
    integrability = Integrability(normals, mask, camera)
    corrections = integrability.find_correction()
    free_corrections = {NEGATE_X: red is None, NEGATE_Y: green is None}
    applicable = [transform for transform in corrections if free_corrections.get(transform)]
    if len(applicable) == 1:
        reason = "inferred from the curl of its slopes" if red or green else "judged by its outline"
        negate_axis(int(applicable[0] == NEGATE_Y), reason)
        integrability, corrections = Integrability(normals, mask, camera), (IDENTITY,)
    error = None
    if len(applicable) > 1:
        error = InputError(
            "one axis is reversed, and no outline tells whether green points down or red left, "
            "which gives the inverse relief",
            hint="set {parameter} down (as in DirectX) or {parameter:red} left",
            parameter="green",
        )
    elif corrections == (NEGATE_XY,) and not (red or green):
        error = InputError(
            "the normals point inward at the outline: the subject is concave, or both axes are "
            "reversed",
            hint="set {parameter} up if it is concave, or else {parameter} down and "
            "{parameter:red} left",
            parameter="green",
        )
    elif corrections not in ((IDENTITY,), (NEGATE_XY,)):
        instructions = ", or else ".join(transform.format_correction() for transform in corrections)
        error = InputError(
            "the slopes are inconsistent: with these axes they are those of no surface",
            hint=f"red is x and green is y: {instructions}",
        )
    elif not integrability.is_integrable(_MAX_RELATIVE_CURL):
        error = InputError("the slopes are inconsistent: their curl is too large for any surface")
    return tuple(notes), error


def _read_camera_matrix(path: Path) -> CameraModel:
    matrix = read_table(path).values
    if matrix.shape == (3, 3) and tuple(matrix[:, 2]) == (0, 0, 1):
        matrix = matrix.T  # As MATLAB's IntrinsicMatrix.
    if matrix.shape != (3, 3) or tuple(matrix[2]) != (0, 0, 1):
        raise InputError(f"{path}: expected three lines: fx 0 cx, then 0 fy cy, then 0 0 1")
    (fx, _, cx), (_, fy, cy), _ = matrix.tolist()
    return CameraModel.parse({"fx": fx, "fy": fy, "cx": cx, "cy": cy}, path)


def _find_camera_error(camera: CameraModel, shape: tuple[int, ...]) -> InputError | None:
    height, width = shape[:2]
    offset = max(abs(camera.cx / width - 0.5), abs(camera.cy / height - 0.5))
    error = find_field_of_view_error(camera, shape)
    if error is None and offset > 0.5 - _PRINCIPAL_POINT_MARGIN:
        return InputError(
            f"the camera matrix does not fit the {width} x {height} image: its principal point "
            f"({camera.cx:g}, {camera.cy:g}) is at or beyond the edge",
            hint="scale fx, fy, cx and cy with the image, unless it is a crop",
        )
    return error
