"""Diagnosis of simulated and emulated rigs."""

from unittest import mock

import cv2
import numpy as np
import pytest

from ridgelight.diagnostics import device_checks
from ridgelight.diagnostics.runner import diagnose_scanner
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import DARK
from ridgelight_core.errors import DeviceError
from ridgelight_sim.devices import SimulatedRig
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.rendering.height_field import HeightField
from ridgelight_sim.rendering.renderer import HeightFieldScene
from tests.support.commands import assert_bad_input, run_command
from tests.support.emulator.board import CYCLES_PER_MS
from tests.support.emulator.camera import EmulatedCamera

pytest_plugins = ["tests.support.emulator.fixtures"]

RIG = Rig.reference().binned(16)
FRAME_SHAPE = RIG.camera.height, RIG.camera.width


def create_card_scene(**options):
    card = HeightField.from_albedo(np.full((100, 100), 0.4, np.float32), 5.0, specular=0)
    return HeightFieldScene(RIG, card, **{"ambient": 0.02, **options})


def collect_failed_findings(scene, wiring=None):
    simulated_rig = SimulatedRig(RIG)
    simulated_rig.present(scene)
    simulated_rig.wiring = wiring or simulated_rig.wiring
    findings = diagnose_scanner(simulated_rig.scanner())
    failed_findings = {finding.check: finding for finding in findings if finding.status != "ok"}
    assert all(finding.advice for finding in failed_findings.values())
    return failed_findings


def index_records_by_check(result):
    return {record["check"]: record for record in result.records}


def test_diagnose_healthy_rig_passes_all_checks():
    assert not collect_failed_findings(create_card_scene())
    assert run_command("doctor", "--rig", "sim").status == 0


@pytest.mark.parametrize(
    ("scene_options", "expected_check"),
    [
        ({"exposure": 4}, "exposure"),
        ({"exposure": 0.1}, "exposure"),
        ({"exposure": 0}, "leds"),
        ({"ambient": 0.8, "exposure": 0.6}, "ambient"),
        ({"ambient": 30}, "ambient"),
        ({"ambient": 0.15, "flicker": 0.5}, "flicker"),
    ],
)
def test_diagnose_lighting_fault_fails_only_its_check(scene_options, expected_check):
    assert list(collect_failed_findings(create_card_scene(**scene_options))) == [expected_check]


def test_diagnose_dead_led_names_its_pin():
    wiring = [*range(5), DARK, *range(6, 10)]
    (finding,) = collect_failed_findings(create_card_scene(), wiring).values()
    assert (finding.status, finding.text) == ("fault", "dead: light 5 (channel 5, pin D8)")


def test_diagnose_frames_lagging_lights_fails_step_check():
    class LaggingScene:
        scene, previous_index = create_card_scene(), DARK

        def render_frame(self, light_index, step_index):
            light_index, self.previous_index = self.previous_index, light_index
            return self.scene.render_frame(light_index, step_index)

    assert list(collect_failed_findings(LaggingScene())) == ["step"]


@pytest.mark.parametrize(
    "scene", [create_card_scene(), Presentation(tilt_deg=0, flicker=0, tremor_px=0)]
)
def test_diagnose_swapped_wires_gives_inverse_permutation(scene):
    wiring = [3, 0, 1, 2, 7, 6, 5, 4, 9, 8]
    channels = collect_failed_findings(scene, wiring)["channels"].metadata["channels"]
    assert [wiring[channel] for channel in channels] == list(range(10))


def test_doctor_viky_producer_reports_mono8_without_trigger(viky_path, tmp_path, capfd):
    result = run_command("doctor", "--cti", viky_path, "--port", tmp_path / "no-ring", "--json")
    camera = index_records_by_check(result)["camera"]
    assert "Mono8" in camera["pixel_formats"]
    assert (camera["hardware_trigger"], camera["software_trigger"]) == (False, False)
    assert "no trigger" in camera["text"]
    assert all(record["advice"] for record in result.records)
    assert (result.status, result.stderr, capfd.readouterr().err) == (4, "", "")


def test_doctor_missing_producer_names_remedy(viky_path, tmp_path):
    assert_bad_input(
        run_command("doctor", "--cti", tmp_path / "vendor.cti"), "vendor.cti", "no such"
    )
    result = run_command("doctor", "--port", tmp_path / "no-ring")
    assert result.status == 4
    assert "install the camera vendor's SDK" in result.stdout


