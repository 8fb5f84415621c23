"""The tokens file, routes, OpenAPI names and response keys of 0.1.0 remain."""

import json
import threading
import time
from pathlib import Path

import httpx
import pytest

import ridgelight
from tests.release.helpers import (
    FIXTURE_DIRECTORY,
    GALLERY_ID,
    assert_names_retained,
    collect_key_paths,
    run_program,
)

TOKENS = json.loads((FIXTURE_DIRECTORY / "keys" / f"{GALLERY_ID}.tokens").read_bytes())
# Startup compiles the kernels if the Numba cache is cold.
STARTUP_TIMEOUT_S = 300


class DoorUnlocked(Exception):
    """Ends the infinite loop of the documented door controller."""


def build_headers(role):
    return {"Authorization": f"Bearer {TOKENS[role]}"}


def read_event(lines, event_name, timeout_s=60):
    """Return the data of the next server-sent event named ``event_name``."""
    deadline = time.monotonic() + timeout_s
    while next(lines) != f"event: {event_name}":
        assert time.monotonic() < deadline, f"no {event_name} event within {timeout_s} s"
    return json.loads(next(lines).removeprefix("data: "))


@pytest.fixture
def client(workspace):
    """Serve the release's gallery, and yield an operator's client once it is healthy."""
    rig = ridgelight.SimulatedRig(
        ridgelight.Rig.load(FIXTURE_DIRECTORY / "rigs" / "palm.toml").binned(4)
    )
    with (
        ridgelight.serve(rig, "gallery.db", address=ridgelight.Address(port=0)) as server,
        httpx.Client(
            base_url=f"{server.url}/api",
            headers=build_headers("operator"),
            timeout=60,
            trust_env=False,
        ) as client,
    ):
        deadline = time.monotonic() + STARTUP_TIMEOUT_S
        while (response := client.get("/health")).status_code == 503:
            assert time.monotonic() < deadline, response.text
            time.sleep(0.05)
        yield client


def test_serve_release_tokens_retain_roles(client):
    for role, expected in {
        "operator": [200, 200, 200],
        "kiosk": [200, 200, 403],
        "door": [200, 403, 403],
    }.items():
        headers = build_headers(role)
        assert client.get("/session", headers=headers).json()["role"] == role
        responses = [client.get(url, headers=headers) for url in ("/health", "/status", "/people")]
        assert [response.status_code for response in responses] == expected
    assert client.get("/session", headers={"Authorization": "Bearer invalid"}).status_code == 401
    for page in ("/", "/kiosk"):
        assert "text/html" in client.get(client.base_url.join(page)).headers["content-type"]


def test_openapi_release_operations_and_schemas_remain(client):
    document = client.get("/openapi.json").json()
    names = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            names[f"{method.upper()} {path}"] = [
                f"operationId {operation['operationId']}",
                *(f"{item['in']} {item['name']}" for item in operation.get("parameters", [])),
                *(f"status {status}" for status in operation["responses"]),
            ]
    for name, schema in document["components"]["schemas"].items():
        names[f"schema {name}"] = [*schema.get("properties", []), *schema.get("enum", [])]
    assert_names_retained("openapi", names)


def test_serve_release_requests_retain_statuses_and_keys(client):
    keys = {}

    def send_request(route, status=200, path_values=None, **options):
        method, path = route.split()
        response = client.request(method, path.format_map(path_values or {}), **options)
        assert response.status_code == status, (route, response.text)
        if response.headers.get("content-type") != "application/json" or not response.content:
            return response
        keys[f"{route} {status}"] = collect_key_paths(response.json())
        return response.json()

    with client.stream("GET", "/decisions", headers=build_headers("door")) as stream:
        lines = stream.iter_lines()
        keys["event health"] = collect_key_paths(read_event(lines, "health"))
        send_request("POST /simulator/present", 202, json={"subject": "person", "person": 1})
        decision = read_event(lines, "decision")
        keys["event decision"] = collect_key_paths(decision)
    assert decision["identity"] == "person-1"
    with client.stream("GET", "/status/stream") as stream:
        keys["event status"] = set(read_event(stream.iter_lines(), "status"))

    mated = {"file": ("palm.npy", Path("palm-2.npy").read_bytes())}
    unenrolled = {"file": ("palm.npy", Path("palm-4.npy").read_bytes())}
    scan = send_request("POST /uploads/identify", files=mated)
    assert scan["identity"] == "Zoë"
    send_request("POST /uploads/verify", files=mated, data={"name": "Zoë"})
    send_request("POST /uploads/enroll", 201, files=unenrolled, data={"name": "person-5"})
    send_request("POST /uploads/enroll", 409, files=unenrolled, data={"name": "Zoë"})
    for path in ("session", "health", "health/details", "people", "history", "scans"):
        send_request(f"GET /{path}")
    for path in ("agreement", "region/relit", "region/normals", "enrolled/depth"):
        image = send_request(f"GET /scans/{{id}}/{path}.png", path_values=scan)
        assert image.content.startswith(b"\x89PNG")
    header = send_request("GET /history.csv").content.decode("utf-8-sig").splitlines()[0]
    keys["GET /history.csv columns"] = header.split(",")

    enrollment = {"name": "person-6", "parts": [{"trait": "palm", "hand": "left"}]}
    send_request("POST /enrolment", 201, json=enrollment)
    send_request("GET /enrolment")
    send_request("DELETE /enrolment", 204)
    send_request("POST /enrolment", 422, json={})
    send_request("PATCH /people/{person}", path_values=scan, json={"name": "person-2"})
    send_request("DELETE /people/{person}", path_values=scan)
    send_request("DELETE /people/{person}", 404, path_values=scan)
    send_request("PUT /simulator/cables", json={"unplugged": "camera"})
    send_request("GET /simulator/cables")
    assert_names_retained("http_keys", keys)


def test_door_controller_program_enrolled_person_unlocks(client, monkeypatch):
    monkeypatch.setenv("DOOR_TOKEN", TOKENS["door"])
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (person,) = client.get("/people", params={"search": "person-1", "limit": 1}).json()["people"]
    stopped = threading.Event()

    def present_repeatedly():
        # The stream has no replay, and the controller does not signal its connection.
        while not stopped.wait(1):
            client.post("/simulator/present", json={"subject": "person", "person": 1})

    def raise_output(*words, **_):
        raise DoorUnlocked(*words)

    replacements = {
        "http://127.0.0.1:8420/api/": str(client.base_url),
        ' or event["simulated"]': "",
    }
    presenter = threading.Thread(target=present_repeatedly)
    presenter.start()
    try:
        with pytest.raises(DoorUnlocked) as output:
            run_program("api", replacements, print=raise_output)
    finally:
        stopped.set()
        presenter.join()
    assert output.value.args == ("unlock for", person["id"])
