"""Recording, retention and deletion through the station and the command line."""

from datetime import UTC, datetime, timedelta

import pytest

from ridgelight import Gallery, Retention, Station, back_up, restore
from tests.support.commands import run_command
from tests.support.palms import create_palm_roi, create_palm_rois
from tests.support.recordings import (
    DAY_S,
    SMALL_SCAN,
    FakeClock,
    list_sessions,
    simulate_read_only,
)


@pytest.fixture
def gallery_path(tmp_path):
    with Station(tmp_path / "gallery.db") as station:
        for seed in (1, 2):
            station.enroll(f"person-{seed}", create_palm_rois(seed, 1))
    return tmp_path / "gallery.db"


@pytest.fixture
def directory(tmp_path, gallery_path):
    """Return a directory with a retention of 365 days and one session that claims person-1."""
    with Station(gallery_path, record=tmp_path / "run", retention=Retention(days=365)) as station:
        station.verify("person-1", SMALL_SCAN)
    assert len(list_sessions(tmp_path / "run")) == 1
    return tmp_path / "run"


def test_delete_in_restored_copy_keeps_recordings_of_original(tmp_path, gallery_path, directory):
    with Gallery.open(gallery_path) as gallery:
        back_up(gallery, tmp_path / "backup", "passphrase")
    with restore(tmp_path / "backup", tmp_path / "copy.db", "passphrase") as copy:
        with Station(copy, record=directory) as station:
            station.refresh()
            assert copy.delete("person-1") == 0
            station.refresh()
            (session,) = list_sessions(directory)
            station.verify("person-2", SMALL_SCAN)
        assert not session.exists(), "the copy owns the directory once it has recorded there"


def test_identify_without_limits_applies_retention_of_directory(gallery_path, directory):
    (session,) = list_sessions(directory)
    date = (datetime.now(UTC) - timedelta(days=100)).strftime("%Y%m%d")
    session = session.rename(session.with_name(date + session.name[len(date) :]))
    arguments = ("identify", session, "--gallery", gallery_path, "--record", directory)
    assert run_command(*arguments).status == 3
    assert session.exists()
    assert run_command(*arguments, "--keep-days", 30).status == 3
    assert not session.exists()


def test_refresh_clock_one_year_ahead_keeps_recordings(gallery_path, directory, monkeypatch):
    FakeClock(monkeypatch).wall_time += 366 * DAY_S
    with Station(gallery_path, record=directory) as station:
        station.refresh()
    assert len(list_sessions(directory)) == 1


def test_gallery_delete_read_only_recordings_completes_on_retry(gallery_path, directory):
    arguments = ("gallery", "delete", "person-1", "--yes", "--gallery", gallery_path, "--json")
    with simulate_read_only(directory):
        for _ in range(2):
            result = run_command(*arguments)
            assert result.status == 4
            assert "is deleted" in result.stderr and str(directory) in result.stderr
    with Gallery.open(gallery_path) as gallery:
        assert [person.name for person in gallery.people()] == ["person-2"]
    result = run_command(*arguments)
    assert (result.status, result.records[0]["recordings"]) == (0, 1)
    assert list_sessions(directory) == []
    assert run_command(*arguments).status == 2


def test_identify_read_only_recordings_decides_and_reports_error(gallery_path, directory):
    with Station(gallery_path, record=directory) as station, simulate_read_only(directory):
        station.refresh()
        assert station.identify(SMALL_SCAN).decision == "retake"
        station.refresh()
        assert station.identify(create_palm_roi(1, 5)).identity == "person-1"
        assert "Read-only file system" in str(station.recording_error)
