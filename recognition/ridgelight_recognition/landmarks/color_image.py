"""Landmark detection in a color photograph, through gray projections in which skin is bright."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from ridgelight_core.array_types import Float32Array, UInt8Array
from ridgelight_recognition.geometry2d import get_disk_kernel
from ridgelight_recognition.landmarks.detection import Landmarks
from ridgelight_recognition.landmarks.hand import HAND_PARAMETERS
from ridgelight_recognition.landmarks.hand_texture import compute_log_image
from ridgelight_recognition.landmarks.handedness import resolve_handedness
from ridgelight_recognition.landmarks.plausibility import is_plausible_detection
from ridgelight_recognition.segmentation.background_model import (
    BackgroundModel,
    compute_background_distance,
    compute_color_distances,
    fit_background_model,
)


@dataclass(frozen=True)
class ColorImageParameters:
    """Parameters of detection in photographs, in 8-bit gray levels. All values are empirical."""

    # Gray projections.
    sampling_stride_px: int = 4
    level_quantiles: tuple[float, float] = (0.2, 0.95)  # low level, high level
    max_dark_ratio: float = 0.35  # dark background / high level of the red channel
    redness_sigma_px: float = 1.0
    min_redness: float = 8
    min_relative_redness: float = -0.3  # low level / high level
    redness_saturation: float = 0.6  # of the range of levels; evens out mottled skin
    min_bright_blue: float = 100  # median of the blue channel
    bright_background_quantile: float = 0.7

    # Similarity to the color of the image center. Sigmas are in log intensity.
    min_chroma: float = 4  # median range of the channels
    center_fraction: float = 0.25  # of each side
    similarity_sigma_px: float = 1.5
    chroma_sigma: float = 0.012
    shading_sigma: float = 0.15
    half_similarity_distance: float = 3.0  # Mahalanobis distance

    # Constant padding in the corners of a rotated image.
    padding_tolerance: int = 3  # allows for compression artifacts
    max_corner_difference: int = 12  # a rotation pads all four corners
    min_padding_fraction: float = 0.002  # of the image
    min_content_fraction: float = 0.35  # of the image
    min_content_solidity: float = 0.93  # contour area / convex hull area
    outline_tolerance_px: float = 3.0
    max_outline_vertex_count: int = 8  # a rotated rectangle, clipped by the frame
    padding_dilation_px: int = 3
    margin_divisor: int = 80  # margin = longer side / divisor


COLOR_IMAGE_PARAMETERS = ColorImageParameters()


def detect_color_landmarks(
    photograph: UInt8Array,
    detect_landmarks: Callable[[Float32Array], Landmarks | None],
    parameters: ColorImageParameters = COLOR_IMAGE_PARAMETERS,
) -> tuple[Landmarks | None, Float32Array]:
    """Run a detector on successive gray projections of a photograph, until one gives a good fit.

    Parameters
    ----------
    photograph : (H, W, 3) ndarray
        8-bit RGB image.
    detect_landmarks : callable
        Detector for a gray image in which skin is brighter than the background.
    parameters : ColorImageParameters

    Returns
    -------
    landmarks : Landmarks or None
        The plausible detection with the lowest cost.
    gray : (H, W) ndarray
        The projection that gave `landmarks`, or else the first one.
    """
    image = _inpaint_padding(photograph, parameters).astype(np.float32)
    background = fit_background_model(image)
    _, dark_level = _measure_red_levels(image, parameters)
    has_dark_backdrop = background.is_uniform and background.mean_color[0] <= dark_level
    confident_cost = HAND_PARAMETERS.confident_cost
    candidates: list[tuple[float, Landmarks | None, Float32Array]] = []
    cost_penalty = 0.0
    for gray in _generate_projections(image, background, parameters):
        landmarks = detect_landmarks(gray)
        # Clutter gives a poor fit in some projection, and with it the wrong reason for a retake.
        if candidates and not has_dark_backdrop and landmarks and not landmarks.is_reliable:
            continue
        if not (landmarks and is_plausible_detection(image, landmarks)):
            candidates.append((np.inf, None, gray))
            continue
        candidates.append((landmarks.cost + cost_penalty, landmarks, gray))
        if landmarks.cost <= confident_cost:
            break
        # Each projection is less probable than the previous one, so it needs a lower cost.
        cost_penalty += confident_cost
    _, landmarks, gray = min(candidates, key=lambda candidate: candidate[0])
    return landmarks and resolve_handedness(image, landmarks, has_dark_backdrop), gray


def _measure_red_levels(
    image: Float32Array, parameters: ColorImageParameters
) -> tuple[float, float]:
    """Return the red channel's low level, and the maximum level of a dark background."""
    samples = image[:: parameters.sampling_stride_px, :: parameters.sampling_stride_px, 0]
    low_level, high_level = np.quantile(samples, parameters.level_quantiles)
    return low_level, parameters.max_dark_ratio * high_level


