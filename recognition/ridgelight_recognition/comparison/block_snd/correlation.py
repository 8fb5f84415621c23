"""Cross-correlation of each block of a reference's SND codes with a probe's soft codes.

As in LINE-2D (Hinterstoisser et al., "Gradient Response Maps for Real-Time Detection of
Textureless Objects"), the probe has one response map for each direction and sign. A reference code
selects a window of one map, and the sum of these windows is the correlation at every shift. A
change of scale or rotation only moves the windows, so the probe is never resampled.

A *code word* is a uint32 whose bytes are, from the lowest: column, row, direction, and 1 if the
code is concave. A *pose* is a (2, 3) float32 affine map from the reference's (column, row) to the
probe's.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array, Int8Array, Int16Array, Int32Array, UInt8Array
from ridgelight_recognition.comparison.block_snd.geometry import (
    DIRECTION_COUNT,
    BlockGrid,
    CodeWords,
)
from ridgelight_recognition.comparison.block_snd.vector_sums import (
    CHUNK_SIZE,
    create_accumulator,
    quantize_response,
)
from ridgelight_recognition.vector_ir import (
    INDEX,
    define_intrinsic,
    load_vector,
    store_vector,
)

WINDOW_SIZE = 16
"""Displacements of a block along each axis, from -8 to 7 pixels."""
_MARGIN = WINDOW_SIZE // 2
# Every so many codes of a block are tested for lying inside the probe.
_COUNT_STRIDE = 4
_add_8_rows = create_accumulator(8, WINDOW_SIZE, 1)
# For each byte: the count of its set bits, their positions, and its bits as concave flags.
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
_BIT_COUNTS = _BITS.sum(axis=1, dtype=np.uint8)
_BIT_POSITIONS = np.argsort(-_BITS, stable=True).astype(np.uint8)
_CONCAVE_FLAGS = (_BITS << 24).astype(np.uint32)


class ResponseMaps(NamedTuple):
    """A probe's quantized codes.

    Attributes
    ----------
    data : (24 * (H + 16) + 18, W + 16) ndarray of int8
        A map for each sign and direction. Gaps of zeros, as large as the window, precede each map
        and each row.
    code_mask : (H + 1, W + 1) ndarray of uint8
        1 where the probe has a code. The last row and column stand for any point outside.
    """

    data: Int8Array
    code_mask: UInt8Array


class CodeList(NamedTuple):
    """The unambiguous codes of a reference, and the (B + 1,) index of each block's first."""

    words: CodeWords
    block_starts: Int32Array


def create_response_maps(codes: Float32Array, code_mask: UInt8Array) -> ResponseMaps:
    """Quantize (12, H, W) soft `codes`."""
    height, width = code_mask.shape
    row_count = 2 * DIRECTION_COUNT * (height + WINDOW_SIZE) + WINDOW_SIZE + 2
    data = np.zeros((row_count, width + WINDOW_SIZE), np.int8)
    _fill_response_maps(codes, data)
    padded_mask = np.zeros((height + 1, width + 1), np.uint8)
    padded_mask[:-1, :-1] = code_mask
    return ResponseMaps(data, padded_mask)


@njit(cache=True, nogil=True, fastmath=True)
def _fill_response_maps(codes: Float32Array, data: Int8Array) -> None:
    _, height, width = codes.shape
    for sign in range(2):
        factor = np.float32(1 - 2 * sign)
        for direction in range(DIRECTION_COUNT):
            top = (sign * DIRECTION_COUNT + direction) * (height + WINDOW_SIZE) + WINDOW_SIZE
            for y in range(np.uint64(height)):
                for x in range(np.uint64(width)):
                    response = quantize_response(codes[direction, y, x] * factor)
                    data[np.uint64(top) + y, x + np.uint64(WINDOW_SIZE)] = response


@define_intrinsic
def _select_words(
    builder: Any,
    words: Any,
    word_row: Any,
    flags: Any,
    flag_row: Any,
    positions: Any,
    position_row: Any,
    out: Any,
    start: Any,
) -> None:
    """Write ``(words[word_row] | flags[flag_row])[positions[position_row]]``, for rows of 8."""
    words, flags, positions = (
        load_vector(builder, array, builder.mul(row, INDEX(8)), 8)
        for array, row in [(words, word_row), (flags, flag_row), (positions, position_row)]
    )
    # For AVX2, LLVM compiles the rest to one permutation.
    selected = words = builder.or_(words, flags)
    positions = builder.zext(positions, words.type)
    for lane in map(INDEX, range(8)):
        word = builder.extract_element(words, builder.extract_element(positions, lane))
        selected = builder.insert_element(selected, word, lane)
    store_vector(builder, out, start, selected)


