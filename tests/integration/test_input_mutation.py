"""A mutated file of any parsed format either loads or raises a one-line `InputError`."""

import os
import struct
import zlib
from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ridgelight
from ridgelight_core.image_io import read_photograph
from tests.support.input_files import create_random_scan, encode_mat_file
from tests.support.shapes import LIGHTS, create_sphere, write_image, write_image_directory

EXAMPLE_COUNT = int(os.environ.get("RIDGELIGHT_MUTATION_COUNT", "30"))
HEADER_BYTES = 220
TOKENS = [
    *(b"", b"\0", b"\xff" * 4, b"\xff\xff\xff\x7f", b"\0" * 4, b"\n", b"\\n", b'"', b",", b"-"),
    *(b"[", b"{", b"(", b"0", b"9" * 30, b"e30", b"e308", b"e-320", b"nan", b"null", b"../"),
]
OFFSETS = st.integers(-HEADER_BYTES, HEADER_BYTES) | st.integers(0, 2**20)
REPLACEMENTS = st.sampled_from(TOKENS) | st.binary(min_size=1, max_size=4)
# An edit is (offset, replacement, removed byte count); None overwrites in place.
EDITS = st.tuples(OFFSETS, REPLACEMENTS, st.none() | st.sampled_from([0, 1, 8, 2**20]))


def apply_edits(content, edits):
    for offset, replacement, removed_count in edits:
        start = offset % max(1, len(content))
        stop = start + (len(replacement) if removed_count is None else removed_count)
        content = content[:start] + replacement + content[stop:]
    return content


def repair_png_header_checksum(content):
    """Let a mutated IHDR chunk reach the decoder."""
    return content[:29] + struct.pack(">I", zlib.crc32(content[12:29])) + content[33:]


def write_session(directory, name):
    ridgelight.save_session(create_random_scan(), directory)
    manifest_path = directory / "session.json"
    lines = manifest_path.read_text().splitlines()
    lines[2] = ' "recorded": "2027-01-01T00:00:00Z",'  # Keeps the mutations reproducible.
    manifest_path.write_text("\n".join(lines))
    return partial(ridgelight.load_source, directory)


def write_frames(directory, name, dtype=np.uint8):
    write_image_directory(directory, "{}" + (directory / name).suffix, dtype)
    write_image(directory / "mask.png", create_sphere()[1], np.uint8)
    return partial(ridgelight.load_source, directory)


def write_light_files(directory, name):
    (write_image_directory(directory) / "rig.toml").unlink()
    names = [f"light{index + 5}.png" for index in range(len(LIGHTS))]
    if name == "dome.lp":
        lines = (f"{frame} {x} {y} {z}" for frame, (x, y, z) in zip(names, LIGHTS, strict=True))
        (directory / name).write_text("\n".join(["8", *lines]))
    else:
        np.savetxt(directory / "light_directions.txt", LIGHTS, "%.4f")
        np.savetxt(directory / "light_intensities.txt", np.ones((8, 3)), "%.2f")
        (directory / "filenames.txt").write_text("\n".join(names))
    return partial(ridgelight.load_source, directory)


def write_normal_map(directory, name):
    normals = create_sphere()[0]
    np.save(directory / "normals.npy", normals)
    write_image(directory / "normals.png", (normals + 1) / 2)
    (directory / "K.txt").write_text("900.0 0 39.5\n0 900.0 31.5\n0 0 1\n")
    return partial(ridgelight.load_normals, directory if name == "K.txt" else directory / name)


def write_photograph(directory, name):
    cv2.imwrite(str(directory / name), np.uint8((create_sphere()[0] + 1) * 127))
    return partial(read_photograph, directory / name)


def write_palm(directory, name):
    depth = np.sin(np.indices((128, 128)).sum(0) / 12).astype("<f4")
    np.save(directory / "palm.npy", depth)
    depth.tofile(directory / "palm.dat")
    return partial(ridgelight.load_source, directory / name)


def write_knuckle(directory, name, is_compressed=False):
    normals = np.tile([0.0, 0.0, -1.0], (31588, 1))
    (directory / name).write_bytes(encode_mat_file({"surfNormal": normals}, is_compressed))
    return partial(ridgelight.load_source, directory, ridgelight.Settings(trait="knuckle"))


# Each writer creates a valid source with the named file, and returns a function that loads it.
FORMATS = {
    "manifest": (write_session, "session.json"),
    "rig": (write_session, "rig.toml"),
    "session_frame": (write_session, "light-00.png"),
    "session_mask": (write_session, "mask.png"),
    "png_frame": (write_frames, "5.png"),
    "tiff_frame": (write_frames, "5.tif"),
    "float_tiff_frame": (partial(write_frames, dtype=np.float32), "5.tif"),
    "jpeg_frame": (write_frames, "5.jpg"),
    "bmp_frame": (write_frames, "5.bmp"),
    "pgm_frame": (write_frames, "5.pgm"),
    "mask": (write_frames, "mask.png"),
    "lp": (write_light_files, "dome.lp"),
    "directions": (write_light_files, "light_directions.txt"),
    "intensities": (write_light_files, "light_intensities.txt"),
    "file_names": (write_light_files, "filenames.txt"),
    "npy_normal_map": (write_normal_map, "normals.npy"),
    "png_normal_map": (write_normal_map, "normals.png"),
    "camera_matrix": (write_normal_map, "K.txt"),
    "jpeg_photograph": (write_photograph, "hand.jpg"),
    "webp_photograph": (write_photograph, "hand.webp"),
    "npy_roi": (write_palm, "palm.npy"),
    "dat_roi": (write_palm, "palm.dat"),
    "mat_roi": (write_knuckle, "surfNormal.mat"),
    "compressed_mat_roi": (partial(write_knuckle, is_compressed=True), "surfNormal.mat"),
}


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize("format_name", FORMATS)
def test_readers_mutated_file_loads_or_raises_input_error(tmp_path, format_name):
    write_source, name = FORMATS[format_name]
    load_input = write_source(tmp_path, name)
    load_input()
    original_content = (tmp_path / name).read_bytes()

    @settings(max_examples=EXAMPLE_COUNT, derandomize=True)
    @given(st.lists(EDITS, min_size=1, max_size=3))
    def check_mutation(edits):
        content = apply_edits(original_content, edits)
        if name.endswith(".png"):
            content = repair_png_header_checksum(content)
        (tmp_path / name).write_bytes(content)
        try:
            load_input()
        except ridgelight.InputError as error:
            message = str(error)
        else:
            return
        assert len(message.splitlines()) == 1
        assert str(tmp_path) in message

    check_mutation()
