"""Localization of the proximal interphalangeal (PIP) joint by its transverse wrinkles."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ridgelight_core.array_types import BoolArray, Float32Array, Float64Array
from ridgelight_recognition.geometry2d import downsample_for_stride, sample_strip, scale_coordinates
from ridgelight_recognition.landmarks.finger import Finger


@dataclass(frozen=True)
class JointParameters:
    """Parameters of joint localization, in finger widths unless stated otherwise.

    All values are empirical, from simulated fingers. Pixels are those of the resampled strip.
    """

    # Wrinkle response.
    resolution_px: int = 44  # pixels per finger width
    strip_half_width: float = 0.3
    min_relative_intensity: float = 0.05  # of the strip's mean; bounds the logarithm
    smoothing_sigma_px: float = 0.8
    box_size_px: tuple[int, int] = (5, 3)  # along, across
    clip_quantile: float = 0.92
    noise_quantile: float = 0.3

    # Rejection of rings and nail edges.
    profile_sigma: float = 0.05
    profile_kernel_px: int = 13
    max_log_step: float = 0.12  # change of log intensity over two pixels
    edge_exclusion_divisor: int = 3  # excluded length = finger width / divisor

    # Position along the finger.
    nail_length: float = 1.15
    tip_distance: float = 2.6
    tip_distance_sigma: float = 0.9
    density_sigma: float = 0.35
    wrinkle_half_length: float = 0.68
    iteration_count: int = 6

    # Local axis and direction.
    width_tolerance: float = 0.3  # relative deviation from the median width
    axis_sigma: float = 0.8
    distal_joint_distance: float = 1.3
    distal_joint_sigma: float = 0.25


JOINT_PARAMETERS = JointParameters()


class Joint(NamedTuple):
    """The center of a joint, the unit vector towards the fingertip, and the local finger width."""

    center: Float64Array
    direction: Float64Array
    width: float


def locate_pip_joint(
    images: Float32Array, finger: Finger, parameters: JointParameters = JOINT_PARAMETERS
) -> Joint:
    """Locate the PIP joint by mean shift on the density of transverse wrinkles.

    Parameters
    ----------
    images : (N, H, W) ndarray
        One photograph, or one registered frame for each light.
    finger : Finger
        The finger, in the pixels of `images`.
    parameters : JointParameters

    Returns
    -------
    Joint
        The joint, in the pixels of `images`.
    """
    point, direction = finger.fit_axis()
    positions = (finger.centerline - point) @ direction / finger.width
    sample_count = max(2, round((positions[-1] - positions[0]) * parameters.resolution_px))
    grid = positions[0] + np.arange(sample_count) / parameters.resolution_px
    start = point + grid[0] * finger.width * direction
    response = _measure_wrinkles(images, start, direction, finger.width, sample_count, parameters)
    tip_position = positions[-1] if finger.is_tip_visible else None
    joint_position = _find_density_mode(grid, response, tip_position, parameters)
    center = point + joint_position * finger.width * direction

    # A finger tapers and bends, so its axis and width are fitted again near the joint.
    weights = _evaluate_gaussian(positions - joint_position, parameters.axis_sigma) * (
        finger.select_inliers(parameters.width_tolerance) + 1e-9
    )
    point, direction = finger.fit_axis(weights)
    center = point + direction * ((center - point) @ direction)
    if _is_reversed(finger, grid - joint_position, response, parameters):
        direction = -direction
    return Joint(center, direction, float(np.average(finger.widths, weights=weights)))


def _evaluate_gaussian(offsets: Float64Array, sigma: float) -> Float64Array:
    return np.exp(-0.5 * (offsets / sigma) ** 2)


def _find_density_mode(
    grid: Float64Array,
    response: Float64Array,
    tip_position: float | None,
    parameters: JointParameters,
) -> float:
    """Run mean shift from the maximum of the wrinkle density times the prior on tip distance."""
    prior = np.ones(len(grid))
    if tip_position is not None:
        tip_distances = tip_position - grid
        response = response * (tip_distances > parameters.nail_length)
        prior = _evaluate_gaussian(
            tip_distances - parameters.tip_distance, parameters.tip_distance_sigma
        )
    density = _evaluate_gaussian(grid[:, None] - grid, parameters.density_sigma) @ response
    position = grid[((density + 1e-12) * prior).argmax()]
    for _ in range(parameters.iteration_count):
        window = np.exp(-0.5 * ((grid - position) / parameters.wrinkle_half_length) ** 4)
        position = np.average(grid, weights=np.sqrt(response + 1e-12) * window)
    return float(position)


def _is_reversed(
    finger: Finger, offsets: Float64Array, response: Float64Array, parameters: JointParameters
) -> bool:
    """Return whether the distal joint's wrinkles outweigh the taper, which perspective biases."""
    if finger.is_tip_visible or not finger.is_isolated:
        return False
    kernel = np.sign(offsets) * _evaluate_gaussian(
        np.abs(offsets) - parameters.distal_joint_distance, parameters.distal_joint_sigma
    )
    distal_excess = kernel @ response / (parameters.resolution_px * response.max() + 1e-12)
    return bool(distal_excess < -finger.taper)


def _measure_wrinkles(
    images: Float32Array,
    start: Float64Array,
    direction: Float64Array,
    width: float,
    sample_count: int,
    parameters: JointParameters,
) -> Float64Array:
    """Return the excess of transverse over longitudinal line energy at each axial sample."""
    shape = 2 * round(parameters.strip_half_width * parameters.resolution_px) + 1, sample_count
    energy, log_profiles = np.zeros(shape, np.float32), []
    for image in images:
        binned, factor = downsample_for_stride(image, width / parameters.resolution_px)
        step = direction * width / parameters.resolution_px / factor
        strip = sample_strip(binned, scale_coordinates(start, 1 / factor), step, shape)
        if not (mean_intensity := float(strip.mean())) > 0:
            continue
        log_strip = np.log(np.maximum(strip / mean_intensity, parameters.min_relative_intensity))
        log_strip = cv2.GaussianBlur(log_strip, (0, 0), parameters.smoothing_sigma_px)
        energy += cv2.Sobel(log_strip, -1, 2, 0) ** 2 - cv2.Sobel(log_strip, -1, 0, 2) ** 2
        log_profiles.append(log_strip.mean(0))
    if not log_profiles:
        return np.zeros(sample_count)
    # The square root and the clipping stop one deep wrinkle from dominating.
    median_energy = np.median(cv2.blur(energy[2:-2], parameters.box_size_px), axis=0)
    response = np.sqrt(np.maximum(median_energy, 0))
    response = np.minimum(response, np.quantile(response, parameters.clip_quantile))
    response = np.maximum(response - np.quantile(response, parameters.noise_quantile), 0)
    return np.asarray(response * _compute_skin_mask(np.array(log_profiles), parameters), float)


def _compute_skin_mask(log_profiles: Float32Array, parameters: JointParameters) -> BoolArray:
    """Return False near steps in intensity, which a ring or the edge of the nail causes."""
    sigma_px = parameters.profile_sigma * parameters.resolution_px
    smoothed = cv2.GaussianBlur(log_profiles, (parameters.profile_kernel_px, 1), sigma_px)
    rms_step = np.sqrt((cv2.Sobel(smoothed, -1, 1, 0, ksize=1) ** 2).mean(0))
    edge_mask = (rms_step > parameters.max_log_step).astype(np.uint8)[None]
    kernel = np.ones((1, parameters.resolution_px // parameters.edge_exclusion_divisor | 1))
    return np.asarray(cv2.dilate(edge_mask, kernel)[0] == 0)
