import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ridgelight import InputError, Station
from ridgelight.gallery.errors import GalleryCorruptError
from ridgelight.gallery.stored_thresholds import save_thresholds
from ridgelight_recognition.comparison.selection import DEFAULT_COMPARATOR
from ridgelight_recognition.decision.thresholds import get_default_thresholds
from tests.support.comparators import CORRELATION_THRESHOLDS, AllowlistIndex, CorrelationComparator
from tests.support.galleries import execute_sql, flip_bit
from tests.support.palms import create_palm_roi

# Reached only if a test fails.
DEADLOCK_TIMEOUT_S = 120
CUSTOM_THRESHOLDS = [get_default_thresholds("palm").model_copy(update={"method": "custom"})]


class CustomComparator:
    """The built-in comparison under another name and template format, with instrumentation."""

    name = "custom"

    def __init__(self, template_version=1):
        self.template_version = template_version
        self.extraction_count = 0
        self.blocked_digest = None
        self.is_blocked = threading.Event()
        self.may_continue = threading.Event()

    def extract_template(self, roi):
        self.extraction_count += 1
        return DEFAULT_COMPARATOR.extract_template(roi)

    def compare(self, probe, references):
        if probe.digest == self.blocked_digest:
            self.is_blocked.set()
            assert self.may_continue.wait(2 * DEADLOCK_TIMEOUT_S)
        return DEFAULT_COMPARATOR.compare(probe, references)

    def serialize_template(self, template):
        return DEFAULT_COMPARATOR.serialize_template(template)[::-1]

    def deserialize_template(self, data, trait):
        return DEFAULT_COMPARATOR.deserialize_template(data[::-1], trait)


def create_custom_station(location, comparator, **options):
    return Station(location, comparator=comparator, default_thresholds=CUSTOM_THRESHOLDS, **options)


@pytest.mark.parametrize(
    ("blocked_seed", "run_operation"),
    [
        (20, lambda station: station.identify(create_palm_roi(20))),
        (20, lambda station: station.enroll("person-20", create_palm_roi(20))),
        (9, lambda station: station.fit_thresholds()),
    ],
    ids=["upload", "enrollment", "threshold fit"],
)
def test_identify_other_operation_blocked_still_decides(tmp_path, blocked_seed, run_operation):
    def decide_across_changes():
        identities = [station.identify(create_palm_roi(1, 5)).identity]
        station.gallery.delete("person-1")
        station.enroll("person-30", create_palm_roi(30))
        return identities + [
            station.identify(create_palm_roi(seed, 5)).identity for seed in (1, 30)
        ]

    comparator = CustomComparator()
    with (
        create_custom_station(tmp_path / "gallery.db", comparator) as station,
        ThreadPoolExecutor(2) as executor,
    ):
        for seed in range(10):
            station.enroll(f"person-{seed}", create_palm_roi(seed))
        comparator.blocked_digest = create_palm_roi(blocked_seed).digest
        operation = executor.submit(run_operation, station)
        try:
            assert comparator.is_blocked.wait(DEADLOCK_TIMEOUT_S)
            identities = executor.submit(decide_across_changes).result(DEADLOCK_TIMEOUT_S)
            assert not operation.done()
        finally:
            comparator.may_continue.set()
        operation.result()
    assert identities == ["person-1", None, "person-30"]


def test_identify_other_comparator_or_version_rebuilds_templates(station, tmp_path):
    path = tmp_path / "gallery.db"
    station.enroll("person-1", create_palm_roi(1))
    expected_score = station.identify(create_palm_roi(1, 5)).score
    for template_version, expected_extraction_count in ((1, 1), (1, 0), (2, 1)):
        comparator = CustomComparator(template_version)
        with create_custom_station(path, comparator) as custom_station:
            assert custom_station.identify(create_palm_roi(1, 5)).score == expected_score
        assert comparator.extraction_count == expected_extraction_count
    assert execute_sql(station.gallery, "SELECT version FROM templates") == [("custom 2",)]
    with Station(path) as default_station:
        assert default_station.identify(create_palm_roi(1, 5)).score == expected_score


def test_fit_thresholds_custom_comparator_keeps_separate_thresholds(station, tmp_path):
    options = {
        "comparator": CorrelationComparator(),
        "default_thresholds": [CORRELATION_THRESHOLDS],
    }
    with Station(tmp_path / "gallery.db", **options) as custom_station:
        for seed in range(10):
            custom_station.enroll(f"person-{seed}", create_palm_roi(seed))
        custom_station.fit_thresholds()
        thresholds, _ = custom_station.get_thresholds()
        assert (thresholds.method, thresholds.people) == ("correlation", 10)
        assert custom_station.identify(create_palm_roi(3)).identity == "person-3"
        assert custom_station.identify(create_palm_roi(20)).decision == "no_match"
    assert station.get_thresholds() == (get_default_thresholds("palm"), 10)
    assert station.identify(create_palm_roi(3, 5)).identity == "person-3"


def test_enroll_custom_comparator_without_thresholds_raises(tmp_path):
    with (
        Station(tmp_path / "gallery.db", comparator=CustomComparator()) as station,
        pytest.raises(InputError, match="thresholds"),
    ):
        station.enroll("person-1", create_palm_roi(1))


def test_identify_custom_candidate_index_limits_search(station, tmp_path):
    for seed in (1, 2):
        station.enroll(f"person-{seed}", create_palm_roi(seed))
    with Station(
        tmp_path / "gallery.db", candidate_index_factory=lambda trait: AllowlistIndex([1])
    ) as custom_station:
        identities = [custom_station.identify(create_palm_roi(seed, 5)).identity for seed in (1, 2)]
        assert identities == ["person-1", None]
        assert custom_station.verify("person-2", create_palm_roi(2, 5)).decision == "match"


def test_identify_person_deleted_during_comparison_is_no_match(tmp_path):
    comparator = CustomComparator()
    with (
        create_custom_station(tmp_path / "gallery.db", comparator) as station,
        ThreadPoolExecutor(1) as executor,
    ):
        station.enroll("person-1", create_palm_roi(1))
        comparator.blocked_digest = create_palm_roi(1, 5).digest
        decision = executor.submit(station.identify, create_palm_roi(1, 5))
        try:
            assert comparator.is_blocked.wait(DEADLOCK_TIMEOUT_S)
            station.gallery.delete("person-1")
        finally:
            comparator.may_continue.set()
        assert decision.result().decision == "no_match"


def test_reset_thresholds_corrupt_thresholds_restores_decisions(station):
    station.enroll("person-1", create_palm_roi(1))
    content = get_default_thresholds("palm").model_dump_json().encode()
    save_thresholds(station.gallery, "palm", "default", "default", content)
    flip_bit(station.gallery, "thresholds", "content", "matcher = 'palm default'")
    with pytest.raises(GalleryCorruptError, match="reset"):
        station.identify(create_palm_roi(1, 5))
    station.reset_thresholds()
    assert station.identify(create_palm_roi(1, 5)).identity == "person-1"


def test_identify_sample_without_person_raises_for_that_sample_only(station, tmp_path):
    person_id = station.enroll("person-1", create_palm_roi(1)).person
    station.enroll("person-2", create_palm_roi(2))
    with closing(sqlite3.connect(tmp_path / "gallery.db", autocommit=True)) as connection:
        connection.execute("DELETE FROM people WHERE id = ?", [person_id])  # Without the cascade.
    with pytest.raises(GalleryCorruptError, match="sample 1 has no person"):
        station.identify(create_palm_roi(1, 5))
    assert station.identify(create_palm_roi(2, 5)).identity == "person-2"
