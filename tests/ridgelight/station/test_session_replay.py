"""One run on the simulated rig is recorded once; each test works on a copy of it."""

import json
import shutil

import pytest

from ridgelight import Gallery, Rig, Station, replay
from ridgelight_sim.devices import SimulatedRig
from ridgelight_sim.presentation import Presentation
from tests.support.commands import assert_bad_input, run_command
from tests.support.palms import create_palm_rois, read_directory_tree
from tests.support.recordings import list_sessions

ENROLLMENT_COUNT = 2


@pytest.fixture(scope="module")
def recorded_run(tmp_path_factory):
    """Return the run's directory, and its four decisions."""
    directory, rig = tmp_path_factory.mktemp("live"), SimulatedRig(Rig.reference().binned(2))
    scanner, decisions = rig.scanner(seed=1), []
    with Station(directory / "gallery.db", scanner, record=directory / "run") as station:
        for seed in (1, 2):
            rig.present(Presentation(seed))
            station.enroll(f"Named Person {seed}", samples=1)
        for presentation, claimed_name in [
            (Presentation(1, 5), None),
            (None, None),
            (Presentation(2, 5), "Named Person 2"),
            (Presentation(3, 5), None),
        ]:
            rig.present(presentation)
            decisions.append(station.make_attempt(name=claimed_name).decision)
    assert [decision.decision for decision in decisions] == ["match", "retake", "match", "no_match"]
    # Otherwise a deletion in a copy of the gallery would purge this directory.
    (directory / "run").rename(directory / "sessions")
    return directory, decisions


@pytest.fixture
def directory(recorded_run, tmp_path):
    return shutil.copytree(recorded_run[0], tmp_path / "copy")


def run_replay_command(directory, gallery_name="gallery.db"):
    gallery_path = directory / gallery_name
    return run_command("replay", directory / "sessions", "--gallery", gallery_path, "--json")


def collect_causes(directory, **overrides):
    """Return the causes of each differing decision, by its index among the four."""
    results = list(replay(directory / "sessions", directory / "gallery.db", overrides))
    return {
        index: result.causes
        for index, result in enumerate(results[ENROLLMENT_COUNT:])
        if result.differs
    }


def update_recorded_decision(directory, **fields):
    """Edit the record of the first decision."""
    path = list_sessions(directory / "sessions")[ENROLLMENT_COUNT] / "session.json"
    manifest = json.loads(path.read_text())
    manifest["decision"] |= fields
    path.write_text(json.dumps(manifest))


def test_replay_no_change_repeats_scores_and_writes_nothing(recorded_run, directory):
    expected_files = read_directory_tree(directory)
    result = run_replay_command(directory)
    assert result.status == 0
    assert "another gallery" not in result.stderr
    assert [
        (record["decision"], record["identity"], record["score"], record["causes"])
        for record in result.records[ENROLLMENT_COUNT:]
    ] == [
        (decision.decision, decision.identity, decision.score, []) for decision in recorded_run[1]
    ]
    assert read_directory_tree(directory) == expected_files
    assert not any(b"Named Person" in content for content in expected_files.values())


def test_replay_enrolled_session_excludes_its_own_reference(directory):
    result, *_ = replay(directory / "sessions", directory / "gallery.db")
    assert (result.decision.decision, result.recorded, result.differs) == ("no_match", None, False)


def test_replay_later_enrollment_attributes_to_gallery(directory):
    rig = SimulatedRig(Rig.reference().binned(2))
    rig.present(Presentation(3))
    with Station(directory / "gallery.db", rig.scanner(seed=1)) as station:
        station.enroll("person-3", samples=1)
    assert collect_causes(directory) == {3: ("gallery",)}
    assert run_replay_command(directory).status == 1


def test_replay_deletion_attributes_to_gallery_and_to_other_version(directory):
    with Gallery.open(directory / "gallery.db") as gallery:
        gallery.delete("Named Person 1")
    assert collect_causes(directory) == {0: ("gallery",)}
    update_recorded_decision(directory, version="0.0.0")
    assert collect_causes(directory) == {0: ("software", "gallery")}


