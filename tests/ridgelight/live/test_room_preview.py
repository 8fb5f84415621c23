"""Previews of a simulated rig in front of a bright background."""

from threading import Lock
from types import SimpleNamespace

import pytest

from ridgelight import Background, Presentation, Settings, SimulatedRig
from ridgelight.live.capture_source import StationCaptureSource
from ridgelight_recognition.quality.light_faults import LightFaults
from ridgelight_sim.rendering.renderer import HeightFieldScene
from tests.support.whole_hands import BINNED_RIGS


@pytest.mark.parametrize("kind", ["wall", "clutter"])
def test_capture_preview_bright_room_detects_arrival_and_withdrawal(kind):
    rig, background = BINNED_RIGS["palm"], Background(kind=kind, albedo=0.85, distance_mm=440)
    simulated_rig = SimulatedRig(rig)
    empty_room = HeightFieldScene(rig, None, ambient=0.03, background=background)
    with simulated_rig.scanner() as scanner:
        station = SimpleNamespace(scanner=scanner, scanner_lock=Lock(), light_faults=LightFaults())
        source = StationCaptureSource(station)
        for subject in (empty_room, Presentation(4, background=background), empty_room):
            simulated_rig.present(subject)
            feedback = [source.capture_preview(Settings())[1] for _ in range(4)][-1]
            assert (feedback.present, feedback.advice) == (subject is not empty_room, None)
        # A still scene needs one frame per preview.
        previous_number = scanner.capture_frames([0])[0].number
        for _ in range(5):
            source.capture_preview(Settings())
        assert scanner.capture_frames([0])[0].number == previous_number + 6
