import shutil

import pytest

from ridgelight import (
    DeviceError,
    Gallery,
    InputError,
    Station,
    back_up,
    issue_token,
    list_clients,
    restore,
    rotate_key,
)
from ridgelight.gallery import key_files, key_rotation, schema
from ridgelight.gallery.encryption import EncryptionKey
from ridgelight.gallery.integrity import ENCRYPTED_COLUMNS
from ridgelight.gallery.stored_thresholds import load_thresholds, save_thresholds
from tests.support.galleries import execute_sql, flip_bit
from tests.support.palms import create_palm_roi, read_directory_tree


class Crash(BaseException):
    pass


@pytest.fixture
def station(gallery_location, tmp_path, monkeypatch):
    monkeypatch.setenv("RIDGELIGHT_KEYS", str(tmp_path / "keys"))
    with Station(gallery_location) as station:
        station.enroll("person-1", create_palm_roi(1))
        yield station


def assert_identifies(station):
    assert station.identify(create_palm_roi(1, 5)).identity == "person-1"


def is_key_stored(key, directory):
    return key.secret.hex().encode() in b"".join(read_directory_tree(directory).values())


def test_encrypted_columns_cover_schema():
    names = {
        str(column)
        for table in schema.metadata.tables.values()
        for column in table.c
        if column.type.python_type is bytes and not column.name.endswith(("_tag", "_check"))
    }
    assert names - {"key_handovers.content"} == {str(item.column) for item in ENCRYPTED_COLUMNS}


def test_rotate_key_keeps_data_and_makes_deleted_rows_unreadable(station, tmp_path):
    gallery = station.gallery
    person_id, old_key = gallery.get_person_id("person-1"), gallery.key
    deleted_id = station.enroll("person-2", create_palm_roi(2)).person
    [[dead_name]] = execute_sql(gallery, "SELECT name FROM people WHERE id = :id", id=deleted_id)
    gallery.delete("person-2")
    gallery.set_credential(person_id, 42)
    save_thresholds(gallery, "ear", "score", "default", b"fitted")
    gallery.register_recording_directory(tmp_path)
    issue_token(gallery, "client", "door")
    expected = gallery.people(), list_clients(gallery)

    assert rotate_key(gallery) == []
    assert (gallery.people(), list_clients(gallery)) == expected
    assert gallery.get_person_id("person-1") == gallery.get_credential_holder(42) == person_id
    assert gallery.references.list_ids_by_origin(create_palm_roi(1)) == [1]
    assert load_thresholds(gallery, "ear", "score") == b"fitted"
    assert gallery.list_recording_directories() == [tmp_path]
    assert not is_key_stored(old_key, tmp_path)
    assert old_key.decrypt(dead_name, f"name {deleted_id}") == b"person-2"
    with pytest.raises(InputError):
        EncryptionKey(bytes.fromhex(gallery.key_path.read_text())).decrypt(
            dead_name, f"name {deleted_id}"
        )


def test_rotate_key_several_batches_reencrypts_every_row(station, monkeypatch):
    monkeypatch.setattr(key_rotation, "_ROWS_PER_BATCH", 2)
    gallery = station.gallery
    for subject in (2, 3):
        station.enroll(f"person-{subject}", create_palm_roi(subject))
    rotate_key(gallery)
    for subject in (1, 2, 3):
        assert gallery.find_person_id(f"person-{subject}")
        assert gallery.references.list_ids_by_origin(gallery.load_roi(subject)) == [subject]


@pytest.mark.parametrize("hand_over", [True, False])
def test_rotate_key_station_on_other_machine_recovers(
    station, gallery_location, tmp_path, monkeypatch, hand_over
):
    old_key = station.gallery.key
    shutil.copytree(tmp_path / "keys", tmp_path / "other")
    with monkeypatch.context() as patch:
        patch.setenv("RIDGELIGHT_KEYS", str(tmp_path / "other"))
        with Gallery.open(gallery_location) as gallery:
            rotate_key(gallery)
            rotate_key(gallery, hand_over=hand_over)
            new_key_path = gallery.key_path
    if not hand_over:
        with pytest.raises(DeviceError, match="copy the key"):
            assert_identifies(station)
        shutil.copy(new_key_path, tmp_path / "keys")
    assert_identifies(station)
    assert station.quarantined_samples == ()
    assert not is_key_stored(old_key, tmp_path)


def test_rotate_key_crash_at_each_step_loses_nothing(station, gallery_location, monkeypatch):
    def inject_crash(patch, module, name):
        function = getattr(module, name)

        def call_then_crash(*arguments):
            function(*arguments)
            if not next(remaining_counts):
                raise Crash

        patch.setattr(module, name, call_then_crash)

    # The staged key file, and five updates.
    for step_index in range(6):
        remaining_counts = iter(range(step_index, -9, -1))
        with Gallery.open(gallery_location) as gallery, monkeypatch.context() as patch:
            inject_crash(patch, key_files, "_write_key")
            inject_crash(patch, key_rotation, "_update_rows")
            with pytest.raises(Crash):
                rotate_key(gallery, hand_over=False)
        with Gallery.open(gallery_location) as gallery:
            assert gallery.load_roi(1).digest == create_palm_roi(1).digest
    with Gallery.open(gallery_location) as gallery, monkeypatch.context() as patch:
        patch.setattr(gallery, "refresh_key", lambda: None)  # A crash right after the commit.
        old_key = gallery.key
        rotate_key(gallery, hand_over=False)
    assert_identifies(station)
    assert not is_key_stored(old_key, station.gallery.key_path.parent)


def test_rotate_key_during_read_does_not_affect_it(postgres_server):
    with (
        Station(url := postgres_server.create_database()) as station,
        Gallery.open(url, True) as other,
    ):
        person_id = station.enroll("person-1", create_palm_roi(1)).person
        with station.gallery.begin_read() as transaction:
            rotate_key(other)
            name = transaction.person_store.select_name(transaction.connection, person_id)
        assert name == "person-1"


@pytest.mark.parametrize("gallery_location", ["sqlite"], indirect=True)
def test_rotate_key_backup_and_restored_copy_stay_independent(station, gallery_location, tmp_path):
    back_up(station.gallery, tmp_path / "backup", "correct horse")
    flip_bit(station.gallery, "templates", "content", "sample = 1")
    rotate_key(station.gallery)
    with restore(tmp_path / "backup", tmp_path / "copy.db", "correct horse") as copy:
        assert rotate_key(copy) == [station.gallery.key_path]
    for location in (gallery_location, tmp_path / "copy.db"):
        with Station(location) as reopened:
            assert_identifies(reopened)
