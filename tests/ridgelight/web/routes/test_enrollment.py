import pytest

from tests.support.live_station import make_sample, present_hand
from tests.support.palms import create_palm_rois

BOTH_PALMS = [{"hand": "right"}, {"hand": "left"}]


@pytest.fixture
def present_round(api, capture_source):
    """A function that presents three samples of one simulated person."""

    def present_samples(person):
        for pose_seed in range(5, 8):
            present_hand(api, capture_source, make_sample(person, pose_seed))

    return present_samples


def count_samples_by_name(api):
    people = api.get("/api/people").json()["people"]
    return {person["name"]: sum(part["samples"] for part in person["parts"]) for person in people}


def test_enrollment_routes_full_lifecycle_returns_documented_statuses(api, present_round):
    assert api.get("/api/enrolment").json() is None
    assert api.post("/api/enrolment", json={"name": "person-1"}).status_code == 201
    assert api.post("/api/enrolment", json={"name": "person-2"}).status_code == 409
    present_round(1)
    assert api.get("/api/enrolment").json()["state"] == "done"
    response = api.post("/api/enrolment", json={"name": " person-1 "})
    assert response.status_code == 409
    assert "already enrolled" in response.text
    assert api.post("/api/enrolment", json={"name": "person-1", "add": True}).status_code == 201
    api.delete("/api/enrolment").raise_for_status()
    progress = api.get("/api/enrolment").json()
    assert progress["state"] == "cancelled"
    api.delete(f"/api/people/{progress['person']}").raise_for_status()
    assert api.get("/api/enrolment").json() is None


@pytest.mark.parametrize("expected_state", ["refused", "cancelled"])
def test_begin_enrollment_ended_at_second_hand_stores_nothing(
    station, api, capture_source, present_round, expected_state
):
    station.enroll("person-1", create_palm_rois(1))
    api.post("/api/enrolment", json={"name": "other", "parts": BOTH_PALMS}).raise_for_status()
    present_round(2)
    if expected_state == "refused":
        present_round(1)
    else:
        api.delete("/api/enrolment").raise_for_status()
    progress = api.get("/api/enrolment").json()
    assert count_samples_by_name(api) == {"person-1": 3}
    assert (progress["state"], progress["stored"]) == (expected_state, 0)
    present_hand(api, capture_source, make_sample(2))
    assert api.get("/api/history").json()[0]["detail"]["decision"] == "no_match"


def test_begin_enrollment_name_taken_by_rename_is_refused(station, api, present_round):
    person_id = station.enroll("person-1", create_palm_rois(1)).person
    api.post("/api/enrolment", json={"name": "new name"}).raise_for_status()
    api.patch(f"/api/people/{person_id}", json={"name": "new name"}).raise_for_status()
    present_round(2)
    assert count_samples_by_name(api) == {"new name": 3}
    assert api.get("/api/enrolment").json()["state"] == "refused"


def test_begin_enrollment_add_follows_person_through_rename(station, api, present_round):
    first_id, second_id = (
        station.enroll(f"person-{seed}", create_palm_rois(seed)).person for seed in (1, 2)
    )
    api.post("/api/enrolment", json={"name": "person-1", "add": True}).raise_for_status()
    api.patch(f"/api/people/{first_id}", json={"name": "renamed"}).raise_for_status()
    api.patch(f"/api/people/{second_id}", json={"name": "person-1"}).raise_for_status()
    present_round(3)
    assert count_samples_by_name(api) == {"person-1": 3, "renamed": 6}
    assert api.get("/api/enrolment").json()["name"] == "renamed"
