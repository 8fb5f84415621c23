"""Visualization of the local agreement between a probe and a reference."""

import cv2
import numpy as np

from ridgelight_core.array_types import Float32Array, UInt8Array
from ridgelight_recognition.comparison.block_snd.correlation import unpack_codes
from ridgelight_recognition.comparison.block_snd.probe import PreparedProbe
from ridgelight_recognition.comparison.block_snd.template import make_template
from ridgelight_recognition.features.bandpass_gradients import blur_gaussian
from ridgelight_recognition.roi import Roi

# Blue and vermilion of the Okabe-Ito palette, which is safe for color vision deficiencies.
_AGREEMENT_RGB, _DISAGREEMENT_RGB = np.array([0, 114, 178]), np.array([213, 94, 0])
_NEUTRAL_LEVEL = 235
_SCALE_FACTOR = 4
_SMOOTHING_SIGMA_PX = 2.5
# Mean product of the codes at which the color saturates.
_FULL_AGREEMENT = 0.5
# Shading is a gain on the color: its mean, its range, and the curvature per unit gain.
_MEAN_GAIN, _GAIN_RANGE, _CURVATURE_STDS_PER_GAIN = 0.9, (0.3, 1.08), 6


def agreement_picture(probe: Roi, reference: Roi) -> UInt8Array:
    """Render the probe's relief, colored by the agreement of its SND codes with a reference.

    Each block is aligned as by the default comparator. The reference's relief is not drawn.

    Parameters
    ----------
    probe, reference : Roi
        ROIs of one trait, of H x W pixels.

    Returns
    -------
    (4 H, 4 W, 3) ndarray of uint8
        RGB image: blue where the codes agree, orange where they are opposite, and gray where they
        are ambiguous or do not overlap.

    Raises
    ------
    InputError
        If the traits differ.
    """
    agreement, curvature = _align_blocks(probe, reference)
    strength = np.clip(blur_gaussian(agreement, _SMOOTHING_SIGMA_PX) / _FULL_AGREEMENT, -1, 1)[
        ..., None
    ]
    hue = np.where(strength > 0, _AGREEMENT_RGB, _DISAGREEMENT_RGB)
    color = _NEUTRAL_LEVEL + np.abs(strength) * (hue - _NEUTRAL_LEVEL)
    gain = _MEAN_GAIN + curvature / (_CURVATURE_STDS_PER_GAIN * curvature.std() + 1e-9)
    image = np.clip(color * np.clip(gain, *_GAIN_RANGE)[..., None], 0, 255).astype(np.uint8)
    return cv2.resize(
        image, None, fx=_SCALE_FACTOR, fy=_SCALE_FACTOR, interpolation=cv2.INTER_CUBIC
    )


def _align_blocks(probe: Roi, reference: Roi) -> tuple[Float32Array, Float32Array]:
    """Return the agreement with the aligned reference, and the curvature, at each probe pixel."""
    prepared, template = PreparedProbe(probe), make_template(reference)
    (alignment,), probe_codes = prepared.align([template]), prepared.fine_codes
    words, block_starts = unpack_codes(template.code_bits, prepared.grid)
    columns, rows, directions, is_concave = words.view(np.uint8).reshape(-1, 4).T
    points = alignment.pose @ np.array([columns, rows, np.ones(len(words))])
    points += np.repeat(alignment.displacements, np.diff(block_starts), axis=0).T
    x, y = np.rint(points).astype(np.intp)
    agreement = np.zeros(probe_codes.shape[1:], np.float32)
    inside = (x >= 0) & (x < agreement.shape[1]) & (y >= 0) & (y < agreement.shape[0])
    responses = probe_codes[directions[inside], y[inside], x[inside]]
    np.add.at(
        agreement, (y[inside], x[inside]), np.where(is_concave[inside], -responses, responses)
    )
    return agreement, probe_codes.mean(axis=0)
