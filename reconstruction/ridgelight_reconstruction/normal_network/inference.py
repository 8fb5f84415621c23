"""Network inference in NumPy, with test-time augmentation over light subsets and symmetries."""

from functools import cache
from importlib import resources

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ridgelight_core.array_types import BoolArray, Float32Array
from ridgelight_reconstruction.normal_network.architecture import (
    LAYERS,
    SIZE_MULTIPLE,
    run_forward_pass,
)
from ridgelight_reconstruction.normal_network.features import (
    SLOT_COUNT,
    encode_features,
    sample_light_subset,
    sort_by_azimuth,
)


@cache
def _load_weights() -> dict[str, Float32Array]:
    with (
        resources.files(__package__).joinpath("weights.npz").open("rb") as file,
        np.load(file) as archive,
    ):
        return {name: archive[name].astype(np.float32) for name in archive}


def run_network(features: Float32Array) -> Float32Array:
    """Return the (H, W, 4) output for (H, W, FEATURE_COUNT) `features` of any size."""
    height, width = features.shape[:2]
    padded = np.pad(features, ((0, -height % SIZE_MULTIPLE), (0, -width % SIZE_MULTIPLE), (0, 0)))
    return run_forward_pass(
        padded, _apply_layer, _downsample_features, lambda x: x.repeat(2, 0).repeat(2, 1)
    )[:height, :width]


def _downsample_features(x: Float32Array) -> Float32Array:
    rows = x[::2] + x[1::2]
    return np.multiply(rows[:, ::2] + rows[:, 1::2], 0.25)


def _apply_layer(name: str, x: Float32Array) -> Float32Array:
    kernel_size, input_channels, output_channels = LAYERS[name]
    height, width = x.shape[:2]
    if kernel_size > 1:
        padded = np.pad(x, ((1, 1), (1, 1), (0, 0)))
        x = sliding_window_view(padded, (kernel_size, kernel_size, input_channels))
    y = x.reshape(height * width, -1) @ _load_weights()[name].T
    y += _load_weights()[f"{name}_bias"]
    return (y if name == "answer" else np.maximum(y, 0, out=y)).reshape(
        height, width, output_channels
    )


def predict_normals(
    values: Float32Array,
    clipped: BoolArray,
    light_directions: Float32Array,
    mask: BoolArray,
    directions: NDArray[np.float64],
    pass_count: int,
) -> Float32Array:
    """Predict normals as the weighted mean of several augmented passes.

    Parameters
    ----------
    values, clipped : (N, H, W) ndarray
        Intensities under lights of equal power, of order 1, and their clipping flags.
    light_directions : (3, N, H, W) ndarray
        Unit vectors toward the lights, with z toward the camera.
    mask : (H, W) ndarray of bool
        Foreground.
    directions : (N, 3) ndarray
        Nominal light directions, from which the subsets are selected.
    pass_count : int
        Number of forward passes.

    Returns
    -------
    (H, W, 3) ndarray
        Unit normals in the axes of `light_directions`.
    """
    rng = np.random.default_rng(0)
    total = np.zeros((*mask.shape, 3), np.float32)
    for index in range(pass_count):
        # The dihedral group of the square, ordered in pairs that differ by 180 degrees.
        row_sign, column_sign = ((1, 1), (-1, -1), (1, -1), (-1, 1))[index % 4]
        is_transposed = index % 8 in (2, 3, 4, 5)
        symmetry = np.diag(np.array([column_sign, row_sign, 1], np.float32))
        if is_transposed:
            symmetry = np.array([-symmetry[1], -symmetry[0], symmetry[2]])
        transformed_directions = directions @ symmetry.T
        slots = (
            sample_light_subset(transformed_directions, rng)
            if len(transformed_directions) > SLOT_COUNT
            else sort_by_azimuth(transformed_directions)
        )
        lights = light_directions[:, slots].transpose(2, 3, 1, 0).reshape(-1, 3) @ symmetry.T
        arrays = [array[slots].transpose(1, 2, 0) for array in (values, clipped)]
        arrays += [lights.reshape(*mask.shape, SLOT_COUNT, 3), mask]
        arrays = [
            array[::row_sign, ::column_sign].swapaxes(0, int(is_transposed)) for array in arrays
        ]
        features = encode_features(*(np.array(array, order="C") for array in arrays))
        output = run_network(features)
        normals = _normalize_vectors(features[..., :3] + output[..., :3])
        # Inverse-variance weighting by the predicted error.
        normals *= np.exp(-2 * output[..., 3:].clip(-4, 4))
        total += normals.swapaxes(0, int(is_transposed))[::row_sign, ::column_sign] @ symmetry
    return _normalize_vectors(total)


def _normalize_vectors(vectors: Float32Array) -> Float32Array:
    return vectors / np.maximum(np.sqrt(np.einsum("...k,...k", vectors, vectors)), 1e-9)[..., None]
