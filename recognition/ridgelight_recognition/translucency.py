"""Translucency: how much less fine relief a surface shows at a longer wavelength.

Skin scatters red light further than blue, which blurs the shading of its creases. An opaque cast
shows the same relief in every band. Gloss on a colored surface also lowers the contrast of one
band, but equally at all scales, so the ratio of fine relief is divided by that of coarse relief.
On a dark surface the highlight dominates the fine relief more, so it is given less weight there.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.rig import BANDS, Band
from ridgelight_acquisition.scan import Scan
from ridgelight_core.array_types import BoolArray, Float32Array, Float64Array
from ridgelight_core.pixels import select_pixels
from ridgelight_recognition.relief_contrast import (
    bin_mask,
    compute_log_frames,
    filter_bandpass,
)
from ridgelight_recognition.roi import Translucency
from ridgelight_reconstruction.binning import bin_image
from ridgelight_reconstruction.photometric_stereo.observations import read_observations
from ridgelight_reconstruction.registration.motion_estimation import Motion
from ridgelight_reconstruction.surface import Window


@dataclass(frozen=True)
class TranslucencyParameters:
    """Parameters of the measurement and its limit. All values are empirical."""

    # Each scale is the difference of Gaussians with this sigma and with twice this sigma.
    fine_sigma_mm: float = 0.4
    coarse_sigma_mm: float = 3.5
    min_sigma_px: float = 0.7
    # Near the border of the mask, coarse shading leaks into the fine scale.
    border_sigma_count: float = 4
    # Per light, inside that border. With 1,000, a trembling cast gives ratios down to 0.7.
    min_pixel_count: int = 1500
    # A light with less weight in an interpolated frame shares little noise with it.
    max_instrument_weight: float = 0.3
    # Gloss lowers the coarse ratio. Below the first value, a pixel's weight falls exponentially
    # with its log brightness, at a rate of the shortfall times the second, and at most the third.
    min_matte_ratio: float = 0.97
    highlight_rate_gain: float = 120
    max_highlight_rate: float = 10
    # Limits of the registration of a secondary frame.
    registration_iteration_count: int = 8
    registration_tolerance: float = 1e-3

    def compute_fine_sigma_px(self, pixel_mm: float) -> float:
        """Return the sigma of the fine scale in pixels of `pixel_mm`."""
        return max(self.fine_sigma_mm / pixel_mm, self.min_sigma_px)


TRANSLUCENCY_PARAMETERS = TranslucencyParameters()


class BandPairs(NamedTuple):
    """Registered logarithmic frames in two `bands`, for `_regress_relief`, and their source."""

    bands: tuple[Band, Band]
    stacks: Float32Array
    albedo: Float32Array
    valid: BoolArray
    is_color: bool


def pair_bands(
    scan: Scan,
    window: Window,
    mask: BoolArray,
    pixel_mm: float,
    motion: Motion | None = None,
    parameters: TranslucencyParameters = TRANSLUCENCY_PARAMETERS,
) -> BandPairs | None:
    """Pair the frames of a color camera's channels, or else of the two bands of the lights.

    Parameters
    ----------
    scan : Scan
        Frames of working lights only.
    window : Window
        Region and binning to measure.
    mask : (H, W) ndarray of bool
        Bins of `window` that show the subject.
    pixel_mm : float
        Approximate size of a bin on the subject.
    motion : Motion, optional
        Motion of the subject between the frames.
    parameters : TranslucencyParameters

    Returns
    -------
    BandPairs or None
        None if `scan` has one band only.
    """
    rig, primary = scan.rig, scan.rig.primary_indices
    if not (scan.channels or rig.secondary_indices):
        return None
    frames, valid = _read_log_frames(scan, window, mask, motion)
    albedo = frames[primary].mean(0)
    bands: tuple[Band, Band]
    if scan.channels:
        bands = "blue", "red"
        (blue, blue_valid), (red, red_valid) = (
            _read_log_frames(scan.channels[band], window, mask, motion) for band in bands
        )
        valid = (valid & blue_valid & red_valid)[primary]
        stacks = np.stack([blue, red, frames], 1)[primary]
        stacks -= stacks.mean(0)
    else:
        bands = rig.lights[primary[0]].band, rig.lights[rig.secondary_indices[0]].band
        sigma_px = parameters.compute_fine_sigma_px(pixel_mm)
        stacks, valid = _pair_frames(scan, frames, valid, sigma_px, parameters)
    return BandPairs(bands, stacks, albedo, valid, bool(scan.channels))


def measure_translucency(
    pairs: BandPairs, pixel_mm: float, parameters: TranslucencyParameters = TRANSLUCENCY_PARAMETERS
) -> Translucency:
    """Compare the bands' relief in bins of `pixel_mm`. Without enough of it, the ratio is NaN."""
    bands, stacks, albedo, valid, is_color = pairs
    fine_sigma_px = parameters.compute_fine_sigma_px(pixel_mm)
    border_px = parameters.border_sigma_count * fine_sigma_px
    pixel_count = np.mean([np.count_nonzero(_erode_mask(mask, border_px)) for mask in valid])
    coarse_ratio = _regress_relief(stacks, albedo, valid, parameters.coarse_sigma_mm / pixel_mm)
    # The weighting is tuned for two bands of lights only.
    gloss = 0 if is_color else parameters.min_matte_ratio - coarse_ratio
    highlight_rate = min(parameters.highlight_rate_gain * gloss, parameters.max_highlight_rate)
    ratio = _regress_relief(
        stacks, albedo, valid, fine_sigma_px, parameters.border_sigma_count, highlight_rate
    )
    ratio = ratio / coarse_ratio if pixel_count >= parameters.min_pixel_count else math.nan
    if BANDS.index(bands[0]) > BANDS.index(bands[1]):
        bands, ratio = (bands[1], bands[0]), 1 / ratio
    return Translucency(ratio, bands)


