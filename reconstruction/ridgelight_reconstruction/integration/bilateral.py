"""Bilateral normal integration, which preserves depth discontinuities."""

from dataclasses import dataclass

import cv2
import numpy as np

from ridgelight_core.array_types import BoolArray, Float32Array
from ridgelight_reconstruction.integration.inpainting import align_components, fill_nearest
from ridgelight_reconstruction.integration.masked_poisson import (
    MIN_NORMAL_Z,
    PoissonGrid,
    integrate_masked_poisson,
)

# Median absolute second difference of unit Gaussian noise: 0.6745 * sqrt(6).
_MEDIAN_SECOND_DIFFERENCE = 1.65


@dataclass(frozen=True)
class BilateralParameters:
    """Parameters of bilateral integration. The values are empirical."""

    # Range of k. It rises slowly, because a discontinuity does not move once it has formed.
    initial_sharpness: float = 0.25
    final_sharpness: float = 2.0
    # Reweighting rounds while k rises, and at its final value.
    annealing_round_count: int = 140
    final_round_count: int = 60
    # Conjugate gradient iterations per round.
    iterations_per_round: int = 2
    # A round that converges to this tolerance skips the following rounds.
    tolerance_px: float = 0.01
    skipped_round_count: int = 9
    # Keeps a region that is enclosed by discontinuities connected.
    min_edge_weight: float = 1e-6
    # A larger image is solved at half resolution, and then refined in a few rounds.
    max_direct_pixel_count: int = 320_000
    refinement_round_count: int = 8
    # Lower bound on nz for the slopes that upsample the depth.
    min_upsampling_normal_z: float = 0.1
    # Lower bound on nz, in standard deviations of the noise.
    noise_sigma_count: float = 2.5
    # Approximate number of pixels from which the noise is estimated.
    noise_sample_count: int = 50_000
    # Height from which a step in depth, beyond what the slopes explain, is a discontinuity.
    min_step_px: float = 1.5
    # Beside a true discontinuity, the normals vary by this much within 3 x 3 pixels, or are steep.
    min_edge_normal_change: float = 0.15
    max_edge_normal_z: float = 0.3
    # Share of the total height of the discontinuities that may lack such an edge.
    max_false_step_fraction: float = 0.5


PARAMETERS = BilateralParameters()


def integrate_bilateral(normals: Float32Array, mask: BoolArray) -> Float32Array:
    """Integrate by iteratively reweighted least squares with one-sided edge weights.

    With backward and forward depth differences ``b`` and ``a``, a pixel gives its forward edge the
    weight ``sigmoid(k nz^2 (b^2 - a^2))`` [1]_. In this variant the weight of an edge is the
    product of those from its two pixels, and the sharpness ``k`` is annealed.

    Parameters
    ----------
    normals : (H, W, 3) ndarray
        Normals in an orthographic view.
    mask : (H, W) ndarray of bool
        Valid pixels.

    Returns
    -------
    (H, W) ndarray
        Depth in pixels, with an arbitrary offset per connected component of `mask`.

    References
    ----------
    .. [1] X. Cao, H. Santo, B. Shi, F. Okura and Y. Matsushita, "Bilateral normal integration",
       ECCV 2022.
    """
    if mask.size <= PARAMETERS.max_direct_pixel_count or not mask[::2, ::2].any():
        grid = PoissonGrid(normals, mask, integrate_masked_poisson(normals, mask))
        annealing = np.geomspace(
            PARAMETERS.initial_sharpness,
            PARAMETERS.final_sharpness,
            PARAMETERS.annealing_round_count,
        ).tolist()
        schedule = annealing + [PARAMETERS.final_sharpness] * PARAMETERS.final_round_count
    else:
        grid = PoissonGrid(normals, mask, _integrate_half_resolution(normals, mask))
        schedule = [PARAMETERS.final_sharpness] * PARAMETERS.refinement_round_count
    # Noise that brings nz close to zero would be mistaken for a discontinuity.
    np.maximum(
        grid.normal_z,
        PARAMETERS.noise_sigma_count * _estimate_normal_noise(normals, mask),
        out=grid.normal_z,
    )
    for axis, stride in enumerate(grid.strides):
        slope = grid.get_tangential_component(axis) / np.maximum(grid.normal_z, MIN_NORMAL_Z)
        grid.target_differences[axis, :-stride] = (slope[:-stride] + slope[stride:]) / 2
    squared_normal_z = grid.normal_z**2
    valid_edges = [grid.find_valid_edges(stride) for stride in grid.strides]
    depth = grid.padded_depth.reshape(-1)
    while schedule:
        sharpness = schedule.pop(0)
        for axis, stride in enumerate(grid.strides):
            forward_squared = np.zeros_like(depth)
            np.subtract(depth[stride:], depth[:-stride], out=forward_squared[:-stride])
            np.square(forward_squared, out=forward_squared)
            forward_squared[:-stride] *= valid_edges[axis]
            preference = -forward_squared
            preference[stride:] += forward_squared[:-stride]
            preference *= squared_normal_z
            preference *= sharpness / 2
            np.tanh(preference, out=preference)
            weight = np.multiply(
                1 + preference[:-stride], 1 - preference[stride:], out=grid.weights[axis, :-stride]
            )
            weight *= squared_normal_z[:-stride] + squared_normal_z[stride:]
            weight += 4 * PARAMETERS.min_edge_weight
            weight *= valid_edges[axis]
        del forward_squared, preference
        if grid.solve_depth(PARAMETERS.iterations_per_round, PARAMETERS.tolerance_px):
            del schedule[: PARAMETERS.skipped_round_count]
    return grid.depth


