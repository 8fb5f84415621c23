"""The evidence that two ROIs are mated: a log-likelihood ratio over all smooth deformations.

Each block of the reference may be displaced by up to 8 pixels from a pose. Its correlation at each
displacement gives a likelihood ratio. Neighboring blocks are displaced similarly, so the blocks
form a tree-structured Markov random field, as in pictorial structures (Felzenszwalb and
Huttenlocher). The sum-product algorithm marginalizes the displacements exactly.

A block outside the overlap has a ratio of 1, so it counts neither for nor against a match.
"""

from typing import Any

import numpy as np
from numba import njit

from ridgelight_core.array_types import Float32Array, Int16Array, Int32Array
from ridgelight_recognition.comparison.block_snd.correlation import WINDOW_SIZE
from ridgelight_recognition.comparison.block_snd.geometry import EvidenceModel
from ridgelight_recognition.vector_ir import (
    INDEX,
    broadcast_scalar,
    define_intrinsic,
    load_vector,
    multiply_add,
    shuffle_vector,
    store_vector,
)

_WINDOW_AREA = WINDOW_SIZE * WINDOW_SIZE
_STEP_RADIUS = 2
# A block with fewer codes inside the probe has no usable variance.
_MIN_CODE_COUNT = 8
# Probability density of a discontinuity between two blocks. It also prevents underflow.
_MIN_MESSAGE = 1e-6
# exp(x) is evaluated as (1 + x / 32) ** 32, which vectorizes; these bounds prevent overflow.
_EXP_DIVISOR, _MIN_EXP_BASE, _MAX_EXP_BASE = 32, np.float32(0.6), np.float32(2)
# The divergence at which a block counts as fully informative.
_FULL_DIVERGENCE = 20.0


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", forceinline=True)
def compute_likelihood_ratios(
    sums: Int16Array, counts: Int32Array, model: EvidenceModel
) -> tuple[Float32Array, float]:
    """Return the (B, 256) likelihood ratios of the blocks, and the sum of their biases.

    The null distribution of a block is estimated from its own correlations, nearly all of which
    are misaligned. A line or a periodic pattern has a large variance, and so gives little evidence.
    """
    means, variances = np.zeros(len(sums)), np.zeros(len(sums))
    for block in range(len(sums)):
        correlations = sums[block]
        total = square_sum = np.float32(0)
        for i in range(_WINDOW_AREA):
            total += np.float32(correlations[i])
            square_sum += np.float32(correlations[i]) * np.float32(correlations[i])
        means[block] = total / _WINDOW_AREA
        variances[block] = square_sum / _WINDOW_AREA - means[block] ** 2
    variance_per_code = max(variances.sum() / max(int(counts.sum()), 1), 1.0)

    ratios, bias = np.empty(sums.shape, np.float32), 0.0
    outlier, inlier = (
        np.float32(model.outlier_probability),
        np.float32(1 - model.outlier_probability),
    )
    saturation = np.float32(np.exp(-model.max_block_evidence))
    for block in range(len(sums)):
        if counts[block] < _MIN_CODE_COUNT:
            ratios[block] = 1
            continue
        pooled_variance = variance_per_code * counts[block]
        variance = pooled_variance + model.block_variance_weight * (
            variances[block] - pooled_variance
        )
        mated_mean = model.mated_response * counts[block]
        bias += model.block_bias * min(mated_mean**2 / variance / _FULL_DIVERGENCE, 1.0)
        slope = np.float32(mated_mean / variance / _EXP_DIVISOR)
        intercept = np.float32(1 - slope * (means[block] + mated_mean / 2))
        correlations, out = sums[block], ratios[block]
        for i in range(_WINDOW_AREA):
            ratio = slope * np.float32(correlations[i]) + intercept
            ratio = min(max(ratio, _MIN_EXP_BASE), _MAX_EXP_BASE)
            for _ in range(5):
                ratio *= ratio
            out[i] = outlier + inlier * ratio / (np.float32(1) + ratio * saturation)
    return ratios, bias


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", forceinline=True)
def marginalize_displacements(
    ratios: Float32Array, counts: Int32Array, model: EvidenceModel, displacements: Int32Array
) -> float:
    """Return the log-likelihood ratio, and fill the (B, 2) most probable `displacements`.

    The evidence of the best blocks is winsorized, so that a small patch alone cannot match.
    """
    beliefs, evidence = ratios.copy(), 0.0
    for edge in range(len(model.edges)):
        belief, parent = beliefs[model.edges[edge, 0]], model.edges[edge, 1]
        mean = np.float32(0)
        for i in range(_WINDOW_AREA):
            mean += belief[i]
        mean /= np.float32(_WINDOW_AREA)
        evidence += np.log(mean)
        if parent >= 0:
            _send_message(belief, np.float32(1) / mean, model.step_weights, beliefs[parent])

    block_evidence = np.empty(len(ratios), np.float32)
    for edge in range(len(model.edges) - 1, -1, -1):
        block, parent = model.edges[edge, 0], model.edges[edge, 1]
        if parent < 0:
            index = beliefs[block].argmax()
        else:
            index = _select_step(beliefs[block], displacements[parent], model.step_weights)
        displacements[block, 0] = index % WINDOW_SIZE - WINDOW_SIZE // 2
        displacements[block, 1] = index // WINDOW_SIZE - WINDOW_SIZE // 2
        block_evidence[block] = np.log(ratios[block, index])
    block_count = np.count_nonzero(counts >= _MIN_CODE_COUNT)
    best_sum = limit = 0.0
    winsorized_count = round(model.winsorized_fraction * block_count)
    for _ in range(winsorized_count):
        best_block = block_evidence.argmax()
        limit = max(block_evidence[best_block], 0)
        best_sum += limit
        block_evidence[best_block] = 0
    return evidence - best_sum + winsorized_count * limit


