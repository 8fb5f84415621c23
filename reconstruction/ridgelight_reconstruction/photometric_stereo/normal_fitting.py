"""Per-pixel estimation of normal and albedo under known illumination and specular model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from ridgelight_core.array_types import BoolArray, Float32Array
from ridgelight_reconstruction.photometric_stereo.light_model import LightField
from ridgelight_reconstruction.photometric_stereo.noise_model import (
    NoiseModel,
    compute_relative_noise,
    estimate_noise_model,
)
from ridgelight_reconstruction.photometric_stereo.reflectance import (
    MIN_ALBEDO,
    linearize_reflectance,
)
from ridgelight_reconstruction.photometric_stereo.trimmed_least_squares import (
    NO_PRIOR,
    compute_min_inlier_count,
    find_usable_samples,
    solve_trimmed_least_squares,
)
from ridgelight_reconstruction.surface import SpecularModel

INFINITE_TOLERANCE = np.float32(1e15)
"""A tolerance that no residual reaches."""
_UNTRIMMED_TOLERANCE = 1e9
_ONE, _TINY = np.float32(1), np.float32(1e-12)


@dataclass(frozen=True)
class NormalFitParameters:
    """Parameters of the per-pixel fit. The values are empirical."""

    # Gauss-Newton iterations.
    iteration_count: int = 2
    # Additional iterations with an albedo prior.
    albedo_prior_iteration_count: int = 2
    # Ratio between the tangential components of consecutive initial estimates.
    tangential_ratio: float = 0.76
    # Maximum number of such initial estimates.
    max_candidate_count: int = 8
    # They span a ratio of 1 + candidate_gain * (sum of lobe weights).
    candidate_gain: int = 5
    # Sum of lobe weights, relative to the brightness, up to which every start converges equally.
    max_unimodal_strength: float = 0.4
    # Index from which the specular lobes are narrow.
    first_narrow_lobe: int = 4
    # Sum of their weights, relative to the brightness, above which the global minimum is narrow.
    narrow_lobe_threshold: float = 0.3
    # Standard deviation of a normal about that of a coarser solution.
    prior_std_rad: float = 0.08
    # Length below which an interpolated coarse normal is invalid.
    min_prior_length: float = 0.9
    # Keeps the normal prior from attenuating relief by more than a few percent.
    max_normal_prior_weight: float = 0.03
    # About 3% of the information on albedo in eight Lambertian samples.
    albedo_prior_weight: float = 0.16
    # Ranks positive Lambertian residuals higher: highlights and interreflections only add light.
    positive_residual_weight: float = 1.3


PARAMETERS = NormalFitParameters()


class NormalFit(NamedTuple):
    """The result of fitting P pixels under N lights.

    Attributes
    ----------
    scaled_normals : (3, P) ndarray
        Normals times albedo, ``b``.
    inliers : (N, P) ndarray
        1 for the samples that were used, else 0.
    residual : (N, P) ndarray
        Observed minus predicted intensities.
    jacobian : (3, N, P) ndarray
        Derivatives of the intensities with respect to ``b``.
    """

    scaled_normals: Float32Array
    inliers: Float32Array
    residual: Float32Array
    jacobian: Float32Array


class NormalPrior(NamedTuple):
    """Prior from a coarser solution, which disambiguates the minima of a specular fit.

    Attributes
    ----------
    normals : (3, P) ndarray
        Unit normals of the coarser solution.
    weight : (P,) ndarray
        Cost, as a squared residual, of a deviation of one radian.
    is_only_start : bool
        Whether `normals` is the only initial estimate.
    albedo : float
        Expected albedo; 0 for no albedo prior.
    """

    normals: Float32Array
    weight: Float32Array
    is_only_start: bool = False
    albedo: float = 0.0


def fit_pixels(
    values: Float32Array,
    clipped: BoolArray,
    light_field: LightField,
    specular: SpecularModel,
    tolerance: float | None,
    coarse_normals: Float32Array | None = None,
    sensor_std: float = 0.0,
    is_only_start: bool = False,
    albedo: float = 0.0,
) -> NormalFit:
    """Fit the normal and albedo of each pixel.

    Parameters
    ----------
    values, clipped : (N, P) ndarray
        Intensities, normalized to a median brightness of 1, and their clipping flags.
    light_field : LightField
        Illumination of the pixels.
    specular : SpecularModel
        In the unit of `values`; all weights zero for a Lambertian fit.
    tolerance : float or None
        Largest inlier residual at the median brightness; None for ordinary least squares.
    coarse_normals : (3, P) ndarray, optional
        Normals of a coarser solution, zero where unknown.
    sensor_std : float
        Sensor noise, which sets the weight of `coarse_normals`.
    is_only_start, albedo : bool, float
        As in `NormalPrior`.
    """
    if tolerance is None:
        return fit_lambertian(
            values, light_field, np.ones_like(values), np.full(values.shape[1], INFINITE_TOLERANCE)
        )
    usable = find_usable_samples(values, light_field.power, clipped)
    noise = compute_relative_noise(_compute_brightness(values))
    pixel_tolerance = noise * np.float32(tolerance)
    if not specular.lobe_weights.any():
        return fit_lambertian(values, light_field, usable, pixel_tolerance)
    if coarse_normals is None:
        return fit_specular(values, light_field, usable, pixel_tolerance, specular, None)
    length = np.sqrt(np.einsum("kp,kp->p", coarse_normals, coarse_normals))
    is_valid = length > PARAMETERS.min_prior_length
    normals = np.where(
        is_valid,
        coarse_normals / np.maximum(length, PARAMETERS.min_prior_length),
        light_field.view_directions,
    )
    prior = NormalPrior(
        normals,
        is_valid * (noise * np.float32(sensor_std / PARAMETERS.prior_std_rad)) ** 2,
        is_only_start,
        albedo,
    )
    return fit_specular(values, light_field, usable, pixel_tolerance, specular, normals, prior)


def has_local_minima(specular: SpecularModel) -> bool:
    """Return whether the specular term is so strong that a pixel's fit depends on its start."""
    return bool(specular.lobe_weights.sum() > PARAMETERS.max_unimodal_strength)


