"""The stricter ``relief`` check for an ROI that is to be enrolled.

A grille, a woven glove or a flattened area has the same texture for every subject. Keeping such
references out of the gallery prevents false matches with probes that share the texture.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array
from ridgelight_core.limit_check import (
    LimitCheck,
)
from ridgelight_recognition.features.bandpass_gradients import (
    MIN_SLOPE_DIFFERENCE,
    BandpassGradients,
    compute_bandpass_gradients,
)
from ridgelight_recognition.features.slopes import compute_detrended_slopes, compute_slope_range
from ridgelight_recognition.quality.advice import Advice
from ridgelight_recognition.quality.texture_checks import RELIEF_GATE, assess_texture
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.traits import get_trait


@dataclass(frozen=True)
class EnrollmentQualityParameters:
    """Parameters of the check that all traits share. All values are empirical."""

    min_signal_fraction: float = 0.5  # below this, most mated pairs do not match
    min_coverage: float = 0.85  # of the ROI
    max_flattened_fraction: float = 0.06  # of the ROI
    flat_ratio: float = 0.05  # of the upper quartile of the local slope range
    # A spectral peak is the power beyond a multiple of the local median.
    peak_factor: float = 3
    median_filter_size: int = 5  # frequency bins


ENROLLMENT_QUALITY_PARAMETERS = EnrollmentQualityParameters()


def check_enrollment_quality(
    roi: Roi, parameters: EnrollmentQualityParameters = ENROLLMENT_QUALITY_PARAMETERS
) -> LimitCheck:
    """Check that `roi` passes `check_relief`, and shows only skin over nearly its whole area."""
    relief_check, features = assess_texture(roi)
    if not relief_check.passed:
        return relief_check
    limits = get_trait(roi.trait).texture_limits
    gradients = compute_bandpass_gradients(*compute_detrended_slopes(roi), limits.sigmas_px)
    code_spectra = _compute_spectra(_compute_signed_codes(gradients))
    if roi.signal_fraction is not None and roi.signal_fraction < parameters.min_signal_fraction:
        advice = Advice.NOISY
    elif (
        features.coverage < parameters.min_coverage
        or _measure_flattened_fraction(roi, parameters) > parameters.max_flattened_fraction
    ):
        advice = Advice.PARTLY_FLAT
    elif _measure_periodic_fraction(code_spectra, parameters) > limits.max_periodic_fraction:
        advice = Advice.PARTLY_PERIODIC
    elif _measure_symmetry(_compute_spectra(gradients.slopes), code_spectra) > limits.max_symmetry:
        advice = Advice.SYMMETRIC
    else:
        return relief_check
    return advice.create_failure(RELIEF_GATE, trait=roi.trait)


def _measure_flattened_fraction(roi: Roi, parameters: EnrollmentQualityParameters) -> float:
    """Return the fraction of the ROI that is valid, but flat or on the edge of an object."""
    slopes, skin_mask = compute_detrended_slopes(roi, 0)
    slope_range = compute_slope_range(slopes)
    threshold = max(
        MIN_SLOPE_DIFFERENCE, parameters.flat_ratio * float(np.quantile(slope_range, 0.75))
    )
    valid_mask = True if roi.valid is None else roi.valid
    return float(np.mean(valid_mask & ((slope_range < threshold) | ~skin_mask)))


def _measure_symmetry(slope_spectra: NDArray[Any], code_spectra: NDArray[Any]) -> float:
    """Return the peak correlation of the ROI with its own rotation by 180 degrees."""
    slope_correlation, code_correlation = (
        np.fft.ifft2((spectra**2).sum(axis=0)).real / np.mean(_compute_power(spectra))
        for spectra in (slope_spectra, code_spectra)
    )
    # Slopes detect a strong shape, and codes a faint one. Codes have half the chance correlation.
    return float(max(-slope_correlation.min(), 2 * code_correlation.max()))


def _measure_periodic_fraction(
    code_spectra: NDArray[Any], parameters: EnrollmentQualityParameters
) -> float:
    """Return the fraction of the codes' energy in spectral peaks, which biases non-mated scores."""
    power, radius = _compute_power(code_spectra), parameters.median_filter_size // 2
    local_median = cv2.medianBlur(np.pad(power, radius, "wrap"), parameters.median_filter_size)
    local_median = local_median[radius:-radius, radius:-radius]
    return float(np.maximum(power - parameters.peak_factor * local_median, 0).sum() / power.sum())


def _compute_signed_codes(gradients: BandpassGradients) -> Float32Array:
    """Return (4, H, W) SND codes: 1 for convex, -1 for concave and 0 for ambiguous."""
    bits = np.unpackbits(gradients.compute_codes()[None], axis=0).astype(np.float32)
    return bits[4:] * (2 * bits[:4] - 1)


def _compute_spectra(channels: Float32Array) -> NDArray[Any]:
    return np.fft.fft2(channels - channels.mean(axis=(1, 2), keepdims=True))


def _compute_power(spectra: NDArray[Any]) -> Float32Array:
    return (spectra.real**2 + spectra.imag**2).sum(axis=0, dtype=np.float32) + np.float32(1e-20)
