"""Rejection of false detections in a photograph, by the texture around the landmarks.

Most images contain a contour with three valleys. A scan's measured shape exposes such a detection,
but a photograph provides only appearance.
"""

from dataclasses import dataclass

import numpy as np

from ridgelight_core.array_types import Float32Array
from ridgelight_recognition.landmarks.detection import Landmarks
from ridgelight_recognition.landmarks.hand import Hand
from ridgelight_recognition.landmarks.hand_texture import extract_hand_texture


@dataclass(frozen=True)
class PlausibilityParameters:
    """Parameters of the plausibility test, in `HandTexture` coordinates. All are empirical."""

    finger_half_width: float = 0.85
    finger_position_range: tuple[float, float] = (-1.0, -0.2)
    palm_half_width: float = 0.5
    palm_position_range: tuple[float, float] = (0.3, 1.3)
    max_middle_valley_distance: float = 0.5  # from the midpoint of the outer valleys
    valley_radius: float = 0.1
    edge_min_offset: float = 0.6
    edge_position_range: tuple[float, float] = (0, 1.1)

    chroma_weight: float = 4.0  # relative to luminance
    min_anisotropy: float = 1.25  # lateral / axial gradient on the fingers
    # Lateral gradient on the fingers / gradient on the palm.
    min_open_contrast: float = 1.6
    min_closed_contrast: float = 1.0
    min_edge_contrast: float = 2.0  # gradient at the palm's edge / gradient on the palm
    min_valley_contrast: float = 2.2  # gradient at each open valley / gradient on the palm
    max_color_difference: float = 0.5  # between fingers and palm, relative to the palm's color

    min_finger_width_px: float = 16  # in the image; a narrower finger shows no wrinkles
    min_finger_uniformity: float = 0.55


PLAUSIBILITY_PARAMETERS = PlausibilityParameters()


def is_plausible_detection(
    image: Float32Array,
    landmarks: Landmarks,
    parameters: PlausibilityParameters = PLAUSIBILITY_PARAMETERS,
) -> bool:
    """Return whether an (H, W, 3) RGB image is consistent with `landmarks`."""
    subject = landmarks.subject
    if isinstance(subject, Hand):
        return _has_hand_texture(image, subject, parameters)
    return (
        subject.width >= parameters.min_finger_width_px
        and subject.uniformity >= parameters.min_finger_uniformity
    )


def _has_hand_texture(image: Float32Array, hand: Hand, parameters: PlausibilityParameters) -> bool:
    """Return whether there are stripes on the fingers, above a smoother palm with an edge."""
    texture = extract_hand_texture(image, hand)
    finger_area = texture.select_area(
        parameters.finger_half_width, parameters.finger_position_range
    )
    palm_area = texture.select_area(parameters.palm_half_width, parameters.palm_position_range)
    if not (finger_area.any() and palm_area.any()):
        return False
    # Creases change the luminance, whereas a background also differs in chroma.
    luminance = texture.gradients.mean(3, keepdims=True)
    weighted = luminance + parameters.chroma_weight * (texture.gradients - luminance)
    lateral_gradient, axial_gradient = np.linalg.norm(weighted, axis=3)
    gradient = np.hypot(lateral_gradient, axial_gradient)
    palm_gradient = gradient[palm_area].mean()

    # Cropped fingers add an axial gradient, so a confident detection needs less anisotropy.
    min_anisotropy = 1.0 if hand.is_confident else parameters.min_anisotropy
    min_contrast = parameters.min_open_contrast if hand.is_open else parameters.min_closed_contrast
    has_stripes = lateral_gradient[finger_area].mean() > max(
        min_anisotropy * axial_gradient[finger_area].mean(), min_contrast * palm_gradient
    )
    edge_area = texture.select_area(np.inf, parameters.edge_position_range)
    edge_gradients = (lateral_gradient * edge_area)[:, edge_area.any(0)]
    edge_gradient = max(
        np.median(edge_gradients[sign * texture.offsets[:, 0] > parameters.edge_min_offset].max(0))
        for sign in (-1, 1)
    )
    has_edge = edge_gradient > parameters.min_edge_contrast * palm_gradient
    if not (has_stripes and has_edge):
        return False
    if hand.has_good_fit:
        if np.linalg.norm(texture.valleys[1]) > parameters.max_middle_valley_distance:
            return False
        # Shading or a blemish gives a projection false valleys, where the photograph has no edge.
        valley_gradient = min(
            gradient[texture.select_disk(valley, parameters.valley_radius)].mean()
            for valley in texture.valleys
        )
        min_contrast = (
            parameters.min_valley_contrast if hand.is_open else parameters.min_closed_contrast
        )
        return bool(valley_gradient > min_contrast * palm_gradient)
    # Without a good fit the fingers must be closed, and then they have the color of the palm.
    palm_color, finger_color = (
        np.median(texture.colors[area], axis=0) for area in (palm_area, finger_area)
    )
    max_difference = parameters.max_color_difference * np.linalg.norm(palm_color)
    return bool(np.linalg.norm(finger_color - palm_color) < max_difference)
