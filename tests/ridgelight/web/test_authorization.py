"""The roles of every route, on a station that is served on loopback."""

import re
import socket

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from ridgelight.gallery.client_tokens import ROLES
from ridgelight.web.upload_extraction import MAX_UPLOAD_BYTES
from tests.support.live_station import TIMEOUT_S, create_client, make_sample, subscribe_to_events
from tests.support.palms import create_palm_rois

# An independent statement of the access rules. Any other route is for the operator only.
PUBLIC_PATHS = {"/", "/kiosk", "/static"}
EXTRA_ROLES_BY_PATH = {
    "/api/session": {"kiosk", "door", "monitor"},
    "/api/health": {"kiosk", "door", "monitor"},
    "/api/openapi.json": {"kiosk", "door", "monitor"},
    "/api/status": {"kiosk"},
    "/api/status/stream": {"kiosk"},
    "/api/preview.jpg": {"kiosk"},
    "/api/metrics": {"monitor"},
    "/api/claims": {"door"},
    "/api/decisions": {"door"},
}


def list_routes(server):
    return [
        (method, route.path)
        for route in iter_route_contexts(server.app.routes)
        if route.path not in PUBLIC_PATHS
        for method in route.methods
    ]


def fetch_status_code(api, method, path):
    with api.stream(method, re.sub(r"{\w+}", "x", path)) as response:
        next(response.iter_bytes(), None)
        return response.status_code


def test_create_router_every_route_rejects_missing_token_and_wrong_roles(server):
    routes = list_routes(server)
    assert len(routes) > 20
    assert EXTRA_ROLES_BY_PATH.keys() < {path for _, path in routes}
    for role in (None, *ROLES):
        with create_client(server, role) as api:
            for method, path in routes:
                status_code = fetch_status_code(api, method, path)
                if role == "operator" or role in EXTRA_ROLES_BY_PATH.get(path, ()):
                    assert status_code not in (401, 403, 405, 500), (role, method, path)
                else:
                    assert status_code == (403 if role else 401), (role, method, path)


def test_create_router_openapi_document_lists_roles_of_every_route(server, api):
    operations_by_path = api.get("/api/openapi.json").json()["paths"]
    for method, path in list_routes(server):
        [security] = operations_by_path[path][method.lower()]["security"]
        assert set(security["HTTPBearer"]) == {"operator", *EXTRA_ROLES_BY_PATH.get(path, ())}
    for default_path in ("/docs", "/redoc", "/openapi.json"):
        assert api.get(default_path).status_code == 404


@pytest.mark.parametrize(
    ("role", "expected_status"), [(None, 401), ("kiosk", 403), ("operator", 413)]
)
def test_create_router_rejected_upload_responds_before_body_is_sent(server, role, expected_status):
    content_length = MAX_UPLOAD_BYTES + 1 if role == "operator" else 10_000
    authorization = f"Authorization: Bearer {getattr(server.tokens, role)}\r\n" if role else ""
    url = httpx.URL(server.url)
    with socket.create_connection((url.host, url.port), TIMEOUT_S) as connection:
        connection.sendall(
            f"POST /api/uploads/identify HTTP/1.1\r\nHost: localhost\r\n{authorization}"
            "Content-Type: multipart/form-data; boundary=b\r\n"
            f"Content-Length: {content_length}\r\n\r\n".encode()
        )
        assert connection.recv(12).decode() == f"HTTP/1.1 {expected_status}"


def test_event_streams_kiosk_and_door_receive_no_score_or_other_name(
    server, station, capture_source
):
    for person in (1, 2):
        station.enroll(f"person-{person}", create_palm_rois(person))
    with (
        subscribe_to_events(server, "kiosk", "/api/status/stream", "status") as statuses,
        subscribe_to_events(server) as decisions,
    ):
        capture_source.hold_hand(make_sample(1))
        events = [decisions.get(timeout=TIMEOUT_S), statuses.get(timeout=TIMEOUT_S)]
        while not events[-1]["identity"]:
            events.append(statuses.get(timeout=TIMEOUT_S))
    assert events[0]["identity"] == events[-1]["identity"] == "person-1"
    assert "person-2" not in str(events)
    assert not [value for event in events for value in event.values() if isinstance(value, float)]
    keys = {key for event in events for key in event}
    assert not keys & {"score", "threshold", "sample", "reason"}
