import shutil
from datetime import UTC, datetime

import pytest

from ridgelight import Retention
from ridgelight.recording.session_store import (
    RETENTION_FILE_NAME,
    RecordingPurgeError,
    SessionStore,
    purge_deleted_subjects,
)
from tests.support.recordings import (
    DAY_S,
    SMALL_SCAN,
    FakeClock,
    FakeGallery,
    list_sessions,
    make_decision_record,
    simulate_read_only,
)


@pytest.fixture
def clock(monkeypatch):
    return FakeClock(monkeypatch)


@pytest.fixture
def gallery():
    return FakeGallery()


@pytest.fixture
def save_session(tmp_path, gallery, clock):
    def save_with_age(age_s, *, directory=tmp_path, retention=None, **fields):
        previous_sessions = set(list_sessions(directory))
        capture_time = datetime.fromtimestamp(clock.wall_time - age_s, UTC)
        store = SessionStore(directory, gallery, retention)
        store.save(SMALL_SCAN, make_decision_record(**fields), capture_time)
        return next(iter(set(list_sessions(directory)) - previous_sessions), None)

    return save_with_age


@pytest.fixture
def apply_retention(tmp_path, gallery):
    """Apply retention as a new process would, and return the remaining sessions."""

    def apply_limits(retention=None):
        SessionStore(tmp_path, gallery, retention).maintain()
        return list_sessions(tmp_path)

    return apply_limits


def test_maintain_limits_exceeded_removes_only_sessions_of_gallery(
    tmp_path, save_session, apply_retention
):
    expired, *sessions = (save_session(days * DAY_S) for days in (31, 29, 2, 1))
    renamed = shutil.copytree(expired, tmp_path / "renamed")
    foreign = shutil.copytree(expired, tmp_path / "20000101T000000000000Z-00000000-0000")
    assert apply_retention() == [foreign, *sessions]
    assert apply_retention(Retention(count=2)) == [foreign, *sessions[1:]]
    assert (renamed / "session.json").exists()


def test_maintain_unspecified_limits_uses_stored_limits(save_session, apply_retention):
    sessions = [save_session(days * DAY_S, retention=Retention(days=365)) for days in (366, 100)]
    assert apply_retention() == sessions[1:]
    assert apply_retention(Retention(count=5)) == sessions[1:]
    assert apply_retention(Retention(days=30)) == []


def test_maintain_limits_changed_by_other_process_uses_new_limits(
    tmp_path, gallery, save_session, apply_retention
):
    store = SessionStore(tmp_path, gallery, Retention(days=30))
    store.maintain()
    apply_retention(Retention(days=365))
    session = save_session(100 * DAY_S)
    store.maintain()
    assert session.exists()


@pytest.mark.parametrize("content", [None, "{"], ids=["missing", "corrupt"])
def test_maintain_no_stored_limits_applies_only_explicit_limits(
    tmp_path, save_session, apply_retention, content
):
    sessions = [save_session(days * DAY_S) for days in (300, 200, 100, 0)]
    (tmp_path / RETENTION_FILE_NAME).unlink()
    if content:
        (tmp_path / RETENTION_FILE_NAME).write_text(content)
    assert apply_retention() == sessions
    assert apply_retention(Retention(count=3)) == sessions[1:]
    assert apply_retention(Retention(days=150)) == sessions[2:]


@pytest.mark.parametrize("monotonic_step_s", [0, -900, 365 * DAY_S])
def test_maintain_clock_jump_resumes_expiry_after_one_day(
    clock, save_session, apply_retention, monotonic_step_s
):
    session = save_session(0)
    clock.wall_time += 365 * DAY_S
    clock.monotonic_time += monotonic_step_s
    for _ in range(24):
        assert apply_retention() == [session]
        clock.advance(3600)
    assert apply_retention() == []


def test_maintain_clock_jump_corrected_keeps_sessions(clock, save_session, apply_retention):
    session = save_session(0)
    for step_days in (365, 365, -730):
        clock.wall_time += step_days * DAY_S
        assert apply_retention() == [session]
    for _ in range(3):
        clock.advance(DAY_S)
        assert apply_retention() == [session]


def test_maintain_clock_jump_without_stored_clock_keeps_sessions(
    tmp_path, clock, save_session, apply_retention
):
    session = save_session(0)
    (tmp_path / RETENTION_FILE_NAME).unlink()
    clock.wall_time += 365 * DAY_S
    assert apply_retention(Retention(days=30)) == [session]


def test_maintain_short_retention_detects_short_clock_jump(clock, save_session, apply_retention):
    session = save_session(0, retention=Retention(days=0.25))
    clock.wall_time += DAY_S / 2
    assert apply_retention() == [session]


def test_maintain_weekly_use_expires_sessions(clock, save_session, apply_retention):
    save_session(0)
    session_counts = []
    for _ in range(6):
        clock.advance(7 * DAY_S)
        session_counts.append(len(apply_retention()))
    assert session_counts == [1, 1, 1, 1, 1, 0]


def test_save_deleted_subject_writes_nothing(gallery, save_session):
    gallery.deletions["subject-1"] = 1
    assert save_session(0, identity="subject-1") is None


def test_purge_deleted_subjects_removes_sessions_and_adjacent_retakes(
    tmp_path, gallery, save_session
):
    earlier_retake = save_session(500, decision="retake")
    save_session(330, decision="retake")
    save_session(300, action="enroll", claim="subject-1")
    other_match = save_session(290, decision="match", identity="subject-2")
    save_session(0, decision="match", identity="subject-1")
    gallery.deletions["subject-1"] = 1
    assert purge_deleted_subjects(gallery) == 3
    assert list_sessions(tmp_path) == [earlier_retake, other_match]


def test_maintain_restored_copy_purges_only_after_recording(tmp_path, gallery, save_session):
    session = save_session(0, identity="subject-1")
    store = SessionStore(tmp_path, FakeGallery(gallery.id, deletions={"subject-1": 1}))
    store.maintain()
    assert session.exists()
    store.save(SMALL_SCAN, make_decision_record(), datetime.now(UTC))
    store.maintain()
    assert not session.exists()


def test_purge_deleted_subjects_read_only_directory_purges_others_and_raises(
    tmp_path, gallery, save_session
):
    sessions = [save_session(0, directory=tmp_path / name, identity="subject-1") for name in "ab"]
    gallery.deletions["subject-1"] = 1
    with simulate_read_only(tmp_path / "a"), pytest.raises(RecordingPurgeError, match="Read-only"):
        purge_deleted_subjects(gallery)
    assert [session.exists() for session in sessions] == [True, False]
    assert purge_deleted_subjects(gallery) == 1


def test_purge_deleted_subjects_read_only_session_names_remaining_path(
    gallery, save_session, monkeypatch
):
    session = save_session(0, identity="subject-1")
    gallery.deletions["subject-1"] = 1

    def deny_removal(path):
        raise PermissionError(13, "Permission denied", str(path))

    monkeypatch.setattr(shutil, "rmtree", deny_removal)
    with pytest.raises(RecordingPurgeError, match=f"partial-{session.name}"):
        purge_deleted_subjects(gallery)


def test_purge_deleted_subjects_unaffected_directories_returns_zero(
    tmp_path, gallery, save_session
):
    save_session(0, identity="subject-2")
    gallery.directories.append(tmp_path / "missing")
    gallery.deletions["subject-1"] = 1
    with simulate_read_only(tmp_path):
        assert purge_deleted_subjects(gallery) == 0
    assert purge_deleted_subjects(gallery) == 0
    assert not (tmp_path / "missing").exists()
