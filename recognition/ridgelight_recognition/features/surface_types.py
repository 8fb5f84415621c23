"""Curvatures and surface types (ST) of a range image, as in the MDCR paper (Zhang et al.).

As in the authors' code, the image is zero-padded, so results near the border depend on its offset.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_core.array_types import Float64Array, UInt8Array

SURFACE_TYPE_COUNT = 9
# A curvature counts as zero within these bounds, in units of twice its standard deviation.
_MEAN_CURVATURE_TOLERANCE, _GAUSSIAN_CURVATURE_TOLERANCE = 0.030, 0.015

_BINOMIAL_KERNEL = np.array([1, 6, 15, 20, 15, 6, 1]) / 64
# Least-squares derivative estimators from discrete orthogonal polynomials.
_MEAN_KERNEL = np.ones(7) / 7
_FIRST_DERIVATIVE_KERNEL = np.arange(-3, 4) / 28
_SECOND_DERIVATIVE_KERNEL = np.array([5, 0, -3, -4, -3, 0, 5]) / 84
# Combined radius of the smoothing and derivative kernels.
_FILTER_RADIUS = 6


def compute_curvatures(height: NDArray[Any]) -> tuple[Float64Array, Float64Array]:
    """Return the (H, W) mean and Gaussian curvatures of `height` (equations 4 and 5)."""
    smoothed = _convolve(np.asarray(height, np.float64), _BINOMIAL_KERNEL, _BINOMIAL_KERNEL)
    fx = _convolve(smoothed, _FIRST_DERIVATIVE_KERNEL, _MEAN_KERNEL)
    fy = _convolve(smoothed, _MEAN_KERNEL, _FIRST_DERIVATIVE_KERNEL)
    fxx = _convolve(smoothed, _SECOND_DERIVATIVE_KERNEL, _MEAN_KERNEL)
    fyy = _convolve(smoothed, _MEAN_KERNEL, _SECOND_DERIVATIVE_KERNEL)
    fxy = _convolve(smoothed, _FIRST_DERIVATIVE_KERNEL, _FIRST_DERIVATIVE_KERNEL)
    metric = 1 + fx * fx + fy * fy
    numerator = (1 + fx * fx) * fyy + (1 + fy * fy) * fxx - 2 * fx * fy * fxy
    return numerator / (2 * metric * np.sqrt(metric)), (fxx * fyy - fxy * fxy) / (metric * metric)


def compute_reflected_curvatures(height: NDArray[Any]) -> tuple[Float64Array, Float64Array]:
    """Return the curvatures with odd reflection at the border, which adds no step edge."""
    mean, gaussian = compute_curvatures(
        np.pad(height, _FILTER_RADIUS, "reflect", reflect_type="odd")
    )
    interior = np.s_[_FILTER_RADIUS:-_FILTER_RADIUS, _FILTER_RADIUS:-_FILTER_RADIUS]
    return mean[interior], gaussian[interior]


def surface_types(height: NDArray[Any]) -> UInt8Array:
    """Classify each pixel by the signs of its mean and Gaussian curvature.

    Parameters
    ----------
    height : (H, W) ndarray
        Range image in pixel units; larger is nearer. It is zero-padded.

    Returns
    -------
    (H, W) ndarray of uint8
        Surface types from 1 (peak) to 9 (saddle valley), as in table 1 of the MDCR paper.
    """
    mean, gaussian = compute_curvatures(height)
    mean_sign = _compute_sign(mean, _MEAN_CURVATURE_TOLERANCE)
    gaussian_sign = _compute_sign(gaussian, _GAUSSIAN_CURVATURE_TOLERANCE)
    return (5 + 3 * mean_sign - gaussian_sign).astype(np.uint8)


def _convolve(image: Float64Array, x_kernel: NDArray[Any], y_kernel: NDArray[Any]) -> Float64Array:
    return cv2.sepFilter2D(
        image, -1, x_kernel[::-1], y_kernel[::-1], borderType=cv2.BORDER_CONSTANT
    )


def _compute_sign(curvature: Float64Array, tolerance: float) -> NDArray[np.int8]:
    threshold = tolerance * 2 * curvature.std(ddof=1)
    return (curvature > threshold).astype(np.int8) - (curvature < -threshold)