def test_doctor_with_cti_loads_no_other_producer(emulator, viky_path, monkeypatch):
    monkeypatch.setenv("GENICAM_GENTL64_PATH", str(emulator.producer.path.parent))
    run_command("doctor", "--cti", viky_path, "--port", emulator.port)
    assert emulator.producer.enumeration_count == 0


def test_doctor_after_applying_advised_channels_passes(create_emulator):
    emulator = create_emulator(EmulatedCamera(sensor_shape=FRAME_SHAPE))
    emulator.set_scene(create_card_scene())
    emulator.camera.light_by_channel_mask |= {1 << 0: 2, 1 << 2: 0}
    result = run_command("doctor", "--rig", emulator.write_rig_file(RIG), "--json")
    assert result.status == 4
    ring = {"channels": index_records_by_check(result)["channels"]["channels"]}
    result = run_command("doctor", "--rig", emulator.write_rig_file(RIG, ring=ring), "--json")
    assert {record["status"] for record in result.records} == {"ok"}
    trigger_cycles = emulator.board.list_trigger_cycles()
    expected_ms = 11 / 10 * (trigger_cycles[-1] - trigger_cycles[-11]) / CYCLES_PER_MS
    scan_time = index_records_by_check(result)["scan time"]
    assert scan_time["allowed_ms"] == pytest.approx(expected_ms, rel=0.05)


def test_doctor_without_rig_file_scans_previews_and_blinks(create_emulator, tmp_path):
    camera = EmulatedCamera(sensor_shape=FRAME_SHAPE, trigger_sources=("Line0", "Software"))
    emulator = create_emulator(camera, EmulatedCamera("1002"))
    emulator.set_scene(create_card_scene())
    emulator.board.on_trigger = lambda: camera.receive_trigger("Line0")
    options = "--cti", emulator.producer.path, "--serial", 1001, "--port", emulator.port, "--json"
    assert index_records_by_check(run_command("doctor", *options))["channels"]["status"] == "ok"

    initial_pulse_count = len(emulator.board.list_light_pulses())
    image_path = tmp_path / "preview.png"
    result = run_command("doctor", *options, "--preview", "--frames", 2, "--picture", image_path)
    assert [0.2 < record["peak"] < 0.9 for record in result.records] == [True, True]
    assert cv2.imread(str(image_path), cv2.IMREAD_GRAYSCALE).shape == FRAME_SHAPE
    run_command("doctor", *options, "--channels", "--frames", 1, "--lights", 3)
    pulses = emulator.board.list_light_pulses()[initial_pulse_count:]
    assert [pulse.channel_mask for pulse in pulses] == [1, 1, 1, 2, 4]


@pytest.mark.parametrize(
    ("transport_type", "limit_mb", "is_warning_expected"),
    [("U3V", 16, True), ("U3V", 1000, False), ("U3V", 0, False), ("Custom", 16, False)],
)
def test_diagnose_usb_memory_below_stream_size_warns(
    create_emulator,
    create_scanner,
    tmp_path,
    monkeypatch,
    transport_type,
    limit_mb,
    is_warning_expected,
):
    (limit_path := tmp_path / "usbfs_memory_mb").write_text(f"{limit_mb}\n")
    monkeypatch.setattr(device_checks, "_USBFS_LIMIT_PATH", limit_path)
    emulator = create_emulator(EmulatedCamera(sensor_shape=(1024, 1280)))
    emulator.producer.transport_type = transport_type
    scanner = create_scanner(emulator.create_rig(Rig.reference()))
    monkeypatch.setattr(scanner, "capture_frames", mock.Mock(side_effect=DeviceError("no stream")))
    checks = []
    with pytest.raises(DeviceError, match="no stream"):
        checks.extend(finding.check for finding in diagnose_scanner(scanner))
    assert ("usb memory" in checks) == is_warning_expected


def test_diagnose_eight_white_lights_warns_about_casts():
    simulated_rig = SimulatedRig(RIG.with_lights(range(8)))
    simulated_rig.present(create_card_scene())
    findings = diagnose_scanner(simulated_rig.scanner())
    statuses = {finding.check: finding.status for finding in findings if finding.status != "ok"}
    assert statuses == {"bands": "warning"}
