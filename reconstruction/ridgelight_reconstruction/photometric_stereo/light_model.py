"""Direction and irradiance of distant lights and of near anisotropic point lights."""

from typing import NamedTuple

import numpy as np
from numba import njit

from ridgelight_acquisition.rig import Rig
from ridgelight_core.array_types import Float32Array

# Keep the irradiance positive behind a light, because samples are divided by it.
_MIN_AXIS_COSINE = np.float32(0.01)
_MIN_LOG_FALLOFF = np.float32(-14)
_ONE, _MIN_SQUARED_DISTANCE = np.float32(1), np.float32(1e-6)


class LightField(NamedTuple):
    """The illumination of P surface points by N lights.

    Attributes
    ----------
    light_directions : (3, N, P) ndarray
        Unit vectors toward the lights.
    power : (N, P) ndarray
        Irradiance; its mean is 1 on the optical axis at the working distance.
    view_directions : (3, P) ndarray
        Unit vectors toward the camera.
    vectors : (3, N, P) ndarray
        `light_directions` multiplied by `power`.
    """

    light_directions: Float32Array
    power: Float32Array
    view_directions: Float32Array
    vectors: Float32Array


class LightModel:
    """The N lights of a rig.

    A near light has the irradiance ``intensity * cos(angle) ** beam_exponent / distance ** 2``,
    where the angle is measured from its axis.

    Attributes
    ----------
    has_near_lights : bool
        Whether the lights are near point sources.
    directions : (N, 3) ndarray
        Nominal unit vectors toward the lights.
    divisors : (N, 1) ndarray
        Divisors of the frames that equalize the power of distant lights; 1 for near lights.
    """

    def __init__(self, rig: Rig) -> None:
        self.has_near_lights = rig.has_near_lights
        self.directions = rig.compute_light_directions()
        intensity = np.array([light.intensity for light in rig.lights])
        self._power = (intensity / intensity.mean()).astype(np.float32)[:, None]
        self.divisors = np.ones_like(self._power)
        if not rig.has_near_lights:
            self.divisors, self._power = self._power, self.divisors
        else:
            self._positions = rig.get_light_positions().astype(np.float32)
            self._axes = rig.compute_light_axes().astype(np.float32)
            self._exponents = np.array([light.beam_exponent for light in rig.lights], np.float32)
            center_point = (
                np.zeros((2, 1), np.float32),
                np.full(1, rig.working_distance_mm, np.float32),
            )
            self._power /= self.compute_field(
                *center_point, np.ones(len(intensity), np.float32)
            ).power.mean()

    def compute_field(
        self, rays: Float32Array, depth: Float32Array, light_gains: Float32Array
    ) -> LightField:
        """Compute the illumination of the points ``depth * (x, y, -1)``.

        Parameters
        ----------
        rays : (2, P) ndarray
            Normalized image coordinates (x, y).
        depth : (P,) ndarray
            Depth in mm.
        light_gains : (N,) ndarray
            Factor on the power of each light.
        """
        power = self._power * light_gains[:, None]
        rays = np.ascontiguousarray(rays, np.float32)
        view_directions = _compute_view_directions(rays)
        if self.has_near_lights:
            light_directions, power, vectors = _compute_near_field(
                rays,
                np.ascontiguousarray(depth, np.float32),
                self._positions,
                self._axes,
                self._exponents,
                power.ravel(),
            )
            return LightField(light_directions, power, view_directions, vectors)
        light_directions = np.repeat(self.directions.T.astype(np.float32)[..., None], len(depth), 2)
        return LightField(
            light_directions,
            np.repeat(power, len(depth), 1),
            view_directions,
            light_directions * power,
        )


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _compute_view_directions(rays: Float32Array) -> Float32Array:
    directions = np.empty((3, rays.shape[1]), np.float32)
    ray_x, ray_y, xs, ys, zs = rays[0], rays[1], directions[0], directions[1], directions[2]
    for p in range(len(zs)):
        z = _ONE / np.sqrt(ray_x[p] * ray_x[p] + ray_y[p] * ray_y[p] + _ONE)
        xs[p], ys[p], zs[p] = -ray_x[p] * z, -ray_y[p] * z, z
    return directions


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _compute_near_field(
    rays: Float32Array,
    depth: Float32Array,
    positions: Float32Array,
    axes: Float32Array,
    exponents: Float32Array,
    intensities: Float32Array,
) -> tuple[Float32Array, Float32Array, Float32Array]:
    """Return the `LightField`'s light directions, power and vectors, for (N, 3) `positions`."""
    shape = 3, len(positions), len(depth)
    directions, vectors = np.empty(shape, np.float32), np.empty(shape, np.float32)
    power, falloff = np.empty(shape[1:], np.float32), np.empty(len(depth), np.float32)
    ray_x, ray_y = rays[0], rays[1]
    for i in range(len(positions)):
        xs, ys, zs, irradiance = directions[0, i], directions[1, i], directions[2, i], power[i]
        light_x, light_y, light_z = positions[i, 0], positions[i, 1], positions[i, 2]
        axis_x, axis_y, axis_z = axes[i, 0], axes[i, 1], axes[i, 2]
        intensity, exponent = intensities[i], exponents[i]
        for p in range(len(depth)):
            x, y, z = (
                light_x - ray_x[p] * depth[p],
                light_y - ray_y[p] * depth[p],
                light_z + depth[p],
            )
            inverse_distance = _ONE / np.sqrt(x * x + y * y + z * z + _MIN_SQUARED_DISTANCE)
            xs[p], ys[p], zs[p] = x * inverse_distance, y * inverse_distance, z * inverse_distance
            irradiance[p] = intensity * inverse_distance * inverse_distance
        for p in range(len(depth)):
            falloff[p] = max(-xs[p] * axis_x - ys[p] * axis_y - zs[p] * axis_z, _MIN_AXIS_COSINE)
        for p in range(len(depth) if exponent != 1 else 0):
            falloff[p] = _compute_power(falloff[p], exponent)
        for p in range(len(depth)):
            irradiance[p] *= falloff[p]
        for axis in range(3):
            out, component = vectors[axis, i], directions[axis, i]
            for p in range(len(depth)):
                out[p] = component[p] * irradiance[p]
    return directions, power, vectors


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", inline="always")
def _compute_power(base: np.float32, exponent: np.float32) -> np.float32:
    """Return ``base ** exponent`` for a base in (0, 1], by series; Numba's power is scalar."""
    root = np.sqrt(np.sqrt(base))
    z = (root - _ONE) / (root + _ONE)
    series = np.float32(0)
    for order in (9, 7, 5, 3, 1):
        series = series * z * z + np.float32(8 / order)
    # exp(x) is the 16th power of exp(x / 16).
    x, result = max(exponent * z * series, _MIN_LOG_FALLOFF) / np.float32(16), _ONE
    for order in range(7, 0, -1):
        result = _ONE + result * x * np.float32(1 / order)
    for _ in range(4):
        result *= result
    return result