def find_valid_priors(coarse_normals: Float32Array) -> BoolArray:
    """Return where (..., 3) interpolated `coarse_normals` are known."""
    squared_length = np.square(coarse_normals) @ np.ones(3, np.float32)
    return np.asarray(squared_length > PARAMETERS.min_prior_length**2)


def split_scaled_normals(scaled_normals: Float32Array) -> tuple[Float32Array, Float32Array]:
    """Return (3, P) unit normals and (P,) albedos. An unlit pixel has the normal (0, 0, 1)."""
    albedo = np.sqrt(np.einsum("kp,kp->p", scaled_normals, scaled_normals))
    normals = scaled_normals / np.maximum(albedo, np.float32(1e-12))
    if (unlit := albedo < 1e-12).any():
        normals[:, unlit] = [[0], [0], [1]]
    return normals, albedo


def estimate_median_albedo(
    values: Float32Array, clipped: BoolArray, light_field: LightField, specular: SpecularModel
) -> float:
    """Return the median albedo of the pixels in the unit of `values`; 0 if there are none."""
    if not values.size:
        return 0.0
    fit = fit_pixels(values, clipped, light_field, specular, _UNTRIMMED_TOLERANCE)
    return float(np.median(split_scaled_normals(fit.scaled_normals)[1]))


def measure_noise(
    values: Float32Array, clipped: BoolArray, light_field: LightField, specular: SpecularModel
) -> NoiseModel:
    """Fit pairs of adjacent pixels and return `estimate_noise_model` of their residuals."""
    if len(values) <= 3 or values.shape[1] < 2:
        return NoiseModel(0.0, 0.0)
    fit = fit_pixels(values, clipped, light_field, specular, _UNTRIMMED_TOLERANCE)
    return estimate_noise_model(fit.residual * fit.inliers, values.mean(0))


def fit_lambertian(
    values: Float32Array, light_field: LightField, usable: Float32Array, tolerance: Float32Array
) -> NormalFit:
    """Fit the Lambertian model to (N, P) `values` by trimmed least squares."""
    jacobian, min_inlier_count = light_field.vectors, compute_min_inlier_count(len(values))
    scaled_normals, inliers, residual = solve_trimmed_least_squares(
        jacobian,
        values,
        usable,
        tolerance,
        min_inlier_count,
        np.float32(PARAMETERS.positive_residual_weight),
        NO_PRIOR,
    )
    return NormalFit(scaled_normals, inliers, residual, jacobian)


