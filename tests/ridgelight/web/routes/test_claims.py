"""Claims, with the routes that maintain credentials and count the decisions."""

import io
from zipfile import ZipFile

from prometheus_client.parser import text_string_to_metric_families

from tests.support.live_station import create_client, make_sample, present_hand
from tests.support.palms import create_palm_roi


def test_create_claim_returns_status_of_each_refusal(server, station, api):
    first, second = (
        f"/api/people/{station.enroll(f'person-{seed}', create_palm_roi(seed)).person}"
        for seed in (1, 2)
    )
    assert api.put(f"{first}/credential", json={"credential": "007"}).json() == {"credential": "7"}
    assert api.put(f"{second}/credential", json={"credential": 7}).status_code == 409
    assert api.get("/api/people").json()["people"][0]["credential"] == "7"
    with create_client(server, "door") as door:
        for body, expected_status in (
            ({"credential": 7}, 201),
            ({"name": "person-2"}, 201),
            ({"credential": 8}, 404),
            ({"name": "nobody"}, 404),
            ({"credential": "seven"}, 400),
            ({"credential": True}, 422),
            ({"credential": 7, "name": "person-2"}, 422),
            ({}, 422),
        ):
            assert door.post("/api/claims", json=body).status_code == expected_status, body
        assert api.delete(f"{first}/parts?trait=palm&hand=left").status_code == 404
        assert api.delete(f"{first}/parts?trait=palm").json() == {"samples": 1}
        response = door.post("/api/claims", json={"credential": 7})
        assert (response.status_code, "person-1" in response.text) == (409, False)
        api.post("/api/enrolment", json={"name": "person-3"})
        assert door.post("/api/claims", json={"name": "person-2"}).status_code == 409
    with ZipFile(io.BytesIO(api.get(f"{first}/export.zip").content)) as archive:
        assert archive.namelist() == ["person.json"]


def test_get_metrics_counts_decisions_without_identities(server, station, api, capture_source):
    person_id = station.enroll("person-1", create_palm_roi(1)).person
    for person in (1, 2, 3):
        present_hand(api, capture_source, make_sample(person))
    with create_client(server, "monitor") as monitor:
        text = monitor.get("/api/metrics").text
    values = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert all(name.startswith("ridgelight_") for name, *_ in values)
    assert values["ridgelight_decisions_total", "match"] == 1
    assert values["ridgelight_decisions_total", "no_match"] == 2
    assert values["ridgelight_decision_duration_seconds_count",] == 3
    assert values["ridgelight_healthy",] == 1
    assert "person-1" not in text and person_id not in text
