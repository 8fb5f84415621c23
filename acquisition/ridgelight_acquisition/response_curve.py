"""Conversion of a camera's counts to counts that are linear in irradiance."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.camera_model import SATURATION_FRACTION, SensorLevels

_LINEAR_WHITE_LEVEL = 65535


def linearize_values(values: NDArray[Any], response: str | float) -> NDArray[Any]:
    """Invert `response` on fractions of the white level. sRGB follows IEC 61966-2-1."""
    if response == "linear":
        return values
    values = np.maximum(values, 0)
    if response == "srgb":
        return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    return values ** float(response)


class ResponseCurve:
    """The inverse of a camera's nonlinear response. Its output is uint16 with full range.

    Parameters
    ----------
    levels : SensorLevels
        Gives the response and the black level.
    white_level : float
        Input value at which the sensor saturates.

    Attributes
    ----------
    linear_levels : SensorLevels
        The levels of the converted frames.
    """

    def __init__(self, levels: SensorLevels, white_level: float) -> None:
        self._response, self._white_level = levels.response or "linear", white_level
        black_fraction = linearize_values(
            np.array(levels.black_level / white_level), self._response
        )
        self.linear_levels = levels.model_copy(
            update={
                "response": "linear",
                "white_level": float(_LINEAR_WHITE_LEVEL),
                "black_level": float(black_fraction) * _LINEAR_WHITE_LEVEL,
            }
        )

    def linearize_frame(self, pixels: NDArray[Any]) -> NDArray[np.uint16]:
        """Return the linear counts of `pixels`. A saturated pixel stays saturated."""
        if pixels.dtype in (np.uint8, np.uint16):
            return _get_lookup_table(self._response, self._white_level).take(pixels)
        return _convert_counts(pixels, self._response, self._white_level)


@lru_cache(maxsize=4)
def _get_lookup_table(response: str | float, white_level: float) -> NDArray[np.uint16]:
    return _convert_counts(np.arange(1 << 16), response, white_level)


def _convert_counts(
    counts: NDArray[Any], response: str | float, white_level: float
) -> NDArray[np.uint16]:
    fractions = counts / white_level
    fractions[fractions >= SATURATION_FRACTION] = 1
    return np.rint(linearize_values(fractions, response) * _LINEAR_WHITE_LEVEL).astype(np.uint16)
