"""Elimination of the per-pixel normals from a linearized fit, and its effect on the depth."""

import numpy as np
from numba import njit

from ridgelight_core.array_types import Float32Array

# Lower bound of a normal's component toward the camera, relative to its L1 norm (empirical).
_MIN_VIEW_COMPONENT = np.float32(0.3)


class DepthBasis:
    """Quadratic functions of the (2, P) viewing `rays`, to be fitted to slopes at `subsample`."""

    def __init__(self, rays: Float32Array, subsample: slice) -> None:
        self._rays = np.ascontiguousarray(rays[:, subsample])
        ray_spread = self._rays.std(1).sum()
        u, v = (rays - rays.mean(1, keepdims=True)) / ray_spread
        monomials = np.array([u, v, u * u, u * v, v * v])
        self._functions = (monomials - monomials.mean(1, keepdims=True)) * ray_spread
        u, v = u[subsample], v[subsample]
        zero, one = np.zeros_like(u), np.ones_like(u)
        self._gradients = np.array([[one, zero], [zero, one], [2 * u, zero], [v, u], [zero, 2 * v]])

    def integrate_derivatives(
        self, scaled_normals: Float32Array, normal_derivatives: Float32Array, weights: Float32Array
    ) -> Float32Array:
        """Return (K, P) log-depth derivatives from (K, 3, S) ones of the subsample's normals."""
        slopes = _compute_slope_derivatives(self._rays, scaled_normals, normal_derivatives, weights)
        basis = (self._gradients * weights).reshape(len(self._gradients), -1)
        gram = basis @ basis.T + np.eye(len(basis), dtype=np.float32) / 1000
        return np.linalg.solve(gram, basis @ slopes.reshape(len(slopes), -1).T).T @ self._functions


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _compute_slope_derivatives(
    rays: Float32Array, normals: Float32Array, derivatives: Float32Array, weights: Float32Array
) -> Float32Array:
    """Return the weighted (K, 2, S) derivatives of the slopes of the log depth."""
    slopes = np.empty((len(derivatives), 2, len(weights)), np.float32)
    x, y, nx, ny, nz = rays[0], rays[1], normals[0], normals[1], normals[2]
    inverse_view = np.empty_like(weights)
    for p in range(len(weights)):
        minimum = _MIN_VIEW_COMPONENT * (abs(nx[p]) + abs(ny[p]) + abs(nz[p])) + np.float32(1e-6)
        inverse_view[p] = np.float32(1) / max(nz[p] - nx[p] * x[p] - ny[p] * y[p], minimum)
    for k in range(len(derivatives)):
        dx, dy, dz = derivatives[k, 0], derivatives[k, 1], derivatives[k, 2]
        for axis in range(2):
            out, normal, derivative = slopes[k, axis], normals[axis], derivatives[k, axis]
            for p in range(len(weights)):
                view_change = (dz[p] - dx[p] * x[p] - dy[p] * y[p]) * inverse_view[p]
                out[p] = (view_change * normal[p] - derivative[p]) * weights[p] * inverse_view[p]
    return slopes


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def project_out_normals(columns: Float32Array, jacobian: Float32Array) -> Float32Array:
    """Orthogonalize `columns` to `jacobian` in place; return the (K, 3, P) coefficients.

    Modified Gram-Schmidt overwrites `jacobian` with Q, and back substitution solves for R.
    """
    pixel_count = jacobian.shape[2]
    triangle = np.empty((3, 3, pixel_count), np.float32)
    for axis in range(3):
        for previous in range(axis):
            _remove_component(jacobian[axis], jacobian[previous], triangle[previous, axis])
        length = triangle[axis, axis]
        _compute_dot_products(jacobian[axis], jacobian[axis], length)
        for p in range(pixel_count):
            length[p] = np.sqrt(length[p]) + np.float32(1e-6)
        for row in jacobian[axis]:
            for p in range(pixel_count):
                row[p] /= length[p]
    coefficients = np.empty((len(columns), 3, pixel_count), np.float32)
    for index in range(len(columns)):
        for axis in range(3):
            _remove_component(columns[index], jacobian[axis], coefficients[index, axis])
        x, y, z = coefficients[index, 0], coefficients[index, 1], coefficients[index, 2]
        for p in range(pixel_count):
            z[p] /= triangle[2, 2, p]
            y[p] = (y[p] - triangle[1, 2, p] * z[p]) / triangle[1, 1, p]
            x[p] = (x[p] - triangle[0, 1, p] * y[p] - triangle[0, 2, p] * z[p]) / triangle[0, 0, p]
    return coefficients


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _remove_component(vectors: Float32Array, units: Float32Array, weights: Float32Array) -> None:
    """Subtract from (N, P) `vectors` their projection on `units`, whose length is `weights`."""
    _compute_dot_products(vectors, units, weights)
    for i in range(len(vectors)):
        for p in range(len(weights)):
            vectors[i, p] -= weights[p] * units[i, p]


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _compute_dot_products(first: Float32Array, second: Float32Array, output: Float32Array) -> None:
    output[:] = 0
    for i in range(len(first)):
        for p in range(len(output)):
            output[p] += first[i, p] * second[i, p]
