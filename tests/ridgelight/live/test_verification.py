"""Claims and the audit events of the live loop, on a fake clock."""

import logging

import pytest

from ridgelight import DeviceError, InputError, Policy
from ridgelight.gallery.attribution import attribute_events_to
from ridgelight.pipeline.sample_processing import ProcessedSample
from ridgelight_core.limit_check import LimitCheck
from tests.support.live_station import BLURRED_SAMPLE, LoopHarness, make_sample
from tests.support.palms import create_palm_roi

MATCH, NO_MATCH = ("match", "person-1"), ("no_match", None)


@pytest.fixture
def verifying(harness, capture_source):
    """A started station in verify mode, with person 1 enrolled."""
    harness = LoopHarness(capture_source, harness.station, mode="verify", station_name="door-1")
    harness.advance_time(1)
    return harness


def claim_person(harness):
    with attribute_events_to("door-1", "reader"):
        return harness.controller.begin_claim(harness.station.gallery.get_person_id("person-1"))


def list_events(harness):
    events = reversed(harness.station.gallery.list_events())
    return [(event.kind, event.detail.get("reason")) for event in events if event.kind != "enroll"]


def test_begin_claim_other_enrolled_hand_is_no_match_and_consumes_claim(harness):
    harness.station.enroll("person-2", create_palm_roi(2))
    harness.advance_time(1)
    claim = claim_person(harness)
    harness.present_hand(make_sample(2))
    harness.present_hand(make_sample(2))
    assert harness.outcomes == [NO_MATCH, ("match", "person-2")]
    attributions = [(decision.claim, decision.actor) for decision in harness.decisions]
    assert attributions == [(claim.id, "reader"), (None, "rig")]


@pytest.mark.parametrize(("delay_s", "expected"), [(9, [MATCH]), (10.5, [])])
def test_begin_claim_applies_for_ten_seconds(verifying, delay_s, expected):
    claim_person(verifying)
    verifying.advance_time(delay_s)
    # The retake ends after the deadline.
    verifying.present_hand(BLURRED_SAMPLE, make_sample(1), duration_s=5)
    assert verifying.outcomes == expected
    if not expected:
        assert list_events(verifying) == [("claim_expired", None), ("turned_away", "no_claim")]


def test_begin_claim_hand_before_badge_is_verified_once(verifying, capture_source):
    capture_source.hold_hand(make_sample(1))
    assert verifying.advance_time(20).awaiting_claim
    assert capture_source.scan_count == 0
    for _ in range(2):
        claim_person(verifying)
        verifying.advance_time(2)
    assert verifying.outcomes == [MATCH]


def test_begin_claim_outage_does_not_extend_claim(verifying, capture_source):
    claim_person(verifying)
    capture_source.hold_hand(make_sample(1), advice="Come closer.")
    verifying.advance_time(1)
    capture_source.rig.inject("camera_unplugged", 10**6)
    verifying.advance_time(25)
    with pytest.raises(DeviceError):
        claim_person(verifying)
    capture_source.rig.repair()
    verifying.present_hand(make_sample(1), duration_s=5)
    assert verifying.outcomes == []


def test_begin_claim_person_deleted_meanwhile_is_no_match(verifying):
    claim_person(verifying)
    verifying.station.gallery.delete("person-1")
    assert verifying.present_hand(make_sample(1)).phase == "result"
    assert verifying.outcomes == [NO_MATCH]


def test_run_step_lockout_logs_pause_and_refusals(harness, capture_source):
    harness = LoopHarness(capture_source, harness.station, Policy(failures=1))
    harness.present_hand(ProcessedSample(failed_check=LimitCheck("flat", False, "Show a hand.")))
    harness.present_hand(make_sample(1))
    with pytest.raises(InputError, match="locked out"):
        claim_person(harness)
    assert [decision.suspected_fake for decision in harness.decisions] == [True]
    assert list_events(harness) == [
        ("suspected_fake", None),
        ("pause", None),
        ("turned_away", "paused"),
        ("claim_refused", "paused"),
    ]


def test_run_step_decision_logs_one_line_without_identity(verifying, caplog):
    caplog.set_level(logging.INFO, "ridgelight.live")
    claim_person(verifying)
    verifying.present_hand(make_sample(1))
    [line], [decision] = caplog.messages, verifying.decisions
    assert all(text in line for text in (decision.id, "door-1", "outcome=match"))
    assert not any(text in line for text in (decision.identity, decision.person))
