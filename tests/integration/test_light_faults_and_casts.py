"""A station with failed LEDs, casts and replays, from rendered frames to the decision."""

from dataclasses import replace

import pytest

from ridgelight import (
    DeviceError,
    Gallery,
    Index,
    Retake,
    Rig,
    Settings,
    Station,
    decide,
    extract,
    make_template,
)
from ridgelight.diagnostics.wiring_check import format_light_faults
from ridgelight.live.capture_source import StationCaptureSource
from ridgelight.live.controller import LiveController
from ridgelight.web.routes.health import assess_health
from ridgelight_acquisition.scan import DARK
from ridgelight_recognition.comparison.block_snd.template import Template
from ridgelight_recognition.quality.light_faults import (
    LightFaults,
    check_working_lights,
    find_light_faults,
)
from ridgelight_sim.devices import SimulatedRig
from ridgelight_sim.environment import Background
from ridgelight_sim.presentation import OPAQUE_MATERIALS, Presentation
from ridgelight_sim.rendering.renderer import HeightFieldScene
from ridgelight_sim.staging import render_scan
from tests.support.failed_lights import render_with_gains
from tests.support.poses import sample_presentation

RIG = Rig.reference().binned(2)
ENROLLED, PROBE = Presentation(2, 0), Presentation(2, 1)


@pytest.fixture(scope="module")
def gallery():
    with Gallery.temporary() as gallery, Station(gallery) as station:
        station.enroll("Ann", render_scan(RIG, ENROLLED))
        yield gallery


@pytest.fixture
def simulated_rig():
    return SimulatedRig(RIG)


@pytest.fixture
def station(gallery, simulated_rig):
    with Station(gallery, simulated_rig.scanner(seed=0)) as station:
        yield station


@pytest.mark.parametrize(("index", "gain"), [(0, 0), (3, 0), (9, 0), (6, 0.5), (8, 0.5)])
def test_verify_one_failed_light_matches_and_names_it(station, index, gain):
    attempt = station.make_attempt(render_with_gains(RIG, PROBE, {index: gain}), "Ann")
    faults = attempt.sample.light_faults
    assert attempt.decision.decision == "match"
    assert dict.fromkeys(faults.dead, 0) | faults.weak == {index: pytest.approx(gain, abs=0.1)}


@pytest.mark.parametrize(
    ("kind", "source_by_light", "expected_gate"),
    [
        ("print", {}, "flat"),
        ("cast", {}, "translucency"),
        ("live", {5: 6, 6: 5}, "lights"),
        ("live", {2: 3, 3: 2}, "lights"),
    ],
)
def test_verify_attack_with_dead_light_is_rejected(station, kind, source_by_light, expected_gate):
    scan = render_with_gains(RIG, replace(PROBE, kind=kind, cut_out=True), {2: 0}, source_by_light)
    assert station.verify("Ann", scan).gate == expected_gate


@pytest.mark.parametrize("material", [*OPAQUE_MATERIALS, "silicone"])
def test_identify_cast_is_rejected_unless_rig_has_one_band(station, material):
    # In binned frames, the simulator's bilinear tremor warp changes the ratio by up to 0.08.
    scan = render_scan(Rig.reference(), replace(PROBE, kind="cast", material=material))
    decision = station.identify(scan)
    assert (decision.gate, decision.identity) == ("translucency", None)
    assert station.identify(scan.with_lights(range(8))).decision == "match"


def test_extract_palm_with_large_sleeve_passes_attack_checks():
    rig = Rig.reference().binned(4)
    assert extract(render_with_gains(rig, sample_presentation(rig, 8, 7), {})).roi.translucency


def test_decide_cast_fails_limit_of_serialized_template():
    reference = extract(render_scan(RIG, ENROLLED)).roi
    index = Index("palm")
    index.add([(0, "Ann", Template.from_bytes("palm", make_template(reference).to_bytes()))])
    assert index.get_template(0).translucency == reference.translucency
    assert decide(index, reference).identity == "Ann"
    cast = extract(render_scan(RIG, replace(PROBE, kind="cast"))).roi
    with pytest.raises(Retake) as raised:
        decide(index, cast)
    assert raised.value.gate == "translucency"
    assert decide(index, cast, gate_limits={"translucency": 2}).identity == "Ann"


def test_enroll_existing_hand_with_higher_ratio_adds_sample():
    with Gallery.temporary() as gallery, Station(gallery) as station:
        station.enroll("Ann", render_scan(RIG, ENROLLED))
        roi = extract(render_scan(RIG, PROBE)).roi
        station.enroll("Ann", replace(roi, translucency=roi.translucency._replace(ratio=0.96)))
        assert len(gallery.list_samples(gallery.find_person_id("Ann"))) == 2


