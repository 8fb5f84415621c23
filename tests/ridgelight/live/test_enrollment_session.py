"""Guided enrollment in the live loop, stepped on a fake clock."""

import pytest

from ridgelight.live.controller import TransactionInProgressError
from ridgelight.live.models import BiometricInstance
from tests.support.live_station import BLURRED_SAMPLE, make_sample
from tests.support.palms import create_palm_rois

RIGHT_PALM, LEFT_PALM = BiometricInstance(hand="right"), BiometricInstance(hand="left")


def begin_enrollment(harness, name, *instances, add=False):
    target = harness.station.begin_enrollment(name, add=add)
    return harness.controller.begin_enrollment(target, instances or [BiometricInstance()])


def present_round(harness, person, hand=None):
    for pose_seed in range(5, 8):
        harness.present_hand(make_sample(person, pose_seed, hand))


def list_names(harness):
    return [person.name for person in harness.station.gallery.people()]


def test_process_sample_two_instances_are_stored_together_without_decisions(harness):
    session = begin_enrollment(harness, "person-2", RIGHT_PALM, LEFT_PALM)
    assert harness.advance_time(1).enrolling == "Right palm, sample 1 of 3"
    harness.present_hand(make_sample(2, 0), duration_s=20)
    assert session.progress.samples == 1, "each sample requires a separate presentation"
    harness.present_hand(BLURRED_SAMPLE, make_sample(2, 1), duration_s=3)
    harness.present_hand(make_sample(2, 2))
    assert (session.progress.captured, session.progress.stored) == (1, 0)
    status = harness.present_hand(make_sample(2, 3, "right"), duration_s=4)
    assert "show your left palm" in status.message
    present_round(harness, 3, "left")
    assert (session.progress.state, session.progress.stored, harness.outcomes) == ("done", 2, [])
    person = harness.station.gallery.people()[1]
    assert [sample.hand for sample in person.samples] == ["right"] * 3 + ["left"] * 3
    harness.present_hand(make_sample(3))
    assert harness.outcomes == [("match", "person-2")]


@pytest.mark.parametrize("instances", [[RIGHT_PALM], [RIGHT_PALM, LEFT_PALM]])
def test_process_sample_duplicate_hand_is_refused_without_naming_owner_on_kiosk(harness, instances):
    session, statuses = begin_enrollment(harness, "other", *instances), []
    with harness.controller.statuses.register_subscriber(statuses.append):
        present_round(harness, 1)
    assert session.progress.state == "refused"
    assert "person-1" in session.progress.reason
    assert "could not be enrolled" in repr(statuses)
    assert "person-1" not in repr(statuses)
    assert list_names(harness) == ["person-1"]


def test_purge_deleted_people_refusal_naming_deleted_person_is_discarded(harness):
    begin_enrollment(harness, "other")
    present_round(harness, 1)
    harness.station.enroll("person-2", create_palm_rois(2))
    harness.advance_time(3)
    assert "person-1" in harness.controller.enrollment.progress.reason
    harness.station.gallery.delete("person-1")
    harness.advance_time(3)
    assert harness.controller.enrollment is None


def test_process_sample_inconsistent_samples_repeat_twice_then_refuse(harness):
    session, observed = begin_enrollment(harness, "person-2"), []
    for _ in range(3):
        for pose_seed, person in enumerate((2, 2, 3)):
            harness.present_hand(make_sample(person, pose_seed))
        observed.append((session.progress.state, session.progress.samples))
    assert observed == [("running", 0), ("running", 0), ("refused", 0)]
    assert list_names(harness) == ["person-1"]


def test_run_step_presentation_stays_bound_to_transaction_at_arrival(harness, capture_source):
    capture_source.hold_hand(make_sample(1), advice="Come closer.")
    harness.advance_time(1)
    session = begin_enrollment(harness, "person-2")
    harness.present_hand()
    assert (session.progress.samples, harness.outcomes) == (0, [("match", "person-1")])
    capture_source.hold_hand(advice="Come closer.")
    harness.advance_time(1)
    session.abort_enrollment("cancelled")
    harness.present_hand()
    assert harness.outcomes == [("match", "person-1")]


def test_begin_enrollment_while_another_runs_raises(harness):
    begin_enrollment(harness, "person-2")
    with pytest.raises(TransactionInProgressError, match="another enrollment"):
        begin_enrollment(harness, "person-3")


def test_enforce_deadline_after_first_instance_expires_and_stores_nothing(harness):
    session = begin_enrollment(harness, "person-2", RIGHT_PALM, LEFT_PALM)
    harness.advance_time(100)
    present_round(harness, 2)
    assert not harness.advance_time(100).is_deciding
    assert harness.advance_time(21).is_deciding
    assert (session.progress.state, list_names(harness)) == ("expired", ["person-1"])


def test_process_sample_person_deleted_during_last_scan_is_not_recreated(harness, capture_source):
    session = begin_enrollment(harness, "person-1", add=True)
    harness.present_hand(make_sample(2, 0))
    harness.present_hand(make_sample(2, 1))
    capture_source.on_scan = lambda: harness.station.gallery.delete("person-1")
    harness.present_hand(make_sample(2, 2))
    assert (session.progress.state, list_names(harness)) == ("cancelled", [])
