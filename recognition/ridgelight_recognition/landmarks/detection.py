"""Landmark detection for palms and knuckles, shared by photographs, previews and scans."""

from dataclasses import dataclass, replace
from typing import Self

from ridgelight_core.array_types import Float32Array
from ridgelight_recognition.landmarks.finger import (
    Finger,
    detect_isolated_finger,
    trace_hand_finger,
)
from ridgelight_recognition.landmarks.hand import (
    HAND_PARAMETERS,
    Hand,
    detect_hand,
    detect_open_or_closed_hand,
)
from ridgelight_recognition.segmentation.foreground import has_convex_foreground


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The landmarks that were detected in one image.

    Attributes
    ----------
    subject : Hand or Finger
        The object in the image: a whole hand, or one finger in a close-up.
    finger : Finger or None
        The requested finger; None for a palm, or if it could not be traced on the hand.
    is_palmar : bool
        Whether the palm faces the camera, rather than the back of the hand.
    is_side_evident : bool
        False if the image does not show clearly on which side the thumb is.
    """

    subject: Hand | Finger
    finger: Finger | None = None
    is_palmar: bool = False
    is_side_evident: bool = True

    @property
    def hand(self) -> Hand | None:
        """The whole hand; None in a close-up."""
        return self.subject if isinstance(self.subject, Hand) else None

    @property
    def handedness(self) -> str | None:
        """``left`` or ``right``, assuming that the image is not mirrored; None if not evident."""
        if self.hand is None or not self.is_side_evident:
            return None
        return "right" if self.hand.is_thumb_right == self.is_palmar else "left"

    @property
    def is_complete(self) -> bool:
        """Whether the landmarks suffice to place the ROI."""
        return self.is_palmar or self.finger is not None

    @property
    def is_reliable(self) -> bool:
        """Whether the landmarks are complete and, on a whole hand, fit its shape model."""
        return self.is_complete and (self.hand is None or self.hand.has_good_fit)

    @property
    def cost(self) -> float:
        """Rank among detections. A finger has no shape model, so a confident hand outranks it."""
        return self.hand.cost if self.hand else HAND_PARAMETERS.confident_cost

    @property
    def finger_width(self) -> float:
        """Width of a finger in pixels: the unit of length of the quality checks."""
        return self.subject.finger_width if isinstance(self.subject, Hand) else self.subject.width

    def scale_coordinates(self, factor: float) -> Self:
        """Return the landmarks in an image with `factor` times the resolution."""
        return replace(
            self,
            subject=self.subject.scale_coordinates(factor),
            finger=self.finger and self.finger.scale_coordinates(factor),
        )


def detect_palm_landmarks(gray: Float32Array, resolution_px: int) -> Landmarks | None:
    """Detect a hand whose palm faces the camera. The parameters are those of `detect_hand`."""
    hand = detect_open_or_closed_hand(gray, resolution_px)
    return Landmarks(hand, is_palmar=True) if hand else None


def detect_knuckle_landmarks(
    gray: Float32Array, finger_name: str, resolution_px: int
) -> Landmarks | None:
    """Detect one finger in a close-up, or the finger `finger_name` on the back of a hand."""
    # A convex silhouette has no thumb or wrist, so the search for a hand is skipped.
    if has_convex_foreground(gray) and (finger := detect_isolated_finger(gray)):
        return Landmarks(finger, finger)
    hand = detect_hand(gray, resolution_px)
    if hand and hand.has_observed_valleys:
        finger = trace_hand_finger(gray, hand, finger_name)
        if finger or hand.is_confident:
            return Landmarks(hand, finger)
    # Wrinkles in a close-up can be mistaken for valleys, but no finger can be traced from them.
    if finger := detect_isolated_finger(gray):
        return Landmarks(finger, finger)
    return Landmarks(hand) if hand else None
