"""Verification of the channel wiring without calibration.

A matte card is brighter on the side of a near light, so its brightness gradient gives the azimuth
of the LED on each channel.
"""

import numpy as np
from numpy.typing import NDArray

from ridgelight.diagnostics.diagnostic_frames import DiagnosticFrames
from ridgelight.diagnostics.finding import Finding
from ridgelight_acquisition.rig import Rig
from ridgelight_recognition.quality.light_faults import LightFaults


def check_wiring(
    frames: DiagnosticFrames,
    rig: Rig,
    *,
    min_gradient: float = 0.005,
    max_azimuth_error_deg: float = 30.0,
) -> Finding:
    """Match the observed light azimuths to those of `rig` by linear sum assignment.

    Parameters
    ----------
    frames : DiagnosticFrames
        Frames of a matte card.
    rig : Rig
        Gives the expected azimuths and the configured channels.
    min_gradient : float
        Minimum relative brightness change over the subject's RMS extent that defines an azimuth.
    max_azimuth_error_deg : float
        Maximum difference between an observed azimuth and the one assigned to it.

    Returns
    -------
    Finding
        A fault with the correct ``channels`` if wires are swapped, or a warning if a limit is
        exceeded. Both limits are empirical, tested on simulated frames only.
    """
    from scipy.optimize import linear_sum_assignment  # Slow to import; the preview omits it.

    gradients = _fit_brightness_gradients(frames)
    expected_directions = rig.compute_light_directions() @ [1, 1j, 0]
    errors_deg = np.abs(np.angle(gradients[:, None] * expected_directions.conj(), deg=True))
    # The identity term breaks ties between equal azimuths in favor of the configured wiring.
    cost = errors_deg**2 - np.eye(len(gradients))
    # Azimuths cannot distinguish a light from one of another band that is mounted beside it.
    bands = np.array([light.band for light in rig.lights])
    cost += (bands[:, None] != bands) * (max_azimuth_error_deg / 2) ** 2
    observed_indices, assigned_indices = linear_sum_assignment(cost)
    worst_error_deg = errors_deg[observed_indices, assigned_indices].max()
    if np.abs(gradients).min() < min_gradient or worst_error_deg > max_azimuth_error_deg:
        advice = "fill the view with a flat matte card, and check the light positions in the rig"
        return Finding("channels", "warning", "the LED positions cannot be determined", advice)

    channels = [
        get_channel(int(index), rig) for index in observed_indices[np.argsort(assigned_indices)]
    ]
    azimuths_deg = np.angle(gradients, deg=True).round().astype(int) % 360
    azimuth_text = ", ".join(
        f"{get_channel(index, rig)} at {azimuth}" for index, azimuth in enumerate(azimuths_deg)
    )
    text = f"channel {azimuth_text} degrees counterclockwise from the image's right"
    metadata = {"degrees": azimuths_deg.tolist(), "channels": channels}
    if (observed_indices != assigned_indices).any():
        text = f"the wiring differs from the rig file: {text}"
        advice = f"set channels = {channels} in [devices.ring], or rewire the LEDs"
        return Finding("channels", "fault", text, advice, metadata)
    return Finding("channels", "ok", text, None, metadata)


def check_bands(rig: Rig, *, has_color: bool) -> Finding:
    """Report whether the lights or the camera provide the two bands that detect casts."""
    if has_color or rig.secondary_indices:
        source = "the camera's color channels" if has_color else "the second band of LEDs"
        return Finding("bands", "ok", f"casts are detected with {source}")
    text = "the rig has one spectral band, so a cast of an enrolled hand is accepted"
    advice = 'mount a red LED beside each of two opposite lights, and list them with band = "red"'
    return Finding("bands", "warning", text, advice)


def get_channel(light_index: int, rig: Rig) -> int:
    """Return the ring channel that drives the light `light_index`."""
    channels = rig.devices and rig.devices.ring.channels
    return channels[light_index] if channels else light_index


def format_light(light_index: int, rig: Rig) -> str:
    """Return a label with the light's index, channel and Arduino Nano pin."""
    channel = get_channel(light_index, rig)
    pin = f"D{channel + 3}" if channel < 10 else f"A{channel - 10}"
    return f"light {light_index} (channel {channel}, pin {pin})"


def format_light_faults(faults: LightFaults, rig: Rig) -> list[str]:
    """Return a description of each dead or weak light."""
    return [f"{format_light(index, rig)} is dead" for index in faults.dead] + [
        f"{format_light(index, rig)} is weak, at {gain:.0%}" for index, gain in faults.weak.items()
    ]


def _fit_brightness_gradients(frames: DiagnosticFrames) -> NDArray[np.complex128]:
    """Return each light's least-squares gradient of relative brightness as x + iy, with y up."""
    signal = frames.led_signal
    rows, columns = np.nonzero(frames.subject_mask & (signal.mean(0) > 0))
    ratios = signal[:, rows, columns] / signal[:, rows, columns].mean(0)
    offsets = np.column_stack([columns - columns.mean(), rows.mean() - rows])
    rms_offset = np.sqrt(np.mean(offsets**2)) or 1.0
    gradients = np.linalg.lstsq(offsets / rms_offset, (ratios - ratios.mean(1, keepdims=True)).T)[0]
    return gradients[0] + 1j * gradients[1]
