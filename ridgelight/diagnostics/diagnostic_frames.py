"""The diagnostic light sequence, and its frames in normalized form."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.scan import DARK
from ridgelight_core.array_types import BoolArray, Float32Array

"""Fraction of the white level at which a pixel counts as clipped."""

_AMBIENT_FRAME_COUNT = 8  # Enough to sample the flicker of the ambient light.
_TARGET_WIDTH_PX = 160
# The subject is the set of pixels above this fraction of the 99th percentile of the LED signal.
_SUBJECT_THRESHOLD = 0.4


def create_diagnostic_sequence(light_count: int) -> list[int]:
    """Return light indices: several dark steps, then each light followed by a dark step."""
    light_steps = [step for light_index in range(light_count) for step in (light_index, DARK)]
    return [DARK] * _AMBIENT_FRAME_COUNT + light_steps


@dataclass(frozen=True, eq=False)
class DiagnosticFrames:
    """The frames of the diagnostic sequence, subsampled, as fractions of the white level.

    Attributes
    ----------
    ambient : (8, height, width) ndarray
        The initial dark frames.
    illuminated : (light_count, height, width) ndarray
        One frame per light.
    interleaved : (light_count, height, width) ndarray
        The dark frame that follows each light.
    """

    ambient: Float32Array
    illuminated: Float32Array
    interleaved: Float32Array

    @classmethod
    def from_images(cls, images: Sequence[NDArray[Any]], white_level: float) -> Self:
        """Normalize and split `images`, which follow `create_diagnostic_sequence`."""
        stride = max(1, images[0].shape[1] // _TARGET_WIDTH_PX)
        stack = np.array([image[::stride, ::stride] for image in images], np.float32)
        stack /= np.float32(white_level)
        ambient, alternating = stack[:_AMBIENT_FRAME_COUNT], stack[_AMBIENT_FRAME_COUNT:]
        return cls(ambient, alternating[::2], alternating[1::2])

    @cached_property
    def led_signal(self) -> Float32Array:
        """The illuminated frames minus the mean ambient frame."""
        return self.illuminated - self.ambient.mean(0)

    @cached_property
    def subject_mask(self) -> BoolArray:
        """The pixels that the LEDs illuminate strongly, even if frames lag behind the lights."""
        signal = self.led_signal.mean(0) + (self.interleaved - self.ambient.mean(0)).mean(0)
        threshold = min(_SUBJECT_THRESHOLD * np.percentile(signal, 99), signal.max())
        return (signal >= threshold) | (self.illuminated >= 1).any(0)