def _read_log_frames(
    scan: Scan, window: Window, mask: BoolArray, motion: Motion | None
) -> tuple[Float32Array, BoolArray]:
    """Return the logarithm of each frame, and where it is lit and unclipped."""
    values, clipped, _ = read_observations(scan, window, motion)
    frames, is_lit = compute_log_frames(values, mask)
    return frames, is_lit & ~clipped


def _pair_frames(
    scan: Scan,
    frames: Float32Array,
    valid: BoolArray,
    sigma_px: float,
    parameters: TranslucencyParameters,
) -> tuple[Float32Array, BoolArray]:
    """Return the (K, 3, H, W) stacks of `_regress_relief`, and their valid masks.

    The primary band is interpolated to the direction of each of the K secondary lights.
    """
    directions, primary = scan.rig.compute_light_directions(), scan.rig.primary_indices
    design = np.c_[np.ones(len(directions)), directions[:, :2]]
    stacks, masks = [], []
    for index in scan.rig.secondary_indices:
        cosines = directions[primary] @ directions[index]
        nearest = np.argsort(-cosines)[:3]
        weights = np.zeros(len(primary))
        weights[nearest] = np.linalg.lstsq(design[primary][nearest].T, design[index])[0]
        is_independent = abs(weights) <= parameters.max_instrument_weight
        if is_independent.sum() < 2:
            is_independent[:] = True
        instrument_weights = (cosines - cosines[is_independent].mean()) * is_independent
        both_weights = np.array([weights, instrument_weights], np.float32)
        interpolated, instrument = np.tensordot(both_weights, frames[primary], 1)
        mask = valid[[index, *np.take(primary, nearest)]].all(0)
        registered, is_valid = _register_frame(
            frames[index], interpolated, mask, sigma_px, parameters
        )
        stacks.append([interpolated, registered, instrument])
        masks.append(mask & is_valid)
    return np.array(stacks), np.array(masks)


