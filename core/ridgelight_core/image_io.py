"""Image decoding and encoding. Arrays keep the file's bit depth, with channels in RGB order."""

import io
import threading
from collections.abc import Buffer, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TgaImagePlugin import TgaImageFile

from ridgelight_core.array_types import BoolArray, UInt8Array
from ridgelight_core.errors import InputError, add_input_context
from ridgelight_core.image_header import (
    FRAME_FORMATS,
    INVALID_IMAGE_MESSAGE,
    PHOTOGRAPH_FORMATS,
    ImageHeader,
    list_formats,
    parse_image_header,
    read_image_header,
)
from ridgelight_core.limits import validate_input_file

IMAGE_SUFFIXES = frozenset(
    {
        ".png",
        ".tif",
        ".tiff",
        ".jpg",
        ".jpeg",
        ".bmp",
        ".pgm",
        ".ppm",
        ".pnm",
        ".tga",
        ".webp",
        ".jp2",
    }
)

# OpenCV silently saturates any other type to 8 bits.
_TIFF_DTYPES = ("u1", "u2", "u4", "u8", "i1", "i2", "i4", "f4", "f8")
_ENCODABLE_DTYPES = {".tif": _TIFF_DTYPES, ".tiff": _TIFF_DTYPES} | dict.fromkeys(
    (".png", ".pgm", ".ppm"), ("u1", "u2")
)
_log_lock = threading.Lock()
_saved_log_levels: list[int] = []


def read_image(path: Path, page_index: int = 0) -> NDArray[Any]:
    """Read an image or a TIFF's page, without converting its bit depth or its orientation.

    Returns
    -------
    image : (H, W) or (H, W, C) ndarray

    Raises
    ------
    SizeLimitError
        If the header declares a size above the limits. No pixel has then been decoded.
    InputError
        If the file is unreadable or corrupt. Both messages name `path`.
    """
    if page_index:
        header = read_image_header(path, page_index=page_index)
        with add_input_context(path):
            # A memory map, so that each page does not read the whole file.
            image = _decode_with_opencv(np.memmap(path, mode="r"), cv2.IMREAD_UNCHANGED, page_index)
        return _revert_orientation(image, header.tiff_orientation)
    with add_input_context(path):
        content, header = _read_validated_content(path, FRAME_FORMATS)
        if header.format in ("JPEG", "TGA"):
            return _decode_with_pillow(content, header.format)
        image = _decode_with_opencv(content, cv2.IMREAD_UNCHANGED)
        return _revert_orientation(image, header.tiff_orientation)


def read_photograph(path: Path) -> UInt8Array:
    """Read an image as (H, W, 3) 8-bit RGB, rotated as its EXIF tag says. See `read_image`."""
    with add_input_context(path):
        content, _ = _read_validated_content(path, PHOTOGRAPH_FORMATS)
        return _decode_with_opencv(content, cv2.IMREAD_COLOR)


def read_mask(path: Path) -> BoolArray:
    """Read an (H, W) mask: true where the image is bright or, if it has transparency, opaque."""
    image = read_image(path)
    mask = compute_alpha_mask(image)
    if image.ndim == 3:
        image = np.maximum.reduce(list(np.moveaxis(image[..., :3], 2, 0)))
    bright_mask = image > image.max() / 2
    if mask is None:
        mask = bright_mask
    elif not bright_mask[~mask].any() and bright_mask[mask].mean() > 0.5:
        mask &= bright_mask
    if not mask.any():
        raise InputError(f"{path}: the mask is empty", hint="the subject must be white on black")
    return mask


def compute_alpha_mask(image: NDArray[Any]) -> BoolArray | None:
    """Return the (H, W) mask of opaque pixels, or None if alpha is absent or uniform."""
    if image.ndim < 3 or image.shape[2] != 4:
        return None
    mask = image[..., 3] > image[..., 3].max() / 2
    return mask if mask.any() and not mask.all() else None


def encode_image(image: NDArray[Any], suffix: str = ".png") -> bytes:
    """Encode `image` in the format of `suffix`, which must be able to store its data type."""
    if image.dtype not in _ENCODABLE_DTYPES.get(suffix.lower(), ("u1",)):
        raise InputError(f"a {suffix} file cannot store {image.dtype} pixels")
    # Not every TIFF reader supports compressed floating-point samples.
    options = [cv2.IMWRITE_TIFF_COMPRESSION, 1] if image.dtype.kind == "f" else []
    return cv2.imencode(suffix, _swap_red_and_blue(image), options)[1].tobytes()


def _read_validated_content(path: Path, formats: Sequence[str]) -> tuple[bytes, ImageHeader]:
    """Return the content and the header of an image that is within the limits."""
    validate_input_file(Path(path))
    content = Path(path).read_bytes()
    header = parse_image_header(io.BytesIO(content), list_formats(Path(path), formats))
    if header.format == "PNG":
        # libpng would print its own error for a bad checksum or a truncated file.
        with _convert_pillow_errors():
            PngImageFile(io.BytesIO(content)).verify()
    return content, header


def _decode_with_opencv(content: Buffer, flags: int, page_index: int = 0) -> NDArray[Any]:
    buffer, pages = np.frombuffer(content, np.uint8), (page_index, page_index + 1)
    try:
        with _suppress_opencv_log():
            if page_index:
                image = next(iter(cv2.imdecodemulti(buffer, flags, None, pages)[1]), None)
            else:
                image = cv2.imdecode(buffer, flags)
    except cv2.error:
        image = None
    if image is None:
        raise InputError(INVALID_IMAGE_MESSAGE)
    return _swap_red_and_blue(image, image)


def _revert_orientation(image: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Return the pixels in stored order, because OpenCV applies a TIFF's tag under every flag."""
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    image = image[::row_step, ::column_step]
    return np.ascontiguousarray(image.swapaxes(0, 1) if orientation >= 5 else image)


def _decode_with_pillow(content: bytes, format_name: str) -> NDArray[Any]:
    """Decode a TGA, which OpenCV lacks, or a JPEG, whose missing data it would fill with gray."""
    open_image = JpegImageFile if format_name == "JPEG" else TgaImageFile
    with _convert_pillow_errors(), open_image(io.BytesIO(content)) as image:
        return np.array(image if image.mode in ("L", "RGB", "RGBA") else image.convert("RGB"))


@contextmanager
def _convert_pillow_errors() -> Iterator[None]:
    try:
        yield
    except OSError, SyntaxError, ValueError, IndexError:
        raise InputError(INVALID_IMAGE_MESSAGE) from None


@contextmanager
def _suppress_opencv_log() -> Iterator[None]:
    """Silence OpenCV until the last decoding thread exits; failures are raised instead."""
    with _log_lock:
        _saved_log_levels.append(cv2.utils.logging.getLogLevel())
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        yield
    finally:
        with _log_lock:
            cv2.utils.logging.setLogLevel(_saved_log_levels.pop())


def _swap_red_and_blue(image: NDArray[Any], output: NDArray[Any] | None = None) -> NDArray[Any]:
    if image.ndim == 2 or image.shape[2] < 3:
        return image
    if image.dtype not in (np.uint8, np.uint16, np.float32):
        return image[..., [2, 1, 0, 3][: image.shape[2]]]
    conversion = cv2.COLOR_BGR2RGB if image.shape[2] == 3 else cv2.COLOR_BGRA2RGBA
    return cv2.cvtColor(image, conversion, output)
