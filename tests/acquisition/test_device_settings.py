"""Validation of the ``[devices]`` tables."""

import pytest

from ridgelight_acquisition.device_settings import Devices
from ridgelight_core.errors import InputError


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ({"camera": {"exposure_ms": 10}}, "exposure_ms"),
        ({"ring": {"channels": [0, 1, 1]}}, "twice"),
        ({"ring": {"channels": [0, 1, 16]}}, "less than 16"),
        ({"ring": {"port": "COM3", "usb_serial": "A1"}}, "either port"),
        ({"mains_hz": 60, "camera": {"trigger": "software"}}, "multiple of 8333"),
    ],
)
def test_parse_invalid_settings_names_cause(content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Devices.parse(content, "rig.toml")
