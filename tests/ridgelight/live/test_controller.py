"""The live loop's state machine, stepped on a fake clock."""

import gc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ridgelight import Gallery, Policy, Presentation, Rig, SimulatedRig, Station, render_scan
from ridgelight.live.controller import LiveController
from ridgelight.pipeline.sample_processing import ProcessedSample
from ridgelight_acquisition.device_settings import Devices
from ridgelight_core.limit_check import LimitCheck
from tests.support.live_station import (
    BLURRED_SAMPLE,
    LoopHarness,
    ScriptedCaptureSource,
    make_sample,
)

MATCH, NO_MATCH, RETAKE = ("match", "person-1"), ("no_match", None), ("retake", None)


def test_run_step_hand_stays_in_view_publishes_one_decision(harness, capture_source):
    capture_source.hold_hand(make_sample(1))
    assert harness.advance_time(1).identity == "person-1"
    status = harness.advance_time(60)
    assert (status.phase, status.identity, capture_source.scan_count) == ("withdraw", None, 1)
    capture_source.withdraw_hand()
    assert harness.advance_time(2).phase == "ready"
    harness.present_hand(make_sample(2))
    assert harness.outcomes == [MATCH, NO_MATCH]


def test_run_step_new_presentation_clears_previous_result(harness, capture_source):
    assert harness.present_hand(make_sample(1)).outcome == "match"
    capture_source.hold_hand(make_sample(2), advice="Come closer.")
    status = harness.advance_time(0.1)
    assert (status.outcome, status.identity, status.message) == (None, None, "Come closer.")


def test_run_step_moving_hand_is_scanned_once_steady(harness, capture_source):
    for column in range(0, 60, 3):
        capture_source.hold_hand(make_sample(1), center=(column, 30))
        harness.advance_time(0.01)
    assert capture_source.scan_count == 0
    harness.advance_time(0.3)
    assert harness.outcomes == [MATCH]


def test_run_step_persistent_advice_scans_after_positioning_timeout(harness, capture_source):
    capture_source.hold_hand(make_sample(1), advice="Spread your fingers.")
    harness.advance_time(3)
    assert capture_source.scan_count == 0
    harness.advance_time(2)
    assert harness.outcomes == [MATCH]


def test_run_step_repeated_retakes_are_bounded_and_publish_one_decision(harness, capture_source):
    harness.present_hand(BLURRED_SAMPLE, duration_s=30)
    assert (capture_source.scan_count, harness.outcomes) == (3, [RETAKE])
    harness.present_hand(BLURRED_SAMPLE, make_sample(1), duration_s=30)
    harness.present_hand(BLURRED_SAMPLE, duration_s=0.5)
    assert (capture_source.scan_count, harness.outcomes) == (6, [RETAKE, MATCH, RETAKE])


def test_run_step_rendered_print_attack_is_scanned_once(harness, capture_source):
    scan = render_scan(Rig.reference().binned(2), Presentation(kind="print"))
    harness.present_hand(harness.station.process_sample(scan), make_sample(1), duration_s=30)
    assert (capture_source.scan_count, harness.outcomes) == (1, [RETAKE])


@pytest.mark.parametrize("gate", ["flat", "lights"])
def test_run_step_failed_pad_check_is_scanned_once(harness, gate):
    attack = ProcessedSample(failed_check=LimitCheck(gate, False, "Present a bare hand."))
    harness.present_hand(attack, make_sample(1), duration_s=30)
    assert harness.outcomes == [RETAKE]


PREVIEW_EVENTS = st.sampled_from(["detected"] * 3 + ["missed", "device_fault"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(PREVIEW_EVENTS, max_size=25), max_size=3))
def test_run_step_missed_previews_and_faults_publish_one_decision_per_presentation(
    harness, capture_source, presentations
):
    harness = LoopHarness(capture_source, harness.station, Policy(failures=100))
    for events in presentations:
        capture_source.hold_hand(make_sample(1))
        for event in events:
            if event == "missed":
                capture_source.withdraw_hand()
                harness.advance_time(0.01)
            elif event == "device_fault":
                capture_source.rig.inject("camera_unplugged", 4)
            capture_source.hold_hand()
            harness.advance_time(0.01)
            capture_source.rig.repair()
            harness.advance_time(0.01)
        harness.present_hand()
    assert harness.outcomes == [MATCH] * len(presentations)


def test_run_step_failures_within_window_lock_out_enrolled_hand(harness, capture_source):
    for impostor in range(10, 14):
        harness.present_hand(make_sample(impostor))
    harness.present_hand(BLURRED_SAMPLE, duration_s=5)
    scan_count = capture_source.scan_count
    assert harness.present_hand(make_sample(1)).phase == "paused"
    assert capture_source.scan_count == scan_count
    assert not harness.controller.status.is_deciding
    harness.advance_time(30)
    harness.present_hand(make_sample(1))
    assert harness.outcomes == [*[NO_MATCH] * 4, RETAKE, MATCH]


def test_run_step_failures_outside_window_start_no_lockout(harness):
    for impostor in range(10, 17):
        harness.present_hand(make_sample(impostor))
        assert harness.advance_time(16).phase == "ready"


