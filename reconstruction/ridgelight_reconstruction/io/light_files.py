"""Readers for light files: ``rig.toml``, tables of directions and RTI ``.lp`` files."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import numpy as np
from natsort import index_natsorted

from ridgelight_acquisition.frame_reader import FrameFile
from ridgelight_acquisition.rig import MIN_LIGHT_COUNT, RIG_FILE_NAME, Rig
from ridgelight_core.array_types import Float64Array
from ridgelight_core.errors import InputError
from ridgelight_core.image_header import count_image_pages
from ridgelight_core.image_io import IMAGE_SUFFIXES
from ridgelight_reconstruction.io.file_discovery import DirectoryListing
from ridgelight_reconstruction.io.linearization import REC_601_WEIGHTS
from ridgelight_reconstruction.io.numeric_text import (
    Line,
    Table,
    parse_named_line,
    read_lines,
    read_table,
)

_TABLE_SUFFIXES = (".txt", ".csv", ".tsv", ".npy")
_UNSUPPORTED_SUFFIXES = (".json", ".yaml", ".yml", ".xml", ".mat", ".npz", ".xlsx", ".xls", ".ods")
_FORMATS_TEXT = f"{RIG_FILE_NAME}, an .lp file, or x y z rows in light_directions.txt, .csv or .npy"
_DIRECTIONS_FILE_NAME = "light_directions.txt"
_DIRECTIONS_PATTERN = re.compile(
    r"(light|lamp|led)s?[\W_]?(dir|direction|vec|vector|pos|position|source)?s?|directions",
    re.IGNORECASE,
)
_INTENSITIES_PATTERN = re.compile(r"((light|lamp|led)s?[\W_]?)?intensit(y|ies)", re.IGNORECASE)
_AXIS_NAME_PATTERN = re.compile(r"(?<![a-z])(?:l|dir|light)?([xyz])(?![a-z])")
_ANGLE_NAME_PATTERN = re.compile(r"azim|elev|zenith|tilt|slant|theta|phi|angle|deg")
_MAX_REPORTED_NAMES = 3
_MIN_INTENSITY = 1e-12


@dataclass(frozen=True, eq=False)
class LightSetup:
    """A rig with the image file and the (3,) RGB-to-gray weights of each of its lights."""

    rig: Rig
    frame_files: list[FrameFile]
    channel_weights: Float64Array
    notes: tuple[str, ...] = ()
    is_photographic: bool = False


def is_light_file(path: Path) -> bool:
    """Return whether the name of `path` is that of a light file, and not of a normal map."""
    if path.suffix.lower() == ".npy":
        return bool(_DIRECTIONS_PATTERN.fullmatch(path.stem))
    return path.suffix.lower() in (".lp", ".toml", *_TABLE_SUFFIXES)


def find_light_files(listing: DirectoryListing) -> list[Path]:
    """Return the ``rig.toml``, DiLiGenT's directions, the ``.lp`` files or else other tables."""
    if path := listing.find_file(RIG_FILE_NAME) or listing.find_file(_DIRECTIONS_FILE_NAME):
        return [path]
    return (
        [path for path in listing.files if path.suffix.lower() == ".lp"]
        # An RTIBuilder project keeps them in a subdirectory.
        or sorted(listing.directory.glob("assembly-files/[!.]*.[lL][pP]"))
        or _find_tables(listing, _DIRECTIONS_PATTERN)
    )


def read_light_setup(listing: DirectoryListing, rig: Rig | str | Path | None = None) -> LightSetup:
    """Read the lights from `rig`, or else from the directory, and assign a frame to each."""
    if isinstance(rig, Rig):
        return _assign_frames_in_order(listing, rig, "the rig")
    paths = [Path(rig)] if rig else find_light_files(listing)
    if not paths:
        raise InputError(
            f"{listing.directory}: no light file; expected {_FORMATS_TEXT}",
            hint="name yours with {parameter}, or make one with calibrate from frames of a "
            "mirror ball",
            parameter="rig",
        )
    if len(paths) > 1:
        raise InputError(
            f"{listing.directory}: both {paths[0].name} and {paths[1].name} define lights",
            hint="select one with {parameter}",
            parameter="rig",
        )
    [path] = paths
    if (suffix := path.suffix.lower()) == ".lp":
        return _read_lp_file(listing, path)
    if suffix in _TABLE_SUFFIXES:
        return _read_direction_table(listing, path)
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(f"{path}: cannot read lights from {suffix}", hint=f"use {_FORMATS_TEXT}")
    return _assign_frames_in_order(listing, Rig.load(path), path.name)


