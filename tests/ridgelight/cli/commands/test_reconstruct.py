import errno
import json
import re

import numpy as np
import pytest
import trimesh
from PIL import Image

import ridgelight
from ridgelight_core.image_io import read_image
from ridgelight_reconstruction.io import surface_writer
from tests.support.commands import assert_bad_input, run_command
from tests.support.shapes import (
    LIGHTS,
    compute_angle_deg,
    create_sphere,
    write_image,
    write_image_directory,
)


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def run_reconstruct(source, output_directory, *options):
    return run_command("reconstruct", source, "--out", output_directory, *options)


@pytest.fixture
def source(tmp_path):
    directory = write_image_directory(tmp_path / "input")
    write_image(directory / "mask.png", create_sphere()[1], np.uint8)
    return directory


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "results" / "output"


def test_reconstruct_sphere_all_outputs_match_ground_truth(source, output_directory):
    result = run_reconstruct(source, output_directory, "--pixel-mm", 0.5, "--json")
    (record,) = result.records
    assert (record["depth_unit"], record["lights"], result.stderr) == ("mm", 8, "")
    assert sorted(record["files"]) == sorted(path.name for path in output_directory.iterdir())
    expected_normals, mask, expected_depth_px = create_sphere(radius_fraction=0.8)
    normals = np.load(output_directory / "normals.npy")
    depth = np.load(output_directory / "depth.npy")
    assert compute_angle_deg(normals, expected_normals)[mask].mean() < 1
    assert (depth - 0.5 * expected_depth_px)[mask].std() < 0.1
    decoded_normals = read_image(output_directory / "normals.png") / 32767.5 - 1
    np.testing.assert_allclose(decoded_normals, normals, atol=2e-5)
    with Image.open(output_directory / "depth.tif") as depth_image:
        np.testing.assert_array_equal(np.array(depth_image), depth)
    for name, units_per_mm in ("mesh.ply", 1), ("mesh.glb", 0.001):
        mesh = trimesh.load(output_directory / name, force="mesh", process=False)
        assert len(mesh.vertices) == np.count_nonzero(read_image(output_directory / "mask.png"))
        points = mesh.vertices / units_per_mm
        center = np.linalg.lstsq(np.c_[2 * points, np.ones(len(points))], (points**2).sum(1))[0][:3]
        np.testing.assert_allclose(center[:2], [-0.75, 0.75], atol=0.2)
        assert np.linalg.norm(points - center, axis=1).mean() == pytest.approx(13, rel=0.05)
        radial_vectors = mesh.triangles_center / units_per_mm - center
        assert ((radial_vectors * mesh.face_normals).sum(1) > 0).all()


def test_reconstruct_text_output_states_unit_and_response(source, output_directory):
    result = run_reconstruct(source, output_directory, "--lights", "0,2,4,7")
    for phrase in "4 lights", "depth is in pixels", "response curve: linear", "y up":
        assert phrase in result.stdout


def test_reconstruct_second_run_replaces_only_previous_result(source):
    output_directory = source / "result"
    source_files = read_all_files(source)
    assert run_reconstruct(source, output_directory).status == 0
    (output_directory / "notes.txt").write_text("user notes")
    assert run_reconstruct(source, output_directory, "--no-mesh", "--pixel-mm", 2).status == 0
    assert json.loads((output_directory / "surface.json").read_text())["pixel_mm"] == 2
    assert not (output_directory / "mesh.ply").exists()
    assert (output_directory / "notes.txt").read_text() == "user notes"
    assert source_files.items() <= read_all_files(source).items()


def test_reconstruct_output_over_source_files_is_rejected(source, tmp_path):
    other_source = write_image_directory(tmp_path / "other")
    write_image(other_source / "MASK.png", create_sphere()[1], np.uint8)
    original_files = read_all_files(tmp_path)
    assert_bad_input(run_reconstruct(source, source / "."), "contains the source")
    assert_bad_input(run_reconstruct(source, other_source), "MASK.png")
    assert read_all_files(tmp_path) == original_files


