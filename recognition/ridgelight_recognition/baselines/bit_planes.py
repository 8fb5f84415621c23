"""SND codes as packed bit planes, and the kernels that compare them at many shifts.

A *code byte* holds one pixel: bit ``k`` is set if direction ``k`` is valid (unambiguous), and bit
``k + 4`` if it is convex. A *word* holds one of these two nibbles for a tile of 4 x 4 samples.

A reference stores only its own tiles. A *group* interleaves `LANE_COUNT` references, so that one
SIMD instruction processes them all. A probe stores a *word image*, with the word that starts at
every pixel, so that a shift is only an address offset.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from ridgelight_core.array_types import (
    Float32Array,
    Int32Array,
    Int64Array,
    UInt8Array,
    UInt64Array,
)

TILE_SIZE = 4
LANE_COUNT = 8
# Shifts that share each load of the reference words. Their sums fit in the vector registers.
SHIFT_BATCH_SIZE = 7
_CACHE_LINE_BYTES = 64


@njit(cache=True, nogil=True)
def pack_word_image(codes: UInt8Array, out: UInt64Array) -> None:
    """Fill the (2, H, W) word image `out` from (H, W) code bytes, ambiguous beyond the border."""
    height, column_count = codes.shape
    nibbles = np.zeros(column_count + TILE_SIZE, np.uint8)
    packed_rows = np.zeros((height + TILE_SIZE, column_count), np.uint16)
    second, third, fourth = nibbles[1:], nibbles[2:], nibbles[3:]
    for plane in range(2):
        for y in range(height):
            source, row = codes[y], packed_rows[y]
            for x in range(column_count):
                nibbles[x] = (source[x] >> (4 * plane)) & 0x0F
            for x in range(column_count):
                row[x] = nibbles[x] | (second[x] << 4) | (third[x] << 8) | (fourth[x] << 12)
        for y in range(out.shape[1]):
            row0, row1 = packed_rows[y], packed_rows[y + 1]
            row2, row3 = packed_rows[y + 2], packed_rows[y + 3]
            words = out[plane, y]
            for x in range(column_count):
                words[x] = row0[x] | (row1[x] << 16) | (row2[x] << 32) | (row3[x] << 48)


def pack_tiles(codes: UInt8Array) -> UInt64Array:
    """Return the (tile_rows, tile_columns, 2) words of `codes`, padded to whole tiles."""
    image = np.empty((2, *codes.shape), np.uint64)
    pack_word_image(np.array(codes, order="C"), image)
    return np.ascontiguousarray(image[:, ::TILE_SIZE, ::TILE_SIZE].transpose(1, 2, 0))


def count_groups(reference_count: int) -> int:
    """Return the number of groups that hold `reference_count` references."""
    return -(-reference_count // LANE_COUNT)


def interleave_words(words: UInt64Array) -> UInt64Array:
    """Convert (N, word_count, 2) words to (group_count, word_count, 2, LANE_COUNT) groups.

    All codes of unused lanes are ambiguous.
    """
    reference_count, *shape = words.shape
    group_count = count_groups(reference_count)
    padded = np.zeros((group_count * LANE_COUNT, *shape), np.uint64)
    padded[:reference_count] = words
    groups = allocate_aligned((group_count, *shape, LANE_COUNT))
    groups[:] = np.moveaxis(padded.reshape(-1, LANE_COUNT, *shape), 1, -1)
    return groups


def allocate_aligned(shape: tuple[int, ...]) -> UInt64Array:
    """Return zeros that start on a cache line, so that no vector load spans two lines."""
    size = int(np.prod(shape))
    buffer = np.zeros(size + LANE_COUNT, np.uint64)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize
    return buffer[start : start + size].reshape(shape)


def pad_to_batches(shifts: Int64Array) -> Int64Array:
    """Flatten `shifts`, and repeat the last one up to a multiple of `SHIFT_BATCH_SIZE`."""
    padding = -shifts.size % SHIFT_BATCH_SIZE
    return np.pad(shifts.ravel(), (0, padding), mode="edge").astype(np.int64)


@intrinsic
def _count_batch(
    _typing_context: Any,
    probe: Any,
    word_offsets: Any,
    group: Any,
    shift_offsets: Any,
    counts: Any,
    first_shift: Any,
) -> Any:
    """Fill `counts` for one batch of shifts, in LLVM IR because Numba has no population count.

    For each shift and lane, with ``offset = shift_offsets[shift] + word_offsets[word]``::

        valid = probe[0, offset] & group[word, 0, lane]
        opposite = valid & (probe[1, offset] ^ group[word, 1, lane])
        counts[:, shift, lane] = popcount(valid), popcount(opposite), summed over the words
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        probe, word_offsets, group, shift_offsets, counts = (
            context.make_array(array_type)(context, builder, value)
            for array_type, value in zip(signature.args[:5], arguments, strict=False)
        )
        i64, i32 = ir.IntType(64), ir.IntType(32)
        i64_vector, i32_vector = ir.VectorType(i64, LANE_COUNT), ir.VectorType(i32, LANE_COUNT)
        popcount = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(i64_vector, [i64_vector]),
            f"llvm.ctpop.v{LANE_COUNT}i64",
        )

        def get_pointer(array: Any, index: Any, value_type: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [index]), value_type.as_pointer())

        def load_broadcast(pointer: Any) -> Any:
            vector = builder.insert_element(i64_vector(ir.Undefined), builder.load(pointer), i32(0))
            return builder.shuffle_vector(vector, vector, i32_vector(None))

        shifts = [builder.add(arguments[5], i64(step)) for step in range(SHIFT_BATCH_SIZE)]
        probe_pointers = [
            builder.gep(probe.data, [builder.load(get_pointer(shift_offsets, shift, i64))])
            for shift in shifts
        ]
        accumulators = [
            [cgutils.alloca_once_value(builder, i64_vector(None)) for _ in range(2)] for _ in shifts
        ]
        plane_size = builder.lshr(probe.nitems, i64(1))
        with cgutils.for_range(builder, word_offsets.nitems) as loop:
            word_offset = builder.load(get_pointer(word_offsets, loop.index, i64))
            valid_index = builder.mul(loop.index, i64(2 * LANE_COUNT))
            convex_index = builder.add(valid_index, i64(LANE_COUNT))
            reference_valid = builder.load(get_pointer(group, valid_index, i64_vector), align=8)
            reference_convex = builder.load(get_pointer(group, convex_index, i64_vector), align=8)
            for pointer, totals in zip(probe_pointers, accumulators, strict=True):
                probe_valid = load_broadcast(builder.gep(pointer, [word_offset]))
                valid = builder.and_(reference_valid, probe_valid)
                convex_offset = builder.add(word_offset, plane_size)
                probe_convex = load_broadcast(builder.gep(pointer, [convex_offset]))
                opposite = builder.and_(valid, builder.xor(reference_convex, probe_convex))
                for total, bits in zip(totals, (valid, opposite), strict=True):
                    updated = builder.add(builder.load(total), builder.call(popcount, [bits]))
                    builder.store(updated, total)
        row_starts = i64(0), builder.lshr(counts.nitems, i64(1))
        for shift, totals in zip(shifts, accumulators, strict=True):
            for row_start, total in zip(row_starts, totals, strict=True):
                index = builder.add(row_start, builder.mul(shift, i64(LANE_COUNT)))
                result = builder.trunc(builder.load(total), i32_vector)
                builder.store(result, get_pointer(counts, index, i32_vector), align=4)
        return context.get_dummy_value()

    return types.void(probe, word_offsets, group, shift_offsets, counts, types.int64), generate_code


