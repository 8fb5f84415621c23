"""Export of the ChArUco board as a printable page."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ridgelight_core.atomic_write import write_bytes_atomically
from ridgelight_core.errors import InputError
from ridgelight_reconstruction.calibration.charuco_board import (
    COLUMN_COUNT,
    SQUARE_MM,
    render_board_image,
)

_MIN_SQUARE_MM, _MAX_SQUARE_MM = 2, 200
_MAX_SQUARE_PX = 480
_PAGE_SHAPE_MM = 210, 279  # Height and width; fits both A4 and US Letter.
_MIN_VERTICAL_PADDING_MM = 24
_CAPTION_LEFT_MM, _CAPTION_BOTTOM_MM = 20, 9
_MM_PER_INCH = 25.4


def validate_square_size(square_mm: float) -> None:
    """Raise `InputError` if `square_mm` is outside the supported range."""
    if not _MIN_SQUARE_MM <= square_mm <= _MAX_SQUARE_MM:
        raise InputError(
            f"the board's squares must be {_MIN_SQUARE_MM} to {_MAX_SQUARE_MM} mm wide, "
            f"not {square_mm:g}"
        )


def validate_overwrite(path: Path, force: bool) -> None:
    """Raise `InputError` if `path` is a directory, or if it exists and `force` is false."""
    if path.is_dir():
        raise InputError(f"{path} is a directory, expected a file name")
    if path.exists() and not force:
        raise InputError(
            f"{path} already exists",
            hint="choose another path, or use {parameter}",
            parameter="force",
        )


def write_board(path: str | Path, square_mm: float = SQUARE_MM, force: bool = False) -> None:
    """Write the calibration board as a page that prints at its true size.

    Parameters
    ----------
    path : str or Path
        Output file, with the suffix ``.pdf`` or ``.png``.
    square_mm : float
        Width of a square, from 2 to 200 mm.
    force : bool
        Whether to replace an existing file.

    Raises
    ------
    InputError
        If an argument is invalid, or `path` exists and `force` is false.
    """
    path = Path(path)
    validate_square_size(square_mm)
    if path.suffix.lower() not in (".pdf", ".png"):
        raise InputError(f"{path}: expected the suffix .pdf or .png")
    validate_overwrite(path, force)
    # A multiple of 10, so that each marker cell is a whole number of pixels.
    square_px = 10 * round(_MAX_SQUARE_PX * min(1, square_mm / SQUARE_MM) / 10)
    pixels_per_mm, board = square_px / square_mm, render_board_image(square_px)
    padding = np.maximum(
        np.array(_PAGE_SHAPE_MM) * pixels_per_mm - board.shape,
        (_MIN_VERTICAL_PADDING_MM * pixels_per_mm, 0),
    )
    page = np.pad(board, (padding // 2).astype(int)[:, None], constant_values=255)
    caption = (
        "Print at 100% on matte paper."
        f" The {COLUMN_COUNT} squares should span {COLUMN_COUNT * square_mm:g} mm."
        f" Measure them and divide by {COLUMN_COUNT} to get the square size."
    )
    origin = (
        round(_CAPTION_LEFT_MM * pixels_per_mm),
        round(len(page) - _CAPTION_BOTTOM_MM * pixels_per_mm),
    )
    font_scale, thickness = pixels_per_mm / 10, int(pixels_per_mm / 6) + 1
    cv2.putText(page, caption, origin, cv2.FONT_HERSHEY_SIMPLEX, font_scale, 0, thickness)
    buffer = io.BytesIO()
    dpi = _MM_PER_INCH * pixels_per_mm
    Image.fromarray(page > 127).save(buffer, path.suffix[1:], dpi=(dpi, dpi))
    write_bytes_atomically(path, buffer.getvalue())
