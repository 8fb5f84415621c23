"""Generation of an initial rig file by ``doctor``."""

import pytest

from ridgelight_acquisition.rig import Rig
from tests.support.commands import assert_bad_input, run_command
from tests.support.emulator import toolchain
from tests.support.emulator.camera import EmulatedCamera

pytest_plugins = ["tests.support.emulator.fixtures"]


@pytest.fixture
def run_new_rig(create_emulator):
    emulator = create_emulator(EmulatedCamera("1001"), EmulatedCamera("1002"))
    options = "--cti", emulator.producer.path, "--serial", 1001, "--port", emulator.port
    return lambda *arguments: run_command("doctor", *options, "--new-rig", *arguments)


@pytest.mark.parametrize("trait", ["palm", "knuckle"])
def test_write_rig_template_gives_reference_rig_on_selected_devices(run_new_rig, tmp_path, trait):
    path = tmp_path / "new.toml"
    assert run_new_rig(path, "--trait", trait, "--red-lights").status == 0
    rig, reference = Rig.load(path), Rig.reference(trait)
    assert rig.camera == reference.camera
    assert rig.devices.camera.cti == str(toolchain.build_producer())
    assert (rig.devices.camera.serial, rig.devices.ring.port) == ("1001", str(tmp_path / "ring"))
    for light, expected in zip(rig.lights, reference.lights, strict=True):
        assert light.position_mm == expected.position_mm
        assert light.axis == pytest.approx(expected.axis, abs=2e-4)
        assert (light.beam_exponent, light.band) == (expected.beam_exponent, expected.band)
    assert "# ready_line" in path.read_text()


def test_write_rig_template_four_lights_spaces_them_evenly(run_new_rig, tmp_path):
    run_new_rig(tmp_path / "eight.toml")
    run_new_rig(tmp_path / "four.toml", "--lights", 4)
    assert Rig.load(tmp_path / "four.toml").lights == Rig.load(tmp_path / "eight.toml").lights[::2]


def test_write_rig_template_existing_file_is_kept(run_new_rig, tmp_path):
    (path := tmp_path / "new.toml").write_text("original")
    assert_bad_input(run_new_rig(path), "exists")
    assert path.read_text() == "original"
