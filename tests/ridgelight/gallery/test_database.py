import sqlite3
from contextlib import closing
from pathlib import PurePosixPath, PureWindowsPath

import pytest

from ridgelight import DeviceError, Gallery, InputError, Station, back_up
from ridgelight.gallery.database import Database, format_sqlite_uri
from ridgelight.gallery.errors import GalleryUnavailableError
from ridgelight.gallery.key_files import get_key_path
from tests.support.palms import create_palm_roi, create_palm_rois, read_directory_tree

NAME = "Unmistakable Name"


@pytest.fixture
def station(tmp_path):
    with Station(tmp_path / "gallery.db") as station:
        station.enroll(NAME, create_palm_rois(1))
        station.enroll("person-2", create_palm_rois(2))
        station.identify(create_palm_roi(1, 5))
        yield station


def test_gallery_files_are_private_and_contain_no_plaintext(station, tmp_path):
    back_up(station.gallery, tmp_path / "backup", "correct horse")
    key_path = get_key_path(station.gallery.id)
    assert tmp_path not in key_path.parents
    for path in (key_path, *read_directory_tree(tmp_path)):
        assert path.stat().st_mode & 0o077 == 0
    secrets = (
        NAME.encode(),
        create_palm_roi(1).depth[64, :8].tobytes(),
        station.gallery.key.secret,
    )
    for content in read_directory_tree(tmp_path).values():
        assert not any(secret in content for secret in secrets)


def test_delete_sqlite_overwrites_ciphertext(station, tmp_path):
    query = """SELECT name, name_tag, origin_tag, t.content, r.content FROM people p, samples s,
        templates t, regions r WHERE s.person = p.id AND t.sample = s.id AND r.sample = s.id
        AND p.id = ?"""
    with closing(sqlite3.connect(tmp_path / "gallery.db")) as connection:
        rows = connection.execute(query, [station.gallery.find_person_id(NAME)]).fetchall()
    fragments = [
        value[offset : offset + 16]
        for row in rows
        for value in row
        for offset in range(0, len(value) - 15, 1999)
    ]

    def count_stored_fragments():
        stored_bytes = b"".join(read_directory_tree(tmp_path).values())
        return sum(fragment in stored_bytes for fragment in fragments)

    assert count_stored_fragments() > 0.9 * len(fragments) > 50
    Gallery.open(tmp_path / "gallery.db").delete(NAME)
    assert count_stored_fragments() == 0
    assert station.identify(create_palm_roi(1, 5)).decision == "no_match"
    assert station.identify(create_palm_roi(2, 5)).identity == "person-2"


def test_identify_missing_file_raises_until_file_returns(station, tmp_path):
    (tmp_path / "gallery.db").rename(tmp_path / "moved.db")
    with pytest.raises(DeviceError):
        station.identify(create_palm_roi(1, 5))
    assert not (tmp_path / "gallery.db").exists()
    (tmp_path / "moved.db").rename(tmp_path / "gallery.db")
    assert station.identify(create_palm_roi(1, 5)).identity == NAME


def test_enroll_unrelated_file_raises_and_changes_nothing(tmp_path):
    (tmp_path / "notes.txt").write_text("plain text\n" * 99)
    with closing(sqlite3.connect(tmp_path / "other.db")) as connection:
        connection.execute("CREATE TABLE unrelated (name)")
    expected_files = read_directory_tree(tmp_path)
    for path in expected_files:
        with pytest.raises(InputError, match="not a gallery"):
            Station(path).enroll("person-1", create_palm_roi(1))
    assert read_directory_tree(tmp_path) == expected_files


def test_begin_write_no_wait_raises_only_while_locked(gallery_location):
    Gallery.open(gallery_location, create=True).close()
    with closing(Database(gallery_location)) as database:
        with (
            database.begin_write(),
            pytest.raises(GalleryUnavailableError, match="lock"),
            database.begin_write(wait=False),
        ):
            pass
        with database.begin_write(wait=False):
            pass


@pytest.mark.parametrize(
    ("path", "expected_uri"),
    [
        (PureWindowsPath(r"\\server\share\a.db"), "file:////server/share/a.db"),
        (PureWindowsPath(r"C:\door 1\a.db"), "file:///C:/door%201/a.db"),
        (PurePosixPath("/door/a?#%.db"), "file:///door/a%3F%23%25.db"),
    ],
)
def test_format_sqlite_uri_has_empty_authority(path, expected_uri):
    assert format_sqlite_uri(path) == expected_uri
