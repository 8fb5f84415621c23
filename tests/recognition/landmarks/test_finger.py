import cv2
import numpy as np
import pytest

from ridgelight_recognition.landmarks.finger import detect_isolated_finger


def draw_polygon(vertices):
    return cv2.fillConvexPoly(np.zeros((320, 320), np.float32), np.int32(vertices), 1)


def test_detect_isolated_finger_bar_returns_its_width():
    bar = draw_polygon([[30, 135], [290, 135], [290, 184], [30, 184]])
    assert detect_isolated_finger(bar).width == pytest.approx(50, abs=3)


def test_detect_isolated_finger_cone_returns_none():
    cone = draw_polygon([[30, 115], [290, 150], [290, 170], [30, 205]])
    assert detect_isolated_finger(cone) is None
