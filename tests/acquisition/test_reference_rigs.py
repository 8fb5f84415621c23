"""The geometry of the reference rigs."""

import numpy as np
import pytest

from ridgelight_acquisition.rig import Rig
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.staging import stage


@pytest.mark.parametrize("distance_ratio", [0.85, 1.15])
@pytest.mark.parametrize("rotation_deg", [0, 45, 90])
def test_palm_rig_within_working_range_contains_large_hand(distance_ratio, rotation_deg):
    rig = Rig.reference().binned(4)
    pose = {"rotation_deg": rotation_deg, "tilt_deg": 0, "offset_mm": (0, 0), "spread": 1.0}
    hand = Presentation(size=1.17, distance_mm=distance_ratio * rig.working_distance_mm, **pose)
    landmarks = np.array(list(stage(rig, hand).truth().landmarks.values()))
    extent_px, pixel_mm = np.ptp(landmarks, axis=0), hand.distance_mm / rig.camera.fx
    margin_mm = ([rig.camera.width, rig.camera.height] - extent_px) * pixel_mm
    assert extent_px.max() * pixel_mm > 180
    assert margin_mm.min() > 10
