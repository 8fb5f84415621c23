"""Indirect light: interreflection, subsurface scattering and flare, which flatten the normals.

It is modeled as a constant that adds to ``n.l``. Under a ring, lit samples cannot separate that
constant from the slant of the normal, so it is measured in attached shadows, where it is the only
light.
"""

from dataclasses import dataclass

import numpy as np

from ridgelight_core.array_types import BoolArray, Float32Array
from ridgelight_reconstruction.photometric_stereo.light_model import LightField
from ridgelight_reconstruction.photometric_stereo.normal_fitting import (
    INFINITE_TOLERANCE,
    fit_lambertian,
    split_scaled_normals,
)
from ridgelight_reconstruction.photometric_stereo.trimmed_least_squares import find_usable_samples


@dataclass(frozen=True)
class IndirectLightParameters:
    """Parameters of the estimate. The values are empirical."""

    # Fractions of the samples in attached shadow over which the estimate's weight rises from 0
    # to 1. The sides of fingers give 0.01 and do not represent the subject; a face gives 0.06.
    shadow_fraction_range: tuple[float, float] = (0.02, 0.04)


PARAMETERS = IndirectLightParameters()


def estimate_indirect_fraction(
    values: Float32Array, clipped: BoolArray, light_field: LightField
) -> float:
    """Return the mean intensity in attached shadow, relative to that at normal incidence.

    `values` and `clipped` are (N, P). The result is 0 if too few samples are in attached shadow.
    """
    usable = find_usable_samples(values, light_field.power, clipped)
    normals, albedo = _fit_lit_samples(values, usable, light_field)
    cosines = np.einsum("knp,kp->np", light_field.light_directions, normals)
    shadow_mask = (cosines < 0) & (usable == 0) & ~clipped & (albedo > 0)
    weight = np.interp(shadow_mask.mean(), PARAMETERS.shadow_fraction_range, (0, 1))
    if not weight:
        return 0.0
    normal_incidence = light_field.power * albedo
    return max(float(weight * values[shadow_mask].sum() / normal_incidence[shadow_mask].sum()), 0.0)


def subtract_indirect_light(
    values: Float32Array, clipped: BoolArray, light_field: LightField, indirect_fraction: float
) -> Float32Array:
    """Return the direct component of (N, P) `values`."""
    if not indirect_fraction:
        return values
    usable = find_usable_samples(values, light_field.power, clipped)
    albedo = _fit_lit_samples(values, usable, light_field)[1]
    return values - light_field.power * (albedo * np.float32(indirect_fraction))


def _fit_lit_samples(
    values: Float32Array, usable: Float32Array, light_field: LightField
) -> tuple[Float32Array, Float32Array]:
    """Return the normals and albedos of an untrimmed Lambertian fit."""
    tolerance = np.full(values.shape[1], INFINITE_TOLERANCE)
    return split_scaled_normals(fit_lambertian(values, light_field, usable, tolerance)[0])