@pytest.mark.parametrize("device", ["camera", "ring"])
def test_run_step_unplugged_device_is_reported_and_recovers(harness, capture_source, device):
    controller = harness.controller
    harness.advance_time(1)
    capture_source.rig.inject(f"{device}_unplugged", 10**6)
    assert harness.present_hand(make_sample(1), duration_s=5).phase == "fault"
    assert controller.fault.part == "rig"
    assert device in controller.fault.cause
    assert controller.preview_frame is None
    capture_source.rig.repair()
    assert harness.advance_time(2).phase == "ready"
    harness.present_hand(make_sample(1))
    assert (harness.outcomes, controller.counters["faults"]) == ([MATCH], 1)


def test_run_step_outage_keeps_its_start_time_and_is_not_counted_as_spoiled(
    harness, capture_source
):
    controller = harness.controller
    capture_source.rig.inject("camera_unplugged", 10**6)
    harness.advance_time(0.01)
    start_time = controller.fault.time
    harness.advance_time(5)
    capture_source.rig.repair()
    harness.advance_time(2)
    assert (controller.last_fault.time, controller.counters["spoiled"]) == (start_time, 0)
    capture_source.rig.inject("camera_unplugged")
    harness.advance_time(2)
    assert (controller.counters["faults"], controller.counters["spoiled"]) == (1, 1)


@pytest.mark.parametrize("during_scan", [False, True])
def test_run_step_missing_gallery_suspends_decisions(
    harness, capture_source, tmp_path, during_scan
):
    def move_gallery():
        capture_source.on_scan = lambda: None
        (tmp_path / "gallery.db").rename(tmp_path / "moved.db")

    harness.advance_time(1)
    if during_scan:
        capture_source.on_scan = move_gallery
    else:
        move_gallery()
    status = harness.present_hand(make_sample(1), duration_s=5)
    assert (status.phase, harness.controller.fault.part) == ("fault", "gallery")
    assert harness.outcomes == []
    assert "gallery.db" not in status.message
    (tmp_path / "moved.db").rename(tmp_path / "gallery.db")
    assert harness.advance_time(2).phase == "ready"
    harness.present_hand(make_sample(1))
    assert harness.outcomes == [MATCH]


def test_stalled_component_blocked_refresh_returns_gallery(harness, monkeypatch):
    observed_components = []

    def block_refresh():
        observed_components.append(harness.controller.stalled_component)
        harness.now_s += 21
        observed_components.append(harness.controller.stalled_component)

    harness.advance_time(2.1)
    monkeypatch.setattr(harness.station, "refresh", block_refresh)
    harness.advance_time(3)
    assert observed_components == [None, "gallery"]
    assert harness.controller.stalled_component is None


def test_run_step_unexpected_exception_is_logged_once_and_loop_continues(
    harness, capture_source, caplog
):
    capture_source.on_scan = lambda: 1 / 0
    capture_source.hold_hand(make_sample(1))
    assert (harness.advance_time(3).phase, harness.controller.fault.part) == ("fault", "station")
    assert caplog.text.count("Traceback") == 1
    capture_source.on_scan = lambda: None
    harness.advance_time(2)
    assert harness.outcomes == [MATCH]


def test_run_step_match_after_decision_timeout_is_withheld(harness, capture_source):
    def delay_scan():
        harness.now_s += 11

    capture_source.on_scan = delay_scan
    harness.present_hand(make_sample(1))
    assert harness.outcomes == [RETAKE]
    late_event, earlier_event = harness.station.gallery.list_events()
    assert (late_event.kind, late_event.detail["decision"]) == ("late", "retake")
    assert earlier_event.kind == "enroll"


def test_run_step_external_deletion_clears_scan_history_and_identity(
    harness, capture_source, tmp_path
):
    scan_history = harness.controller.scan_history
    capture_source.hold_hand(make_sample(1))
    assert harness.advance_time(0.5).identity == "person-1"
    assert len(scan_history.list_entries()) == 1
    with Gallery.open(tmp_path / "gallery.db") as second_connection:
        second_connection.delete("person-1")
    assert harness.advance_time(2.1).identity is None
    assert scan_history.list_entries() == []
    capture_source.withdraw_hand()
    harness.advance_time(2)
    harness.present_hand(make_sample(1))
    assert harness.outcomes == [MATCH, NO_MATCH]
    assert len(scan_history.list_entries()) == 1


@pytest.mark.parametrize("exposure_us", [2000, 10_000, 40_000])
def test_run_step_long_exposure_respects_preview_duty_cycle(harness, exposure_us):
    devices = Devices.model_validate({"camera": {"exposure_us": exposure_us}})
    rig = SimulatedRig(Rig.reference().binned(16).model_copy(update={"devices": devices}))
    capture_source = ScriptedCaptureSource(rig)
    harness = LoopHarness(capture_source, Station(harness.station.gallery, rig.scanner()))
    capture_source.hold_hand(make_sample(1), advice="Come closer.")
    lit_time_s = harness.advance_time(3).frame * exposure_us / 1e6
    assert 0 < lit_time_s / harness.now_s <= 0.1 + 1e-9


def test_run_step_warm_up_calls_hook_once_and_leaves_garbage_collector_unchanged(
    harness, capture_source, monkeypatch
):
    calls = []
    monkeypatch.setattr(gc, "freeze", lambda: calls.append("freeze"))
    controller = LiveController(
        harness.station, capture_source, after_warm_up=lambda: calls.append("hook")
    )
    for _ in range(3):
        controller.run_step()
    assert calls == ["hook"]
