"""Enrollment of a directory tree with one subdirectory per person."""

from collections.abc import Iterator
from pathlib import Path

from ridgelight.gallery.errors import GalleryCorruptError
from ridgelight.sources.discovery import find_sources, list_visible_entries
from ridgelight.station.enrollment import Enrollment
from ridgelight.station.facade import Station
from ridgelight_core.errors import InputError, Retake, RidgelightError
from ridgelight_core.progress import Progress, ignore_progress


def import_identities(
    station: Station,
    folder: str | Path,
    progress: Progress = ignore_progress,
    *,
    add: bool = False,
) -> Iterator[tuple[str, Enrollment | RidgelightError]]:
    """Enroll the sources under each ``folder/NAME`` as one hand or finger of ``NAME``.

    Samples that are already enrolled are skipped, so an interrupted import can be run again.

    Parameters
    ----------
    station : Station
        Provides the gallery and the settings.
    folder : str or Path
        The root directory.
    progress : Progress
        Reports each subdirectory.
    add : bool
        Passed to `Station.enroll` for each name that is already enrolled.

    Yields
    ------
    name : str
        The name of the subdirectory.
    result : Enrollment or RidgelightError
        The enrollment, or the error that rejected it. A rejection does not stop the import.
    """
    directories = [entry for entry in list_visible_entries(Path(folder)) if entry.is_dir()]
    if not directories:
        raise InputError(f"{folder}: no identities; expected NAME/SOURCE or NAME/VISIT/SOURCE")
    station.find_gallery()  # A missing key is one error, not one for each person.
    for directory in progress(directories, "Importing"):
        try:
            if not (sources := find_sources(directory)):
                raise InputError(f"{directory}: no sources in this directory")
            is_addition = add and station.begin_enrollment(directory.name).person_id is not None
            yield directory.name, station.enroll(directory.name, sources, add=is_addition)
        except GalleryCorruptError:
            raise
        except (InputError, Retake) as error:
            yield directory.name, error
