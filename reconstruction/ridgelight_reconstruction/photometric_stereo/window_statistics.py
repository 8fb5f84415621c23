"""Statistics of a window from one pass: foreground, a coarse grid and sample pixels."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_core.array_types import BoolArray, Float32Array
from ridgelight_reconstruction.binning import bin_image
from ridgelight_reconstruction.photometric_stereo.observations import BandReader


@dataclass(frozen=True)
class StatisticsParameters:
    """Parameters of the window statistics. The values are empirical."""

    # Target number of foreground pixels in the coarse grid.
    grid_pixel_count: int = 5000
    # Minimum number of grid pixels along the shorter side.
    min_grid_side: int = 8
    # Target number of adjacent pixel pairs for noise estimation.
    sample_pair_count: int = 500
    # Factor on that number without a mask, where many pairs are background.
    unmasked_oversampling: int = 8
    # The median brightness comes from the pairs only if there are more than this.
    min_sample_pair_count: int = 20
    # Quantile that defines the peak brightness.
    peak_quantile: float = 0.99
    # Without a mask, pixels below this fraction of the peak brightness are background.
    background_ratio: float = 0.07


PARAMETERS = StatisticsParameters()


@dataclass(frozen=True)
class WindowStatistics:
    """Summary of the observations of a window.

    Attributes
    ----------
    brightness, ambient : (H, W) ndarray
        Mean over the lights, and ambient light, in counts.
    foreground : (H, W) ndarray of bool
        The given mask, or else the pixels that are brighter than the background.
    median_brightness : float
        Median brightness of the foreground in counts; always positive.
    grid_step : int
        Side of the grid's bins, in pixels of the window.
    grid : tuple of (N, h, w) ndarray
        Bin means and clipping flags; empty unless requested.
    sample_indices : (P,) ndarray
        Flat indices of P / 2 foreground pixels, followed by those of their right neighbors.
    samples : tuple of (N, P) ndarray
        Values and clipping flags of those pixels.
    """

    brightness: Float32Array
    ambient: Float32Array
    foreground: BoolArray
    median_brightness: float
    grid_step: int
    grid: tuple[NDArray[Any], ...]
    sample_indices: NDArray[np.intp]
    samples: tuple[Float32Array, BoolArray]


def compute_window_statistics(
    reader: BandReader, mask: BoolArray | None, with_grid: bool
) -> WindowStatistics:
    """Compute the statistics of a window, reading each band once."""
    height, width = reader.shape
    area = height * width if mask is None else np.count_nonzero(mask)
    max_grid_step = max(1, min(height, width) // PARAMETERS.min_grid_side)
    grid_step = int(
        np.clip(np.ceil((area / PARAMETERS.grid_pixel_count) ** 0.5 - 0.1), 1, max_grid_step)
    )
    brightness, ambient = np.empty((2, height, width), np.float32)
    oversampling = PARAMETERS.unmasked_oversampling if mask is None else 1
    # An odd stride avoids sampling only a few columns of an image of even width.
    stride = max(1, area // (PARAMETERS.sample_pair_count * oversampling)) | 1
    grids, sample_indices, samples = [], [], []
    for rows in reader.split_rows(grid_step):
        values, clipped, ambient[rows] = reader.read_rows(rows)
        values.mean(0, out=brightness[rows])
        if with_grid and rows.stop - rows.start >= grid_step:
            grids.append(_bin_frames(values, clipped, grid_step))
        if mask is None:
            pixel_indices = np.arange(0, values[0].size, stride)
        else:
            pixel_indices = np.flatnonzero(mask[rows])[::stride]
        pixel_indices = pixel_indices[pixel_indices % width < width - 1]
        pairs = np.stack([pixel_indices, pixel_indices + 1])
        sample_indices.append(pairs + rows.start * width)
        samples.append(
            [array.reshape(reader.light_count, -1)[:, pairs] for array in (values, clipped)]
        )

    foreground = _segment_foreground(brightness, grid_step) if mask is None else mask
    pairs = np.concatenate(sample_indices, -1)
    selected = np.flatnonzero(foreground.ravel()[pairs].all(0))
    selected = selected[:: max(1, len(selected) // PARAMETERS.sample_pair_count)]
    values, clipped = (
        np.ascontiguousarray(
            np.concatenate(arrays, -1)[..., selected].reshape(reader.light_count, -1)
        )
        for arrays in zip(*samples, strict=True)
    )
    has_samples = len(selected) > PARAMETERS.min_sample_pair_count
    sample_brightness = values.mean(0) if has_samples else brightness[foreground]
    positive_brightness = sample_brightness[sample_brightness > 0]
    median_brightness = float(np.median(positive_brightness)) if positive_brightness.size else 1.0
    grid = tuple(np.concatenate(arrays, 1) for arrays in zip(*grids, strict=True))
    return WindowStatistics(
        brightness,
        ambient,
        foreground,
        median_brightness,
        grid_step,
        grid,
        pairs[:, selected].ravel(),
        (values, clipped),
    )


def _bin_frames(
    values: Float32Array, clipped: BoolArray, grid_step: int
) -> tuple[Float32Array, BoolArray]:
    means = np.stack([bin_image(frame, grid_step)[0] for frame in values])
    bin_clipped = np.zeros(means.shape, np.bool_)
    for light_index in np.flatnonzero(clipped.any((1, 2))):
        bin_clipped[light_index] = bin_image(clipped[light_index].view(np.uint8), grid_step, 1)[1]
    return means, bin_clipped


def _segment_foreground(brightness: Float32Array, grid_step: int) -> BoolArray:
    peak_brightness = np.quantile(bin_image(brightness, grid_step)[0], PARAMETERS.peak_quantile)
    return cv2.medianBlur(brightness, 3) > max(PARAMETERS.background_ratio * peak_brightness, 0)