@define_intrinsic
def _send_message(builder: Any, belief: Any, scale: Any, weights: Any, parent_belief: Any) -> None:
    """Multiply `parent_belief` by the scaled `belief`, convolved with the step distribution."""
    size, steps = WINDOW_SIZE, range(-_STEP_RADIUS, _STEP_RADIUS + 1)
    taps = [builder.load(builder.gep(weights, [INDEX(abs(step))])) for step in steps]
    for y in range(size):
        blurred = broadcast_scalar(builder, scale.type(0), size)
        for step, tap in zip(steps, taps, strict=True):
            if 0 <= y + step < size:
                row = load_vector(builder, belief, INDEX((y + step) * size), size)
                blurred = multiply_add(builder, row, builder.fmul(tap, scale), blurred)
        message = broadcast_scalar(builder, scale.type(_MIN_MESSAGE), size)
        for step, tap in zip(steps, taps, strict=True):
            shifted = shuffle_vector(builder, blurred, [x + step for x in range(size)])
            message = multiply_add(builder, shifted, tap, message)
        parent_row = load_vector(builder, parent_belief, INDEX(y * size), size)
        store_vector(builder, parent_belief, INDEX(y * size), builder.fmul(parent_row, message))


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _select_step(
    belief: Float32Array, parent_displacement: Int32Array, weights: Float32Array
) -> int:
    """Return the index of the most probable displacement, given that of the parent."""
    column, row = (
        parent_displacement[0] + WINDOW_SIZE // 2,
        parent_displacement[1] + WINDOW_SIZE // 2,
    )
    best_index, best_value = 0, np.float32(-1)
    for y in range(max(row - _STEP_RADIUS, 0), min(row + _STEP_RADIUS + 1, WINDOW_SIZE)):
        for x in range(max(column - _STEP_RADIUS, 0), min(column + _STEP_RADIUS + 1, WINDOW_SIZE)):
            value = belief[y * WINDOW_SIZE + x] * weights[abs(y - row)] * weights[abs(x - column)]
            if value > best_value:
                best_index, best_value = y * WINDOW_SIZE + x, value
    return best_index
