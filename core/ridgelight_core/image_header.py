"""The size and color tags of an image file, read without decoding its pixels."""

import struct
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

from ridgelight_core.errors import InputError, add_input_context
from ridgelight_core.limits import (
    MAX_IMAGE_PIXELS,
    SizeLimitError,
    validate_byte_count,
    validate_image_size,
    validate_input_file,
)

FRAME_FORMATS = ("PNG", "JPEG", "BMP", "PPM", "TIFF", "WEBP", "JPEG2000")
PHOTOGRAPH_FORMATS = (*FRAME_FORMATS, "AVIF", "GIF")
INVALID_IMAGE_MESSAGE = "truncated, or not an image in a supported format"

_Tag = ExifTags.Base
_TIFF_SIZE_TAGS = (_Tag.ImageWidth, _Tag.ImageLength, _Tag.BitsPerSample, _Tag.SamplesPerPixel)
_BIGTIFF_VERSION = 43
_MAX_TIFF_TAGS = _MAX_TIFF_PAGES = 4096
_PARSER_ERRORS = ValueError, IndexError, OSError, OverflowError, SyntaxError, struct.error
_warning_filter_lock = threading.Lock()  # warnings.catch_warnings is not thread-safe.


@dataclass(frozen=True)
class ImageHeader:
    """The metadata of an image file.

    Attributes
    ----------
    format : str
        Pillow's name for the format, which is identified by content.
    width, height : int
        Size in pixels, as `read_image` decodes it.
    icc_profile : bytes or None
        The embedded color profile.
    has_srgb_tag : bool
        Whether a PNG has an ``sRGB`` chunk.
    encoding_gamma : float or None
        The value of a PNG's ``gAMA`` chunk, such as 1 / 2.2.
    tiff_orientation : int
        The orientation tag of a TIFF; 1 if the image is upright or in another format.
    white_level : int or None
        The maximum value that a PGM or PPM declares, if it is not that of the data type.
    """

    format: str
    width: int
    height: int
    icc_profile: bytes | None = None
    has_srgb_tag: bool = False
    encoding_gamma: float | None = None
    tiff_orientation: int = 1
    white_level: int | None = None

    @property
    def pixel_count(self) -> int:
        """Number of pixels."""
        return self.width * self.height


def read_image_header(
    path: Path, formats: Sequence[str] = FRAME_FORMATS, page_index: int = 0
) -> ImageHeader:
    """Read the header of an image in one of `formats`, and check it against the size limits.

    Raises
    ------
    SizeLimitError
        If the image exceeds a limit.
    InputError
        If the file is unreadable or corrupt. Both messages name `path`.
    """
    with add_input_context(path):
        validate_input_file(path)
        with path.open("rb") as file:
            return parse_image_header(file, list_formats(path, formats), page_index)


def list_formats(path: Path, formats: Sequence[str]) -> Sequence[str]:
    """Return `formats`, with TGA if `path` is named so: it has no signature to identify it."""
    return [*formats, "TGA"] if path.suffix.lower() == ".tga" else formats


def count_image_pages(path: Path) -> int:
    """Return the number of pages of a TIFF, up to the first corrupt one; 1 for any other file."""
    page_count = 0
    with add_input_context(path), path.open("rb") as file, suppress(InputError, *_PARSER_ERRORS):
        if file.read(4) in TiffImagePlugin.PREFIXES:
            for _ in _iterate_tiff_directories(file):
                page_count += 1
    return max(1, page_count)


def parse_image_header(file: BinaryIO, formats: Sequence[str], page_index: int = 0) -> ImageHeader:
    """Parse and validate the header of an open image file, or of one page of a TIFF."""
    is_tiff = file.read(4) in TiffImagePlugin.PREFIXES
    file.seek(0)
    try:
        with _warning_filter_lock, warnings.catch_warnings(action="ignore"):
            header = (
                _parse_tiff_header(file, page_index)
                if is_tiff
                else _parse_pillow_header(file, formats)
            )
    except SizeLimitError:
        raise
    except Image.DecompressionBombError:
        raise SizeLimitError(
            f"image size exceeds the limit of {MAX_IMAGE_PIXELS:,} pixels"
        ) from None
    except Exception:  # Pillow's parsers raise many types on corrupt input.
        raise InputError(INVALID_IMAGE_MESSAGE) from None
    validate_image_size(header.width, header.height)
    return header


