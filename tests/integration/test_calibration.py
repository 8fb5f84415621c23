import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import ridgelight
from ridgelight.calibration.fitting import calibrate_from_board
from ridgelight.calibration.interactive import BOARD_POSES
from ridgelight.simulation.calibration_rig import create_calibration_simulation
from ridgelight_acquisition.drivers import factory
from ridgelight_acquisition.rig import Rig
from ridgelight_core.errors import InputError
from ridgelight_reconstruction.calibration.charuco_board import detect_board
from tests.support.commands import assert_bad_input, run_command
from tests.support.reconstruction_accuracy import measure_normal_deviations, measure_sphere_errors
from tests.support.shapes import (
    LIGHTS,
    compute_angle_deg,
    create_sphere,
    render_reflections,
    write_image,
    write_image_directory,
)

NOMINAL = Rig.reference().binned(2)


@pytest.fixture(scope="module")
def calibrated_rig(tmp_path_factory):
    scanner, set_pose, true_rig = create_calibration_simulation(NOMINAL, 20)
    pose_directory = tmp_path_factory.mktemp("calibration") / "poses"
    return (
        ridgelight.calibrate_live(scanner, set_pose, capture_directory=pose_directory),
        true_rig,
        pose_directory,
    )


def test_calibrate_live_perturbed_rig_recovers_lights_and_camera(calibrated_rig):
    result, true_rig, _ = calibrated_rig
    rig = result.rig
    assert (
        measure_normal_deviations(true_rig, [rig])[0]
        < 0.5
        < 5
        < measure_normal_deviations(true_rig, [NOMINAL])[0]
    )
    assert (
        np.linalg.norm(rig.get_light_positions() - true_rig.get_light_positions(), axis=1).max() < 2
    )
    assert rig.camera.fx == pytest.approx(true_rig.camera.fx, rel=0.003)
    assert rig.camera.cx == pytest.approx(true_rig.camera.cx, abs=1)
    assert rig.camera.distortion[0] == pytest.approx(true_rig.camera.distortion[0], abs=0.01)
    assert (rig.devices, rig.camera.white_level) == (NOMINAL.devices, 4095)


def test_calibrate_plain_images_without_nominal_rig_gives_same_lights(calibrated_rig, tmp_path):
    result, _, pose_directory = calibrated_rig
    for session in pose_directory.iterdir():
        (tmp_path / session.name).mkdir()
        for image in session.glob("*.png"):
            (tmp_path / session.name / image.name).write_bytes(image.read_bytes())
    write_image_directory(tmp_path / "not the board").joinpath("rig.toml").unlink()
    recalibrated = ridgelight.calibrate(tmp_path)
    np.testing.assert_allclose(
        recalibrated.rig.get_light_positions(), result.rig.get_light_positions(), atol=0.05
    )
    assert recalibrated.rig.working_distance_mm == pytest.approx(320, abs=2)
    assert any("skipped not the board" in note for note in recalibrated.notes)


def test_calibrate_command_existing_output_requires_force(calibrated_rig, tmp_path):
    output_path = tmp_path / "rig.toml"
    output_path.write_text("# existing")
    assert_bad_input(
        run_command("calibrate", calibrated_rig[2], "--out", output_path), "already exists"
    )
    (record,) = run_command(
        "calibrate", calibrated_rig[2], "--out", output_path, "--force", "--json"
    ).records
    assert Rig.load(output_path) == calibrated_rig[0].rig
    assert (tmp_path / "rig.toml.bak").read_text() == "# existing"
    assert record["lights"] == 10
    assert "Accepted" in (tmp_path / "rig-report.html").read_text()


def test_calibrate_command_wrong_square_size_writes_only_report(calibrated_rig, tmp_path):
    result = run_command(
        "calibrate", calibrated_rig[2], "--out", tmp_path / "rig.toml", "--square-mm", 10
    )
    assert_bad_input(result, "--square-mm")
    assert [file.name for file in tmp_path.iterdir()] == ["rig-refused.html"]


def test_calibrate_single_images_fits_only_the_camera(calibrated_rig, tmp_path):
    result, _, pose_directory = calibrated_rig
    for session in pose_directory.iterdir():
        write_image(
            tmp_path / f"{session.name}.png", ridgelight.load_session(session).frames.mean(0) / 4095
        )
    rig = ridgelight.calibrate(tmp_path, NOMINAL).rig
    assert rig.lights == NOMINAL.lights
    assert rig.camera.fx == pytest.approx(result.rig.camera.fx, rel=0.001)


