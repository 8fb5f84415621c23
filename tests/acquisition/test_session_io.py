import json
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ridgelight import InputError, Scan, load_session, save_session
from ridgelight_acquisition.frame_stack import DiskBackedStack
from ridgelight_core import limits
from tests.support.input_files import SMALL_RIG, create_random_scan


@pytest.fixture
def session(tmp_path):
    save_session(create_random_scan(), tmp_path / "session")
    return tmp_path / "session"


@given(
    st.integers(0, 99),
    st.sampled_from(["uint8", "uint16", "float32"]),
    st.none() | st.permutations(range(-1, 8)),
)
def test_load_session_round_trip_is_exact(seed, dtype, order):
    scan = create_random_scan(seed, dtype, order)
    with tempfile.TemporaryDirectory() as directory:
        save_session(scan, Path(directory) / "sesión")
        loaded = load_session(Path(directory) / "sesión")
    for name in ("frames", "ambient", "mask"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(scan, name), strict=True)
    assert (loaded.order, loaded.rig, loaded.digest) == (scan.order, scan.rig, scan.digest)


@pytest.mark.parametrize("dtype", ["i2", "i4", "i8", "u4", "u8", ">u2", "f2", "f8"])
def test_save_session_uncommon_dtype_preserves_values(tmp_path, dtype):
    images = np.full((9, 16, 20), 4000, dtype)
    images[:, 0] = 3 if images.dtype.kind == "u" else -3
    save_session(Scan(images[1:], SMALL_RIG, images[0]), tmp_path)
    loaded = load_session(tmp_path)
    np.testing.assert_array_equal(loaded.frames, images[1:])
    np.testing.assert_array_equal(loaded.ambient, images[0])


def test_save_session_ambient_of_other_dtype_is_exact_or_rejected(tmp_path):
    scan = replace(create_random_scan(), ambient=np.full((16, 20), 4000.0))
    save_session(scan, tmp_path / "exact")
    np.testing.assert_array_equal(load_session(tmp_path / "exact").ambient, 4000)
    with pytest.raises(InputError, match="cannot be stored exactly"):
        save_session(replace(scan, ambient=scan.ambient + 0.5), tmp_path / "inexact")
    assert [path.name for path in tmp_path.iterdir()] == ["exact"]


def test_save_session_output_is_readable_by_other_tools(session):
    first_entry = json.loads((session / "session.json").read_text())["frames"][0]
    image = cv2.imread(str(session / first_entry["file"]), cv2.IMREAD_UNCHANGED)
    assert first_entry["light"] == 3
    np.testing.assert_array_equal(image, create_random_scan().frames[3])


def test_load_session_above_memory_limit_is_disk_backed(session, tmp_path, monkeypatch):
    expected = create_random_scan()
    monkeypatch.setattr(limits, "MAX_IN_MEMORY_STACK_BYTES", expected.frames.nbytes - 1)
    scan = load_session(session)
    assert isinstance(scan.frames, DiskBackedStack)
    save_session(scan, tmp_path / "copy")
    np.testing.assert_array_equal(load_session(tmp_path / "copy").frames[:], expected.frames)


def replace_manifest_text(session, old, new):
    path = session / "session.json"
    path.write_text(path.read_text().replace(old, new))


def write_frame(session, shape, dtype):
    cv2.imwrite(str(session / "light-00.png"), np.ones(shape, dtype))


CORRUPTION_BY_MESSAGE = {
    "light-02.png: No such file": lambda session: (session / "light-02.png").unlink(),
    "light-02.png.*truncated": lambda session: (session / "light-02.png").write_bytes(
        (session / "light-02.png").read_bytes()[:200]
    ),
    "light-00.png: size is 9 x 9": lambda session: write_frame(session, (9, 9), "u2"),
    "light-00.png: pixel format is uint8": lambda session: write_frame(session, (16, 20), "u1"),
    "8 lit frames for 7 lights": lambda session: (session / "rig.toml").write_text(
        SMALL_RIG.with_lights(range(7)).to_toml()
    ),
    "exactly one frame": lambda session: replace_manifest_text(session, 'light": 2', 'light": 1'),
    "newer Ridgelight": lambda session: replace_manifest_text(session, 'format": 1', 'format": 2'),
    "frames.0.file": lambda session: replace_manifest_text(session, "light-03", "../light-03"),
    "not valid JSON": lambda session: (session / "session.json").write_text("{"),
}


@pytest.mark.parametrize("expected_message", CORRUPTION_BY_MESSAGE)
def test_load_session_corrupt_file_raises_without_output(session, expected_message, capfd):
    CORRUPTION_BY_MESSAGE[expected_message](session)
    with pytest.raises(InputError, match=expected_message):
        load_session(session)
    assert capfd.readouterr() == ("", "")


def test_save_session_existing_session_is_not_overwritten(session):
    with pytest.raises(InputError, match="already exists"):
        save_session(create_random_scan(1), session)
    assert load_session(session).digest == create_random_scan().digest


def test_save_session_empty_directory_is_filled_in_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_session(create_random_scan(), ".")
    assert load_session(".").digest == create_random_scan().digest
    assert {entry.stat().st_mode & 0o777 for entry in tmp_path.iterdir()} == {0o600}
