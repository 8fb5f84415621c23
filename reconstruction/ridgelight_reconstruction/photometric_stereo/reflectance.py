"""Reflectance model: a Lambertian term plus a specular spline, and its Jacobian.

With ``b`` the normal ``n`` times the albedo, a light ``l`` of irradiance ``E`` and the view
direction ``v`` give the intensity::

    E (b.l + g V sum_k c_k max(0, 1 - s_k (1 - n.h) / 3) ** 3)
    V = n.l / ((n.l + m (1 - n.l)) (n.v + m (1 - n.v)))

where ``h`` is the half vector of ``l`` and ``v``, and ``V`` is Schlick's form of the
shadowing-masking term. The sum is a monotonic cubic spline in ``n.h``, which approximates the GGX,
Beckmann and Blinn-Phong distributions. The sharpnesses ``s_k`` are fixed; the lobe weights ``c_k``,
the masking parameter ``m`` and the smooth per-pixel gain ``g`` are fitted to each scan.
"""

import numpy as np
from numba import njit

from ridgelight_core.array_types import Float32Array
from ridgelight_reconstruction.photometric_stereo.light_model import LightField
from ridgelight_reconstruction.photometric_stereo.trimmed_least_squares import (
    TILE_SIZE,
)
from ridgelight_reconstruction.surface import SpecularModel

LOBE_SHARPNESS = tuple(np.float32(s) for s in (4, 8, 14, 25, 44, 80, 150, 350))
# Offsets in the kernel's scratch array.
_NX, _NY, _NZ, _VIEW_FACTOR, _INVERSE_ALBEDO, _VX, _VY, _VZ, _JX, _JY, _JZ, _SPECULAR = range(
    0, 12 * TILE_SIZE, TILE_SIZE
)
_SCRATCH_SIZE = _SPECULAR + TILE_SIZE
_ZERO, _ONE, _THIRD, _TINY, _MIN_VIEW_COSINE = (np.float32(v) for v in (0, 1, 1 / 3, 1e-12, 0.2))
MIN_ALBEDO = np.float32(0.05)
"""Lower bound of the albedo relative to the median brightness (empirical)."""


