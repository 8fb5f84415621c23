"""Camera configuration across vendors' feature names, units and delays."""

import numpy as np
import pytest

from ridgelight_acquisition.scan import DARK
from ridgelight_core.errors import DeviceError
from tests.support.emulator.board import CYCLES_PER_MS
from tests.support.emulator.camera import EmulatedCamera
from tests.support.emulator.node_map import Feature
from tests.support.emulator.scenes import LightCodedScene, create_small_rig, has_expected_frames

pytest_plugins = ["tests.support.emulator.fixtures"]


def test_configure_camera_applies_exposure_gain_crop_and_features(create_emulator, create_scanner):
    camera = EmulatedCamera(extra_features=[Feature("GevSCPSPacketSize", 1500)])
    emulator = create_emulator(camera)
    emulator.set_scene(scene := LightCodedScene((48, 64)))
    settings = {"exposure_us": 2500, "gain_db": 20, "offset_x": 6, "offset_y": 30}
    settings["features"] = {"GevSCPSPacketSize": 8192}
    (frame,) = create_scanner(emulator.create_rig(camera=settings)).capture_frames([DARK])
    assert np.array_equal(frame.pixels, 10 * scene.render_frame(DARK)[30:46, 6:30])
    assert camera.get_value("ExposureTime") == 2500
    assert camera.get_value("GevSCPSPacketSize") == 8192


@pytest.mark.parametrize(
    ("camera_options", "rig_options", "settings", "expected_message"),
    [
        ({}, {}, {"serial": 7}, "serial 7 is not connected.*Emulated camera"),
        ({}, {}, {"gain_db": 30}, "Gain must be 0 to 24, not 30"),
        ({}, {}, {"pixel_format": "RGB8"}, "RGB8 is unsupported"),
        ({}, {}, {"pixel_format": "BayerRG12", "offset_x": 3}, "must be even"),
        ({}, {}, {"trigger_line": "Line9"}, "one of Software, Line1, Line3, not Line9"),
        ({}, {}, {"ready_line": "Line1"}, "Line1 cannot be both"),
        ({}, {}, {"features": {"UnknownFeature": 1}}, "no feature UnknownFeature"),
        ({}, {}, {"features": {"Gamma": "high"}}, "must be a number"),
        ({}, {}, {"features": {"AcquisitionStart": 1}}, "does not hold a value"),
        ({}, {"shape": (16, 100)}, {}, "Width must be 2 to 64, not 100"),
        ({}, {"shape": (15, 24)}, {}, "Height has an increment of 2"),
        ({"pixel_formats": ("Mono8",)}, {}, {}, "does not fit the camera: 255 for Mono8"),
        ({"trigger_sources": ("Software",)}, {}, {}, 'set trigger = "software"'),
        ({"omitted_features": ("TriggerMode",)}, {}, {}, "has no trigger"),
    ],
)
def test_configure_camera_unsupported_setting_names_cause(
    create_emulator, create_scanner, camera_options, rig_options, settings, expected_message
):
    emulator = create_emulator(EmulatedCamera(**camera_options))
    rig = emulator.create_rig(create_small_rig(**rig_options), camera=settings)
    with pytest.raises(DeviceError, match=expected_message):
        create_scanner(rig).scan()
    assert not emulator.producer.is_loaded


@pytest.mark.parametrize(
    "selectors",
    [
        ("AcquisitionStart", "FrameStart"),
        ("AcquisitionStart", "ExposureStart"),
        ("FrameBurstStart",),
        ("LineStart", "AcquisitionStart"),
    ],
)
def test_configure_camera_enables_only_preferred_trigger(
    create_emulator, create_scanner, selectors
):
    camera = EmulatedCamera(trigger_selectors=selectors)
    for selector in selectors:
        camera.node_map.set_value("TriggerMode", "On", selector)
    assert has_expected_frames(create_scanner(create_emulator(camera).create_rig()).scan())
    enabled = [name for name in selectors if camera.get_value("TriggerMode", name) == "On"]
    assert enabled == [selectors[-1]]


def test_configure_camera_selector_locked_by_trigger_mode_succeeds(emulator, create_scanner):
    camera = emulator.camera

    def write_selector(requested):
        is_locked = camera.get_value("TriggerMode") == "On"
        return camera.get_value("TriggerSelector") if is_locked else requested

    camera.node_map.features["TriggerSelector"].on_write = write_selector
    for _ in range(2):
        with create_scanner(emulator.create_rig()) as scanner:
            assert has_expected_frames(scanner.scan())


