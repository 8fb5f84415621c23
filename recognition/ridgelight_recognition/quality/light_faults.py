"""Detection of dead and weak LEDs from the brightness of a scan's frames.

The brightness of a subject is nearly linear in the direction of the light, whatever its pose, so
the other lights predict that of each one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.camera_model import SATURATION_FRACTION
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import Scan
from ridgelight_core.array_types import Float64Array
from ridgelight_core.limit_check import LimitCheck
from ridgelight_recognition.geometry2d import downsample_image
from ridgelight_recognition.quality.advice import Advice

LED_GATE = "leds"


@dataclass(frozen=True)
class LightFaultParameters:
    """Parameters of the detection. All values are empirical, from simulated hands."""

    samples_per_side: int = 64
    # The subject exceeds this fraction of a percentile of the brightness.
    subject_ratio: float = 0.4
    subject_percentile: float = 95
    # Nothing is inferred if the LEDs give less than this multiple of the ambient light or this
    # fraction of the white level, or if a lit frame is this much darker than the ambient frame.
    min_ambient_ratio: float = 0.4
    min_signal_level: float = 0.002
    min_relative_level: float = -0.25
    # A screen glows and mirrors some lights only, so above this ratio of the ambient frame's peak
    # to the LEDs', several dark frames do not imply dead lights.
    max_glow_ratio: float = 0.5
    # Relative to the brightest light.
    dark_level: float = 0.08
    # Relative to the prediction of the other lights.
    dead_gain: float = 0.35
    weak_gain: float = 0.72
    min_prediction_count: int = 5
    # The attack checks have been measured with this many lights of the primary band.
    min_working_count: int = 7
    # An unlit frame differs from the ambient frame by less than these fractions of the white level
    # at these percentiles. The first detects a lit backdrop, and the second a lit hand without one.
    unlit_percentiles: tuple[float, float] = (50, 98)
    max_unlit_levels: tuple[float, float] = (0.0003, 0.02)
    max_flicker_ratio: float = 2.0  # between two frames; averaging reduces it


LIGHT_FAULT_PARAMETERS = LightFaultParameters()


@dataclass(frozen=True)
class LightFaults:
    """The failed lights of a scan.

    Attributes
    ----------
    dead : tuple of int
        Indices of the lights that are too dark to use.
    weak : dict
        Measured over nominal intensity, by light index.
    """

    dead: tuple[int, ...] = ()
    weak: dict[int, float] = field(default_factory=dict)


def find_light_faults(
    scan: Scan, parameters: LightFaultParameters = LIGHT_FAULT_PARAMETERS
) -> LightFaults | None:
    """Return the dead and weak lights, or None if the frames do not show them reliably."""
    if (measurement := _measure_levels(scan, parameters)) is None:
        return None
    rig, (levels, glow_ratio) = scan.rig, measurement
    gains = np.where(levels > parameters.dark_level * levels.max(), 1.0, 0.0)
    design = np.c_[np.ones(len(levels)), rig.compute_light_directions()[:, :2]]

    def predict_levels(indices: list[int]) -> Float64Array:
        coefficients = np.linalg.lstsq(design[indices], levels[indices])[0]
        return np.maximum(design @ coefficients, 1e-9)

    trusted = [index for index in rig.primary_indices if gains[index]]
    while len(trusted) > parameters.min_prediction_count:
        subsets = [[other for other in trusted if other != index] for index in trusted]
        residuals = [np.linalg.norm((predict_levels(rest) - levels)[rest]) for rest in subsets]
        outlier = trusted[best := int(np.argmin(residuals))]
        gain = levels[outlier] / predict_levels(subsets[best])[outlier]
        if gain >= parameters.weak_gain:
            break
        gains[outlier], trusted = gain, subsets[best]
    # Reflectance differs between the bands, so secondary lights are compared with each other.
    if trusted and (secondary := [index for index in rig.secondary_indices if gains[index]]):
        ratios = (levels / predict_levels(trusted))[secondary]
        gains[secondary] = ratios / ratios.max()
    if scan.channels:  # A color camera needs no secondary light, and may not see it.
        gains[rig.secondary_indices] = 1
    is_dead = gains < parameters.dead_gain
    if is_dead.sum() > 1 and glow_ratio > parameters.max_glow_ratio:
        return None
    weak_indices = np.flatnonzero(~is_dead & (gains < parameters.weak_gain)).tolist()
    weak = {index: float(gains[index]) for index in weak_indices}
    return LightFaults(tuple(np.flatnonzero(is_dead).tolist()), weak)


def are_frames_unlit(
    frames: Sequence[NDArray[Any]],
    ambient_frames: Sequence[NDArray[Any]],
    rig: Rig,
    parameters: LightFaultParameters = LIGHT_FAULT_PARAMETERS,
) -> bool:
    """Return whether `frames` show only the light of `ambient_frames`; False if that is unknown."""
    if not (rig.camera and rig.camera.white_level):
        return False
    black_level, white_level = rig.camera.black_level, rig.camera.white_level
    lit, unlit = (
        (downsample_image(mean, parameters.samples_per_side)[0] - black_level)
        / (white_level - black_level)
        for mean in (np.mean(stack, 0, np.float32) for stack in (frames, ambient_frames))
    )
    if np.percentile(unlit, parameters.unlit_percentiles[1]) >= SATURATION_FRACTION:
        return False
    flicker_gain = np.median(lit) / max(float(np.median(unlit)), 1e-9)
    max_gain = parameters.max_flicker_ratio ** (1 / len(ambient_frames))
    differences = abs(lit - np.clip(flicker_gain, 1 / max_gain, max_gain) * unlit)
    levels = np.percentile(differences, parameters.unlit_percentiles)
    return bool((levels < parameters.max_unlit_levels).all())


def check_working_lights(
    rig: Rig, faults: LightFaults, parameters: LightFaultParameters = LIGHT_FAULT_PARAMETERS
) -> LimitCheck:
    """Check that enough lights remain for the attack checks, and that no band is lost."""
    dead, primary, secondary = set(faults.dead), rig.primary_indices, rig.secondary_indices
    has_enough = len(set(primary) - dead) >= min(len(primary), parameters.min_working_count)
    if has_enough and not (secondary and dead.issuperset(secondary)):
        return LimitCheck(LED_GATE, True)
    lights = ", ".join(f"light {index}" for index in faults.dead)
    return Advice.LIGHTS_FAILED.create_failure(LED_GATE, lights=lights)


def compensate_light_faults(scan: Scan, faults: LightFaults) -> Scan:
    """Return `scan` without its dead lights, and with the measured intensity of its weak ones."""
    if faults.weak:
        lights = tuple(
            light.model_copy(update={"intensity": light.intensity * faults.weak.get(index, 1)})
            for index, light in enumerate(scan.rig.lights)
        )
        scan = replace(scan, rig=scan.rig.model_copy(update={"lights": lights}))
    working_indices = [index for index in range(len(scan.frames)) if index not in faults.dead]
    return scan.with_lights(working_indices) if faults.dead else scan


def _measure_levels(
    scan: Scan, parameters: LightFaultParameters
) -> tuple[Float64Array, float] | None:
    """Return each light's relative brightness over its nominal irradiance, and the glow ratio."""
    if scan.ambient is None:
        return None
    rig, stride = scan.rig, max(1, max(scan.shape) // parameters.samples_per_side)
    ambient = scan.ambient[::stride, ::stride].astype(float).ravel()
    signals = scan.frames[:, ::stride, ::stride].reshape(len(rig.lights), -1) - ambient
    # The second brightest sample is independent of dead lights, and of one light's highlight.
    brightness = np.sort(signals, 0)[-2]
    peak = np.percentile(brightness, parameters.subject_percentile)
    white_level = scan.white_level if np.isfinite(scan.white_level) else 0
    if peak <= parameters.min_signal_level * white_level:
        return None
    is_subject = brightness > parameters.subject_ratio * peak
    ambient -= rig.camera.black_level if rig.camera else 0
    ambient_level = np.median(ambient[is_subject])
    levels = np.median(signals[:, is_subject] / brightness[is_subject], axis=1)
    is_outshone = np.median(brightness[is_subject]) < parameters.min_ambient_ratio * ambient_level
    if is_outshone or levels.min() < parameters.min_relative_level:
        return None
    irradiances = np.array([light.intensity for light in rig.lights])
    irradiances *= np.maximum(rig.compute_light_directions()[:, 2], 0.1)
    if rig.has_near_lights:
        offsets = rig.get_light_positions() + np.array([0, 0, rig.working_distance_mm])
        irradiances /= (offsets**2).sum(1)
    glow_ratio = float(np.percentile(ambient, parameters.subject_percentile) / peak)
    return levels * irradiances.mean() / irradiances, glow_ratio
