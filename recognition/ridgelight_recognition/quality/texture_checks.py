"""The ``relief`` check: whether an ROI has the texture that distinguishes people.

Skin has creases: aperiodic lines over most of the ROI. A plane or a dome has no texture, noise has
no lines, and ripples are periodic. All features are computed from the mean curvature at half
resolution, and are invariant to its amplitude above the quantization level.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import BoolArray, Float32Array
from ridgelight_core.limit_check import Bound, LimitCheck
from ridgelight_core.parallel import limit_blas_threads
from ridgelight_recognition.features.bandpass_gradients import MIN_SLOPE_DIFFERENCE
from ridgelight_recognition.features.order_statistics import select_quantile
from ridgelight_recognition.features.separable_filters import (
    SeparableFilter,
    apply_filter,
    create_blur_matrix,
    create_filter,
    subtract_filtered,
)
from ridgelight_recognition.features.slopes import compute_detrended_slopes
from ridgelight_recognition.quality.advice import Advice
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.traits import get_trait

RELIEF_GATE = "relief"
# A probe with a lower `Roi.signal_fraction` can match, but its failure to match is inconclusive.
# Empirical, on relief derived from photographs.
NOISY = Advice.NOISY.create_limit("noisy", Bound.LOWER, 0.75, "signal over total power")


@dataclass(frozen=True)
class TextureParameters:
    """Parameters of the check that all traits share. All values are empirical.

    Lengths are in pixels at half resolution, and frequencies in cycles per such pixel.
    """

    # Most normals are steeper than 70 degrees only if the depth has the wrong unit.
    steep_normal_z: float = 0.34
    max_steep_fraction: float = 0.5
    min_coverage: float = 0.6
    min_high_frequency_fraction: float = 0.33
    max_peak_fraction: float = 0.78
    max_direction_fraction: float = 0.88
    # Skin has less high-frequency energy than sensor noise, so a surface with as much needs
    # a higher line kurtosis.
    noise_high_frequency_fraction: float = 0.96
    noise_kurtosis_margin: float = 0.17

    detrending_degree: int = 7  # fits a dome of any profile, but no crease
    lowpass_sigma: float = 1  # at full resolution
    highpass_sigma: float = 3
    cell_size: int = 4
    # Relative to the upper quartile of the cells' mean absolute curvature.
    flat_ratio: float = 0.1
    clip_ratio: float = 8  # limits the influence of an object's edge

    taper_slope: int = 4  # the raised cosine covers 1 / 4 of the distance to the center
    high_frequency: float = 0.12
    peak_divisor: int = 100  # the peaks are the strongest 1 / 100 of the frequencies
    wedge_count: int = 36
    line_sigma: float = 6
    line_direction_count: int = 16
    line_band: tuple[float, float] = (0.02, 0.36)
    min_whitening_power: float = 1e-3  # of the strongest ring; weaker rings hold only leakage


TEXTURE_PARAMETERS = TextureParameters()

# Three adjacent rings minus their neighbors, with zero response to a constant.
_RING_CONTRAST_KERNEL = (-1, -1, 4 / 3, 4 / 3, 4 / 3, -1, -1)


@dataclass(frozen=True)
class TextureFeatures:
    """Statistics of an ROI's mean curvature.

    Attributes
    ----------
    coverage : float
        Fraction of the ROI that is valid and not flat.
    high_frequency_fraction : float
        Fraction of the energy at the scale of creases or finer.
    line_kurtosis : float
        Kurtosis of the line filter responses after radial whitening; about 3.4 for any noise.
    peak_fraction : float
        Fraction of the energy in the strongest frequencies.
    ring_fraction : float
        Fraction of the energy by which one wavelength exceeds its neighbors.
    direction_fraction : float
        Fraction of the energy in the strongest direction.
    """

    coverage: float
    high_frequency_fraction: float = 0
    line_kurtosis: float = 0
    peak_fraction: float = 0
    ring_fraction: float = 0
    direction_fraction: float = 0


def check_relief(roi: Roi, parameters: TextureParameters = TEXTURE_PARAMETERS) -> LimitCheck:
    """Check that `roi` has the texture of skin. This applies to an ROI from any source."""
    return assess_texture(roi, parameters)[0]


def assess_texture(
    roi: Roi, parameters: TextureParameters = TEXTURE_PARAMETERS
) -> tuple[LimitCheck, TextureFeatures]:
    """Return the result of `check_relief`, and the features on which it is based."""
    steep_count = np.count_nonzero(roi.normals[..., 2] < parameters.steep_normal_z)
    if steep_count > parameters.max_steep_fraction * roi.depth.size:
        return Advice.TOO_STEEP.create_failure(RELIEF_GATE), TextureFeatures(coverage=0)
    features = compute_texture_features(roi, parameters)
    limits = get_trait(roi.trait).texture_limits
    min_line_kurtosis = limits.min_line_kurtosis
    if features.high_frequency_fraction > parameters.noise_high_frequency_fraction:
        min_line_kurtosis += parameters.noise_kurtosis_margin
    if features.coverage < parameters.min_coverage:
        advice = Advice.LOW_COVERAGE
    elif features.high_frequency_fraction < parameters.min_high_frequency_fraction:
        advice = Advice.TOO_SMOOTH
    elif (
        features.peak_fraction > parameters.max_peak_fraction
        or features.direction_fraction > parameters.max_direction_fraction
        or features.ring_fraction > limits.max_ring_fraction
    ):
        advice = Advice.PERIODIC
    elif features.line_kurtosis < min_line_kurtosis:
        advice = Advice.NOISE
    else:
        return LimitCheck(RELIEF_GATE, True), features
    return advice.create_failure(RELIEF_GATE, trait=roi.trait), features


@limit_blas_threads()
def compute_texture_features(
    roi: Roi, parameters: TextureParameters = TEXTURE_PARAMETERS
) -> TextureFeatures:
    """Compute the coverage and the spectral statistics of the band-passed mean curvature."""
    slopes, valid_mask = compute_detrended_slopes(roi, parameters.detrending_degree)
    curvature, coverage, upper_quartile = _compute_curvature(
        slopes, valid_mask, _get_curvature_filters(valid_mask.shape, parameters)
    )
    if upper_quartile <= MIN_SLOPE_DIFFERENCE:
        return TextureFeatures(coverage)

    grid = _get_frequency_grid(curvature.shape, parameters)
    spectrum = np.fft.rfft2(curvature * grid.taper, grid.shape)
    power = np.abs(spectrum).ravel() ** 2
    power /= power.sum()
    ring_sums = np.bincount(grid.ring_indices, power)
    ring_means = ring_sums / grid.ring_sizes
    min_power = parameters.min_whitening_power * ring_means.max()
    ring_gains = np.maximum(ring_means, min_power).astype(np.float32) ** -0.5
    whitened = spectrum * ring_gains[grid.ring_indices].reshape(spectrum.shape)
    line_energy = np.fft.irfft2(whitened * grid.line_filters).ravel() ** 2
    first_high_ring = round(parameters.high_frequency * max(grid.shape))
    peak_count = len(power) // parameters.peak_divisor
    return TextureFeatures(
        coverage,
        high_frequency_fraction=float(ring_sums[first_high_ring:].sum()),
        line_kurtosis=float(line_energy @ line_energy)
        * line_energy.size
        / float(line_energy.sum()) ** 2,
        peak_fraction=float(np.partition(power, -peak_count)[-peak_count:].sum()),
        ring_fraction=float(np.convolve(ring_sums, _RING_CONTRAST_KERNEL).max() * 3 / 4),
        direction_fraction=float((power @ grid.wedge_masks).max()),
    )


class _CurvatureFilters(NamedTuple):
    """The filters of `_compute_curvature`, and its scalars from `TextureParameters`."""

    low_pass: SeparableFilter
    background: SeparableFilter
    cell_mean: SeparableFilter
    flat_ratio: float
    clip_ratio: float


@cache
def _get_curvature_filters(
    shape: tuple[int, int], parameters: TextureParameters
) -> _CurvatureFilters:
    low_passes = [create_blur_matrix(side - 4, parameters.lowpass_sigma)[::2] for side in shape]
    sides = [len(matrix) for matrix in low_passes]
    cell_means = (
        cv2.resize(np.eye(n), (n, n // parameters.cell_size), interpolation=cv2.INTER_AREA)
        for n in sides
    )
    return _CurvatureFilters(
        create_filter(*low_passes),
        create_filter(*(create_blur_matrix(side, parameters.highpass_sigma) for side in sides)),
        create_filter(*cell_means),
        float(parameters.flat_ratio),
        float(parameters.clip_ratio),
    )


@njit(cache=True, nogil=True, error_model="numpy")
def _compute_curvature(
    slopes: Float32Array, valid_mask: BoolArray, filters: _CurvatureFilters
) -> tuple[Float32Array, float, float]:
    """Return the band-passed divergence of `slopes` at half resolution, its coverage, and its unit.

    The unit is the upper quartile of the cells' mean magnitudes.
    """
    # The border is dropped, because its slopes are one-sided differences.
    p, q, height, width = slopes[0], slopes[1], slopes.shape[1] - 4, slopes.shape[2] - 4
    divergence = np.empty((1, height, width), np.float32)
    for y in range(height):
        for x in range(width):
            divergence[0, y, x] = (
                p[y + 2, x + 3] - p[y + 2, x + 1] + q[y + 1, x + 2] - q[y + 3, x + 2]
            )
    curvature = apply_filter(divergence, filters.low_pass)
    subtract_filtered(curvature, curvature, filters.background)
    magnitudes = np.empty_like(curvature)
    for y in range(curvature.shape[1]):
        for x in range(curvature.shape[2]):
            curvature[0, y, x] *= valid_mask[2 * y + 2, 2 * x + 2]
            magnitudes[0, y, x] = abs(curvature[0, y, x])
    cell_means = apply_filter(magnitudes, filters.cell_mean).ravel()
    unit, covered_count = select_quantile(cell_means, 0.75), 0
    for mean in cell_means:
        covered_count += mean > max(MIN_SLOPE_DIFFERENCE, filters.flat_ratio * unit)
    values, limit = curvature.ravel(), np.float32(filters.clip_ratio)
    for i in range(len(values)):
        values[i] = min(max(values[i] / unit, -limit), limit)
    return curvature[0], covered_count / len(cell_means), float(unit)


@dataclass(frozen=True, eq=False)
class _FrequencyGrid:
    """The window function, and each frequency's ring, wedges and line filter gains."""

    shape: tuple[int, int]
    taper: Float32Array
    ring_indices: NDArray[np.intp]
    ring_sizes: NDArray[np.intp]
    wedge_masks: Float32Array
    line_filters: Float32Array


