"""Estimation of the subject's rigid motion between frames under different lights.

Intensity-based registration is biased by shading: a crease appears to shift with the light.
Cross-correlation between adjacent lights therefore gives only the initial estimate, which
`photometric_refinement` refines.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import DARK, Scan
from ridgelight_core.array_types import Float32Array, Float64Array, UInt8Array
from ridgelight_core.parallel import limit_blas_threads, map_in_parallel, start_task
from ridgelight_reconstruction.binning import bin_image
from ridgelight_reconstruction.registration.photometric_refinement import (
    Patches,
    Poses,
    refine_poses,
    select_patches,
)


@dataclass(frozen=True)
class RegistrationParameters:
    """Parameters of motion estimation. The values are empirical unless derived."""

    # Frames are binned to about the pixel count of this width and aspect ratio (640 x 512).
    working_width_px: int = 640
    working_aspect_ratio: float = 1.25
    # Smaller frames are not registered.
    min_frame_side_px: int = 64
    # RMS displacement below which resampling would cause more error than the motion.
    min_motion_px: float = 0.2
    # Gaussian that the band-pass filter subtracts.
    bandpass_sigma_px: float = 1.7
    # Lower bound of the contrast's divisor, as a fraction of the mean brightness.
    brightness_floor: float = 0.5
    # Multiple of that floor in the divisor of the contrast that is correlated.
    correlation_floor_factor: int = 4
    # Contrast is clipped to this fraction of the brightness, so that the silhouette does not
    # dominate.
    max_contrast: float = 0.03
    # Dilation of a mask at half the working size, so that it includes the silhouette.
    mask_margin_px: int = 3
    # Minimum height of a correlation peak in standard deviations; noise reaches about 6.
    min_peak_sigma_count: int = 8
    # Regularization of the regression of shifts on light directions.
    shading_bias_ridge: float = 0.5
    # Iteration limits of the fit with shading, and of the fit with albedo only.
    shading_iteration_count: int = 20
    albedo_iteration_count: int = 3
    # Ratio of their residual variances from which the subject has shading. Noise lowers it to 1.2
    # for shallow creases, whose relief the bias of the albedo fit would cancel.
    min_shading_variance_ratio: float = 1.15


PARAMETERS = RegistrationParameters()


@dataclass(frozen=True, eq=False)
class Motion:
    """The rigid motion of the subject during a scan.

    Attributes
    ----------
    transforms : (N, 2, 3) ndarray
        Affine maps from (x, y) in the reference frame to (x, y) in the frame of each light.
    largest_px : float
        Largest displacement between consecutive steps of the scan, in pixels.
    reference : int
        Index of the light whose transform is the identity: that of the primary band which is
        nearest in time to the ambient frame.
    """

    transforms: NDArray[np.float64]
    largest_px: float
    reference: int = 0

    def with_lights(self, indices: Sequence[int]) -> Motion:
        """Return the motion of ``scan.with_lights(indices)``, in the same reference frame."""
        reference = indices.index(self.reference) if self.reference in indices else 0
        return replace(self, transforms=self.transforms[list(indices)], reference=reference)


class _FrameFeatures(NamedTuple):
    """The brightness of a frame and the spectrum of its contrast, at half the working size."""

    brightness: Float32Array
    spectrum: Float32Array


class Aligner:
    """Incremental motion estimation while a scan is captured.

    Pass `add` as the scanner's ``on_frame``, then call `motion`. The result equals
    `estimate_motion` of the finished scan exactly. An instance is not thread-safe.

    Parameters
    ----------
    rig : Rig
        The rig that captures the scan.
    mask : ndarray, optional
        1 on the subject, at any resolution. It excludes a textured background and shadows.
    """

    def __init__(self, rig: Rig, mask: UInt8Array | None = None) -> None:
        self._mask = mask
        # Internally, a light's number is its index in the primary band.
        self._rig, self._light_indices = rig, rig.primary_indices
        self._directions = rig.compute_light_directions()[self._light_indices]
        lateral = self._directions[:, :2] - self._directions[:, :2].mean(0)
        ring_order = np.argsort(np.arctan2(lateral[:, 1], lateral[:, 0])).tolist()
        self._neighbor_pairs = list(zip(ring_order, ring_order[1:] + ring_order[:1], strict=True))
        self._order: list[int] = []
        self._frames: dict[int, _FrameFeatures] = {}
        self._pair_shifts: dict[tuple[int, int], NDArray[np.float64]] = {}
        self._bandpass_images = np.empty((0, 0, 0), np.float32)
        self._paired_lights = {light for pair in _pair_secondary_lights(rig) for light in pair}
        self._paired_frames: dict[int, NDArray[Any]] = {}
        self._bin_factor = 1

    def add(self, step: int, light: int, pixels: NDArray[Any]) -> None:
        """Add the (H, W) `pixels` captured at `step` under `light`. Step 0 begins a new scan."""
        self._add_frames(step, [light], lambda _: pixels, pixels.shape)

    def _add_frames(
        self,
        first_step: int,
        lights: Sequence[int],
        get_pixels: Callable[[int], NDArray[Any]],
        shape: tuple[int, ...],
    ) -> None:
        """Add the frames of consecutive steps, which are processed in parallel."""
        if first_step == 0 or not self._order:
            self._order, self._frames, self._pair_shifts = [], {}, {}
            self._bin_factor = _compute_bin_factor(shape)
            working_shape = (size // (2 * self._bin_factor) * 2 for size in shape)
            self._bandpass_images = np.empty((len(self._directions), *working_shape), np.float32)
        indices = [index for index, light in enumerate(self._light_indices) if light in lights]
        self._order += lights
        for light in self._paired_lights.intersection(lights):
            self._paired_frames[light] = get_pixels(light).copy()
        if min(shape) < PARAMETERS.min_frame_side_px:
            return

        def add_frame(index: int) -> None:
            self._frames[index] = _compute_frame_features(
                get_pixels(self._light_indices[index]),
                self._rig,
                self._mask,
                self._bandpass_images[index],
            )

        def estimate_pair_shift(pair: tuple[int, int]) -> Float64Array:
            return 2 * _estimate_shift(*(self._frames[index].spectrum for index in pair))

        map_in_parallel(add_frame, indices)
        pairs = [
            pair
            for pair in self._neighbor_pairs
            if set(pair) & set(indices) and set(pair) <= self._frames.keys()
        ]
        self._pair_shifts.update(
            zip(pairs, map_in_parallel(estimate_pair_shift, pairs), strict=True)
        )

    @limit_blas_threads()
    def motion(self) -> Motion:
        """Return the motion of the scan; raise `ValueError` if a light's frame is missing."""
        if sorted(set(self._order) - {DARK}) != list(range(len(self._rig.lights))):
            raise ValueError("the aligner needs one frame for each light")
        motion = self._estimate_primary_motion()
        return extend_motion(motion, self._rig, self._paired_frames.__getitem__, self._mask)

    def _estimate_primary_motion(self) -> Motion:
        light_count, order = len(self._directions), self._order
        steps = np.array([order.index(light) for light in self._light_indices])
        reference_step = order.index(DARK) if DARK in order else light_count // 2
        reference = int(np.lexsort([steps, abs(steps - reference_step)])[0])
        identity = Motion(np.tile(np.eye(2, 3), (light_count, 1, 1)), 0.0, reference)
        if not np.any(list(self._pair_shifts.values())):
            return identity
        brightness_images = [self._frames[light].brightness for light in range(light_count)]
        poses = self._accumulate_shifts()
        poses -= poses[reference]
        patches = select_patches(self._bandpass_images, brightness_images, poses)
        poses = self._refine_motion(patches, poses, steps, reference)
        poses = poses - poses[reference]

        displacements = self._bin_factor * poses * [1, 1, patches.radius]
        if displacements.var(0).sum() < PARAMETERS.min_motion_px**2:
            return identity
        temporal_order = np.argsort(steps)
        increments = np.linalg.norm(
            np.diff(displacements[temporal_order], axis=0), axis=1
        ) / np.diff(steps[temporal_order])
        center = self._bin_factor * (patches.center + 0.5) - 0.5
        transforms = _build_affine_transforms(poses, center, self._bin_factor)
        return Motion(transforms, float(increments.max()), reference)

    def _accumulate_shifts(self) -> Poses:
        """Sum the shifts around the ring, distributing the loop-closure error evenly."""
        pair_shifts = np.array([self._pair_shifts[pair] for pair in self._neighbor_pairs])
        poses = np.zeros((len(pair_shifts), 3))
        poses[[last for _, last in self._neighbor_pairs], :2] = np.cumsum(
            pair_shifts - pair_shifts.mean(0), axis=0
        )
        return poses

    def _refine_motion(
        self, patches: Patches, poses: Poses, steps: NDArray[np.int_], reference: int
    ) -> Poses:
        """Return `poses` refined by the model that fits better: shading, or albedo only."""
        initial_poses = _remove_shading_bias(poses, self._directions, steps)
        albedo_mixing = np.ones((len(poses), 1))
        mixing = np.c_[albedo_mixing, self._directions[:, :2] - self._directions[:, :2].mean(0)]
        # Three frames fit a rank-3 model under any motion.
        if not len(patches.offsets) or len(poses) <= mixing.shape[1]:
            return initial_poses
        # On a flat print, texture that moves with the light would be mistaken for shading.
        get_albedo_fit = start_task(
            refine_poses, patches, poses, albedo_mixing, PARAMETERS.albedo_iteration_count
        )
        shading_fit = refine_poses(
            patches,
            initial_poses - initial_poses[reference],
            mixing,
            PARAMETERS.shading_iteration_count,
        )
        albedo_fit = get_albedo_fit()
        if (
            albedo_fit.residual_variance
            < PARAMETERS.min_shading_variance_ratio * shading_fit.residual_variance
        ):
            return albedo_fit.poses
        return shading_fit.poses


