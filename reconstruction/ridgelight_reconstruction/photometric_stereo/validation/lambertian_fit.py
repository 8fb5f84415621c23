"""Lambertian fits to a sample of pixels, whose residuals compare explanations of the frames."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ridgelight_core.array_types import BoolArray, Float64Array


@dataclass(frozen=True)
class LambertianFitParameters:
    """Parameters of the fits. The values are empirical."""

    # A sample below this fraction of its pixel's median is treated as shadowed.
    shadow_fraction: float = 0.3
    # Tikhonov weight that keeps a pixel with too few samples solvable.
    damping: float = 1e-6
    # Fraction of the pixels, those that fit best, that count; the others may be specular.
    inlier_fraction: float = 0.7
    min_pixel_count: int = 30
    gain_iteration_count: int = 3
    # Bound on the change of a gain in one iteration.
    max_gain_factor: float = 10.0
    free_light_iteration_count: int = 8


PARAMETERS = LambertianFitParameters()


@dataclass(frozen=True, eq=False)
class LambertianFit:
    """The least-squares fit of P pixels under N lights, without clipped and shadowed samples.

    Parameters
    ----------
    counts : (P, N) ndarray
        Linear values, divided by the irradiance of each light.
    clipped : (P, N) ndarray of bool
        True where a sample is saturated.
    lights : (N, K) or (P, N, K) ndarray
        The design matrix: for K = 3, unit vectors toward the lights.
    """

    counts: Float64Array
    clipped: BoolArray
    lights: Float64Array

    @cached_property
    def values(self) -> Float64Array:
        """`counts` with a mean of 1 per pixel."""
        return self.counts / np.maximum(abs(self.counts).mean(1, keepdims=True), 1e-30)

    @cached_property
    def valid_mask(self) -> BoolArray:
        """The (P, N) samples that are fitted."""
        threshold = PARAMETERS.shadow_fraction * np.median(self.values, axis=1, keepdims=True)
        return ~self.clipped & (self.values > threshold)

    @cached_property
    def solutions(self) -> Float64Array:
        """The (P, K) coefficients: for K = 3, the scaled normals."""
        return _solve_rows(self.values, self.valid_mask, self.lights)

    @cached_property
    def residual(self) -> float:
        """RMS residual per degree of freedom, relative to the brightness; NaN if undetermined."""
        errors = self._pixel_errors[self._inlier_mask]
        return (
            float(np.sqrt(errors.mean())) if errors.size >= PARAMETERS.min_pixel_count else np.nan
        )

    @cached_property
    def _pixel_errors(self) -> Float64Array:
        residuals = (self.lights @ self.solutions[..., None])[..., 0] - self.values
        sums = (residuals**2 * self.valid_mask).sum(1)
        degrees_of_freedom = self.valid_mask.sum(1) - self.lights.shape[-1]
        return np.where(degrees_of_freedom > 0, sums / np.maximum(degrees_of_freedom, 1), np.inf)

    @cached_property
    def _inlier_mask(self) -> BoolArray:
        errors = np.sort(self._pixel_errors[np.isfinite(self._pixel_errors)])
        max_error = errors[int(PARAMETERS.inlier_fraction * len(errors))] if errors.size else 0
        return np.asarray(self._pixel_errors <= max_error)

    def with_gains(self, gains: Float64Array) -> Self:
        """Return the fit with the power of the lights multiplied by the (N,) `gains`."""
        return replace(self, counts=self.counts / gains)

    def fit_gains(self) -> Float64Array:
        """Return the (N,) gains, with a mean of 1, that minimize the residual.

        The residual is a quadratic form in their reciprocals. Inverse iteration approaches its
        minimum from 1, so a combination that the frames leave open, as on a plane, does not change.
        """
        gains = np.ones(self.counts.shape[1])
        for iteration in range(PARAMETERS.gain_iteration_count):
            fit = self.with_gains(gains)
            values = fit.values * fit.valid_mask
            if iteration:
                values *= fit._inlier_mask[:, None]
            cholesky = np.linalg.cholesky(_compute_normal_matrices(fit.valid_mask, self.lights))
            norms = np.linalg.norm(values, axis=0) + 1e-9
            projections = np.linalg.inv(cholesky) @ self.lights.mT * (values / norms)[:, None]
            projections = projections.reshape(-1, len(gains))
            eigenvalues, vectors = np.linalg.eigh(np.eye(len(gains)) - projections.T @ projections)
            shift = abs(eigenvalues[0]) + PARAMETERS.damping
            factors = vectors @ (norms @ vectors / (1 + abs(eigenvalues) / shift) ** 2) / norms
            # A light without valid samples keeps its gain.
            factors = np.where(values.any(0), factors / (np.median(factors) + 1e-30), 1)
            gains /= factors.clip(1 / PARAMETERS.max_gain_factor, PARAMETERS.max_gain_factor)
        return gains / gains.mean()

    def fit_free_lights(self) -> Self:
        """Return the fit under whichever distant lights explain the frames best."""
        fit = replace(self, lights=np.linalg.eigh(self.values.T @ self.values)[1][:, -3:])
        for _ in range(PARAMETERS.free_light_iteration_count):
            lights = _solve_rows(self.values.T, self.valid_mask.T & fit._inlier_mask, fit.solutions)
            fit = replace(self, lights=np.linalg.qr(lights)[0])
        return fit

    def compute_contrast(self) -> float:
        """Return the `residual` of a plane: the part of the frames that carries the relief."""
        return replace(self, lights=self.values.mean(0)[:, None]).residual


def _solve_rows(values: Float64Array, weights: BoolArray, design: Float64Array) -> Float64Array:
    right_sides = design.mT @ (values * weights)[..., None]
    return np.linalg.solve(_compute_normal_matrices(weights, design), right_sides)[..., 0]


def _compute_normal_matrices(weights: BoolArray, design: Float64Array) -> Float64Array:
    size = design.shape[-1]
    if design.ndim == 2:
        products = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
        matrices = (weights @ products).reshape(-1, size, size)
    else:
        matrices = design.mT @ (design * weights[..., None])
    return matrices + PARAMETERS.damping * np.eye(size)
