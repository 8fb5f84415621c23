import csv
import io
import unicodedata

from tests.support.live_station import SPECIAL_CHARACTER_NAMES
from tests.support.palms import create_palm_rois


def test_people_routes_special_characters_survive_search_export_and_deletion(station, api):
    for index, name in enumerate(SPECIAL_CHARACTER_NAMES):
        person_id = station.enroll(f"person-{index}", create_palm_rois(index, 1)).person
        assert api.get("/api/people").json()["total"] == index + 1
        api.patch(f"/api/people/{person_id}", json={"name": name}).raise_for_status()
        query = unicodedata.normalize("NFD", name.upper())
        [person] = api.get("/api/people", params={"search": query}).json()["people"]
        assert (person["id"], person["name"]) == (person_id, name)
    csv_text = api.get("/api/history.csv").content.decode("utf-8-sig")
    exported_names = {row["name"] for row in csv.DictReader(io.StringIO(csv_text))}
    assert exported_names == {*SPECIAL_CHARACTER_NAMES[:-2], "'=1+1", "'@SUM(A1)"}
    for person in api.get("/api/people").json()["people"]:
        assert "Backups" in api.delete(f"/api/people/{person['id']}").json()["note"]
    assert api.get("/api/people").json() == {"total": 0, "people": []}
    assert {event["name"] for event in api.get("/api/history").json()} == {None}


def test_list_people_search_ignores_accents_and_case(station, api):
    for index, name in enumerate(["Zoë Ñandú", "Zoe Nandu", "Zora"]):
        station.enroll(name, create_palm_rois(index, 1))
    for query in ("zoe nandu", "ZOË"):
        people = api.get("/api/people", params={"search": query}).json()["people"]
        assert {person["name"] for person in people} == {"Zoë Ñandú", "Zoe Nandu"}
