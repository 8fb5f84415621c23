"""Refinement of rigid motion by minimizing the residual of a low-rank shading model.

Within a small patch, every band-pass frame is a linear combination of three basis images: those of
the albedo and of the two surface slopes. Gauss-Newton iteration minimizes the residual outside that
subspace. The mixing weights are fitted per patch, regularized toward the light directions, so that
specular reflection and calibration errors cause no bias. Lengths are in working pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array, Float64Array

Poses = NDArray[np.float64]
"""(N, 3): the x and y shift of each frame, and its rotation in radians about the patch centroid."""


@dataclass(frozen=True)
class PatchParameters:
    """Parameters of the refinement, in working pixels. The values are empirical."""

    patch_side_px: int = 16
    max_patch_count: int = 64
    # Distance of patches from the silhouette and from shadows, which the model does not explain.
    clearance_px: int = 6
    # A pixel is shadowed if its darkest sample is below this fraction of its mean.
    shadow_ratio: float = 0.35
    # Added to the brightness before its logarithm, as a fraction of the maximum.
    log_offset: float = 0.005
    # Brightness ratio of Otsu's two classes below which the image has no background.
    min_foreground_contrast: int = 2
    # Regularization of the mixing weights toward the light directions.
    ridge_weight: float = 0.02
    # Added to the variance of each patch, as a fraction of the median variance.
    variance_floor: float = 0.2
    # Levenberg damping per squared pixel of displacement.
    damping: int = 10
    # Step size at which the iteration ends.
    tolerance_px: float = 0.03


PARAMETERS = PatchParameters()


class Patches(NamedTuple):
    """The band-pass frames and the P patches that are sampled from them.

    `offsets` holds the (P, 2) patch centers as (x, y) from their centroid `center`, and `radius` is
    the RMS length of the offsets.
    """

    bandpass_images: Float32Array
    center: NDArray[np.float64]
    offsets: NDArray[np.float64]
    radius: float


class PoseFit(NamedTuple):
    """Poses, and the geometric mean of the patches' residual variances."""

    poses: Poses
    residual_variance: float


