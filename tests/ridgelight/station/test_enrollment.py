from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from ridgelight import InputError, Retake, Roi, SimulatedRig, Station, Thresholds, cut_depth, decide
from ridgelight.gallery.errors import NameConflictError, UnknownPersonError
from ridgelight.pipeline.sample_processing import ProcessedSample
from ridgelight.station.enrollment import (
    DuplicateEnrollmentError,
    SampleMismatchError,
    create_instance,
)
from tests.support.galleries import count_samples_by_name, create_scanned_palm
from tests.support.palms import create_palm_roi, create_palm_rois


def create_part(person_seed, hand):
    return [ProcessedSample(create_scanned_palm(person_seed, seed, hand)) for seed in (0, 1)]


def create_callback_progress(callback):
    """Return a progress reporter that calls `callback` after the enrollment has begun."""

    def report_progress(items, label, total=None):
        callback()
        return items

    return report_progress


@pytest.mark.parametrize("seeds", [range(20), [1, 2], [1, 1, 2, 2]], ids=str)
def test_enroll_rois_of_several_people_raises_retake(station, tmp_path, seeds):
    with pytest.raises(Retake) as error_info:
        station.enroll("Ann", [create_palm_roi(seed, index) for index, seed in enumerate(seeds)])
    assert error_info.value.gate == "agreement"
    assert not (tmp_path / "gallery.db").exists()


def test_create_instance_samples_linked_through_third_are_accepted():
    class PixelSizeComparator:
        def extract_template(self, roi):
            return roi.pixel_mm

        def compare(self, probe, references):
            return np.abs(np.subtract(references, probe.pixel_mm))

    def create_rois(*pixel_sizes):
        return [Roi.from_depth(np.zeros((128, 128)), pixel_mm=size) for size in pixel_sizes]

    fields = {"trait": "palm", "method": "size", "origin": "test", "people": 2, "comparisons": 2}
    thresholds = Thresholds(anchor=0.15, per_decade=0.99, **fields)
    comparator = PixelSizeComparator()
    assert len(create_instance(create_rois(0.4, 0.6, 0.5), comparator, thresholds).templates) == 3
    with pytest.raises(Retake):
        create_instance(create_rois(0.4, 0.7, 0.5, 0.8), comparator, thresholds)


@pytest.mark.parametrize(
    "create_roi",
    [
        lambda: create_scanned_palm(2, 0, "left"),
        lambda: create_palm_roi(2),
        lambda: Roi.from_depth(cut_depth("knuckle", 2, 0), "knuckle"),
    ],
    ids=["other side", "unknown side", "other trait"],
)
def test_enroll_unmatched_instance_requires_add(station, create_roi):
    person_id = station.enroll("Ann", create_scanned_palm(1, 0, "right")).person
    with pytest.raises(SampleMismatchError) as error_info:
        station.enroll("Ann", create_roi())
    assert error_info.value.parameter == "add"
    assert count_samples_by_name(station.gallery) == {"Ann": 1}
    assert station.enroll("Ann", create_roi(), add=True).person == person_id
    assert station.identify(create_roi()).identity == "Ann"


def test_enroll_matching_samples_need_no_add(station):
    station.enroll("Ann", create_scanned_palm(1, 0, "right"))
    assert station.enroll("Ann", create_scanned_palm(1, 1, "right")).samples == 2
    assert station.enroll("Ann", create_palm_roi(1, 2)).samples == 3


@pytest.mark.parametrize("add", [False, True])
def test_enroll_second_different_right_palm_raises(station, add):
    station.enroll("Ann", create_scanned_palm(1, 0, "right"))
    with pytest.raises(SampleMismatchError, match="'Ann' has a different right palm"):
        station.enroll("Ann", create_scanned_palm(2, 0, "right"), add=add)
    assert station.identify(create_palm_roi(2, 1)).decision == "no_match"


def test_enroll_add_third_palm_of_unknown_side_raises(station):
    station.enroll("Ann", create_scanned_palm(1, 0, "right"))
    station.enroll("Ann", create_scanned_palm(2, 0, "left"), add=True)
    with pytest.raises(SampleMismatchError, match="different left and right palm"):
        station.enroll("Ann", create_palm_roi(3), add=True)


def test_enroll_add_keeps_other_checks(station):
    station.enroll("Ann", create_palm_roi(1))
    station.enroll("Bob", create_palm_roi(2))
    with pytest.raises(DuplicateEnrollmentError, match="'Bob'"):
        station.enroll("Ann", create_palm_roi(2, 1), add=True)
    with pytest.raises(Retake):
        station.enroll("Ann", [create_palm_roi(1, 1), create_palm_roi(3)], add=True)
    with pytest.raises(UnknownPersonError):
        station.enroll("Anne", create_palm_roi(3), add=True)
    assert count_samples_by_name(station.gallery) == {"Ann": 1, "Bob": 1}


@pytest.mark.parametrize("sources", [[], (), iter([])], ids=["list", "tuple", "iterator"])
def test_enroll_empty_sources_raises_without_scanning(tmp_path, monkeypatch, sources):
    scanner = SimulatedRig().scanner()
    monkeypatch.setattr(scanner, "scan", lambda *_: pytest.fail("a scan was captured"))
    with (
        Station(tmp_path / "gallery.db", scanner) as station,
        pytest.raises(InputError, match="at least one sample"),
    ):
        station.enroll("Ann", sources)


