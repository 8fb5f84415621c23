"""Measurement of one pose of the board: its corners and the brightness of its blank squares."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.frame_stack import FrameStack
from ridgelight_acquisition.scan import Scan
from ridgelight_core.errors import InputError
from ridgelight_reconstruction.calibration.charuco_board import (
    BoardDetection,
    detect_board,
    list_blank_squares,
)


@dataclass(frozen=True)
class SamplingParameters:
    """Parameters of brightness sampling. The values are empirical."""

    # Coordinates of the 2 x 2 patch centers within a blank square, clear of the black squares.
    patch_positions: tuple[float, ...] = (0.35, 0.65)
    patch_width_squares: float = 0.24
    # Fraction of the white level from which a patch counts as clipped.
    clipping_level: float = 0.98
    preview_width_px: int = 400


PARAMETERS = SamplingParameters()


@dataclass(frozen=True, eq=False)
class BoardObservation:
    """The measurements of one pose, which replace its frames.

    Attributes
    ----------
    name : str
        Name of the pose, for messages.
    shape : tuple of int
        Frame size as (row_count, column_count).
    detection : BoardDetection
        The detected corners.
    sample_points : (S, 2) ndarray
        Centers of the patches in the blank squares, as (column, row).
    brightness : (N, S) ndarray
        Ambient-subtracted counts of each patch under each light; NaN where clipped.
    preview : ndarray
        Thumbnail of the mean frame.
    """

    name: str
    shape: tuple[int, int]
    detection: BoardDetection
    sample_points: NDArray[np.float64]
    brightness: NDArray[np.float64]
    preview: NDArray[np.float32]


def observe_board_in_scan(scan: Scan, name: str) -> BoardObservation:
    """Apply `observe_board` to the frames and levels of `scan`."""
    black_level = scan.rig.levels.black_level
    dark_frame = black_level if scan.ambient is None else scan.ambient
    return observe_board(scan.frames, dark_frame, scan.white_level, name)


def observe_board(
    frames: FrameStack, dark_frame: NDArray[Any] | float, white_level: float, name: str
) -> BoardObservation:
    """Measure the board in (N, H, W) linear `frames`; raise `InputError` if it is not detected.

    `dark_frame` is the ambient frame, or the black level if there is none.
    """
    shape = frames.shape[1], frames.shape[2]
    mean = np.zeros(shape, np.float32)
    for frame in frames:
        mean += frame
    detection = detect_board(mean)
    if detection is None:
        raise InputError(f"{name}: the board was not found; show most of it, lit and in focus")
    sample_points, radius = _locate_sample_points(detection, shape)
    offsets = np.arange(-radius, radius + 1)
    rows = sample_points[:, 1, None, None] + offsets[:, None]
    columns = sample_points[:, 0, None, None] + offsets
    ambient = np.broadcast_to(dark_frame, shape)[rows, columns].mean((1, 2))
    brightness = np.empty((len(frames), len(sample_points)))
    for light_index, frame in enumerate(frames):
        patches = frame[rows, columns]
        clipped = patches.max((1, 2), initial=0) >= PARAMETERS.clipping_level * white_level
        brightness[light_index] = np.where(clipped, np.nan, patches.mean((1, 2)) - ambient)
    scale = PARAMETERS.preview_width_px / shape[1]
    preview = cv2.resize(mean, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return BoardObservation(
        name, shape, detection, sample_points.astype(float), brightness, preview
    )


def _locate_sample_points(
    detection: BoardDetection, shape: tuple[int, int]
) -> tuple[NDArray[np.intp], int]:
    """Return the patch centers in the fully detected blank squares, and the patch radius."""
    corner_pixels = {(round(x), round(y)): pixel for (x, y), pixel in zip(*detection, strict=True)}
    x, y = np.array(list(product(PARAMETERS.patch_positions, repeat=2))).T
    bilinear_weights = np.stack([(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y], axis=1)
    sample_points, widths = [], []
    for column, row in list_blank_squares():
        corners = [(column + right, row + down) for down in (0, 1) for right in (0, 1)]
        if all(corner in corner_pixels for corner in corners):
            quadrilateral = np.array([corner_pixels[corner] for corner in corners])
            sample_points.append(bilinear_weights @ quadrilateral)
            widths.append(np.linalg.norm(quadrilateral[1:3] - quadrilateral[0], axis=1).min())
    radius = int(PARAMETERS.patch_width_squares * np.median(widths) / 2) if widths else 0
    pixels = np.rint(sample_points).astype(np.intp).reshape(-1, 2)
    is_interior = ((pixels >= radius) & (pixels < np.array(shape[::-1]) - radius)).all(1)
    return pixels[is_interior], radius