def test_calibrate_from_board_degenerate_poses_are_rejected(calibrated_rig):
    observations = calibrated_rig[0].observations
    assert (
        "spread of tilts"
        in calibrate_from_board([observations[i] for i in (0, 1, 3, 0, 1)], 20).refusal
    )
    with pytest.raises(InputError, match="4 poses"):
        calibrate_from_board(observations[:4], 20)
    perturbed = [
        replace(
            observation,
            detection=observation.detection._replace(
                pixels=observation.detection.pixels + np.sin(observation.detection.corners)
            ),
        )
        for observation in observations
    ]
    assert "reprojection error" in calibrate_from_board(perturbed, 20).refusal


@pytest.mark.parametrize(
    ("factor", "message"), [(0, "light 3 is dark"), (np.nan, "light 3 clips"), (None, "at light 3")]
)
def test_calibrate_from_board_faulty_light_error_names_its_index(calibrated_rig, factor, message):
    observations = []
    for index, observation in enumerate(calibrated_rig[0].observations):
        brightness = observation.brightness.copy()
        brightness[3] *= 1 + 0.3 * (index % 2) if factor is None else factor
        observations.append(replace(observation, brightness=brightness))
    with pytest.raises(InputError, match=message):
        _ = calibrate_from_board(observations, 20).rig


def test_calibrate_command_with_devices_retries_missing_board(tmp_path, monkeypatch):
    scanner, set_pose, true_rig = create_calibration_simulation(NOMINAL, 20)
    exposures, poses = [], iter([None, *BOARD_POSES])

    class OperatorInput:
        def readline(self):
            if pose := next(poses):  # The first capture has no board in observation.
                set_pose(pose)
            return "\n"

    def create_simulated_drivers(rig):
        exposures.append(rig.devices.camera.exposure_us)
        return scanner.camera, scanner.ring

    monkeypatch.setattr(factory, "create_drivers", create_simulated_drivers)
    monkeypatch.setattr("sys.stdin", OperatorInput())
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "nominal.toml").write_text(NOMINAL.to_toml())
    output_path = tmp_path / "rig.toml"
    result = run_command(
        "calibrate", "--rig", tmp_path / "nominal.toml", "--out", output_path, "--exposure-us", 4000
    )
    assert (result.status, result.stderr.count("Try again"), exposures) == (0, 1, [4000])
    assert Rig.load(output_path).devices == NOMINAL.devices
    np.testing.assert_allclose(
        Rig.load(output_path).get_light_positions(), true_rig.get_light_positions(), atol=2
    )


def test_calibrate_command_board_image_has_requested_size(tmp_path):
    assert (
        run_command("calibrate", "--board", tmp_path / "board.png", "--square-mm", 15).status == 0
    )
    with Image.open(tmp_path / "board.png") as page:
        downsampled = np.array(page.convert("L").reduce(4))
        pixels_per_mm = page.info["dpi"][0] / 25.4 / 4
    corners, pixels = detect_board(downsampled)
    assert len(corners) == 77
    np.testing.assert_allclose(np.ptp(pixels, 0) / pixels_per_mm, [150, 90], atol=0.05)
    assert_bad_input(run_command("calibrate", "--board", tmp_path / "board.png"), "already exists")


def test_calibrate_command_mirror_sphere_recovers_directions(tmp_path):
    normals, mask, _ = create_sphere((150, 170), (80.3, 71.6), 60, radius_fraction=1)
    source = write_image_directory(
        tmp_path / "ball", frames=render_reflections(normals, np.array([0, 0, -1]), mask)
    )
    (source / "rig.toml").unlink()
    output_path = tmp_path / "rig.toml"
    assert_bad_input(
        run_command("calibrate", source, "--out", output_path), "ChArUco", "mask.png or --ball"
    )
    assert (
        run_command("calibrate", source, "--out", output_path, "--ball", "80.3,71.6,60").status == 0
    )
    assert compute_angle_deg(Rig.load(output_path).compute_light_directions(), LIGHTS).max() < 0.5


@pytest.mark.parametrize("name", ["0.png", "pose-1/0.png"])
def test_calibrate_command_oversized_image_is_rejected_from_header(tmp_path, name):
    path = tmp_path / "images" / name
    path.parent.mkdir(parents=True)
    Image.new("1", (1, 1)).save(path)
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", 30_000, 30_000)  # Width and height in the IHDR chunk.
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    result = run_command("calibrate", tmp_path / "images", "--out", tmp_path / "rig.toml")
    assert_bad_input(result, name, "exceeds the limit")


def test_calibrate_real_mirror_sphere_reconstructs_lambertian_sphere(data_directory):
    angle, depth = measure_sphere_errors(data_directory)
    assert angle < 7
    assert depth < 0.06


def test_calibrate_command_lambertian_sphere_is_rejected(data_directory, tmp_path):
    result = run_command(
        "calibrate", data_directory / "spheres" / "gray", "--out", tmp_path / "rig.toml"
    )
    assert_bad_input(result, "mirror ball")
