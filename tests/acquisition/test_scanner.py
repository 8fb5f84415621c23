"""Synchronization of lights and exposures on the real drivers, measured in emulated cycles."""

import numpy as np
import pytest

from ridgelight_acquisition.scan import DARK
from ridgelight_core.errors import DeviceError
from tests.support.emulator.board import CYCLES_PER_S, CYCLES_PER_US
from tests.support.emulator.camera import EmulatedCamera
from tests.support.emulator.scenes import create_small_rig, has_expected_frames

pytest_plugins = ["tests.support.emulator.fixtures"]


@pytest.mark.parametrize("settings", [{}, {"ready_line": "Line2"}, {"trigger": "software"}])
@pytest.mark.parametrize(
    ("is_rolling", "omitted_features"), [(False, ()), (True, ()), (True, ("SensorShutterMode",))]
)
def test_scan_exposes_every_row_to_one_light(
    create_emulator, create_scanner, settings, is_rolling, omitted_features
):
    camera = EmulatedCamera(
        readout_us=6000.0, rolling_shutter=is_rolling, omitted_features=omitted_features
    )
    scan = create_scanner(create_emulator(camera).create_rig(camera=settings)).scan()
    channel_masks = [list(exposure.cycles_by_channel_mask) for exposure in camera.exposures[-5:]]
    assert channel_masks == [[0 if index == DARK else 1 << index] for index in scan.order]


def test_scan_with_ready_line_adds_under_500_us_per_frame(create_emulator, create_scanner):
    emulator = create_emulator(EmulatedCamera(readout_us=4400.0))
    settings = {"exposure_us": 10_000, "ready_line": "Line2"}
    create_scanner(emulator.create_rig(create_small_rig(8), camera=settings)).scan()
    periods = np.diff([exposure.start_cycle for exposure in emulator.camera.exposures[-9:]])
    assert periods.max() < (10_000 + 4400 + 500) * CYCLES_PER_US  # Includes the settling time.


@pytest.mark.parametrize(
    ("omitted_features", "settings"),
    [((), {}), (("SensorReadoutTime",), {}), ((), {"ready_line": "Line2", "readout_us": 18_000})],
)
def test_scan_slow_readout_sends_no_trigger_during_it(
    create_emulator, create_scanner, omitted_features, settings
):
    camera = EmulatedCamera(readout_us=19_000.0, omitted_features=omitted_features)
    scanner = create_scanner(create_emulator(camera).create_rig(camera=settings))
    assert has_expected_frames(scanner.scan())
    assert (camera.ignored_trigger_count, scanner.spoiled) == (0, 0)


def test_scan_readout_setting_too_short_raises(create_emulator, create_scanner):
    emulator = create_emulator(EmulatedCamera(readout_us=3000.0))
    scanner = create_scanner(emulator.create_rig(camera={"readout_us": 1000}), frame_timeout_s=0.3)
    with pytest.raises(DeviceError, match="increase readout_us"):
        scanner.scan()
    assert emulator.camera.ignored_trigger_count


@pytest.mark.parametrize("mains_hz", [50, 60])
def test_scan_with_mains_frequency_samples_one_flicker_phase(emulator, create_scanner, mains_hz):
    def measure_ambient_levels(rig):
        with create_scanner(rig) as scanner:
            scanner.scan()
        exposures = emulator.camera.exposures[-5:]
        cycles = np.array([np.linspace(item.start_cycle, item.end_cycle) for item in exposures])
        return np.mean(np.sin(2 * np.pi * mains_hz * cycles / CYCLES_PER_S) ** 2, axis=1)

    assert np.ptp(measure_ambient_levels(emulator.create_rig(mains_hz=mains_hz))) < 0.04
    assert np.ptp(measure_ambient_levels(emulator.create_rig())) > 0.5


def test_scan_spurious_trigger_replacing_real_one_fails_timestamp_check(emulator, create_scanner):
    scanner = create_scanner(emulator.create_rig(mains_hz=50, camera={"exposure_us": 4500}))
    scanner.open()
    emulator.inject_fault("stray_trigger")
    assert has_expected_frames(scanner.scan())
    assert "timestamps do not match" in scanner.last_error.message
    assert emulator.camera.ignored_trigger_count


def test_scan_extra_frame_without_timestamps_causes_retry(create_emulator, create_scanner):
    emulator = create_emulator(EmulatedCamera(timestamp_unit=None))
    scanner = create_scanner(emulator.create_rig(mains_hz=50))
    emulator.inject_fault("stray_trigger")
    assert has_expected_frames(scanner.scan())
    assert "more frames than were triggered" in scanner.last_error.message


@pytest.mark.parametrize("unit", ["ns", None])
def test_scan_extra_frame_with_link_latency_causes_retry(create_emulator, create_scanner, unit):
    """With a ready line, a spurious frame just before a scan has the interval of a real one."""
    camera = EmulatedCamera(readout_us=40_000.0, link_latency_us=35_000, timestamp_unit=unit)
    emulator = create_emulator(camera)
    scanner = create_scanner(emulator.create_rig(camera={"ready_line": "Line2"}))
    start_sequence = scanner.ring.start_sequence

    def start_after_spurious_trigger(light_indices):
        if not scanner.spoiled:
            emulator.call_in_loop(camera.receive_trigger)
        start_sequence(light_indices)

    scanner.ring.start_sequence = start_after_spurious_trigger
    assert has_expected_frames(scanner.scan())
    assert scanner.spoiled == 1


def test_scan_software_trigger_calls_back_after_light_is_off(emulator, create_scanner):
    scanner = create_scanner(emulator.create_rig(camera={"trigger": "software"}))

    def exceed_max_on_time(step_index, light_index, pixels):
        if step_index < 2:  # At least one of these steps is not dark.
            emulator.advance_time(260)

    assert has_expected_frames(scanner.scan(exceed_max_on_time))
    assert scanner.spoiled == 0
