"""Valleys on outlines in which two fingers are joined at their base."""

import cv2
import numpy as np
import pytest

from ridgelight_recognition.landmarks.detection import detect_palm_landmarks
from tests.support.whole_hands import render_hand_photograph


@pytest.mark.parametrize("hand_side", ["right", "left"])
@pytest.mark.parametrize("valley_index", [0, 1, 2])
def test_detect_palm_landmarks_joined_finger_bases_keep_outer_valleys(hand_side, valley_index):
    gray = np.float32(render_hand_photograph(hand=hand_side, ring=False)[0][..., 0])
    expected = detect_palm_landmarks(gray, 64).hand
    span = np.linalg.norm(expected.valleys[2] - expected.valleys[0])
    start = expected.valleys[valley_index]
    end = start + 0.15 * span * expected.directions[valley_index]
    cv2.line(gray, np.int32(start), np.int32(end), float(np.quantile(gray, 0.92)), int(0.25 * span))
    hand = detect_palm_landmarks(gray, 64).hand
    assert hand.has_good_fit
    assert np.linalg.norm(hand.valleys - expected.valleys, axis=1)[::2].max() < 0.15 * span
