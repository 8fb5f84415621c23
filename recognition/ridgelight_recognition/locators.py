"""The trait-specific steps of ROI localization, selected by `TraitSpec.locator`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, cast

import numpy as np

from ridgelight_core.array_types import Float32Array, Float64Array
from ridgelight_core.errors import InputError
from ridgelight_recognition.geometry2d import scale_coordinates
from ridgelight_recognition.landmarks.detection import (
    Landmarks,
    detect_knuckle_landmarks,
    detect_palm_landmarks,
)
from ridgelight_recognition.landmarks.finger import Finger
from ridgelight_recognition.landmarks.hand import Hand
from ridgelight_recognition.landmarks.pip_joint import JOINT_PARAMETERS, Joint, locate_pip_joint
from ridgelight_recognition.normalization.plane import Projection
from ridgelight_recognition.normalization.roi_placement import (
    Placement,
    compute_knuckle_corners,
    compute_palm_corners,
    place_knuckle,
    place_palm,
)
from ridgelight_recognition.quality.advice import Advice
from ridgelight_recognition.traits import LocatorName, TraitSpec
from ridgelight_reconstruction.surface import Surface, Window


class ImageLoader(Protocol):
    """A source of images with more detail than the one in which the landmarks were detected."""

    def __call__(self, area: Float64Array, max_step: int) -> tuple[Float32Array, Window | None]:
        """Return (N, H, W) images that cover the polygon `area`, binned by at most `max_step`.

        Also return their window, or None if they have the coordinates of the landmarks.
        """


class RoiEstimate(NamedTuple):
    """The (4, 2) corners of an ROI before tilt correction, and the function that corrects them."""

    corners: Float64Array
    place_on_surface: Callable[[Surface, Projection], Placement | None]


class RoiLocator(Protocol):
    """Finds the ROI of one trait. The later methods receive complete landmarks from the first."""

    @property
    def no_hand_advice(self) -> Advice:
        """What the person must present if no landmarks are detected."""

    def detect_landmarks(self, gray: Float32Array, resolution_px: int) -> Landmarks | None:
        """Detect landmarks in an image of bright skin, at `resolution_px` per palm radius."""

    def compute_search_area(self, landmarks: Landmarks) -> Float64Array:
        """Return the (4, 2) corners of an area that contains the ROI, from `landmarks` alone."""

    def estimate_roi(self, landmarks: Landmarks, load_images: ImageLoader) -> RoiEstimate:
        """Locate the ROI in the image plane."""


@dataclass(frozen=True)
class _PalmLocator:
    trait: TraitSpec
    finger_name: str
    no_hand_advice: Advice = Advice.NO_PALM

    def detect_landmarks(self, gray: Float32Array, resolution_px: int) -> Landmarks | None:
        return detect_palm_landmarks(gray, resolution_px)

    def compute_search_area(self, landmarks: Landmarks) -> Float64Array:
        hand = cast(Hand, landmarks.hand)
        return compute_palm_corners(hand.valleys, hand.is_thumb_right)

    def estimate_roi(self, landmarks: Landmarks, load_images: ImageLoader) -> RoiEstimate:
        hand = cast(Hand, landmarks.hand)
        return RoiEstimate(self.compute_search_area(landmarks), partial(place_palm, hand))


@dataclass(frozen=True)
class _PipJointLocator:
    trait: TraitSpec
    finger_name: str
    no_hand_advice: Advice = Advice.NO_FINGER

    def detect_landmarks(self, gray: Float32Array, resolution_px: int) -> Landmarks | None:
        return detect_knuckle_landmarks(gray, self.finger_name, resolution_px)

    def compute_search_area(self, landmarks: Landmarks) -> Float64Array:
        return cast(Finger, landmarks.finger).compute_bounding_box()

    def estimate_roi(self, landmarks: Landmarks, load_images: ImageLoader) -> RoiEstimate:
        finger = cast(Finger, landmarks.finger)
        max_step = max(1, int(finger.width / JOINT_PARAMETERS.resolution_px))
        images, window = load_images(self.compute_search_area(landmarks), max_step)
        if window is None:
            joint = locate_pip_joint(images, finger)
        else:
            joint = _locate_joint_in_window(images, window, finger)
        return RoiEstimate(
            compute_knuckle_corners(joint, self.trait.shape),
            partial(place_knuckle, joint, landmarks.hand, self.trait.shape),
        )


def _locate_joint_in_window(images: Float32Array, window: Window, finger: Finger) -> Joint:
    origin, step = np.array([window.left, window.top]), window.step
    joint = locate_pip_joint(images, finger.scale_coordinates(1 / step, -origin / step))
    center = scale_coordinates(joint.center, step) + origin
    return Joint(center, joint.direction, joint.width * step)


_LOCATOR_CLASSES: dict[LocatorName, Callable[[TraitSpec, str], RoiLocator]] = {
    "finger_valleys": _PalmLocator,
    "pip_joint": _PipJointLocator,
}


def create_locator(trait: TraitSpec, finger_name: str) -> RoiLocator:
    """Return the locator of `trait`, or raise `InputError` if it has none."""
    if trait.locator is None:
        raise InputError(
            f"trait {trait.name!r} cannot be located in a scan or photograph",
            hint="provide a precomputed ROI",
        )
    return _LOCATOR_CLASSES[trait.locator](trait, finger_name)
