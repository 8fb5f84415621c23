"""Camera response curves: parsing, reading from color tags, and inference from shading."""

import io
from dataclasses import dataclass

import numpy as np

from ridgelight_acquisition.response_curve import linearize_values
from ridgelight_core.array_types import Float64Array
from ridgelight_core.errors import InputError
from ridgelight_core.image_header import ImageHeader
from ridgelight_reconstruction.photometric_stereo.validation.lambertian_fit import LambertianFit

Response = str | float
"""``"linear"``, ``"srgb"``, or a gamma: irradiance is the stored value to this power."""

JPEG_SATURATION_FRACTION = 0.99
"""Saturation threshold for JPEG, whose ringing keeps a saturated area below the white level."""

_MIN_GAMMA, _MAX_GAMMA = 1, 4


@dataclass(frozen=True)
class ResponseFitParameters:
    """Parameters of the Lambertian fit that compares response curves. All are empirical.

    Intensities and residuals are stored values, as fractions of the white level.
    """

    min_intensity: float = 0.03
    shadow_fraction: float = 0.3
    """A sample below this fraction of its pixel's median is treated as shadowed."""
    min_pixel_count: int = 100
    iteration_count: int = 4
    residual_floor: float = 0.02
    """Added to each residual before it is inverted into a weight."""
    max_ambient_model_ratio: float = 1.4
    """Maximum residual of sRGB relative to that of a linear model with an ambient term."""
    gain_pixel_count: int = 300
    gain_penalty: float = 1.3
    """Factor on the residual with fitted light intensities, which absorb part of a wrong curve."""
    max_four_light_ratio: float = 0.5
    """Maximum residual of sRGB relative to linear, if the ambient term cannot be fitted."""


_FIT = ResponseFitParameters()


def parse_response(value: Response) -> Response:
    """Validate and normalize a response curve given by name or as a gamma."""
    name = str(value).strip().lower()
    if name in ("linear", "srgb"):
        return name
    try:
        gamma = float(name.replace(",", "."))
    except ValueError:
        gamma = 0.0
    if not _MIN_GAMMA <= gamma <= _MAX_GAMMA:
        raise InputError(
            f"response must be linear, srgb or a gamma from {_MIN_GAMMA} to {_MAX_GAMMA}, "
            f"not {value!r}"
        )
    return "linear" if gamma == 1 else gamma


def format_response(response: Response) -> str:
    """Return the display name of a response curve."""
    return {"linear": "linear", "srgb": "sRGB"}.get(str(response), f"gamma {response}")


def get_declared_response(header: ImageHeader) -> tuple[Response, str] | None:
    """Return the curve that a file's format or color tags declare, and the reason as text."""
    if header.format in ("JPEG", "WEBP"):
        return "srgb", f"the default for {header.format}"
    if header.icc_profile:
        curve = "linear" if _is_linear_profile(header.icc_profile) else "srgb"
        return curve, "from the color profile"
    if header.has_srgb_tag:
        return "srgb", "from the PNG's sRGB tag"
    if header.encoding_gamma and 1 / _MAX_GAMMA <= header.encoding_gamma <= 1 / _MIN_GAMMA:
        return parse_response(round(1 / header.encoding_gamma, 2)), "from the PNG's gamma tag"
    return None


def _is_linear_profile(icc_profile: bytes) -> bool:
    from PIL import ImageCms

    try:
        description = ImageCms.getProfileDescription(io.BytesIO(icc_profile)).lower()
    except ImageCms.PyCMSError:
        return False
    return "linear" in description or "-g10" in description  # "g10" stands for gamma 1.0.


def is_response_contradicted(
    samples: Float64Array, light_vectors: Float64Array, response: Response, max_ratio: float
) -> bool:
    """Return whether the shading favors sRGB over a linear `response`, or linear over any other.

    Parameters
    ----------
    samples : (N, P) ndarray
        Stored values of P pixels under N lights, as fractions of the white level.
    light_vectors : (N, 3) ndarray
        Directions of distant lights, scaled by their intensities.
    response : Response
        The assumed curve.
    max_ratio : float
        The alternative's residual must be below this multiple of the assumed curve's.
    """
    linear_residual = _compute_curve_residual(samples, light_vectors, "linear")
    if response != "linear":
        assumed_residual = _compute_curve_residual(samples, light_vectors, response)
        return linear_residual < max_ratio * assumed_residual
    srgb_residual = _compute_curve_residual(samples, light_vectors, "srgb")
    if not srgb_residual < max_ratio * linear_residual:
        return False
    # Ambient light also flattens the shading, but a constant term explains it far better.
    ambient_design = np.column_stack([light_vectors, np.ones(len(light_vectors))])
    ambient_residual = _compute_lambertian_residual(samples, ambient_design, "linear")
    if np.isnan(ambient_residual):  # Four lights cannot fit the term.
        return srgb_residual < _FIT.max_four_light_ratio * linear_residual
    return srgb_residual < _FIT.max_ambient_model_ratio * ambient_residual


def _compute_curve_residual(
    samples: Float64Array, light_vectors: Float64Array, response: Response
) -> float:
    """Return the residual under `response`, allowing for lights of unequal power."""
    residual = _compute_lambertian_residual(samples, light_vectors, response)
    if np.isnan(residual):
        return residual
    is_lit = np.median(samples, axis=0) > _FIT.min_intensity
    subset = samples[:, is_lit][:, : _FIT.gain_pixel_count].T
    is_clipped = subset >= JPEG_SATURATION_FRACTION
    gains = LambertianFit(linearize_values(subset, response), is_clipped, light_vectors).fit_gains()
    gain_residual = _compute_lambertian_residual(samples, light_vectors * gains[:, None], response)
    return float(np.fmin(residual, _FIT.gain_penalty * gain_residual))


def _compute_lambertian_residual(
    samples: Float64Array, design: Float64Array, response: Response
) -> float:
    """Return the median relative residual of an IRLS fit, or NaN if too few pixels are valid."""
    unknown_count = design.shape[1]
    valid_mask = (
        (samples < JPEG_SATURATION_FRACTION)
        & (samples > _FIT.shadow_fraction * np.median(samples, axis=0))
        & (samples > _FIT.min_intensity)
    )
    pixel_mask = valid_mask.sum(0) >= max(unknown_count + 1, len(design) // 2)
    if pixel_mask.sum() < _FIT.min_pixel_count:
        return np.nan
    samples, valid_mask = samples[:, pixel_mask], valid_mask[:, pixel_mask]
    irradiance = linearize_values(samples, response)
    # Dividing by d(irradiance) / d(log value) makes residuals comparable between curves.
    slope = np.maximum((linearize_values(samples * 1.01, response) - irradiance) / 0.01, 1e-9)
    weights = valid_mask / slope**2
    for _ in range(_FIT.iteration_count):
        normal_matrices = np.einsum("np,ni,nj->pij", weights, design, design)
        normal_matrices += 1e-9 * np.eye(unknown_count)
        right_sides = ((weights * irradiance).T @ design)[..., None]
        solutions = np.linalg.solve(normal_matrices, right_sides)[..., 0]
        residuals = abs(design @ solutions.T - irradiance) / slope
        weights = valid_mask / slope**2 / (residuals + _FIT.residual_floor)
    return float(np.median(residuals[valid_mask]))
