"""Estimation of the coefficients common to all pixels: specular model, distance and LED gains.

Levenberg-Marquardt on a coarse grid, with the normal and albedo of each pixel eliminated by
variable projection (Golub and Pereyra, 1973). The normals are integrated after each step, so that
near lights are evaluated at the estimated depth.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_core.array_types import Float32Array, Float64Array
from ridgelight_reconstruction.integration.depth import integrate
from ridgelight_reconstruction.photometric_stereo.light_model import LightField, LightModel
from ridgelight_reconstruction.photometric_stereo.noise_model import compute_relative_noise
from ridgelight_reconstruction.photometric_stereo.normal_elimination import (
    DepthBasis,
    project_out_normals,
)
from ridgelight_reconstruction.photometric_stereo.normal_fitting import (
    NormalFit,
    fit_lambertian,
    fit_specular,
    split_scaled_normals,
)
from ridgelight_reconstruction.photometric_stereo.reflectance import (
    LOBE_SHARPNESS,
    linearize_reflectance,
    predict_intensities,
)
from ridgelight_reconstruction.photometric_stereo.specular_variation import VARIATION_PRIOR_STD
from ridgelight_reconstruction.photometric_stereo.trimmed_least_squares import find_usable_samples
from ridgelight_reconstruction.surface import ShadingModel, SpecularModel

# Layout of the coefficient vector: lobe weights, masking offset, log of the distance over the
# working distance, and the relative power error of each LED. If the grid has a `variation_basis`,
# the coefficients of its terms follow.
_LOBE_COUNT = len(LOBE_SHARPNESS)
LOBES = slice(_LOBE_COUNT)
MASKING = _LOBE_COUNT
DISTANCE = _LOBE_COUNT + 1


@dataclass(frozen=True)
class SearchParameters:
    """Parameters of the search, in the units of the coefficients. The values are empirical."""

    # Masking parameter at an offset of zero.
    nominal_masking: float = 0.25
    # LED gains are fitted only for rigs with at most this many lights.
    max_gain_count: int = 24
    # Samples (pixels times lights) in the normal equations.
    max_sample_count: int = 20_000
    # Effective number of observations when the residuals of neighbors are fully correlated.
    independent_region_count: int = 30
    # Bounds of the coefficients.
    max_lobe_weight: int = 20
    min_masking_offset: float = -0.2
    max_masking_offset: float = 0.75
    max_log_distance: float = 0.45
    max_gain_error: float = 0.15
    max_variation: float = 0.5
    # Standard deviations of the Gaussian prior: eight lobes, masking, distance.
    prior_std: tuple[float, ...] = (0.05, 0.15, 0.3, 0.5, 1, 2, 4, 8, 0.15, 0.15)
    # The prior of the gains is this multiple of their current RMS, with a minimum.
    gain_prior_factor: float = 1.5
    min_gain_prior_std: float = 0.002
    # Step sizes that scale the damping, in the order of prior_std; then that of each gain.
    step_scale: tuple[float, ...] = (0.1, 0.2, 0.2, 0.2, 0.3, 0.5, 0.7, 1, 0.1, 0.02)
    gain_step_scale: float = 0.03
    # Attempts per iteration, each with more damping.
    max_attempt_count: int = 3
    # A step is accepted if the cost ratio is below this; reintegration perturbs the cost.
    accepted_cost_ratio: float = 1.03
    # The last attempt is reverted if the cost ratio is above this.
    reverted_cost_ratio: float = 1.3
    # Factor on the damping after a rejected step, and the minimum result.
    damping_increase: int = 8
    min_retry_damping: float = 0.5
    # Factor on the damping after each iteration.
    damping_decrease: float = 0.3
    # Convergence requires a damping and a squared Mahalanobis step length below these.
    converged_damping: float = 0.2
    converged_chi_square: int = 2
    # Bounds on the change of log depth per step, and on the depth over the distance.
    max_log_depth_step: float = 0.1
    min_relative_depth: float = 0.5
    max_relative_depth: int = 2
    # Inlier tolerance relative to the brightness at first; then this multiple of the cost.
    initial_tolerance: float = 0.3
    tolerance_factor: int = 7
    # Added to each pixel's error, relative to the brightness, to bound its logarithm.
    error_floor: float = 2e-4
    # Scale of the Cauchy weights of the pixels, as a multiple of the cost.
    cauchy_scale: int = 2
    # Finite-difference steps of the masking and of the relative depth.
    masking_step: float = 0.05
    depth_step: float = 0.005


PARAMETERS = SearchParameters()


@dataclass(frozen=True)
class CoarseGrid:
    """The P foreground pixels of a coarse grid.

    Attributes
    ----------
    values, clipped : (N, P) ndarray
        Intensities relative to the median brightness, and their clipping flags.
    rays : (2, P) ndarray
        Viewing rays.
    mask : (H, W) ndarray of bool
        Position of the pixels in the grid.
    camera : CameraModel or None
        Intrinsics of the grid.
    variation_basis : (M, P) ndarray or None
        Terms of the log specular gain; None for a uniform specular term.
    """

    values: Float32Array
    clipped: NDArray[np.bool_]
    rays: Float32Array
    mask: NDArray[np.bool_]
    camera: CameraModel | None
    variation_basis: Float32Array | None = None


class SearchState(NamedTuple):
    """The per-pixel fit under one coefficient vector.

    `relative_depth` is the (H, W) depth over the distance, integrated from `normals`.
    `pixel_errors` is the noise-normalized RMS residual of each pixel, and `cost` is their geometric
    mean.
    """

    coefficients: Float64Array
    relative_depth: Float32Array
    normals: Float32Array
    fit: NormalFit
    pixel_errors: Float32Array
    cost: float


class WarmStart(NamedTuple):
    """The fields of an earlier `SearchState` from which a search continues."""

    relative_depth: Float32Array
    scaled_normals: Float32Array
    cost: float


def count_coefficients(light_model: LightModel) -> int:
    """Return the length of the coefficient vector for these lights, without variation."""
    light_count = len(light_model.directions)
    has_gains = light_model.has_near_lights and light_count <= PARAMETERS.max_gain_count
    return DISTANCE + 1 + (light_count if has_gains else 0)


def build_shading_model(
    coefficients: Float64Array, light_count: int, variation_basis: Float32Array | None = None
) -> ShadingModel:
    """Return the shading model of `coefficients` at the pixels of (M, ...) `variation_basis`."""
    masking = np.float32(PARAMETERS.nominal_masking + coefficients[MASKING])
    specular = SpecularModel(coefficients[LOBES].astype(np.float32), masking)
    if variation_basis is not None:
        coefficients, variation = np.split(coefficients, [-len(variation_basis)])
        log_gains = np.tensordot(variation.astype(np.float32), variation_basis, 1)
        specular = specular._replace(gains=np.exp(log_gains))
    gain_errors = coefficients[DISTANCE + 1 :]
    light_gains = 1 + gain_errors if len(gain_errors) else np.ones(light_count)
    return ShadingModel(specular, light_gains.astype(np.float32))


class LevenbergMarquardt:
    """A search from `coefficients`, of which those outside `free_mask` are held at zero.

    Attributes
    ----------
    state : SearchState
        The current estimate.
    information : (K, K) ndarray
        Posterior information matrix of the coefficients at the last linearization.
    residual_correlation : float
        Correlation between the residuals of adjacent pixels; 0 for pure noise.
    """

    def __init__(
        self,
        light_model: LightModel,
        working_distance: float,
        grid: CoarseGrid,
        coefficients: Float64Array,
        free_mask: NDArray[np.bool_],
        warm_start: WarmStart | None = None,
    ) -> None:
        self.grid, self.light_model, self.working_distance = grid, light_model, working_distance
        self.free_mask = free_mask
        self._gain_indices = slice(DISTANCE + 1, count_coefficients(light_model))
        self._pixel_indices = np.flatnonzero(grid.mask)
        self.noise = compute_relative_noise(grid.values.mean(0))
        self.subsample = slice(None, None, -(-grid.values.size // PARAMETERS.max_sample_count))
        self.information = np.eye(len(coefficients))
        self.residual_correlation = 1.0
        if warm_start:
            self.state = self._fit_pixels(
                coefficients, warm_start.relative_depth, warm_start.scaled_normals, warm_start.cost
            )
            return
        self.state = planar_state = self._fit_pixels(
            coefficients, np.ones(grid.mask.shape, np.float32), None, None
        )
        if light_model.has_near_lights:
            self.state = self._fit_pixels(
                coefficients,
                planar_state.relative_depth,
                planar_state.fit.scaled_normals,
                planar_state.cost,
            )

    def run_iterations(self, max_iteration_count: int, damping: float = 1.0) -> LevenbergMarquardt:
        """Iterate from an initial `damping` until convergence or the limit, and return self."""
        gain_count = self._gain_indices.stop - self._gain_indices.start
        variation_std = VARIATION_PRIOR_STD[: len(self.free_mask) - self._gain_indices.stop]
        step_scale = np.r_[
            PARAMETERS.step_scale, np.full(gain_count, PARAMETERS.gain_step_scale), variation_std
        ]
        prior_std = np.r_[PARAMETERS.prior_std, np.zeros(gain_count), variation_std]
        bounds = _build_bounds(gain_count, len(variation_std))
        for _ in range(max_iteration_count):
            current = self.state
            data_information, gradient, depth_derivatives = self._build_normal_equations()
            # Gain errors that mimic a tilt are unobservable, but as large as the observable ones.
            gain_errors = current.coefficients[self._gain_indices]
            gain_std = (
                PARAMETERS.gain_prior_factor
                * np.linalg.norm(gain_errors)
                / np.sqrt(gain_count or 1)
            )
            prior_std[self._gain_indices] = max(gain_std, PARAMETERS.min_gain_prior_std)
            self.information = data_information + np.diag(prior_std**-2.0)
            for _ in range(PARAMETERS.max_attempt_count):
                damping_matrix = np.diag(
                    damping
                    * (1 + PARAMETERS.independent_region_count * self.residual_correlation)
                    / step_scale**2
                )
                right_hand_side = (
                    gradient + (data_information + damping_matrix) @ current.coefficients
                )
                coefficients = solve_bounded_quadratic(
                    self.information + damping_matrix, right_hand_side, self.free_mask
                )
                coefficients = coefficients.clip(*bounds)
                change = coefficients - current.coefficients
                relative_depth = current.relative_depth.copy()
                max_step = PARAMETERS.max_log_depth_step
                relative_depth[self.grid.mask] *= np.exp(
                    np.clip(change @ depth_derivatives, -max_step, max_step)
                )
                self.state = self._fit_pixels(
                    coefficients, relative_depth, current.fit.scaled_normals, current.cost
                )
                if self.state.cost < PARAMETERS.accepted_cost_ratio * current.cost:
                    break
                damping = max(PARAMETERS.damping_increase * damping, PARAMETERS.min_retry_damping)
            else:
                if self.state.cost > PARAMETERS.reverted_cost_ratio * current.cost:
                    self.state = current
            chi_square = change @ self.information @ change
            if (
                damping < PARAMETERS.converged_damping
                and chi_square < PARAMETERS.converged_chi_square
            ):
                break
            damping *= PARAMETERS.damping_decrease
        return self

    @cached_property
    def _depth_basis(self) -> DepthBasis:
        return DepthBasis(self.grid.rays, self.subsample)

    def _build_shading_model(self, coefficients: Float64Array) -> ShadingModel:
        return build_shading_model(coefficients, len(self.grid.values), self.grid.variation_basis)

    def _compute_light_field(
        self,
        coefficients: Float64Array,
        relative_depths: Float32Array,
        light_gains: Float32Array,
        subsample: slice,
    ) -> LightField:
        distance = np.float32(self.working_distance * np.exp(coefficients[DISTANCE]))
        return self.light_model.compute_field(
            self.grid.rays[:, subsample], relative_depths[subsample] * distance, light_gains
        )

    def _fit_pixels(
        self,
        coefficients: Float64Array,
        relative_depth: Float32Array,
        initial: Float32Array | None,
        cost: float | None,
    ) -> SearchState:
        grid = self.grid
        specular, light_gains, _ = self._build_shading_model(coefficients)
        light_field = self._compute_light_field(
            coefficients, relative_depth[grid.mask], light_gains, slice(None)
        )
        usable = find_usable_samples(grid.values, light_field.power, grid.clipped)
        tolerance = self.noise * np.float32(
            PARAMETERS.tolerance_factor * cost if cost else PARAMETERS.initial_tolerance
        )
        if specular.lobe_weights.any():
            fit = fit_specular(grid.values, light_field, usable, tolerance, specular, initial)
        else:
            fit = fit_lambertian(grid.values, light_field, usable, tolerance)
        pixel_errors, cost = _compute_pixel_errors(
            fit.residual, usable, self.noise, np.float32(PARAMETERS.error_floor)
        )
        normals = np.zeros((*grid.mask.shape, 3), np.float32)
        normals.reshape(-1, 3).T[:, self._pixel_indices] = split_scaled_normals(fit.scaled_normals)[
            0
        ]
        if self.light_model.has_near_lights:
            relative_depth = integrate(
                normals,
                grid.mask,
                method="masked",
                camera=grid.camera,
                distance=1.0,
                initial_depth=relative_depth,
            ).clip(PARAMETERS.min_relative_depth, PARAMETERS.max_relative_depth)
        return SearchState(coefficients, relative_depth, normals, fit, pixel_errors, cost)

    def _build_normal_equations(self) -> tuple[Float64Array, Float64Array, Float32Array]:
        """Return the (K, K) information, (K,) gradient and (K, P) log-depth derivatives."""
        state, subsample = self.state, self.subsample
        fit = NormalFit(*(np.ascontiguousarray(array[..., subsample]) for array in state.fit))
        degrees_of_freedom = np.maximum(fit.inliers.sum(0) - 3, 0)
        cauchy_scale = np.float32(PARAMETERS.cauchy_scale * state.cost)
        scaled_errors = state.pixel_errors[subsample] / cauchy_scale
        robust_weight = (degrees_of_freedom > 0) / (1 + scaled_errors**2)
        weight = fit.inliers * (robust_weight / self.noise[subsample])
        columns = self._compute_derivatives(fit.scaled_normals)
        columns *= weight
        normal_derivatives = project_out_normals(columns, fit.jacobian * weight)[:-1]
        if self.grid.variation_basis is not None:
            # The projection is per pixel, so it commutes with the multiplication by each term.
            terms = self.grid.variation_basis[:, None, subsample]
            lobe_weights = state.coefficients[LOBES].astype(np.float32)
            specular_column, specular_derivatives = (
                np.tensordot(lobe_weights, array[LOBES], 1)
                for array in (columns, normal_derivatives)
            )
            columns = np.concatenate([columns[:-1], terms * specular_column, columns[-1:]])
            normal_derivatives = np.concatenate([normal_derivatives, terms * specular_derivatives])
        # Near lights illuminate a deformed surface differently; without this term steps diverge.
        depth_derivatives = np.zeros((len(normal_derivatives), self.grid.rays.shape[1]), np.float32)
        if self.light_model.has_near_lights:
            depth_derivatives = self._depth_basis.integrate_derivatives(
                fit.scaled_normals, normal_derivatives, robust_weight
            )
            columns[:-1] += columns[DISTANCE] * depth_derivatives[:, None, subsample]
        flattened, residual = columns.reshape(len(columns), -1).astype(float), columns[-1]
        products = flattened @ flattened.T
        total = products[-1, -1] + 1e-30
        self.residual_correlation = max(
            float(np.einsum("np,np->", residual[:, 1:], residual[:, :-1])) / total, 0
        )
        variance = max(total / max(degrees_of_freedom.sum(), 1), 1e-8)
        # Correlated residuals reduce the effective sample size.
        correlated_count = self.residual_correlation * len(degrees_of_freedom)
        variance *= 1 + correlated_count / PARAMETERS.independent_region_count
        return products[:-1, :-1] / variance, products[:-1, -1] / variance, depth_derivatives

    def _compute_derivatives(self, scaled_normals: Float32Array) -> Float32Array:
        """Return the (N, P) derivatives per coefficient but the variation's, then the residuals."""
        coefficients, depths = self.state.coefficients, self.state.relative_depth[self.grid.mask]
        values = self.grid.values[:, self.subsample]
        specular, light_gains, _ = self._build_shading_model(coefficients)
        specular = specular.select_pixels(self.subsample)
        light_field = self._compute_light_field(coefficients, depths, light_gains, self.subsample)
        columns = np.zeros((self._gain_indices.stop + 1, *values.shape), np.float32)
        predicted = predict_intensities(scaled_normals, light_field, specular)
        if self.free_mask[LOBES].any():
            for index, lobe in enumerate(np.eye(_LOBE_COUNT, dtype=np.float32)):
                columns[index] = linearize_reflectance(
                    scaled_normals, *light_field[:3], lobe, specular.masking, specular.gains
                )[1]
            perturbed = specular._replace(
                masking=specular.masking + np.float32(PARAMETERS.masking_step)
            )
            columns[MASKING] = (
                predict_intensities(scaled_normals, light_field, perturbed) - predicted
            ) / PARAMETERS.masking_step
        if self.light_model.has_near_lights:
            farther_field = self._compute_light_field(
                coefficients,
                depths * np.float32(1 + PARAMETERS.depth_step),
                light_gains,
                self.subsample,
            )
            columns[DISTANCE] = (
                predict_intensities(scaled_normals, farther_field, specular) - predicted
            ) / PARAMETERS.depth_step
        for light_index, column in enumerate(columns[self._gain_indices]):
            column[light_index] = predicted[light_index]
        columns[-1] = values - predicted
        return columns


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _compute_pixel_errors(
    residual: Float32Array, usable: Float32Array, noise: Float32Array, floor: np.float32
) -> tuple[Float32Array, float]:
    """Return the `pixel_errors` and the `cost` of `SearchState`.

    Outliers are included, so that trimming cannot conceal a wrong model.
    """
    errors, log_sum, overdetermined_count = np.empty_like(noise), 0.0, 0
    for p in range(len(errors)):
        squares, degrees_of_freedom = np.float32(0), np.float32(-3)
        for i in range(len(residual)):
            squares += usable[i, p] * residual[i, p] * residual[i, p]
            degrees_of_freedom += usable[i, p]
        errors[p] = np.sqrt(squares / max(degrees_of_freedom, np.float32(1))) / noise[p] + floor
        if degrees_of_freedom > 0:
            log_sum += np.log(errors[p])
            overdetermined_count += 1
    return errors, np.exp(log_sum / max(overdetermined_count, 1))


