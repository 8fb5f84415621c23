"""`serve`, as a function and as a command."""

import gc
import json
import signal
import socket
import ssl
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import ridgelight
from ridgelight.live.capture_source import StationCaptureSource
from ridgelight.web.server import Server
from ridgelight.web.tokens import load_or_create_tokens
from tests.support.commands import assert_bad_input, run_command
from tests.support.live_station import (
    TIMEOUT_S,
    ScriptedCaptureSource,
    create_client,
    serve_scripted_station,
    subscribe_to_events,
    wait_until,
)


def test_serve_command_defaults_match_enrolled_hand_log_no_token_and_stop_on_sigterm(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.delenv("RIDGELIGHT_GALLERY", raising=False)
    # The seed fixes the poses of the simulated subject.
    program = "import random, runpy; random.seed(0); runpy.run_module('ridgelight', {}, '__main__')"
    command = [sys.executable, "-c", program, "serve", "--rig", "sim", "--port", "0", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            links = json.loads(first_line := process.stdout.readline())
            tokens = load_or_create_tokens(Path(links["tokens"]))
            server = SimpleNamespace(url=links["url"], tokens=tokens)
            with create_client(server) as api, subscribe_to_events(server) as decisions:
                wait_until(lambda: api.get("/api/health").status_code == 200)
                api.post("/api/enrolment", json={"name": "person-3"}).raise_for_status()
                api.post("/api/simulator/present", json={"person": 3}).raise_for_status()
                wait_until(lambda: api.get("/api/enrolment").json()["state"] != "running")
                api.post("/api/simulator/present", json={"person": 3}).raise_for_status()
                assert decisions.get(timeout=TIMEOUT_S)["identity"] == "person-3"
                process.send_signal(signal.SIGTERM)
                output = first_line + "".join(process.communicate(timeout=TIMEOUT_S))
        finally:
            process.kill()
    assert process.returncode == 0
    assert links["url"].startswith("http://127.0.0.1:")
    assert Path(links["gallery"]).name == "simulated.db"
    assert "Traceback" not in output
    assert not [token for token in (tokens.operator, tokens.kiosk, tokens.door) if token in output]


def test_serve_command_restart_prints_same_tokens(tmp_path, monkeypatch):
    monkeypatch.setattr(Server, "wait", lambda _: None)
    monkeypatch.setattr(StationCaptureSource, "warm_up", lambda _: None)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(gc, "freeze", lambda: None)  # A frozen heap would outlive this test.
    options = ("--rig", "sim", "--gallery", tmp_path / "gallery.db", "--port", 0, "--show-tokens")
    records = [run_command("serve", *options, "--json").records[0] for _ in range(2)]
    tokens = load_or_create_tokens(Path(records[0]["tokens"]))
    for links in records:
        assert links["console"] == f"{links['url']}/#token={tokens.operator}"
        assert links["kiosk"] == f"{links['url']}/kiosk#token={tokens.kiosk}"


def test_serve_command_invalid_options_create_no_gallery(tmp_path, tls_paths, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(gc, "freeze", lambda: None)  # A frozen heap would outlive this test.
    certificate_path, key_path = tls_paths
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        for options, expected_text in [
            (("--port", occupied_socket.getsockname()[1]), "in use"),
            (("--port", 70_000), "65535"),
            (("--tls-cert", certificate_path), "--tls-key"),
            (("--tls-cert", key_path, "--tls-key", certificate_path), "not a PEM certificate"),
            (("--tls-cert", tmp_path / "missing.pem", "--tls-key", key_path), "missing.pem"),
            (("--port", 0, "--record", certificate_path), "not a directory"),
            (("--trait", "ear"), "palm or knuckle"),
        ]:
            result = run_command(
                "serve", "--rig", "sim", "--gallery", tmp_path / "gallery.db", *options
            )
            assert_bad_input(result, expected_text)
    assert_bad_input(run_command("serve"), "--rig")
    assert not (tmp_path / "gallery.db").exists()


def test_serve_tls_allows_only_certificate_hosts(capture_source, tmp_path, tls_paths):
    address = ridgelight.Address("localhost", 0, *tls_paths)
    ssl_context = ssl.create_default_context(cafile=tls_paths[0])
    with (
        serve_scripted_station(capture_source, tmp_path / "gallery.db", address=address) as server,
        create_client(server, verify=ssl_context) as api,
    ):
        assert server.url.startswith("https://localhost:")
        assert api.get("/api/people", headers={"Origin": server.url}).status_code == 200
        assert api.get("/api/people", headers={"Host": "door.example"}).status_code == 200
        assert api.get("/api/people", headers={"Host": "other.example"}).status_code == 400


def test_serve_record_path_with_tilde_expands_to_home(capture_source, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    with serve_scripted_station(capture_source, "gallery.db", record="~/recordings"):
        assert (tmp_path / "home" / "recordings").is_dir()
    assert not (tmp_path / "~").exists()


def test_serve_real_rig_is_exclusive_and_has_no_simulator_routes(tmp_path, monkeypatch):
    monkeypatch.delenv("GENICAM_GENTL64_PATH", raising=False)
    description = ridgelight.Rig.reference().model_dump(exclude_none=True)
    # A nonexistent port stands for an unplugged ring.
    description["devices"]["ring"]["port"] = str(tmp_path / "unplugged")
    rig_path, gallery_path = tmp_path / "rig.toml", tmp_path / "gallery.db"
    rig_path.write_text(ridgelight.Rig.parse(description, "test").to_toml())
    options = {
        "address": ridgelight.Address(port=0),
        "capture_source_factory": ScriptedCaptureSource().bind_station,
    }
    with (
        ridgelight.serve(rig_path, gallery_path, **options) as server,
        create_client(server) as api,
    ):
        wait_until(lambda: api.get("/api/health").json()["failed"] == "rig")
        assert api.post("/api/simulator/present", json={}).status_code == 404
        with (
            pytest.raises(ridgelight.DeviceError, match="another process"),
            ridgelight.serve(rig_path, gallery_path, **options),
        ):
            pass


def test_import_server_module_does_not_import_simulator():
    program = "import sys, ridgelight.web.server; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "ridgelight.web.server" in module_names
    assert "ridgelight_sim" not in module_names
