"""Elastic alignment of references to a probe, from the rigid poses that their key codes propose."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array, Float64Array, Int16Array, Int32Array
from ridgelight_recognition.comparison.block_snd.correlation import (
    WINDOW_SIZE,
    ResponseMaps,
    correlate_blocks,
    unpack_codes,
)
from ridgelight_recognition.comparison.block_snd.evidence import (
    compute_likelihood_ratios,
    marginalize_displacements,
)
from ridgelight_recognition.comparison.block_snd.geometry import BlockGrid, EvidenceModel
from ridgelight_recognition.comparison.block_snd.pose_table import KeyCodes, PoseTable, select_poses

_CENTER = WINDOW_SIZE // 2


class Alignment(NamedTuple):
    """The best alignment of a reference to a probe.

    Attributes
    ----------
    evidence : float
        Log-likelihood ratio of mated against non-mated, in nats.
    pose : (2, 3) ndarray
        Affine map from the reference's (column, row) to the probe's.
    displacements : (B, 2) ndarray
        Each block's most probable displacement from `pose`, as (column, row).
    block_correlations : (B,) ndarray
        Each block's correlation at that displacement.
    """

    evidence: float
    pose: Float32Array
    displacements: Int32Array
    block_correlations: Int16Array


@njit(cache=True, nogil=True)
def align_references(
    maps: ResponseMaps,
    table: PoseTable,
    grid: BlockGrid,
    code_bits: NDArray[np.uint64],
    key_codes: KeyCodes,
    excluded_poses: Float32Array,
) -> tuple[Float64Array, Float32Array, Int32Array, Int16Array]:
    """Return the fields of `Alignment` for the stacked fields of R templates.

    Block displacements near one of the (E, 2, 3) `excluded_poses` count as outliers.
    """
    model, count, block_count = grid.model, len(code_bits), len(grid.block_starts) - 1
    evidences, pose_indices = np.full(count, -np.inf), np.empty(count, np.int32)
    all_displacements = np.zeros((count, block_count, 2), np.int32)
    correlations = np.zeros((count, block_count), np.int16)
    displacements = np.empty((block_count, 2), np.int32)
    # The table and the maps do not fit in the L2 cache together, so each has its own pass.
    all_proposals = [select_poses(table, codes, model.pose_hypothesis_count) for codes in key_codes]
    for index, proposals in enumerate(all_proposals):
        codes = unpack_codes(code_bits[index], grid)
        pose_indices[index] = proposals[0]
        for rank, proposal in enumerate(proposals):
            is_promising = evidences[index] > model.min_hypothesis_evidence or len(excluded_poses)
            if rank and not is_promising:
                break
            pose = table.poses[proposal]
            sums, counts = correlate_blocks(maps, codes, pose)
            ratios, bias = compute_likelihood_ratios(sums, counts, model)
            for excluded_pose in excluded_poses:
                _exclude_displacements(ratios, pose, excluded_pose, model)
            evidence = marginalize_displacements(ratios, counts, model, displacements)
            evidence += bias - table.penalties[proposal]
            if counts.any() and evidence > evidences[index]:
                evidences[index], pose_indices[index] = evidence, proposal
                for block in range(block_count):
                    x, y = displacements[block, 0], displacements[block, 1]
                    all_displacements[index, block, 0], all_displacements[index, block, 1] = x, y
                    position = (y + _CENTER) * WINDOW_SIZE + x + _CENTER
                    correlations[index, block] = sums[block, position]
    return evidences, table.poses[pose_indices], all_displacements, correlations


@njit(cache=True, nogil=True)
def _exclude_displacements(
    ratios: Float32Array, pose: Float32Array, excluded_pose: Float32Array, model: EvidenceModel
) -> None:
    for block in range(len(ratios)):
        point = model.centers[block, 0], model.centers[block, 1], np.float32(1)
        x = y = float(_CENTER)
        for i in range(3):
            x += (excluded_pose[0, i] - pose[0, i]) * point[i]
            y += (excluded_pose[1, i] - pose[1, i]) * point[i]
        for i in range(ratios.shape[1]):
            distance_squared = (i % WINDOW_SIZE - x) ** 2 + (i // WINDOW_SIZE - y) ** 2
            if distance_squared <= model.exclusion_radius_px**2:
                ratios[block, i] = min(ratios[block, i], model.outlier_probability)
