"""Calibration of the position, axis, beam exponent and power of near LEDs.

A point ``p`` on a blank square, with normal ``n`` and ``l = position - p``, has the brightness::

    power * cos(angle off axis) ** beam * (n . l) / |l| ** 3 * exposure * vignetting * paper

The last three factors are nuisance terms for the pose, the lens and the paper's non-Lambertian
reflectance. They are fitted so that they do not bias the lights, and then discarded.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from ridgelight_acquisition.rig import MIN_LIGHT_COUNT, Light
from ridgelight_core.array_types import Float64Array
from ridgelight_core.errors import InputError
from ridgelight_core.limit_check import Bound, Limit, LimitCheck
from ridgelight_reconstruction.calibration.board_observation import BoardObservation
from ridgelight_reconstruction.calibration.intrinsics import CameraFit
from ridgelight_reconstruction.rays import undistort_pixels

# Per LED: position over board distance (3), axis as dx/dz and dy/dz, beam exponent, log power.
_COEFFICIENTS_PER_LED = 7
_AXIS, _BEAM = slice(3, 5), 5
_FINITE_DIFFERENCE_STEP = 1e-6


@dataclass(frozen=True)
class NearLightParameters:
    """Parameters and acceptance limits of the LED calibration. The values are empirical."""

    # Each light needs this many usable points or half of all, and this many per coefficient.
    min_point_count: int = 100
    min_points_per_coefficient: int = 4
    # Points below this fraction of the median brightness are not used.
    min_brightness_ratio: float = 0.03
    # Log residual at which the soft L1 loss becomes linear, for dirt and highlights.
    loss_scale: float = 0.02
    # Keeps the axis of a nearly isotropic LED at its initial estimate.
    axis_prior_weight: float = 0.003
    # Sharpness of the paper's specular lobes.
    paper_lobe_sharpness: tuple[float, ...] = (4.0, 12.0, 36.0)
    # Lower bound of n . l in the paper's reflectance terms.
    min_light_cosine: float = 0.05
    max_evaluation_count: int = 60
    # Initial position: bound on its slope; its height and z, relative to the board's distance.
    max_initial_slope: float = 1.5
    initial_height: float = 0.8
    initial_z: float = -0.2
    max_brightness_error_percent: int = 3
    # Standard error of a position, relative to the board's distance.
    max_position_error_percent: int = 1


PARAMETERS = NearLightParameters()


@dataclass(frozen=True, eq=False)
class LedFit:
    """The calibrated LEDs and the quality of their fit.

    Attributes
    ----------
    lights : tuple of Light
        N near lights.
    residuals : (N, S) ndarray
        Log of observed over predicted brightness at each point; NaN where unused.
    position_errors_mm : (N,) ndarray
        Standard error of each position.
    limit_checks : list of LimitCheck
        Acceptance checks.
    """

    lights: tuple[Light, ...]
    residuals: Float64Array
    position_errors_mm: Float64Array
    limit_checks: list[LimitCheck]


def fit_leds(observations: Sequence[BoardObservation], camera_fit: CameraFit) -> LedFit:
    """Fit all LEDs jointly by robust nonlinear least squares on the log brightness.

    Parameters
    ----------
    observations : sequence of BoardObservation
        One per pose, with the brightness under every light.
    camera_fit : CameraFit
        Intrinsics and board poses from the same observations.

    Raises
    ------
    InputError
        If the light counts differ, or a light is clipped or dark at too many points.
    """
    brightness = _collect_brightness(observations)
    pose_indices = np.repeat(
        np.arange(len(observations)),
        [len(observation.sample_points) for observation in observations],
    )
    slopes = undistort_pixels(
        camera_fit.camera,
        np.concatenate([observation.sample_points for observation in observations]),
    )
    rays = np.column_stack([slopes, -np.ones(len(pose_indices))])
    normals = camera_fit.normals[pose_indices]
    scale = float(np.median(-camera_fit.centers[:, 2]))
    depths = (camera_fit.centers[pose_indices] * normals).sum(1) / (rays * normals).sum(1)
    points = rays * depths[:, None] / scale
    usable = np.isfinite(brightness)
    log_brightness = np.log(np.where(usable, brightness, 1))
    squared_radius = (slopes**2).sum(1) / (slopes**2).sum(1).max()
    nuisance_basis = np.column_stack(
        [np.eye(len(observations))[pose_indices, 1:], squared_radius, squared_radius**2]
    )

    leds = _initialize_leds(brightness, points, normals)
    leds[:, -1] = ((log_brightness - _compute_log_irradiance(leds, points, normals)) * usable).sum(
        1
    ) / usable.sum(1)
    light_count, initial_axes = len(leds), leds[:, _AXIS].copy()
    paper_term_count = _compute_paper_basis(leds, points, normals).shape[2]
    prior_jacobian = np.zeros(
        (2 * light_count, leds.size + paper_term_count + nuisance_basis.shape[1])
    )
    prior_jacobian[
        np.arange(2 * light_count),
        np.arange(leds.size).reshape(-1, _COEFFICIENTS_PER_LED)[:, _AXIS].ravel(),
    ] = PARAMETERS.axis_prior_weight

    def predict_log_brightness(
        led_coefficients: Float64Array, nuisance: Float64Array
    ) -> Float64Array:
        paper = (
            _compute_paper_basis(led_coefficients, points, normals) @ nuisance[:paper_term_count]
        )
        return (
            _compute_log_irradiance(led_coefficients, points, normals)
            + paper
            + nuisance_basis @ nuisance[paper_term_count:]
        )

    def compute_residuals(values: Float64Array) -> Float64Array:
        led_coefficients = values[: leds.size].reshape(light_count, _COEFFICIENTS_PER_LED)
        residual = predict_log_brightness(led_coefficients, values[leds.size :]) - log_brightness
        return np.concatenate(
            [
                residual[usable],
                PARAMETERS.axis_prior_weight * (led_coefficients[:, _AXIS] - initial_axes).ravel(),
            ]
        )

    def compute_jacobian(values: Float64Array) -> Float64Array:
        # The LEDs are independent, so one finite difference per coefficient serves all of them.
        led_coefficients = values[: leds.size].reshape(light_count, _COEFFICIENTS_PER_LED)
        nuisance = values[leds.size :]
        predicted = predict_log_brightness(led_coefficients, nuisance)
        differences = [
            predict_log_brightness(led_coefficients + perturbation, nuisance) - predicted
            for perturbation in _FINITE_DIFFERENCE_STEP * np.eye(_COEFFICIENTS_PER_LED)
        ]
        light_index, point_index = np.nonzero(usable)
        matrix = np.zeros((len(light_index), len(values)))
        for index, change in enumerate(differences):
            matrix[np.arange(len(light_index)), light_index * _COEFFICIENTS_PER_LED + index] = (
                change[usable] / _FINITE_DIFFERENCE_STEP
            )
        matrix[:, leds.size :] = np.hstack(
            [
                _compute_paper_basis(led_coefficients, points, normals)[usable],
                nuisance_basis[point_index],
            ]
        )
        return np.vstack([matrix, prior_jacobian])

    initial = np.concatenate([leds.ravel(), np.zeros(paper_term_count + nuisance_basis.shape[1])])
    lower_bounds = np.full(len(initial), -np.inf)
    lower_bounds[_BEAM : leds.size : _COEFFICIENTS_PER_LED] = 0
    fit = least_squares(
        compute_residuals,
        initial,
        compute_jacobian,
        (lower_bounds, np.inf),
        loss="soft_l1",
        f_scale=PARAMETERS.loss_scale,
        max_nfev=PARAMETERS.max_evaluation_count,
    )
    fitted = fit.x[: leds.size].reshape(light_count, _COEFFICIENTS_PER_LED)
    residuals = np.full(log_brightness.shape, np.nan)
    residuals[usable] = -fit.fun[: usable.sum()]
    variances = np.diag(np.linalg.pinv(fit.jac.T @ fit.jac, 1e-15)) * np.nanmean(residuals**2)
    position_errors_mm = scale * np.sqrt(
        abs(variances[: leds.size].reshape(light_count, _COEFFICIENTS_PER_LED)[:, :3].sum(1))
    )
    return LedFit(
        _build_lights(fitted, scale),
        residuals,
        position_errors_mm,
        _check_fit(residuals, position_errors_mm, scale),
    )


def _collect_brightness(observations: Sequence[BoardObservation]) -> Float64Array:
    """Return the (N, S) brightness of all poses; NaN where clipped or too dark."""
    light_count = len(observations[0].brightness)
    for observation in observations:
        if len(observation.brightness) != light_count or light_count < MIN_LIGHT_COUNT:
            expected = (
                f"{observations[0].name} has {light_count}"
                if light_count >= MIN_LIGHT_COUNT
                else "3 are needed"
            )
            raise InputError(
                f"{observation.name}: {len(observation.brightness)} frames, but {expected}"
            )
    brightness = np.concatenate([observation.brightness for observation in observations], axis=1)
    clipped = np.isnan(brightness)
    median = np.median(brightness[~clipped]) if not clipped.all() else 0
    brightness[brightness <= max(0, PARAMETERS.min_brightness_ratio * median)] = np.nan
    min_point_count = max(
        min(PARAMETERS.min_point_count, 0.5 * brightness.shape[1]),
        PARAMETERS.min_points_per_coefficient * _COEFFICIENTS_PER_LED,
    )
    for light_index, point_count in enumerate(np.isfinite(brightness).sum(1)):
        if point_count < min_point_count:
            is_overexposed = 2 * clipped[light_index].sum() > brightness.shape[1] - point_count
            problem = (
                "clips on the board: shorten the exposure"
                if is_overexposed
                else "is dark: check it"
            )
            raise InputError(f"light {light_index} {problem}")
    return brightness


def _compute_log_irradiance(
    leds: Float64Array, points: Float64Array, normals: Float64Array
) -> Float64Array:
    """Return the (N, S) log irradiance of the points."""
    to_light = leds[:, None, :3] - points
    distance = np.linalg.norm(to_light, axis=2)
    axis_cosine = -np.einsum("lsk,lk->ls", to_light, _compute_axes(leds)) / distance
    irradiance = np.einsum("lsk,sk->ls", to_light, normals) / distance**3
    beam = leds[:, _BEAM, None] * np.log(np.maximum(axis_cosine, 1e-3))
    return leds[:, -1:] + beam + np.log(np.maximum(irradiance, 1e-4))


def _compute_paper_basis(
    leds: Float64Array, points: Float64Array, normals: Float64Array
) -> Float64Array:
    """Return (N, S, K) non-Lambertian terms: specular lobes, view angle and stray light."""
    to_light = leds[:, None, :3] - points
    to_light /= np.linalg.norm(to_light, axis=2, keepdims=True)
    to_camera = -points / np.linalg.norm(points, axis=1, keepdims=True)
    light_cosine = np.maximum(
        np.einsum("lsk,sk->ls", to_light, normals), PARAMETERS.min_light_cosine
    )
    view_cosine = np.broadcast_to((to_camera * normals).sum(1), light_cosine.shape)
    half_cosine = (light_cosine + view_cosine) / np.linalg.norm(to_light + to_camera, axis=2)
    sharpness = np.array(PARAMETERS.paper_lobe_sharpness)
    lobe_weights = (
        np.exp(sharpness * (np.minimum(half_cosine, 1)[..., None] - 1)) / view_cosine[..., None]
    )
    return np.dstack([lobe_weights, view_cosine, 1 / light_cosine, view_cosine / light_cosine])


def _compute_axes(leds: Float64Array) -> Float64Array:
    axes = np.column_stack([leds[:, _AXIS], -np.ones(len(leds))])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def _initialize_leds(
    brightness: Float64Array, points: Float64Array, normals: Float64Array
) -> Float64Array:
    """Estimate each LED's direction from its relative brightness as the board tilts."""
    design_matrix = np.column_stack(
        [normals[:, :2] / normals[:, 2:], points[:, :2], np.ones(len(points))]
    )
    is_valid = np.isfinite(brightness)
    mean_brightness = np.where(is_valid, brightness, np.nanmedian(brightness)).mean(0)
    leds = np.zeros((len(brightness), _COEFFICIENTS_PER_LED))
    for led, values, usable in zip(leds, brightness, is_valid, strict=True):
        weights = np.linalg.lstsq(design_matrix[usable], (values / mean_brightness)[usable])[0]
        lateral = np.clip(
            weights[:2] / weights[-1], -PARAMETERS.max_initial_slope, PARAMETERS.max_initial_slope
        )
        led[:-1] = *(PARAMETERS.initial_height * lateral), PARAMETERS.initial_z, *-lateral, 1
    return leds


