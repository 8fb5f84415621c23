import numpy as np
import pytest

from ridgelight.pipeline.sample_processing import capture_sample, process_sample, region_of
from ridgelight.settings import Settings
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import DARK
from ridgelight_recognition.roi import Roi
from ridgelight_sim.devices import SimulatedRig
from ridgelight_sim.presentation import Presentation
from tests.support.whole_hands import render_hand_scan

FLAT_ROI = Roi.from_depth(np.zeros((128, 128)))


def test_process_sample_valid_scan_returns_roi_and_extraction():
    sample = process_sample(render_hand_scan(), Settings())
    assert sample.failed_check is None
    assert sample.roi is sample.extraction.roi


def test_process_sample_tilted_scan_returns_failed_check_and_scan():
    scan = render_hand_scan(tilt_deg=42)
    sample = process_sample(scan, Settings())
    assert (sample.roi, sample.extraction, sample.scan) == (None, None, scan)
    assert sample.failed_check.gate == "tilted"
    assert sample.failed_check.value > sample.failed_check.limit


@pytest.mark.parametrize(
    ("fault", "dead_lights"), [(None, ()), ("ring_reset", ()), (None, (3,)), (None, (8,))]
)
def test_capture_sample_any_fault_equals_processing_of_recorded_scan(fault, dead_lights):
    simulator = SimulatedRig(Rig.reference().binned(2))
    simulator.present(Presentation(2, 1, tremor_px=1.5))
    simulator.wiring = [DARK if light in dead_lights else light for light in simulator.wiring]
    if fault:
        simulator.inject(fault)  # The first attempt fails after its last frame.
    live = capture_sample(simulator.scanner(seed=1), Settings())
    replayed = process_sample(live.scan, Settings())
    assert sorted(live.scan.order[-2:]) == [8, 9]
    assert live.light_faults.dead == dead_lights
    assert np.array_equal(live.roi.normals, replayed.roi.normals)
    assert (live.roi.translucency, live.roi.origin) == (replayed.roi.translucency, live.scan.digest)


def test_process_sample_flat_roi_fails_relief_gate():
    sample = process_sample(FLAT_ROI, Settings())
    assert (sample.roi, sample.failed_check.gate) == (None, "relief")


def test_region_of_flat_roi_is_returned_unchecked():
    assert region_of(FLAT_ROI) is FLAT_ROI
