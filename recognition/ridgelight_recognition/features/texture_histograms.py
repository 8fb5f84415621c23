"""The LH_STCC histograms of the default comparator, over the unambiguous pixels of an ROI.

Curvatures come from the band-pass gradients, so they are invariant to offset and tilt. Second
derivatives of a Gaussian, which follow from the same curvatures, replace the Gabor filters.

A *label* is ``6 * (surface_type - 1) + orientation``.
"""

import cv2
import numpy as np
from numba import njit

from ridgelight_core.array_types import BoolArray, Float32Array, Int64Array, UInt8Array
from ridgelight_recognition.features.bandpass_gradients import (
    filter_gradients,
    get_bandpass_filters,
)
from ridgelight_recognition.features.competitive_code import ORIENTATION_COUNT
from ridgelight_recognition.features.separable_filters import SeparableFilter
from ridgelight_recognition.features.surface_types import SURFACE_TYPE_COUNT

BIN_COUNT = SURFACE_TYPE_COUNT + ORIENTATION_COUNT
_NO_LABEL = 255

# The tuned values are module constants because the compiled kernels read them.
# Difference-of-Gaussians band, in half-resolution pixels.
_SIGMAS_PX = (1.3, 3.2)
# Side of a patch, in half-resolution pixels.
_PATCH_SIZE = 4
# Lower bound on the squared norm per patch. Empirical: about half of that of skin.
_MIN_PATCH_ENERGY = 48.0
# MDCR dictionaries along each axis. Each covers half of the ROI's height and width.
_BLOCKS_PER_AXIS = 3


def compute_texture_labels(slopes: Float32Array, valid_mask: BoolArray) -> UInt8Array:
    """Return (H // 2, W // 2) labels of (2, H, W) detrended `slopes`; 255 is ambiguous."""
    return _label_pixels(slopes, valid_mask, *get_bandpass_filters(valid_mask.shape, _SIGMAS_PX, 2))


def warp_labels(labels: UInt8Array, pose: Float32Array) -> UInt8Array:
    """Resample `labels` by the (2, 3) affine `pose`, which is in full-resolution pixels."""
    matrix = pose.astype(np.float64)
    # The center of label (0, 0) is at (0.5, 0.5) in the ROI.
    matrix[:, 2] = (matrix @ [0.5, 0.5, 1] - 0.5) / 2
    return cv2.warpAffine(
        labels, matrix, labels.shape[::-1], flags=cv2.INTER_NEAREST, borderValue=(_NO_LABEL,)
    )


