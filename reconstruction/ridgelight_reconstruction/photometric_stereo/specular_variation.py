"""Smooth variation of the specular strength over the subject.

The log of the factor on the specular term is a cosine series over the subject's bounding box. A
Gaussian prior that decays with frequency keeps it smooth where the frames do not determine it.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from ridgelight_core.array_types import BoolArray, Float32Array


@dataclass(frozen=True)
class VariationParameters:
    """Parameters of the cosine series. The values are empirical."""

    # In half periods across the bounding box.
    max_frequency: int = 16
    # Standard deviation of the prior on a coefficient of frequency 1; it decays as 1 / frequency.
    prior_std: float = 0.2


PARAMETERS = VariationParameters()

_FREQUENCIES = np.array(
    [
        pair
        for pair in np.ndindex(PARAMETERS.max_frequency + 1, PARAMETERS.max_frequency + 1)
        if 0 < np.hypot(*pair) <= PARAMETERS.max_frequency
    ]
).T
VARIATION_PRIOR_STD = PARAMETERS.prior_std / np.hypot(*_FREQUENCIES)
"""Standard deviation of the prior on each of the M coefficients."""


def compute_variation_basis(mask: BoolArray) -> Float32Array:
    """Return the (M, H, W) terms of the series, extended constantly beyond the box of `mask`."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    positions = (
        (np.arange(mask.shape[0]) + 0.5 - top) / height,
        (np.arange(mask.shape[1]) + 0.5 - left) / width,
    )
    rows, columns = (
        np.cos(np.pi * np.outer(frequencies, position.clip(0, 1)), dtype=np.float32)
        for frequencies, position in zip(_FREQUENCIES, positions, strict=True)
    )
    return rows[:, :, None] * columns[:, None]
