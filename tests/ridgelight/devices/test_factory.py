"""Loading and locking of live rigs."""

import pytest

from ridgelight.devices.factory import load_live_rig, open_rig
from ridgelight_acquisition.rig import Rig
from ridgelight_core.errors import DeviceError
from tests.support.emulator.scenes import create_small_rig

pytest_plugins = ["tests.support.emulator.fixtures"]


def test_open_rig_same_port_twice_raises(emulator):
    with open_rig(emulator.write_rig_file()):
        path = emulator.write_rig_file(ring={"settle_us": 500})
        with pytest.raises(DeviceError, match="another process"), open_rig(path):
            pass


def test_load_live_rig_relative_cti_resolves_beside_file(tmp_path):
    path = tmp_path / "rig.toml"
    content = {**dict(create_small_rig()), "devices": {"camera": {"cti": "sdk/vendor.cti"}}}
    path.write_text(Rig.parse(content, "test").to_toml())
    assert load_live_rig(path).devices.camera.cti == str(tmp_path / "sdk/vendor.cti")
