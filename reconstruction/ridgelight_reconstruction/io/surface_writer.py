"""Writing a surface to an output directory as arrays, images and meshes."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ridgelight_core.atomic_write import create_directory_atomically
from ridgelight_core.errors import InputError
from ridgelight_core.image_io import encode_image
from ridgelight_core.parallel import run_in_parallel
from ridgelight_core.path_validation import PARTIAL_PREFIX
from ridgelight_core.text_io import read_json
from ridgelight_reconstruction.io.mesh_writer import encode_glb, encode_ply, triangulate_surface
from ridgelight_reconstruction.surface import Surface
from ridgelight_reconstruction.visualization.montage import render_contact_sheet
from ridgelight_reconstruction.visualization.rendering import (
    compute_display_range,
    render_albedo_image,
    render_depth_image,
    render_heatmap,
    render_normal_image,
    render_shaded_image,
)

SUMMARY_FILE_NAME = "surface.json"
_NORMAL_CONVENTION = (
    "x right, y up, z towards the camera; in normals.png, RGB = (normal + 1) / 2 x 65535"
)
_OUTPUT_FILE_NAMES = (
    *("normals.npy", "albedo.npy", "depth.npy", "mask.png", "normals.png", "depth.tif"),
    *("albedo.png", "shaded.png", "depth.png", "contact-sheet.png", "mesh.ply", "mesh.glb"),
    SUMMARY_FILE_NAME,
)


def validate_output_directory(output_directory: Path, source: Path | None = None) -> None:
    """Raise `InputError` if writing there could replace anything but a previous result."""
    if not output_directory.exists():
        return
    if not output_directory.is_dir():
        raise InputError(f"{output_directory} is a file, expected a directory")
    if source and source.exists():
        source_directory = source if source.is_dir() else source.parent
        if output_directory.samefile(source_directory):
            raise InputError(
                f"{output_directory} contains the source",
                hint=f"choose another directory, such as {output_directory / 'result'}",
            )
    previous_names = _read_previous_file_names(output_directory)
    for entry in output_directory.iterdir():
        is_previous_result = entry.name in previous_names and entry.is_file()
        if entry.name.lower() in _OUTPUT_FILE_NAMES and not is_previous_result:
            raise InputError(
                f"{entry} is not from a previous result", hint="choose another directory"
            )


def save_surface(
    surface: Surface,
    output_directory: str | Path,
    *,
    meshes: bool = True,
    metadata: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Write a surface as arrays, images and meshes.

    A previous result is replaced only once the new one is complete. Other files are kept.

    Parameters
    ----------
    surface : Surface
        The surface to write.
    output_directory : str or Path
        Created if necessary.
    meshes : bool
        Whether to write ``mesh.ply`` and ``mesh.glb``.
    metadata : mapping, optional
        Additional keys for ``surface.json``.

    Returns
    -------
    dict
        The content of ``surface.json``.

    Raises
    ------
    InputError
        If a file that is not from a previous result would be replaced.
    """
    output_directory = Path(output_directory)
    validate_output_directory(output_directory)
    if not output_directory.exists():
        with create_directory_atomically(output_directory) as directory:
            return _write_files(surface, directory, meshes, metadata or {})
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=output_directory) as staging_path:
        summary = _write_files(surface, Path(staging_path), meshes, metadata or {})
        for name in _read_previous_file_names(output_directory) - set(summary["files"]):
            (output_directory / name).unlink(missing_ok=True)
        # The summary moves first, because it is what allows a later run to replace the rest.
        for name in reversed(summary["files"]):
            Path(staging_path, name).replace(output_directory / name)
    return summary


def _read_previous_file_names(directory: Path) -> set[str]:
    try:
        return set(read_json(directory / SUMMARY_FILE_NAME)["files"]) & set(_OUTPUT_FILE_NAMES)
    except InputError, KeyError, TypeError:
        return set()


def _write_files(
    surface: Surface, directory: Path, meshes: bool, metadata: Mapping[str, Any]
) -> dict[str, Any]:
    writers = [_write_images, _write_arrays, *([_write_meshes] if meshes else [])]

    def run_writers(start: int, stop: int) -> None:
        for write_output in writers[start:stop]:
            write_output(surface, directory)

    run_in_parallel(run_writers, len(writers))
    height, width = surface.mask.shape
    file_names = [name for name in _OUTPUT_FILE_NAMES if (directory / name).exists()]
    summary = {
        "format": 1,
        **metadata,
        "width": width,
        "height": height,
        "trusted": round(np.count_nonzero(surface.mask) / surface.mask.size, 4),
        "depth_unit": surface.depth_unit,
        "pixel_mm": surface.pixel_mm and float(surface.pixel_mm),
        "distance_mm": surface.distance_mm and float(surface.distance_mm),
        "distance_measured": bool(surface.distance_measured),
        "normals": _NORMAL_CONVENTION,
        "files": [*file_names, SUMMARY_FILE_NAME],
    }
    (directory / SUMMARY_FILE_NAME).write_text(json.dumps(summary, indent=1), encoding="utf-8")
    return summary


def _write_arrays(surface: Surface, directory: Path) -> None:
    for name in ("normals", "albedo", "depth"):
        np.save(directory / f"{name}.npy", getattr(surface, name))
    (directory / "depth.tif").write_bytes(encode_image(surface.depth, ".tif"))
    (directory / "mask.png").write_bytes(encode_image(surface.mask * np.uint8(255)))


def _write_meshes(surface: Surface, directory: Path) -> None:
    mesh = triangulate_surface(surface)
    if len(mesh.faces):
        (directory / "mesh.ply").write_bytes(encode_ply(mesh))
        (directory / "mesh.glb").write_bytes(encode_glb(mesh))


def _write_images(surface: Surface, directory: Path) -> None:
    mask, normals = surface.mask, surface.normals
    half_range = np.iinfo(np.uint16).max / 2
    counts = cv2.addWeighted(normals, half_range, normals, 0, half_range, dtype=cv2.CV_16U)
    (directory / "normals.png").write_bytes(encode_image(counts))
    del counts  # Lowers the peak memory of large surfaces.
    images = {
        "albedo": render_albedo_image(surface.albedo, mask),
        "shaded": render_shaded_image(normals, mask=mask),
        "depth": render_depth_image(surface.depth, mask),
    }
    for name, image in images.items():
        (directory / f"{name}.png").write_bytes(encode_image(image))
    min_depth, max_depth = compute_display_range(surface.depth, mask)
    depth_caption = f"Depth: {min_depth:.1f} (yellow) to {max_depth:.1f} {surface.depth_unit}"
    tiles = {
        "Normals: red right, green up": render_normal_image(normals, mask),
        "Shaded from the upper left": images["shaded"],
        depth_caption: images["depth"],
    }
    if surface.evidence.brightness.any():
        rejected_counts, residuals = surface.evidence.rejected, surface.evidence.residual
        max_count = max(1, int(rejected_counts.max(initial=0, where=mask)))
        max_residual = compute_display_range(residuals, mask)[1] or 1.0
        rejection_image = render_heatmap(rejected_counts, max_count, mask)
        residual_image = render_heatmap(residuals, max_residual, mask)
        tiles |= {
            "Albedo": images["albedo"],
            f"Rejected samples: 0 to {max_count} (yellow)": rejection_image,
            f"Residual: 0 to {max_residual:.0%} (yellow)": residual_image,
        }
    (directory / "contact-sheet.png").write_bytes(encode_image(render_contact_sheet(tiles)))
