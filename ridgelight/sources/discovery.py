"""Finding sources in a directory tree without reading them."""

from collections.abc import Callable, Iterator
from pathlib import Path

from ridgelight.sources.roi_formats import HKPOLYU_FILE_NAME, ROI_SUFFIXES
from ridgelight_core.errors import InputError
from ridgelight_core.limits import MAX_NESTING_DEPTH


def is_source(path: Path) -> bool:
    """Return whether the name or the entries of `path` identify it as a source."""
    if path.name.startswith("."):
        return False
    if not path.is_dir():
        return path.suffix.lower() in ROI_SUFFIXES
    # Deferred, so that a command on a precomputed ROI starts quickly.
    from ridgelight_acquisition.session_io import is_session
    from ridgelight_reconstruction.io.image_directory import is_image_directory

    return is_session(path) or (path / HKPOLYU_FILE_NAME).is_file() or is_image_directory(path)


def list_visible_entries(directory: Path) -> list[Path]:
    """Return the non-hidden entries of `directory` in natural order."""
    from natsort import natsorted  # Deferred, as in `is_source`.

    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory")
    return natsorted(entry for entry in directory.iterdir() if not entry.name.startswith("."))


def find_sources(path: Path, predicate: Callable[[Path], bool] = is_source) -> list[Path]:
    """Return `path` if it satisfies `predicate`, or else the paths below it that do.

    Symbolic links are followed, and each directory is searched once.

    Raises
    ------
    InputError
        If symbolic links form a loop, or the tree is deeper than `MAX_NESTING_DEPTH`.
    """
    visited_directories: set[Path] = set()

    def search_path(entry: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
        if predicate(entry):
            yield entry
        elif entry.is_dir():
            directory = entry.resolve()
            if any(ancestor.is_relative_to(directory) for ancestor in ancestors):
                raise InputError(f"{entry}: symbolic link loop through {directory}")
            if len(ancestors) > MAX_NESTING_DEPTH:
                raise InputError(f"{entry}: nesting exceeds {MAX_NESTING_DEPTH} directories")
            if directory not in visited_directories:
                visited_directories.add(directory)
                for child in list_visible_entries(entry):
                    yield from search_path(child, (*ancestors, directory))

    return list(search_path(path, ()))
