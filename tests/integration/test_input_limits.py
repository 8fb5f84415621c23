"""Every entry point rejects oversized and malformed files with one line and status 2."""

import json
import struct
import tracemalloc
import zlib

import numpy as np
import pytest

import ridgelight
from tests.support.commands import assert_bad_input, run_command
from tests.support.input_files import (
    create_random_scan,
    encode_image_with_declared_size,
    encode_mat_file,
    encode_npy_header,
)
from tests.support.shapes import create_sphere, write_image, write_image_directory

PIXEL_LIMIT_MESSAGE = "limit of 120,000,000 pixels"
SIDE_LIMIT_MESSAGE = "limit of 32,766 pixels per side"


@pytest.fixture
def session(tmp_path):
    ridgelight.save_session(create_random_scan(), tmp_path / "session")
    return tmp_path / "session"


@pytest.fixture
def assert_reconstruct_rejects(tmp_path, capfd):
    def assert_rejected(source, *expected_phrases):
        assert_bad_input(
            run_command("reconstruct", source, "--out", tmp_path / "output"), *expected_phrases
        )
        assert capfd.readouterr().err == ""

    return assert_rejected


@pytest.mark.parametrize("side_length", [11_000, 60_000])
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp", ".pgm"])
def test_commands_oversized_image_is_rejected(
    tmp_path, assert_reconstruct_rejects, suffix, side_length
):
    directory = write_image_directory(tmp_path / "frames", "{}" + suffix, np.uint8)
    path = directory / f"9{suffix}"
    path.write_bytes(encode_image_with_declared_size(suffix, side_length, side_length))
    assert_reconstruct_rejects(directory, path.name, PIXEL_LIMIT_MESSAGE)
    assert_reconstruct_rejects(path, path.name, PIXEL_LIMIT_MESSAGE)
    assert_bad_input(run_command("roi", path), path.name, PIXEL_LIMIT_MESSAGE)
    calibration = run_command(
        "calibrate", directory, "--ball", "40,30,25", "--out", tmp_path / "rig.toml"
    )
    assert_bad_input(calibration, path.name, PIXEL_LIMIT_MESSAGE)


@pytest.mark.parametrize("shape", [(16, 32_767), (32_767, 16)])
def test_commands_image_side_above_limit_is_rejected(tmp_path, assert_reconstruct_rejects, shape):
    path = tmp_path / "strip.png"
    write_image(path, np.zeros((*shape, 3)), np.uint8)
    assert_reconstruct_rejects(path, path.name, SIDE_LIMIT_MESSAGE)
    assert_bad_input(run_command("roi", path), path.name, SIDE_LIMIT_MESSAGE)
    with pytest.raises(ridgelight.InputError, match=SIDE_LIMIT_MESSAGE):
        ridgelight.locate_region(np.zeros((*shape, 3), np.uint8))


@pytest.mark.parametrize("name", ["light-04.png", "ambient.png", "mask.png"])
def test_reconstruct_oversized_session_image_is_rejected(session, assert_reconstruct_rejects, name):
    (session / name).write_bytes(encode_image_with_declared_size(".png", 30_000, 30_000))
    assert_reconstruct_rejects(session, name, PIXEL_LIMIT_MESSAGE)
    (session / "session.json").unlink()
    assert_reconstruct_rejects(session, name, PIXEL_LIMIT_MESSAGE)


def test_reconstruct_oversized_normal_map_mask_is_rejected(tmp_path, assert_reconstruct_rejects):
    np.save(tmp_path / "normals.npy", create_sphere()[0])
    (tmp_path / "mask.png").write_bytes(encode_image_with_declared_size(".png", 30_000, 30_000))
    assert_reconstruct_rejects(tmp_path / "normals.npy", "mask.png", PIXEL_LIMIT_MESSAGE)


def test_reconstruct_oversized_stack_is_rejected(tmp_path, assert_reconstruct_rejects):
    directions = np.random.default_rng(0).uniform(0.1, 1, (201, 3))
    directory = write_image_directory(tmp_path / "frames", frames=[], lights=directions)
    content = encode_image_with_declared_size(".png", 10_000, 10_000)
    for index in range(len(directions)):
        (directory / f"{index}.png").write_bytes(content)
    assert_reconstruct_rejects(directory, "201 frames", "20,000,000,000 pixels")


def test_reconstruct_one_file_for_every_light_is_rejected(session, assert_reconstruct_rejects):
    manifest = json.loads((session / "session.json").read_text())
    for entry in manifest["frames"]:
        entry["file"] = "light-00.png"
    (session / "session.json").write_text(json.dumps(manifest))
    assert_reconstruct_rejects(session, "light-00.png is listed for 9 frames")


