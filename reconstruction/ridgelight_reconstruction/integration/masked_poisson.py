"""Poisson integration inside a mask of any shape."""

from dataclasses import dataclass

import numpy as np

from ridgelight_core.array_types import BoolArray, Float32Array
from ridgelight_reconstruction.integration.multigrid import (
    MultigridSolver,
    pad_grid,
)

MIN_NORMAL_Z = 0.05
"""Lower bound on nz, which limits the slope at occluding contours (empirical)."""


@dataclass(frozen=True)
class PoissonParameters:
    """Termination criteria of the conjugate gradients. The values are empirical."""

    tolerance_px: float = 0.02
    max_iteration_count: int = 60


PARAMETERS = PoissonParameters()


def integrate_masked_poisson(
    normals: Float32Array, mask: BoolArray, initial_depth: Float32Array | None = None
) -> Float32Array:
    """Integrate by weighted least squares over the pairs of adjacent valid pixels.

    The surface between two pixels is modeled as an arc, whose chord is perpendicular to the sum of
    their normals. That is exact for a circle and finite at occluding contours. Each pair is
    weighted by the square of its mean nz.

    Parameters
    ----------
    normals : (H, W, 3) ndarray
        Normals in an orthographic view.
    mask : (H, W) ndarray of bool
        Valid pixels.
    initial_depth : (H, W) ndarray, optional
        Initial estimate, in pixels.

    Returns
    -------
    (H, W) ndarray
        Depth in pixels, with an arbitrary offset per connected component of `mask`.
    """
    grid = PoissonGrid(normals, mask, initial_depth)
    for axis, stride in enumerate(grid.strides):
        tangential = grid.get_tangential_component(axis)
        normal_z_sum = np.maximum(grid.normal_z[:-stride] + grid.normal_z[stride:], MIN_NORMAL_Z)
        grid.target_differences[axis, :-stride] = (
            tangential[:-stride] + tangential[stride:]
        ) / normal_z_sum
        grid.weights[axis, :-stride] = grid.find_valid_edges(stride) * (normal_z_sum / 2) ** 2
    grid.solve_depth(PARAMETERS.max_iteration_count, PARAMETERS.tolerance_px)
    return grid.depth


class PoissonGrid:
    """A weighted least-squares problem on the edges of a pixel grid, in flat padded arrays.

    Axis 0 points right and axis 1 down.

    Attributes
    ----------
    depth : (H, W) ndarray
        The current estimate; a view of `padded_depth`.
    strides : tuple of int
        Flat offset of the next pixel along each axis.
    normal_z : ndarray
        The z component of each normal, at least `MIN_NORMAL_Z`.
    weights, target_differences : (2, size) ndarray
        Weight and target depth difference of each edge, which the caller fills.
    """

    def __init__(
        self, normals: Float32Array, mask: BoolArray, initial_depth: Float32Array | None
    ) -> None:
        self._normals = normals
        self._mask = pad_grid(mask).reshape(-1) > 0
        self.padded_depth = pad_grid(
            np.zeros_like(mask) if initial_depth is None else initial_depth
        )
        self.depth = self.padded_depth[1 : mask.shape[0] + 1, 1 : mask.shape[1] + 1]
        self.strides = 1, self.padded_depth.shape[1]
        self.normal_z = pad_grid(np.maximum(normals[..., 2], MIN_NORMAL_Z)).reshape(-1)
        self._solver = MultigridSolver(self.padded_depth.shape)
        self.weights = self._solver.weights
        self.target_differences = np.zeros_like(self.weights)

    def get_tangential_component(self, axis: int) -> Float32Array:
        """Return the component of each normal along `axis`."""
        return pad_grid(-self._normals[..., 1] if axis else self._normals[..., 0]).reshape(-1)

    def find_valid_edges(self, stride: int) -> BoolArray:
        """Return whether both pixels of each edge with this `stride` are valid."""
        return self._mask[:-stride] & self._mask[stride:]

    def solve_depth(self, max_iteration_count: int, tolerance: float) -> bool:
        """Update `depth`, and return whether it converged to `tolerance` pixels."""
        return self._solver.solve_depth(
            self.padded_depth, self.target_differences, max_iteration_count, tolerance
        )