def fit_specular(
    values: Float32Array,
    light_field: LightField,
    usable: Float32Array,
    tolerance: Float32Array,
    specular: SpecularModel,
    initial: Float32Array | None,
    prior: NormalPrior | None = None,
) -> NormalFit:
    """Fit the specular model by Gauss-Newton, selecting the inliers anew in each iteration.

    The iteration begins at the best of several estimates, `initial` among them.
    """
    scaled_normals = _select_initial_estimate(
        values, light_field, usable, tolerance, specular, initial, prior
    )
    prior_term = _build_prior_term(scaled_normals, prior) if prior else NO_PRIOR
    min_inlier_count = compute_min_inlier_count(len(values))
    has_albedo_prior = bool(prior and prior.albedo)
    iteration_count = PARAMETERS.iteration_count
    if prior and prior.is_only_start and has_local_minima(specular):
        iteration_count += 1
    if has_albedo_prior:
        iteration_count += PARAMETERS.albedo_prior_iteration_count
    for iteration in range(iteration_count):
        if prior and has_albedo_prior and iteration:
            prior_term = _build_prior_term(scaled_normals, prior)
        jacobian, specular_term = linearize_reflectance(scaled_normals, *light_field[:3], *specular)
        # The specular term is independent of |b|, so jacobian . b is the Lambertian term.
        targets = np.subtract(values, specular_term, out=specular_term)
        scaled_normals, inliers, residual = solve_trimmed_least_squares(
            jacobian, targets, usable, tolerance, min_inlier_count, _ONE, prior_term
        )
    return NormalFit(scaled_normals, inliers, residual, jacobian)


def _compute_brightness(values: Float32Array) -> Float32Array:
    return np.asarray(np.einsum("np->p", values) / np.float32(len(values)))


def _build_prior_term(scaled_normals: Float32Array, prior: NormalPrior) -> Float32Array:
    """Return the (4, P) mean and weight of the Tikhonov prior on each scaled normal."""
    squared_albedo = np.einsum("kp,kp->p", scaled_normals, scaled_normals) + _TINY
    length = np.sqrt(squared_albedo)
    term = np.empty((4, len(length)), np.float32)
    mean = np.multiply(prior.normals, length, out=term[:3])
    weight = np.minimum(
        prior.weight / squared_albedo, PARAMETERS.max_normal_prior_weight, out=term[3]
    )
    if prior.albedo:
        albedo_weight = np.float32(PARAMETERS.albedo_prior_weight)
        albedo_target = scaled_normals * (np.float32(prior.albedo) / length)
        mean[:] = (weight * mean + albedo_weight * albedo_target) / (weight + albedo_weight)
        weight += albedo_weight
    return term


def _select_initial_estimate(
    values: Float32Array,
    light_field: LightField,
    usable: Float32Array,
    tolerance: Float32Array,
    specular: SpecularModel,
    initial: Float32Array | None,
    prior: NormalPrior | None,
) -> Float32Array:
    """Return the estimate of lowest cost among `initial` and a line search over normals.

    Specular reflection gives a Lambertian fit the correct azimuth but too large a slant, often
    outside the basin of convergence. The search therefore runs from that normal toward the view
    direction. With narrow lobes, an estimate next to the global minimum can cost more than one in a
    wide local minimum, so the candidates take one Gauss-Newton step before they are compared. With
    a prior, only the first does. Under a weak specular term, `initial` needs no search.
    """
    if initial is not None and not has_local_minima(specular):
        if prior is None:
            return initial
        if prior.is_only_start:  # A coarse normal lacks the pixel's relief and albedo.
            scaled_normals = initial * _compute_brightness(values)
            return _take_gauss_newton_step(scaled_normals, values, light_field, usable, specular)
    lambertian = fit_lambertian(
        values, light_field, usable, np.full(values.shape[1], INFINITE_TOLERANCE)
    )
    axial = (
        np.einsum("kp,kp->p", lambertian.scaled_normals, light_field.view_directions)
        * light_field.view_directions
    )
    tangential = lambertian.scaled_normals - axial
    log_range = np.log(1 + PARAMETERS.candidate_gain * specular.lobe_weights.sum())
    candidate_count = 1 + round(log_range / -np.log(PARAMETERS.tangential_ratio))
    candidate_count = min(candidate_count, PARAMETERS.max_candidate_count)
    candidates = [
        axial + np.float32(PARAMETERS.tangential_ratio**index) * tangential
        for index in range(candidate_count)
    ]
    best, min_cost = lambertian.scaled_normals, np.full(values.shape[1], INFINITE_TOLERANCE)
    if initial is not None:
        candidates = [initial] if prior and prior.is_only_start else [initial, *candidates]
    narrow_weight = specular.lobe_weights[PARAMETERS.first_narrow_lobe :].sum()
    if narrow_weight > PARAMETERS.narrow_lobe_threshold and not (prior and prior.is_only_start):
        stepped = slice(1 if prior else None)
        candidates[stepped] = [
            _take_gauss_newton_step(candidate, values, light_field, usable, specular)
            for candidate in candidates[stepped]
        ]
    prior = prior or NormalPrior(light_field.view_directions, np.zeros_like(min_cost))
    for scaled_normals in candidates:
        specular_term = linearize_reflectance(scaled_normals, *light_field[:3], *specular)[1]
        _update_best_estimate(
            scaled_normals,
            lambertian.jacobian,
            values,
            specular_term,
            usable,
            tolerance,
            *prior[:2],
            best,
            min_cost,
        )
    return best


