import shutil

import pytest

from ridgelight import InputError, Settings, Station, back_up, decide, restore
from ridgelight.gallery.reference_repository import ReferenceRepository
from ridgelight.station import template_cache
from ridgelight.station.reference_cache import ReferenceCache
from tests.support.galleries import execute_sql, flip_bit
from tests.support.palms import create_palm_roi, create_palm_rois

PASSPHRASE = "correct horse"


@pytest.fixture
def populated_location(gallery_location):
    """A gallery in which person-1 has sample 1, and person-2 has sample 2."""
    with Station(gallery_location) as station:
        for seed in (1, 2):
            station.enroll(f"person-{seed}", create_palm_roi(seed))
    return gallery_location


def corrupt_sample(location, sample_id, tables):
    with Station(location) as station:
        for table in tables:
            flip_bit(station.gallery, table, "content", f"sample = {sample_id}")


def test_identify_changes_by_other_station_apply_immediately(gallery_location):
    with Station(gallery_location) as first, Station(gallery_location) as second:
        second.enroll("person-1", create_palm_rois(1))
        assert first.identify(create_palm_roi(2, 5)).decision == "no_match"
        second.enroll("person-2", create_palm_rois(2))
        assert first.identify(create_palm_roi(2, 5)).identity == "person-2"
        second.gallery.delete("person-2")
        assert first.identify(create_palm_roi(2, 5)).decision == "no_match"
        first.enroll("person-3", create_palm_rois(3))
        assert second.identify(create_palm_roi(3, 5)).identity == "person-3"
        events = [event for event in first.gallery.list_events() if event.kind != "identify"]
        assert [(event.kind, event.name) for event in events] == [
            ("enroll", "person-3"),
            ("delete", None),
            ("enroll", None),
            ("enroll", "person-1"),
        ]


@pytest.mark.parametrize("extra_revision_count", [0, 1])
@pytest.mark.parametrize("use_backup", [True, False], ids=["restore", "file copy"])
def test_identify_gallery_replaced_with_reused_sample_id_reloads(
    station, tmp_path, use_backup, extra_revision_count
):
    path, replacement_path = tmp_path / "gallery.db", tmp_path / "replacement.db"
    station.enroll("Ann", create_palm_roi(1))
    if use_backup:
        back_up(station.gallery, tmp_path / "backup", PASSPHRASE)
        restore(tmp_path / "backup", replacement_path, PASSPHRASE).close()
    else:
        shutil.copy(path, replacement_path)
    station.enroll("Ann", create_palm_roi(2), add=True)
    assert station.identify(create_palm_roi(2, 5)).sample == 2
    with Station(replacement_path) as other_station:
        other_station.enroll("Ann", create_palm_roi(3), add=True)
        for _ in range(extra_revision_count):
            other_station.enroll("Bob", create_palm_roi(4))
    replacement_path.replace(path)
    assert station.identify(create_palm_roi(2, 5)).decision == "no_match"
    decision = station.identify(create_palm_roi(3, 5))
    assert (decision.identity, decision.sample) == ("Ann", 2)


def record_template_loads(monkeypatch):
    """Return a list that receives the ID of each sample whose template is read from now on."""
    requested_ids, load_templates = [], ReferenceRepository.load_templates

    def record_and_load_templates(repository, sample_ids):
        requested_ids.extend(sample_ids)
        return load_templates(repository, sample_ids)

    monkeypatch.setattr(ReferenceRepository, "load_templates", record_and_load_templates)
    return requested_ids


def test_get_snapshot_loads_only_templates_of_new_samples(station, monkeypatch):
    station.enroll("person-1", create_palm_rois(1))
    station.enroll("person-2", create_palm_roi(2))
    cache, requested_ids = ReferenceCache(station.gallery), record_template_loads(monkeypatch)
    assert (len(cache.get_snapshot("palm")), requested_ids) == (4, [])
    station.enroll("person-3", create_palm_roi(3))
    station.gallery.delete("person-2")
    requested_ids.clear()
    assert list(filter(cache.get_snapshot("palm").__contains__, range(1, 6))) == [1, 2, 3, 5]
    assert requested_ids == [5]


def test_get_snapshot_later_changes_do_not_affect_its_search(station):
    first_id = station.enroll("person-1", create_palm_roi(1)).person
    cache = ReferenceCache(station.gallery)
    old_index = cache.get_snapshot("palm")
    assert old_index.get_sample_ids(first_id) == [1]
    second_id = station.enroll("person-2", create_palm_roi(2)).person
    station.gallery.delete("person-1")
    new_index = cache.get_snapshot("palm")
    for index, expected in ((old_index, [first_id, None]), (new_index, [None, second_id])):
        assert [
            decide(index, create_palm_roi(1, 5), claim=first_id).identity,
            decide(index, create_palm_roi(2, 5)).identity,
        ] == expected


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM code_pages",
        "UPDATE code_pages SET version = 'old'",
        "UPDATE code_pages SET code_size = 1",
        "UPDATE code_pages SET content = (SELECT content FROM templates WHERE sample = 1)",
    ],
)
def test_get_snapshot_unusable_page_is_rebuilt_once(populated_location, statement, monkeypatch):
    with Station(populated_location) as station:
        execute_sql(station.gallery, statement)
        requested_ids = record_template_loads(monkeypatch)
        for _ in range(2):
            assert len(ReferenceCache(station.gallery).get_snapshot("palm")) == 2
        assert requested_ids == [1, 2]
        assert station.identify(create_palm_roi(2, 5)).identity == "person-2"