def _find_tables(listing: DirectoryListing, stem_pattern: re.Pattern[str]) -> list[Path]:
    return [
        path
        for path in listing.files
        if path.suffix.lower() in _TABLE_SUFFIXES and stem_pattern.fullmatch(path.stem)
    ]


def _list_frame_files(
    listing: DirectoryListing, light_count: int
) -> tuple[list[FrameFile], tuple[str, ...]]:
    """Return the pages of a multi-page TIFF or else the image series, and a note on the rest."""
    frame_paths, ignored_paths = listing.partition_frames(light_count)
    frame_files = list(map(FrameFile, frame_paths))
    if len(frame_paths) < MIN_LIGHT_COUNT:
        page_counts = {path: count_image_pages(path) for path in frame_paths}
        if stack_paths := [path for path in frame_paths if page_counts[path] > 1]:
            ignored_paths += [path for path in frame_paths if path not in stack_paths]
            frame_files = [
                FrameFile(path, index) for path in stack_paths for index in range(page_counts[path])
            ]
    names = [path.name for path in ignored_paths[:_MAX_REPORTED_NAMES]]
    if len(ignored_paths) > _MAX_REPORTED_NAMES:
        names.append("...")
    return frame_files, (f"ignored images: {', '.join(names)}",) if names else ()


def _assign_frames_in_order(listing: DirectoryListing, rig: Rig, origin: str) -> LightSetup:
    light_count = len(rig.lights)
    frame_files, notes = _list_frame_files(listing, light_count)
    if len(frame_files) != light_count:
        causes = [f"{len(frame_files)} frames for {light_count} lights in {origin}", *notes]
        if series := listing.describe_series():
            causes.append(f"found {series}")
        hint = "keep one image per light in the directory"
        if len(frame_files) == light_count + 1:
            hint += ", and name an unlit frame ambient.png"
        if not frame_files:
            hint += (
                "; if they are elsewhere, give their directory, and the light file as {parameter}"
            )
        raise InputError(f"{listing.directory}: {'; '.join(causes)}", hint=hint, parameter="rig")
    return LightSetup(rig, frame_files, np.tile(REC_601_WEIGHTS, (light_count, 1)), notes)


def _assign_frames_by_name(
    listing: DirectoryListing, rig: Rig, names: list[Line], origin: Path
) -> LightSetup:
    """Find the listed frames. If none exists, pair the names and the frames in natural order."""
    weights = np.tile(REC_601_WEIGHTS, (len(names), 1))
    paths = [listing.find_listed_frame(name.text) for name in names]
    file_names = [PureWindowsPath(name.text.strip("\"' ")).name for name in names]
    if not any(paths):
        frame_files, notes = _list_frame_files(listing, len(names))
        if len(frame_files) == len(names):
            ranks = np.argsort(index_natsorted(file_names))
            note = f"no name in {origin.name} matches a file, so the frames are in natural order"
            return LightSetup(rig, [frame_files[rank] for rank in ranks], weights, (*notes, note))
    for name, file_name, path in zip(names, file_names, paths, strict=True):
        if path is None:
            series = listing.describe_series()
            raise InputError(
                f"{name.location}: frame {file_name!r} is missing from {listing.directory}"
                + (f", which has {series}" if series else "")
            )
    frame_paths = list(filter(None, paths))
    _validate_unique_paths(frame_paths, origin)
    return LightSetup(rig, list(map(FrameFile, frame_paths)), weights)


def _read_lp_file(listing: DirectoryListing, path: Path) -> LightSetup:
    lines = read_lines(path)
    if lines and lines[0].text.strip('"').isdecimal():
        declared_count = int(lines.pop(0).text.strip('"'))
        if declared_count != len(lines):
            raise InputError(f"{path}: declares {declared_count} lights, but {len(lines)} follow")
    entries = [parse_named_line(line, 3) for line in lines]
    directions = np.array([direction for _, direction in entries])
    rig = _create_distant_rig(directions, np.ones(len(entries)), path)
    names = [line._replace(text=name) for (name, _), line in zip(entries, lines, strict=True)]
    return replace(_assign_frames_by_name(listing, rig, names, path), is_photographic=True)


