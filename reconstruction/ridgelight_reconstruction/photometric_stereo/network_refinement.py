"""Refinement of normals with the neural network, where the shading model does not fit."""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from ridgelight_core.array_types import BoolArray, Float32Array
from ridgelight_core.parallel import run_in_parallel
from ridgelight_core.progress import Progress
from ridgelight_reconstruction.normal_network.architecture import RECEPTIVE_RADIUS
from ridgelight_reconstruction.normal_network.features import SLOT_COUNT
from ridgelight_reconstruction.normal_network.inference import predict_normals
from ridgelight_reconstruction.photometric_stereo.indirect_light import subtract_indirect_light
from ridgelight_reconstruction.photometric_stereo.noise_model import NoiseModel
from ridgelight_reconstruction.photometric_stereo.observations import BandReader, Observations
from ridgelight_reconstruction.photometric_stereo.tiled_solver import NormalMaps, SolverContext


@dataclass(frozen=True)
class RefinementParameters:
    """Parameters of the refinement. The values are empirical."""

    # In pixels, without the padding.
    max_tile_side: int = 256
    # Foreground pixels times passes, which limits the number of passes.
    pixel_budget: int = 1_600_000
    # The model fits a scan if its residual is within this multiple of the sensor noise,
    max_noise_ratio: float = 1.6
    # or within this fraction of the brightness.
    negligible_std: float = 0.012
    # Residuals are clipped at this multiple of that limit, and averaged over a box filter.
    max_residual_ratio: int = 6
    smoothing_px: int = 5
    # The network's weight rises from 0 at this multiple of the limit to 1 at one more.
    blend_start_ratio: float = 1.5
    # Range of the pass count with up to eight lights, and with more.
    pass_range: tuple[int, int] = (1, 8)
    subset_pass_range: tuple[int, int] = (2, 32)


PARAMETERS = RefinementParameters()


def refine_normals(
    maps: NormalMaps,
    reader: BandReader,
    context: SolverContext,
    foreground: BoolArray,
    noise: NoiseModel,
    progress: Progress,
) -> None:
    """Blend the network's normals into ``maps.normals`` in place.

    Where the residual of a fitted model is only noise, the normals are left unchanged.
    """
    network_weight = np.ones(foreground.shape, np.float32)
    if context.is_model_fitted and noise.total_std <= (
        max_std := max(PARAMETERS.max_noise_ratio * noise.sensor_std, PARAMETERS.negligible_std)
    ):
        residual = np.minimum(maps.residual, PARAMETERS.max_residual_ratio * max_std)
        local_residual = cv2.blur(np.where(foreground, residual, 0), (PARAMETERS.smoothing_px,) * 2)
        network_weight = np.clip(
            local_residual / np.float32(max_std) - PARAMETERS.blend_start_ratio, 0, 1
        )
    network_weight *= foreground
    pass_range = (
        PARAMETERS.pass_range if reader.light_count <= SLOT_COUNT else PARAMETERS.subset_pass_range
    )
    pass_count = int(np.clip(PARAMETERS.pixel_budget // max(int(foreground.sum()), 1), *pass_range))

    def refine_tiles(
        observations: Observations,
        rows: slice,
        band: slice,
        tiles: list[slice],
        start: int,
        stop: int,
    ) -> None:
        for columns in tiles[start:stop]:
            padded_columns = _pad_range(columns, foreground.shape[1])
            normals = _predict_tile(
                observations, context, foreground, band, padded_columns, pass_count
            )
            predicted = normals[rows.start - band.start :, columns.start - padded_columns.start :]
            current, weight = maps.normals[rows, columns], network_weight[rows, columns, None]
            blended = (
                weight * predicted[: current.shape[0], : current.shape[1]] + (1 - weight) * current
            )
            length = np.linalg.norm(blended, axis=2, keepdims=True)
            np.divide(blended, length, out=current, where=(length > 1e-3) & (weight > 0))

    for rows in progress(_split_range(foreground.shape[0]), "Refining"):
        tiles = [
            columns
            for columns in _split_range(foreground.shape[1])
            if network_weight[rows, columns].any()
        ]
        if tiles:
            band = _pad_range(rows, foreground.shape[0])
            run_in_parallel(
                partial(refine_tiles, reader.read_rows(band), rows, band, tiles), len(tiles)
            )


def _split_range(size: int) -> list[slice]:
    tile_count = -(-size // PARAMETERS.max_tile_side)
    return [slice(size * i // tile_count, size * (i + 1) // tile_count) for i in range(tile_count)]


def _pad_range(span: slice, size: int) -> slice:
    return slice(max(0, span.start - RECEPTIVE_RADIUS), min(size, span.stop + RECEPTIVE_RADIUS))


def _predict_tile(
    observations: Observations,
    context: SolverContext,
    foreground: BoolArray,
    rows: slice,
    columns: slice,
    pass_count: int,
) -> Float32Array:
    """Predict normals after mapping each pixel to lights of equal power and a view along z."""
    mask = foreground[rows, columns]
    row, column = np.ogrid[rows, columns]
    light_field = context.compute_light_field((row * foreground.shape[1] + column).ravel())
    shape = (len(light_field.power), *mask.shape)
    clipped, directions = observations.clipped[..., columns], context.light_model.directions
    counts = observations.values[..., columns].reshape(light_field.power.shape)
    values = subtract_indirect_light(
        context.normalize_counts(counts),
        np.ascontiguousarray(clipped).reshape(counts.shape),
        light_field,
        context.shading.indirect_fraction,
    )
    values /= light_field.power
    z_axis = np.array([[0], [0], [1]], np.float32)
    light_directions = _rotate_vectors(
        light_field.light_directions, light_field.view_directions[:, None], z_axis[:, None]
    ).reshape(3, *shape)
    normals = predict_normals(
        values.reshape(shape), clipped, light_directions, mask, directions, pass_count
    )
    return _rotate_vectors(normals.reshape(-1, 3).T, z_axis, light_field.view_directions).T.reshape(
        normals.shape
    )


def _rotate_vectors(
    vectors: Float32Array, source: Float32Array, target: Float32Array
) -> Float32Array:
    """Apply the minimal rotation from unit `source` to unit `target` to (3, ...) `vectors`."""
    bisector = source + target
    projection = (bisector * vectors).sum(0) / (1 + (source * target).sum(0))
    return vectors - bisector * projection + 2 * target * (source * vectors).sum(0)
