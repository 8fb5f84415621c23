"""The sampling of a reference's SND codes, and their division into blocks."""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array, Int32Array
from ridgelight_recognition.parameters import BlockSndParameters

type CodeWords = NDArray[np.uint32]

DIRECTION_COUNT = 12
"""Directions of a probe's codes. A reference has every third, which are the four of SND."""
SND_DIRECTION_COUNT = 4
MAPS_PER_SND_DIRECTION = DIRECTION_COUNT // SND_DIRECTION_COUNT


class EvidenceModel(NamedTuple):
    """The block tree and the likelihood model. `BlockSndParameters` describes the scalars.

    Attributes
    ----------
    edges : (B, 2) ndarray
        Each block and its parent, children first. The root's parent is -1.
    centers : (B, 2) ndarray
        Column and row of each block's center.
    step_weights : (3,) ndarray
        Probability that a block's displacement differs from its parent's by 0, 1 or 2 pixels.
    """

    edges: Int32Array
    centers: Float32Array
    step_weights: Float32Array
    mated_response: float
    block_variance_weight: float
    outlier_probability: float
    max_block_evidence: float
    block_bias: float
    winsorized_fraction: float
    pose_hypothesis_count: int
    min_hypothesis_evidence: float
    exclusion_radius_px: float


class BlockGrid(NamedTuple):
    """The sampling of a reference: one direction at each pixel, all four in each 2 x 2 cell.

    Attributes
    ----------
    words : (N,) ndarray
        The code words of a surface that is convex everywhere, ordered by block. Each block is
        padded to a multiple of 64, so that its bits in a template are whole integers.
    sample_indices : (N,) ndarray
        Flat index of each word in (4, H, W) codes; -1 for padding.
    block_starts : (B + 1,) ndarray
        Index of each block's first word.
    model : EvidenceModel
        The tree over the blocks, and the likelihood model.
    """

    words: CodeWords
    sample_indices: Int32Array
    block_starts: Int32Array
    model: EvidenceModel


@cache
def get_block_grid(shape: tuple[int, int], parameters: BlockSndParameters) -> BlockGrid:
    """Return the blocks of an ROI of `shape`."""
    (height, width), (row_count, column_count) = shape, parameters.block_grid
    y, x = np.indices(shape).reshape(2, -1)
    blocks = y * row_count // height * column_count + x * column_count // width
    directions, sizes = 2 * (y % 2) + x % 2, np.bincount(blocks)
    padded_sizes = -(-sizes // 64) * 64
    block_starts = np.append(0, padded_sizes.cumsum())
    order = np.lexsort((directions, blocks))
    slots = np.arange(len(order)) + np.repeat(block_starts[1:] - sizes.cumsum(), sizes)
    words, samples = np.zeros(block_starts[-1], np.uint32), np.full(block_starts[-1], -1, np.int32)
    words[slots] = (x | y << 8 | directions * MAPS_PER_SND_DIRECTION << 16)[order]
    samples[slots] = ((directions * height + y) * width + x)[order]
    centers = np.array([np.bincount(blocks, axis) / sizes for axis in (x, y)]).T
    step_weights = np.exp(-0.5 * (np.arange(3) / parameters.stretch_sigma_px) ** 2)
    model = EvidenceModel(
        _create_comb_tree(row_count, column_count),
        centers.astype(np.float32, order="C"),
        (step_weights / (step_weights @ [1, 2, 2])).astype(np.float32),
        # The casts give every trait the same compiled kernels.
        *(
            kind(getattr(parameters, name))
            for name, kind in list(EvidenceModel.__annotations__.items())[3:]
        ),
    )
    return BlockGrid(words, samples, block_starts.astype(np.int32), model)


def _create_comb_tree(row_count: int, column_count: int) -> Int32Array:
    """Join each column toward the middle row, and that row toward its middle; leaves first."""
    root_row, root_column = row_count // 2, column_count // 2
    edges = []
    for row, column in product(range(row_count), range(column_count)):
        row_step, column_step = np.sign([root_row - row, root_column - column])
        block = row * column_count + column
        step = row_step * column_count or column_step
        depth = abs(root_row - row) + abs(root_column - column)
        edges.append((-depth, block, block + step if step else -1))
    return np.array([edge[1:] for edge in sorted(edges)], np.int32)
