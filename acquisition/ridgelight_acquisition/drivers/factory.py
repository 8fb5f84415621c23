"""Creation of the drivers that a rig describes."""

from ridgelight_acquisition.device_settings import CHANNEL_COUNT, Devices
from ridgelight_acquisition.drivers.genicam.camera import GenICamCamera
from ridgelight_acquisition.drivers.genicam.gentl import import_harvesters
from ridgelight_acquisition.drivers.led_ring.controller import SerialRing
from ridgelight_acquisition.rig import Rig
from ridgelight_core.errors import InputError


def get_device_settings(rig: Rig) -> Devices:
    """Return the ``[devices]`` table of `rig`, or raise `InputError` if it has none."""
    if rig.devices is None:
        raise InputError("the rig has no [devices] table, so it describes saved images only")
    return rig.devices


def get_white_level(rig: Rig) -> float:
    """Return the ``white_level`` of `rig`, or raise `InputError` if it has none."""
    if rig.camera is None or rig.camera.white_level is None:
        raise InputError("a live rig requires white_level in [camera], such as 4095 for 12 bits")
    return rig.camera.white_level


def create_drivers(rig: Rig) -> tuple[GenICamCamera, SerialRing]:
    """Return the camera driver and the ring driver of `rig`, both closed."""
    devices = get_device_settings(rig)
    get_white_level(rig)  # Required, because it selects the bit depth.
    light_count, channels = len(rig.lights), devices.ring.channels
    if light_count > CHANNEL_COUNT:
        raise InputError(
            f"the rig has {light_count} lights, but the ring has {CHANNEL_COUNT} channels"
        )
    if channels is not None and len(channels) != light_count:
        raise InputError(f"[devices.ring] lists {len(channels)} channels for {light_count} lights")
    import_harvesters()  # Fails before any device is opened, and cannot succeed on a retry.
    camera = GenICamCamera(devices, rig.camera)
    return camera, SerialRing(devices, lambda: camera.configuration.timing)
