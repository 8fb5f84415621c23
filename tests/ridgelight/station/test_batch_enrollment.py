from ridgelight import import_identities
from ridgelight.station.enrollment import SampleMismatchError
from tests.support.galleries import count_samples_by_name
from tests.support.palms import write_palm_file


def test_import_identities_rerun_after_interruption_adds_remainder(station, tmp_path):
    for person_seed in range(3):
        for pose_seed in range(2):
            write_palm_file(tmp_path / "people" / f"person-{person_seed}", person_seed, pose_seed)
    next(import_identities(station, tmp_path / "people"))
    results = import_identities(station, tmp_path / "people")
    assert [(result.added, result.samples) for _, result in results] == [(0, 2), (2, 2), (2, 2)]


def test_import_identities_other_hand_requires_add(station, tmp_path):
    station.enroll("Ann", write_palm_file(tmp_path, 1))
    write_palm_file(tmp_path / "people" / "Ann", 2)
    assert isinstance(next(import_identities(station, tmp_path / "people"))[1], SampleMismatchError)
    write_palm_file(tmp_path / "people" / "Bob", 3)
    list(import_identities(station, tmp_path / "people", add=True))
    assert count_samples_by_name(station.gallery) == {"Ann": 2, "Bob": 1}
