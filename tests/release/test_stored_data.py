"""Galleries, backups, sessions and rig files written by 0.1.0 remain usable."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ridgelight
from tests.release.helpers import GALLERY_ID, RECORDING
from tests.support.commands import run_command

pytestmark = pytest.mark.usefixtures("workspace")

HAND_NAMES = {"person-1", "person-3", "Zoë"}
EAR_NAMES = {f"person-{person}" for person in range(10, 20)}


def run_json(*arguments, status=0):
    result = run_command(*arguments, "--json")
    assert result.status == status, result
    return result.records


def list_names(*options):
    return {record["name"] for record in run_json("gallery", "list", *options)}


def assert_contains(actual, expected):
    """Assert that a parsed TOML value has every key and value of ``expected``."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == pytest.approx(expected, abs=1e-4)


def test_gallery_info_release_gallery_keeps_id_and_counts():
    (info,) = run_json("gallery", "info")
    assert (info["id"], info["people"], info["samples"]) == (GALLERY_ID, 13, 14)
    assert list_names() == HAND_NAMES | EAR_NAMES


@pytest.mark.parametrize(
    ("name", "source", "trait"),
    [
        ("person-1", RECORDING, "palm"),
        ("Zoë", "palm-2.npy", "palm"),
        ("person-3", "session", "knuckle"),
        ("person-10", "ear-10.npy", "ear"),
    ],
    ids=["scanned-palm", "renamed-palm-roi", "scanned-knuckle", "ear-roi"],
)
def test_verify_and_identify_mated_probe_match(name, source, trait):
    for command in (["verify", name], ["identify"]):
        (decision,) = run_json(*command, source, "--trait", trait)
        assert (decision["decision"], decision["identity"]) == ("match", name)


def test_identify_deleted_person_returns_no_match():
    (decision,) = run_json("identify", "palm-4.npy", status=1)
    assert (decision["decision"], decision["identity"]) == ("no_match", None)


def test_enroll_release_gallery_adds_person():
    np.save("reference.npy", ridgelight.cut_depth("palm", person=4, visit=0))
    run_json("enroll", "person-5", "reference.npy")
    decisions = run_json("identify", "palm-4.npy", "palm-2.npy")
    assert [decision["identity"] for decision in decisions] == ["person-5", "Zoë"]


def test_gallery_history_release_gallery_keeps_events():
    expected = [
        ("enroll", "person-1"),
        ("enroll", "Zoë"),
        ("enroll", None),
        ("enroll", "person-3"),
        ("rename", "Zoë"),
        ("delete", None),
        ("verify", "Zoë"),
        ("identify", None),
        ("identify", "person-1"),
        *(("enroll", name) for name in sorted(EAR_NAMES)),
        ("thresholds", None),
    ]
    events = run_json("gallery", "history")[: len(expected)]
    assert [(event["kind"], event["name"]) for event in events] == expected
    assert events[8]["detail"]["score"] == pytest.approx(0.13294008)


def test_thresholds_release_gallery_ignores_fit_to_release_score():
    stored = run_json("thresholds", "--trait", "ear")[0]
    assert stored["threshold"] != pytest.approx(0.051658892)
    assert stored == run_json("thresholds", "--trait", "ear", "--reset")[0]


def test_gallery_delete_absent_recording_directory_removes_person_only():
    (deletion,) = run_json("gallery", "delete", "person-1", "--yes")
    assert deletion["recordings"] == 0
    assert list_names() == (HAND_NAMES | EAR_NAMES) - {"person-1"}
    run_json("identify", RECORDING, status=1)


def test_gallery_delete_active_recording_directory_removes_release_recording():
    # The retention period must exceed the age of the fixture.
    run_json("identify", RECORDING, "--record", "recordings", "--keep-days", 36500)
    run_json("gallery", "delete", "Zoë", "--yes")
    assert Path(RECORDING).is_dir()
    (deletion,) = run_json("gallery", "delete", "person-1", "--yes")
    assert deletion["recordings"] == 2
    assert not Path(RECORDING).exists()


def test_gallery_restore_release_backup_recovers_people_and_key():
    shutil.rmtree("keys")
    run_json("gallery", "restore", "gallery.backup", "--gallery", "restored.db")
    assert list_names("--gallery", "restored.db") == HAND_NAMES
    decisions = run_json("identify", RECORDING, "palm-2.npy", "--gallery", "restored.db")
    assert [decision["identity"] for decision in decisions] == ["person-1", "Zoë"]


def test_replay_release_recording_reproduces_decision():
    (result,) = run_json("replay", "recordings")
    assert (result["identity"], result["differs"]) == ("person-1", False)
    assert result["recorded"]["decision"] == "match"


@pytest.mark.parametrize("directory", ["session", RECORDING], ids=["12-bit", "8-bit"])
def test_load_session_release_session_preserves_frames_and_order(directory):
    scan = ridgelight.load_session(directory)
    frames = json.loads(Path(directory, "session.json").read_bytes())["frames"]
    lights = [ridgelight.DARK if frame["light"] is None else frame["light"] for frame in frames]
    assert list(scan.order) == lights
    for light, frame in zip(lights, frames, strict=True):
        with Image.open(Path(directory, frame["file"])) as expected:
            actual = scan.ambient if light == ridgelight.DARK else scan.frames[light]
            np.testing.assert_array_equal(actual, np.asarray(expected))


@pytest.mark.parametrize("name", ["palm", "knuckle", "optional-tables", "distant-lights"])
def test_rig_load_release_file_preserves_values(name):
    path = Path("rigs", f"{name}.toml")
    saved = tomllib.loads(ridgelight.Rig.load(path).to_toml())
    assert_contains(saved, tomllib.loads(path.read_text(encoding="utf-8")))
