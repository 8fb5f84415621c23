"""Size limits on input files. Readers check them from headers, before they decode anything."""

import stat
from pathlib import Path

from ridgelight_core.errors import InputError

MAX_IMAGE_PIXELS = 120_000_000
"""Pixels in one image. It admits 102-megapixel medium-format and 108-megapixel phone cameras."""

MAX_IMAGE_SIDE_PX = 32_766
"""Width or height of one image. OpenCV's `remap` requires both to be below ``SHRT_MAX``."""

MAX_ARRAY_BYTES = 1 << 30
"""Size of one image or array, in its file and after decoding."""

MAX_IN_MEMORY_STACK_BYTES = 1 << 30
"""Size of the frames of one scan in memory. A larger stack is stored in a temporary file."""

MAX_STACK_PIXELS = 20_000_000_000
"""Pixels in all frames of one scan. It admits 400 lights at 50 megapixels."""

MAX_MAT_FILE_BYTES = 64 << 20
"""Size of a MATLAB file. An HKPolyU sample is below 1 MiB."""

MAX_TEXT_FILE_BYTES = 1 << 20
"""Size of a rig file, session manifest or light file."""

MAX_NESTING_DEPTH = 32
"""Levels of nesting in a JSON or TOML document, and in a directory tree that is searched."""


class SizeLimitError(InputError):
    """An input exceeds a size limit."""


def validate_image_size(width: int, height: int) -> None:
    """Raise `SizeLimitError` if an image exceeds `MAX_IMAGE_PIXELS` or `MAX_IMAGE_SIDE_PX`."""
    if width * height > MAX_IMAGE_PIXELS:
        raise SizeLimitError(
            f"image size {width} x {height} exceeds the limit of {MAX_IMAGE_PIXELS:,} pixels"
        )
    if max(width, height) > MAX_IMAGE_SIDE_PX:
        raise SizeLimitError(
            f"image size {width} x {height} exceeds the limit of "
            f"{MAX_IMAGE_SIDE_PX:,} pixels per side"
        )


def validate_stack_size(frame_count: int, width: int, height: int) -> None:
    """Raise `SizeLimitError` if a stack has more than `MAX_STACK_PIXELS` pixels."""
    if frame_count * width * height > MAX_STACK_PIXELS:
        raise SizeLimitError(
            f"{frame_count} frames of {width} x {height} exceed the limit of "
            f"{MAX_STACK_PIXELS:,} pixels per scan"
        )


def validate_byte_count(byte_count: int, max_byte_count: int = MAX_ARRAY_BYTES) -> None:
    """Raise `SizeLimitError` if `byte_count` exceeds `max_byte_count`."""
    if byte_count > max_byte_count:
        raise SizeLimitError(f"size exceeds the limit of {max_byte_count >> 20} MiB")


def validate_input_file(path: Path, max_byte_count: int = MAX_ARRAY_BYTES) -> int:
    """Return the size of `path`, which must be a regular file of at most `max_byte_count` bytes."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError("not a regular file")
    validate_byte_count(status.st_size, max_byte_count)
    return status.st_size