def _build_lights(leds: Float64Array, scale: float) -> tuple[Light, ...]:
    powers = np.exp(leds[:, -1] - leds[:, -1].max())
    lights = zip(leds, _compute_axes(leds), powers / powers.mean(), strict=True)
    return tuple(
        Light(
            position_mm=(led[:3] * scale).round(2).tolist(),
            axis=axis.round(4).tolist(),
            beam_exponent=round(led[_BEAM], 3),
            intensity=max(1e-4, round(power, 4)),
        )
        for led, axis, power in lights
    )


def _check_fit(
    residuals: Float64Array, position_errors_mm: Float64Array, scale: float
) -> list[LimitCheck]:
    errors = 100 * np.sqrt(np.nanmean(residuals**2, axis=1))
    brightness_index, position_index = errors.argmax(), position_errors_mm.argmax()
    return [
        Limit(
            f"brightness error, worst at light {brightness_index}",
            Bound.UPPER,
            PARAMETERS.max_brightness_error_percent,
            "%",
            "use matte paper, keep shadows off it, and keep the room's light and the gain steady",
        ).check_value(errors[brightness_index]),
        Limit(
            f"standard error of position, worst at light {position_index}",
            Bound.UPPER,
            scale * PARAMETERS.max_position_error_percent / 100,
            "mm",
            "add poses that are nearer, farther and more tilted",
        ).check_value(position_errors_mm[position_index]),
    ]