@njit(cache=True, nogil=True)
def unpack_codes(code_bits: NDArray[np.uint64], grid: BlockGrid) -> CodeList:
    """Return the codes of a template's `code_bits`."""
    words, starts = np.empty_like(grid.words), np.zeros_like(grid.block_starts)
    is_present, is_concave = code_bits[0].view(np.uint8), code_bits[1].view(np.uint8)
    grid_words, count = grid.words, 0
    for block in range(len(starts) - 1):
        for i in range(grid.block_starts[block] // 8, grid.block_starts[block + 1] // 8):
            present, concave = is_present[np.uint32(i)], is_concave[np.uint32(i)]
            _select_words(
                grid_words, i, _CONCAVE_FLAGS, concave, _BIT_POSITIONS, present, words, count
            )
            count += _BIT_COUNTS[present]
        starts[block + 1] = count
    return CodeList(words[:count], starts)


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def correlate_blocks(
    maps: ResponseMaps, codes: CodeList, pose: Float32Array
) -> tuple[Int16Array, Int32Array]:
    """Return each block's (B, 256) correlations around `pose`, and its count of codes inside."""
    offsets, pixels = _locate_codes(maps, codes.words, pose)
    block_count, starts, mask = len(codes.block_starts) - 1, codes.block_starts, maps.code_mask
    all_sums = np.zeros((block_count, WINDOW_SIZE * WINDOW_SIZE), np.int16)
    counts, is_inside = np.zeros(block_count, np.int32), mask.ravel()
    data, rows = maps.data, np.arange(WINDOW_SIZE) * maps.data.shape[1]
    for block in range(block_count):
        start, stop = starts[block], starts[block + 1]
        inside_count = sample_count = 0
        for i in range(start, stop, _COUNT_STRIDE):
            inside_count += is_inside[pixels[np.uint32(i)]]
            sample_count += 1
        if inside_count:
            counts[block], sums = (stop - start) * inside_count // sample_count, all_sums[block]
            for first in range(start, stop, CHUNK_SIZE):
                last = min(first + CHUNK_SIZE, stop)
                for row in range(0, WINDOW_SIZE, 8):
                    _add_8_rows(data, offsets, first, last, -1, rows, row, sums)
    return all_sums, counts


@njit(cache=True, nogil=True)
def correlate_quadrants(
    maps: ResponseMaps, grid: BlockGrid, code_bits: NDArray[np.uint64], pose: Float32Array
) -> Float32Array:
    """Return the (4, 16, 16) sums of the block correlations in each quadrant of a reference."""
    sums, centers = (
        correlate_blocks(maps, unpack_codes(code_bits, grid), pose)[0],
        grid.model.centers,
    )
    middle_x, middle_y = centers[:, 0].mean(), centers[:, 1].mean()
    quadrants = np.zeros((4, sums.shape[1]), np.float32)
    for block in range(len(sums)):
        quadrant = (centers[block, 0] > middle_x) + 2 * (centers[block, 1] > middle_y)
        for i in range(sums.shape[1]):
            quadrants[quadrant, i] += sums[block, i]
    return quadrants.reshape(4, WINDOW_SIZE, WINDOW_SIZE)


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _locate_codes(
    maps: ResponseMaps, words: CodeWords, pose: Float32Array
) -> tuple[CodeWords, CodeWords]:
    """Return the offset of each code's window in the maps, and of its pixel in the mask.

    The casts keep the arithmetic in 32 bits, which doubles the width of the vectors.
    """
    i32, f32 = np.int32, np.float32
    height, width = i32(maps.code_mask.shape[0] - 1), i32(maps.code_mask.shape[1] - 1)
    map_height, stride = i32(height + WINDOW_SIZE), i32(width + WINDOW_SIZE)
    angle = np.arctan2(pose[1, 0] - pose[0, 1], pose[0, 0] + pose[1, 1])
    count, margin = i32(DIRECTION_COUNT), i32(_MARGIN)
    rotation = i32(int(np.rint(angle * DIRECTION_COUNT / np.pi)) % DIRECTION_COUNT)
    xx, xy, x0 = pose[0, 0], pose[0, 1], pose[0, 2] + f32(0.5)
    yx, yy, y0 = pose[1, 0], pose[1, 1], pose[1, 2] + f32(0.5)
    offsets, pixels = np.empty_like(words), np.empty_like(words)
    for i in range(len(words)):
        word = i32(words[i])
        column, row = f32(i32(word & 255)), f32(i32(word >> 8 & 255))
        x, y = (
            i32(np.floor(xx * column + xy * row + x0)),
            i32(np.floor(yx * column + yy * row + y0)),
        )
        # A distant code is clamped into the gaps.
        x = i32(min(max(x, i32(-margin)), i32(width + margin)))
        y = i32(min(max(y, i32(-margin)), i32(height + margin)))
        direction = i32(i32(word >> 16 & 255) + rotation)
        direction = i32(direction - count) if direction >= count else direction
        map_index = i32(direction + count) if word >> 24 else direction
        offsets[i] = i32(i32(i32(map_index * map_height) + y + margin) * stride) + x + margin
        mask_x, mask_y = min(np.uint32(x), np.uint32(width)), min(np.uint32(y), np.uint32(height))
        pixels[i] = np.uint32(mask_y * np.uint32(width + 1)) + mask_x
    return offsets, pixels
