"""The contrast that relief gives a frame: the band-passed logarithm of its brightness."""

import cv2
import numpy as np

from ridgelight_core.array_types import BoolArray, Float32Array
from ridgelight_reconstruction.binning import bin_image
from ridgelight_reconstruction.surface import Window

# Empirical. A darker sample, relative to its frame's median, is shadowed.
_SHADOW_RATIO = 0.2


def coarsen_window(
    window: Window, mask: BoolArray, roi_pixel_size_px: float, *, max_size_ratio: float = 1.3
) -> tuple[Window, BoolArray]:
    """Return `window` and its `mask` in bins about as large as ROI pixels."""
    factor = min(max(1, int(max_size_ratio * roi_pixel_size_px / window.step)), *mask.shape)
    return window._replace(step=window.step * factor), bin_mask(mask, factor)


def bin_mask(mask: BoolArray, step: int) -> BoolArray:
    """Return the bins of `step` x `step` pixels that lie entirely in `mask`."""
    return bin_image(~mask * np.float32(1), step)[0] == 0


def compute_log_frames(frames: Float32Array, mask: BoolArray) -> tuple[Float32Array, BoolArray]:
    """Return the logarithm of (N, H, W) `frames`, and where in `mask` each is not shadowed."""
    samples = frames[:, ::4, ::4][:, mask[::4, ::4]]
    medians = np.median(samples if samples.size else frames[:, 0], axis=1)
    ratios = frames / np.maximum(medians, np.float32(1e-12))[:, None, None]
    is_lit = mask & (ratios > _SHADOW_RATIO)
    # Without AVX-512, NumPy's logarithm takes three times as long.
    logarithm = cv2.log(np.maximum(ratios, _SHADOW_RATIO).reshape(len(frames), -1))
    return logarithm.reshape(frames.shape), is_lit


def filter_bandpass(images: Float32Array, mask: BoolArray, sigma_px: float) -> Float32Array:
    """Return the difference of Gaussians of `sigma_px` and twice that, for (N, H, W) `images`.

    Pixels outside `mask` have no influence, and are zero in the result.
    """
    weight = mask.astype(np.float32)
    narrow_gain, wide_gain = (
        weight / (cv2.GaussianBlur(weight, (0, 0), sigma) + np.float32(1e-6))
        for sigma in (sigma_px, 2 * sigma_px)
    )
    filtered = images * weight
    for image in filtered:
        narrow = cv2.GaussianBlur(image, (0, 0), sigma_px) * narrow_gain
        np.subtract(narrow, cv2.GaussianBlur(image, (0, 0), 2 * sigma_px) * wide_gain, out=image)
    return filtered
