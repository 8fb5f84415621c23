"""Selection of the ring's port by USB identity."""

import pytest
from serial.tools.list_ports_common import ListPortInfo

from ridgelight_acquisition.device_settings import RingSettings
from ridgelight_acquisition.drivers.genicam.camera import GenICamCamera
from ridgelight_acquisition.drivers.led_ring.controller import SerialRing
from ridgelight_acquisition.drivers.led_ring.port_discovery import find_port
from ridgelight_acquisition.scanner import Scanner
from ridgelight_core.errors import DeviceError
from tests.support.emulator.scenes import has_expected_frames

pytest_plugins = ["tests.support.emulator.fixtures"]


def create_port_info(device_name, vid, pid, location=None, serial_number=None):
    info = ListPortInfo(device_name, skip_link_detection=True)
    info.vid, info.pid, info.location, info.serial_number = vid, pid, location, serial_number
    return info


MODEM = create_port_info("modem", 0x1199, 0x9071, "1-1")
FIRST_NANO = create_port_info("nano-1", 0x1A86, 0x7523, "1-2")
SECOND_NANO = create_port_info("nano-2", 0x1A86, 0x7523, "1-3")


def test_find_port_unique_match_returns_device_name():
    assert find_port(RingSettings(), [MODEM, FIRST_NANO]) == "nano-1"
    assert find_port(RingSettings(usb_id="1A86:7523"), [MODEM, FIRST_NANO]) == "nano-1"
    assert find_port(RingSettings(usb_location="1-3"), [FIRST_NANO, SECOND_NANO]) == "nano-2"


def test_find_port_ambiguous_match_lists_settings():
    with pytest.raises(DeviceError, match='usb_location = "1-2" for nano-1'):
        find_port(RingSettings(), [FIRST_NANO, SECOND_NANO])


def test_find_port_no_match_names_criteria():
    with pytest.raises(DeviceError, match="usb_serial X1"):
        find_port(RingSettings(usb_serial="X1"), [FIRST_NANO])


def test_find_port_renamed_after_replug_reconnects(emulator, exit_stack):
    def resolve_port(settings):
        ports = [
            create_port_info("other", 0x0403, 0x6001, serial_number="B7777"),
            create_port_info(str(emulator.port), 0x0403, 0x6001, serial_number="A5028"),
        ]
        return find_port(settings, ports)

    rig = emulator.create_rig(ring={"port": None, "usb_serial": "A5028"})
    camera = GenICamCamera(rig.devices, rig.camera)
    ring = SerialRing(rig.devices, lambda: camera.configuration.timing, resolve_port)
    scanner = exit_stack.enter_context(Scanner(camera, ring, rig))
    scanner.scan()
    emulator.call_in_loop(emulator.unplug_ring)
    emulator.port = emulator.directory / "renamed"
    emulator.call_in_loop(emulator.plug_ring)
    assert has_expected_frames(scanner.scan())
    assert ring.transport.port.endswith("renamed")
