"""Conversion of stored pixel values to gray levels that are linear in irradiance."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.camera_model import SATURATION_FRACTION, SensorLevels
from ridgelight_acquisition.response_curve import linearize_values
from ridgelight_core.array_types import Float64Array
from ridgelight_reconstruction.io.camera_response import (
    JPEG_SATURATION_FRACTION,
    Response,
)

REC_601_WEIGHTS = np.array([0.299, 0.587, 0.114])
"""Weights of red, green and blue in luma, from ITU-R BT.601."""

_UINT16_MAX = 65535
# Full scales of sensors and files whose counts are stored in a wider type.
_FULL_SCALES = frozenset({1.0, 255, 1023, 4095, 16383, 255 << 8, _UINT16_MAX})


class Levels(NamedTuple):
    """White and black level in the counts of the files, and whether the rig's were rescaled."""

    white: float
    black: float
    is_rescaled: bool = False


def compute_used_bits(image: NDArray[Any]) -> int:
    """Return the bitwise OR of all color samples of an integer image."""
    samples = image[..., :3] if image.ndim == 3 else image
    return int(np.bitwise_or.reduce(samples, axis=None))


def infer_white_level(dtype: np.dtype[Any], frame_maxima: Float64Array) -> float | None:
    """Return the full scale at which frames are clipped, if it is below the range of `dtype`."""
    maximum = float(frame_maxima.max())
    if dtype.kind == "f":  # One frame reaches 1 if the stack was merely normalized.
        is_clipped = (frame_maxima == maximum).sum() > 1
    else:
        is_clipped = 1 < maximum < np.iinfo(dtype).max
    return maximum if is_clipped and maximum in _FULL_SCALES else None


def has_ambiguous_levels(dtype: np.dtype[Any], camera: SensorLevels | None) -> bool:
    """Return whether files of `dtype` may hold either the camera's counts or rescaled ones."""
    white_level = camera.white_level if camera else None
    return dtype.kind == "u" and white_level not in (None, np.iinfo(dtype).max)


def infer_levels(dtype: np.dtype[Any], camera: SensorLevels | None, used_bits: int) -> Levels:
    """Return the levels of files of `dtype`, whose samples have the bitwise OR `used_bits`.

    Camera software saves 12-bit counts unchanged, reduced to 8 bits, or scaled to 16 bits. Counts
    are unchanged if none exceeds the camera's bit depth and some use the low bits.
    """
    type_max = np.inf if dtype.kind == "f" else float(np.iinfo(dtype).max)
    white = (camera.white_level if camera else None) or type_max
    black = camera.black_level if camera else 0.0
    if not has_ambiguous_levels(dtype, camera):
        return Levels(white, black)
    gain = (type_max + 1) / 2 ** np.ceil(np.log2(white + 0.5))
    if white <= type_max and used_bits * gain <= type_max and (gain == 1 or used_bits % gain):
        return Levels(white, black)
    return Levels(min(white * gain, type_max), black * gain, is_rescaled=True)


@dataclass(frozen=True)
class Linearizer:
    """A converter from images of one pixel format to linear gray frames.

    Linear gray integers pass through. Other integers become uint16, and floats become float32.
    With `mark_clipped`, a pixel that is saturated in any channel is set to the white level.
    """

    response: Response
    dtype: np.dtype[Any]
    is_color: bool
    levels: Levels
    is_lossy: bool = False
    mark_clipped: bool = True

    @property
    def _is_identity(self) -> bool:
        return self.response == "linear" and not self.is_color and not self.is_lossy

    @property
    def _output_white_level(self) -> float:
        white = self.levels.white
        keeps_scale = self._is_identity or self.dtype.kind == "f"
        return white if keeps_scale else white * (_UINT16_MAX / white)

    @cached_property
    def _lookup_table(self) -> NDArray[np.uint16]:
        values = np.minimum(np.arange(np.iinfo(self.dtype).max + 1) / self.levels.white, 1)
        return np.rint(linearize_values(values, self.response) * _UINT16_MAX).astype(np.uint16)

    def convert_levels(self, camera: SensorLevels) -> SensorLevels:
        """Return `camera` with the levels and the response of the converted frames."""
        if not np.isfinite(self.levels.white):
            return camera.model_copy(update={"response": "linear"})
        white = self._output_white_level
        black_fraction = np.array(self.levels.black / self.levels.white)
        black = float(linearize_values(black_fraction, self.response)) * white
        levels = {"white_level": white, "black_level": black, "response": "linear"}
        return camera.model_copy(update=levels)

    def convert_image(self, image: NDArray[Any], channel_weights: Float64Array) -> NDArray[Any]:
        """Return the (H, W) linear gray frame of `image`, for RGB weights that sum to 1."""
        white = self.levels.white
        if self.dtype.kind == "f":
            scale = white if np.isfinite(white) else 1.0
            linear = (linearize_values(image / scale, self.response) * scale).astype(np.float32)
        elif self._is_identity:
            return image
        elif self.dtype == np.uint8:
            linear = cv2.LUT(image, self._lookup_table)
        elif self.response == "linear" and white == _UINT16_MAX:
            linear = image
        else:
            linear = self._lookup_table[image]
        channel_count = image.shape[2] if image.ndim == 3 else 1
        weights = [*channel_weights, 0][:channel_count] if channel_count > 2 else [1, 0]
        gray = cv2.transform(linear, np.array([weights], float)) if channel_count > 1 else linear
        threshold = white * (JPEG_SATURATION_FRACTION if self.is_lossy else SATURATION_FRACTION)
        if self.mark_clipped and image.max() >= threshold:
            # The offset keeps a rounding error from truncating the level to the count below.
            marker = self._output_white_level + 0.01
            for channel in np.moveaxis(np.atleast_3d(image), 2, 0)[: 3 if channel_count > 2 else 1]:
                np.copyto(gray, marker, "unsafe", channel >= threshold)
        return gray
