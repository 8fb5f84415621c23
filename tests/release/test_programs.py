"""The Python programs in the documentation of 0.1.0 still run. ``test_http`` runs ``api.txt``."""

import functools
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ridgelight
from tests.release.helpers import (
    FIXTURE_DIRECTORY,
    RECORDING,
    assert_names_retained,
    collect_key_paths,
    read_program,
    run_program,
)
from tests.support.commands import run_command

pytestmark = pytest.mark.usefixtures("workspace")


def test_python_program_current_version_passes_its_assertions():
    assert run_program("python")["evaluation"].rank1 > 0.5


def test_matching_program_mated_probe_matches():
    variables = run_program("matching")
    assert variables["decision"].identity == "person-3"
    assert np.shape(variables["scores"]) == (1, 1)


def test_simulator_program_current_version_returns_documented_values():
    variables = run_program("simulator")
    assert variables["ear"].shape == (96, 65)
    for attribute in ("normals", "depth", "albedo", "mask", "landmarks"):
        assert hasattr(variables["truth"], attribute)


def test_reconstruction_program_release_session_returns_surface():
    surface = run_program("reconstruction", scan=ridgelight.load_session("session"))["surface"]
    assert surface.normals.shape == (256, 320, 3)


def test_alignment_program_simulated_scan_estimates_motion():
    rig = ridgelight.SimulatedRig(
        ridgelight.Rig.load(FIXTURE_DIRECTORY / "rigs" / "palm.toml").binned(4)
    )
    rig.present(1)
    with rig.scanner() as scanner:
        variables = run_program(
            "alignment", ridgelight=ridgelight, scanner=scanner, scan=scanner.scan()
        )
    actual, expected = variables["motion"], ridgelight.estimate_motion(variables["scan"])
    assert actual.reference == expected.reference
    assert actual.largest_px == pytest.approx(expected.largest_px, abs=0.01)
    np.testing.assert_allclose(actual.transforms, expected.transforms, atol=0.01)


def test_regions_program_release_recording_locates_palm():
    shutil.rmtree("session")
    shutil.copytree(RECORDING, "session")
    frames = np.mean([Image.open(path) for path in Path(RECORDING).glob("light-*.png")], axis=0)
    Image.fromarray(frames.astype(np.uint8)).save("hand.jpg", quality=95)
    variables = run_program("regions")
    location = variables["found"]
    assert (location.hand, location.gate, location.reason) == ("right", None, None)
    assert np.shape(location.corners) == (4, 2)
    assert location.drawn().ndim == 3
    assert variables["checks"] and variables["rows"]


def test_files_program_image_directory_writes_surface():
    shutil.copytree(RECORDING, "photos", ignore=shutil.ignore_patterns("session.json"))
    Path("cat").mkdir()
    normals = ridgelight.Roi.from_depth(np.load("palm-2.npy")).normals
    Image.fromarray(np.round((normals + 1) * 127.5).astype(np.uint8)).save("cat/normal_map.png")
    assert run_program("files")["depth"].shape == (128, 128)
    assert_names_retained("output_files", {"result": [p.name for p in Path("result").iterdir()]})


def test_evaluation_program_simulated_set_writes_report():
    for person in range(3):
        for visit in range(2):
            directory = Path("study", f"person-{person}", f"visit-{visit}")
            directory.mkdir(parents=True)
            np.save(directory / "sample.npy", ridgelight.cut_depth("palm", person, visit))
    assert run_program("evaluation")["evaluation"].rank1 == 1
    assert Path("report.html").stat().st_size > 0


def test_calibration_program_simulated_poses_writes_rig():
    result = run_command(
        "calibrate", "--rig", "sim", "--out", "my-rig.toml", "--keep", "poses", "--json"
    )
    assert result.status == 0, result
    assert_names_retained("calibrate_keys", {"calibrate": collect_key_paths(result.records)})
    run_program("calibration")
    assert len(ridgelight.Rig.load("rig.toml").lights) == 10


def test_station_program_ephemeral_port_prints_url(monkeypatch, capsys):
    serve = functools.partial(ridgelight.serve, address=ridgelight.Address(port=0))
    monkeypatch.setitem(vars(ridgelight), "serve", serve)
    # `wait` blocks until the process is interrupted.
    run_program("station", {"server.wait()": "assert callable(server.wait)"})
    assert capsys.readouterr().out.startswith("http://127.0.0.1:")


def test_testing_program_separate_pytest_process_passes():
    Path("project").mkdir()
    Path("project/pytest.ini").touch()
    Path("project/conftest.py").write_text(read_program("testing-conftest"), "utf-8")
    # The documented override of the rig, with a quarter of the pixels to reduce rendering time.
    Path("project/test_door.py").write_text(
        read_program("testing-test_door")
        + "\n@pytest.fixture\ndef ridgelight_description():\n"
        + "    return ridgelight.Rig.reference('palm').binned(2)\n",
        "utf-8",
    )
    command = [sys.executable, "-m", "pytest", "-q", "--basetemp=temporary"]
    result = subprocess.run(command, cwd="project", capture_output=True, text=True, check=False)
    assert result.returncode == 0 and "4 passed" in result.stdout, result.stdout
