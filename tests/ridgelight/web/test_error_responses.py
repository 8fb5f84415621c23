import pytest


def test_handle_validation_error_json_sent_as_form_names_content_type(api):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}  # The default of `curl -d`.
    response = api.post("/api/enrolment", content='{"name": "a"}', headers=headers)
    assert response.status_code == 422
    assert "Content-Type: application/json" in response.json()["detail"]


@pytest.mark.parametrize(
    ("method", "path", "body", "expected_status", "expected_text"),
    [
        ("POST", "enrolment", '{"name": " "}', 400, "name"),
        ("POST", "enrolment", r'{"name": "a\nb"}', 400, "line break"),
        ("POST", "enrolment", r'{"name": "\ud800"}', 400, "name"),
        ("POST", "enrolment", r'{"name": "a", "b\nc": 1}', 422, r"b\nc"),
        ("POST", "enrolment", '{"name": "a", "parts": []}', 422, "parts"),
        ("POST", "enrolment", '{"name": "a", "parts": [{"trait": "ear"}]}', 422, "trait"),
        ("POST", "enrolment", '{"name": "a", "add": true}', 404, "'a'"),
        ("POST", "enrolment", '{"name"', 422, "JSON"),
        pytest.param("POST", "enrolment", "[" * 8000 + "]" * 8000, 422, "JSON", id="nested JSON"),
        ("POST", "simulator/present", '{"person": -1}', 422, "person"),
        ("DELETE", "people/%00", None, 404, "unknown person"),
        ("DELETE", "people/0123", None, 404, "unknown person"),
        ("PATCH", "people/0123", '{"name": "a"}', 404, "unknown person"),
        ("GET", f"history?before={10**30}", None, 422, "before"),
        ("GET", "scans/x/hand/relit.png?azimuth=nan", None, 422, "azimuth"),
        ("GET", "scans/x/hand/relit.png", None, 404, "expired scan"),
    ],
)
def test_error_handlers_invalid_request_returns_one_line_with_cause(
    api, method, path, body, expected_status, expected_text
):
    headers = {"Content-Type": "application/json"}
    response = api.request(method, f"/api/{path}", content=body, headers=headers)
    assert response.status_code == expected_status, response.text
    [detail] = response.json()["detail"].splitlines()
    assert expected_text in detail