def test_configure_camera_legacy_names_uses_rounded_exposure(create_emulator, create_scanner):
    legacy_features = [
        Feature("ExposureTimeAbs", 35.0, maximum=1e6, on_write=lambda us: -(-us // 350) * 350),
        Feature("GainRaw", 400, minimum=300, maximum=850),
    ]
    camera = EmulatedCamera(
        omitted_features=("ExposureTime", "Gain"), extra_features=legacy_features
    )
    scanner = create_scanner(create_emulator(camera).create_rig(camera={"exposure_us": 8100}))
    assert has_expected_frames(scanner.scan())  # A light pulse of 8100 us would be too short.
    assert scanner.camera.configuration.timing.exposure_us == 8400
    assert camera.get_value("GainRaw") == 300


def test_configure_camera_ignored_write_raises(emulator, create_scanner):
    emulator.camera.node_map.features["ExposureTime"].on_write = lambda _: 3000.0
    with pytest.raises(DeviceError, match=r"ignored ExposureTime = 1000\.0 and kept 3000"):
        create_scanner(emulator.create_rig()).open()


@pytest.mark.parametrize("extra_features", [(), (Feature("GammaEnable", True),)])
def test_configure_camera_factory_defaults_become_linear(
    create_emulator, create_scanner, extra_features
):
    emulator = create_emulator(EmulatedCamera(extra_features=extra_features))
    assert emulator.camera.get_value("ExposureAuto") == "Continuous"
    assert has_expected_frames(create_scanner(emulator.create_rig()).scan())


def test_configure_camera_leftover_settings_are_reset(create_emulator, create_scanner):
    features = [
        Feature("BslColorSpaceMode", "sRGB", ("RGB", "sRGB")),
        Feature("LightSourcePreset", "Daylight5000K", ("Off", "Daylight5000K")),
        Feature("CenterX", True),
        Feature("LineMode", "Output", ("Input", "Output"), selector="LineSelector"),
        Feature("LineInverter", True, selector="LineSelector"),
    ]
    camera = EmulatedCamera(extra_features=features)
    create_scanner(create_emulator(camera).create_rig()).open()
    values = [camera.get_value(feature.name, "Line1") for feature in features]
    assert values == ["RGB", "Off", False, "Input", False]


def test_configure_camera_linear_gain_is_converted(create_emulator, create_scanner):
    linear_gain = Feature("Gain", 3.0, minimum=1, maximum=24)
    camera = EmulatedCamera(omitted_features=("Gain",), extra_features=[linear_gain])
    emulator = create_emulator(camera)
    for gain_db, expected_factor in [(0, 1), (20, 10)]:
        with create_scanner(emulator.create_rig(camera={"gain_db": gain_db})) as scanner:
            scanner.open()
            assert camera.get_value("Gain") == pytest.approx(expected_factor)
            assert scanner.camera.configuration.gain_db == pytest.approx(gain_db)


@pytest.mark.parametrize(
    ("mode", "is_rolling"), [("GlobalShutter", False), ("RollingShutter", True)]
)
def test_configure_camera_long_shutter_names_are_recognized(
    create_emulator, create_scanner, mode, is_rolling
):
    modes = "GlobalResetReleaseShutter", mode
    camera = EmulatedCamera(
        rolling_shutter=is_rolling,
        omitted_features=("SensorShutterMode",),
        extra_features=[Feature("SensorShutterMode", modes[0], modes)],
    )
    scanner = create_scanner(create_emulator(camera).create_rig())
    assert has_expected_frames(scanner.scan())
    assert camera.get_value("SensorShutterMode") == mode
    assert scanner.camera.configuration.timing.rolling_shutter == is_rolling


def test_configure_camera_reported_delays_extend_illumination(create_emulator, create_scanner):
    delays = [Feature("BslExposureStartDelay", 2900.0), Feature("TriggerDelay", 900.0, minimum=400)]
    emulator = create_emulator(EmulatedCamera(start_delay_us=2900, extra_features=delays))
    assert has_expected_frames(create_scanner(emulator.create_rig()).scan())


def test_configure_camera_link_speed_in_megabits_is_ignored(emulator, create_scanner):
    emulator.camera.node_map.features["DeviceLinkSpeed"].getter = lambda: 1000
    assert has_expected_frames(create_scanner(emulator.create_rig()).scan())
    assert np.diff(emulator.board.list_trigger_cycles()).max() < 3 * CYCLES_PER_MS


@pytest.mark.parametrize(
    ("features", "link_bytes_per_s", "expected_us"),
    [
        ([Feature("CurrentAcquisitionFrameRate", 200.0)], 0, 5000),
        ([Feature("AcquisitionFrameRate", 30.0, maximum=250)], 0, 4000),
        ([Feature("AcquisitionFrameRate", 30.0, maximum=250, on_write=lambda _: 40.0)], 0, 25_000),
        ([Feature("AcquisitionFrameRate", 30.0, maximum=1e6)], 0, 50_000),
        ([Feature("ReadoutTimeAbs", 2000.0), Feature("ResultingFrameRate", 200.0)], 0, 4000),
        ([Feature("CurrentAcquisitionFrameRate", 200.0)], 614_400, 11_000),
        ([], 102_400, 66_000),
    ],
)
def test_configure_camera_readout_time_is_slowest_reported_limit(
    create_emulator, create_scanner, features, link_bytes_per_s, expected_us
):
    camera = EmulatedCamera(omitted_features=("SensorReadoutTime",), extra_features=features)
    camera.node_map.features["DeviceLinkSpeed"].getter = lambda: link_bytes_per_s
    scanner = create_scanner(create_emulator(camera).create_rig(create_small_rig(shape=(48, 64))))
    scanner.open()
    assert scanner.camera.configuration.timing.readout_us == pytest.approx(expected_us)


def test_configure_camera_strobe_ready_line_is_enabled(create_emulator, create_scanner):
    features = [
        Feature("LineMode", "Input", ("Input", "Strobe"), selector="LineSelector"),
        Feature("StrobeEnabled", False, selector="LineSelector"),
    ]
    camera = EmulatedCamera(extra_features=features)
    create_scanner(create_emulator(camera).create_rig(camera={"ready_line": "Line2"})).open()
    assert [camera.get_value(feature.name, "Line2") for feature in features] == ["Strobe", True]