def _read_direction_table(listing: DirectoryListing, path: Path) -> LightSetup:
    table = read_table(path)
    directions = _select_direction_columns(table, path)
    light_count = len(directions)
    _validate_light_count(light_count, path)
    intensities = np.ones((light_count, 1))
    if "intensity" in table.column_names:
        intensities = table.values[:, [table.column_names.index("intensity")]]
    for intensities_path in _find_tables(DirectoryListing(path.parent), _INTENSITIES_PATTERN)[:1]:
        intensities = _read_intensities(intensities_path, light_count)
    if (minimum := intensities.min()) < _MIN_INTENSITY:
        raise InputError(
            f"{path.parent}: every light intensity must be above zero, not {minimum:g}"
        )
    # Each channel is divided by its own intensity, then rescaled to preserve the white level.
    channel_weights = REC_601_WEIGHTS / intensities
    rig = _create_distant_rig(directions, 1 / channel_weights.sum(1), path)
    channel_weights /= channel_weights.sum(1, keepdims=True)
    names = [
        label for label in table.row_labels if Path(label.text).suffix.lower() in IMAGE_SUFFIXES
    ]
    origin = path
    if names_path := listing.find_file("filenames.txt"):
        names, origin = read_lines(names_path), names_path
    if not (names or names_path):
        setup = _assign_frames_in_order(listing, rig, path.name)
    elif len(names) == light_count:
        setup = _assign_frames_by_name(listing, rig, names, origin)
    else:
        raise InputError(f"{origin}: {len(names)} frames for {light_count} lights in {path.name}")
    return replace(setup, channel_weights=channel_weights)


def _select_direction_columns(table: Table, path: Path) -> Float64Array:
    """Return the (N, 3) columns that the header names x, y and z, or else the only three."""
    axes = ["".join(_AXIS_NAME_PATTERN.findall(name)) for name in table.column_names]
    if all(axes.count(axis) == 1 for axis in "xyz"):
        return table.values[:, [axes.index(axis) for axis in "xyz"]]
    row_count, column_count = table.values.shape
    has_angles = any(map(_ANGLE_NAME_PATTERN.search, table.column_names))
    if column_count == 3 and not has_angles:
        return table.values
    if row_count == 3 and column_count > 3:
        return table.values.T
    actual_columns = ", ".join(table.column_names) or f"{column_count} columns"
    raise InputError(
        f"{path}: expected the columns x y z, not {actual_columns}",
        hint="name the columns in a header row, and convert angles to vectors: x right, y up, "
        "z toward the camera",
    )


def _read_intensities(path: Path, light_count: int) -> Float64Array:
    """Return (N, 3) RGB intensities, or (N, 1) gray ones."""
    intensities = read_table(path).values
    if len(intensities) != light_count and intensities.shape[1] == light_count:
        intensities = intensities.T
    row_count, column_count = intensities.shape
    if row_count != light_count:
        raise InputError(f"{path}: {row_count} intensities for {light_count} lights")
    if column_count not in (1, 3):
        raise InputError(f"{path}: expected r g b or one number per light, not {column_count}")
    return intensities


def _create_distant_rig(directions: Float64Array, intensities: Float64Array, origin: Path) -> Rig:
    _validate_light_count(len(directions), origin)
    pairs = zip(directions.tolist(), intensities.tolist(), strict=True)
    lights = [{"direction": direction, "intensity": intensity} for direction, intensity in pairs]
    return Rig.parse({"lights": lights}, origin)


def _validate_light_count(light_count: int, origin: Path) -> None:
    if light_count < MIN_LIGHT_COUNT:
        raise InputError(
            f"{origin}: {light_count} lights, but normals require at least {MIN_LIGHT_COUNT}"
        )


def _validate_unique_paths(frame_paths: list[Path], origin: Path) -> None:
    [(path, count)] = Counter(frame_paths).most_common(1)
    if count > 1:
        raise InputError(f"{origin}: {path.name} is listed for {count} lights")