def select_patches(
    bandpass_images: Float32Array, brightness_images: Sequence[Float32Array], poses: Poses
) -> Patches:
    """Select textured patches across the part of the foreground that no shadow covers.

    `brightness_images` have half the resolution of `bandpass_images`.
    """
    size = brightness_images[0].shape[::-1]
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    mean, minimum = np.zeros_like(brightness_images[0]), np.full_like(brightness_images[0], np.inf)
    for brightness, (x, y, _) in zip(brightness_images, poses / 2, strict=True):
        shifted = cv2.warpAffine(brightness, np.array([[1, 0, x], [0, 1, y]]), size, flags=flags)
        mean += shifted
        np.minimum(minimum, shifted, out=minimum)
    mean /= len(brightness_images)
    logarithm = cv2.log(mean + PARAMETERS.log_offset * mean.max() + 1e-12)
    gray = cv2.normalize(logarithm, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    _, foreground = cv2.threshold(gray, 0, 1, cv2.THRESH_OTSU)
    background_mean = cv2.mean(mean, 1 - foreground)[0]
    if cv2.mean(mean, foreground)[0] < PARAMETERS.min_foreground_contrast * background_mean:
        foreground[:] = 1
    usable = foreground & (minimum > PARAMETERS.shadow_ratio * mean)
    kernel_size = PARAMETERS.patch_side_px // 2 + PARAMETERS.clearance_px + 1
    usable = cv2.erode(usable, np.ones((kernel_size, kernel_size), np.uint8), borderValue=0)
    stride = PARAMETERS.patch_side_px // 4
    rows, columns = np.nonzero(usable[::stride, ::stride])
    if not len(rows):
        return Patches(bandpass_images, np.array(size, float), np.empty((0, 2)), 0.0)
    # Taking the highest energy of each run of candidates also distributes the patches.
    energy = cv2.blur(
        sum(abs(bandpass[::2, ::2]) for bandpass in bandpass_images[:: len(bandpass_images) // 3]),
        (8, 8),
    )
    runs = np.array_split(np.arange(len(rows)), min(len(rows), PARAMETERS.max_patch_count))
    strength = energy[stride * rows, stride * columns]
    selected = [run[strength[run].argmax()] for run in runs]
    centers = 2.0 * stride * np.c_[columns[selected], rows[selected]] + 0.5
    offsets = centers - centers.mean(0)
    return Patches(
        bandpass_images, centers.mean(0), offsets, float(np.sqrt((offsets**2).sum(1).mean()))
    )


def refine_poses(
    patches: Patches, poses: Poses, mixing: NDArray[np.float64], max_iteration_count: int
) -> PoseFit:
    """Refine the pose of each frame by damped Gauss-Newton iteration.

    Parameters
    ----------
    patches : Patches
        From `select_patches`; at least one.
    poses : (N, 3) ndarray
        Initial estimate.
    mixing : (N, K) ndarray
        Expected weight of each basis image in each frame.
    max_iteration_count : int
        Limit on the iterations.
    """
    frame_count, basis_count = mixing.shape
    mixing = np.ascontiguousarray(mixing)
    unmixing = np.ascontiguousarray(np.linalg.pinv(mixing))
    # The derivative of each patch's (x, y) with respect to a pose.
    pose_jacobian = np.zeros((len(patches.offsets), 2, 3))
    pose_jacobian[:, :, :2] = np.eye(2)
    pose_jacobian[:, :, 2] = patches.offsets[:, ::-1] * [-1, 1]
    jacobian_products = np.einsum("pau,pbv->pabuv", pose_jacobian, pose_jacobian).reshape(-1, 9)
    corners = patches.center + patches.offsets - (PARAMETERS.patch_side_px + 1) / 2
    scale = np.array([1, 1, patches.radius + PARAMETERS.patch_side_px])
    damping = PARAMETERS.damping * np.diag(np.tile(scale**2, frame_count))
    for _ in range(max_iteration_count):
        gram = _compute_gram_matrices(
            patches.bandpass_images,
            corners[:, None] + poses @ pose_jacobian.mT,
            unmixing.astype(np.float32),
            PARAMETERS.patch_side_px,
        )
        curvature, shift_gradient, variance = _linearize_patches(
            gram, mixing, unmixing, PARAMETERS.ridge_weight
        )
        variance /= PARAMETERS.patch_side_px**2 * (frame_count - basis_count)
        median_variance = np.median(variance)
        variance += PARAMETERS.variance_floor * median_variance + 1e-12
        # Downweight patches of high variance: errors from highlights and shadows are systematic.
        weights = ((1 + PARAMETERS.variance_floor) * median_variance + 1e-12) / variance**2
        hessian = curvature.reshape(frame_count**2, -1) @ (
            jacobian_products * weights.repeat(4)[:, None]
        )
        hessian = (
            hessian.reshape(frame_count, frame_count, 3, 3).swapaxes(1, 2).reshape(damping.shape)
        )
        gradient = shift_gradient.reshape(frame_count, -1) @ (
            pose_jacobian * weights[:, None, None]
        ).reshape(-1, 3)
        step = np.linalg.solve(hessian + damping, -gradient.ravel()).reshape(frame_count, 3)
        poses = poses + step
        if abs(step * scale).max() < PARAMETERS.tolerance_px:
            break
    return PoseFit(poses, float(np.exp(np.log(variance).mean())))


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _linearize_patches(
    gram: Float64Array, mixing: Float64Array, unmixing: Float64Array, ridge_weight: float
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Fit the mixing weights of each patch, and linearize its residual in the frames' shifts.

    Return the (N, N, P, 2, 2) curvatures, the (N, P, 2) gradients and the (P,) squared residuals.
    """
    frame_count, basis_count = mixing.shape
    curvature = np.empty((frame_count, frame_count, len(gram), 2, 2))
    gradient, squared_residual = np.zeros((frame_count, len(gram), 2)), np.zeros(len(gram))
    for patch in range(len(gram)):
        frames = gram[patch, :frame_count, :frame_count]
        cross_covariance = _multiply(unmixing, frames)
        basis_covariance, ridge = _multiply(cross_covariance, unmixing.T), 1e-12
        for k in range(basis_count):
            ridge += ridge_weight * basis_covariance[k, k]
        for k in range(basis_count):
            basis_covariance[k, k] += ridge
            for i in range(frame_count):
                cross_covariance[k, i] += ridge * mixing[i, k]
        weights = _solve_in_place(basis_covariance, cross_covariance)
        null_projection = _multiply(
            weights.T, _solve_in_place(_multiply(weights, weights.T), weights.copy())
        )
        for i, j in np.ndindex(frame_count, frame_count):
            null_projection[i, j] = (i == j) - null_projection[i, j]
            squared_residual[patch] += null_projection[i, j] * frames[i, j]
        # The gradient of a frame is its linear combination of the basis image gradients.
        for axis in range(2):
            products = _multiply(
                weights.T, gram[patch, frame_count + axis * basis_count :][:basis_count]
            )
            for i, j in np.ndindex(frame_count, frame_count):
                gradient[i, patch, axis] += products[i, j] * null_projection[i, j]
            for other_axis in range(2):
                start = frame_count + other_axis * basis_count
                pairs = _multiply(products[:, start : start + basis_count], weights)
                for i, j in np.ndindex(frame_count, frame_count):
                    curvature[i, j, patch, axis, other_axis] = pairs[i, j] * null_projection[i, j]
    return curvature, gradient, squared_residual


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _multiply(left: Float64Array, right: Float64Array) -> Float64Array:
    """Return the product of matrices that are too small for a BLAS call to pay."""
    product = np.empty((left.shape[0], right.shape[1]))
    for i in range(left.shape[0]):
        for j in range(right.shape[1]):
            total = 0.0
            for k in range(left.shape[1]):
                total += left[i, k] * right[k, j]
            product[i, j] = total
    return product


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", forceinline=True)
def _solve_in_place(matrix: Float64Array, values: Float64Array) -> Float64Array:
    """Return ``inv(matrix) @ values`` for a positive definite `matrix`, overwriting both."""
    for pivot in range(len(matrix)):
        for row in range(len(matrix)):
            factor = (matrix[row, pivot] - (row == pivot)) / matrix[pivot, pivot]
            for array in (matrix, values):
                for column in range(array.shape[1]):
                    array[row, column] -= factor * array[pivot, column]
    return values


@njit(cache=True, nogil=True, fastmath=True)
def _compute_gram_matrices(
    images: Float32Array, corners: Float64Array, unmixing: Float32Array, side: int
) -> Float64Array:
    """Return the Gram matrix of each patch's N frames and the x and y gradients of its K bases.

    `corners` is (P, N, 2). Each image of a patch is flat, with a stride of ``side + 5``.
    """
    basis_count, frame_count = unmixing.shape
    stride, signal_count = side + 5, frame_count + 2 * basis_count
    samples = np.empty((frame_count, (side + 2) * stride), np.float32)
    basis, gradient = np.empty_like(samples[0]), np.empty_like(samples[0])
    scratch = np.zeros((2, stride * stride + 3), np.float32)
    signals = np.empty((signal_count, side * side), np.float32)
    gram = np.empty((len(corners), signal_count, signal_count))
    for patch in range(len(corners)):
        for i in range(frame_count):
            _sample_patch(
                images[i], corners[patch, i, 0], corners[patch, i, 1], stride, scratch, samples[i]
            )
            _copy_square(samples[i, stride + 1 :], stride, signals[i], side)
        for k in range(basis_count):
            basis[:] = 0
            for i in range(frame_count):
                weight, source = np.float32(0.5) * unmixing[k, i], samples[i]
                for index in range(len(basis)):
                    basis[index] += weight * source[index]
            for axis, offset in enumerate((1, stride)):
                after, before = basis[stride + 1 + offset :], basis[stride + 1 - offset :]
                for index in range(side * stride):
                    gradient[index] = after[index] - before[index]
                _copy_square(gradient, stride, signals[frame_count + axis * basis_count + k], side)
        for i in range(signal_count):
            for j in range(i + 1):
                total = np.float32(0)
                for index in range(signals.shape[1]):
                    total += signals[i, index] * signals[j, index]
                gram[patch, i, j] = gram[patch, j, i] = total
    return gram


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _sample_patch(
    image: Float32Array, x: float, y: float, stride: int, scratch: Float32Array, patch: Float32Array
) -> None:
    """Sample a patch from corner (x, y) with a cubic B-spline, whose blur is nearly constant."""
    x = min(max(x, 1.0), image.shape[1] - stride + 0.999)
    y = min(max(y, 1.0), image.shape[0] - stride + 0.999)
    corner_index = (int(y) - 1) * image.shape[1] + int(x) - 1
    _copy_square(image.ravel()[corner_index:], image.shape[1], scratch[0], stride)
    for source, out, t, offset in (
        (scratch[0], scratch[1, :-3], x - int(x), 1),
        (scratch[1], patch, y - int(y), stride),
    ):
        a, d = np.float32((1 - t) ** 3 / 6), np.float32(t**3 / 6)
        b = np.float32(2 / 3 - t * t + t**3 / 2)
        c = np.float32(1) - a - b - d
        second, third, fourth = source[offset:], source[2 * offset :], source[3 * offset :]
        for index in range(len(out)):
            out[index] = (
                a * source[index] + b * second[index] + c * third[index] + d * fourth[index]
            )


@njit(cache=True, nogil=True)
def _copy_square(source: Float32Array, stride: int, output: Float32Array, side: int) -> None:
    """Copy the square at the start of the flat image `source` to contiguous `output`."""
    for row in range(side):
        for x in range(side):
            # An unsigned index needs no wraparound check.
            output[np.uint64(row * side + x)] = source[np.uint64(row * stride + x)]
