"""Two stations on one PostgreSQL gallery, each wired to a control panel."""

from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import pytest
from osdp import LEDColor

from ridgelight import OsdpSettings, Presentation, Rig, render_scan
from tests.support.commands import run_command
from tests.support.control_panel import ControlPanel, open_terminal
from tests.support.live_station import (
    FAST_POLICY,
    TIMEOUT_S,
    ScriptedCaptureSource,
    create_client,
    make_sample,
    present_hand,
    serve_scripted_station,
    subscribe_to_events,
    wait_until,
)
from tests.support.palms import write_palm_file
from tests.support.postgres import PostgresServer

POLICY = replace(FAST_POLICY, claim_timeout_s=TIMEOUT_S, result_display_s=TIMEOUT_S)


@pytest.fixture
def gallery_url(monkeypatch):
    server = PostgresServer()
    monkeypatch.setenv("RIDGELIGHT_GALLERY", url := server.create_database())
    yield url
    server.remove()


def run_json(*arguments):
    result = run_command(*arguments, "--json")
    assert result.status == 0, result
    return result.records[0]


def start_door(stack, gallery_url, name, mode):
    terminal, source = stack.enter_context(open_terminal()), ScriptedCaptureSource()
    osdp = OsdpSettings(terminal.port, allow_simulated=True)
    server = stack.enter_context(
        serve_scripted_station(source, gallery_url, name=name, mode=mode, osdp=osdp, policy=POLICY)
    )
    key = bytes.fromhex(server.osdp_key_path.read_text())
    panel = stack.enter_context(ControlPanel(terminal, key))
    api = stack.enter_context(create_client(server))

    def present(sample):
        wait_until(lambda: server.controller.is_door_online)
        present_hand(api, source, sample)

    return SimpleNamespace(server=server, panel=panel, api=api, present=present)


def test_serve_two_stations_report_only_matches_and_attribute_events(gallery_url, tmp_path):
    with ExitStack() as stack:
        lobby = start_door(stack, gallery_url, "lobby", "identify")
        vault = start_door(stack, gallery_url, "vault", "verify")
        for person, credential in ((1, 1001), (2, 2002)):
            run_json("enroll", f"person-{person}", write_palm_file(tmp_path, person))
            run_json("gallery", "credential", f"person-{person}", credential)
        token = run_json("token", "issue", "badge-reader", "--role", "door")["token"]
        reader = stack.enter_context(create_client(vault.server, token=token))
        alarms = stack.enter_context(subscribe_to_events(lobby.server, event_name="suspected_fake"))
        print_scan = render_scan(Rig.reference().binned(2), Presentation(person=1, kind="print"))

        # A later match bounds the wait: the panel receives card reads in order.
        lobby.present(make_sample(3))
        lobby.present(lobby.server.controller.station.process_sample(print_scan))
        lobby.present(make_sample(1))
        assert wait_until(lambda: lobby.panel.card_numbers) == [1001]
        assert alarms.get(timeout=TIMEOUT_S)["station"] == "lobby"
        lobby.panel.flash_led(LEDColor.Green)
        wait_until(lambda: lobby.api.get("/api/status").json()["access"] == "granted")

        run_json("gallery", "rotate-key", "--yes")
        for person in (1, 2):  # The first palm is enrolled, but is not the badge holder's.
            assert reader.post("/api/claims", json={"credential": 2002}).status_code == 201
            vault.present(make_sample(person))
        assert wait_until(lambda: vault.panel.card_numbers) == [2002]
        vault.panel.flash_led(LEDColor.Red)
        wait_until(lambda: vault.api.get("/api/status").json()["access"] == "denied")

        kinds = ["identify", "verify", "suspected_fake"]
        events = reversed(lobby.api.get("/api/history", params={"kind": kinds}).json())
        assert [
            (e["station"], e["actor"], e["kind"], e["detail"].get("decision"), e["name"])
            for e in events
        ] == [
            ("lobby", "rig", "identify", "no_match", None),
            ("lobby", "rig", "suspected_fake", "retake", None),
            ("lobby", "rig", "identify", "match", "person-1"),
            ("vault", "badge-reader", "verify", "no_match", "person-2"),
            ("vault", "badge-reader", "verify", "match", "person-2"),
        ]

        with reader.stream("GET", "/api/decisions") as stream:
            lines = stream.raise_for_status().iter_lines()
            next(lines)
            run_json("token", "revoke", "badge-reader")
            for door in (lobby, vault):
                response = door.api.get("/api/health", headers=reader.headers)
                assert (response.status_code, response.json()["detail"]) == (401, "revoked token")
            list(lines)  # It returns only if the station ends the stream.
        assert (lobby.panel.card_numbers, vault.panel.card_numbers) == ([1001], [2002])
