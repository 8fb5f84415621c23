"""Loading of uploaded files as scans or ROIs. Every size is checked before it is allocated."""

import io
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple

from ridgelight.settings import Settings
from ridgelight.sources.discovery import is_source
from ridgelight.sources.loading import load_source
from ridgelight.sources.roi_formats import ROI_SUFFIXES
from ridgelight_acquisition.scan import Scan
from ridgelight_core.errors import InputError
from ridgelight_core.image_header import count_image_pages, read_image_header
from ridgelight_core.image_io import IMAGE_SUFFIXES
from ridgelight_core.limits import SizeLimitError
from ridgelight_recognition.roi import Roi

MAX_UPLOAD_BYTES = 256 * 2**20
MAX_EXTRACTED_BYTES = 512 * 2**20
MAX_CENTRAL_DIRECTORY_BYTES = 2**20
MAX_MEMBER_COUNT = 200
MAX_MEMBER_DEPTH = 32
MAX_ARCHIVE_PIXEL_COUNT = 200_000_000
MAX_REQUEST_PIXEL_COUNT = 400_000_000
"""Limit on all archives of one request, whose scans are in memory at the same time."""

# File lists (.lp, .txt) are not extracted, because they can refer to paths outside the archive.
_MEMBER_SUFFIXES = frozenset({*ROI_SUFFIXES, *IMAGE_SUFFIXES, ".toml", ".json"})
# zipfile reports corruption with any of these; RuntimeError includes unsupported features.
_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)


class Upload(NamedTuple):
    """An uploaded file, with the name that the client gave it."""

    filename: str
    stream: BinaryIO


def load_uploads(uploads: Sequence[Upload], settings: Settings) -> list[Scan | Roi]:
    """Load each upload: an ROI file, or a zip archive of one session, image directory or ROI.

    Raises
    ------
    SizeLimitError
        If an upload, or all of them together, exceed a limit.
    InputError
        If an upload is invalid. The message names it by its ``filename``.
    """
    samples, total_pixel_count = [], 0
    for upload in uploads:
        with _create_private_path(upload.filename) as path:
            if path.suffix == ".zip":
                total_pixel_count += _extract_archive(upload.stream, path)
                if total_pixel_count > MAX_REQUEST_PIXEL_COUNT:
                    raise SizeLimitError(
                        f"the request exceeds the limit of {MAX_REQUEST_PIXEL_COUNT:,} pixels"
                    )
                samples.append(load_source(_find_source(path), settings))
            else:
                with path.open("wb") as file:
                    shutil.copyfileobj(upload.stream, file)
                samples.append(load_source(path, settings))
    return samples


@contextmanager
def _create_private_path(filename: str) -> Iterator[Path]:
    """Yield a temporary path for `filename`, and show it as `filename` in errors."""
    suffix = PurePosixPath(filename).suffix.lower()
    if suffix != ".zip" and suffix not in ROI_SUFFIXES:
        raise InputError(
            f"{filename}: unsupported file type",
            hint="upload a .zip of a session, or a .npy, .dat or .mat ROI",
        )
    with tempfile.TemporaryDirectory(prefix="ridgelight-") as directory:
        path = Path(directory) / f"upload{suffix}"
        try:
            yield path
        except InputError as error:
            if str(path) not in error.message:
                error.add_context(path)
            error.message = error.message.replace(str(path), filename)
            error.hint = error.hint and error.hint.replace(str(path), filename)
            raise


class _ArchiveReader(io.BufferedIOBase):
    """Limits the central directory, which zipfile reads in one call and expands tenfold."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size > MAX_CENTRAL_DIRECTORY_BYTES:
            raise SizeLimitError(
                f"the archive's central directory exceeds {MAX_CENTRAL_DIRECTORY_BYTES >> 20} MiB"
            )
        return self._stream.read(-1 if size is None else size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def seekable(self) -> bool:
        return True


def _extract_archive(stream: BinaryIO, output_directory: Path) -> int:
    """Extract the members of supported types, and return the pixel count of the images."""
    output_directory.mkdir()
    try:
        with zipfile.ZipFile(_ArchiveReader(stream)) as archive:
            members = [member for member in archive.infolist() if _is_supported(member)]
            _validate_members(members)
            # zipfile reads at most the declared size of a member, and sanitizes its path.
            paths = [Path(archive.extract(member, output_directory)) for member in members]
    except _ARCHIVE_ERRORS as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot extract the archive: {cause}") from None
    pixel_count = sum(
        read_image_header(path).pixel_count * count_image_pages(path)
        for path in paths
        if path.suffix.lower() in IMAGE_SUFFIXES
    )
    if pixel_count > MAX_ARCHIVE_PIXEL_COUNT:
        raise SizeLimitError(
            f"the images have {pixel_count:,} pixels; the limit is {MAX_ARCHIVE_PIXEL_COUNT:,}"
        )
    return pixel_count


def _is_supported(member: zipfile.ZipInfo) -> bool:
    path = PurePosixPath(member.filename)
    is_metadata = "__MACOSX" in path.parts or path.name.startswith(".")
    return not is_metadata and path.suffix.lower() in _MEMBER_SUFFIXES


def _validate_members(members: Sequence[zipfile.ZipInfo]) -> None:
    if len(members) > MAX_MEMBER_COUNT:
        raise SizeLimitError(f"the archive has more than {MAX_MEMBER_COUNT} files")
    if sum(member.file_size for member in members) > MAX_EXTRACTED_BYTES:
        raise SizeLimitError(f"the archive expands to more than {MAX_EXTRACTED_BYTES >> 20} MiB")
    for member in members:
        if len(PurePosixPath(member.filename).parts) > MAX_MEMBER_DEPTH:
            raise SizeLimitError(f"the archive has a path of more than {MAX_MEMBER_DEPTH} levels")
        # zipfile decompresses the other methods without a bound on memory.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError("unsupported compression method: members must be stored or deflated")


def _find_source(path: Path) -> Path:
    """Descend through directories with a single entry until `path` is a source."""
    while not is_source(path):
        entries = list(path.iterdir()) if path.is_dir() else []
        if len(entries) != 1:
            raise InputError("the archive must contain exactly one session, image directory or ROI")
        path = entries[0]
    return path
