"""The calibration target: a ChArUco board without the markers of every second row.

The markers identify the corners even if the board is partly out of view. The blank squares are the
diffuse white on which the lights are measured. Board coordinates are in squares, from the top left
of the pattern, with y down.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

COLUMN_COUNT, ROW_COUNT = 12, 8
SQUARE_MM = 20.0
_MARGIN_SQUARES = 0.5
_MARKER_SQUARES = 0.6
_TERMINATION_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 0.002)


@dataclass(frozen=True)
class DetectionParameters:
    """Parameters of board detection. The values are empirical."""

    min_corner_count: int = 20
    # Minimum extent of the detected corners along both axes of the board.
    min_extent_squares: int = 2
    # Larger images are downsampled for the marker search.
    max_search_side_px: int = 1600
    # This percentile of the image is mapped to this 8-bit level.
    white_percentile: int = 99
    white_gray_level: int = 240
    # Subpixel window; it must exclude the markers, which begin 0.2 squares from a corner.
    window_radius_squares: float = 0.14


PARAMETERS = DetectionParameters()


class BoardDetection(NamedTuple):
    """Corresponding (N, 2) `corners` in board coordinates and `pixels` as (column, row)."""

    corners: NDArray[np.float32]
    pixels: NDArray[np.float32]


def list_blank_squares() -> list[tuple[int, int]]:
    """Return the (column, row) of each white square that has no marker."""
    return [(column, row) for row in range(1, ROW_COUNT, 2) for column in range(0, COLUMN_COUNT, 2)]


def render_board_image(square_px: int = 120) -> NDArray[np.uint8]:
    """Render the board in black and white, with a white margin of half a square."""
    size = COLUMN_COUNT * square_px, ROW_COUNT * square_px
    image = _create_board().generateImage(size)
    for column, row in list_blank_squares():
        left, top = column * square_px, row * square_px
        image[top : top + square_px, left : left + square_px] = 255
    return np.pad(image, round(_MARGIN_SQUARES * square_px), constant_values=255)


def detect_board(image: NDArray[Any]) -> BoardDetection | None:
    """Locate the inner corners in a linear (H, W) `image`; return None if too few are visible."""
    image = image.astype(np.float32)
    downsampling = max(1.0, max(image.shape) / PARAMETERS.max_search_side_px)
    downsampled = cv2.resize(
        image, None, fx=1 / downsampling, fy=1 / downsampling, interpolation=cv2.INTER_AREA
    )
    white_level = max(
        float(np.percentile(downsampled[::4, ::4], PARAMETERS.white_percentile)), 1e-9
    )
    gray = cv2.convertScaleAbs(
        np.maximum(downsampled, 0), alpha=PARAMETERS.white_gray_level / white_level
    )
    options = cv2.aruco.CharucoParameters()
    options.minMarkers = 1
    pixels, corner_ids = cv2.aruco.CharucoDetector(_create_board(), options).detectBoard(gray)[:2]
    if corner_ids is None or len(corner_ids) < PARAMETERS.min_corner_count:
        return None
    corners = _create_board().getChessboardCorners()[corner_ids.ravel(), :2].astype(np.float32)
    pixels = (pixels.reshape(-1, 2) + 0.5) * downsampling - 0.5
    if np.ptp(corners, axis=0).min() < PARAMETERS.min_extent_squares:
        return None
    square_px = np.linalg.norm(pixels - pixels[0], axis=1).sum()
    square_px /= np.linalg.norm(corners - corners[0], axis=1).sum()
    window_radius = max(2, round(PARAMETERS.window_radius_squares * square_px))
    is_interior = (
        (pixels > window_radius + 2) & (pixels < np.array(image.shape[::-1]) - window_radius - 3)
    ).all(1)
    if is_interior.sum() < PARAMETERS.min_corner_count:
        return None
    initial_pixels = pixels[is_interior].astype(np.float32).reshape(-1, 1, 2)
    refined = cv2.cornerSubPix(
        image, initial_pixels, (window_radius, window_radius), (-1, -1), _TERMINATION_CRITERIA
    )
    return BoardDetection(corners[is_interior], refined.reshape(-1, 2))


@cache
def _create_board() -> Any:
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    return cv2.aruco.CharucoBoard((COLUMN_COUNT, ROW_COUNT), 1.0, _MARKER_SQUARES, dictionary)
