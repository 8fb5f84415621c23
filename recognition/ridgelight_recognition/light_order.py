"""Detection of frames that were lit by another light than the one commanded, as in a replay.

The contrast of relief is nearly linear in the direction of the light. The commanded directions
must therefore explain it better than any assignment in which two lights are exchanged.
"""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np

from ridgelight_core.array_types import BoolArray, Float32Array, Float64Array
from ridgelight_core.limit_check import Bound, LimitCheck
from ridgelight_core.pixels import select_pixels
from ridgelight_recognition.quality.advice import Advice
from ridgelight_recognition.relief_contrast import compute_log_frames, filter_bandpass

# Below 1, which is the value for lights that are indistinguishable.
LIGHT_ORDER = Advice.INCONSISTENT_SHADING.create_limit(
    "lights.order", Bound.LOWER, 0.95, "residual with two lights exchanged, over that as commanded"
)


def check_light_order(
    covariances: Sequence[Float64Array], directions: Float64Array, working_indices: Sequence[int]
) -> LimitCheck:
    """Check that no exchange of two lights fits the frames better.

    Parameters
    ----------
    covariances : sequence of (N, N) ndarray
        `compute_contrast_covariance` at several scales. A finger's curvature distinguishes the
        lights along one axis only, and its wrinkles along the other. A scale that no order fits
        well, such as a palm's creases under gloss, has less weight.
    directions : (M, 3) ndarray
        Unit vectors toward all lights of the band. A dead one may be exchanged too.
    working_indices : sequence of N int
        The index in `directions` of each frame.
    """
    pairs = list(combinations(range(len(directions)), 2))
    orders = np.tile(np.arange(len(directions)), (1 + len(pairs), 1))
    for order, (first, second) in zip(orders[1:], pairs, strict=True):
        order[[first, second]] = second, first
    design = np.c_[np.ones(len(directions)), directions[:, :2]]
    designs = design[orders[:, working_indices]]
    null_projections = np.eye(len(working_indices)) - designs @ np.linalg.pinv(designs)
    scale_residuals = np.einsum("omn,smn->so", null_projections, np.array(covariances))
    # The exponent is empirical, on palms and knuckles with one dead light.
    weights = (scale_residuals.min(1) + 1e-3) ** -2
    residuals = weights @ scale_residuals + 1e-3
    return LIGHT_ORDER.check_value(float(residuals[1:].min() / residuals[0]))


def compute_contrast_covariance(
    frames: Float32Array, mask: BoolArray, *, sigma_px: float = 1.2
) -> Float64Array:
    """Return the (N, N) covariance of the relief at `sigma_px` in registered frames; trace 1."""
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    crop = np.s_[top : top + height + 1, left : left + width + 1]
    log_frames, is_lit = compute_log_frames(frames[:, *crop], mask[crop])
    mask = is_lit.all(0)
    if not mask.any():
        return np.zeros((len(frames), len(frames)))
    contrast = select_pixels(filter_bandpass(log_frames - log_frames.mean(0), mask, sigma_px), mask)
    # Normalized, so that highlights and the edges of shadows do not dominate.
    energy = np.einsum("np,np->p", contrast, contrast)
    contrast /= np.sqrt(energy + np.median(energy) + 1e-20)
    covariance = (contrast @ contrast.T).astype(float)
    return covariance / (np.trace(covariance) + 1e-20)