def test_replay_other_gallery_prints_warning(directory):
    with Station(directory / "other.db") as station:
        station.enroll("person-9", create_palm_rois(9))
    result = run_replay_command(directory, "other.db")
    assert "6 of 6 recorded with another gallery" in result.stderr
    assert "claimed is not in this gallery" in result.records[4]["reason"]


def test_replay_overrides_after_rename_attributes_to_settings(directory):
    with Gallery.open(directory / "gallery.db") as gallery:
        gallery.rename("Named Person 1", "person-1")
    assert collect_causes(directory) == {}
    assert collect_causes(directory, false_match_rate=1e-200) == {
        0: ("settings",),
        2: ("settings",),
    }


def test_replay_irreproducible_decision_attributes_to_software(directory):
    update_recorded_decision(directory, decision="no_match", identity=None, score=0.4)
    with Gallery.open(directory / "gallery.db") as gallery:
        gallery.rename("Named Person 2", "person-2")
    assert collect_causes(directory) == {0: ("software",)}


def test_replay_corrupt_session_reports_it_and_continues(directory):
    (list_sessions(directory / "sessions")[0] / "light-04.png").unlink()
    result = run_replay_command(directory)
    assert (result.status, len(result.records)) == (2, 6)
    assert "light-04.png" in result.stderr


def test_replay_missing_directory_exits_with_bad_input(directory):
    result = run_command("replay", directory / "absent", "--gallery", directory / "gallery.db")
    assert_bad_input(result, "absent")


def test_replay_dask_cluster_equals_local_results(directory, scheduler_address):
    arguments = (directory / "sessions", directory / "gallery.db")
    assert list(replay(*arguments, scheduler=scheduler_address)) == list(replay(*arguments))


def test_delete_recorded_person_removes_sessions_and_adjacent_retake(directory):
    recording_directory = (directory / "sessions").resolve()
    sessions = list_sessions(recording_directory)
    with Gallery.open(directory / "gallery.db") as gallery:
        gallery.register_recording_directory(recording_directory)
        person_id = gallery.find_person_id("Named Person 1")
        assert gallery.delete("Named Person 1") == 3
    assert list_sessions(recording_directory) == [sessions[1], sessions[4], sessions[5]]
    assert not any(
        person_id.encode() in data for data in read_directory_tree(recording_directory).values()
    )


def test_replay_stricter_limit_reports_retake_caused_by_settings(directory):
    session = list_sessions(directory / "sessions")[ENROLLMENT_COUNT]
    options = "--gallery", directory / "gallery.db", "--limit", "lights.residual=0", "--json"
    result = run_command("replay", session, *options)
    (record,) = result.records
    assert (result.status, record["gate"], record["causes"]) == (1, "lights", ["settings"])
    assert "match to retake: 1" in result.stderr


def test_replay_other_calibration_reports_rig_as_cause(directory):
    session, rig = (
        list_sessions(directory / "sessions")[ENROLLMENT_COUNT],
        Rig.reference().binned(2),
    )
    shifted_rig = rig.with_lights([*range(2, 8), 0, 1, *range(8, len(rig.lights))])
    (result,) = replay(session, directory / "gallery.db", rig=shifted_rig)
    assert (result.differs, result.causes) == (True, ("rig",))
    (result,) = replay(session, directory / "gallery.db", rig=rig.with_lights([0, 3, 5]))
    assert "frames for 3 lights" in str(result.error)


def test_replay_fewer_lights_changes_score_and_excludes_own_sample(directory):
    sessions, gallery_path = list_sessions(directory / "sessions"), directory / "gallery.db"
    (probe,) = replay(sessions[ENROLLMENT_COUNT], gallery_path, lights=[0, 2, 4, 6])
    assert (probe.decision.identity, probe.causes) == ("Named Person 1", ("rig",))
    (enrollment,) = replay(sessions[0], gallery_path, lights=[0, 2, 4, 6])
    assert enrollment.decision.decision == "no_match"