@njit(cache=True, nogil=True)
def count_codes(
    probe: UInt64Array,
    word_offsets: Int64Array,
    group: UInt64Array,
    shift_offsets: Int64Array,
    counts: Int32Array,
) -> None:
    """Fill (2, shift_count * LANE_COUNT) `counts`: codes valid in both, and opposite codes."""
    for first_shift in range(0, len(shift_offsets), SHIFT_BATCH_SIZE):
        _count_batch(probe, word_offsets, group, shift_offsets, counts, first_shift)


@njit(cache=True, nogil=True, error_model="numpy")
def minimize_published_scores(
    probe: UInt64Array,
    word_offsets: Int64Array,
    groups: UInt64Array,
    shift_offsets: Int64Array,
    probe_ambiguous_counts: Int32Array,
    reference_valid_counts: Int32Array,
    min_scores: Float32Array,
) -> None:
    """Lower (group_count, LANE_COUNT) `min_scores` to the SND paper's equation 19 at any shift."""
    counts = np.empty((2, len(shift_offsets) * LANE_COUNT), np.int32)
    for group in range(len(groups)):
        count_codes(probe, word_offsets, groups[group], shift_offsets, counts)
        for shift in range(len(shift_offsets)):
            for lane in range(LANE_COUNT):
                index = shift * LANE_COUNT + lane
                both_valid, opposite = counts[0, index], counts[1, index]
                both_ambiguous = (
                    probe_ambiguous_counts[shift] - reference_valid_counts[group, lane] + both_valid
                )
                denominator = both_valid + both_ambiguous
                score = np.float32(opposite) / np.float32(max(denominator, 1))
                if denominator > 0 and score < min_scores[group, lane]:
                    min_scores[group, lane] = score
