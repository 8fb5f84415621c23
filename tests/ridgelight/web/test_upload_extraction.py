import io
import struct
import tempfile
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ridgelight import InputError, Settings
from ridgelight.web import upload_extraction
from ridgelight.web.upload_extraction import MAX_MEMBER_COUNT, Upload, load_uploads
from ridgelight_core.limits import SizeLimitError
from tests.support.uploads import create_zip


def load_upload(content, filename="scan.zip"):
    [sample] = load_uploads([Upload(filename, io.BytesIO(content))], Settings())
    return sample


@pytest.fixture
def temporary_root(tmp_path, monkeypatch):
    """An ancestor of the temporary directory, high enough to contain a ``../../`` escape."""
    (directory := tmp_path / "parent" / "temporary").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return tmp_path


@pytest.mark.parametrize("prefix", ["", "my scan/", "a/b/", "../../"])
def test_load_uploads_any_path_prefix_returns_exact_frames_and_leaves_no_file(
    palm_scan, session_files, temporary_root, prefix
):
    metadata = {"__MACOSX/._light-00.png": b"x", f"{prefix}.DS_Store": b"x", "Thumbs.db": b"x"}
    members = {prefix + name: content for name, content in session_files.items()}
    assert np.array_equal(load_upload(create_zip(members | metadata)).frames, palm_scan.frames)
    assert not [path for path in temporary_root.rglob("*") if path.is_file()]


def test_load_uploads_extracted_size_over_limit_raises(monkeypatch):
    monkeypatch.setattr(upload_extraction, "MAX_EXTRACTED_BYTES", 2**20)
    archive = create_zip({"a.npy": bytes(2**20 + 1)})
    with pytest.raises(SizeLimitError, match="expands to more than 1 MiB"):
        load_upload(archive)
    understated_archive = archive.replace(struct.pack("<I", 2**20 + 1), struct.pack("<I", 100))
    with pytest.raises(InputError, match="cannot extract"):
        load_upload(understated_archive)


def test_load_uploads_member_count_over_limit_raises():
    with pytest.raises(SizeLimitError, match="files"):
        load_upload(create_zip({f"{index}.png": b"" for index in range(MAX_MEMBER_COUNT + 1)}))


def test_load_uploads_pixel_limits_apply_per_archive_and_per_request(
    palm_scan, session_files, monkeypatch
):
    pixel_count = palm_scan.frames.size + palm_scan.ambient.size
    archive = create_zip(session_files)
    uploads = [Upload(f"{index}.zip", io.BytesIO(archive)) for index in range(3)]
    monkeypatch.setattr(upload_extraction, "MAX_REQUEST_PIXEL_COUNT", 2 * pixel_count)
    with pytest.raises(SizeLimitError, match=r"2\.zip: the request exceeds"):
        load_uploads(uploads, Settings())
    monkeypatch.setattr(upload_extraction, "MAX_ARCHIVE_PIXEL_COUNT", pixel_count - 1)
    with pytest.raises(SizeLimitError, match=f"{pixel_count:,} pixels"):
        load_upload(archive)


@pytest.mark.parametrize(
    ("filename", "content", "expected_text"),
    [
        ("a.zip", b"", "cannot extract"),
        ("a.zip", create_zip({}), "exactly one"),
        ("a.zip", create_zip({"a/1.npy": b"", "b/2.npy": b""}), "exactly one"),
        ("a.zip", create_zip({"1.npy": b""}, zipfile.ZIP_BZIP2), "deflated"),
        ("a.zip", create_zip({"a/" * 100 + "1.npy": b""}), "levels"),
        ("a.zip", create_zip({"session.json": b"{"}), "a.zip/session.json"),
        ("../a.NPY", b"nonsense", "NumPy"),
        ("a.png", b"", "upload a .zip"),
    ],
    ids=range(8),
)
def test_load_uploads_invalid_file_names_upload_not_temporary_path(
    temporary_root, filename, content, expected_text
):
    with pytest.raises(InputError, match=expected_text) as exception_info:
        load_upload(content, filename)
    assert filename in str(exception_info.value)
    assert str(temporary_root) not in str(exception_info.value)


@settings(max_examples=300)
@given(st.data())
def test_load_uploads_mutated_archive_raises_only_input_error(data):
    archive = bytearray(create_zip({"scan/a.dat": bytes(4 * 128 * 128)}))
    offsets = st.integers(0, len(archive) - 1)
    for offset, replacement in data.draw(
        st.lists(st.tuples(offsets, st.binary(min_size=1, max_size=4)), min_size=1, max_size=4)
    ):
        archive[offset : offset + len(replacement)] = replacement
    with suppress(InputError):
        load_upload(bytes(archive))
