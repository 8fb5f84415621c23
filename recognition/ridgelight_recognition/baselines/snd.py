"""The published Surface Normal Direction (SND) score (Cheng and Kumar, IJCB 2020).

It counts two ambiguous codes as agreement, so a featureless surface matches every reference. It
reproduces the paper and must not decide access.
"""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array, UInt8Array, UInt64Array
from ridgelight_core.errors import InputError
from ridgelight_core.parallel import run_in_parallel
from ridgelight_recognition.baselines import bit_planes
from ridgelight_recognition.features.snd import (
    compute_code_bytes,
    rotate_vector_field,
    split_planes,
)
from ridgelight_recognition.parameters import SndSearch
from ridgelight_recognition.traits import get_trait

ALL_DIRECTIONS = (1, 2, 3, 4)
_MIN_REFERENCES_PER_THREAD = 16


def published_scores(
    probes: Sequence[NDArray[Any]] | NDArray[Any],
    gallery: Sequence[NDArray[Any]] | NDArray[Any],
    search: SndSearch | str = "palm",
    directions: Sequence[int] = ALL_DIRECTIONS,
) -> Float32Array:
    """Compute the published SND score (Cheng and Kumar, IJCB 2020, equation 19).

    Parameters
    ----------
    probes, gallery : sequence of (H, W, 3) ndarray
        Unit normals of P probes and R references.
    search : SndSearch or str
        The alignment search, or the name of a trait for its default search.
    directions : sequence of int
        The SND directions to compare: a subset of 1 to 4.

    Returns
    -------
    (P, R) ndarray
        Minimum distance over all shifts and rotations, from 0 to 1.

    Raises
    ------
    InputError
        If the shapes differ, the search exceeds the image, or `directions` is invalid.
    """
    search = get_trait(search).snd_search if isinstance(search, str) else search
    if len(shapes := {normals.shape for normals in (*probes, *gallery)}) > 1:
        raise InputError(f"SND needs normals of one shape, not {sorted(shapes)}")
    references = [np.empty(0, np.uint64)] * len(gallery)

    def pack_references(start: int, stop: int) -> None:
        for index in range(start, stop):
            references[index] = pack_window(encode_rotations(gallery[index])[0], search, directions)

    def encode_probe(normals: NDArray[Any]) -> UInt8Array:
        return encode_rotations(normals, search.rotations_deg)

    run_in_parallel(pack_references, len(gallery), min_chunk_size=_MIN_REFERENCES_PER_THREAD)
    return compute_min_scores(probes, references, search, directions, encode_probe)


def encode_rotations(normals: NDArray[Any], rotations_deg: Sequence[float] = (0,)) -> UInt8Array:
    """Return the (rotation_count, 1, H, W) code bytes of a probe, for `compute_min_scores`."""
    planes = split_planes(normals)
    return np.array(
        [compute_code_bytes(rotate_vector_field(planes, angle))[None] for angle in rotations_deg]
    )


def pack_window(
    codes: UInt8Array, search: SndSearch, directions: Sequence[int] = ALL_DIRECTIONS
) -> UInt64Array:
    """Pack the central window of (layer_count, H, W) code bytes into (word_count, 2) words."""
    (top, left), (height, width) = _get_window_origin(codes.shape[1:], search), search.window
    window = codes[:, top : top + height, left : left + width] & _get_direction_mask(directions)
    return np.concatenate([bit_planes.pack_tiles(layer).reshape(-1, 2) for layer in window])


def compute_min_scores(
    probes: Sequence[NDArray[Any]] | NDArray[Any],
    references: Sequence[UInt64Array],
    search: SndSearch,
    directions: Sequence[int] = ALL_DIRECTIONS,
    encode_probe: Callable[[NDArray[Any]], UInt8Array] = np.asarray,
) -> Float32Array:
    """Return the (P, R) minimum of equation 19 over shifts and rotations, for any ternary codes.

    `encode_probe` converts a probe to (rotation_count, layer_count, H, W) code bytes, and
    `references` are results of `pack_window`.
    """
    if not (len(probes) and len(references)):
        return np.ones((len(probes), len(references)), np.float32)
    direction_mask, (window_height, window_width) = _get_direction_mask(directions), search.window
    _, layer_count, height, width = encode_probe(probes[0]).shape
    top, left = _get_window_origin((height, width), search)
    layers, rows, columns = np.mgrid[
        :layer_count,
        top : top + window_height : bit_planes.TILE_SIZE,
        left : left + window_width : bit_planes.TILE_SIZE,
    ]
    word_offsets = ((layers * height + rows) * width + columns).ravel()
    if any(words.shape != (len(word_offsets), 2) for words in references):
        raise InputError(f"the references were not packed for a window of {search.window}")
    groups = bit_planes.interleave_words(np.array(references))
    valid_counts = np.bitwise_count(groups[:, :, 0]).sum(axis=1, dtype=np.int32)
    max_dy, max_dx = search.shift
    dy, dx = map(bit_planes.pad_to_batches, np.mgrid[-max_dy : max_dy + 1, -max_dx : max_dx + 1])
    shift_offsets = dy * width + dx
    y0, x0 = top + dy, left + dx
    y1, x1 = y0 + window_height, x0 + window_width
    scores = np.ones((len(probes), *valid_counts.shape), np.float32)

    def compare_probes(start: int, stop: int) -> None:
        image = np.empty((2, layer_count * height, width), np.uint64)
        for index in range(start, stop):
            for codes in encode_probe(probes[index]) & direction_mask:
                bit_planes.pack_word_image(codes.reshape(layer_count * height, width), image)
                ambiguous_bits = ~codes & direction_mask & 0x0F
                integral = cv2.integral(np.bitwise_count(ambiguous_bits).sum(0, dtype=np.uint8))
                ambiguous_counts = integral[y1, x1] - integral[y0, x1]
                ambiguous_counts += integral[y0, x0] - integral[y1, x0]
                bit_planes.minimize_published_scores(
                    image,
                    word_offsets,
                    groups,
                    shift_offsets,
                    ambiguous_counts,
                    valid_counts,
                    scores[index],
                )

    run_in_parallel(compare_probes, len(probes))
    return scores.reshape(len(probes), -1)[:, : len(references)]


def _get_window_origin(image_shape: tuple[int, ...], search: SndSearch) -> tuple[int, int]:
    top, left = (image_shape[0] - search.window[0]) // 2, (image_shape[1] - search.window[1]) // 2
    if search.shift[0] > top or search.shift[1] > left:
        raise InputError(
            f"window {search.window} with shift {search.shift} exceeds an image of "
            f"{image_shape[0]} x {image_shape[1]} pixels"
        )
    return top, left


def _get_direction_mask(directions: Sequence[int]) -> np.uint8:
    if not directions or not set(directions) <= set(ALL_DIRECTIONS):
        raise InputError(f"directions must be a subset of 1, 2, 3 and 4, not {list(directions)}")
    return np.uint8(sum(0x11 << (direction - 1) for direction in set(directions)))