@pytest.mark.parametrize("has_previous_result", [False, True])
def test_reconstruct_full_disk_leaves_no_partial_output(
    source, output_directory, tmp_path, monkeypatch, has_previous_result
):
    def raise_disk_full(mesh):
        raise OSError(errno.ENOSPC, "No space left on device")

    if has_previous_result:
        assert run_reconstruct(source, output_directory, "--pixel-mm", 3).status == 0
    original_files = read_all_files(tmp_path)
    monkeypatch.setattr(surface_writer, "encode_glb", raise_disk_full)
    assert_bad_input(run_reconstruct(source, output_directory), "No space")
    assert read_all_files(tmp_path) == original_files


@pytest.mark.parametrize(
    ("options", "expected_phrase"),
    [
        (["--lights", "0,1,8"], "no light 8"),
        (["--lights", "a"], "--lights"),
        (["--lights", "0,2,4,6", "--method", "best"], "no method 'best'"),
        (["--integrator", "fft"], "integrator 'fft'"),
        (["--pixel-mm", "nan"], "above zero"),
        (["--distance-mm", "200"], "does not apply; set --pixel-mm"),
    ],
)
def test_reconstruct_invalid_option_is_rejected(source, output_directory, options, expected_phrase):
    assert_bad_input(run_reconstruct(source, output_directory, *options), expected_phrase)
    assert not output_directory.exists()


def test_reconstruct_session_is_aligned_and_reports_distance(tmp_path, output_directory):
    rig, session = ridgelight.Rig.reference().binned(4), tmp_path / "session"
    scan = ridgelight.render_scan(rig, ridgelight.Presentation(distance_mm=320))
    ridgelight.save_session(scan, session)
    text = run_reconstruct(session, output_directory).stdout
    assert "frames aligned" in text
    assert float(re.search(r"distance: ([\d.]+) mm", text)[1]) == pytest.approx(320, abs=20)
    assert "frames aligned" not in run_reconstruct(session, output_directory, "--no-align").stdout
    vertices = trimesh.load(output_directory / "mesh.ply", process=False).vertices
    assert np.median(vertices[:, 2]) == pytest.approx(-320, abs=25)


@pytest.mark.parametrize(("suffix", "y_sign"), [(".png", 1), (".png", -1), (".npy", 1)])
def test_reconstruct_normal_map_is_integrated(tmp_path, output_directory, suffix, y_sign):
    rows, columns = np.indices((90, 120))
    expected_depth = 4 * np.sin(columns / 9 + rows / 14)
    row_slope, column_slope = np.gradient(expected_depth)
    normals = np.dstack([column_slope, -y_sign * row_slope, np.ones_like(expected_depth)])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    mask, path = columns > rows / 2, tmp_path / f"input{suffix}"
    if suffix == ".npy":
        np.save(path, np.where(mask[..., None], normals, np.nan))
    else:
        write_image(path, np.where(mask[..., None], (normals + 1) / 2, 1))
    if y_sign < 0:
        result = run_reconstruct(path, output_directory)
        assert_bad_input(result, "--green down", "--red left", "--allow-inconsistent")
    result = run_reconstruct(path, output_directory, "--red", "right")
    assert ("points down" in result.stdout) == (y_sign < 0)
    assert (np.load(output_directory / "depth.npy") - expected_depth)[mask].std() < 0.05
    assert ((read_image(output_directory / "mask.png") > 0) == mask).all()


def test_reconstruct_photograph_is_rejected_as_normal_map(tmp_path, output_directory):
    write_image(tmp_path / "photo.png", np.random.default_rng(0).random((40, 40, 3)), np.uint8)
    assert_bad_input(run_reconstruct(tmp_path / "photo.png", output_directory), "not a normal map")


def test_reconstruct_contradictory_lights_are_written_only_with_flag(tmp_path, output_directory):
    source = write_image_directory(tmp_path / "input", lights=LIGHTS[[1, 0, *range(2, 8)]])
    result = run_reconstruct(source, output_directory)
    assert_bad_input(result, "exchanging light5.png and light6.png", "--allow-inconsistent")
    assert not output_directory.exists()
    result = run_reconstruct(source, output_directory, "--allow-inconsistent", "--json")
    assert "inconsistent: the lights do not explain" in result.records[0]["notes"][-1]
