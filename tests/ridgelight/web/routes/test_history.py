import csv
import io

from ridgelight.gallery.attribution import attribute_events_to
from ridgelight.web.routes import history
from tests.support.galleries import execute_sql
from tests.support.palms import create_palm_roi


def read_csv(api, query=""):
    return list(csv.DictReader(io.StringIO(api.get(f"/api/history.csv?{query}").text[1:])))


def test_export_history_multiple_pages_equals_paginated_list(station, api, monkeypatch):
    monkeypatch.setattr(history, "EXPORT_PAGE_SIZE", 4)
    for _ in range(10):
        station.gallery.log_event("identify", None, {"decision": "no_match", "score": 0.5})
    first_page = api.get("/api/history?limit=6").json()
    second_page = api.get(f"/api/history?before={first_page[-1]['id']}").json()
    rows = read_csv(api)
    assert [int(row["id"]) for row in rows] == [event["id"] for event in first_page + second_page]
    assert [(row["decision"], row["score"]) for row in rows] == [("no_match", "0.5")] * 10


def test_history_filters_select_same_events_as_json_and_csv(station, api):
    gallery = station.gallery
    person_id = station.enroll("person-1", create_palm_roi(1)).person
    for station_name, kind, person, detail in (
        ("north", "identify", person_id, {"decision": "match"}),
        ("south", "verify", person_id, {"decision": "no_match"}),
        ("south", "turned_away", None, {"reason": "paused"}),
    ):
        with attribute_events_to(station_name, "rig"):
            gallery.log_event(kind, person, detail)
    # Event N is at N o'clock UTC on 2027-01-08.
    execute_sql(gallery, "UPDATE events SET time = 1799366400 + 3600 * id")
    for query, expected_ids in {
        "person=person-1": [3, 2, 1],
        f"person={person_id}&decision=match": [2],
        "decision=refused": [4, 3],
        "station=south&kind=verify&kind=identify": [3],
        "station=%00": [],
        "since=2027-01-08T02:00Z&until=2027-01-08T05:00%2B01:00": [3, 2],
        "since=2027-01-08T12:00&timezone=Asia/Tokyo": [4, 3],
        "until=20270108": [],
    }.items():
        assert [event["id"] for event in api.get(f"/api/history?{query}").json()] == expected_ids
        assert [int(row["id"]) for row in read_csv(api, query)] == expected_ids
    [row] = read_csv(api, "kind=verify&timezone=Asia/Tokyo")
    assert (row["time"], row["claimed"]) == ("2027-01-08T12:00:00+09:00", "True")
    invalid_queries = ("persn=x", "person=", "decision=yes", "since=today", "timezone=../x")
    for path in ("/api/history", "/api/history.csv"):
        assert {api.get(f"{path}?{query}").status_code for query in invalid_queries} == {422}
        assert api.get(f"{path}?person=nobody").status_code == 404


def test_history_repeated_scalar_parameter_returns_422(api):
    for path in ("/api/history", "/api/history.csv"):
        response = api.get(f"{path}?station=north&station=south")
        assert response.status_code == 422
        assert response.json()["detail"] == "query.station: expected 1 value, got 2"
