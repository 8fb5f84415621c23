import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from ridgelight import DeviceError, Gallery, InputError, Station, back_up, restore
from ridgelight.gallery import schema
from ridgelight.gallery.errors import NameConflictError, UnknownPersonError
from ridgelight.gallery.key_files import get_key_path
from ridgelight.recording import session_store
from tests.support.galleries import count_samples_by_name, execute_sql, flip_bit
from tests.support.palms import create_palm_roi, create_palm_rois

NAMES = ["Zoë O'Brien", '=HYPERLINK("x")', "<b>a/../b</b>", "'; DROP TABLE people; --", "李"]


def create_legacy_gallery(location, names):
    """Enroll `names` with the unvalidated names and exact tags of version 0.1.0; return the IDs."""
    person_ids = []
    with Station(location) as station:
        for seed, name in enumerate(names):
            person_ids.append(
                person_id := station.enroll("temporary", create_palm_roi(seed)).person
            )
            key = station.gallery.key
            execute_sql(
                station.gallery,
                "UPDATE people SET name = :name, name_tag = :tag, look_alike_tag = NULL "
                "WHERE id = :id",
                name=key.encrypt(name.encode(), f"name {person_id}"),
                tag=key.compute_hmac(name.encode()),
                id=person_id,
            )
    return person_ids


def test_open_new_gallery_matches_schema(gallery_location):
    with (
        Gallery.open(gallery_location, create=True) as gallery,
        gallery.database.begin_read() as connection,
    ):
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == schema.VERSION
        assert compare_metadata(context, schema.metadata) == []


