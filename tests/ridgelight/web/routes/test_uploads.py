import io
import json
import struct
import zlib

import cv2
import numpy as np
import pytest

from tests.support.palms import write_palm_file
from tests.support.uploads import create_zip


@pytest.fixture
def post_palms(api, tmp_path):
    """A function that uploads ROI files, given as (person, pose seed) pairs."""

    def post_files(action, *seeds, **fields):
        files = [
            ("file", ("a.npy", write_palm_file(tmp_path, *pair).read_bytes())) for pair in seeds
        ]
        return api.post(f"/api/uploads/{action}", files=files, data=fields)

    return post_files


def test_upload_routes_enroll_verify_and_identify_without_live_scan(api, post_palms):
    name = "Zoë/=1"
    assert post_palms("enroll", (1, 0), (1, 1), (1, 2), name=name).json()["added"] == 3
    assert post_palms("enroll", (2, 0), name=name).status_code == 409
    assert "another name" in post_palms("enroll", (1, 3), name="other").json()["detail"]
    assert post_palms("verify", (1, 4), name=name).json()["decision"] == "match"
    assert post_palms("verify", (2, 4), name=name).json()["decision"] == "no_match"
    assert post_palms("verify", (1, 4), name="unknown").status_code == 400
    assert post_palms("identify", (1, 5)).json()["identity"] == name
    assert post_palms("enroll", (2, 0), name=name, add="true").json()["samples"] == 4
    assert api.get("/api/status").json()["scans"] == 0


def test_enroll_uploads_samples_of_different_people_store_nothing(api, post_palms):
    response = post_palms("enroll", (1, 0), (2, 0), (3, 0), name="a")
    assert response.status_code == 422
    assert response.json()["gate"] == "agreement"
    assert api.get("/api/people").json()["total"] == 0


def create_npy(header):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header) + 1) + header.encode() + b"\n"


def encode_npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def set_png_size(png, side_px):
    chunk = b"IHDR" + struct.pack(">II", side_px, side_px) + png[24:29]
    return png[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + png[33:]


def create_oversized_jpeg():
    jpeg = cv2.imencode(".jpg", np.zeros((8, 8), np.uint8))[1].tobytes()
    size_offset = jpeg.index(b"\xff\xc0") + 5
    return jpeg[:size_offset] + struct.pack(">HH", 60_000, 60_000) + jpeg[size_offset + 4 :]


def repeat_first_frame(files):
    manifest = json.loads(files["session.json"])
    for frame in manifest["frames"]:
        frame["file"] = "light-00.png"
    return {"session.json": json.dumps(manifest)}


# Each function returns the members that replace or extend those of a valid session.
SESSION_MUTATIONS = {
    "oversized PNG": (
        413,
        lambda files: {"light-00.png": set_png_size(files["light-00.png"], 30_000)},
    ),
    "oversized JPEG": (413, lambda _: {"light-00.png": create_oversized_jpeg()}),
    "large central directory": (413, lambda _: {f"{index:0200}": b"" for index in range(5000)}),
    "one file for every light": (400, repeat_first_frame),
    "nested JSON": (400, lambda _: {"session.json": "[" * 200_000}),
    "nested TOML": (400, lambda _: {"rig.toml": "a = " + "[" * 20_000}),
    "line break in member name": (400, lambda _: {"a\nb.png": b"\x89PNG\r\n\x1a\n"}),
}


def assert_one_line_error(response, expected_statuses):
    assert response.status_code in expected_statuses, response.text
    assert len(response.json()["detail"].splitlines()) == 1


@pytest.mark.parametrize("mutation", SESSION_MUTATIONS)
def test_identify_upload_invalid_session_returns_one_line_error(api, session_files, mutation):
    expected_status, create_members = SESSION_MUTATIONS[mutation]
    archive = create_zip(session_files | create_members(session_files))
    response = api.post("/api/uploads/identify", files={"file": ("scan.zip", archive)})
    assert_one_line_error(response, {expected_status})


@pytest.mark.parametrize(
    "content",
    [
        create_npy("{'descr': '<f4', 'fortran_order': False, 'shape': (128, "),
        create_npy("{[]: 1}"),
        create_npy(f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({10**30}, 128)}}"),
        encode_npy(np.zeros(5)),
        encode_npy(np.zeros((0, 0))),
        encode_npy(np.full((128, 128), "a")),
    ],
    ids=["truncated header", "unhashable key", "huge dimension", "rank 1", "empty", "strings"],
)
def test_identify_upload_invalid_npy_returns_one_line_error(api, content):
    response = api.post("/api/uploads/identify", files={"file": ("a.npy", content)})
    assert_one_line_error(response, {400, 413})


@pytest.mark.parametrize("pixel_mm", ["nan", "1e-300", "1e-9", "99.9"])
def test_identify_upload_extreme_pixel_size_returns_no_server_error(post_palms, pixel_mm):
    assert post_palms("identify", (1, 0), pixel_mm=pixel_mm).status_code < 500


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (1, 4000), (4000, 3), (16, 4000)], ids=str)
def test_identify_upload_degenerate_frame_shape_returns_retake(api, shape):
    lights = "".join(
        f"[[lights]]\ndirection = {direction}\n"
        for direction in ([1, 0, 2], [0, 1, 2], [-1, -1, 2])
    )
    frames = np.random.default_rng(0).integers(0, 256, (3, *shape), np.uint8)
    members = {
        f"{index}.png": cv2.imencode(".png", frame)[1].tobytes()
        for index, frame in enumerate(frames)
    }
    archive = create_zip(members | {"rig.toml": lights})
    response = api.post("/api/uploads/identify", files={"file": ("scan.zip", archive)})
    assert (response.status_code, response.json()["decision"]) == (200, "retake")
    for scan in api.get("/api/scans").json():
        for subject in scan["subjects"]:
            assert api.get(f"/api/scans/{scan['id']}/{subject}/relit.png").status_code == 200
