"""Evidence for a rigid trait, from the residual of a robust 3D registration.

All ears have the same folds, so the signs of their curvatures agree between non-mated samples too.
They differ in metric shape. The reference's points are registered to the probe's range image by
Gauss-Newton iterations on the point-to-plane distance, with projective correspondences. The motion
is affine in 3D, so it includes the parallax of an out-of-plane rotation. Geman-McClure weights with
a decreasing scale reject occlusions.
"""

import math

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array, Float64Array
from ridgelight_recognition.features.bandpass_gradients import blur_gaussian
from ridgelight_recognition.parameters import DepthRegistration
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.traits import TraitSpec, get_trait

POINT_SPACING_PX = 2
# The motion along each of the three axes is a linear combination of 1, x, y and z.
_TERM_COUNT = 4
_PARAMETER_COUNT = 3 * _TERM_COUNT
# Prior standard deviations of those coefficients; x and y are centered. Empirical, simulated ears.
_PRIOR_SIGMAS = np.array([[10, 0.02, 0.02, 0.2], [10, 0.02, 0.02, 0.2], [100, 1, 1, 0.01]])
_PRIOR_PRECISIONS = _PRIOR_SIGMAS.ravel() ** -2
# Levenberg-Marquardt damping, which outweighs the rounding errors of float32 sums.
_DAMPING = 1e-4
# A smoothed depth is valid if measured pixels have this fraction of the filter's weight, and their
# centroid is this near. Otherwise a shared mask border would count as agreeing relief.
_MIN_VALID_WEIGHT, _MAX_CENTROID_OFFSET_PX = 0.5, 0.3
# A point is occluded if so many of the points in the window around it are outliers.
_OCCLUSION_WINDOW, _MIN_OUTLIER_FRACTION = (7, 7), 0.15
# A smaller overlap is normalized like this one, because the registration overfits it.
_MIN_OVERLAP = 0.6