def test_open_newer_schema_raises(gallery_location):
    with Gallery.open(gallery_location, create=True) as gallery:
        execute_sql(gallery, "UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match="newer Ridgelight"):
        Gallery.open(gallery_location, create=True)


def test_open_missing_or_wrong_key_creates_no_gallery(gallery_location):
    with Station(gallery_location) as station:
        station.enroll("person-1", create_palm_roi(1))
        key_path = get_key_path(station.gallery.id)
    secret = key_path.read_text()
    key_path.unlink()
    with pytest.raises(InputError, match="key is missing"):
        Station(gallery_location).enroll("person-2", create_palm_roi(2))
    assert not key_path.exists()
    key_path.write_text("ab" * 32)
    with pytest.raises(InputError, match="wrong key"):
        Station(gallery_location).enroll("person-2", create_palm_roi(2))
    key_path.write_text(secret.replace("\n", "\r\n"))
    with Gallery.open(gallery_location) as gallery:
        assert count_samples_by_name(gallery) == {"person-1": 1}


def test_people_special_characters_round_trip(gallery_location):
    with Station(gallery_location) as station:
        for seed, name in enumerate(NAMES):
            station.enroll(name, create_palm_roi(seed))
        assert {person.name for person in station.gallery.people()} == set(NAMES)
        decomposed_name = unicodedata.normalize("NFD", f" {NAMES[0]} ")
        assert station.verify(decomposed_name, create_palm_roi(0, 5)).identity == NAMES[0]
        with pytest.raises(NameConflictError):
            station.gallery.rename(NAMES[1], NAMES[2])
        station.gallery.rename(NAMES[1], "person-1")
        assert station.identify(create_palm_roi(1, 5)).identity == "person-1"


@pytest.mark.parametrize("look_alike", ["Ann\u200b Lee", "Ann  Lee", "A\u200dnn\u00a0Lee"])
def test_find_person_id_look_alike_is_same_person(tmp_path, look_alike):
    with Station(tmp_path / "gallery.db") as station:
        person_id = station.enroll("Ann Lee", create_palm_roi(1)).person
        station.enroll("Bob", create_palm_roi(2))
        with pytest.raises(InputError, match="matches no sample of 'Ann Lee'"):
            station.enroll(look_alike, create_palm_roi(3))
        with pytest.raises(NameConflictError):
            station.gallery.rename("Bob", look_alike)
        assert station.enroll(look_alike, create_palm_roi(1, 1)).person == person_id
        assert count_samples_by_name(station.gallery) == {"Ann Lee": 2, "Bob": 1}


def test_rename_and_delete_legacy_look_alikes_address_each_person(gallery_location):
    names = ["Ann Lee", "Ann  Lee", "Ann\u200b Lee", "\u200b", "\u2060", "Bob  Ray"]
    person_ids = create_legacy_gallery(gallery_location, names)
    with Station(gallery_location) as station:
        gallery = station.gallery
        assert [gallery.find_person_id(name) for name in names] == person_ids
        assert [station.identify(create_palm_roi(seed, 5)).identity for seed in range(6)] == names
        with pytest.raises(NameConflictError, match="ambiguous"):
            gallery.delete("Ann   Lee")
        with pytest.raises(InputError, match="matches no sample"):
            station.enroll("Bob Ray", create_palm_roi(9))
        with pytest.raises(NameConflictError):
            gallery.rename("Ann Lee", "Bob Ray")
        gallery.rename("Ann  Lee", "Ann B. Lee")
        gallery.delete("Ann\u200b Lee")
        gallery.rename(person_ids[3], "Carol")
        gallery.delete(person_ids[4])
        assert {person.id: person.name for person in gallery.people()} == {
            person_ids[0]: "Ann Lee",
            person_ids[1]: "Ann B. Lee",
            person_ids[3]: "Carol",
            person_ids[5]: "Bob  Ray",
        }


def test_people_corrupt_name_is_listed_and_can_be_renamed(tmp_path):
    with Station(tmp_path / "gallery.db") as station:
        person_id = station.enroll("person-1", create_palm_roi(1)).person
        flip_bit(station.gallery, "people", "name", f"id = '{person_id}'")
    with Station(tmp_path / "gallery.db") as station:
        station.enroll("person-2", create_palm_roi(2))
        assert list(count_samples_by_name(station.gallery)) == [
            f"[corrupt name {person_id}]",
            "person-2",
        ]
        station.gallery.rename(person_id, "person-1")
        assert station.identify(create_palm_roi(1, 5)).identity == "person-1"


def test_delete_failed_purge_removes_person_and_can_be_retried(
    gallery_location, tmp_path, monkeypatch
):
    def raise_permission_error(store):
        raise PermissionError(13, "Permission denied")

    with Station(gallery_location) as station:
        station.enroll("person-1", create_palm_roi(1))
        gallery = station.gallery
        gallery.register_recording_directory(tmp_path)
        store_type = session_store.SessionStore
        monkeypatch.setattr(store_type, "purge_deleted_subjects", raise_permission_error)
        for _ in range(2):
            with pytest.raises(DeviceError, match="is deleted"):
                gallery.delete("person-1")
            assert gallery.people() == []
            assert gallery.find_person_id("person-1") is None
            assert station.make_attempt(create_palm_roi(1, 5)).decision.decision == "no_match"
        assert {event.name for event in gallery.list_events()} == {None}
        monkeypatch.setattr(store_type, "purge_deleted_subjects", lambda store: 3)
        with pytest.raises(UnknownPersonError):
            gallery.delete("person-2")
        assert gallery.delete("person-1") == 3
        with pytest.raises(UnknownPersonError):
            gallery.delete("person-1")
        assert [event.kind for event in gallery.list_events()].count("delete") == 1
        assert execute_sql(gallery, "SELECT * FROM people") == []


def test_load_roi_stored_sample_is_bit_exact(gallery_location):
    plain_roi = create_palm_roi(1)
    valid_mask = np.ones(plain_roi.depth.shape, bool)
    labeled_roi = replace(
        create_palm_roi(1, 1), normals=create_palm_roi(1, 2).normals, valid=valid_mask, hand="left"
    )
    with Station(gallery_location) as station:
        station.enroll("person-1", [plain_roi, labeled_roi])
        samples = station.gallery.people()[0].samples
        for sample, expected in zip(samples, (plain_roi, labeled_roi), strict=True):
            actual = station.gallery.load_roi(sample.number)
            np.testing.assert_equal(vars(replace(actual)), vars(replace(expected)))


def test_restore_other_key_directory_reproduces_decisions(gallery_location, tmp_path, monkeypatch):
    with Station(tmp_path / "first.db") as station:
        station.enroll("person-1", create_palm_rois(1))
        expected = station.identify(create_palm_roi(1, 5))
        back_up(station.gallery, tmp_path / "backup", "correct horse")
    monkeypatch.setenv("RIDGELIGHT_KEYS", str(tmp_path / "other keys"))
    with pytest.raises(InputError, match="wrong passphrase"):
        restore(tmp_path / "backup", gallery_location, "correct house")
    with (
        restore(tmp_path / "backup", gallery_location, "correct horse") as gallery,
        Station(gallery) as station,
    ):
        assert station.identify(create_palm_roi(1, 5)) == expected
        station.enroll("person-2", create_palm_roi(2))
        back_up(gallery, tmp_path / "second", "correct horse")
    with pytest.raises(InputError, match="already"):
        restore(tmp_path / "backup", gallery_location, "correct horse")
    with restore(tmp_path / "second", tmp_path / "third.db", "correct horse") as gallery:
        assert count_samples_by_name(gallery) == {"person-1": 3, "person-2": 1}


def test_identify_server_stopped_raises_then_recovers(postgres_server):
    with Station(postgres_server.create_database()) as station:
        station.enroll("person-1", create_palm_rois(1))
        postgres_server.stop()
        try:
            with pytest.raises(DeviceError, match="cannot be used") as error_info:
                station.identify(create_palm_roi(1, 5))
        finally:
            postgres_server.start()
        assert "hunter2" not in str(error_info.value)
        assert station.identify(create_palm_roi(1, 5)).identity == "person-1"
