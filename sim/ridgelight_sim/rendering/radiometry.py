"""The signal level that follows from a rig's exposure, gain, optics and LED intensity."""

from typing import NamedTuple

import numpy as np

from ridgelight_acquisition.optics import Optics
from ridgelight_acquisition.rig import Rig
from ridgelight_sim.rendering.camera import get_camera_geometry

NOMINAL_CARD_LEVEL = 0.85
"""Fraction of the white level for a white card that faces an LED at the working distance."""
NOMINAL_EXPOSURE_US = 10_000.0

# Plausible values, not measurements.
_LENS_TRANSMISSION = 0.9
_QUANTUM_EFFICIENCY = 0.55
_MAX_GAIN_DB = 100.0  # Every pixel saturates, and more would overflow.
_PHOTON_ENERGY_J = 3.5e-19  # at 570 nm
# Without [optics], a rig nearer than this is as sensitive as the reference knuckle rig.
_MAX_CLOSE_UP_DISTANCE_MM = 250.0
_CLOSE_UP_GAIN_DB = 6.0


class Radiometry(NamedTuple):
    """The factors from scene to signal.

    Attributes
    ----------
    led_power : float
        Brightness at 1 mm from an LED of intensity 1, before `exposure_scale`.
    exposure_scale : float
        Factor from brightness to the fraction of the white level, for LEDs and ambient light.
    white_level_electrons : float
        The signal at the white level, which sets the noise.
    """

    led_power: float
    exposure_scale: float
    white_level_electrons: float


def compute_radiometry(rig: Rig) -> Radiometry:
    """Return the factors of `rig`, from its ``[optics]`` or else relative to a reference rig.

    With neither ``[optics]`` nor ``[devices]``, the rig is exposed to `NOMINAL_CARD_LEVEL`.
    """
    _, distance_mm = get_camera_geometry(rig)
    settings, default_optics = rig.devices and rig.devices.camera, Optics()
    exposure_scale = settings.exposure_us / NOMINAL_EXPOSURE_US if settings else 1.0
    gain_db = settings.gain_db if settings else 0.0
    optics = rig.optics or default_optics
    if rig.optics:
        default_sensitivity = _compute_sensitivity(default_optics)
        exposure_scale *= _compute_sensitivity(optics) / default_sensitivity
        led_power = default_sensitivity * optics.led_w_per_sr * 1e6  # from m^2 to mm^2
    else:
        if settings and distance_mm < _MAX_CLOSE_UP_DISTANCE_MM:
            gain_db -= _CLOSE_UP_GAIN_DB
        led_power = NOMINAL_CARD_LEVEL / _compute_mean_falloff(rig, weighted=not settings)
    gain = 10 ** (min(gain_db, _MAX_GAIN_DB) / 20)
    return Radiometry(led_power, exposure_scale * gain, optics.full_well_electrons / gain)


def compute_card_level(rig: Rig) -> float:
    """Return the fraction of the white level for a white card that faces an average LED."""
    radiometry = compute_radiometry(rig)
    falloff = _compute_mean_falloff(rig, weighted=True)
    return radiometry.led_power * radiometry.exposure_scale * falloff


def _compute_mean_falloff(rig: Rig, *, weighted: bool) -> float:
    """Return the mean of 1 / distance ** 2 to the subject, optionally weighted by intensity."""
    offsets = rig.get_light_positions() + np.array([0, 0, rig.working_distance_mm])
    weights = np.array([light.intensity if weighted else 1.0 for light in rig.lights])
    return float((weights / (offsets**2).sum(1))[rig.primary_indices].mean())


def _compute_sensitivity(optics: Optics) -> float:
    """Return the fraction of the full well, in the nominal exposure, per W/m^2 on a white card."""
    sensor_irradiance = _LENS_TRANSMISSION / (4 * optics.f_number**2)
    energy_j = sensor_irradiance * (optics.pixel_um * 1e-6) ** 2 * NOMINAL_EXPOSURE_US * 1e-6
    return _QUANTUM_EFFICIENCY * energy_j / _PHOTON_ENERGY_J / optics.full_well_electrons