MALFORMED_DOCUMENTS = {
    "json_arrays": ("session.json", "[" * 500_000, "nesting"),
    "json_value": ("session.json", '{"format": ' + "[" * 900 + "]" * 900 + "}", "nesting"),
    "json_size": ("session.json", " " * 2**21, "limit of 1 MiB"),
    "toml_arrays": ("rig.toml", "a = " + "[" * 100_000, "nesting"),
    "toml_dotted_key": ("rig.toml", "a." * 100_000 + "a = 1", "nesting"),
    "toml_decimal_integer": ("rig.toml", "format = " + "9" * 5000, "not valid TOML"),
    "toml_hex_integer": ("rig.toml", "format = 0x" + "f" * 5000, "integer exceeds"),
    "toml_size": ("rig.toml", "#" * 2**21, "limit of 1 MiB"),
}


@pytest.mark.parametrize("case", MALFORMED_DOCUMENTS)
def test_reconstruct_malformed_document_is_rejected(session, assert_reconstruct_rejects, case):
    name, text, expected_phrase = MALFORMED_DOCUMENTS[case]
    (session / name).write_text(text)
    assert_reconstruct_rejects(session, name, expected_phrase)


MALFORMED_LIGHT_FILES = {
    "long_digit_runs": ("a.png " + ("1" * 1300 + " ") * 3 + "x", "expected a file name"),
    "long_count": ("9" * 5000, "longer than 4096"),
    "huge_direction": ("light5.png 1e308 0 1\nlight6.png 0 1 1\nlight7.png 0 0 1", "direction"),
}


@pytest.mark.parametrize("case", MALFORMED_LIGHT_FILES)
def test_reconstruct_malformed_light_file_is_rejected(tmp_path, assert_reconstruct_rejects, case):
    text, expected_phrase = MALFORMED_LIGHT_FILES[case]
    path = write_image_directory(tmp_path / "frames") / "dome.lp"
    path.write_text(text)
    assert_reconstruct_rejects(path, "dome.lp", expected_phrase)


MALFORMED_NPY_FILES = {
    "unclosed_header": (b"\x93NUMPY\x01\x00\x04\x00{((\n", "not a NumPy array"),
    "float_dimension": (encode_npy_header("(1e30, 128)"), "not a NumPy array"),
    "huge_dimension": (encode_npy_header((10**30, 128)), "not a NumPy array"),
    "huge_empty": (encode_npy_header((0, 10**30)), "not a NumPy array"),
    "negative_dimension": (encode_npy_header((-1, 128)), "not a NumPy array"),
    "invalid_descriptor": (encode_npy_header((128, 128), "()"), "not a NumPy array"),
    "too_many_pixels": (encode_npy_header((20_000, 20_000, 3)), PIXEL_LIMIT_MESSAGE),
    "too_many_bytes": (encode_npy_header((10_000, 10_000, 3), "'<f8'"), "limit of 1024 MiB"),
}


@pytest.mark.parametrize("case", MALFORMED_NPY_FILES)
def test_commands_malformed_npy_is_rejected(tmp_path, assert_reconstruct_rejects, case):
    content, expected_phrase = MALFORMED_NPY_FILES[case]
    path = tmp_path / "input.npy"
    path.write_bytes(content)
    assert_reconstruct_rejects(path, path.name, expected_phrase)
    enrollment = run_command("enroll", "alice", path, "--gallery", tmp_path / "gallery.db")
    assert_bad_input(enrollment, path.name, expected_phrase)


@pytest.mark.parametrize("declared_shape", [(31588, 3), (2500, 2000)])
def test_load_source_mat_decompression_bomb_is_not_inflated(tmp_path, declared_shape):
    content = bytearray(encode_mat_file({"surfNormal": np.zeros((2500, 2000))}))
    struct.pack_into("<2i", content, 160, *declared_shape)
    payload = zlib.compress(content[128:], 1)
    path = tmp_path / "surfNormal.mat"
    path.write_bytes(content[:128] + struct.pack("<2I", 15, len(payload)) + payload)
    load_source, settings = ridgelight.load_source, ridgelight.Settings(trait="knuckle")
    tracemalloc.start()
    try:
        with pytest.raises(ridgelight.InputError, match=path.name):
            load_source(path, settings)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < len(content) / 8


def test_reconstruct_unknown_mat_type_code_is_rejected(tmp_path, assert_reconstruct_rejects):
    content = bytearray(encode_mat_file({"surfNormal": np.ones((31588, 3))}))
    content[192] = 8
    (tmp_path / "surfNormal.mat").write_bytes(content)
    assert_reconstruct_rejects(tmp_path / "surfNormal.mat", "not a MATLAB file")


@pytest.mark.parametrize("target", [".", "..", "../.."])
def test_gallery_import_symlink_loop_is_rejected(tmp_path, target):
    directory = tmp_path / "people" / "alice"
    directory.mkdir(parents=True)
    for name in "first", "second":
        (directory / name).symlink_to(target)
    result = run_command(
        "gallery", "import", directory.parent, "--gallery", tmp_path / "gallery.db"
    )
    assert_bad_input(result, "symbolic link loop")
