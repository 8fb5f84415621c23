"""Input of the solver: a window of the frames, binned, registered and ambient-subtracted."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.camera_model import SATURATION_FRACTION
from ridgelight_acquisition.scan import Scan
from ridgelight_core.array_types import Float32Array
from ridgelight_core.errors import InputError
from ridgelight_core.parallel import run_in_parallel
from ridgelight_reconstruction.binning import bin_image
from ridgelight_reconstruction.registration.motion_estimation import Motion
from ridgelight_reconstruction.registration.warping import warp_cubic
from ridgelight_reconstruction.surface import Window


@dataclass(frozen=True)
class ObservationParameters:
    """Parameters for reading frames. The values are empirical."""

    # Bins wider than this many pixels are warped after binning: faster, with slight aliasing.
    max_step_warped_first: int = 2
    # Interpolation weight of clipped pixels from which a warped pixel counts as clipped.
    min_clipped_weight: float = 0.25
    # Samples (pixels times lights) that are held in memory at once.
    max_band_sample_count: int = 32_000_000
    # Pixels per thread below which threading does not pay.
    min_chunk_pixel_count: int = 200_000


PARAMETERS = ObservationParameters()


class Observations(NamedTuple):
    """The (N, H, W) ambient-subtracted counts and clipping flags, and the (H, W) ambient light."""

    values: Float32Array
    clipped: NDArray[np.bool_]
    ambient: Float32Array


def compute_window_shape(scan: Scan, window: Window) -> tuple[int, int]:
    """Return the (row, column) count of whole bins; raise `InputError` if outside the frames."""
    top, left, height, width, step = window
    rows, columns = scan.shape
    mask = top >= 0 and left >= 0 and top + height <= rows and left + width <= columns
    if not (mask and 1 <= step <= min(height, width)):
        raise InputError(f"{window} does not fit frames of {columns} x {rows} pixels")
    return height // step, width // step


def read_window_frames(scan: Scan, window: Window, motion: Motion | None = None) -> Float32Array:
    """Return the (N, H, W) `Observations.values` of `window`."""
    return read_observations(scan, window, motion).values


def read_observations(scan: Scan, window: Window, motion: Motion | None = None) -> Observations:
    """Read `window` from every frame, accessing only the rows that it needs.

    The frames are binned and warped to the reference frame of `motion`. The ambient frame is
    subtracted, or the black level if there is none.
    """
    shape = compute_window_shape(scan, window)
    light_count = len(scan.frames)
    black_level = np.float32(scan.rig.levels.black_level)
    clipping_level = SATURATION_FRACTION * scan.white_level
    top, left, height, width, step = window
    region = np.s_[top : top + height, left : left + width]
    dark_frame = (
        np.full(shape, black_level)
        if scan.ambient is None
        else bin_image(scan.ambient[region], step)[0]
    )
    values = np.empty((light_count, *shape), np.float32)
    clipped = np.empty((light_count, *shape), np.bool_)

    def read_frames(start: int, stop: int) -> None:
        for light_index in range(start, stop):
            if motion is None and step == 1:
                mean = scan.frames[light_index, *region]
                # An integer threshold avoids converting the frame to float for the comparison.
                np.greater_equal(
                    mean,
                    math.ceil(clipping_level) if mean.dtype.kind == "u" else clipping_level,
                    out=clipped[light_index],
                )
            elif motion is None:
                mean, clipped[light_index] = bin_image(
                    scan.frames[light_index, *region], step, clipping_level
                )
            else:
                mean, clipped[light_index] = _warp_and_bin(
                    scan, light_index, window, motion.transforms[light_index], clipping_level
                )
            np.subtract(mean, dark_frame, out=values[light_index])

    run_in_parallel(
        read_frames,
        light_count,
        min_chunk_size=1 + PARAMETERS.min_chunk_pixel_count // (height * width),
    )
    return Observations(values, clipped, np.maximum(dark_frame - black_level, 0))


def _warp_and_bin(
    scan: Scan, light_index: int, window: Window, transform: NDArray[Any], clipping_level: float
) -> tuple[Float32Array, NDArray[np.bool_]]:
    """Return the bin means and clipping flags of one frame under the (2, 3) affine `transform`."""
    top, left, height, width, step = window
    pre_warp_step = step if step > PARAMETERS.max_step_warped_first else 1
    post_warp_step = step // pre_warp_step
    warped_corners = transform @ [
        (left, left, left + width, left + width),
        (top, top + height, top, top + height),
        (1, 1, 1, 1),
    ]
    columns, rows = (
        _find_source_range(coordinates, pre_warp_step, size)
        for coordinates, size in zip(warped_corners.tolist(), scan.shape[::-1], strict=True)
    )
    # Whole rows are contiguous, and need no copy.
    source, source_left = scan.frames[light_index, rows], 0
    if pre_warp_step > 1:
        source, clipped = bin_image(source[:, columns], pre_warp_step, clipping_level)
        source_left, has_clipped = columns.start, clipped.any()
    elif has_clipped := source[:, columns].max() >= clipping_level:
        clipped = source >= clipping_level

    bin_center, matrix = (pre_warp_step - 1) / 2, transform.astype(float)
    origin = transform @ (left + bin_center, top + bin_center, 1)
    matrix[:, 2] = (origin - (source_left + bin_center, rows.start + bin_center)) / pre_warp_step
    shape = height // step * post_warp_step, width // step * post_warp_step
    # Bilinear interpolation blurs each frame differently, which turns albedo into false relief.
    mean = bin_image(warp_cubic(source, matrix, shape), post_warp_step)[0]
    if not has_clipped:
        return mean, np.zeros(mean.shape, np.bool_)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    clipped_fraction = cv2.warpAffine(
        clipped.astype(np.float32), matrix, shape[::-1], None, flags, cv2.BORDER_REPLICATE
    )
    return mean, bin_image(clipped_fraction, post_warp_step, PARAMETERS.min_clipped_weight)[1]


def _find_source_range(coordinates: list[float], step: int, size: int) -> slice:
    """Return the range of at least one bin that covers `coordinates` and a margin of two bins."""
    start = min(max(math.floor(min(coordinates)) - 2 * step, 0), size - step)
    return slice(start, min(max(math.ceil(max(coordinates)) + 2 * step, start + step), size))


class BandReader:
    """Reader of a window in horizontal bands, which bounds the memory for a scan of any size."""

    def __init__(self, scan: Scan, window: Window, motion: Motion | None) -> None:
        self.scan, self.window, self.motion = scan, window, motion
        self.shape = compute_window_shape(scan, window)
        self.light_count = len(scan.frames)
        self._band_height = max(
            1,
            PARAMETERS.max_band_sample_count // (self.light_count * self.shape[1] * window.step**2),
        )
        self._cached = (
            read_observations(scan, window, motion) if self._band_height >= self.shape[0] else None
        )

    def split_rows(self, multiple: int = 1) -> list[slice]:
        """Return row ranges that cover the window, each starting at a multiple of `multiple`."""
        height = self.shape[0]
        rows = height if self._cached else max(1, self._band_height // multiple) * multiple
        return [slice(top, min(top + rows, height)) for top in range(0, height, rows)]

    def read_rows(self, rows: slice) -> Observations:
        """Return the observations of the window's `rows`."""
        if self._cached:
            return Observations._make(array[..., rows, :] for array in self._cached)
        top, step = self.window.top, self.window.step
        band = self.window._replace(
            top=top + rows.start * step, height=(rows.stop - rows.start) * step
        )
        return read_observations(self.scan, band, self.motion)