def has_false_discontinuities(depth: Float32Array, normals: Float32Array, mask: BoolArray) -> bool:
    """Return whether `depth` steps mostly where `normals` are smooth.

    Reweighting gathers the curl of the slopes into steps, but an occlusion shows in the normals.
    """
    kernel = np.ones((3, 3), np.uint8)
    is_smooth = normals[..., 2] > PARAMETERS.max_edge_normal_z
    for axis in range(2):
        change = cv2.morphologyEx(normals[..., axis], cv2.MORPH_GRADIENT, kernel)
        is_smooth &= change < PARAMETERS.min_edge_normal_change
    normal_z = np.maximum(normals[..., 2], MIN_NORMAL_Z)
    total_height = false_height = 0.0
    for first, second, slope in (
        (np.s_[:, :-1], np.s_[:, 1:], normals[..., 0] / normal_z),
        (np.s_[:-1], np.s_[1:], -normals[..., 1] / normal_z),
    ):
        heights = abs(depth[second] - depth[first] - (slope[first] + slope[second]) / 2)
        is_step = (heights > PARAMETERS.min_step_px) & mask[first] & mask[second]
        total_height += heights[is_step].sum()
        false_height += heights[is_step & is_smooth[first] & is_smooth[second]].sum()
    return bool(false_height > PARAMETERS.max_false_step_fraction * total_height)


def _integrate_half_resolution(normals: Float32Array, mask: BoolArray) -> Float32Array:
    """Integrate every second row and column, and upsample the depth along the slopes."""
    coarse_normals, valid_mask = normals[::2, ::2], np.ascontiguousarray(mask[::2, ::2])
    coarse_depth = integrate_bilateral(coarse_normals, valid_mask).copy()
    align_components(coarse_depth, valid_mask)
    normal_z = np.maximum(coarse_normals[..., 2], PARAMETERS.min_upsampling_normal_z)
    x_slope = coarse_normals[..., 0] / normal_z * valid_mask
    y_slope = -coarse_normals[..., 1] / normal_z * valid_mask
    depth = (2 * fill_nearest(coarse_depth, valid_mask)).repeat(2, 0).repeat(2, 1)
    depth[:, 1::2] += x_slope.repeat(2, 0)
    depth[1::2] += y_slope.repeat(2, 1)
    return depth[: mask.shape[0], : mask.shape[1]]


def _estimate_normal_noise(normals: Float32Array, mask: BoolArray) -> float:
    """Estimate the standard deviation of the noise in nx from its second differences."""
    stride = 1 + mask.size // PARAMETERS.noise_sample_count
    tangential, valid_mask = normals[::stride, :, 0], mask[::stride]
    second_differences = abs(np.diff(tangential, 2))[
        valid_mask[:, :-2] & valid_mask[:, 1:-1] & valid_mask[:, 2:]
    ]
    return (
        float(np.median(second_differences)) / _MEDIAN_SECOND_DIFFERENCE
        if second_differences.size
        else 0.0
    )