def _take_gauss_newton_step(
    scaled_normals: Float32Array,
    values: Float32Array,
    light_field: LightField,
    usable: Float32Array,
    specular: SpecularModel,
) -> Float32Array:
    """Take one Gauss-Newton step with all usable samples."""
    jacobian, specular_term = linearize_reflectance(scaled_normals, *light_field[:3], *specular)
    targets = np.subtract(values, specular_term, out=specular_term)
    tolerance = np.full(values.shape[1], INFINITE_TOLERANCE)
    return solve_trimmed_least_squares(
        jacobian, targets, usable, tolerance, len(values), _ONE, NO_PRIOR
    )[0]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _update_best_estimate(
    scaled_normals: Float32Array,
    jacobian: Float32Array,
    values: Float32Array,
    specular_term: Float32Array,
    usable: Float32Array,
    tolerance: Float32Array,
    prior_normals: Float32Array,
    weight: Float32Array,
    best: Float32Array,
    min_cost: Float32Array,
) -> None:
    """Fit the albedo of a candidate; update `best` where its Huber-type cost is lower."""
    light_count, pixel_count = values.shape
    diffuse_term = np.empty_like(values)
    length = np.zeros(pixel_count, np.float32)
    squared_norm = np.full(pixel_count, _TINY)
    cost = np.zeros(pixel_count, np.float32)
    for i in range(light_count):
        for p in range(pixel_count):
            lateral = (
                jacobian[0, i, p] * scaled_normals[0, p] + jacobian[1, i, p] * scaled_normals[1, p]
            )
            diffuse_term[i, p] = (lateral + jacobian[2, i, p] * scaled_normals[2, p]) * usable[i, p]
        for p in range(pixel_count):
            length[p] += diffuse_term[i, p] * (values[i, p] - specular_term[i, p])
            squared_norm[p] += diffuse_term[i, p] * diffuse_term[i, p]
    for p in range(pixel_count):
        length[p] = max(length[p] / squared_norm[p], MIN_ALBEDO)
    for p in range(pixel_count):
        x, y, z = scaled_normals[0, p], scaled_normals[1, p], scaled_normals[2, p]
        projection = x * prior_normals[0, p] + y * prior_normals[1, p] + z * prior_normals[2, p]
        cost[p] = weight[p] * (_ONE - projection * projection / (x * x + y * y + z * z + _TINY))
    for i in range(light_count):
        for p in range(pixel_count):
            error = (
                abs(values[i, p] - specular_term[i, p] - length[p] * diffuse_term[i, p])
                * usable[i, p]
            )
            cost[p] += error * min(error, tolerance[p])
    for axis in range(3):
        for p in range(pixel_count):
            candidate, previous = scaled_normals[axis, p] * length[p], best[axis, p]
            best[axis, p] = candidate if cost[p] < min_cost[p] else previous
    for p in range(pixel_count):
        min_cost[p] = min(min_cost[p], cost[p])
