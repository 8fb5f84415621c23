"""The production configuration on vendors' own descriptions, in the real GenApi."""

import os
from contextlib import suppress
from pathlib import Path

import pytest

from ridgelight_acquisition.drivers.genicam.configuration import configure_camera
from ridgelight_acquisition.drivers.genicam.node_map import NodeMap
from ridgelight_acquisition.rig import Rig
from ridgelight_core.errors import DeviceError

genapi = pytest.importorskip("genicam.genapi")

from tests.support.emulator.vendor_description import VendorCamera  # noqa: E402

FRAME_RATE_HZ = 30
DESCRIPTION_DIRECTORY = Path(os.environ.get("RIDGELIGHT_DATA", ""), "genicam_xml")
DESCRIPTION_PATHS = sorted(DESCRIPTION_DIRECTORY.glob("*.xml"))

# Feature name patterns, each with the value that a viewer may have left and the expected value.
# They are independent of the driver's table, so that a name which it lacks fails the test.
LEFTOVER_SETTINGS = [
    (r"(Gamma|LUT|Sharp\w+|Denoising|Contrast|Hue|Saturation)Enabled?", True, False),
    (r"Reverse[XY]|pgrPixelBigEndian|ColorTransformationEnable", True, False),
    (r"Gamma", 0.5, 1),
    (r"DigitalShift", 1, 0),
    (r"Bsl(Contrast|Brightness)", 0.5, 0),
    (r"AdcBitDepth", "Bit10", "Bit12"),
    (r"(Exposure|Gain|BalanceWhite|BlackLevel)Auto", "Continuous", "Off"),
    (r"OffsetAutoCenter", "On", "Off"),
    (r"(Sensor)?ShutterMode", "GlobalReset", "Global"),
]


def apply_leftover_settings(camera):
    """Write each leftover value that the description accepts, and return the expected values."""
    expected_values = {}
    for pattern, leftover_value, expected_value in LEFTOVER_SETTINGS:
        for node in camera.list_features(pattern):
            if expected_value not in getattr(node, "symbolics", [expected_value]):
                continue
            with suppress(genapi.GenericException):
                node.value = type(node.value)(leftover_value)
                expected_values[node.node.name] = expected_value
    if camera.list_features("GammaEnabled?"):
        expected_values.pop("Gamma", None)  # It has no effect while disabled.
    return expected_values


def get_crop_size(camera):
    is_large_sensor = camera.sensor_width >= 1280 and camera.sensor_height >= 1024
    return (1280, 1024) if is_large_sensor else (320, 240)


def has_12_bit_format(camera):
    return any("12" in name for name in camera.node_map.PixelFormat.symbolics)


def configure_vendor_camera(camera, trait="palm", **settings):
    rig = Rig.reference(trait)
    camera_settings = rig.devices.camera.model_copy(update=settings)
    model = rig.camera.model_copy(
        update=dict(zip(("width", "height"), get_crop_size(camera), strict=True))
    )
    if not has_12_bit_format(camera):
        model = model.model_copy(update={"white_level": None})
    return configure_camera(NodeMap(camera.node_map), camera_settings, model)


@pytest.mark.parametrize("path", DESCRIPTION_PATHS, ids=lambda path: path.stem)
def test_configure_vendor_xml(path):
    camera = VendorCamera(path, FRAME_RATE_HZ)
    nodes = camera.node_map
    expected_values = apply_leftover_settings(camera)
    assert expected_values
    for trait in ("knuckle", "palm"):  # The second run starts from a triggered camera.
        configuration = configure_vendor_camera(camera, trait)

        linear_nodes = camera.list_features("|".join(expected_values))
        assert {node.node.name: node.value for node in linear_nodes} == pytest.approx(
            {node.node.name: expected_values[node.node.name] for node in linear_nodes}
        )
        exposure_node = camera.list_features("ExposureTime(Abs)?")[0]
        assert exposure_node.value == pytest.approx(10_000, rel=0.01)
        assert ("12" in nodes.PixelFormat.value) == has_12_bit_format(camera)

        assert nodes.TriggerMode.value == "On"
        assert nodes.TriggerSource.value.startswith("Line")
        assert nodes.AcquisitionMode.value == "Continuous"

        width, height = get_crop_size(camera)
        assert (nodes.Width.value, nodes.Height.value) == (width, height)
        assert nodes.OffsetX.value == pytest.approx((camera.sensor_width - width) / 2, abs=16)
        assert nodes.OffsetY.value == pytest.approx((camera.sensor_height - height) / 2, abs=16)

        assert configuration.is_readout_known
        assert 0.999 < configuration.timing.readout_us * FRAME_RATE_HZ / 1e6 < 1.1
        shutter_modes = {node.value for node in camera.list_features("(Sensor)?ShutterMode")}
        is_global = bool(shutter_modes & {"Global", "GlobalShutter"})
        assert configuration.timing.rolling_shutter != is_global


@pytest.mark.parametrize(
    ("model", "line", "expected_values"),
    [
        ("AVT_Mako_G234B", "SyncOut2", {"SyncOutSource": "FrameTriggerReady"}),
        ("Basler-acA2440-20gm", "Line2", {"LineSource": "FrameTriggerWait"}),
        ("Basler-scA1400-30gm", "Out1", {"LineSource": "TriggerReady"}),
    ],
)
def test_configure_camera_ready_line_selects_vendor_signal(
    data_directory, model, line, expected_values
):
    camera = VendorCamera(data_directory / f"genicam_xml/{model}.xml", FRAME_RATE_HZ)
    configure_vendor_camera(camera, ready_line=line)
    actual_values = {name: camera.node_map.get_node(name).value for name in expected_values}
    assert actual_values == expected_values


@pytest.mark.parametrize("model", ["TIS_DMK_33GX174", "PGR_GS3_U3_23S6M"])
def test_configure_camera_without_ready_signal_advises_removal(data_directory, model):
    camera = VendorCamera(data_directory / f"genicam_xml/{model}.xml", FRAME_RATE_HZ)
    with pytest.raises(DeviceError, match="remove ready_line"):
        configure_vendor_camera(camera, ready_line="Line2")
