"""A Gaussian model of the background color of a photograph."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array, Float64Array
from ridgelight_recognition.geometry2d import downsample_image
from ridgelight_recognition.segmentation.foreground import segment_foreground


@dataclass(frozen=True)
class BackgroundParameters:
    """Parameters of the background model. All values are empirical."""

    samples_per_side: int = 48
    iteration_count: int = 3
    noise_sigma: float = 2.0  # 8-bit gray levels
    shadow_sigma: float = 0.15  # relative change of intensity at constant hue
    inlier_distance: float = 3.0  # Mahalanobis distance
    min_inlier_fraction: float = 0.3  # of the border samples
    uniform_inlier_fraction: float = 0.6  # of the border samples

    smoothing_sigma_px: float = 0.8
    thumbnail_size_px: int = 80
    saturation_quantile: float = 0.15  # of the foreground's distances


BACKGROUND_PARAMETERS = BackgroundParameters()


@dataclass(frozen=True, eq=False)
class BackgroundModel:
    """The color distribution of a background.

    Attributes
    ----------
    mean_color : (3,) ndarray
        Mean RGB value.
    whitening : (3, 3) ndarray
        Inverse Cholesky factor of the covariance.
    is_uniform : bool
        Whether the model fits most of the image border.
    """

    mean_color: Float64Array
    whitening: Float64Array
    is_uniform: bool


def fit_background_model(
    image: Float32Array, parameters: BackgroundParameters = BACKGROUND_PARAMETERS
) -> BackgroundModel:
    """Fit a Gaussian to the dominant color on the border of an (H, W, 3) RGB image.

    An arm may cross the border, so the fit starts from the densest third of the samples, and is
    repeated on its inliers.
    """
    grid = cv2.resize(image, (parameters.samples_per_side,) * 2, interpolation=cv2.INTER_NEAREST)
    samples = np.vstack([grid[1], grid[-2], grid[:, 1], grid[:, -2]]).astype(float)
    pair_distances = np.linalg.norm(samples[:, None] - samples, axis=2)
    neighbor_count = len(samples) // 3
    mode_index = np.sort(pair_distances)[:, neighbor_count].argmin()
    inliers = samples[np.argsort(pair_distances[mode_index])[:neighbor_count]]
    for _ in range(parameters.iteration_count):
        distances = compute_color_distances(samples[None], *_fit_gaussian(inliers, parameters))[0]
        min_threshold = np.quantile(distances, parameters.min_inlier_fraction)
        inliers = samples[distances <= max(parameters.inlier_distance, min_threshold)]
    inlier_fraction = (distances < parameters.inlier_distance).mean()
    is_uniform = bool(inlier_fraction > parameters.uniform_inlier_fraction)
    return BackgroundModel(*_fit_gaussian(inliers, parameters), is_uniform)


def compute_background_distance(
    image: Float32Array,
    model: BackgroundModel,
    parameters: BackgroundParameters = BACKGROUND_PARAMETERS,
) -> Float32Array:
    """Return the (H, W) Mahalanobis distance of an RGB image from the background color.

    The distance is clipped, so that the foreground has a constant value.
    """
    smoothed = cv2.GaussianBlur(image, (0, 0), parameters.smoothing_sigma_px)
    distances = compute_color_distances(smoothed, model.mean_color, model.whitening)
    thumbnail, _ = downsample_image(distances, parameters.thumbnail_size_px)
    foreground_distances = thumbnail[segment_foreground(thumbnail) > 0]
    max_distance = parameters.inlier_distance
    if foreground_distances.size:
        max_distance = float(np.quantile(foreground_distances, parameters.saturation_quantile))
    return np.minimum(distances, np.float32(max(max_distance, parameters.inlier_distance / 2)))


def _fit_gaussian(
    samples: Float64Array, parameters: BackgroundParameters
) -> tuple[Float64Array, Float64Array]:
    """Return the mean and the whitening matrix, regularized for noise and shadows."""
    mean_color = samples.mean(0)
    covariance = (
        np.cov(samples.T)
        + parameters.noise_sigma**2 * np.eye(3)
        + parameters.shadow_sigma**2 * np.outer(mean_color, mean_color)
    )
    return mean_color, np.linalg.inv(np.linalg.cholesky(covariance))


def compute_color_distances(
    image: NDArray[np.floating], mean_color: Float64Array, whitening: Float64Array
) -> Float32Array:
    """Return the (H, W) Mahalanobis distances of an (H, W, 3) image from a Gaussian color model."""
    affine = np.column_stack([whitening, -whitening @ mean_color])
    squared_distances = cv2.transform(np.square(cv2.transform(image, affine)), np.ones((1, 3)))
    return np.asarray(np.sqrt(squared_distances), np.float32)
