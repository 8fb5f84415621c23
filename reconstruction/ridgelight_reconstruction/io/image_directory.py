"""Loading a scan from a directory with one image per light."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ridgelight_acquisition.rig import MIN_LIGHT_COUNT, Rig
from ridgelight_acquisition.scan import Scan
from ridgelight_core.errors import InputError, add_input_context
from ridgelight_core.progress import Progress, ignore_progress
from ridgelight_reconstruction.io.camera_response import Response
from ridgelight_reconstruction.io.file_discovery import DirectoryListing
from ridgelight_reconstruction.io.image_stack import read_image_stack
from ridgelight_reconstruction.io.light_files import find_light_files, read_light_setup


class ImageDirectory(NamedTuple):
    """A scan, with the file name of each frame, and whether linearity is a mere default."""

    scan: Scan
    frame_names: list[str]
    is_response_assumed: bool


def is_image_directory(path: Path) -> bool:
    """Return whether `path` is a directory with a light file that can refer to frames."""
    if not path.is_dir():
        return False
    listing = DirectoryListing(path)
    light_files = find_light_files(listing)
    return any(listing.images or file.suffix.lower() in (".lp", ".txt") for file in light_files)


def load_folder(
    path: str | Path,
    lights: Sequence[int] | None = None,
    response: Response | None = None,
    *,
    rig: Rig | str | Path | None = None,
    mark_clipped: bool = True,
    progress: Progress | None = None,
) -> Scan:
    """Load a directory of images with a ``rig.toml``, a table of directions or an RTI ``.lp``.

    Parameters
    ----------
    path : str or Path
        The directory.
    lights : sequence of int, optional
        Zero-based indices of the lights to read; by default all.
    response : {"linear", "srgb"} or float, optional
        Response curve, by name or as a gamma. `Scan.notes` states which was used, and why.
    rig : Rig, str or Path, optional
        A rig or light file that replaces the one in the directory.
    mark_clipped : bool
        Set a pixel to the white level if any channel is saturated, so that a solver rejects it.
    progress : Progress, optional
        Reports each file.

    Returns
    -------
    Scan
        Linear gray frames, disk-backed if they exceed 1 GiB.

    Raises
    ------
    InputError
        If a file is missing, corrupt, inconsistent with the others or above a size limit.
    """
    return read_image_directory(
        Path(path), lights, response, rig, mark_clipped, progress or ignore_progress
    ).scan


def read_image_directory(
    path: Path,
    lights: Sequence[int] | None,
    response: Response | None,
    rig: Rig | str | Path | None,
    mark_clipped: bool,
    progress: Progress,
) -> ImageDirectory:
    """Load a directory as `load_folder` does."""
    listing = DirectoryListing(path)
    setup = read_light_setup(listing, rig)
    indices = list(range(len(setup.frame_files)) if lights is None else lights)
    if len(indices) < MIN_LIGHT_COUNT:
        raise InputError(
            f"{len(indices)} lights selected, but normals require at least {MIN_LIGHT_COUNT}"
        )
    rig = setup.rig if lights is None else setup.rig.with_lights(indices)
    light_vectors = None
    if not rig.has_near_lights:
        intensities = np.array([[light.intensity] for light in rig.lights])
        light_vectors = rig.compute_light_directions() * intensities / intensities.mean()
    frame_files = [setup.frame_files[index] for index in indices]
    stack = read_image_stack(
        listing,
        frame_files,
        rig.camera or rig.sensor,
        response,
        channel_weights=setup.channel_weights[indices],
        light_vectors=light_vectors,
        is_photographic=setup.is_photographic,
        mark_clipped=mark_clipped,
        progress=progress,
    )
    rig = rig.with_levels(stack.levels) if stack.levels else rig
    with add_input_context(path):
        scan = Scan(stack.frames, rig, stack.ambient, stack.mask, notes=stack.notes + setup.notes)
    is_response_assumed = stack.is_response_assumed and not rig.has_near_lights
    return ImageDirectory(scan, [file.name for file in frame_files], is_response_assumed)
