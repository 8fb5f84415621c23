"""The contract of `Camera` and `LightRing`, for simulated devices and for the real drivers."""

from typing import Any, NamedTuple, get_args

import numpy as np
import pytest

from ridgelight.testing import DeviceContract
from ridgelight_acquisition.scan import DARK
from ridgelight_acquisition.scanner import Scanner
from ridgelight_core.errors import DeviceError, InputError
from ridgelight_sim.devices import Fault, SimulatedRig
from tests.support.emulator.scenes import LightCodedScene, create_small_rig, has_expected_frames

pytest_plugins = ["tests.support.emulator.fixtures"]

SCENE = LightCodedScene()
CAMERA_SETTINGS_BY_VARIANT = {
    "simulated": {},
    "simulated-software": {"trigger": "software"},
    "real-timer": {},
    "real-ready-line": {"ready_line": "Line2"},
    "real-software": {"trigger": "software"},
}


class DevicesUnderTest(NamedTuple):
    scanner: Scanner
    inject_fault: Any


@pytest.fixture(params=CAMERA_SETTINGS_BY_VARIANT)
def devices(request):
    settings = CAMERA_SETTINGS_BY_VARIANT[request.param]
    if request.param.startswith("simulated"):
        simulated_rig = SimulatedRig(
            create_small_rig(), hardware_triggered="trigger" not in settings
        )
        simulated_rig.present(SCENE)
        return DevicesUnderTest(simulated_rig.scanner(), simulated_rig.inject)
    emulator = request.getfixturevalue("emulator")
    create_scanner = request.getfixturevalue("create_scanner")
    # Some faults are detected only by the frame timeout, which elapses in emulated time.
    scanner = create_scanner(emulator.create_rig(camera=settings), frame_timeout_s=0.5)
    return DevicesUnderTest(scanner, emulator.inject_fault)


def test_capture_frames_returns_requested_order_with_consecutive_numbers(devices):
    light_indices = [2, DARK, 0, 0, 3, 1]
    frames = devices.scanner.capture_frames(light_indices)
    for light_index, frame in zip(light_indices, frames, strict=True):
        assert frame.pixels.dtype == np.uint16
        assert np.array_equal(frame.pixels, SCENE.render_frame(light_index))
    assert np.diff([frame.number for frame in frames]).tolist() == [1] * 5


def test_capture_frames_validates_indices(devices):
    assert devices.scanner.capture_frames([]) == []
    with pytest.raises(InputError, match="no light 4"):
        devices.scanner.capture_frames([4])


def test_scan_shuffles_lights_and_calls_back_for_each_frame(devices):
    calls = []
    scans = [devices.scanner.scan(lambda *arguments: calls.append(arguments[:2])) for _ in range(6)]
    assert all(map(has_expected_frames, scans))
    assert len({scan.order for scan in scans}) > 1
    assert calls[-5:] == list(enumerate(scans[-1].order))


class TestBuiltInDevices(DeviceContract):
    @pytest.fixture
    def scanner(self, devices):
        return devices.scanner


@pytest.mark.parametrize(
    "fault",
    [
        "lost_frame",
        "incomplete_frame",
        "missed_trigger",
        "camera_unplugged",
        "ring_unplugged",
        "ring_reset",
    ],
)
def test_scan_transient_fault_succeeds_on_retry(devices, fault):
    devices.scanner.open()
    devices.inject_fault(fault)
    assert has_expected_frames(devices.scanner.scan())
    assert devices.scanner.spoiled >= 1


@pytest.mark.parametrize("fault", get_args(Fault))
def test_scan_persistent_simulated_fault_raises_until_repaired(fault):
    simulated_rig = SimulatedRig(create_small_rig())
    simulated_rig.present(SCENE)
    scanner = simulated_rig.scanner()
    simulated_rig.inject(fault, times=4)
    if fault == "stale_frame":
        assert has_expected_frames(scanner.scan())
    else:
        with pytest.raises(DeviceError):
            scanner.scan()
        assert scanner.spoiled == 3
    simulated_rig.repair()
    assert has_expected_frames(scanner.scan())
