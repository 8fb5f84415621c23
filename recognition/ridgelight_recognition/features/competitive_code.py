"""Competitive code (CompCode): the orientation of the strongest Gabor response at each pixel.

The filter parameters are those of the MDCR authors' CR_CompCode. Equation numbers are their MDCR
paper's.
"""

from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array, Float64Array, UInt8Array

ORIENTATION_COUNT = 6
_RADIUS_PX, _SIGMA_PX, _ASPECT_RATIO, _WAVELENGTH_PX = 17, 4.85, 1.92, 14.1


def compute_competitive_code(height: NDArray[Any]) -> UInt8Array:
    """Return the (H, W) index, 0 to 5, of the filter with the minimum response (equation 7)."""
    row_count, column_count = height.shape
    spectra = _get_gabor_spectra(row_count, column_count)
    padded = np.zeros(spectra[0].shape, np.float32)
    padded[:row_count, :column_count] = height
    spectrum = cv2.dft(padded)
    interior = np.s_[_RADIUS_PX : _RADIUS_PX + row_count, _RADIUS_PX : _RADIUS_PX + column_count]
    min_response = np.full(height.shape, np.inf, np.float32)
    code = np.zeros(height.shape, np.uint8)
    for orientation, filter_spectrum in enumerate(spectra):
        product = cv2.mulSpectrums(spectrum, filter_spectrum, 0)
        response = cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT)[interior]
        np.maximum(code, (response < min_response) * np.uint8(orientation), out=code)
        np.minimum(min_response, response, out=min_response)
    return code


def create_gabor_filters() -> Float64Array:
    """Return the (6, 35, 35) real, zero-mean Gabor filters on a disk (equation 6)."""
    y, x = np.mgrid[-_RADIUS_PX : _RADIUS_PX + 1, -_RADIUS_PX : _RADIUS_PX + 1]
    angles = np.arange(ORIENTATION_COUNT)[:, None, None] * np.pi / ORIENTATION_COUNT
    rotated_x = x * np.cos(angles) + y * np.sin(angles)
    rotated_y = (y * np.cos(angles) - x * np.sin(angles)) / _ASPECT_RATIO
    filters = np.exp(-(rotated_x**2 + rotated_y**2) / (2 * _SIGMA_PX**2))
    filters *= np.cos(2 * np.pi * rotated_x / _WAVELENGTH_PX)
    disk = x * x + y * y <= _RADIUS_PX**2
    return (filters - filters[:, disk].mean(axis=1)[:, None, None]) * disk


@cache
def _get_gabor_spectra(row_count: int, column_count: int) -> list[Float32Array]:
    # The circular convolution wraps around only into the margin that is cropped.
    height, width = (
        cv2.getOptimalDFTSize(max(side, _RADIUS_PX + 1) + _RADIUS_PX)
        for side in (row_count, column_count)
    )
    filters = create_gabor_filters().astype(np.float32)
    padding = (0, 0), (0, height - filters.shape[1]), (0, width - filters.shape[2])
    return [cv2.dft(kernel) for kernel in np.pad(filters, padding)]
