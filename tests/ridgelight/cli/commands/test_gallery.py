"""The upkeep and token commands."""

import io
import json
from datetime import UTC, datetime
from zipfile import ZipFile

import numpy as np
import pytest

from ridgelight import Rig, Scan, Settings, Station
from ridgelight.recording.decision_record import DecisionRecord
from ridgelight.recording.session_store import SessionStore
from tests.support.commands import assert_bad_input, run_command
from tests.support.galleries import create_scanned_palm
from tests.support.palms import write_palm_file


@pytest.fixture
def station(tmp_path, monkeypatch):
    """Person 1 has two hands, and person 2 one."""
    monkeypatch.setenv("RIDGELIGHT_GALLERY", str(tmp_path / "gallery.db"))
    with Station(tmp_path / "gallery.db") as station:
        station.enroll("person-1", create_scanned_palm(1, 0, "left"))
        station.enroll("person-1", create_scanned_palm(11, 0, "right"), add=True)
        station.enroll("person-2", create_scanned_palm(2, 0, "left"))
        yield station


def run_json(*arguments):
    result = run_command(*arguments, "--json")
    assert result.status == 0, result
    return result.records


def test_gallery_remove_one_hand_keeps_person_at_running_station(station):
    def identify_hands():
        return [station.identify(create_scanned_palm(seed, 5, None)).identity for seed in (1, 11)]

    assert identify_hands() == ["person-1", "person-1"]
    assert_bad_input(run_command("gallery", "remove", "person-1", "--hand", "left"), "--yes")
    assert_bad_input(run_command("gallery", "remove", "person-1", "--yes"), "left palm, right palm")
    run_json("gallery", "remove", "person-1", "--hand", "left", "--yes")
    assert identify_hands() == [None, "person-1"]


def test_gallery_credential_is_unique_validated_and_encrypted(station, tmp_path):
    number = 987654321987654321
    assert run_json("gallery", "credential", "person-1", f"00{number}")[0]["credential"] == str(
        number
    )
    assert_bad_input(
        run_command("gallery", "credential", "person-2", number), "has this credential"
    )
    for invalid in ("", "12a", "1.5", "\u0663", 2**64):
        assert_bad_input(run_command("gallery", "credential", "person-2", invalid), "decimal")
    assert str(number).encode() not in (tmp_path / "gallery.db").read_bytes()
    run_json("gallery", "delete", "person-1", "--yes")
    run_json("gallery", "credential", "person-2", number)
    assert run_json("gallery", "credential", "person-2", "--clear")[0]["credential"] is None


def test_gallery_export_contains_only_that_person(station, tmp_path):
    gallery = station.gallery
    person_id, other_id = (person.id for person in gallery.people())
    gallery.set_credential(person_id, 42)
    rig = Rig.reference().binned(16)
    scan = Scan(np.zeros((len(rig.lights), 64, 80), np.uint16), rig)
    common = {"version": "0", "settings": Settings(), "gallery": gallery.id, "revision": 0}
    for fields in (
        {"action": "enroll", "claim": person_id},
        {"action": "identify", "identity": person_id},
        {"action": "verify", "claim": person_id, "decision": "no_match"},
        {"action": "identify", "identity": other_id},
    ):
        record = DecisionRecord(**fields, **common)
        SessionStore(tmp_path / "recordings", gallery).save(scan, record, datetime.now(UTC))
    run_json("gallery", "export", "person-1", path := tmp_path / "export.zip")
    with ZipFile(path) as archive:
        content = archive.read("person.json").decode()
        depth = np.load(io.BytesIO(archive.read("samples/2/depth.npy")))
        session_count = sum(name.endswith("session.json") for name in archive.namelist())
    person = json.loads(content)
    assert (person["name"], person["credential"], session_count) == ("person-1", "42", 2)
    assert [event["kind"] for event in person["events"]] == [
        "enroll",
        "enroll",
        "credential",
        "export",
    ]
    np.testing.assert_array_equal(depth, create_scanned_palm(11, 0, "right").depth)
    assert other_id not in content
    assert path.stat().st_mode & 0o077 == 0


def test_gallery_history_refused_enrollment_has_station_and_actor(station, tmp_path, monkeypatch):
    monkeypatch.setenv("RIDGELIGHT_STATION", "office")
    monkeypatch.setenv("LOGNAME", "admin")
    assert_bad_input(run_command("enroll", "person-3", write_palm_file(tmp_path, 2, 5)), "person-2")
    event = run_json("gallery", "history")[-1]
    assert (event["kind"], event["detail"]) == ("enroll_refused", {"reason": "duplicate"})
    assert (event["station"], event["actor"]) == ("office", "local:admin")


@pytest.mark.parametrize(
    ("arguments", "expected_phrase"),
    [
        (("gallery", "rotate-key"), "--yes"),
        (("gallery", "retention", "--days", 30), "--yes"),
        (("gallery", "retention", "--days", "nan", "--yes"), "1 to 36500"),
        (("token", "issue", "door", "--role", "door"), "reserved"),
        (("token", "issue", "=1+1", "--role", "door"), "invalid client name"),
        (("token", "revoke", "nobody"), "unknown client"),
    ],
)
def test_upkeep_commands_invalid_arguments_change_nothing(station, arguments, expected_phrase):
    expected_events = station.gallery.list_events()
    assert_bad_input(run_command(*arguments), expected_phrase)
    assert station.gallery.list_events() == expected_events