def predict_intensities(
    scaled_normals: Float32Array, light_field: LightField, specular: SpecularModel
) -> Float32Array:
    """Return the (N, P) intensities that the model predicts for (3, P) `scaled_normals`."""
    jacobian, specular_term = linearize_reflectance(scaled_normals, *light_field[:3], *specular)
    return np.add(
        specular_term, np.einsum("knp,kp->np", jacobian, scaled_normals), out=specular_term
    )


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def linearize_reflectance(
    scaled_normals: Float32Array,
    light_directions: Float32Array,
    power: Float32Array,
    view_directions: Float32Array,
    lobe_weights: Float32Array,
    masking: np.float32,
    gains: Float32Array,
) -> tuple[Float32Array, Float32Array]:
    """Evaluate the specular term and the Jacobian of the model, with ``V`` held constant.

    Parameters
    ----------
    scaled_normals : (3, P) ndarray
        Normals times albedo, ``b``.
    light_directions, power, view_directions : ndarray
        As in `LightField`.
    lobe_weights, masking, gains : (8,) ndarray, float32, (P,) or (0,) ndarray
        As in `SpecularModel`.

    Returns
    -------
    jacobian : (3, N, P) ndarray
        Derivatives of the intensities with respect to ``b``.
    specular : (N, P) ndarray
        The specular term of the intensities.
    """
    light_count, pixel_count = power.shape
    jacobian, specular = np.empty_like(light_directions), np.empty_like(power)
    scratch = np.empty(_SCRATCH_SIZE, np.float32)
    c0, c1, c2, c3, c4, c5, c6, c7 = lobe_weights
    min_albedo = MIN_ALBEDO * (c0 + c1 + c2 + c3) + _TINY
    for start in range(0, pixel_count, TILE_SIZE):
        size = min(TILE_SIZE, pixel_count - start)
        xs, ys, zs = scaled_normals[0, start:], scaled_normals[1, start:], scaled_normals[2, start:]
        vx = view_directions[0, start:]
        vy = view_directions[1, start:]
        vz = view_directions[2, start:]
        for p in range(size):
            inverse_albedo = _ONE / np.sqrt(xs[p] * xs[p] + ys[p] * ys[p] + zs[p] * zs[p] + _TINY)
            nx, ny, nz = xs[p] * inverse_albedo, ys[p] * inverse_albedo, zs[p] * inverse_albedo
            scratch[_NX + p], scratch[_NY + p], scratch[_NZ + p] = nx, ny, nz
            scratch[_VX + p], scratch[_VY + p], scratch[_VZ + p] = vx[p], vy[p], vz[p]
            nv = max(nx * vx[p] + ny * vy[p] + nz * vz[p], _MIN_VIEW_COSINE)
            scratch[_VIEW_FACTOR + p] = _ONE / (nv + masking * (_ONE - nv))
            scratch[_INVERSE_ALBEDO + p] = min(inverse_albedo, _ONE / min_albedo)
        for p in range(size if len(gains) else 0):
            scratch[_VIEW_FACTOR + p] *= gains[start + p]
        for i in range(light_count):
            xs = light_directions[0, i, start:]
            ys = light_directions[1, i, start:]
            zs = light_directions[2, i, start:]
            irradiance = power[i, start:]
            for p in range(size):
                nx = scratch[_NX + p]
                ny = scratch[_NY + p]
                nz = scratch[_NZ + p]
                hx = xs[p] + scratch[_VX + p]
                hy = ys[p] + scratch[_VY + p]
                hz = zs[p] + scratch[_VZ + p]
                inverse_length = _ONE / np.sqrt(hx * hx + hy * hy + hz * hz + _TINY)
                nh = (nx * hx + ny * hy + nz * hz) * inverse_length
                nl = max(nx * xs[p] + ny * ys[p] + nz * zs[p], _ZERO)
                visibility = (
                    irradiance[p] * scratch[_VIEW_FACTOR + p] * nl / (nl + masking * (_ONE - nl))
                )
                deviation = (_ONE - nh) * _THIRD
                lobe, slope = _add_lobe(_ZERO, _ZERO, c0, LOBE_SHARPNESS[0], deviation)
                lobe, slope = _add_lobe(lobe, slope, c1, LOBE_SHARPNESS[1], deviation)
                lobe, slope = _add_lobe(lobe, slope, c2, LOBE_SHARPNESS[2], deviation)
                lobe, slope = _add_lobe(lobe, slope, c3, LOBE_SHARPNESS[3], deviation)
                lobe, slope = _add_lobe(lobe, slope, c4, LOBE_SHARPNESS[4], deviation)
                lobe, slope = _add_lobe(lobe, slope, c5, LOBE_SHARPNESS[5], deviation)
                lobe, slope = _add_lobe(lobe, slope, c6, LOBE_SHARPNESS[6], deviation)
                lobe, slope = _add_lobe(lobe, slope, c7, LOBE_SHARPNESS[7], deviation)
                slope *= visibility * scratch[_INVERSE_ALBEDO + p]
                scratch[_JX + p] = irradiance[p] * xs[p] + slope * (hx * inverse_length - nh * nx)
                scratch[_JY + p] = irradiance[p] * ys[p] + slope * (hy * inverse_length - nh * ny)
                scratch[_JZ + p] = irradiance[p] * zs[p] + slope * (hz * inverse_length - nh * nz)
                scratch[_SPECULAR + p] = visibility * lobe
            for component_index in range(4):
                out = (
                    jacobian[component_index, i, start:]
                    if component_index < 3
                    else specular[i, start:]
                )
                component = scratch[_JX + component_index * TILE_SIZE :]
                for p in range(size):
                    out[p] = component[p]
    return jacobian, specular


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _add_lobe(
    lobe: np.float32,
    slope: np.float32,
    weight: np.float32,
    sharpness: np.float32,
    deviation: np.float32,
) -> tuple[np.float32, np.float32]:
    base = max(_ONE - sharpness * deviation, _ZERO)
    weighted_square = weight * base * base
    return lobe + weighted_square * base, slope + weighted_square * sharpness