def _generate_projections(
    image: Float32Array, background: BackgroundModel, parameters: ColorImageParameters
) -> Iterator[Float32Array]:
    """Yield gray images in which skin may be the foreground, the most probable first."""
    grid = np.s_[:: parameters.sampling_stride_px, :: parameters.sampling_stride_px]
    red, green, blue = cv2.split(image)
    low_level, dark_level = _measure_red_levels(image, parameters)
    is_bright_background = background.mean_color[0] > dark_level
    if background.is_uniform and is_bright_background:
        yield compute_background_distance(image, background)
    has_color = np.median(np.ptp(image[grid], axis=2)) > parameters.min_chroma
    if has_color and is_bright_background:
        yield _compute_center_similarity(image, parameters)
    # Without the lower bound, Otsu's threshold would separate shadows from the background.
    yield np.maximum(red, np.float32(min(low_level, dark_level)))
    if background.is_uniform and not is_bright_background:
        # A cupped palm can be too dim for an intensity threshold.
        yield compute_background_distance(image, background)
    elif has_color and not is_bright_background:
        yield _compute_center_similarity(image, parameters)

    # On a cluttered background, skin is usually redder, or else darker.
    redness = cv2.GaussianBlur(red - (green + blue) / 2, (0, 0), parameters.redness_sigma_px)
    low_level, high_level = np.quantile(redness[grid], parameters.level_quantiles)
    if high_level > parameters.min_redness:
        low_level = max(low_level, parameters.min_relative_redness * high_level)
        saturation = parameters.redness_saturation * (high_level - low_level)
        yield np.clip(redness - low_level, 0, saturation).astype(np.float32)
    if not background.is_uniform:
        yield compute_background_distance(image, background)
    if np.median(blue[grid]) > parameters.min_bright_blue:
        background_level = np.quantile(blue[grid], parameters.bright_background_quantile)
        yield np.maximum(background_level - blue, 0).astype(np.float32)


def _compute_center_similarity(
    image: Float32Array, parameters: ColorImageParameters
) -> Float32Array:
    """Return each pixel's similarity, 0 to 1, to the image center, which in a close-up is skin."""
    log_image = compute_log_image(cv2.GaussianBlur(image, (0, 0), parameters.similarity_sigma_px))
    margins = (np.array(image.shape[:2]) * (1 - parameters.center_fraction) / 2).astype(int)
    samples = log_image[margins[0] : -margins[0] or None, margins[1] : -margins[1] or None]
    samples = samples.reshape(-1, 3)
    # Shading adds the same amount to all channels.
    covariance = (
        np.cov(samples.T, bias=True)
        + parameters.chroma_sigma**2 * np.eye(3)
        + parameters.shading_sigma**2
    )
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    distances = compute_color_distances(log_image, np.median(samples, axis=0), whitening)
    return 1 / (1 + np.square(np.square(distances / parameters.half_similarity_distance)))


def _inpaint_padding(photograph: UInt8Array, parameters: ColorImageParameters) -> UInt8Array:
    """Replace the constant corners of a rotated image with the nearest content pixels."""
    row_count, column_count = photograph.shape[:2]
    corner_colors = photograph[[0, 0, -1, -1], [0, -1, 0, -1]]
    if np.ptp(corner_colors, axis=0).max() > parameters.max_corner_difference:
        return photograph
    fill_mask = np.zeros((row_count + 2, column_count + 2), np.uint8)
    # 4-connected, and the mask is filled with 1.
    flags = 4 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY | 1 << 8
    tolerance = (parameters.padding_tolerance,) * 3
    for row in (0, row_count - 1):
        for column in (0, column_count - 1):
            cv2.floodFill(photograph, fill_mask, (column, row), 0, tolerance, tolerance, flags)
    fill_mask = fill_mask[1:-1, 1:-1]
    contours = cv2.findContours(1 - fill_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not contours or fill_mask.mean() < parameters.min_padding_fraction:
        return photograph
    content_contour = max(contours, key=cv2.contourArea)
    hull = cv2.convexHull(content_contour)
    # Padding surrounds a large convex area, whereas a constant background surrounds a hand.
    if cv2.contourArea(content_contour) <= max(
        parameters.min_content_solidity * cv2.contourArea(hull),
        parameters.min_content_fraction * fill_mask.size,
    ):
        return photograph
    # A hand that fills the frame is nearly convex too, but its outline is curved.
    outline = cv2.approxPolyDP(hull, parameters.outline_tolerance_px, closed=True)
    if len(outline) > parameters.max_outline_vertex_count:
        return photograph
    outside_mask = cv2.fillConvexPoly(np.ones_like(fill_mask), hull, 0)
    padding_mask = cv2.dilate(outside_mask, get_disk_kernel(parameters.padding_dilation_px))
    # A flatbed scanner's bright border line, if replicated, would become a palm candidate.
    margin_px = max(row_count, column_count) // parameters.margin_divisor
    excluded_mask = cv2.dilate(padding_mask, get_disk_kernel(margin_px))
    if excluded_mask.all():
        return photograph
    _, nearest_labels = cv2.distanceTransformWithLabels(
        excluded_mask, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    nearest_indices = np.flatnonzero(excluded_mask == 0)[nearest_labels - 1]
    inpainted = photograph.reshape(-1, 3).take(nearest_indices, axis=0)
    return np.asarray(cv2.copyTo(photograph, 1 - padding_mask, inpainted))