def estimate_motion(scan: Scan, mask: UInt8Array | None = None) -> Motion:
    """Estimate the translation and rotation of the subject in each frame.

    Parameters
    ----------
    scan : Scan
        The frames, and the order in which they were captured.
    mask : ndarray, optional
        As in `Aligner`.

    Returns
    -------
    Motion
        For the `motion` parameter of `reconstruct`. A static scan gives exact identities.
    """
    aligner = Aligner(scan.rig, mask)
    order = scan.order or range(len(scan.frames))
    aligner._add_frames(0, order, scan.frames.__getitem__, scan.shape)
    return aligner.motion()


def extend_motion(
    motion: Motion,
    rig: Rig,
    get_pixels: Callable[[int], NDArray[Any]],
    mask: UInt8Array | None = None,
) -> Motion:
    """Return the motion of all lights of `rig`, given the `motion` of its primary band.

    Another band does not fit the shading model, so each of its frames is correlated with that of
    the nearest primary light. `get_pixels` returns the frame of a light. `mask` is as in `Aligner`.
    """
    transforms = np.empty((len(rig.lights), 2, 3))
    transforms[rig.primary_indices] = motion.transforms
    for primary, secondary in _pair_secondary_lights(rig):
        transforms[secondary] = transforms[primary]
        frames = get_pixels(primary), get_pixels(secondary)
        if min(shape := frames[0].shape) >= PARAMETERS.min_frame_side_px and motion.largest_px:
            spectra = (_compute_frame_features(frame, rig, mask).spectrum for frame in frames)
            transforms[secondary, :, 2] += (
                2 * _compute_bin_factor(shape) * _estimate_shift(*spectra)
            )
    return Motion(transforms, motion.largest_px, rig.primary_indices[motion.reference])


