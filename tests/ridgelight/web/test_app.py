import mimetypes
import re


def test_openapi_titled_schemas_have_no_dangling_reference(api):
    for _ in range(2):  # The second response comes from FastAPI's cache.
        response = api.get("/api/openapi.json")
        schema_names = response.json()["components"]["schemas"].keys()
        assert set(re.findall(r'"#/components/schemas/([^"]+)"', response.text)) == schema_names
        assert "Caller" in schema_names


def test_station_app_chunked_body_over_limit_returns_413(api):
    chunks = iter([b'{"name": "', *[b"x" * 1000] * 17, b'"}'])
    headers = {"Content-Type": "application/json"}
    response = api.post("/api/enrolment", content=chunks, headers=headers)
    assert "content-length" not in response.request.headers
    assert response.status_code == 413


def test_station_app_wrong_system_media_type_serves_javascript(request):
    mimetypes.add_type("text/plain", ".js")  # As the Windows registry can.
    api = request.getfixturevalue("api")
    script_url = re.search(r'src="([^"]+\.js)"', api.get("/").text)[1]
    assert api.get(script_url).headers["content-type"].startswith("text/javascript")
