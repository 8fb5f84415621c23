from itertools import combinations

import cv2
import numpy as np
import pytest

from ridgelight_core.errors import InputError
from ridgelight_recognition.traits import FINGERS, TRAITS
from ridgelight_sim.synthetic_roi import cut_depth
from tests.support.image_filters import apply_highpass


@pytest.mark.parametrize("trait", TRAITS)
def test_cut_depth_mated_correlation_exceeds_non_mated(trait):
    def compute_correlation(first, second):
        return cv2.matchTemplate(
            apply_highpass(first), apply_highpass(second)[8:-8, 8:-8], cv2.TM_CCOEFF_NORMED
        ).max()

    hands = [{"person": 0}, {"person": 1}, {"person": 0, "hand": "left"}]
    if trait == "knuckle":
        hands += [{"person": 0, "finger": finger} for finger in FINGERS[1:]]
    rois = [cut_depth(trait, **hand) for hand in hands]
    assert rois[0].shape == TRAITS[trait].shape
    assert rois[0].dtype == np.float32
    mated_scores = [
        compute_correlation(roi, cut_depth(trait, visit=1, **arguments))
        for roi, arguments in zip(rois, hands, strict=True)
    ]
    assert min(mated_scores) > max(compute_correlation(*pair) for pair in combinations(rois, 2))


@pytest.mark.parametrize(
    ("trait", "hand", "message"),
    [("nose", "right", "choose palm"), ("palm", "both", "hand: .*'right'")],
)
def test_cut_depth_unknown_name_raises_input_error(trait, hand, message):
    with pytest.raises(InputError, match=message):
        cut_depth(trait, 0, hand=hand)