def _register_frame(
    frame: Float32Array,
    target: Float32Array,
    mask: BoolArray,
    sigma_px: float,
    parameters: TranslucencyParameters,
) -> tuple[Float32Array, BoolArray]:
    """Warp `frame` and `mask` onto `target`, since misregistration would appear as translucency.

    The frame is NaN if the images do not correlate.
    """
    target_detail, detail = filter_bandpass(np.array([target, frame]), mask, sigma_px)
    criteria = (
        cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS,
        parameters.registration_iteration_count,
        parameters.registration_tolerance,
    )
    # The scan's motion gives a secondary frame no rotation, so its error can exceed a crease.
    shift = _find_integer_shift(target_detail, detail)
    try:
        _, matrix = cv2.findTransformECC(
            target_detail,
            detail,
            np.c_[np.eye(2), shift].astype(np.float32),
            cv2.MOTION_AFFINE,
            criteria,
            _erode_mask(mask, parameters.border_sigma_count * sigma_px).astype(np.uint8),
            3,
        )
    except cv2.error:
        return np.full_like(frame, np.nan), mask
    size, flags = frame.shape[::-1], cv2.WARP_INVERSE_MAP
    return (
        cv2.warpAffine(frame, matrix, size, None, flags | cv2.INTER_LANCZOS4, cv2.BORDER_REPLICATE),
        cv2.warpAffine(mask.view(np.uint8), matrix, size, None, flags | cv2.INTER_NEAREST) > 0,
    )


def _find_integer_shift(target: Float32Array, image: Float32Array) -> NDArray[np.int_]:
    """Return the (x, y) shift from `target` to `image` with the highest circular correlation."""
    shape = np.array([cv2.getOptimalDFTSize(size) for size in image.shape])
    bottom, right = (shape - image.shape).tolist()
    first, second = (
        cv2.dft(cv2.copyMakeBorder(array, 0, bottom, 0, right, cv2.BORDER_CONSTANT))
        for array in (image, target)
    )
    product = cv2.mulSpectrums(first, second, 0, conjB=True)
    peak, size = cv2.minMaxLoc(cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT))[3], shape[::-1]
    return np.asarray((peak + size // 2) % size - size // 2)


def _regress_relief(
    stacks: Float32Array,
    albedo: Float32Array,
    valid: BoolArray,
    sigma_px: float,
    border_sigma_count: float = 0,
    highlight_rate: float = 0,
) -> float:
    """Return the relief of the second band over that of the first, at one scale; NaN if none.

    Each of `stacks` holds one light's frame in both bands and an instrumental variable: an image
    of the same relief with independent noise, so that noise does not bias the ratio. The part of
    it that `albedo` explains is removed. A positive `highlight_rate` lowers the weight of the
    areas in which the first band is brighter than `albedo`.
    """
    step = min(max(1, int(sigma_px / 2)), *albedo.shape)
    covariances: Float64Array = np.zeros(2)
    for stack, mask in zip(stacks, valid, strict=True):
        binned_mask = bin_mask(mask, step)
        images = np.array([bin_image(image, step)[0] for image in (*stack, albedo)])
        contrast = filter_bandpass(images, binned_mask, sigma_px / step)
        interior = _erode_mask(binned_mask, border_sigma_count * sigma_px / step)
        first, second, instrument, pigment = select_pixels(contrast, interior)
        weights = np.ones_like(first)
        if highlight_rate > 0 and interior.any():
            excess, coverage = (
                cv2.GaussianBlur(image * binned_mask, (0, 0), 3 * sigma_px / step)[interior]
                for image in (images[0] - images[3], np.float32(1))
            )
            weights = np.exp(-highlight_rate * excess / coverage)
            weights /= weights.mean()
        weighted_pigment = weights * pigment
        slope = (weighted_pigment @ instrument) / (weighted_pigment @ pigment + 1e-20)
        instrument = weights * (instrument - slope * pigment)
        covariances += first @ instrument, second @ instrument
    return float(covariances[1] / covariances[0]) if (covariances > 0).all() else math.nan


def _erode_mask(mask: BoolArray, radius_px: float) -> BoolArray:
    kernel = np.ones((2 * round(radius_px) + 1,) * 2, np.uint8)
    return cv2.erode(mask.astype(np.uint8), kernel, borderValue=0) > 0
