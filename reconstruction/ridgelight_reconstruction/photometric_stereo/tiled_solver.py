"""Solution of every pixel of a window, in bands and cache-sized chunks."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import BoolArray, Float32Array
from ridgelight_core.parallel import map_in_parallel
from ridgelight_core.progress import Progress
from ridgelight_reconstruction.photometric_stereo.indirect_light import subtract_indirect_light
from ridgelight_reconstruction.photometric_stereo.light_model import LightField, LightModel
from ridgelight_reconstruction.photometric_stereo.noise_model import NoiseModel
from ridgelight_reconstruction.photometric_stereo.normal_fitting import (
    find_valid_priors,
    fit_pixels,
    has_local_minima,
)
from ridgelight_reconstruction.photometric_stereo.observations import BandReader
from ridgelight_reconstruction.photometric_stereo.trimmed_least_squares import TILE_SIZE
from ridgelight_reconstruction.surface import ShadingModel

PixelIndices = slice | NDArray[np.intp]

_ZERO, _ONE, _MIN_INLIER_COUNT, _MAX_UINT8, _TINY, _MAX_RESIDUAL = map(
    np.float32, (0, 1, 3, 255, 1e-12, 10)
)
# Offsets in the kernel's scratch array.
_TOTAL, _INLIER_COUNT, _ERROR, _CLIPPED_COUNT, _X, _Y, _Z, _LENGTH, _VALID, _SCRATCH_SIZE = range(
    0, 10 * TILE_SIZE, TILE_SIZE
)


@dataclass(frozen=True)
class SolverParameters:
    """Parameters of the tiled solver. The values are empirical."""

    # Samples (pixels times lights) per chunk, sized for the CPU cache.
    chunk_sample_count: int = 48_000
    # Minimum number of pixels per chunk.
    min_chunk_pixel_count: int = 512
    # Minimum distance of a local minimum from the median of the neighbors.
    outlier_angle_rad: float = 0.06
    # Side of the median filter.
    neighborhood_px: int = 5
    # Valid part of the neighborhood, out of 255, above which its median is used.
    min_interior_coverage: int = 180


PARAMETERS = SolverParameters()


@dataclass(frozen=True)
class SolverContext:
    """The illumination and priors under which a window is solved.

    Attributes
    ----------
    light_model : LightModel
        The rig's lights.
    shading : ShadingModel
        With lobe weights relative to `median_brightness`, and any specular gains as (H, W).
    rays : (2, H, W) ndarray or None
        Viewing rays; None for an orthographic view.
    depth : (H, W) ndarray
        Approximate depth in mm, at which near lights are evaluated.
    coarse_normals : (H, W, 3) ndarray or None
        Normals of a coarser solution, zero where unknown.
    median_brightness : float
        Median brightness of the foreground, in counts.
    albedo : float
        Expected albedo; 0 for no albedo prior.
    """

    light_model: LightModel
    shading: ShadingModel
    rays: Float32Array | None
    depth: Float32Array
    coarse_normals: Float32Array | None
    median_brightness: float
    albedo: float = 0.0

    @property
    def is_model_fitted(self) -> bool:
        """Whether the shading model was fitted to the scan, not assumed to be Lambertian."""
        return self.light_model.has_near_lights or bool(self.shading.specular.lobe_weights.any())

    def normalize_counts(self, counts: Float32Array) -> Float32Array:
        """Convert (N, P) counts to intensities relative to the median brightness."""
        return counts * (1 / (self.light_model.divisors * np.float32(self.median_brightness)))

    def compute_light_field(self, pixel_indices: PixelIndices) -> LightField:
        """Return the illumination at flat `pixel_indices` of the window."""
        depth = self.depth.ravel()[pixel_indices]
        rays = (
            np.zeros((2, len(depth)), np.float32)
            if self.rays is None
            else _take_pixels(self.rays, pixel_indices)
        )
        return self.light_model.compute_field(rays, depth, self.shading.light_gains)


class NormalMaps(NamedTuple):
    """Per-pixel results, as in `Surface` and `Evidence`.

    `valid_mask` is true where a pixel has at least three inliers and faces the camera.
    """

    normals: Float32Array
    albedo: Float32Array
    residual: Float32Array
    clipped: NDArray[np.uint8]
    rejected: NDArray[np.uint8]
    valid_mask: BoolArray


def solve_normal_maps(
    reader: BandReader,
    context: SolverContext,
    mask: BoolArray | None,
    noise: NoiseModel | None,
    progress: Progress,
) -> NormalMaps:
    """Fit every pixel in `mask`; the others get the normal (0, 0, 1) and zero albedo.

    If `noise` is None, no sample is rejected. With a weak specular term, a pixel starts from its
    coarse normal if that is known. With a strong one, a normal that deviates from the median of its
    neighbors may be in a local minimum. It is fitted again from that median, and returns to its
    first value if the relief is real.
    """
    shape = reader.shape
    dtypes = np.float32, np.float32, np.uint8, np.uint8, np.bool_
    maps = NormalMaps(
        np.zeros((*shape, 3), np.float32), *(np.zeros(shape, dtype) for dtype in dtypes)
    )
    if mask is not None:
        maps.normals[..., 2] = 1
    for rows in progress(reader.split_rows(), "Solving"):
        values, clipped, _ = reader.read_rows(rows)
        solve_pixels = partial(
            _solve_pixels, values, clipped, rows.start * shape[1], context, noise, maps
        )
        band_mask = None if mask is None else mask[rows]
        prior_normals = None if context.coarse_normals is None else context.coarse_normals[rows]
        if prior_normals is not None and not has_local_minima(context.shading.specular):
            has_start = find_valid_priors(prior_normals) & (True if mask is None else mask[rows])
            solve_pixels(np.flatnonzero(has_start), prior_normals, True)
            band_mask = ~has_start if band_mask is None else band_mask & ~has_start
        solve_pixels(None if band_mask is None else np.flatnonzero(band_mask), prior_normals, False)
        if noise and has_local_minima(context.shading.specular):
            solve_pixels(*_find_outlier_normals(maps.normals[rows], maps.valid_mask[rows]), True)
    return maps


def _find_outlier_normals(
    normals: Float32Array, valid_mask: BoolArray
) -> tuple[NDArray[np.intp], Float32Array]:
    """Return the flat indices of normals that deviate from the local median, and that median."""
    median_normals = cv2.medianBlur(normals, PARAMETERS.neighborhood_px)
    median_normals /= np.sqrt(np.einsum("...k,...k", median_normals, median_normals) + _TINY)[
        ..., None
    ]
    # Near the mask boundary the median is dominated by unsolved pixels.
    is_interior = (
        cv2.blur(valid_mask.view(np.uint8) * np.uint8(255), (PARAMETERS.neighborhood_px,) * 2)
        > PARAMETERS.min_interior_coverage
    )
    is_outlier = np.einsum("...k,...k", normals, median_normals) < np.cos(
        PARAMETERS.outlier_angle_rad
    )
    return np.flatnonzero(is_outlier & is_interior & valid_mask), median_normals


def _solve_pixels(
    values: Float32Array,
    clipped: BoolArray,
    offset: int,
    context: SolverContext,
    noise: NoiseModel | None,
    maps: NormalMaps,
    pixel_indices: NDArray[np.intp] | None,
    prior_normals: Float32Array | None,
    is_only_start: bool,
) -> None:
    """Solve `pixel_indices`, or else all pixels, of the band at flat `offset`."""
    pixel_count = values[0].size if pixel_indices is None else len(pixel_indices)
    # An odd tile count keeps the rows of different lights from mapping to the same cache sets.
    chunk_size = (
        max(PARAMETERS.min_chunk_pixel_count, PARAMETERS.chunk_sample_count // len(values))
        // TILE_SIZE
        | 1
    ) * TILE_SIZE
    flattened = [array.reshape(-1, *array.shape[2:]) for array in maps]
    tolerance, sensor_std = (
        (noise.compute_tolerance(context.is_model_fitted), noise.sensor_std)
        if noise
        else (None, 0.0)
    )
    get_uniform_field = cache(lambda size: context.compute_light_field(np.arange(size)))

    def solve_chunk(chunk_start: int) -> None:
        chunk_stop = min(chunk_start + chunk_size, pixel_count)
        band_indices = (
            slice(chunk_start, chunk_stop)
            if pixel_indices is None
            else pixel_indices[chunk_start:chunk_stop]
        )
        window_indices = (
            np.arange(chunk_start, chunk_stop) if isinstance(band_indices, slice) else band_indices
        ) + offset
        if context.rays is None:
            light_field = get_uniform_field(len(window_indices))
        else:
            light_field = context.compute_light_field(window_indices)
        observed = context.normalize_counts(_take_pixels(values, band_indices))
        is_clipped = np.ascontiguousarray(_take_pixels(clipped, band_indices))
        coarse_normals = (
            None
            if prior_normals is None
            else prior_normals.reshape(-1, 3).take(window_indices - offset, 0).T.copy()
        )
        fit = fit_pixels(
            subtract_indirect_light(
                observed, is_clipped, light_field, context.shading.indirect_fraction
            ),
            is_clipped,
            light_field,
            context.shading.specular.select_pixels(window_indices),
            tolerance,
            coarse_normals,
            sensor_std,
            is_only_start,
            context.albedo,
        )
        _store_results(
            observed,
            is_clipped,
            fit.scaled_normals,
            fit.inliers,
            fit.residual,
            light_field.view_directions,
            window_indices,
            *flattened,
        )

    map_in_parallel(solve_chunk, range(0, pixel_count, chunk_size))


def _take_pixels(planes: NDArray[Any], pixel_indices: PixelIndices) -> NDArray[Any]:
    flattened = planes.reshape(len(planes), -1)
    return (
        flattened[:, pixel_indices]
        if isinstance(pixel_indices, slice)
        else flattened.take(pixel_indices, 1)
    )


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _store_results(
    values: Float32Array,
    is_clipped: BoolArray,
    scaled_normals: Float32Array,
    inliers: Float32Array,
    sample_residuals: Float32Array,
    view_directions: Float32Array,
    window_indices: NDArray[np.intp],
    normals: Float32Array,
    albedo: Float32Array,
    residual: Float32Array,
    clipped: NDArray[np.uint8],
    rejected: NDArray[np.uint8],
    valid_mask: BoolArray,
) -> None:
    """Write the fit of each pixel to the flattened maps at `window_indices`."""
    light_count, pixel_count = values.shape
    sample_count = np.float32(light_count)
    scratch = np.empty(_SCRATCH_SIZE, np.float32)
    for start in range(0, pixel_count, TILE_SIZE):
        size = min(TILE_SIZE, pixel_count - start)
        for p in range(_X):
            scratch[p] = 0
        for i in range(light_count):
            observed = values[i, start:]
            is_inlier = inliers[i, start:]
            errors = sample_residuals[i, start:]
            clipped_flags = is_clipped[i, start:]
            for p in range(size):
                # In attached shadow the prediction is zero, not negative.
                error, clip = min(errors[p], max(observed[p], _ZERO)), np.float32(clipped_flags[p])
                scratch[_TOTAL + p] += observed[p]
                scratch[_INLIER_COUNT + p] += is_inlier[p]
                scratch[_ERROR + p] += error * error * (_ONE - clip)
                scratch[_CLIPPED_COUNT + p] += clip
        xs, ys, zs = scaled_normals[0, start:], scaled_normals[1, start:], scaled_normals[2, start:]
        vx = view_directions[0, start:]
        vy = view_directions[1, start:]
        vz = view_directions[2, start:]
        for p in range(size):
            x, y, z = xs[p], ys[p], zs[p]
            length = np.sqrt(x * x + y * y + z * z)
            view_component = x * vx[p] + y * vy[p] + z * vz[p]
            is_determined = (
                min(scratch[_INLIER_COUNT + p], sample_count - scratch[_CLIPPED_COUNT + p])
                >= _MIN_INLIER_COUNT
            )
            inverse_length = _ONE / length if length > _TINY else _ZERO
            scratch[_X + p] = x * inverse_length
            scratch[_Y + p] = y * inverse_length
            scratch[_Z + p] = z * inverse_length if inverse_length else _ONE
            scratch[_LENGTH + p] = length
            scratch[_VALID + p] = view_component if is_determined else _ZERO
            rms = np.sqrt(
                scratch[_ERROR + p] / max(sample_count - scratch[_CLIPPED_COUNT + p], _ONE)
            )
            scratch[_ERROR + p] = min(
                rms * sample_count / max(scratch[_TOTAL + p], _TINY), _MAX_RESIDUAL
            )
            scratch[_CLIPPED_COUNT + p] = min(scratch[_CLIPPED_COUNT + p], _MAX_UINT8)
            scratch[_INLIER_COUNT + p] = min(sample_count - scratch[_INLIER_COUNT + p], _MAX_UINT8)
        tile_indices = window_indices[start:]
        for p in range(size):
            index = np.uint64(tile_indices[p])
            normals[index, 0] = scratch[_X + p]
            normals[index, 1] = scratch[_Y + p]
            normals[index, 2] = scratch[_Z + p]
            albedo[index] = scratch[_LENGTH + p]
            residual[index] = scratch[_ERROR + p]
            valid_mask[index] = scratch[_VALID + p] > 0
            clipped[index] = scratch[_CLIPPED_COUNT + p]
            rejected[index] = scratch[_INLIER_COUNT + p]
