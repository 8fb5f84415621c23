"""Timeouts and locking, against a real PostgreSQL server."""

import os
import signal
from contextlib import closing, contextmanager

import psycopg
import pytest

from ridgelight import DeviceError, Gallery, Station
from ridgelight.gallery import postgres_engine
from ridgelight.gallery.database import Database
from tests.support.palms import create_palm_roi, create_palm_rois

WRITER_LOCK_ID = 0x5269646765


@pytest.fixture
def url(postgres_server):
    url = postgres_server.create_database()
    with Station(url) as station:
        station.enroll("person-1", create_palm_rois(1, 1))
    return url


@contextmanager
def hold_writer_lock(url):
    """Leave a write transaction open, as a suspended process does."""
    with closing(psycopg.connect(url)) as connection:
        connection.execute(f"SELECT pg_advisory_xact_lock({WRITER_LOCK_ID})")
        connection.execute("UPDATE gallery SET revision = revision + 1")
        yield


def test_identify_suspended_writer_decides_and_logs(url):
    # If the decision waited for the lock, this timeout would raise an error.
    with hold_writer_lock(url), Station(f"{url}?options=-c%20lock_timeout%3D100") as station:
        assert station.identify(create_palm_roi(1, 5)).identity == "person-1"
        assert station.gallery.list_events()[0].kind == "identify"


def test_rename_suspended_writer_raises_after_lock_timeout(url):
    with (
        hold_writer_lock(url),
        Gallery.open(f"{url}?options=-c%20lock_timeout%3D100") as gallery,
        pytest.raises(DeviceError, match="lock timeout"),
    ):
        gallery.rename("person-1", "person-2")


def test_begin_read_default_url_sets_server_timeouts(url):
    with closing(Database(url)) as database, database.begin_read() as connection:
        timeouts = [
            connection.exec_driver_sql(f"SHOW {name}").scalar()
            for name in ("idle_in_transaction_session_timeout", "lock_timeout")
        ]
    assert timeouts == ["20s", "25s"]


def test_begin_read_suspended_server_process_raises_and_reconnects(url, monkeypatch):
    @contextmanager
    def suspend_backend(connection):
        process_id = connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()
        os.kill(process_id, signal.SIGSTOP)
        try:
            with monkeypatch.context() as patch:
                patch.setattr(postgres_engine, "RESPONSE_TIMEOUT_S", 0.2)
                yield
        finally:
            os.kill(process_id, signal.SIGCONT)

    with closing(Database(url)) as database:
        with (
            pytest.raises(DeviceError, match="no response"),
            database.begin_read() as connection,
            suspend_backend(connection),
        ):
            connection.exec_driver_sql("SELECT 1")
        assert database.contains_gallery()
