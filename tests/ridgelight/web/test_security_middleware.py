import pytest

from tests.support.live_station import create_client
from tests.support.palms import create_palm_rois


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "image"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ({"Host": "rebound.example"}, 400),
    ],
)
def test_middleware_cross_origin_request_with_token_is_rejected(api, headers, expected_status):
    for method, path in (("GET", "/"), ("GET", "/api/people"), ("OPTIONS", "/api/enrolment")):
        response = api.request(method, path, headers=headers)
        assert response.status_code == expected_status
        assert "access-control-allow-origin" not in response.headers


def test_middleware_page_navigation_returns_security_headers_and_no_data(server, station):
    station.enroll("person-1", create_palm_rois(1))
    navigation_headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    with create_client(server, None) as anonymous:
        for path in ("/", "/kiosk", "/static/api.js"):
            response = anonymous.get(path, headers=navigation_headers).raise_for_status()
            policy = response.headers["Content-Security-Policy"]
            assert "frame-ancestors 'none'" in policy
            assert "default-src 'none'" in policy
            assert "unsafe" not in policy
            assert response.headers["Cache-Control"] == "no-store"
            assert "person-1" not in response.text
        assert anonymous.get("/static/%2e%2e/tokens.py").status_code == 404
