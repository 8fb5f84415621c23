"""Limitation of a photograph's palm ROI to the width of the palm.

The ROI scales with the span between the outer valleys. Splayed fingers and the perspective of a
near camera enlarge the span, so that the ROI would extend beyond the palm.
"""

from dataclasses import dataclass

import numpy as np

from ridgelight_core.array_types import Float32Array, Float64Array
from ridgelight_recognition.geometry2d import (
    compute_length,
    downsample_for_stride,
    get_perpendicular,
    sample_strip,
    scale_coordinates,
)
from ridgelight_recognition.landmarks.hand import Hand


@dataclass(frozen=True)
class PalmWidthParameters:
    """Parameters of the palm width, in spans unless stated otherwise. All values are empirical."""

    resolution_px: int = 40  # samples per span
    half_width: float = 1.4
    position_range: tuple[float, float] = (0.3, 0.7)  # from the valleys, above the thumb
    background_quantile: float = 0.1
    edge_levels: tuple[float, float] = (0.3, 0.6)  # background 0, palm 1
    chord_quantile: float = 0.25
    max_relative_side: float = 0.75  # ROI side / palm width; it is about 0.7 on a flat hand
    min_scale: float = 0.8


PALM_WIDTH_PARAMETERS = PalmWidthParameters()


def limit_to_palm_width(
    corners: Float64Array,
    gray: Float32Array,
    hand: Hand,
    parameters: PalmWidthParameters = PALM_WIDTH_PARAMETERS,
) -> Float64Array:
    """Shrink the (4, 2) `corners` towards the valleys if the ROI is too wide for the palm.

    `gray` is the (H, W) image in which `hand` was detected. Skin or clutter beside the palm
    increases the measured width, and so leaves the ROI unchanged.
    """
    left, _, right = hand.valleys
    base, stride = (left + right) / 2, compute_length(right - left) / parameters.resolution_px
    binned, factor = downsample_for_stride(gray, stride)
    proximal = -get_perpendicular(right - left)
    start_position, end_position = parameters.position_range
    half_width_px = round(parameters.half_width * parameters.resolution_px)
    chords = sample_strip(
        binned,
        scale_coordinates(base + start_position * proximal, 1 / factor),
        proximal / parameters.resolution_px / factor,
        (2 * half_width_px + 1, round((end_position - start_position) * parameters.resolution_px)),
    )
    background_level = np.quantile(chords, parameters.background_quantile)
    contrast = np.median(chords[half_width_px]) - background_level
    if not contrast > 0:
        return corners
    coverage = np.interp((chords - background_level) / contrast, parameters.edge_levels, (0, 1))
    palm_width = stride * np.quantile(coverage.sum(0), parameters.chord_quantile)
    max_side = parameters.max_relative_side * palm_width
    scale = np.clip(max_side / compute_length(corners[1] - corners[0]), parameters.min_scale, 1)
    return np.asarray(base + scale * (corners - base))