def _parse_pillow_header(file: BinaryIO, formats: Sequence[str]) -> ImageHeader:
    with Image.open(file, formats=tuple(formats)) as image:
        return ImageHeader(
            "JPEG" if image.format == "MPO" else str(image.format),
            *image.size,
            icc_profile=image.info.get("icc_profile"),
            has_srgb_tag="srgb" in image.info,
            encoding_gamma=image.info.get("gamma"),
            white_level=_get_netpbm_white_level(image) if image.format == "PPM" else None,
        )


def _get_netpbm_white_level(image: ImageFile.ImageFile) -> int | None:
    decoder, _, _, arguments = image.tile[0]
    if not (decoder.startswith("ppm") and isinstance(arguments, tuple)):
        return None
    # OpenCV rescales plain text samples of 8 bits, and no others.
    max_value = int(arguments[-1])
    return max_value if max_value != 65535 and (decoder == "ppm" or max_value > 255) else None


def _parse_tiff_header(file: BinaryIO, page_index: int) -> ImageHeader:
    """Read one directory alone, because `Image.open` rejects floating-point color."""
    tags, offset = next(islice(_iterate_tiff_directories(file), page_index, None))
    file.seek(offset)
    tags.load(file)
    width, height = int(tags[_Tag.ImageWidth]), int(tags[_Tag.ImageLength])
    validate_image_size(width, height)
    sample_bits = int(max(tags.get(_Tag.BitsPerSample, (1,))))
    validate_byte_count(width * height * int(tags.get(_Tag.SamplesPerPixel, 1)) * sample_bits // 8)
    profile = tags.get(_Tag.InterColorProfile)
    icc_profile = profile if isinstance(profile, bytes) else None
    orientation = tags.get(_Tag.Orientation, 1)
    orientation = int(orientation) if orientation in range(1, 9) else 1
    return ImageHeader("TIFF", width, height, icc_profile, tiff_orientation=orientation)


def _iterate_tiff_directories(
    file: BinaryIO,
) -> Iterator[tuple[TiffImagePlugin.ImageFileDirectory_v2, int]]:
    """Yield a tag parser, and the offset of each page's validated directory."""
    file.seek(0)
    signature = file.read(16)
    is_bigtiff = signature[2] == _BIGTIFF_VERSION
    tags = TiffImagePlugin.ImageFileDirectory_v2(signature if is_bigtiff else signature[:8])
    byte_order: Literal["little", "big"] = "little" if tags.prefix == b"II" else "big"
    offset, visited_offsets = tags.next, {0}
    while offset not in visited_offsets and len(visited_offsets) <= _MAX_TIFF_PAGES:
        visited_offsets.add(offset)
        _validate_tiff_directory(file, offset, "<" if byte_order == "little" else ">", is_bigtiff)
        next_offset = int.from_bytes(file.read(8 if is_bigtiff else 4), byte_order)
        yield tags, offset
        offset = next_offset


def _validate_tiff_directory(
    file: BinaryIO, offset: int, byte_order: str, is_bigtiff: bool
) -> None:
    """Reject repeated size tags, which Pillow and libtiff resolve differently, and huge values."""
    file_size = file.seek(0, 2)
    file.seek(offset)
    short, word = f"{byte_order}u2", f"{byte_order}u{8 if is_bigtiff else 4}"
    count_dtype = np.dtype(word if is_bigtiff else short)
    entry_dtype = np.dtype([("tag", short), ("type", short), ("count", word), ("value", word)])
    entry_count = int(np.frombuffer(file.read(count_dtype.itemsize), count_dtype)[0])
    if entry_count > _MAX_TIFF_TAGS:
        raise InputError(INVALID_IMAGE_MESSAGE)
    entries = np.frombuffer(file.read(entry_count * entry_dtype.itemsize), entry_dtype)
    tag_ids = entries["tag"].tolist()
    has_repeated_tag = any(tag_ids.count(tag) > 1 for tag in _TIFF_SIZE_TAGS)
    if has_repeated_tag or sum(entries["count"].tolist()) > 2 * file_size:
        raise InputError(INVALID_IMAGE_MESSAGE)
