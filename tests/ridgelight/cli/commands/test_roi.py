import struct

import cv2
import numpy as np

from ridgelight.pipeline.roi_localization import locate_region
from ridgelight_acquisition.session_io import save_session
from tests.support.commands import assert_bad_input, run_command
from tests.support.photographs import get_side_length
from tests.support.whole_hands import render_hand_photograph, render_hand_scan


def encode_rotated_jpeg(photograph):
    """Return a JPEG whose pixels are rotated by 90 degrees, with EXIF orientation 6 to undo it."""
    jpeg = cv2.imencode(".jpg", np.rot90(photograph)[..., ::-1])[1].tobytes()
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, 6, 0)
    return jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + jpeg[2:]


def test_roi_large_jpeg_with_exif_orientation_reports_and_draws_corners(tmp_path):
    (photograph, _), scale = render_hand_photograph(), 6
    input_path, output_path = tmp_path / "phone.JPG", tmp_path / "annotated.png"
    input_path.write_bytes(encode_rotated_jpeg(cv2.resize(photograph, None, fx=scale, fy=scale)))
    result = run_command("roi", input_path, "--json", "--draw", output_path)
    (record,), expected = result.records, (locate_region(photograph).corners + 0.5) * scale - 0.5
    assert (result.status, record["hand"], record["reason"]) == (0, "right", None)
    assert np.abs(record["corners"] - expected).max() < 0.02 * get_side_length(expected)
    column, row = np.rint(record["corners"][0]).astype(int)
    assert cv2.imread(str(output_path))[row, column].argmax() == 1  # green


def test_roi_closed_fingers_exits_3_with_corners_and_reason(tmp_path):
    cv2.imwrite(str(tmp_path / "closed.png"), render_hand_photograph(spread=0)[0][..., ::-1])
    result = run_command("roi", tmp_path / "closed.png", "--json")
    assert (result.status, len(result.records[0]["corners"])) == (3, 4)
    assert "spread your fingers" in result.records[0]["reason"]


def test_roi_tilted_session_exits_3_with_corners(tmp_path):
    save_session(render_hand_scan(tilt_deg=42), tmp_path / "tilted")
    result = run_command("roi", tmp_path / "tilted", "--json")
    assert (result.status, len(result.records[0]["corners"])) == (3, 4)


def test_roi_invalid_input_exits_2_with_cause(tmp_path):
    hand_path = tmp_path / "hand.png"
    cv2.imwrite(str(hand_path), render_hand_photograph()[0])
    (tmp_path / "text.jpg").write_text("not an image")
    np.save(tmp_path / "depth.npy", np.zeros((128, 128)))
    assert_bad_input(run_command("roi", tmp_path / "missing.jpg"), "no such file")
    assert_bad_input(run_command("roi", tmp_path / "text.jpg"), "text.jpg")
    assert_bad_input(run_command("roi", tmp_path / "depth.npy"), "precomputed ROI")
    assert_bad_input(run_command("roi", hand_path, "--trait", "ear"), "precomputed ROI")
    assert_bad_input(run_command("roi", hand_path, "--finger", "thumb"), "forefinger")
    assert_bad_input(run_command("roi", hand_path, "--draw", tmp_path / "output.txt"), ".png")
    assert_bad_input(run_command("roi", hand_path, "--draw", hand_path), "the source")
