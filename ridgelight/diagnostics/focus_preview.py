"""A rate-limited live preview with focus and exposure measures."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.camera_model import SATURATION_FRACTION
from ridgelight_acquisition.drivers.factory import get_white_level
from ridgelight_acquisition.drivers.genicam.camera import GenICamCamera
from ridgelight_acquisition.scanner import Scanner
from ridgelight_core.array_types import UInt8Array

# The operator looks into the rig while focusing, and faster flashes can provoke seizures.
_MIN_FLASH_INTERVAL_S = 1 / 3
_MAX_DUTY_CYCLE = 0.1
_DISPLAY_GAMMA = 2.2
_PEAK_PERCENTILE = 99.5
_MIN_MEAN_LEVEL = 0.01  # Keeps the noise of a dark frame from scoring as sharp.


@dataclass(frozen=True, eq=False)
class PreviewFrame:
    """One frame of the preview.

    Attributes
    ----------
    image : (height, width) ndarray of uint8
        The frame, gamma-encoded for display.
    focus_score : float
        RMS Sobel gradient of the central region, in percent of its mean level per pixel. It is
        independent of brightness.
    peak_level : float
        The 99.5th percentile, as a fraction of the white level.
    clipped_fraction : float
        Fraction of the pixels that are saturated.
    """

    image: UInt8Array
    focus_score: float
    peak_level: float
    clipped_fraction: float


def measure_preview_frame(pixels: NDArray[Any], white_level: float) -> PreviewFrame:
    """Return the display image and the focus and exposure measures of a frame."""
    levels = pixels.astype(np.float32) / np.float32(white_level)
    height, width = levels.shape
    center = levels[height // 4 : 3 * height // 4, width // 4 : 3 * width // 4]
    gradient_x = cv2.Sobel(center, cv2.CV_32F, 1, 0, scale=1 / 8)
    gradient_y = cv2.Sobel(center, cv2.CV_32F, 0, 1, scale=1 / 8)
    rms_gradient = np.sqrt(np.mean(gradient_x**2 + gradient_y**2))
    return PreviewFrame(
        image=(255 * np.minimum(levels, 1) ** (1 / _DISPLAY_GAMMA)).astype(np.uint8),
        focus_score=float(100 * rms_gradient / max(center.mean(), _MIN_MEAN_LEVEL)),
        peak_level=float(np.percentile(levels[::4, ::4], _PEAK_PERCENTILE)),
        clipped_fraction=float(np.mean(levels >= SATURATION_FRACTION)),
    )


def stream_preview(scanner: Scanner, light_indices: Iterable[int]) -> Iterator[PreviewFrame]:
    """Yield one frame for each of `light_indices`, limited to 3 Hz and a duty cycle of 10%."""
    white_level = get_white_level(scanner.rig)
    scanner.open()
    interval_s = _MIN_FLASH_INTERVAL_S
    if isinstance(scanner.camera, GenICamCamera):
        frame_period_s = scanner.camera.configuration.timing.period_us / 1e6
        interval_s = max(interval_s, frame_period_s / _MAX_DUTY_CYCLE)
    next_capture_time = time.monotonic()
    for light_index in light_indices:
        time.sleep(max(0.0, next_capture_time - time.monotonic()))
        next_capture_time = time.monotonic() + interval_s
        (frame,) = scanner.capture_frames([light_index])
        yield measure_preview_frame(frame.pixels, white_level)