def test_verify_reference_without_ratio_uses_population_limit():
    with Gallery.temporary() as gallery, Station(gallery) as station:
        station.enroll("Ann", render_scan(RIG.with_lights(range(8)), ENROLLED))
        assert station.verify("Ann", render_scan(RIG, PROBE)).decision == "match"
        cast = render_scan(RIG, replace(PROBE, kind="cast"))
        assert station.verify("Ann", cast).gate == "translucency"


def test_verify_hand_enrolled_above_population_limit_matches():
    with Gallery.temporary() as gallery, Station(gallery) as station:
        roi = station.process_sample(render_scan(RIG, ENROLLED)).roi
        opaque = roi.translucency._replace(ratio=0.96)
        station.enroll("Ann", replace(roi, translucency=opaque))
        probe = station.process_sample(render_scan(RIG, PROBE)).roi
        assert station.verify("Ann", replace(probe, translucency=opaque)).decision == "match"


@pytest.mark.parametrize("dead_indices", [(1, 5), (8, 9), range(8)])
def test_identify_too_few_lights_raises_device_error(station, simulated_rig, dead_indices):
    simulated_rig.wiring = [DARK if index in dead_indices else index for index in range(10)]
    simulated_rig.present(PROBE)
    with pytest.raises(DeviceError, match=", ".join(f"light {index}" for index in dead_indices)):
        station.identify()


@pytest.mark.parametrize("person", range(6))
def test_find_light_faults_glossy_screen_is_not_a_light_failure(person):
    rig = Rig.reference("knuckle").binned(16)
    scan = render_scan(rig, sample_presentation(rig, person, person, "knuckle", kind="screen"))
    assert check_working_lights(rig, find_light_faults(scan) or LightFaults()).passed


def run_steps(controller, step_count):
    for _ in range(step_count):
        controller.run_step()
    return assess_health(controller)


def create_controller(station):
    capture_source = StationCaptureSource(station)
    capture_source.warm_up = lambda: None
    return LiveController(station, capture_source, clock=lambda: 0.0)


@pytest.mark.parametrize("dead_count", [8, 10])
@pytest.mark.parametrize("subject", [None, replace(PROBE, ambient=0.05, flicker=0.2)])
def test_run_step_dark_ring_is_fault_until_repaired(station, simulated_rig, subject, dead_count):
    controller = create_controller(station)
    assert run_steps(controller, 1).healthy
    simulated_rig.wiring[:dead_count] = [DARK] * dead_count
    simulated_rig.present(subject)
    assert run_steps(controller, 11).failed == "rig"
    assert "light" in controller.fault.cause
    simulated_rig.repair()
    assert run_steps(controller, 1).healthy


def test_run_step_no_backdrop_is_healthy_after_first_hand(station, simulated_rig):
    controller, background = create_controller(station), Background(albedo=0)
    open_space = HeightFieldScene(RIG, None, background=background)
    simulated_rig.present(open_space)
    assert not run_steps(controller, 1).healthy
    simulated_rig.present(replace(PROBE, background=background))
    assert run_steps(controller, 1).healthy
    simulated_rig.present(open_space)
    assert run_steps(controller, 12).healthy


def test_identify_dark_ring_and_visible_hand_raises_device_error(station, simulated_rig):
    simulated_rig.wiring = [DARK] * 10
    simulated_rig.present(replace(PROBE, ambient=0.05, flicker=0.2))
    with pytest.raises(DeviceError, match="LED ring"):
        station.identify()


def test_run_step_failing_lights_warn_then_fault_until_repaired(station, simulated_rig):
    controller = create_controller(station)
    simulated_rig.wiring[0] = DARK  # The first preview's light.
    simulated_rig.present(replace(PROBE, ambient=0))
    health = run_steps(controller, 6)
    assert (controller.counters["match"], health.healthy) == (1, True)
    assert health.warnings == ["light_failed"]
    assert format_light_faults(station.light_faults, RIG) == ["light 0 (channel 0, pin D3) is dead"]

    simulated_rig.present(None)
    run_steps(controller, 3)
    simulated_rig.wiring[8:] = DARK, DARK
    simulated_rig.present(PROBE)
    assert run_steps(controller, 4).failed == "rig"
    simulated_rig.present(None)
    assert not run_steps(controller, 2).healthy
    simulated_rig.repair()
    assert run_steps(controller, 1).healthy


def test_extract_dark_glossy_painted_knuckle_measures_as_opaque():
    rig = Rig.reference("knuckle").binned(2)
    cast = sample_presentation(rig, 3005, 1, "knuckle", kind="cast", material="painted")
    roi = extract(render_with_gains(rig, cast, {}), Settings(trait="knuckle")).roi
    assert roi.translucency.ratio > 0.92
