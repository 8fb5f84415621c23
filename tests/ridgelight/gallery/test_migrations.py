"""Migration of the gallery and the backup that version 0.1.0 wrote."""

import shutil
from contextlib import closing

import pytest
from alembic import command, config
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, func, insert, select

from ridgelight import EventFilter, Gallery, restore, rotate_key
from ridgelight.gallery import schema
from ridgelight.gallery.database import Database
from tests.release.helpers import FIXTURE_DIRECTORY, PASSPHRASE


@pytest.fixture(autouse=True)
def _copy_release_keys(tmp_path, monkeypatch):
    monkeypatch.setenv("RIDGELIGHT_KEYS", str(tmp_path / "keys"))
    shutil.copytree(FIXTURE_DIRECTORY / "keys", tmp_path / "keys")


def copy_release_gallery(location, tmp_path):
    """Copy the rows of the fixture into schema 0001, and follow its last match with ``late``."""
    source = Database(shutil.copy(FIXTURE_DIRECTORY / "gallery.db", tmp_path / "source.db"))
    with closing(Database(location)) as target:
        if target.path:
            target.path.parent.mkdir()
            target.path.touch()
        with source.begin_read() as reader, target.begin_write() as writer:
            alembic_config = config.Config(attributes={"connection": writer})
            alembic_config.set_main_option("script_location", "ridgelight.gallery:migrations")
            command.upgrade(alembic_config, "0001")
            (metadata := MetaData()).reflect(reader, only=lambda name, _: name != "alembic_version")
            for table in metadata.sorted_tables:
                writer.execute(insert(table), reader.execute(select(table)).mappings().all())
            events = metadata.tables["events"]
            if target.path is None:
                writer.execute(select(func.setval("events_id_seq", func.max(events.c.id))))
            person_id = writer.scalar(select(events.c.person).filter_by(id=1))
            for kind, detail in (("identify", {"decision": "match", "live": True}), ("late", {})):
                values = {"time": 0, "revision": 0, "kind": kind, "detail": detail}
                writer.execute(insert(events).values(person=person_id, **values))


def assert_usable(gallery):
    with gallery.database.begin_read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
    [verification] = gallery.list_events(event_filter=EventFilter(kinds=["verify"]))
    assert (verification.name, verification.claimed, verification.station) == ("Zoë", True, None)
    gallery.set_credential(verification.person, 7)
    expected_people = gallery.people()
    rotate_key(gallery)
    assert gallery.people() == expected_people
    assert gallery.get_person_id("Zoë") == gallery.get_credential_holder(7)
    assert gallery.references.list_ids_by_origin(gallery.load_roi(1)) == [1]


def test_open_release_gallery_migrates_and_corrects_withheld_match(gallery_location, tmp_path):
    copy_release_gallery(gallery_location, tmp_path)
    with Gallery.open(gallery_location) as gallery:
        assert len(gallery.people()) == 13
        matches = gallery.list_events(event_filter=EventFilter(decision="match"))
        assert [event.id for event in matches] == [9, 7]
        assert gallery.list_events(2)[1].detail["gate"] == "late"
        assert_usable(gallery)


def test_restore_release_backup_migrates(gallery_location):
    with restore(FIXTURE_DIRECTORY / "gallery.backup", gallery_location, PASSPHRASE) as gallery:
        assert len(gallery.people()) == 3
        assert_usable(gallery)
