"""Diagnosis of frames that their lights do not explain.

Gloss, shadows and bounced light give real subjects a large residual, so its size proves nothing.
The lights are at fault only if another model explains the same frames far better.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ridgelight_acquisition.rig import Rig
from ridgelight_core.array_types import Float64Array
from ridgelight_core.errors import InputError
from ridgelight_reconstruction.integration.integrability import IDENTITY, AxisTransform
from ridgelight_reconstruction.photometric_stereo.validation.binned_shading import BinnedShading
from ridgelight_reconstruction.photometric_stereo.validation.lambertian_fit import LambertianFit

AXES_HINT = "x must point right, y up and z toward the camera"
_MAX_REPORTED_NAMES = 5


@dataclass(frozen=True)
class DiagnosisParameters:
    """Thresholds of the diagnosis, set on rendered scenes and on the real sets of the benchmarks.

    Residuals are fractions of the brightness.
    """

    # Another model is preferred if it reduces a residual above the minimum to this fraction.
    max_model_ratio: float = 0.5
    min_model_residual: float = 0.001
    # Without gains, it is also preferred to gains whose residual is smaller by up to this factor.
    max_simpler_model_ratio: float = 1.2
    # Frames are unexplained if the residual exceeds the minimum and this multiple of that under
    # free lights, and if the excess is this fraction of the contrast.
    min_unexplained_residual: float = 0.03
    max_free_light_ratio: float = 2.2
    max_excess_fraction: float = 0.3
    # The same fraction for a model with more parameters than the given lights.
    max_corrected_excess_fraction: float = 0.15
    # Fewer lights leave so few equations that gains absorb any error; they must achieve more.
    min_redundant_light_count: int = 6
    max_few_light_gain_ratio: float = 0.3
    # Up to this residual, plausible gains excuse their lights as a calibration error.
    max_few_light_residual: float = 0.08
    max_gain_range: float = 6.0
    # Logarithm of the range of gains, over the residual that they remove. Above this, an error of
    # a few degrees in the directions of few lights is as likely, and gains would amplify it.
    max_few_light_gain_sensitivity: float = 12.0
    # The gains of few lights are confirmed below the first curl ratio, and dropped above the last.
    gain_curl_ratios: tuple[float, float] = (0.85, 1.1)
    # Relative curl below which a specular model is trusted; it can also absorb near lamps.
    max_gloss_curl: float = 0.15
    # Contrast over the residual with gains, below which these trade off against the overall tilt.
    min_gain_contrast_ratio: float = 2.5
    # Frames show relief if their contrast exceeds this, and this multiple of the free residual.
    min_contrast: float = 0.002
    min_contrast_ratio: float = 1.2
    # Exponents that are tried on the counts; the first is that of a photograph.
    gammas: tuple[float, ...] = (2.2, 1.8, 1.4, 1 / 1.4, 1 / 2.2)
    # Replace `max_model_ratio` for exponents above and below 1, which change the residual little.
    max_gamma_ratios: tuple[float, float] = (0.8, 0.6)
    # Residual or curl, relative to that under the first gamma, that confirms a linear response.
    max_linear_ratio: float = 0.85
    # Ambient light, relative to the brightness, that flattens the relief noticeably. A still
    # larger term stands in for the lights' z, if that is nearly the same for all.
    ambient_fraction_range: tuple[float, float] = (0.1, 0.8)
    # In RMS radii of the subject.
    lamp_distances: tuple[float, ...] = (2, 3, 4.5, 7, 10, 15, 22)
    # Up to this many lights, every exchange of two frames is tried.
    max_exchange_light_count: int = 16


PARAMETERS = DiagnosisParameters()


class _Model(NamedTuple):
    """An explanation: its error, its residual for given gains, and the ratio that selects it."""

    error: InputError
    compute_residual: Callable[[Float64Array], float]
    max_residual_ratio: float = PARAMETERS.max_model_ratio


class LightDiagnosis:
    """The comparison of the given lights with other explanations of `shading`.

    Parameters
    ----------
    shading : BinnedShading
        The frames and their lights.
    frame_names : sequence of str
        The file name of each frame, for messages; empty if there are no files.
    """

    def __init__(self, shading: BinnedShading, frame_names: Sequence[str] = ()) -> None:
        self._shading, self._light_count = shading, len(shading.rig.lights)
        self._names = list(frame_names) or [f"frame {index}" for index in range(self._light_count)]
        self._has_names = bool(frame_names)
        self._fit = shading.fit_rig(shading.rig)
        self._inverse_irradiance = 1 / shading.compute_lights(shading.rig)[0]
        self._gains = np.ones(self._light_count)
        self._free_residual = self._contrast = self._gain_residual = np.nan
        if self._fit.residual > PARAMETERS.min_model_residual:
            self._gains = self._fit.fit_gains()
            self._gain_residual = self._fit.with_gains(self._gains).residual
            self._free_residual = self._fit.fit_free_lights().residual
            self._contrast = self._fit.compute_contrast()

    def is_explained_by_gloss(self, residual: float, curl: float) -> bool:
        """Return whether the solver's specular model explains few frames better than any other.

        Few lights leave no pixel free of gloss, so no Lambertian fit can confirm them. `residual`
        is the solver's RMS per sample, and `curl` the relative curl of its surface.
        """
        if not 3 < self._light_count < PARAMETERS.min_redundant_light_count:
            return False
        gains = np.ones(self._light_count)
        residuals = [model.compute_residual(gains) for model in self._generate_models()]
        best_residual = np.fmin.reduce([self._fit.residual, self._gain_residual, *residuals])
        residual *= np.sqrt(self._light_count / (self._light_count - 3))
        return bool(
            residual < PARAMETERS.max_model_ratio * best_residual
            and curl < PARAMETERS.max_gloss_curl
        )

    def find_gains(self) -> Float64Array | None:
        """Return factors on the lights' intensities, if the frames require and determine them."""
        is_redundant = self._light_count >= PARAMETERS.min_redundant_light_count
        ratio = PARAMETERS.max_model_ratio if is_redundant else PARAMETERS.max_few_light_gain_ratio
        is_determined = (
            self._fit.residual > PARAMETERS.min_unexplained_residual
            and self._gain_residual < ratio * self._fit.residual
            and self._contrast > PARAMETERS.min_gain_contrast_ratio * self._gain_residual
            and self._has_plausible_gains()
            and self._is_explained_by_gains()
        )
        return self._gains if is_determined else None

    def are_gains_contradicted(self, curl_ratio: float) -> bool:
        """Return whether gains that multiply the curl by `curl_ratio` absorb wrong directions."""
        is_redundant = self._light_count >= PARAMETERS.min_redundant_light_count
        return not is_redundant and curl_ratio > PARAMETERS.gain_curl_ratios[1]

    def find_ambiguous_gain_error(self, curl_ratio: float) -> InputError | None:
        """Return an error if neither the residual nor `curl_ratio` confirms the gains."""
        sensitivity = np.ptp(np.log(self._gains)) / self._fit.residual
        if (
            self._light_count >= PARAMETERS.min_redundant_light_count
            or sensitivity <= PARAMETERS.max_few_light_gain_sensitivity
            or curl_ratio < PARAMETERS.gain_curl_ratios[0]
        ):
            return None
        return InputError(
            f"the residual is {self._fit.residual:.0%}, and {self._light_count} lights do not "
            "determine whether their intensities or their directions are wrong",
            hint="measure both with calibrate, or add lights",
        )

    def find_model_error(self) -> InputError | None:
        """Return the error of the model that explains the frames best, unless it is the given."""
        counts = self._shading.counts
        if (counts == counts[:, :1]).all() and np.ptp(counts) > 0:
            return InputError("all frames are the same image", hint="capture one frame per light")
        if not (self._fit.residual > PARAMETERS.min_model_residual and self._has_relief()):
            return None
        nominal_residual = np.fmin(self._fit.residual, self._gain_residual)
        candidates = []
        for error, compute_residual, ratio in self._generate_models():
            residual = compute_residual(np.ones(self._light_count))
            max_residual = min(
                ratio * self._fit.residual, PARAMETERS.max_simpler_model_ratio * nominal_residual
            )
            if not residual < max_residual and self._has_plausible_gains():
                residual, max_residual = compute_residual(self._gains), ratio * nominal_residual
            if residual < max_residual:
                candidates.append((residual, error))
        residual, best_error = min(candidates, key=lambda pair: pair[0], default=(np.nan, None))
        if best_error is None or self._exceeds_free_residual(residual):
            return None
        return self._add_gloss_hint(best_error)

    def find_residual_error(self, is_clearly_integrable: bool) -> InputError | None:
        """Return an error if other lights, of any direction and power, fit far better.

        A low relief whose frames differ from the model only in their mean brightness, as under
        grazing lights, passes if that difference is plausible or its slopes have little curl.
        """
        residual = self._fit.residual
        if not residual > PARAMETERS.min_unexplained_residual:
            return None
        order = self._find_frame_order()
        is_plausible = self._has_plausible_gains()
        is_tolerable = self._is_explained_by_gains() and (
            is_plausible or is_clearly_integrable
            if self._light_count >= PARAMETERS.min_redundant_light_count
            else is_plausible and residual < PARAMETERS.max_few_light_residual
        )
        if not order and (
            is_tolerable
            or not self._exceeds_free_residual(residual, PARAMETERS.max_excess_fraction)
        ):
            return None
        if not self._has_relief():
            return InputError(
                "the shading is the same in every frame, although the lights differ",
                hint="check that each frame is lit by its own light",
            )
        cause = (
            f"the lights do not explain the frames: the residual is {residual:.0%}, "
            f"and {self._free_residual:.0%} under other lights"
        )
        if self._has_names:
            names = ", ".join(self._names[:_MAX_REPORTED_NAMES])
            ellipsis = ", ..." * (self._light_count > _MAX_REPORTED_NAMES)
            cause += f"; the lights were paired in order with {names}{ellipsis}"
        if order:
            remedy = "reorder the lights, or list the frames in filenames.txt"
            return InputError(f"{cause}, but {order}", hint=remedy if self._has_names else None)
        hint = (
            "check that the lights are in the order of the frames, are x y z vectors and not "
            "angles, and belong to this capture"
        )
        return self._add_gloss_hint(InputError(cause, hint=hint))

    def find_response_error(self) -> InputError | None:
        """Return an error unless the frames confirm a response that was assumed to be linear."""
        if self._light_count >= PARAMETERS.min_redundant_light_count:
            return None
        gamma_residual = self._compute_gamma_residual(
            PARAMETERS.gammas[0], np.ones(self._light_count)
        )
        curl, gamma_curl = map(self._shading.compute_relative_curl, (1, PARAMETERS.gammas[0]))
        max_ratio = PARAMETERS.max_linear_ratio
        if self._fit.residual < max_ratio * gamma_residual or (curl < max_ratio * gamma_curl).any():
            return None
        return InputError(
            f"{self._light_count} lights do not confirm that these 8-bit frames are linear",
            hint="set {parameter} to srgb for photographs, or to linear for raw sensor counts",
            parameter="response",
        )

    def _add_gloss_hint(self, error: InputError) -> InputError:
        """Name gloss as an alternative cause, if too few lights exclude it."""
        if self._light_count < (min_count := PARAMETERS.min_redundant_light_count):
            error.hint = (
                f"{error.hint}; under {self._light_count} lights gloss can have the same effect, "
                f"so use at least {min_count} on a glossy subject"
            )
        return error

    def _has_plausible_gains(self) -> bool:
        return bool(self._gains.max() < PARAMETERS.max_gain_range * self._gains.min())

    def _is_explained_by_gains(self) -> bool:
        return self._has_relief() and not self._exceeds_free_residual(self._gain_residual)

    def _has_relief(self) -> bool:
        min_contrast = PARAMETERS.min_contrast_ratio * self._free_residual
        return self._contrast > max(PARAMETERS.min_contrast, min_contrast)

    def _exceeds_free_residual(
        self, residual: float, excess_fraction: float = PARAMETERS.max_corrected_excess_fraction
    ) -> bool:
        return (
            residual > PARAMETERS.max_free_light_ratio * self._free_residual
            and residual**2 - self._free_residual**2 > (excess_fraction * self._contrast) ** 2
        )

    def _generate_models(self) -> Iterator[_Model]:
        for exponent in () if self._shading.is_captured else PARAMETERS.gammas:
            if exponent < 1 and self._light_count < PARAMETERS.min_redundant_light_count:
                continue  # With few lights, this also absorbs a calibration error.
            remedy = "srgb, or to that gamma" if exponent > 1 else "linear"
            error = InputError(
                f"the response curve is wrong: the shading has a gamma of about {exponent:.1f} "
                "after linearization",
                hint=f"set {{parameter}} to {remedy}",
                parameter="response",
            )
            ratio = PARAMETERS.max_gamma_ratios[exponent < 1]
            yield _Model(error, partial(self._compute_gamma_residual, exponent), ratio)
        error = InputError(
            "the frames contain ambient light or a black level, which flattens the relief",
            hint="add a frame with every light off as ambient.png, or set the rig's black_level",
        )
        yield _Model(error, self._compute_ambient_residual)
        if not self._shading.rig.has_near_lights:
            error = InputError(
                "the lamps are near the subject but are given as directions, "
                "which bends a plane into a dome",
                hint="give each light's position_mm in a rig.toml, or measure it with calibrate",
            )
            for distance in PARAMETERS.lamp_distances:
                yield _Model(error, partial(self._compute_near_lamp_residual, distance))
            return
        rotations = range(0, 360, 90)
        for is_mirrored, rotation, z_sign in itertools.product((False, True), rotations, (1, -1)):
            transform = AxisTransform(is_mirrored, rotation)
            steps = [transform.format_correction()] * (transform != IDENTITY)
            if steps := steps + ["negate z"] * (z_sign < 0):
                error = InputError(
                    "the axes of the lights contradict the frames",
                    hint=f"{AXES_HINT}: {' and '.join(steps)} in position_mm and axis",
                )
                rig = _transform_lights(self._shading.rig, transform, z_sign)
                fit = self._shading.fit_rig(rig, is_planar=True)
                yield _Model(error, partial(_compute_gain_residual, fit))

    def _compute_gamma_residual(self, exponent: float, gains: Float64Array) -> float:
        """Return the residual with the counts raised to `exponent`, on the scale of the counts."""
        # Gains that were fitted to encoded counts are encoded too; the given irradiance is not.
        counts = np.maximum(self._shading.counts / gains, 0) ** exponent
        return replace(self._fit, counts=counts * self._inverse_irradiance).residual / exponent

    def _compute_ambient_residual(self, gains: Float64Array) -> float:
        if self._light_count < PARAMETERS.min_redundant_light_count:
            return np.nan
        constant = self._inverse_irradiance / gains
        constant = (constant / constant.mean(1, keepdims=True))[..., None]
        lights = np.dstack([np.broadcast_to(self._fit.lights, (*constant.shape[:2], 3)), constant])
        fit = replace(self._fit.with_gains(gains), lights=lights)
        min_fraction, max_fraction = PARAMETERS.ambient_fraction_range
        return (
            fit.residual if min_fraction < np.median(fit.solutions[:, 3]) < max_fraction else np.nan
        )

    def _compute_near_lamp_residual(self, distance: float, gains: Float64Array) -> float:
        return self._shading.fit_near_lamps(self._fit.with_gains(gains), distance).residual

    def _find_frame_order(self) -> str | None:
        """Return a description of the order of the frames that explains them, if one does."""
        max_residual = PARAMETERS.max_model_ratio * self._fit.residual
        if not (self._free_residual < max_residual and self._has_relief()):
            return None
        indices = list(range(self._light_count))
        orders = {"alphabetical order fits": sorted(indices, key=self._names.__getitem__)}
        if self._light_count <= PARAMETERS.max_exchange_light_count:
            for first, second in itertools.combinations(indices, 2):
                order = indices.copy()
                order[first], order[second] = second, first
                orders[f"exchanging {self._names[first]} and {self._names[second]} fits"] = order
        residuals = {
            description: LambertianFit(
                self._shading.counts[:, order] * self._inverse_irradiance,
                self._fit.clipped[:, order],
                self._fit.lights,
            ).residual
            for description, order in orders.items()
        }
        # Symmetric lights fit several orders equally, and the first is the likeliest.
        return next(
            (
                description
                for description, residual in residuals.items()
                if residual < max_residual and not self._exceeds_free_residual(residual)
            ),
            None,
        )


def _compute_gain_residual(fit: LambertianFit, gains: Float64Array) -> float:
    return fit.with_gains(gains).residual


def _transform_lights(rig: Rig, transform: AxisTransform, z_sign: int) -> Rig:
    def transform_vector(vector: Sequence[float] | None) -> tuple[float, ...] | None:
        return (*transform.matrix @ vector[:2], z_sign * vector[2]) if vector else None

    lights = tuple(
        light.model_copy(
            update={
                name: transform_vector(getattr(light, name)) for name in ("position_mm", "axis")
            }
        )
        for light in rig.lights
    )
    return rig.model_copy(update={"lights": lights})
