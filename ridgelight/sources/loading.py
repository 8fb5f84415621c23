"""Loading a source: a session, an image directory or a precomputed ROI."""

from os import PathLike
from pathlib import Path

from ridgelight.settings import Settings
from ridgelight.sources.discovery import is_source, list_visible_entries
from ridgelight.sources.roi_formats import HKPOLYU_FILE_NAME, load_roi
from ridgelight_acquisition.scan import Scan
from ridgelight_core.errors import InputError
from ridgelight_recognition.roi import Roi

Source = str | Path | Scan | Roi


def load_source(path: str | Path, settings: Settings | None = None) -> Scan | Roi:
    """Load a session, an image directory or a precomputed ROI.

    Parameters
    ----------
    path : str or Path
        A directory, or a ``.npy``, exported ``.npz``, PolyU ``.dat`` or HKPolyU ``.mat`` file.
    settings : Settings, optional
        Provides the trait and the pixel size of a precomputed ROI.

    Returns
    -------
    Scan or Roi

    Raises
    ------
    InputError
        If the source is missing, corrupt or above a size limit.
    """
    if not isinstance(path, str | PathLike):
        raise InputError(
            f"a source is one path, Scan or Roi, not {type(path).__name__}",
            hint="for an array, use Roi.from_depth or Roi.from_normals",
        )
    if path == "":  # An unset shell variable, which Path would turn into the working directory.
        raise InputError("the source path is empty")
    path = Path(path)
    try:
        if not path.exists():
            raise InputError(f"{path}: no such file or directory")
        if (path / HKPOLYU_FILE_NAME).is_file():
            path /= HKPOLYU_FILE_NAME
        return _load_scan(path) if path.is_dir() else load_roi(path, settings or Settings())
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror or error}") from None


def _load_scan(directory: Path) -> Scan:
    # Deferred, so that a command on a precomputed ROI starts quickly.
    from ridgelight_acquisition.session_io import is_session, load_session

    if is_session(directory):
        return load_session(directory)
    from ridgelight_reconstruction.io.image_directory import is_image_directory, load_folder

    try:
        return load_folder(directory)
    except InputError as error:
        from ridgelight_reconstruction.io.surface_writer import SUMMARY_FILE_NAME

        if (directory / SUMMARY_FILE_NAME).is_file():
            raise InputError(
                f"{directory} holds a reconstruction", hint="pass the scan that it was made from"
            ) from None
        if not is_image_directory(directory) and any(
            map(is_source, list_visible_entries(directory))
        ):
            error.hint = f"for the sources inside it, pass {directory / '*'}"
        raise