def get_reference_shape(spec: TraitSpec) -> tuple[int, int]:
    """Return the shape of the result of `sample_reference_depth` for a trait."""
    if spec.block_snd.depth_registration is None:
        return 0, 0
    return -(-spec.shape[0] // POINT_SPACING_PX), -(-spec.shape[1] // POINT_SPACING_PX)


def sample_reference_depth(roi: Roi) -> NDArray[np.float16]:
    """Return every second row and column of the range image; none without a registration."""
    parameters = get_trait(roi.trait).block_snd.depth_registration
    if parameters is None:
        return np.empty((0, 0), "<f2")
    depth = _compute_range_image(roi, parameters)[::POINT_SPACING_PX, ::POINT_SPACING_PX]
    limit = np.finfo(np.float16).max
    return depth.clip(-limit, limit).astype("<f2")


class RangeProbe:
    """The range image of a probe, with its gradients. Its methods are thread-safe."""

    def __init__(self, roi: Roi, parameters: DepthRegistration) -> None:
        self._parameters = parameters
        depth = _compute_range_image(roi, parameters)
        row_slopes, column_slopes = np.gradient(depth)
        self._surface = np.dstack([depth, column_slopes, row_slopes])
        self._scales = np.geomspace(*parameters.residual_scales_px, parameters.iteration_count)

    def register_reference(
        self, reference_depth: NDArray[np.float16], initial_poses: Float32Array
    ) -> tuple[float, Float32Array]:
        """Return the registration with the most evidence.

        Parameters
        ----------
        reference_depth : ndarray
            From `sample_reference_depth`.
        initial_poses : (P, 2, 3) ndarray
            Affine maps from the reference's (column, row) to the probe's, besides the identity.

        Returns
        -------
        evidence : float
            Log-likelihood ratio per point of the reference.
        pose : (2, 3) ndarray
            The refined pose, without the parallax.
        """
        depth, results = reference_depth.astype(np.float32), []
        for initial_pose in (np.eye(2, 3, dtype=np.float32), *initial_poses):
            probe_depth, moved_depth, transform = _register_points(
                self._surface, depth, initial_pose, self._scales
            )
            if _is_nearly_rigid(transform, self._parameters.max_stretch):
                evidence = _compute_evidence(probe_depth, moved_depth, self._parameters)
                results.append((evidence, np.ascontiguousarray(transform[:2, [0, 1, 3]])))
            else:
                results.append((0.0, initial_pose))
        return max(results, key=lambda result: result[0])


def _compute_range_image(roi: Roi, parameters: DepthRegistration) -> Float32Array:
    """Return the (H, W) smoothed depth in pixels, without its mean; NaN where it is unmeasured."""
    valid_mask = np.ones(roi.depth.shape, bool) if roi.valid is None else roi.valid
    offset = roi.depth[valid_mask].mean() if valid_mask.any() else 0
    depth = ((roi.depth - offset) * valid_mask / roi.pixel_mm).astype(np.float32)
    sigma = parameters.smoothing_sigma_px
    # Odd reflection continues a slope, where even reflection would add a fold along the border.
    margin = math.ceil(3 * sigma)
    padded = np.pad(depth, margin, "reflect", reflect_type="odd")
    smoothed = blur_gaussian(padded, sigma)[margin:-margin, margin:-margin]
    weights = blur_gaussian(valid_mask.astype(np.float32), sigma)
    centroid_offsets = sigma**2 * np.hypot(*np.gradient(weights))
    is_biased = centroid_offsets > _MAX_CENTROID_OFFSET_PX * weights
    weights[is_biased | (weights < _MIN_VALID_WEIGHT)] = np.nan
    return smoothed / weights


def _is_nearly_rigid(transform: Float32Array, max_stretch: float) -> bool:
    """Test the singular values: a degenerate transform projects any surface onto a tilted plane."""
    if not np.isfinite(transform).all():
        return False
    stretches = np.linalg.svd(transform[:, :3], compute_uv=False)
    return bool(1 / max_stretch <= stretches.min() and stretches.max() <= max_stretch)


def _compute_evidence(
    probe_depth: Float32Array, reference_depth: Float32Array, parameters: DepthRegistration
) -> float:
    """Return the log-ratio per point of the mated and non-mated Cauchy likelihoods of residuals.

    Their scales differ only where both surfaces have relief. A flat, occluded or unmeasured point
    has a ratio of 1, so it counts neither for nor against a match. The sum is divided by the root
    of the overlap, so that its non-mated variance does not depend on it.
    """
    residuals = probe_depth - reference_depth
    slopes = np.array([np.gradient(d, POINT_SPACING_PX) for d in (probe_depth, reference_depth)])
    valid_mask = np.isfinite(residuals + slopes.sum(axis=(0, 1)))
    outliers = (abs(residuals) > parameters.occlusion_residual_px).astype(np.float32)
    valid_mask &= cv2.blur(outliers, _OCCLUSION_WINDOW) < _MIN_OUTLIER_FRACTION
    if not valid_mask.any():
        return 0.0
    sigma = parameters.relief_sigma_px / POINT_SPACING_PX
    slopes = np.where(valid_mask, slopes, 0)
    weights = blur_gaussian(valid_mask.astype(np.float32), sigma)[valid_mask]

    def average_locally(image: Float32Array) -> Float32Array:
        return blur_gaussian(image, sigma)[valid_mask] / weights

    probe_variance, reference_variance = (
        average_locally(p * p + q * q) - average_locally(p) ** 2 - average_locally(q) ** 2
        for p, q in slopes
    )
    relief = np.minimum(probe_variance, reference_variance).clip(0)
    reference_slopes = slopes[1][:, valid_mask]
    steepness = np.square(reference_slopes - reference_slopes.mean(1, keepdims=True)).sum(0)
    squares = np.square(residuals[valid_mask])
    mated = parameters.depth_noise_px**2 + parameters.lateral_noise_px**2 * steepness
    saturation = 1 + relief / parameters.max_relief**2
    non_mated = mated + parameters.relief_gain_px**2 * relief / saturation
    log_ratios = np.log(np.sqrt(mated / non_mated) * (non_mated + squares) / (mated + squares))
    evidence = log_ratios + parameters.point_bias * (1 - mated / non_mated)
    overlap = max(len(evidence) / valid_mask.size, _MIN_OVERLAP)
    return float(evidence.sum()) / valid_mask.size / math.sqrt(overlap)


@njit(cache=True, nogil=True, error_model="numpy")
def _register_points(
    surface: Float32Array, depth: Float32Array, pose: Float32Array, scales: Float64Array
) -> tuple[Float32Array, Float32Array, Float32Array]:
    """Return the probe's depth at the moved points, their own depth, and the (3, 4) transform."""
    terms, points = _create_points(depth, pose)
    samples, motion = np.empty_like(points), np.zeros(_PARAMETER_COUNT)
    jacobian = np.empty((_PARAMETER_COUNT + 1, depth.size), np.float32)
    _sample_surface(surface, points, samples)
    transform = np.zeros((3, 4), np.float32)
    transform[2, 0], transform[2, 1] = _add_median_plane(samples[0], points[2], depth.shape[1])
    transform[2, 2] = 1
    for scale in scales:
        _fill_jacobian(terms, points[2], samples, np.float32(scale), jacobian)
        step = _solve_normal_equations(jacobian, motion)
        for index in range(_PARAMETER_COUNT):
            motion[index] += step[index]
            coordinates, term = points[index // _TERM_COUNT], terms[index % _TERM_COUNT]
            for i in range(depth.size):
                coordinates[i] += np.float32(step[index]) * term[i]
        _sample_surface(surface, points, samples)
    for axis in range(2):
        transform[axis, 0], transform[axis, 1], transform[axis, 3] = pose[axis]
    for axis in range(3):
        shift, per_x, per_y, per_z = motion[axis * _TERM_COUNT : (axis + 1) * _TERM_COUNT]
        transform[axis, 0] += per_x
        transform[axis, 1] += per_y
        transform[axis, 2] += per_z
        transform[axis, 3] += shift + per_x * terms[1, 0] + per_y * terms[2, 0]
    return samples[0].reshape(depth.shape), points[2].reshape(depth.shape), transform


@njit(cache=True, nogil=True)
def _create_points(depth: Float32Array, pose: Float32Array) -> tuple[Float32Array, Float32Array]:
    """Return the (4, N) terms of the motion, and the (3, N) points at `pose`."""
    height, width = depth.shape
    terms = np.ones((_TERM_COUNT, depth.size), np.float32)
    points = np.empty((3, depth.size), np.float32)
    for i in range(depth.size):
        row, column = divmod(i, width)
        x, y, z = POINT_SPACING_PX * column, POINT_SPACING_PX * row, depth[row, column]
        terms[1, i] = x - POINT_SPACING_PX * width / 2
        terms[2, i] = y - POINT_SPACING_PX * height / 2
        terms[3, i] = z if np.isfinite(z) else 0
        for axis in range(2):
            points[axis, i] = pose[axis, 0] * x + pose[axis, 1] * y + pose[axis, 2]
        points[2, i] = z
    return terms, points


@njit(cache=True, nogil=True)
def _sample_surface(surface: Float32Array, points: Float32Array, samples: Float32Array) -> None:
    """Fill the (3, N) `samples` by bilinear interpolation, and with NaN outside `surface`."""
    for i in range(points.shape[1]):
        x, y = points[0, i], points[1, i]
        if not (0 <= x < surface.shape[1] - 1 and 0 <= y < surface.shape[0] - 1):
            samples[0, i] = samples[1, i] = samples[2, i] = np.nan
            continue
        left, top = np.uint32(x), np.uint32(y)
        right, bottom = np.uint32(left + 1), np.uint32(top + 1)
        dx, dy = x - np.float32(left), y - np.float32(top)
        for k in range(3):
            upper = surface[top, left, k] + dx * (surface[top, right, k] - surface[top, left, k])
            lower = surface[bottom, left, k] + dx * (
                surface[bottom, right, k] - surface[bottom, left, k]
            )
            samples[k, i] = upper + dy * (lower - upper)


@njit(cache=True, nogil=True)
def _add_median_plane(target: Float32Array, depth: Float32Array, width: int) -> Float64Array:
    """Add to `depth` the median plane of ``target - depth``, and return its slopes per pixel."""
    lag, plane_slopes = width // 4, np.zeros(2)
    for axis, stride in enumerate((1, width)):
        slopes, count = np.zeros(len(depth), np.float32), 0
        for i in range(0, len(depth) - lag * stride, 3):
            j = i + lag * stride
            slope = (target[j] - depth[j] - target[i] + depth[i]) / lag
            if np.isfinite(slope) and j % width >= i % width:
                slopes[count] = slope
                count += 1
        median = np.median(slopes[: max(count, 1)])
        plane_slopes[axis] = median / POINT_SPACING_PX
        for i in range(len(depth)):
            depth[i] += median * (i % width if stride == 1 else i // width)
    depth += np.nanmedian(target[::3] - depth[::3])
    return plane_slopes


@njit(cache=True, nogil=True, error_model="numpy")
def _fill_jacobian(
    terms: Float32Array,
    depth: Float32Array,
    samples: Float32Array,
    scale: np.float32,
    jacobian: Float32Array,
) -> None:
    """Fill the weighted derivatives of the residuals, and in the last row the residuals."""
    factors, one = np.zeros((3, len(depth)), np.float32), np.float32(1)
    for i in range(len(depth)):
        residual, slope_x, slope_y = samples[0, i] - depth[i], samples[1, i], samples[2, i]
        variance = scale * scale * (one + slope_x * slope_x + slope_y * slope_y)
        weight = np.sqrt(variance) / (variance + residual * residual)
        jacobian[-1, i] = 0
        if np.isfinite(weight):
            factors[0, i], factors[1, i], factors[2, i] = (
                weight * slope_x,
                weight * slope_y,
                -weight,
            )
            jacobian[-1, i] = weight * residual
    for index in range(_PARAMETER_COUNT):
        row, factor, term = (
            jacobian[index],
            factors[index // _TERM_COUNT],
            terms[index % _TERM_COUNT],
        )
        for i in range(len(depth)):
            row[i] = factor[i] * term[i]


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _solve_normal_equations(jacobian: Float32Array, motion: Float64Array) -> Float64Array:
    """Return the Gauss-Newton step, with a zero-mean Gaussian prior on `motion`."""
    count = _PARAMETER_COUNT
    system = np.empty((count, count + 1))
    for row in range(count):
        for column in range(row, count + 1):
            first, second, total = jacobian[row], jacobian[column], np.float32(0)
            for i in range(len(first)):
                total += first[i] * second[i]
            system[row, column] = total
        system[row, row] = system[row, row] * (1 + _DAMPING) + _PRIOR_PRECISIONS[row]
        system[row, count] += _PRIOR_PRECISIONS[row] * motion[row]
    # Gaussian elimination on the upper triangle; the matrix is positive definite.
    for pivot in range(count):
        for row in range(pivot + 1, count):
            factor = system[pivot, row] / system[pivot, pivot]
            for column in range(row, count + 1):
                system[row, column] -= factor * system[pivot, column]
    step = np.zeros(count)
    for row in range(count - 1, -1, -1):
        remainder = system[row, count]
        for column in range(row + 1, count):
            remainder += system[row, column] * step[column]
        step[row] = -remainder / system[row, row]
    return step
