"""Blur estimation on the silhouette, which is a step edge on any skin, unlike the creases."""

from dataclasses import dataclass

import cv2
import numpy as np

from ridgelight_acquisition.frame_stack import FrameStack
from ridgelight_core.array_types import Float64Array, UInt8Array
from ridgelight_recognition.geometry2d import scale_coordinates


@dataclass(frozen=True)
class SharpnessParameters:
    """Parameters of the edge width estimate. All values are empirical."""

    tangent_radius_px: int = 3  # in the mask; also the margin at its border
    min_point_count: int = 8
    target_profile_count: int = 48
    profile_half_length: float = 0.2  # finger widths
    samples_per_profile: int = 33
    parallel_offsets: tuple[float, ...] = (-1.0, 0.0, 1.0)  # sample spacings; averaged for noise
    width_quantile: float = 0.3


SHARPNESS_PARAMETERS = SharpnessParameters()


def measure_edge_width(
    frames: FrameStack,
    transforms: Float64Array,
    mask: UInt8Array,
    mask_step: int,
    finger_width_px: float,
    parameters: SharpnessParameters = SHARPNESS_PARAMETERS,
) -> float | None:
    """Measure the width of the edge spread function: its range over its maximum slope.

    Each profile across the contour is taken from the frame in which it is steepest.

    Parameters
    ----------
    frames : (N, H, W) FrameStack
        Unregistered frames. They are read one at a time.
    transforms : (N, 2, 3) ndarray
        Affine maps from the reference pose to each frame.
    mask : ndarray
        The subject in the reference pose, binned by `mask_step`.
    mask_step : int
        Frame pixels per mask pixel.
    finger_width_px : float
        Sets the length of the profiles.
    parameters : SharpnessParameters

    Returns
    -------
    float or None
        Width in frame pixels, about three sigmas of a Gaussian blur; None without a contour.
    """
    if (contour_samples := _sample_contour(mask, parameters)) is None:
        return None
    points, tangents = contour_samples
    half_length = parameters.profile_half_length * finger_width_px
    sample_count, line_count = parameters.samples_per_profile, len(parameters.parallel_offsets)
    normal_offsets, spacing = np.linspace(-half_length, half_length, sample_count, retstep=True)
    tangent_offsets = spacing * np.array(parameters.parallel_offsets)
    sample_points = (
        scale_coordinates(points, mask_step)[:, None]
        + (tangents[:, ::-1] * [1, -1])[:, None] * normal_offsets[:, None]
        + tangents[:, None] * tangent_offsets[:, None, None, None]
    )
    sample_map = sample_points.reshape(-1, sample_count, 2).astype(np.float32)
    profiles = np.array(
        [
            cv2.remap(
                frame,
                cv2.transform(sample_map, transform),
                None,
                cv2.INTER_LINEAR,
                borderMode=cv2.BORDER_REPLICATE,
            )
            for frame, transform in zip(frames, transforms, strict=True)
        ],
        np.float32,
    )
    profiles = profiles.reshape(len(frames), line_count, -1, sample_count).mean(1)
    # The square root steepens the shading falloff at the limb, which would be measured as blur.
    profiles = np.sqrt(np.maximum(profiles, 0))
    slopes = np.abs(profiles[..., 2:] - profiles[..., :-2]).max(2) / (2 * spacing)
    steepest_indices = slopes.argmax(0), np.arange(len(points))
    max_slopes = np.maximum(slopes[steepest_indices], 1e-30)
    widths = np.ptp(profiles[steepest_indices], axis=1) / max_slopes
    return float(np.quantile(widths, parameters.width_quantile))


def _sample_contour(
    mask: UInt8Array, parameters: SharpnessParameters
) -> tuple[Float64Array, Float64Array] | None:
    """Return evenly spaced points of the longest contour, and their unit tangents."""
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    if not contours:
        return None
    points, radius = max(contours, key=len)[:, 0].astype(float), parameters.tangent_radius_px
    tangents = np.roll(points, radius, 0) - np.roll(points, -radius, 0)
    is_interior = ((points > radius) & (points < np.array(mask.shape[::-1]) - 1 - radius)).all(1)
    indices = np.flatnonzero(is_interior & tangents.any(1))
    if len(indices) < parameters.min_point_count:
        return None
    indices = indices[:: max(1, len(indices) // parameters.target_profile_count)]
    tangents = tangents[indices]
    return points[indices], tangents / np.linalg.norm(tangents, axis=1, keepdims=True)
