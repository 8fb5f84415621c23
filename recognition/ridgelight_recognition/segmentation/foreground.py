"""Segmentation of a bright subject from a darker background."""

from dataclasses import dataclass

import cv2
import numpy as np

from ridgelight_core.array_types import Float32Array, UInt8Array
from ridgelight_recognition.geometry2d import downsample_image, get_disk_kernel


@dataclass(frozen=True)
class SegmentationParameters:
    """Parameters of foreground segmentation. All values are empirical."""

    min_contrast: float = 1.3  # mean foreground intensity / mean background intensity
    thumbnail_size_px: int = 80
    edge_band_px: int = 3  # in the thumbnail, on each side of the contour
    min_edge_contrast: float = 1.7  # mean intensity of the inner band / that of the outer band
    min_area_fraction: float = 0.01  # of the image
    min_convex_solidity: float = 0.87  # contour area / convex hull area


SEGMENTATION_PARAMETERS = SegmentationParameters()


def segment_foreground(
    gray: Float32Array, parameters: SegmentationParameters = SEGMENTATION_PARAMETERS
) -> UInt8Array:
    """Segment an image by Otsu's threshold on the square root of its intensity.

    Parameters
    ----------
    gray : (H, W) ndarray
        Intensity in any unit.
    parameters : SegmentationParameters

    Returns
    -------
    (H, W) ndarray
        1 on the foreground and 0 elsewhere; all zero if the contrast is below `min_contrast`.
    """
    max_intensity = float(gray.max())
    if not max_intensity > 0:
        return np.zeros(gray.shape, np.uint8)
    # The square root moves dim skin into the class of bright skin.
    compressed = cv2.convertScaleAbs(np.sqrt(np.maximum(gray, 0) / max_intensity), alpha=255)
    mask: UInt8Array = cv2.threshold(compressed, 0, 1, cv2.THRESH_BINARY | cv2.THRESH_OTSU)[1]
    foreground_mean, background_mean = cv2.mean(gray, mask)[0], cv2.mean(gray, 1 - mask)[0]
    if mask.all() or foreground_mean < parameters.min_contrast * background_mean:
        mask[:] = 0
    return mask


def segment_subject(
    gray: Float32Array, parameters: SegmentationParameters = SEGMENTATION_PARAMETERS
) -> UInt8Array:
    """Return a thumbnail mask of any object in front of the camera; all zero if there is none.

    The foreground must have a sharp edge, which the illumination falloff on a background lacks.
    """
    thumbnail, _ = downsample_image(gray, parameters.thumbnail_size_px)
    mask = segment_foreground(thumbnail, parameters)
    kernel = get_disk_kernel(parameters.edge_band_px)
    inner_mean = cv2.mean(thumbnail, mask - cv2.erode(mask, kernel))[0]
    outer_mean = cv2.mean(thumbnail, cv2.dilate(mask, kernel) - mask)[0]
    if (
        mask.mean() <= parameters.min_area_fraction
        or inner_mean < parameters.min_edge_contrast * outer_mean
    ):
        mask[:] = 0
    return mask


def has_convex_foreground(
    gray: Float32Array, parameters: SegmentationParameters = SEGMENTATION_PARAMETERS
) -> bool:
    """Return whether the largest foreground component is nearly convex."""
    mask = segment_foreground(downsample_image(gray, parameters.thumbnail_size_px)[0], parameters)
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    contour = max(contours, key=cv2.contourArea, default=None)
    if contour is None:
        return False
    hull_area = cv2.contourArea(cv2.convexHull(contour))
    return bool(cv2.contourArea(contour) > parameters.min_convex_solidity * hull_area)


def compute_distance_transform(mask: UInt8Array) -> Float32Array:
    """Return each pixel's Euclidean distance to the background or to the outside of the image."""
    padded = cv2.copyMakeBorder(mask, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=0)
    return cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
