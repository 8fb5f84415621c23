import asyncio
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import httpx

from ridgelight import Gallery, Station
from ridgelight.web.app import StationApp
from ridgelight.web.authentication import TokenAuthenticator
from ridgelight.web.client_directory import ClientDirectory
from ridgelight.web.dependencies import AppContext
from ridgelight.web.metrics import StationMetrics
from ridgelight.web.tokens import generate_tokens
from tests.support.live_station import (
    TIMEOUT_S,
    LoopHarness,
    create_client,
    make_sample,
    present_hand,
    serve_scripted_station,
    subscribe_to_events,
    wait_until,
)
from tests.support.palms import create_palm_rois


def test_get_health_missing_gallery_reports_fault_until_restored(server, api, tmp_path):
    with (
        create_client(server, "door") as door,
        subscribe_to_events(server, event_name="health") as heartbeats,
    ):
        assert heartbeats.get(timeout=TIMEOUT_S)["deciding"]
        (tmp_path / "gallery.db").rename(tmp_path / "moved.db")
        wait_until(lambda: heartbeats.get(timeout=TIMEOUT_S)["failed"] == "gallery")
        response = door.get("/api/health")
        assert (response.status_code, response.json()["deciding"]) == (503, False)
        assert "gallery.db" not in response.text
        assert "gallery.db" in api.get("/api/health/details").json()["fault"]["cause"]
        for path in ("people", "history", "history.csv", "scans"):
            assert api.get(f"/api/{path}").status_code == 503
        (tmp_path / "moved.db").rename(tmp_path / "gallery.db")
        wait_until(lambda: door.get("/api/health").status_code == 200)
    assert api.get("/api/health/details").json()["last_fault"]["part"] == "gallery"


def test_get_health_unusable_recording_directory_warns_and_decisions_continue(
    capture_source, palm_scan, tmp_path
):
    gallery_path, recording_directory = tmp_path / "gallery.db", tmp_path / "recordings"
    with Station(gallery_path) as station:
        station.enroll("person-1", create_palm_rois(1))
    with (
        serve_scripted_station(capture_source, gallery_path, record=recording_directory) as server,
        create_client(server) as api,
    ):
        # Unlike a permission change, this also stops a process that runs as root.
        shutil.rmtree(recording_directory)
        recording_directory.touch()
        present_hand(api, capture_source, replace(make_sample(1), scan=palm_scan))
        wait_until(lambda: api.get("/api/health/details").json()["recording_error"])
        assert api.get("/api/history").json()[0]["detail"]["decision"] == "match"
        response = api.get("/api/health")
        assert (response.status_code, response.json()["deciding"]) == (200, True)
        assert "recording_failed" in response.json()["warnings"]
        assert str(tmp_path) not in response.text


def test_get_health_corrupt_sample_warns_and_other_people_match(capture_source, tmp_path):
    gallery_path = tmp_path / "gallery.db"
    with Station(gallery_path) as station:
        for person in (1, 2):
            station.enroll(f"person-{person}", create_palm_rois(person))
    with closing(sqlite3.connect(gallery_path)) as connection, connection:
        for table in ("regions", "templates"):
            connection.execute(f"UPDATE {table} SET content = zeroblob(64) WHERE sample = 2")
    with (
        serve_scripted_station(capture_source, gallery_path) as server,
        create_client(server) as api,
    ):
        response = api.get("/api/health")
        assert response.status_code == 200
        assert response.json()["warnings"] == ["samples_quarantined"]
        assert api.get("/api/health/details").json()["quarantined_samples"] == [2]
        present_hand(api, capture_source, make_sample(2))
        assert api.get("/api/scans").json()[0]["identity"] == "person-2"


def test_get_health_blocked_scan_reports_rig_until_it_returns(capture_source):
    observed = []

    async def observe_health():
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app),
            base_url="http://localhost",
            headers={"Authorization": f"Bearer {tokens.kiosk}"},
        ) as api:
            response = await api.get("/api/health")
            phase = (await api.get("/api/status")).json()["phase"]
        observed.append((response.status_code, response.json()["failed"], phase))

    def block_scan():
        asyncio.run(observe_health())
        harness.now_s += 21
        asyncio.run(observe_health())

    with Gallery.temporary() as gallery:
        harness = LoopHarness(capture_source, Station(gallery, capture_source.rig.scanner()))
        tokens = generate_tokens()
        authenticator = TokenAuthenticator(ClientDirectory(gallery, tokens, "door-1"))
        context = AppContext(harness.controller, authenticator, StationMetrics(harness.controller))
        app = StationApp(context, ["localhost"])
        capture_source.on_scan = block_scan
        harness.present_hand(make_sample(1))
        asyncio.run(observe_health())
    assert observed == [(200, None, "scanning"), (503, "rig", "fault"), (200, None, "result")]