def _build_bounds(gain_count: int, variation_count: int) -> tuple[Float64Array, Float64Array]:
    """Return the lower and upper bounds of the coefficients."""
    upper = np.r_[
        np.full(_LOBE_COUNT, PARAMETERS.max_lobe_weight),
        PARAMETERS.max_masking_offset,
        PARAMETERS.max_log_distance,
        np.full(gain_count, PARAMETERS.max_gain_error),
        np.full(variation_count, PARAMETERS.max_variation),
    ]
    return np.r_[np.zeros(_LOBE_COUNT), PARAMETERS.min_masking_offset, -upper[DISTANCE:]], upper


def solve_bounded_quadratic(
    matrix: Float64Array, right_hand_side: Float64Array, free_mask: NDArray[np.bool_]
) -> Float64Array:
    """Minimize ``x' matrix x / 2 - right_hand_side' x`` with nonnegative lobe weights.

    Entries outside `free_mask` are zero. The algorithm is Murty's principal pivoting, which unlike
    `scipy.optimize.nnls` leaves the other entries unbounded.
    """
    active = free_mask.copy()
    for _ in range(2**_LOBE_COUNT):
        x = np.zeros(len(right_hand_side))
        x[active] = np.linalg.solve(matrix[active][:, active], right_hand_side[active])
        complementary = np.where(active, x, matrix @ x - right_hand_side)
        infeasible = (complementary[LOBES] < -1e-9) & free_mask[LOBES]
        if not infeasible.any():
            break
        active[np.flatnonzero(infeasible)[-1]] ^= True
    x[:_LOBE_COUNT] = np.maximum(x[:_LOBE_COUNT], 0)
    return x
