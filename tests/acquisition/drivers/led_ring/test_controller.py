"""The ring driver against the real firmware. Durations are measured in emulated cycles."""

import signal
import subprocess
import sys

import pytest
import serial

from ridgelight_acquisition.drivers.led_ring import protocol
from ridgelight_core.errors import DeviceError
from tests.support.emulator.board import CYCLES_PER_MS, CYCLES_PER_S
from tests.support.emulator.scenes import create_small_rig, has_expected_frames

pytest_plugins = ["tests.support.emulator.fixtures"]


HOST_PROGRAM = """
import sys, time
from ridgelight_acquisition.device_settings import Devices, RingSettings
from ridgelight_acquisition.drivers.frame_timing import FrameTiming
from ridgelight_acquisition.drivers.led_ring.controller import SerialRing

devices = Devices(ring=RingSettings(port=sys.argv[1]), timeout_s=60)
ring = SerialRing(devices, lambda: FrameTiming(20_000, 0, 400_000, rolling_shutter=False))
ring.open()
ring.start_sequence(range(16))
print("running", flush=True)
time.sleep(600)
"""


def test_open_locks_port_exclusively(emulator, create_scanner):
    scanner = create_scanner(emulator.create_rig())
    with (
        serial.Serial(str(emulator.port), exclusive=True),
        pytest.raises(DeviceError, match="in use"),
    ):
        scanner.scan()
    scanner.open()
    with pytest.raises(serial.SerialException):
        serial.Serial(str(emulator.port), exclusive=True)


def test_open_during_bootloader_retries_handshake(create_emulator, create_scanner):
    emulator = create_emulator(bootloader_ms=700)
    emulator.advance_time(1)
    assert has_expected_frames(create_scanner(emulator.create_rig()).scan())
    assert len(emulator.board.boot_cycles) == 2


def test_open_other_protocol_version_raises(emulator, create_scanner, monkeypatch):
    monkeypatch.setattr(protocol, "VERSION", 2)
    with pytest.raises(DeviceError, match="firmware flash"):
        create_scanner(emulator.create_rig()).scan()
    assert not emulator.board.list_light_pulses()


def test_scan_after_replug_reopens_port(emulator, create_scanner):
    scanner = create_scanner(emulator.create_rig())
    scanner.scan()
    emulator.call_in_loop(emulator.unplug_ring)
    emulator.call_in_loop(emulator.plug_ring)
    assert has_expected_frames(scanner.scan())
    assert "disconnected" in scanner.last_error.message


@pytest.mark.parametrize("fault", ["serial_noise", "lost_bytes"])
def test_scan_corrupt_serial_data_needs_no_retry(emulator, create_scanner, fault):
    scanner = create_scanner(emulator.create_rig())
    emulator.inject_fault(fault, 0)
    assert has_expected_frames(scanner.scan())
    assert (scanner.spoiled, emulator.trigger_count) == (0, 5)


def test_start_sequence_at_duty_limit_waits_for_cooldown(emulator, create_scanner):
    scanner = create_scanner(emulator.create_rig(camera={"exposure_us": 50_000}))
    while sum(pulse.cycle_count for pulse in emulator.board.list_light_pulses()) < CYCLES_PER_S:
        assert has_expected_frames(scanner.scan())
    assert scanner.spoiled == 0


def test_scan_keyboard_interrupt_switches_light_off(emulator, create_scanner, exit_stack):
    exit_stack.callback(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    scanner = create_scanner(
        emulator.create_rig(create_small_rig(8), camera={"exposure_us": 55_000})
    )
    with pytest.raises(KeyboardInterrupt):
        scanner.scan(lambda step_index, *_: step_index == 1 and signal.raise_signal(signal.SIGINT))
    for _ in range(3):  # The last bytes reach the board between these calls.
        emulator.advance_time(100)
    board = emulator.board
    assert board.list_light_pulses()[-1].end_cycle < board.last_write_cycle + 2 * CYCLES_PER_MS
    assert emulator.trigger_count < 9


def test_sequence_host_killed_ends_within_host_timeout(emulator):
    command = [sys.executable, "-c", HOST_PROGRAM, emulator.port]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as host:
        first_line = host.stdout.readline()
        host.kill()
    assert first_line == b"running\n"
    for _ in range(3):
        emulator.advance_time(500)
    pulses = emulator.board.list_light_pulses()
    assert 1 <= len(pulses) < 16
    assert pulses[-1].end_cycle < emulator.board.last_write_cycle + 503 * CYCLES_PER_MS
