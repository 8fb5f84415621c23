"""Selection of the shading model: specular term, distance, LED gains and indirect light.

A coefficient that is not statistically significant keeps its nominal value.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_core.array_types import Float32Array, Float64Array
from ridgelight_core.pixels import select_pixels
from ridgelight_reconstruction.integration.inpainting import fill_nearest
from ridgelight_reconstruction.photometric_stereo.indirect_light import estimate_indirect_fraction
from ridgelight_reconstruction.photometric_stereo.light_model import LightModel
from ridgelight_reconstruction.photometric_stereo.specular_variation import compute_variation_basis
from ridgelight_reconstruction.photometric_stereo.variable_projection import (
    DISTANCE,
    LOBES,
    CoarseGrid,
    LevenbergMarquardt,
    WarmStart,
    build_shading_model,
    count_coefficients,
    solve_bounded_quadratic,
)
from ridgelight_reconstruction.rays import compute_view_rays
from ridgelight_reconstruction.surface import ShadingModel

Effort = Literal["none", "quick", "full"]
"""Extent of the search for the shading model: no fit, one start, or multiple starts."""


@dataclass(frozen=True)
class SelectionParameters:
    """Parameters of model selection. The values are empirical."""

    # Minimum number of grid pixels for a fit.
    min_pixel_count: int = 64
    # A larger grid is subsampled by 2 for the search.
    max_search_pixel_count: int = 2000
    # Initial lobe weights of a specular start.
    specular_start: tuple[float, ...] = (0, 0, 0.1, 0.2, 0.2, 0.2, 0.1, 0.1)
    # The search ends once two starts reach the same distance and this relative cost difference.
    cost_agreement: float = 0.015
    # A later candidate replaces the best one if the ratio of their costs is below this.
    max_cost_ratio: float = 0.96
    # The same under distant lights, where the subject may consist of several materials.
    max_distant_cost_ratio: float = 0.4
    # A varying specular term is tried if adjacent residuals correlate by more than this,
    min_residual_correlation: float = 0.04
    # and replaces the uniform one if it leaves less than this fraction of the correlated variance.
    max_correlated_variance_ratio: float = 0.5
    # The distance counts as measured if its relative standard error is below this.
    max_distance_standard_error: float = 0.04
    # Wald statistics from which the specular term and the distance offset are significant.
    min_specular_chi_square: int = 16
    min_distance_chi_square: int = 6
    # Log relative distance of each start, and whether it is specular; both have local minima.
    starts: tuple[tuple[float, bool], ...] = (
        (0, False),
        (0.14, True),
        (-0.16, False),
        (0, True),
        (-0.16, True),
    )
    # Iteration limit and initial damping of each search.
    quick_schedule: tuple[int, float] = (5, 1.0)
    lambertian_schedule: tuple[int, float] = (8, 0.1)
    multistart_schedule: tuple[int, float] = (14, 1.0)
    full_grid_schedule: tuple[int, float] = (5, 0.05)
    constrained_schedule: tuple[int, float] = (3, 0.1)
    distant_trial_schedule: tuple[int, float] = (3, 1.0)
    distant_schedule: tuple[int, float] = (8, 0.05)


PARAMETERS = SelectionParameters()


@dataclass(frozen=True)
class ShadingEstimate:
    """A shading model and the coarse geometry that was estimated with it.

    Attributes
    ----------
    shading : ShadingModel
        With lobe weights relative to the median brightness.
    depth : (H, W) ndarray
        Depth in mm; only near lights use it.
    normals : (H, W, 3) ndarray or None
        Unit normals, zero where unknown.
    distance_measured : bool
        Whether the frames determine the distance.
    """

    shading: ShadingModel
    depth: Float32Array
    normals: Float32Array | None
    distance_measured: bool


def fit_shading_model(
    values: Float32Array,
    clipped: NDArray[np.bool_],
    mask: NDArray[np.bool_],
    camera: CameraModel | None,
    light_model: LightModel,
    working_distance: float,
    effort: Effort,
) -> ShadingEstimate:
    """Fit the shading model by multistart search, and test its terms with Wald tests.

    Parameters
    ----------
    values, clipped : (N, H, W) ndarray
        Coarse intensities relative to the median brightness, and their clipping flags.
    mask : (H, W) ndarray of bool
        Foreground.
    camera : CameraModel or None
        Intrinsics of the coarse grid.
    light_model : LightModel
        The rig's lights.
    working_distance : float
        Nominal distance in mm.
    effort : {"none", "quick", "full"}
        With "none", only the geometry is estimated.
    """
    is_quick = effort == "quick"
    # Three lights leave no residual.
    is_fittable = effort != "none" and len(values) > 3 and mask.sum() >= PARAMETERS.min_pixel_count
    light_count, zeros = len(values), np.zeros(count_coefficients(light_model))
    if not mask.any() or not (light_model.has_near_lights or is_fittable):
        planar_depth = np.full(mask.shape, working_distance, np.float32)
        return ShadingEstimate(build_shading_model(zeros, light_count), planar_depth, None, False)
    grid = _subsample_grid(values, clipped, mask, camera, 1)
    stride = 2 if mask.sum() > PARAMETERS.max_search_pixel_count else 1
    sparse_grid = _subsample_grid(values, clipped, mask, camera, stride) if stride > 1 else grid
    create_search = partial(LevenbergMarquardt, light_model, working_distance)

    def refit_without(search: LevenbergMarquardt, indices: int | slice) -> LevenbergMarquardt:
        constrained = create_search(
            search.grid,
            *_constrain_to_zero(search, indices),
            _build_warm_start(search, search.grid),
        )
        if not is_quick:
            constrained.run_iterations(*PARAMETERS.constrained_schedule)
        return constrained

    is_distance_measured, variation_basis = False, None
    if not is_fittable:
        best = create_search(grid, zeros, zeros != 0)
    else:
        best = _select_model(partial(create_search, sparse_grid), light_model, is_quick)
        if not is_quick and _has_specular_residual(best):
            basis = compute_variation_basis(mask)
            varying = _fit_variation(best, basis[:, ::stride, ::stride])
            if _is_variation_supported(varying, best):
                best, variation_basis = varying, basis
                grid = replace(grid, variation_basis=basis[:, mask])
        if light_model.has_near_lights and not is_quick and stride > 1:
            best = create_search(
                grid, best.state.coefficients, best.free_mask, _build_warm_start(best, grid)
            ).run_iterations(*PARAMETERS.full_grid_schedule)
        if (
            best.free_mask[LOBES].any()
            and _compute_wald_statistic(best, LOBES) < PARAMETERS.min_specular_chi_square
        ):
            best = refit_without(best, LOBES)
        if light_model.has_near_lights:
            is_distance_measured = (
                _compute_distance_standard_error(best) < PARAMETERS.max_distance_standard_error
            )
            if (
                not is_distance_measured
                or _compute_wald_statistic(best, DISTANCE) < PARAMETERS.min_distance_chi_square
            ):
                best = refit_without(best, DISTANCE)
    coefficients, relative_depth, normals = best.state[:3]
    if best.grid.mask is not grid.mask:
        relative_depth = _upsample_image(relative_depth, mask)
        normals = _upsample_image(normals, mask)
    depth = relative_depth * np.float32(working_distance * np.exp(coefficients[DISTANCE]))
    shading = build_shading_model(coefficients, light_count, variation_basis)
    # Under distant lights the specular term is mostly left unmodeled. It steepens the normals, so
    # removing the opposite bias of indirect light would increase the error.
    if is_fittable and not is_quick and light_model.has_near_lights:
        light_field = light_model.compute_field(grid.rays, depth[mask], shading.light_gains)
        shading = shading._replace(
            indirect_fraction=estimate_indirect_fraction(grid.values, grid.clipped, light_field)
        )
    return ShadingEstimate(shading, depth, normals, is_distance_measured)


def _select_model(
    create_search: Callable[..., LevenbergMarquardt], light_model: LightModel, is_quick: bool
) -> LevenbergMarquardt:
    """Return the search of the simplest model that no other improves on significantly."""
    all_free = np.ones(count_coefficients(light_model), bool)
    all_free[DISTANCE] = light_model.has_near_lights
    lambertian_free = all_free.copy()
    lambertian_free[:DISTANCE] = False
    initial = np.zeros(len(lambertian_free))
    if not light_model.has_near_lights:
        lambertian = create_search(initial, lambertian_free)
        specular_search = create_search(initial, all_free).run_iterations(
            *PARAMETERS.distant_trial_schedule
        )
        if specular_search.state.cost < PARAMETERS.max_cost_ratio * lambertian.state.cost:
            specular_search.run_iterations(*PARAMETERS.distant_schedule)
        max_cost = PARAMETERS.max_distant_cost_ratio * lambertian.state.cost
        return specular_search if specular_search.state.cost < max_cost else lambertian
    if is_quick:
        return create_search(initial, all_free).run_iterations(*PARAMETERS.quick_schedule)
    # The Lambertian model goes first: a uniform plane also fits a specular one at another distance.
    best = create_search(initial, lambertian_free).run_iterations(*PARAMETERS.lambertian_schedule)
    minima = [(np.inf, 0.0)]
    for distance, is_specular in PARAMETERS.starts:
        initial = np.zeros(len(lambertian_free))
        initial[DISTANCE] = distance
        initial[LOBES] = PARAMETERS.specular_start if is_specular else 0
        candidate = create_search(initial, all_free).run_iterations(*PARAMETERS.multistart_schedule)
        if candidate.state.cost < PARAMETERS.max_cost_ratio * best.state.cost:
            best = candidate
        (cost, log_distance) = min(minima)
        minimum = (candidate.state.cost, candidate.state.coefficients[DISTANCE])
        if (
            abs(minimum[0] / cost - 1) < PARAMETERS.cost_agreement
            and abs(minimum[1] - log_distance) < PARAMETERS.max_distance_standard_error
        ):
            break
        minima.append(minimum)
    return best


def _has_specular_residual(search: LevenbergMarquardt) -> bool:
    """Return whether the model has a specular term and leaves more than noise."""
    return bool(
        search.state.coefficients[LOBES].any()
        and search.residual_correlation > PARAMETERS.min_residual_correlation
    )


def _is_variation_supported(varying: LevenbergMarquardt, uniform: LevenbergMarquardt) -> bool:
    """Return whether variation explains the residual, as opposed to absorbing other errors."""
    cost_ratio = varying.state.cost / uniform.state.cost
    variance_ratio = cost_ratio**2 * varying.residual_correlation / uniform.residual_correlation
    return cost_ratio < 1 and variance_ratio < PARAMETERS.max_correlated_variance_ratio


def _fit_variation(uniform: LevenbergMarquardt, basis: Float32Array) -> LevenbergMarquardt:
    """Return the best search with a specular gain in the (M, H, W) `basis`.

    One search continues from `uniform`. The other starts at the working distance, because a uniform
    model absorbs variation as a greater distance and strength, which can be a local minimum.
    """
    grid = replace(uniform.grid, variation_basis=basis[:, uniform.grid.mask])
    create_search = partial(LevenbergMarquardt, uniform.light_model, uniform.working_distance, grid)
    free_mask = np.pad(uniform.free_mask, (0, len(basis)), constant_values=True)
    continued = np.pad(uniform.state.coefficients, (0, len(basis)))
    initial = np.zeros(len(free_mask))
    initial[LOBES] = PARAMETERS.specular_start
    searches = (
        create_search(continued, free_mask, _build_warm_start(uniform, uniform.grid)),
        create_search(initial, free_mask),
    )
    for search in searches:
        search.run_iterations(*PARAMETERS.multistart_schedule)
    return min(searches, key=lambda search: search.state.cost)


def _subsample_grid(
    values: Float32Array,
    clipped: NDArray[np.bool_],
    mask: NDArray[np.bool_],
    camera: CameraModel | None,
    stride: int,
) -> CoarseGrid:
    """Return the foreground pixels of every `stride`-th row and column."""
    mask = np.ascontiguousarray(mask[::stride, ::stride])
    camera = camera and camera.binned(stride).model_copy(
        update={"cx": camera.cx / stride, "cy": camera.cy / stride}
    )
    rays = np.zeros((2, *mask.shape), np.float32)
    if camera:
        rays = compute_view_rays(camera, mask.shape)
    sparse = np.s_[:, ::stride, ::stride]
    return CoarseGrid(
        select_pixels(values[sparse], mask),
        select_pixels(clipped[sparse], mask),
        select_pixels(rays, mask),
        mask,
        camera,
    )


def _build_warm_start(search: LevenbergMarquardt, grid: CoarseGrid) -> WarmStart:
    relative_depth, scaled_normals = search.state.relative_depth, search.state.fit.scaled_normals
    if grid.mask is not search.grid.mask:
        planes = np.zeros((*relative_depth.shape, 3), np.float32)
        planes[search.grid.mask] = scaled_normals.T
        relative_depth = _upsample_image(relative_depth, grid.mask)
        planes = _upsample_image(fill_nearest(planes, search.grid.mask), grid.mask)
        scaled_normals = planes[grid.mask].T.copy()
    return WarmStart(relative_depth, scaled_normals, search.state.cost)


def _upsample_image(image: Float32Array, target_mask: NDArray[np.bool_]) -> Float32Array:
    return cv2.warpAffine(
        image, 2 * np.eye(2, 3), target_mask.shape[::-1], borderMode=cv2.BORDER_REPLICATE
    )


def _constrain_to_zero(
    search: LevenbergMarquardt, indices: int | slice
) -> tuple[Float64Array, NDArray[np.bool_]]:
    """Return the MAP coefficients with those at `indices` zero, and the remaining free mask."""
    free_mask = search.free_mask.copy()
    free_mask[indices] = False
    right_hand_side = search.information @ search.state.coefficients
    return solve_bounded_quadratic(search.information, right_hand_side, free_mask), free_mask


def _compute_wald_statistic(search: LevenbergMarquardt, indices: int | slice) -> float:
    """Return the increase in chi-square when the coefficients at `indices` are zero."""
    change = _constrain_to_zero(search, indices)[0] - search.state.coefficients
    return float(change @ search.information @ change)


def _compute_distance_standard_error(search: LevenbergMarquardt) -> float:
    covariance = np.linalg.inv(search.information[search.free_mask][:, search.free_mask])
    return float(np.sqrt(covariance.diagonal()[np.count_nonzero(search.free_mask[:DISTANCE])]))
