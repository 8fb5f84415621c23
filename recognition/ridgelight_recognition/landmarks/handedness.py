"""The side of a photographed hand, from its outline and the slant of its palm creases.

A close-up often crops the thumb. The three principal creases remain visible, and all of them rise
towards the thumb's side when the fingers point up.
"""

from dataclasses import dataclass, replace

import numpy as np

from ridgelight_core.array_types import Float32Array
from ridgelight_recognition.landmarks.detection import Landmarks
from ridgelight_recognition.landmarks.hand import Hand
from ridgelight_recognition.landmarks.hand_texture import extract_hand_texture


@dataclass(frozen=True)
class HandednessParameters:
    """Parameters of the side's estimate. All values are empirical, from real photographs."""

    # In `HandTexture` coordinates.
    crease_half_width: float = 0.5
    crease_position_range: tuple[float, float] = (0.3, 1.2)
    energy_saturation: float = 3.0  # times the median, so that no single edge dominates

    # On the scale of `Hand.thumb_score`.
    crease_weight: float = 2.5
    min_score: float = 0.6
    max_cluttered_outline_score: float = 0.3
    max_opposing_score: float = 0.4  # of either cue


HANDEDNESS_PARAMETERS = HandednessParameters()


def resolve_handedness(
    image: Float32Array,
    landmarks: Landmarks,
    has_dark_backdrop: bool,
    parameters: HandednessParameters = HANDEDNESS_PARAMETERS,
) -> Landmarks:
    """Return `landmarks` with the evidence of an (H, W, 3) RGB image on the thumb's side.

    The side is evident only if the valleys are reliable, and the cues are strong and consistent.
    Unless `has_dark_backdrop`, clutter can resemble a thumb, so the outline alone cannot decide.
    """
    if (hand := landmarks.hand) is None:
        return landmarks
    crease_score, limit = 0.0, np.inf
    if landmarks.is_palmar:
        crease_score = parameters.crease_weight * _measure_crease_slant(image, hand, parameters)
        limit = np.inf if has_dark_backdrop else parameters.max_cluttered_outline_score
    total_score = crease_score + float(np.clip(hand.thumb_score, -limit, limit))
    opposing_score = max(-np.sign(total_score) * np.array([hand.thumb_score, crease_score]))
    is_side_evident = (
        hand.is_open
        and abs(total_score) >= parameters.min_score
        and opposing_score < parameters.max_opposing_score
    )
    return replace(
        landmarks,
        subject=replace(hand, thumb_score=total_score),
        is_side_evident=bool(is_side_evident),
    )


def _measure_crease_slant(
    image: Float32Array, hand: Hand, parameters: HandednessParameters
) -> float:
    """Return the mean sine of twice the creases' angle; positive if they rise to the right."""
    texture = extract_hand_texture(image, hand)
    area = texture.select_area(parameters.crease_half_width, parameters.crease_position_range)
    lateral_gradient, axial_gradient = texture.gradients.mean(3)[:, area]
    energy = lateral_gradient**2 + axial_gradient**2
    if not energy.size or not (median_energy := np.median(energy)) > 0:
        return 0.0
    weights = 1 / (energy + parameters.energy_saturation * median_energy)
    return float(2 * (lateral_gradient * axial_gradient) @ weights / (energy @ weights))
