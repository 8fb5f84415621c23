import pytest

from ridgelight.pipeline.capture_feedback import guide
from ridgelight.settings import Settings
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.staging import stage
from tests.support.whole_hands import BINNED_RIGS, render_hand_scan


@pytest.mark.parametrize("trait", BINNED_RIGS)
def test_guide_under_each_light_distinguishes_empty_scene_from_hand(trait):
    rig, settings = BINNED_RIGS[trait], Settings(trait=trait)
    empty_scene, hand_scene = stage(rig, None), stage(rig, Presentation(5, trait=trait))
    for light_index in range(len(rig.lights)):
        assert not guide(empty_scene.render_frame(light_index, 0), rig, settings).present
        feedback = guide(hand_scene.render_frame(light_index, 0), rig, settings)
        assert (feedback.present, feedback.advice) == (True, None)
        column, row = map(round, feedback.center)
        assert hand_scene.truth().mask[row, column]


@pytest.mark.parametrize(
    ("expected_advice", "fields"),
    [
        ("spread", {"spread": 0}),
        ("middle", {"offset_mm": (190, 0), "rotation_deg": 0}),
        ("away", {"distance_mm": 165}),
        ("closer", {"distance_mm": 600}),
    ],
)
def test_guide_invalid_pose_gives_advice_on_most_frames(expected_advice, fields):
    scan = render_hand_scan(**fields)
    frames = scan.frames[scan.rig.primary_indices]  # Previews use the primary band.
    messages = [guide(frame, scan.rig).advice or "" for frame in frames]
    assert sum(expected_advice in message for message in messages) >= len(messages) / 2
