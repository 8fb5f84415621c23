"""The measures of the focus preview."""

import cv2
import numpy as np
import pytest
from rich.console import Console

from ridgelight.cli.terminal_preview import render_preview
from ridgelight.diagnostics.focus_preview import measure_preview_frame

PATTERN = np.kron(np.random.default_rng(0).uniform(500, 3000, (20, 20)), np.ones((6, 6)))


def test_focus_score_decreases_with_blur():
    images = (cv2.GaussianBlur(PATTERN, (0, 0), sigma) for sigma in (0.5, 1, 2, 4))
    assert (np.diff([measure_preview_frame(image, 4095).focus_score for image in images]) < 0).all()


def test_focus_score_is_independent_of_brightness():
    expected = measure_preview_frame(PATTERN, 4095).focus_score
    assert measure_preview_frame(PATTERN / 3, 4095).focus_score == pytest.approx(expected)


def test_render_preview_fits_terminal_height():
    console = Console(width=80, force_terminal=True)
    with console.capture() as capture:
        console.print(render_preview(measure_preview_frame(PATTERN, 4095), 20, 80, 24))
    assert len(capture.get().splitlines()) <= 24
