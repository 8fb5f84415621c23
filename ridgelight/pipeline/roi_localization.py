"""Localization of the ROI in a scan or a photograph, and its visualization."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight.settings import Settings
from ridgelight.sources.loading import load_source
from ridgelight.sources.roi_formats import ROI_SUFFIXES
from ridgelight_acquisition.frame_stack import compute_mean_frame
from ridgelight_acquisition.scan import Scan
from ridgelight_core.array_types import Float32Array, Float64Array, UInt8Array
from ridgelight_core.errors import InputError
from ridgelight_core.image_io import read_photograph
from ridgelight_core.limit_check import LimitCheck, find_first_failure
from ridgelight_core.limits import validate_image_size
from ridgelight_recognition.geometry2d import downsample_image, scale_coordinates
from ridgelight_recognition.landmarks.color_image import detect_color_landmarks
from ridgelight_recognition.landmarks.detection import Landmarks
from ridgelight_recognition.landmarks.palm_width import limit_to_palm_width
from ridgelight_recognition.locators import create_locator
from ridgelight_recognition.quality import capture_checks
from ridgelight_recognition.traits import get_trait

_PASSED_COLOR = (40, 230, 90)
_FAILED_COLOR = (255, 150, 0)
_LANDMARK_COLOR = (60, 190, 255)
_IMAGE_SIZE_PER_THICKNESS = 400
# In line thicknesses.
_LANDMARK_RADIUS = 2
_CORNER_RADIUS = 4
_LABEL_ORIGIN = (6, 16)
_FONT_SCALE = 0.45


@dataclass(frozen=True)
class PhotographParameters:
    """Resolutions at which a photograph is processed. Both values are empirical."""

    image_size_px: int = 700  # minimum length of the longer side
    landmark_resolution_px: int = 96  # per palm radius


PHOTOGRAPH_PARAMETERS = PhotographParameters()


@dataclass(frozen=True, eq=False)
class Location:
    """The position of an ROI in an image, and the first failed check. Both can be set.

    Attributes
    ----------
    image : (H, W, 3) ndarray
        8-bit RGB: the photograph in its EXIF orientation, or the mean of the scan's frames.
    corners : (4, 2) ndarray or None
        (column, row), clockwise from the top left when a palm's fingers point up or a knuckle's
        finger points right. None if the ROI could not be located.
    landmarks : Landmarks or None
        The landmarks from which `corners` were computed.
    failed_check : LimitCheck or None
        The first check that failed.
    """

    image: UInt8Array
    corners: Float64Array | None
    landmarks: Landmarks | None
    failed_check: LimitCheck | None

    @property
    def hand(self) -> str | None:
        """``left`` or ``right``; None if the side is not evident."""
        return self.landmarks.handedness if self.landmarks else None

    @property
    def gate(self) -> str | None:
        """Name of the failed check; None if all passed."""
        return self.failed_check.gate if self.failed_check else None

    @property
    def reason(self) -> str | None:
        """Advice of the failed check; None if all passed."""
        return self.failed_check.advice if self.failed_check else None

    def drawn(self) -> UInt8Array:
        """Return a copy of `image` with the ROI and landmarks. A disk marks the first corner."""
        canvas = self.image.copy()
        thickness = max(1, round(max(canvas.shape) / _IMAGE_SIZE_PER_THICKNESS))
        hand = self.landmarks.hand if self.landmarks else None
        if hand and hand.has_observed_valleys:
            for valley in hand.valleys:
                _draw_disk(canvas, valley, _LANDMARK_RADIUS * thickness, _LANDMARK_COLOR)
        if self.corners is not None:
            color = _FAILED_COLOR if self.failed_check else _PASSED_COLOR
            polygon = np.rint(self.corners).astype(np.int32)
            cv2.polylines(canvas, [polygon], True, color, thickness, cv2.LINE_AA)
            _draw_disk(canvas, self.corners[0], _CORNER_RADIUS * thickness, color)
        if self.failed_check:
            cv2.putText(
                canvas,
                self.failed_check.label,
                [thickness * coordinate for coordinate in _LABEL_ORIGIN],
                cv2.FONT_HERSHEY_SIMPLEX,
                _FONT_SCALE * thickness,
                _FAILED_COLOR,
                thickness,
            )
        return canvas


def locate_region(
    source: str | Path | Scan | UInt8Array, settings: Settings | None = None
) -> Location:
    """Locate the palm or knuckle ROI in a scan or a photograph.

    A photograph has no measured surface, so its tilt is not corrected, and only the landmarks, the
    framing and the finger spread are checked.

    Parameters
    ----------
    source : str, Path, Scan or ndarray
        A scan or its directory, an image file, or an 8-bit (H, W) or (H, W, 3) RGB array.
    settings : Settings, optional
        The trait, the finger and the limits of gates.

    Returns
    -------
    Location
        The corners and the first failed check. A failed check raises no exception.

    Raises
    ------
    InputError
        If `source` is unreadable, too large or a precomputed ROI, or the trait has no locator.
    """
    settings = settings or Settings()
    if isinstance(source, np.ndarray):
        return _locate_in_photograph(_convert_to_rgb(source), settings)
    if isinstance(source, Scan):
        return _locate_in_scan(source, settings)
    path = Path(source)
    if path.is_file() and path.suffix.lower() not in ROI_SUFFIXES:
        return _locate_in_photograph(read_photograph(path), settings)
    if not isinstance(sample := load_source(path, settings), Scan):
        raise InputError(f"{path} is a precomputed ROI", hint="provide a scan or a photograph")
    return _locate_in_scan(sample, settings)


def _convert_to_rgb(image: NDArray[Any]) -> UInt8Array:
    has_valid_shape = image.ndim >= 2 and image.shape[2:] in ((), (3,)) and image.size > 0
    if image.dtype != np.uint8 or not has_valid_shape:
        raise InputError(
            f"a photograph must be 8-bit gray or RGB, not {image.dtype} of shape {image.shape}"
        )
    validate_image_size(image.shape[1], image.shape[0])
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image


def _locate_in_photograph(photograph: UInt8Array, settings: Settings) -> Location:
    parameters = PHOTOGRAPH_PARAMETERS
    locator = create_locator(get_trait(settings.trait), settings.finger)
    binned, factor = downsample_image(np.ascontiguousarray(photograph), parameters.image_size_px)
    landmarks, gray = detect_color_landmarks(
        binned, partial(locator.detect_landmarks, resolution_px=parameters.landmark_resolution_px)
    )
    landmark_check = capture_checks.check_landmarks(gray, landmarks, locator.no_hand_advice)
    if landmarks is None or not landmarks.is_complete:
        return Location(photograph, None, None, landmark_check)

    def load_green_channel(area: Float64Array, max_step: int) -> tuple[Float32Array, None]:
        # Subsurface scattering blurs wrinkles most in the red channel.
        return binned[None, :, :, 1].astype(np.float32), None

    corners = locator.estimate_roi(landmarks, load_green_channel).corners
    if landmarks.is_palmar and landmarks.hand:
        corners = limit_to_palm_width(corners, gray, landmarks.hand)
    checks = (
        landmark_check,
        capture_checks.check_visibility(corners, binned.shape),
        *capture_checks.check_finger_spread(landmarks),
    )
    return Location(
        photograph,
        scale_coordinates(corners, factor),
        landmarks.scale_coordinates(factor),
        find_first_failure(check.override_limit(settings.gate_limits) for check in checks),
    )


def _locate_in_scan(scan: Scan, settings: Settings) -> Location:
    # Imported here so that a photograph does not load the solver.
    from ridgelight.pipeline.roi_extraction import inspect_scan

    inspection = inspect_scan(scan, settings)
    mean_frame = np.maximum(compute_mean_frame(scan.frames), 0)
    mean_frame /= max(float(mean_frame.max()), 1e-30)
    gray = cv2.convertScaleAbs(np.sqrt(mean_frame, out=mean_frame), alpha=255)
    image = cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB)
    return Location(image, inspection.corners, inspection.landmarks, inspection.failed_check)


def _draw_disk(
    canvas: UInt8Array, center: Float64Array, radius_px: int, color: tuple[int, int, int]
) -> None:
    cv2.circle(canvas, np.rint(center).astype(int), radius_px, color, cv2.FILLED, cv2.LINE_AA)