def test_enroll_bare_array_raises_with_hint(station):
    station.enroll("Ann", create_palm_roi(1))
    with pytest.raises(InputError, match="from_depth"):
        station.enroll("Bob", cut_depth("palm", 3, 0))
    with pytest.raises(InputError, match="from_depth"):
        station.identify(cut_depth("palm", 3, 0))


def test_enroll_new_name_taken_by_rename_raises(station):
    station.enroll("Bob", create_palm_roi(1))
    progress = create_callback_progress(lambda: station.gallery.rename("Bob", "Ann"))
    with pytest.raises(NameConflictError):
        station.enroll("Ann", create_palm_roi(2), progress=progress)
    assert count_samples_by_name(station.gallery) == {"Ann": 1}


def test_enroll_names_swapped_meanwhile_adds_to_original_person(station):
    def swap_names():
        station.gallery.rename("Ann", "Carol")
        station.gallery.rename("Bob", "Ann")

    person_id = station.enroll("Ann", create_palm_roi(1)).person
    station.enroll("Bob", create_palm_roi(2))
    enrollment = station.enroll(
        "Ann", create_palm_roi(3), add=True, progress=create_callback_progress(swap_names)
    )
    assert (enrollment.name, enrollment.person) == ("Carol", person_id)
    assert count_samples_by_name(station.gallery) == {"Ann": 1, "Carol": 2}


def test_enroll_person_deleted_after_checks_raises(station, monkeypatch):
    station.enroll("Ann", create_palm_roi(1))
    add_samples = station.gallery.references.add_samples

    def delete_then_add_samples(*arguments):
        station.gallery.delete("Ann")
        return add_samples(*arguments)

    monkeypatch.setattr(station.gallery.references, "add_samples", delete_then_add_samples)
    with pytest.raises(UnknownPersonError):
        station.enroll("Ann", create_palm_roi(1, 1))
    assert station.gallery.people() == []


@pytest.mark.parametrize("concurrent_seed", [2, 3], ids=["same hand", "other hand"])
def test_enroll_concurrent_enrollment_is_the_only_one_searched_again(
    station, tmp_path, monkeypatch, concurrent_seed
):
    station.enroll("Ann", create_palm_rois(1))
    index_sizes = []

    def decide_then_enroll(index, roi, **options):
        monkeypatch.setattr("ridgelight.station.enrollment.decide", decide)
        if not index_sizes:
            with Station(tmp_path / "gallery.db") as other_station:
                other_station.enroll("Cy", create_palm_roi(concurrent_seed, 1))
        monkeypatch.setattr("ridgelight.station.enrollment.decide", decide_then_enroll)
        index_sizes.append(len(index))
        return decide(index, roi, **options)

    monkeypatch.setattr("ridgelight.station.enrollment.decide", decide_then_enroll)
    with pytest.raises(DuplicateEnrollmentError) if concurrent_seed == 2 else nullcontext():
        station.enroll("Bob", create_palm_roi(2))
    assert index_sizes == [3, 1]


def test_commit_enrollment_several_parts_creates_one_person(station, tmp_path):
    knuckle = ProcessedSample(Roi.from_depth(cut_depth("knuckle", 1, 0), "knuckle"))
    parts = [create_part(1, "right"), [knuckle], create_part(2, "left")]
    target = station.begin_enrollment("Ann")
    station.validate_enrollment(target, parts)
    assert not (tmp_path / "gallery.db").exists()
    enrollments = station.commit_enrollment(target, parts)
    assert [(result.trait, result.added, result.samples) for result in enrollments] == [
        ("palm", 2, 2),
        ("knuckle", 1, 1),
        ("palm", 2, 4),
    ]
    assert count_samples_by_name(station.gallery) == {"Ann": 5}
    assert {event.revision for event in station.gallery.list_events()} == {1}


@pytest.mark.parametrize(
    ("person_seed", "hand", "error_type"),
    [(9, "left", DuplicateEnrollmentError), (2, "right", SampleMismatchError)],
)
def test_commit_enrollment_second_part_rejected_stores_nothing(
    station, person_seed, hand, error_type
):
    station.enroll("Bob", create_palm_rois(9))
    target = station.begin_enrollment("Ann")
    parts = [create_part(1, "right"), create_part(person_seed, hand)]
    station.validate_enrollment(target, parts[:1])
    for function in (station.validate_enrollment, station.commit_enrollment):
        with pytest.raises(error_type):
            function(target, parts)
    assert count_samples_by_name(station.gallery) == {"Bob": 3}
    assert station.identify(create_palm_roi(1, 5)).decision == "no_match"


def test_enroll_concurrent_stations_store_one_hand_once(gallery_location):
    def enroll_people(index):
        with Station(gallery_location) as station:
            station.enroll(f"unique-{index}", create_palm_roi(10 + index))
            try:
                return station.enroll(f"shared-{index}", create_palm_roi(1, index)).added
            except DuplicateEnrollmentError:
                return 0

    with ThreadPoolExecutor(4) as executor:
        assert sum(executor.map(enroll_people, range(4))) == 1
    with Station(gallery_location) as station:
        assert len(station.gallery.people()) == 5


def test_enroll_noisy_hand_beside_another_person_succeeds(tmp_path):
    rois = [replace(roi, signal_fraction=0.6) for roi in create_palm_rois(1)]
    with Station(tmp_path / "gallery.db") as station:
        station.enroll("person-0", create_palm_rois(0))
        assert station.identify(rois[0]).gate == "noisy"
        station.enroll("person-1", rois)
        assert station.identify(create_palm_roi(1, 5)).identity == "person-1"
