import errno
import threading

import pytest

from ridgelight import InputError, Retention
from ridgelight.recording.recorder import SessionRecorder
from ridgelight.recording.session_store import RETENTION_FILE_NAME
from tests.support.recordings import (
    DAY_S,
    SMALL_SCAN,
    FakeClock,
    FakeGallery,
    list_sessions,
    make_decision_record,
    simulate_read_only,
)


def record_scan(recorder):
    recorder.record(SMALL_SCAN, make_decision_record())
    recorder.maintain()  # Runs after the queued write.


@pytest.fixture
def recorder(tmp_path):
    recorder = SessionRecorder(tmp_path, FakeGallery, timeout_s=60)
    yield recorder
    recorder.close()


def test_init_path_is_file_raises_input_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="not a directory"):
        SessionRecorder(tmp_path / "file", FakeGallery)


def test_record_read_only_directory_reports_error_and_recovers(tmp_path, recorder):
    with simulate_read_only(tmp_path):
        record_scan(recorder)
    assert recorder.error.errno == errno.EROFS
    assert recorder.unrecorded_counts == {"Read-only file system": 1}
    record_scan(recorder)
    assert (recorder.error, len(list_sessions(tmp_path))) == (None, 1)


def test_record_unexpected_exception_reports_error(tmp_path):
    recorder = SessionRecorder(tmp_path, lambda: 1 / 0)
    recorder.record(SMALL_SCAN, make_decision_record())
    recorder.close()
    assert isinstance(recorder.error, ZeroDivisionError)


def test_record_stalled_writer_drops_scans_beyond_queue_size(tmp_path):
    resume_event = threading.Event()
    recorder = SessionRecorder(
        tmp_path, lambda: resume_event.wait() and FakeGallery(), timeout_s=0.01
    )
    try:
        for action in ["enroll"] * 3 + ["identify"] * 3:
            recorder.record(SMALL_SCAN, make_decision_record(action))
            recorder.maintain()
        assert isinstance(recorder.error, TimeoutError)
    finally:
        resume_event.set()
        recorder.close()
    assert (len(list_sessions(tmp_path)), recorder.unrecorded_counts.total()) == (4, 2)


def test_warning_no_stored_limits_names_them_until_set(tmp_path, recorder):
    record_scan(recorder)
    assert recorder.warning is None
    (tmp_path / RETENTION_FILE_NAME).unlink()
    recorder.maintain()
    assert "days or count" in recorder.warning
    other_recorder = SessionRecorder(tmp_path, FakeGallery, Retention(days=30, count=1000))
    other_recorder.maintain()
    other_recorder.close()
    recorder.maintain()
    assert recorder.warning is None


def test_warning_clock_jump_gives_remaining_time(recorder, monkeypatch):
    clock = FakeClock(monkeypatch)
    recorder.maintain()
    clock.wall_time += 365 * DAY_S
    recorder.maintain()
    assert "24.0 h" in recorder.warning
