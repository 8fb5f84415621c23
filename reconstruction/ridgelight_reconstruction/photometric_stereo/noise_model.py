"""Sensor noise and model error, estimated from the residuals of a fit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ridgelight_core.array_types import Float32Array


@dataclass(frozen=True)
class NoiseParameters:
    """Parameters of the noise model. The values are empirical unless derived."""

    # Fraction of the variance at the median brightness that is shot noise.
    shot_variance: float = 0.9
    # Fraction that is independent of the signal.
    dark_variance: float = 0.1
    # Standard deviations beyond which a sample is an outlier.
    outlier_sigma_count: float = 5.0
    # Ratio of total to sensor noise below which an assumed Lambertian model holds.
    max_lambertian_error_ratio: float = 1.1
    # Three unknowns, plus about 0.6 by which the median of chi-square lies below its mean.
    lost_degrees_of_freedom: float = 3.6


PARAMETERS = NoiseParameters()


class NoiseModel(NamedTuple):
    """Standard deviations of a sample at the median brightness, relative to that brightness.

    Attributes
    ----------
    sensor_std : float
        The component that is independent between adjacent pixels.
    total_std : float
        Sensor noise and model error together.
    """

    sensor_std: float
    total_std: float

    @property
    def dark_std(self) -> float:
        """Standard deviation of the sensor noise at zero brightness."""
        return self.sensor_std * float(compute_relative_noise(np.zeros(1, np.float32))[0])

    def compute_tolerance(self, is_model_fitted: bool) -> float:
        """Return the largest residual of an inlier.

        A Lambertian model that was assumed and does not hold also has many small errors, so its
        samples are trimmed down to the sensor noise.
        """
        max_total_std = PARAMETERS.max_lambertian_error_ratio * self.sensor_std
        if is_model_fitted or self.total_std < max_total_std:
            return PARAMETERS.outlier_sigma_count * self.total_std
        return self.sensor_std


def compute_relative_noise(brightness: Float32Array) -> Float32Array:
    """Return the Poisson-Gaussian standard deviation, normalized to 1 at a `brightness` of 1."""
    return np.sqrt(PARAMETERS.shot_variance * np.maximum(brightness, 0) + PARAMETERS.dark_variance)


def estimate_noise_model(residual: Float32Array, brightness: Float32Array) -> NoiseModel:
    """Estimate the noise from pairs of adjacent pixels, whose model error is nearly equal.

    Parameters
    ----------
    residual : (N, P) ndarray
        Residuals under N > 3 lights. Pixel ``i`` is adjacent to pixel ``i + P / 2``.
    brightness : (P,) ndarray
        Mean intensity of each pixel, relative to the median brightness.
    """
    normalized = residual / compute_relative_noise(brightness)
    left, right = np.split(normalized, 2, axis=1)
    return NoiseModel(_estimate_std(left - right) / 2**0.5, _estimate_std(normalized))


def _estimate_std(residual: Float32Array) -> float:
    degrees_of_freedom = len(residual) - PARAMETERS.lost_degrees_of_freedom
    return float(np.sqrt(np.median((residual**2).sum(0)) / degrees_of_freedom))
