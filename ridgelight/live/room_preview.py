"""Previews in front of a bright background, where one frame cannot separate the hand from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ridgelight.pipeline.capture_feedback import CaptureFeedback
from ridgelight_acquisition.rig import Rig
from ridgelight_core.array_types import Float32Array
from ridgelight_recognition.geometry2d import downsample_image


@dataclass(frozen=True)
class RoomPreviewParameters:
    """Parameters of change detection. They are design choices, tested on simulated rooms."""

    thumbnail_size_px: int = 40
    min_room_brightness: float = 0.025  # median, as a fraction of the white level
    min_pixel_change: float = 0.25  # of the thumbnail's mean
    max_changed_fraction: float = 0.015  # of the thumbnail, in a still scene
    # Between two sequences of all lights, which bounds the duty cycle and the flashes.
    min_preview_count: int = 3
    max_preview_count: int = 12  # in a scene that keeps changing


class RoomPreview:
    """Uses all lights once whenever a bright scene has changed and is still again."""

    def __init__(self, rig: Rig, parameters: RoomPreviewParameters | None = None) -> None:
        self._parameters = parameters or RoomPreviewParameters()
        self._black_level = rig.camera.black_level if rig.camera else 0.0
        self._white_level = (rig.camera and rig.camera.white_level) or 0.0
        self.is_dim = True
        self._previous_thumbnail: Float32Array | None = None
        self._analyzed_thumbnail: Float32Array | None = None
        self._feedback = CaptureFeedback(present=False)
        self._preview_count = self._parameters.min_preview_count

    def revise_feedback(
        self,
        frame: NDArray[Any],
        feedback: CaptureFeedback,
        analyze_all_lights: Callable[[], CaptureFeedback],
    ) -> CaptureFeedback:
        """Return the `feedback` on `frame` if it is dependable, or else that from all lights."""
        parameters = self._parameters
        binned, _ = downsample_image(frame, parameters.thumbnail_size_px)
        thumbnail = binned.astype(np.float32) - np.float32(self._black_level)
        is_still = self._is_unchanged(thumbnail, self._previous_thumbnail)
        self._previous_thumbnail = thumbnail
        self._preview_count += 1
        self.is_dim = (
            float(np.median(thumbnail)) < parameters.min_room_brightness * self._white_level
        )
        if (feedback.present and not feedback.advice) or self.is_dim:
            self._analyzed_thumbnail, self._feedback = None, feedback
            return feedback
        if self._is_unchanged(thumbnail, self._analyzed_thumbnail):
            return self._feedback
        due_count = parameters.min_preview_count if is_still else parameters.max_preview_count
        if self._preview_count < due_count:
            return CaptureFeedback(self._feedback.present)
        self._feedback = analyze_all_lights()
        self._analyzed_thumbnail, self._preview_count = thumbnail, 0
        return self._feedback

    def _is_unchanged(self, thumbnail: Float32Array, reference: Float32Array | None) -> bool:
        if reference is None or reference.shape != thumbnail.shape:
            return False
        is_changed = (
            abs(thumbnail - reference) > self._parameters.min_pixel_change * reference.mean()
        )
        return bool(is_changed.mean() < self._parameters.max_changed_fraction)