@cache
def _get_frequency_grid(
    image_shape: tuple[int, int], parameters: TextureParameters
) -> _FrequencyGrid:
    row_count, column_count = (-(-side // 4) * 4 for side in image_shape)  # fast FFT sizes
    v, u = np.meshgrid(np.fft.fftfreq(row_count), np.fft.rfftfreq(column_count), indexing="ij")
    frequency = np.hypot(u, v)

    direction_count = parameters.line_direction_count
    angles = np.arange(direction_count)[:, None, None] * np.pi / direction_count
    axial_frequency = u * np.cos(angles) + v * np.sin(angles)
    in_band = (frequency >= parameters.line_band[0]) & (frequency <= parameters.line_band[1])
    line_filters = np.exp(-2 * (np.pi * parameters.line_sigma * axial_frequency) ** 2) * in_band

    wedge_count = parameters.wedge_count
    wedge_offsets = np.arctan2(v, u).reshape(-1, 1) * wedge_count / np.pi - np.arange(wedge_count)
    wedge_masks = np.abs((wedge_offsets + wedge_count / 2) % wedge_count - wedge_count / 2) <= 1

    tapers = []
    for side in image_shape:
        distances = np.minimum(np.arange(side), np.arange(side)[::-1]) + 1
        ramp = np.minimum(parameters.taper_slope * distances / distances.max(), 1)
        tapers.append(np.sin(ramp * np.pi / 2) ** 2)
    ring_indices = np.round(frequency * max(row_count, column_count)).astype(np.intp).ravel()
    return _FrequencyGrid(
        (row_count, column_count),
        np.outer(*tapers).astype(np.float32),
        ring_indices,
        np.bincount(ring_indices),
        wedge_masks.astype(np.float32),
        np.where(line_filters > 1e-6, line_filters, 0).astype(np.float32),
    )
