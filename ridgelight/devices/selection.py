"""Selection of devices for set-up and diagnosis, with or without a rig file."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ridgelight.devices.device_lock import lock_devices
from ridgelight.devices.factory import (
    is_simulated_rig,
    load_live_rig,
    load_rig_description,
    replace_camera_settings,
)
from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_acquisition.device_settings import CHANNEL_COUNT, Devices, RingSettings
from ridgelight_acquisition.drivers.factory import create_drivers, get_device_settings
from ridgelight_acquisition.drivers.genicam import gentl
from ridgelight_acquisition.drivers.genicam.camera import GenICamCamera
from ridgelight_acquisition.drivers.genicam.configuration import list_trigger_sources
from ridgelight_acquisition.drivers.genicam.node_map import NodeMap
from ridgelight_acquisition.rig import MIN_LIGHT_COUNT, Light, Rig
from ridgelight_acquisition.scanner import Scanner
from ridgelight_core.errors import InputError


@dataclass(frozen=True)
class DeviceSelection:
    """A rig file, and overrides of the devices that it names.

    Attributes
    ----------
    rig : str, Path or None
        Path of a ``rig.toml``, ``"sim"``, ``"sim:FILE"``, or None for the connected devices.
    cti : str, Path or None
        Path of the GenTL producer.
    port : str or None
        Serial port of the ring.
    light_count : int
        Number of evenly spaced lights to assume if `rig` is None.
    serial : str or None
        Serial number of the camera.
    """

    rig: str | Path | None = None
    cti: str | Path | None = None
    port: str | None = None
    light_count: int = 8
    serial: str | None = None

    def resolve_rig(self) -> Rig:
        """Return the rig of the file, or a generic ring, with the overrides applied."""
        rig = load_live_rig(self.rig) if self.rig else _create_generic_rig(self.light_count)
        if self.port:
            devices = get_device_settings(rig)
            wiring = devices.ring.model_dump(include={"channels", "settle_us", "ready_level"})
            devices = devices.model_copy(update={"ring": RingSettings(port=self.port, **wiring)})
            rig = rig.model_copy(update={"devices": devices})
        if self.serial:
            rig = replace_camera_settings(rig, serial=self.serial)
        if self.cti:
            rig = replace_camera_settings(rig, cti=str(Path(self.cti).expanduser().absolute()))
        return rig

    @contextmanager
    def open_scanner(self) -> Iterator[Scanner]:
        """Yield a scanner on the selected devices. The simulator shows a static, level hand."""
        if is_simulated_rig(self.rig):
            from ridgelight_sim.devices import SimulatedRig  # Slow to import.
            from ridgelight_sim.presentation import Presentation

            simulated_rig = SimulatedRig(load_rig_description(str(self.rig)))
            simulated_rig.present(Presentation(tilt_deg=0, tremor_px=0, flicker=0))
            yield simulated_rig.scanner()
            return
        rig = self.resolve_rig()
        with lock_devices(self.rig or "the ring", rig):
            rig = rig if self.rig else _adapt_to_camera(rig)
            with Scanner(*create_drivers(rig), rig) as scanner:
                yield scanner


def compute_light_azimuths(light_count: int) -> list[float]:
    """Return evenly spaced angles in radians, counterclockwise from the image's right."""
    if not MIN_LIGHT_COUNT <= light_count <= CHANNEL_COUNT:
        raise InputError(
            f"a ring has {MIN_LIGHT_COUNT} to {CHANNEL_COUNT} lights, not {light_count}"
        )
    return [2 * math.pi * index / light_count for index in range(light_count)]


def _create_generic_rig(light_count: int) -> Rig:
    # Diagnosis uses only the azimuths, so the elevation is arbitrary.
    lights = tuple(
        Light(direction=(math.cos(azimuth), math.sin(azimuth), 1.5))
        for azimuth in compute_light_azimuths(light_count)
    )
    return Rig(lights=lights, devices=Devices())


def _adapt_to_camera(rig: Rig) -> Rig:
    """Return `rig` with the trigger mode and the white level of the connected camera."""
    settings = get_device_settings(rig).camera
    with (
        gentl.select_camera(settings.cti, settings.serial) as discovered_camera,
        gentl.open_camera(discovered_camera) as acquirer,
        gentl.translate_errors(f"{discovered_camera} does not respond"),
    ):
        sources = list_trigger_sources(NodeMap(acquirer.remote_device.node_map))
    trigger = "software" if sources == ["Software"] else "hardware"
    rig = replace_camera_settings(rig, trigger=trigger)
    with closing(GenICamCamera(get_device_settings(rig))) as camera:
        camera.open()
        white_level = camera.configuration.pixel_format.white_level
    model = CameraModel(fx=1, fy=1, cx=0, cy=0, white_level=white_level)
    return rig.model_copy(update={"camera": model})