def test_identify_template_cache_stays_within_capacity(station, monkeypatch):
    monkeypatch.setattr(template_cache, "_MIN_CAPACITY", 2)
    person_ids = [station.enroll(str(seed), create_palm_roi(seed)).person for seed in range(3)]
    cache, requested_ids = ReferenceCache(station.gallery), record_template_loads(monkeypatch)
    for seed in (0, 1, 0, 2, 0, 1):
        assert cache.get_snapshot("palm").get_identity(seed + 1) == person_ids[seed]
    assert requested_ids == [1, 2, 3, 2]


def test_identify_replaced_then_deleted_sample_does_not_match(populated_location):
    with Station(populated_location) as running_station:
        assert running_station.identify(create_palm_roi(1, 5)).identity == "person-1"
        corrupt_sample(populated_location, 1, ["templates", "regions"])
        with Station(populated_location) as station:
            assert station.enroll("person-1", create_palm_roi(1), add=True).added == 1
            station.gallery.delete("person-1")
        assert running_station.identify(create_palm_roi(1, 5)).decision == "no_match"


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE templates SET version = 'old', content = ''",
        "DELETE FROM templates WHERE sample = 1",
        None,
    ],
    ids=["other version", "missing row", "flipped bit"],
)
def test_identify_unusable_template_is_rebuilt_and_stored(populated_location, statement):
    with Station(populated_location) as station:
        expected = station.identify(create_palm_roi(1, 5))
        if statement:
            execute_sql(station.gallery, statement)
        else:
            flip_bit(station.gallery, "templates", "content", "sample = 1")
    with Station(populated_location) as station:
        assert station.identify(create_palm_roi(1, 5)) == expected
    corrupt_sample(populated_location, 1, ["regions"])  # Only the stored template can match now.
    with Station(populated_location) as station:
        assert station.identify(create_palm_roi(1, 5)) == expected
        assert station.quarantined_samples == ()


@pytest.mark.parametrize("column", ["content", "version"])
def test_identify_template_with_invalid_sqlite_text_is_rebuilt(tmp_path, column):
    with Station(tmp_path / "gallery.db") as station:
        station.enroll("person-1", create_palm_roi(1))
        execute_sql(station.gallery, f"UPDATE templates SET {column} = CAST(x'ff80' AS TEXT)")
    with Station(tmp_path / "gallery.db") as station:
        assert station.identify(create_palm_roi(1, 5)).identity == "person-1"


def test_get_snapshot_read_only_stores_nothing_rebuilt(station):
    station.enroll("person-1", create_palm_roi(1))
    execute_sql(station.gallery, "UPDATE templates SET version = 'old'")
    execute_sql(station.gallery, "DELETE FROM code_pages")
    assert len(ReferenceCache(station.gallery, read_only=True).get_snapshot("palm")) == 1
    assert execute_sql(station.gallery, "SELECT version FROM templates") == [("old",)]
    assert execute_sql(station.gallery, "SELECT * FROM code_pages") == []


def test_identify_corrupt_template_and_roi_quarantines_sample(populated_location):
    corrupt_sample(populated_location, 1, ["templates", "regions"])
    with Station(populated_location) as station:
        assert station.identify(create_palm_roi(2, 5)).identity == "person-2"
        assert station.identify(create_palm_roi(1, 5)).decision == "no_match"
        with pytest.raises(InputError, match="corrupt"):
            station.verify("person-1", create_palm_roi(1, 5))
        station.enroll("person-3", create_palm_roi(3))
        station.refresh()
        assert station.quarantined_samples == (1,)
        assert station.enroll("person-1", create_palm_roi(1), add=True).added == 1
        assert station.identify(create_palm_roi(1, 5)).identity == "person-1"
        assert station.quarantined_samples == ()


def test_refresh_restore_at_same_revision_clears_quarantine(station, tmp_path):
    path = tmp_path / "gallery.db"
    station.enroll("person-1", create_palm_roi(1))
    back_up(station.gallery, tmp_path / "backup", PASSPHRASE)
    corrupt_sample(path, 1, ["templates", "regions"])
    with Station(path) as running_station:
        running_station.refresh()
        assert running_station.quarantined_samples == (1,)
        path.unlink()
        restore(tmp_path / "backup", path, PASSPHRASE).close()
        assert running_station.identify(create_palm_roi(1, 5)).identity == "person-1"
        assert running_station.quarantined_samples == ()


def test_identify_sample_moved_to_other_person_is_quarantined(populated_location):
    with Station(populated_location) as station:
        person_id = station.gallery.find_person_id("person-2")
        execute_sql(station.gallery, "UPDATE samples SET person = :id", id=person_id)
        assert station.identify(create_palm_roi(1, 5)).decision == "no_match"
        assert station.quarantined_samples == (1,)


def test_verify_loads_other_people_only_for_mdcr(populated_location):
    corrupt_sample(populated_location, 2, ["templates", "regions"])
    with Station(populated_location) as station:
        assert station.verify("person-1", create_palm_roi(1, 5)).decision == "match"
        assert station.verify("person-1", create_palm_roi(2, 5)).decision == "no_match"
        assert station.quarantined_samples == ()
        station.settings = Settings(method="mdcr")
        assert station.verify("person-1", create_palm_roi(1, 5)).decision == "match"
        assert station.quarantined_samples == (2,)
