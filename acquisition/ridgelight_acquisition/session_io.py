"""Recorded sessions: a directory of lossless frames, ``rig.toml`` and ``session.json``."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ridgelight_acquisition.frame_reader import FrameReader
from ridgelight_acquisition.rig import RIG_FILE_NAME, Rig
from ridgelight_acquisition.scan import DARK, Scan
from ridgelight_core.atomic_write import create_directory_atomically
from ridgelight_core.errors import InputError, add_input_context
from ridgelight_core.image_io import encode_image, read_image
from ridgelight_core.models import FrozenModel
from ridgelight_core.parallel import run_in_parallel
from ridgelight_core.text_io import read_json

MANIFEST_FILE_NAME = "session.json"
_FORMAT_VERSION = 1
_MASK_FILE_NAME = "mask.png"

# No path separators, so that a manifest cannot refer to a file outside its directory.
FileName = Annotated[str, Field(pattern=r"^[\w-][\w.-]*$")]


class FrameEntry(FrozenModel):
    """The file of one frame and its light index, which is None for the ambient frame."""

    file: FileName
    light: Annotated[int, Field(ge=0)] | None


class Manifest(FrozenModel):
    """The content of ``session.json``."""

    format: Literal[1]
    recorded: datetime
    frames: tuple[FrameEntry, ...]
    captured: bool = True
    """Whether `frames` is in capture order."""
    mask: FileName | None = None
    channels: tuple[Literal["red", "blue"], ...] = Field((), exclude_if=lambda names: not names)
    """Color channels. Each has the files of `frames`, prefixed with its name and a hyphen."""
    decision: dict[str, Any] | None = None


def is_session(path: Path) -> bool:
    """Return whether `path` is a directory with a session manifest."""
    return (path / MANIFEST_FILE_NAME).is_file()


def save_session(scan: Scan, path: str | Path, decision: Mapping[str, Any] | None = None) -> None:
    """Write a scan as a session directory, atomically and without loss.

    Parameters
    ----------
    scan : Scan
        Frames of uint8 or uint16 are stored as PNG, and those of any other type as TIFF.
    path : str or Path
        A new or empty directory.
    decision : mapping, optional
        The decision record to store in the manifest.

    Raises
    ------
    InputError
        If `path` is not empty, or a pixel value cannot be stored exactly.
    """
    lights = [*range(len(scan.frames)), *([] if scan.ambient is None else [DARK])]
    order = [light for light in scan.order or () if light in lights]
    order += [light for light in lights if light not in order]
    dtype = _select_storage_dtype(scan.frames.dtype)
    suffix = ".png" if dtype in (np.uint8, np.uint16) else ".tif"
    entries = tuple(
        FrameEntry(file=f"ambient{suffix}", light=None)
        if light == DARK
        else FrameEntry(file=f"light-{light:02d}{suffix}", light=light)
        for light in order
    )
    manifest = Manifest(
        format=1,
        recorded=datetime.now(UTC),
        frames=entries,
        captured=scan.order is not None,
        mask=None if scan.mask is None else _MASK_FILE_NAME,
        channels=tuple(scan.channels),  # type: ignore[arg-type]
        decision=None if decision is None else dict(decision),
    )
    with create_directory_atomically(Path(path), marker_name=MANIFEST_FILE_NAME) as directory:
        scan_by_prefix = {"": scan} | {f"{name}-": each for name, each in scan.channels.items()}

        def write_frames(start: int, stop: int) -> None:
            for entry, (prefix, source) in product(entries[start:stop], scan_by_prefix.items()):
                image = source.ambient if entry.light is None else source.frames[entry.light]
                pixels = _cast_losslessly(np.asarray(image), dtype, entry.file)
                (directory / (prefix + entry.file)).write_bytes(encode_image(pixels, suffix))

        run_in_parallel(write_frames, len(entries))
        if scan.mask is not None:
            mask_image = scan.mask.astype(bool) * np.uint8(255)
            (directory / _MASK_FILE_NAME).write_bytes(encode_image(mask_image))
        (directory / RIG_FILE_NAME).write_text(scan.rig.to_toml(), encoding="utf-8")
        manifest_text = manifest.model_dump_json(indent=1)
        (directory / MANIFEST_FILE_NAME).write_text(manifest_text, encoding="utf-8")


def _select_storage_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the closest native type that OpenCV can encode."""
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.dtype(f"{dtype.kind}{min(dtype.itemsize, 4)}")


def _cast_losslessly(image: NDArray[Any], dtype: np.dtype[Any], file_name: str) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        converted = image.astype(dtype, copy=False)
    if converted is not image and not np.array_equal(converted, image):
        raise InputError(
            f"{file_name}: {image.dtype} values cannot be stored exactly as {dtype}",
            hint="convert the frames and the ambient frame to uint16 or float32",
        )
    return converted


def read_manifest(path: Path) -> Manifest:
    """Read and validate the manifest of the session directory `path`."""
    manifest_path = path / MANIFEST_FILE_NAME
    content = read_json(manifest_path)
    version = content.get("format") if isinstance(content, dict) else None
    if isinstance(version, int) and version > _FORMAT_VERSION:
        raise InputError(f"{manifest_path}: format {version} requires a newer Ridgelight")
    return Manifest.parse(content, manifest_path)


def load_session(path: str | Path) -> Scan:
    """Load a session exactly as it was recorded.

    Parameters
    ----------
    path : str or Path
        The session directory.

    Returns
    -------
    Scan
        Its frames are disk-backed if they exceed 1 GiB.

    Raises
    ------
    InputError
        If a file is missing, corrupt, inconsistent with the others or above a size limit.
    """
    path = Path(path)
    manifest = read_manifest(path)
    rig = Rig.load(path / RIG_FILE_NAME)
    with add_input_context(path / MANIFEST_FILE_NAME):
        _validate_frame_entries(manifest.frames, len(rig.lights))
    mask_path = path / manifest.mask if manifest.mask else None
    order = tuple(DARK if entry.light is None else entry.light for entry in manifest.frames)

    def read_scan(prefix: str, channels: Mapping[str, Scan]) -> Scan:
        paths = {entry.light: path / (prefix + entry.file) for entry in manifest.frames}
        frame_paths = [paths[light] for light in range(len(rig.lights))]
        reader = FrameReader(frame_paths, paths.get(None), mask_path)
        frames, ambient = reader.read_frames(_validate_grayscale_image)
        mask = read_image(mask_path) > 0 if mask_path else None
        with add_input_context(path):
            return Scan(
                frames, rig, ambient, mask, order if manifest.captured else None, (), channels
            )

    return read_scan("", {name: read_scan(f"{name}-", {}) for name in set(manifest.channels)})


def _validate_frame_entries(entries: tuple[FrameEntry, ...], light_count: int) -> None:
    lights = sorted(entry.light for entry in entries if entry.light is not None)
    if len(lights) != light_count:
        raise InputError(f"{len(lights)} lit frames for {light_count} lights in {RIG_FILE_NAME}")
    if lights != list(range(light_count)) or len(entries) > light_count + 1:
        raise InputError("each light must have exactly one frame")
    [(file_name, count)] = Counter(entry.file.casefold() for entry in entries).most_common(1)
    if count > 1:
        raise InputError(f"{file_name} is listed for {count} frames")


def _validate_grayscale_image(index: int, image: NDArray[Any]) -> NDArray[Any]:
    if image.ndim != 2:
        raise InputError(f"has {image.shape[2]} channels, but session frames are grayscale")
    return image
