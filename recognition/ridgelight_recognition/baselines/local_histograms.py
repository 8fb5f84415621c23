"""Local histograms of surface types (LH_ST) and competitive codes (LH_STCC), as published.

As in the code of Zhang et al., the image is zero-padded, so the result depends on its offset.
`features.texture_histograms` has the offset-invariant variant of the default comparator.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ridgelight_core.array_types import Float64Array, Int64Array, UInt8Array
from ridgelight_core.errors import InputError
from ridgelight_recognition.features.competitive_code import (
    ORIENTATION_COUNT,
    compute_competitive_code,
)
from ridgelight_recognition.features.surface_types import SURFACE_TYPE_COUNT, surface_types
from ridgelight_recognition.features.texture_histograms import BIN_COUNT, count_patch_labels
from ridgelight_recognition.parameters import BlockLayout
from ridgelight_recognition.traits import get_trait


def lh_st(height: NDArray[Any], patch_size: int = 12) -> Float64Array:
    """Compute the local histograms of surface types (LH_ST) of a whole image.

    Parameters
    ----------
    height : (H, W) ndarray
        Range image in pixel units; larger is nearer.
    patch_size : int
        Side of a square patch, from 1 to 15 pixels.

    Returns
    -------
    (9 * patch_count,) ndarray
        Fraction of each surface type in each patch, in row-major order.
    """
    layout = _create_single_block(height, patch_size)
    return block_features(height, layout, orientations=False)[0] / patch_size**2


def lh_stcc(height: NDArray[Any], patch_size: int = 12) -> Float64Array:
    """Compute the local histograms of surface types and competitive codes (LH_STCC).

    Parameters
    ----------
    height : (H, W) ndarray
        Range image in pixel units; larger is nearer.
    patch_size : int
        Side of a square patch, from 1 to 15 pixels.

    Returns
    -------
    (15 * patch_count,) ndarray
        Fractions of the 9 surface types and the 6 orientations in each patch, in row-major order.
    """
    return block_features(height, _create_single_block(height, patch_size))[0] / patch_size**2


def block_features(
    height: NDArray[Any],
    layout: BlockLayout | str = "palm",
    *,
    orientations: bool = True,
    single_block: bool = False,
) -> UInt8Array:
    """Compute the local histograms of each block, as the input of `Mdcr`.

    Parameters
    ----------
    height : (H, W) ndarray
        Range image in pixel units; larger is nearer.
    layout : BlockLayout or str
        The blocks, or the name of a trait for its default layout.
    orientations : bool
        Compute LH_STCC if true, and LH_ST otherwise.
    single_block : bool
        Use the whole image as the only block, which reduces MDCR to CRC.

    Returns
    -------
    (block_count, feature_count) ndarray of uint8
        Pixel counts.

    Raises
    ------
    InputError
        If a block exceeds the image or the trait is unknown.
    """
    layout = get_trait(layout).mdcr_blocks if isinstance(layout, str) else layout
    if single_block:
        layout = _create_single_block(height, layout.patch_size)
    origins = get_block_origins(layout, height.shape)
    labels = (surface_types(height) - 1) * np.uint8(ORIENTATION_COUNT)
    if orientations:
        labels += compute_competitive_code(height)
    patch_grid = layout.size[0] // layout.patch_size, layout.size[1] // layout.patch_size
    counts = count_patch_labels(labels, origins, patch_grid, layout.patch_size)
    return counts[..., : BIN_COUNT if orientations else SURFACE_TYPE_COUNT].reshape(len(counts), -1)


def get_block_origins(layout: BlockLayout, image_shape: tuple[int, ...]) -> Int64Array:
    """Return the (block_count, 2) top row and left column of each block."""
    if image_shape[0] < layout.size[0] or image_shape[1] < layout.size[1]:
        raise InputError(f"blocks of size {layout.size} exceed an image of shape {image_shape}")
    rows, columns = (
        np.linspace(0, side - size, count).round().astype(np.int64)
        for side, size, count in zip(image_shape, layout.size, layout.grid, strict=True)
    )
    return np.array([(row, column) for row in rows for column in columns])


def _create_single_block(height: NDArray[Any], patch_size: int) -> BlockLayout:
    return BlockLayout((height.shape[0], height.shape[1]), (1, 1), patch_size)
