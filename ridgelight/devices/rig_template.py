"""Generation of an initial ``rig.toml`` for the connected devices."""

import math
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import tomlkit

from ridgelight.devices.selection import DeviceSelection, compute_light_azimuths
from ridgelight_acquisition.device_settings import CHANNEL_COUNT, RingSettings
from ridgelight_acquisition.drivers.genicam import gentl
from ridgelight_acquisition.drivers.led_ring.port_discovery import find_port, get_port_setting
from ridgelight_acquisition.rig import Rig
from ridgelight_core.errors import InputError


def write_rig_template(
    output_path: Path, trait: str, selection: DeviceSelection, *, has_red_lights: bool = False
) -> None:
    """Write the reference rig of `trait`, with its comments, for the devices of `selection`.

    With `has_red_lights`, two red lights follow those of `selection`.

    Raises
    ------
    InputError
        If the ring has too few channels.
    FileExistsError
        If `output_path` exists.
    DeviceError
        If the camera or the ring is not connected, or the selection is ambiguous.
    """
    red_indices = Rig.reference(trait).secondary_indices  # Also validates `trait`.
    template_path = resources.files("ridgelight_acquisition") / "rigs" / f"{trait}.toml"
    document: Any = tomlkit.parse(template_path.read_text("utf-8"))
    first_light = document["lights"][0].unwrap()
    red_lights = [document["lights"][index].unwrap() for index in red_indices if has_red_lights]
    if red_lights and selection.light_count + len(red_lights) > CHANNEL_COUNT:
        raise InputError(f"a ring has at most {CHANNEL_COUNT} lights, including the red ones")
    document["lights"] = [
        first_light
        | {
            "position_mm": _rotate_about_optical_axis(first_light["position_mm"], azimuth, 1),
            "axis": _rotate_about_optical_axis(first_light["axis"], azimuth, 4),
        }
        for azimuth in compute_light_azimuths(selection.light_count)
    ] + red_lights
    with gentl.select_camera(selection.cti, selection.serial) as camera:
        document["devices"]["camera"].update(cti=str(camera.producer_path), serial=camera.serial)
    port = find_port(RingSettings(port=selection.port))
    document["devices"]["ring"].update(get_port_setting(port))
    with output_path.open("x", encoding="utf-8") as file:
        tomlkit.dump(document, file)


def _rotate_about_optical_axis(
    vector: Sequence[float], angle_rad: float, decimal_count: int
) -> list[float]:
    """Rotate a vector that lies in the x-z plane, and round its components."""
    x, _, z = vector
    rotated = x * math.cos(angle_rad), x * math.sin(angle_rad), z
    return [round(value, decimal_count) + 0.0 for value in rotated]  # + 0.0 normalizes -0.0.
