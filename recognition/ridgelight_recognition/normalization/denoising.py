"""Wiener filtering of an ROI's normals, with the noise spectrum estimated from their curl.

The slopes of a surface have divergence and no curl. Sensor noise, and albedo that misregistration
converts to slopes, have about as much of both. So at each frequency the curl's power estimates the
noise in the divergence. Without the filter, the comparator's whitening amplifies that noise.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import fft

from ridgelight_core.array_types import Float32Array
from ridgelight_recognition.features.bandpass_gradients import blur_gaussian
from ridgelight_recognition.features.slopes import compute_detrended_slopes
from ridgelight_recognition.roi import Roi


@dataclass(frozen=True)
class DenoisingParameters:
    """Parameters of the filter, empirical on relief derived from photographs."""

    spectral_sigma: float = 5  # DCT coefficients
    # Above 1, because the comparator's whitening undoes part of the attenuation.
    gain_exponent: int = 2
    max_crease_frequency: float = 0.125  # cycles per ROI pixel
    # A cleaner ROI matches as well without the filter, so it stays as measured.
    max_filtered_signal_fraction: float = 0.9


DENOISING_PARAMETERS = DenoisingParameters()


def denoise_roi(roi: Roi, parameters: DenoisingParameters = DENOISING_PARAMETERS) -> Roi:
    """Return `roi` with its ``signal_fraction``, and with filtered normals if that is low.

    Both components of the normals must have been measured independently, as by photometric stereo.
    """
    slopes, valid_mask = compute_detrended_slopes(roi)
    signal_fractions = _estimate_signal_fractions(slopes, parameters)
    rows, columns = (np.arange(size) / (2 * size) for size in valid_mask.shape)
    in_band = rows[:, None] ** 2 + columns**2 < parameters.max_crease_frequency**2
    signal_fraction = float(signal_fractions[in_band].mean())
    if signal_fraction > parameters.max_filtered_signal_fraction:
        return replace(roi, signal_fraction=signal_fraction)

    noise_gains = 1 - signal_fractions**parameters.gain_exponent
    noise = fft.idctn(fft.dctn(slopes, axes=(1, 2)) * noise_gains, axes=(1, 2))
    normals = roi.normals.copy()
    normals[..., :2] -= cv2.merge(list(noise * (normals[..., 2] * valid_mask)))
    filtered = Roi.from_normals(normals, roi.trait, roi.pixel_mm)
    return replace(
        roi, depth=filtered.depth, normals=filtered.normals, signal_fraction=signal_fraction
    )


def _estimate_signal_fractions(
    slopes: Float32Array, parameters: DenoisingParameters
) -> Float32Array:
    """Return the fraction of the divergence's power that is relief, per DCT coefficient."""
    # Rows run down and q points up.
    (dp_dy, dp_dx), (dq_dy, dq_dx) = (np.gradient(slope) for slope in slopes)
    divergence_power, curl_power = (
        blur_gaussian(np.square(fft.dctn(field)), parameters.spectral_sigma)
        for field in (dp_dx - dq_dy, dp_dy + dq_dx)
    )
    signal_power = np.maximum(divergence_power - curl_power, 0)
    return np.asarray(signal_power / (divergence_power + np.finfo(np.float32).tiny))