def compute_block_histograms(labels: UInt8Array) -> Float32Array:
    """Return the (block_count, feature_count) MDCR features."""
    histograms = _compute_centered_histograms(labels)
    height, width = histograms.shape[0] // 2, histograms.shape[1] // 2
    tops, lefts = (
        np.linspace(0, side - side // 2, _BLOCKS_PER_AXIS).astype(int)
        for side in histograms.shape[:2]
    )
    return np.array(
        [histograms[y : y + height, x : x + width].ravel() for y in tops for x in lefts]
    )


@njit(cache=True, nogil=True)
def count_patch_labels(
    labels: UInt8Array, block_origins: Int64Array, patch_grid: tuple[int, int], patch_size: int
) -> UInt8Array:
    """Return the (block_count, *patch_grid, 15) counts of surface types and orientations.

    Pixels without a label or outside the image are not counted.
    """
    counts = np.zeros((len(block_origins), patch_grid[0], patch_grid[1], BIN_COUNT), np.uint8)
    height, width = labels.shape
    for block in range(len(block_origins)):
        top, left = block_origins[block, 0], block_origins[block, 1]
        for y in range(max(top, 0), min(top + patch_grid[0] * patch_size, height)):
            row = (y - top) // patch_size
            for column in range(patch_grid[1]):
                start = left + column * patch_size
                for x in range(max(start, 0), min(start + patch_size, width)):
                    label = labels[y, x]
                    if label < SURFACE_TYPE_COUNT * ORIENTATION_COUNT:
                        orientation_bin = SURFACE_TYPE_COUNT + label % ORIENTATION_COUNT
                        counts[block, row, column, label // ORIENTATION_COUNT] += 1
                        counts[block, row, column, orientation_bin] += 1
    return counts


@njit(cache=True, nogil=True)
def _compute_centered_histograms(labels: UInt8Array) -> Float32Array:
    """Return (rows, columns, 15) patch counts minus their expectation over the whole ROI."""
    row_count, column_count = labels.shape[0] // _PATCH_SIZE, labels.shape[1] // _PATCH_SIZE
    patch_count = row_count * column_count
    origin = np.zeros((1, 2), np.int64)
    grid_counts = count_patch_labels(labels, origin, (row_count, column_count), _PATCH_SIZE)
    counts = grid_counts.reshape(patch_count, BIN_COUNT)
    bin_totals, pixel_counts = np.zeros(BIN_COUNT, np.float32), np.zeros(patch_count, np.float32)
    total_pixel_count = np.float32(0)
    for patch in range(patch_count):
        for i in range(BIN_COUNT):
            bin_totals[i] += counts[patch, i]
        for i in range(SURFACE_TYPE_COUNT, BIN_COUNT):
            pixel_counts[patch] += counts[patch, i]
        total_pixel_count += pixel_counts[patch]
    centered = np.empty((patch_count, BIN_COUNT), np.float32)
    for patch in range(patch_count):
        fraction = pixel_counts[patch] / max(total_pixel_count, np.float32(1))
        for i in range(BIN_COUNT):
            centered[patch, i] = np.float32(counts[patch, i]) - fraction * bin_totals[i]
    return centered.reshape(row_count, column_count, BIN_COUNT)


@njit(cache=True, nogil=True, fastmath=True)
def correlate_labels(first: UInt8Array, second: UInt8Array) -> float:
    """Return the correlation of the centered histograms of two aligned label images."""
    probe = _compute_centered_histograms(first).ravel()
    reference = _compute_centered_histograms(second).ravel()
    dot_product, probe_energy, reference_energy = 0.0, 0.0, 0.0
    for i in range(len(probe)):
        dot_product += probe[i] * reference[i]
        probe_energy += probe[i] * probe[i]
        reference_energy += reference[i] * reference[i]
    min_energy = _MIN_PATCH_ENERGY * len(probe) / BIN_COUNT
    return dot_product / np.sqrt(max(probe_energy, min_energy) * max(reference_energy, min_energy))


@njit(cache=True, nogil=True)
def _label_pixels(
    slopes: Float32Array,
    valid_mask: BoolArray,
    low_pass: SeparableFilter,
    background: SeparableFilter,
) -> UInt8Array:
    filtered, mask, min_difference = filter_gradients(slopes, valid_mask, low_pass, background)
    (height, width), tolerance = mask.shape, np.float32(min_difference)
    labels = np.full((height, width), _NO_LABEL, np.uint8)
    p, q = filtered[0], filtered[1]
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            # Second derivatives of height, with x to the right and y up.
            fxx, fyy = p[y, x - 1] - p[y, x + 1], q[y + 1, x] - q[y - 1, x]
            fxy = (p[y + 1, x] - p[y - 1, x] + q[y, x - 1] - q[y, x + 1]) / 2
            mean, gaussian = (fxx + fyy) / 2, fxx * fyy - fxy * fxy
            type_index = 4 + 3 * (int(mean > tolerance) - int(mean < -tolerance))
            type_index += int(gaussian < -tolerance * tolerance) - int(
                gaussian > tolerance * tolerance
            )
            best_orientation, max_response = 0, -np.inf
            for orientation in range(ORIENTATION_COUNT):
                angle = 2 * np.pi * orientation / ORIENTATION_COUNT
                response = (fxx - fyy) / 2 * np.cos(angle) + fxy * np.sin(angle)
                best_orientation = orientation if response > max_response else best_orientation
                max_response = response if response > max_response else max_response
            is_valid = (mask[y, x] != 0) & (abs(fxx) + abs(fyy) + 2 * abs(fxy) > tolerance)
            label = type_index * ORIENTATION_COUNT + best_orientation
            labels[y, x] = label if is_valid else _NO_LABEL
    return labels