def _pair_secondary_lights(rig: Rig) -> list[tuple[int, int]]:
    """Return the index of the nearest primary light, and its own, for each secondary light."""
    directions, primary = rig.compute_light_directions(), rig.primary_indices
    return [
        (primary[np.argmax(directions[primary] @ directions[index])], index)
        for index in rig.secondary_indices
    ]


def _compute_bin_factor(shape: tuple[int, ...]) -> int:
    width = math.sqrt(math.prod(shape) * PARAMETERS.working_aspect_ratio)
    return max(1, round(width / PARAMETERS.working_width_px))


def _compute_frame_features(
    pixels: NDArray[Any], rig: Rig, mask: UInt8Array | None, bandpass: Float32Array | None = None
) -> _FrameFeatures:
    """Return the features, and write the band-pass image at working size to `bandpass`, if any."""
    factor = _compute_bin_factor(pixels.shape)
    black_level = rig.levels.black_level
    rows, columns = (size // (2 * factor) * 2 for size in pixels.shape)
    cropped = pixels[: rows * factor, : columns * factor]
    if bandpass is None:
        half_image = bin_image(cropped, 2 * factor)[0]
    else:
        working_image = cv2.GaussianBlur(bin_image(cropped, factor)[0], (5, 5), 0)
        half_image = cv2.resize(
            working_image, (columns // 2, rows // 2), interpolation=cv2.INTER_AREA
        )
    brightness = np.maximum(cv2.GaussianBlur(half_image, (5, 5), 0) - np.float32(black_level), 0)
    # The floor keeps noise in the dark background from being amplified.
    floor = np.float32(PARAMETERS.brightness_floor * cv2.mean(brightness)[0] + 1e-12)
    if bandpass is not None:
        cv2.GaussianBlur(working_image, (7, 7), PARAMETERS.bandpass_sigma_px, bandpass)
        _normalize_detail(working_image.ravel(), bandpass.ravel(), np.float32(black_level), floor)
        # A second pass removes the broad highlight on a finger, which moves with the light.
        cv2.GaussianBlur(working_image, (7, 7), PARAMETERS.bandpass_sigma_px, bandpass)
        np.subtract(working_image, bandpass, out=bandpass)
    contrast = (half_image - np.float32(black_level) - brightness) / (
        brightness + PARAMETERS.correlation_floor_factor * floor
    )
    if mask is not None:
        mask = cv2.resize(mask, brightness.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        brightness *= mask
        contrast *= cv2.dilate(mask, None, iterations=PARAMETERS.mask_margin_px)
    padded = np.zeros([cv2.getOptimalDFTSize(size) for size in brightness.shape], np.float32)
    np.clip(
        contrast,
        -PARAMETERS.max_contrast,
        PARAMETERS.max_contrast,
        out=padded[: rows // 2, : columns // 2],
    )
    return _FrameFeatures(brightness, cv2.dft(padded))


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _normalize_detail(
    image: Float32Array, lowpass: Float32Array, black_level: np.float32, floor: np.float32
) -> None:
    """Replace `image` by its difference from `lowpass`, relative to the brightness."""
    for index in range(len(image)):
        image[index] = (image[index] - lowpass[index]) / max(lowpass[index] - black_level, floor)


def _estimate_shift(first: Float32Array, second: Float32Array) -> NDArray[np.float64]:
    """Return the (x, y) cross-correlation peak of two spectra; zero if it is not significant."""
    product = cv2.mulSpectrums(second, first, 0, conjB=True)
    correlation = cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT)
    _, peak_value, _, (x, y) = cv2.minMaxLoc(correlation)
    if (
        peak_value
        <= PARAMETERS.min_peak_sigma_count * cv2.norm(correlation) / correlation.size**0.5
    ):
        return np.zeros(2)
    shift = []
    for line, peak in ((correlation[y], x), (correlation[:, x], y)):
        before, center_value, after = line.take([peak - 1, peak, peak + 1], mode="wrap").tolist()
        subpixel_offset = (after - before) / (2 * (2 * center_value - before - after) + 1e-30)
        shift.append((peak + len(line) // 2) % len(line) - len(line) // 2 + subpixel_offset)
    return np.array(shift)


def _remove_shading_bias(
    poses: Poses, directions: NDArray[np.float64], steps: NDArray[Any]
) -> Poses:
    """Regress out the shift that correlates with the light; the light order is shuffled."""
    temporal_order = np.argsort(steps)
    lateral = directions[:, :2] / directions[:, :2].std()
    light_increments = np.diff(lateral[temporal_order], axis=0)
    increments = np.diff(poses[temporal_order], axis=0)
    return poses - lateral @ np.linalg.solve(
        light_increments.T @ light_increments + PARAMETERS.shading_bias_ridge * np.eye(2),
        light_increments.T @ increments,
    )


def _build_affine_transforms(
    poses: Poses, center: NDArray[np.float64], factor: int
) -> NDArray[np.float64]:
    cos, sin = np.cos(poses[:, 2]), np.sin(poses[:, 2])
    rotations = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1)
    return np.dstack([rotations, center + factor * poses[:, :2] - rotations @ center])
