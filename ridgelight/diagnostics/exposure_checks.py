"""Checks of synchronization, LEDs, exposure and ambient light, from frames of a matte card."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ridgelight.diagnostics.diagnostic_frames import DiagnosticFrames
from ridgelight.diagnostics.finding import Finding
from ridgelight.diagnostics.wiring_check import format_light
from ridgelight_acquisition.camera_model import SATURATION_FRACTION
from ridgelight_acquisition.drivers.factory import get_white_level
from ridgelight_acquisition.rig import Rig
from ridgelight_core.array_types import Float32Array


@dataclass(frozen=True)
class ExposureLimits:
    """Limits of the exposure checks. Empirical, tested on simulated frames only.

    A level is a fraction of the white level. A ratio is relative to the signal of a typical LED,
    which is the percentile `typical_led_percentile` over all LEDs.
    """

    typical_led_percentile: float = 75
    min_signal_level: float = 0.01
    leakage_noise_level: float = 0.005
    max_leakage_ratio: float = 0.05
    dead_led_ratio: float = 0.15
    weak_led_ratio: float = 0.6
    peak_percentile: float = 99
    min_peak_level: float = 0.15
    max_clipped_fraction: float = 0.005
    saturated_ambient_level: float = 0.98
    max_ambient_ratio: float = 0.5
    max_flicker_ratio: float = 0.02


DEFAULT_EXPOSURE_LIMITS = ExposureLimits()


def check_frames(
    frames: DiagnosticFrames, rig: Rig, limits: ExposureLimits = DEFAULT_EXPOSURE_LIMITS
) -> Iterator[Finding]:
    """Yield the findings ``step``, ``leds``, ``exposure``, ``ambient`` and ``flicker``.

    The checks stop at a fault that would invalidate the remaining ones.
    """
    subject_mask = frames.subject_mask
    ambient_levels = frames.ambient[:, subject_mask].mean(1)
    interleaved_levels = frames.interleaved[:, subject_mask].mean(1)
    led_levels = frames.led_signal[:, subject_mask].mean(1)
    signal_level = float(np.percentile(led_levels, limits.typical_led_percentile))
    flicker_level = float(np.ptp(ambient_levels))
    leakage_level = float(interleaved_levels.max() - ambient_levels.max())

    metadata = {"leak": leakage_level}
    max_leakage_level = max(limits.max_leakage_ratio * signal_level, limits.leakage_noise_level)
    if leakage_level > max_leakage_level + flicker_level:
        text = "frames are not synchronized with the lights: an LED is visible in dark frames"
        advice = "increase trigger_delay_us or readout_us, and disable any trigger delay or filter"
        yield Finding("step", "fault", text, advice, metadata)
        return
    yield Finding("step", "ok", "each frame is exposed to its own light only", None, metadata)
    if ambient_levels.mean() >= limits.saturated_ambient_level:
        advice = "shade the rig with its hood, or reduce exposure_us"
        yield Finding("ambient", "fault", "the ambient light alone saturates the frame", advice)
        return
    if signal_level < limits.min_signal_level:
        advice = "hold a matte card in view; check the lens cap, and the LED supply and ground"
        yield Finding("leds", "fault", "the camera receives no light from the LEDs", advice)
        return
    yield _check_leds(led_levels / [light.intensity for light in rig.lights], rig, limits)
    yield _check_exposure(frames.illuminated[:, subject_mask], limits)

    black_level = (rig.camera.black_level if rig.camera else 0.0) / get_white_level(rig)
    ambient_ratio = max(0.0, float(ambient_levels.mean()) - black_level) / signal_level
    yield _check_ratio(
        "ambient",
        ambient_ratio,
        limits.max_ambient_ratio,
        f"the ambient light is {ambient_ratio:.0%} of an LED's",
        "shade the rig with its hood, and point its opening away from windows and lamps",
    )
    flicker_ratio = flicker_level / signal_level
    mains_hz = rig.devices and rig.devices.mains_hz
    yield _check_ratio(
        "flicker",
        flicker_ratio,
        limits.max_flicker_ratio,
        f"the ambient light varies by {flicker_ratio:.1%} of an LED's between frames",
        f"check that the mains is at {mains_hz} Hz, and shade the rig from dimmed lamps and screens"
        if mains_hz
        else "set mains_hz = 50 or 60 in [devices], with exposure_us = 10000 or 8333",
    )


def _check_ratio(check: str, ratio: float, max_ratio: float, text: str, advice: str) -> Finding:
    if ratio > max_ratio:
        return Finding(check, "warning", text, advice, {"share": ratio})
    return Finding(check, "ok", text, None, {"share": ratio})


def _check_leds(led_levels: NDArray[Any], rig: Rig, limits: ExposureLimits) -> Finding:
    ratios = led_levels / np.percentile(led_levels, limits.typical_led_percentile)
    dead_indices = np.flatnonzero(ratios < limits.dead_led_ratio).tolist()
    weak_indices = np.flatnonzero(ratios < limits.weak_led_ratio).tolist()
    metadata = {"levels": ratios.round(3).tolist(), "dead": dead_indices, "weak": weak_indices}
    if dead_indices:
        text = "dead: " + ", ".join(format_light(index, rig) for index in dead_indices)
        advice = "check the LED, its polarity and its driver"
        return Finding("leds", "fault", text, advice, metadata)
    if weak_indices:
        text = "weak: " + ", ".join(
            f"{format_light(index, rig)} at {ratios[index]:.0%}" for index in weak_indices
        )
        advice = "hold the card level; then check the LED's alignment and its driver's resistor"
        return Finding("leds", "warning", text, advice, metadata)
    text = f"all {len(ratios)} LEDs work, the weakest at {ratios.min():.0%}"
    return Finding("leds", "ok", text, None, metadata)


def _check_exposure(subject_levels: Float32Array, limits: ExposureLimits) -> Finding:
    clipped_fraction = float((subject_levels >= SATURATION_FRACTION).mean(1).max())
    peak_level = float(np.percentile(subject_levels, limits.peak_percentile))
    metadata = {"clipped": clipped_fraction, "peak": peak_level}
    if clipped_fraction > limits.max_clipped_fraction:
        text = f"{clipped_fraction:.1%} of the subject is clipped"
        advice = "close the aperture, or reduce gain_db or exposure_us, until skin peaks near 70%"
        return Finding("exposure", "warning", text, advice, metadata)
    text = f"the subject peaks at {peak_level:.0%} of the white level, without clipping"
    if peak_level < limits.min_peak_level:
        advice = "open the aperture, or increase exposure_us or gain_db, until skin peaks near 70%"
        return Finding("exposure", "warning", text, advice, metadata)
    return Finding("exposure", "ok", text, None, metadata)
