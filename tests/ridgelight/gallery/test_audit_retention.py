import time

from ridgelight import Gallery, Station, set_audit_retention
from ridgelight.gallery.audit_retention import apply_audit_retention
from tests.support.galleries import execute_sql
from tests.support.palms import create_palm_roi

DAY_S = 86_400


def list_kinds(gallery):
    return [event.kind for event in reversed(gallery.list_events())]


def test_set_audit_retention_offline_station_still_learns_of_deletions(gallery_location):
    with Station(gallery_location) as station, Station(gallery_location) as offline:
        person_ids = [station.enroll(f"p{seed}", create_palm_roi(seed)).person for seed in range(3)]
        offline.refresh()
        gallery = station.gallery
        gallery.delete("p0")
        gallery.remove_instance(person_ids[1], "palm")
        execute_sql(gallery, f"UPDATE events SET time = time - {31 * DAY_S}")
        gallery.log_event("backup")
        assert set_audit_retention(gallery, 30) == 3
        assert list_kinds(gallery) == ["delete", "remove", "backup", "retention", "pruned"]
        assert list(gallery.list_deletions()) == person_ids[:1]
        identities = [offline.identify(create_palm_roi(seed, 5)).identity for seed in range(3)]
        assert identities == [None, None, "p2"]


def test_apply_audit_retention_removes_expired_events_but_not_after_clock_jump(monkeypatch):
    with Gallery.temporary() as gallery:
        gallery.log_event("backup")
        set_audit_retention(gallery, 30)
        execute_sql(gallery, f"UPDATE events SET time = time - {31 * DAY_S} WHERE id = 1")
        assert apply_audit_retention(gallery) == 1
        wrong_time = time.time() + 365 * DAY_S
        monkeypatch.setattr(time, "time", lambda: wrong_time)
        assert apply_audit_retention(gallery) == 0
