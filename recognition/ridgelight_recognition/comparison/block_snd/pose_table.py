"""Correlation of a reference's key codes with a probe at thousands of rigid poses.

A *key code* is a strong coarse SND code on a regular grid, stored as the uint16 index of its sign,
direction and grid point. At that index, a probe's table holds the responses under 32 poses, the
*lanes* of one vector. A shift by whole grid steps only offsets the index. So the probe is resampled
once, and each code of a reference costs one vector addition for 32 poses.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import (
    Float32Array,
    Int8Array,
    Int16Array,
    Int32Array,
    Int64Array,
)
from ridgelight_recognition.comparison.block_snd.geometry import (
    DIRECTION_COUNT,
    MAPS_PER_SND_DIRECTION,
    SND_DIRECTION_COUNT,
)
from ridgelight_recognition.comparison.block_snd.vector_sums import (
    CHUNK_SIZE,
    MAX_RESPONSE,
    create_accumulator,
    quantize_response,
)
from ridgelight_recognition.parameters import LANE_COUNT, BlockSndParameters, PoseSearch

type KeyCodes = NDArray[np.uint16]

_CACHE_LINE_SIZE = 64
# With this many shifts, ordered reads of a table save more cache misses than sorting costs.
_MIN_SORTED_SHIFT_COUNT, _BUCKET_COUNT = 32, 64
_MIN_POSTERIOR = np.float32(-1e30)
_add_8_shifts, _add_1_shift = (create_accumulator(n, LANE_COUNT, LANE_COUNT) for n in (8, 1))


@dataclass(frozen=True, eq=False)
class KeyGrid:
    """The grid of the key codes, and the layout of a table.

    Attributes
    ----------
    rows, columns : ndarray
        ROI coordinates of the grid.
    indices : (2, 4, len(rows), len(columns)) ndarray
        The key code of each sign, direction and grid point. Index 0 has no response at any shift.
    row_stride : int
        Difference of the indices of adjacent rows. Rows and maps are separated by zeros.
    max_offset : int
        Largest offset of an index by a shift.
    """

    rows: Int64Array
    columns: Int64Array
    indices: KeyCodes
    row_stride: int
    max_offset: int

    def select_codes(self, codes: Float32Array, parameters: BlockSndParameters) -> KeyCodes:
        """Return the strongest of (4, H, W) soft `codes` in descending order, padded with 0."""
        values = codes[:, self.rows[:, None], self.columns].ravel()
        order = np.argsort(-abs(values))[: parameters.exact_search.code_count]
        order = order[abs(values[order]) > parameters.min_code]
        key_codes = np.zeros(parameters.exact_search.code_count, np.uint16)
        key_codes[: len(order)] = self.indices.reshape(2, -1)[(values[order] < 0) * 1, order]
        return key_codes


class PoseTable(NamedTuple):
    """A probe's responses under the poses of one `PoseSearch`.

    Attributes
    ----------
    data : ndarray of int8
        32 responses for each key code.
    max_index : int
        The largest key code.
    shift_offsets : (S,) ndarray
        Offset in `data` of each shift.
    poses : (S * 32, 2, 3) ndarray
        Affine map from the reference's (column, row) to the probe's, by shift and lane.
    penalties : (S * 32,) ndarray
        Negative log-prior of each pose.
    """

    data: Int8Array
    max_index: int
    shift_offsets: Int64Array
    poses: Float32Array
    penalties: Float32Array


@cache
def get_key_grid(shape: tuple[int, int], parameters: BlockSndParameters) -> KeyGrid:
    """Return the key grid of an ROI of `shape`."""
    counts = (np.subtract(shape, 2) // parameters.key_step_px + 1).tolist()
    rows, columns = (
        np.arange(count) * step + (side - 1 - (count - 1) * step) // 2
        for count, step, side in zip(counts, parameters.key_step_px, shape, strict=True)
    )
    searches = parameters.exact_search, *sum(parameters.candidate_searches, ())
    gaps = np.max([abs(_get_shifts(search)).max(axis=0) for search in searches], axis=0)
    height, width = (counts + gaps).tolist()
    max_offset = int(gaps @ [width, 1])
    maps = np.arange(2 * SND_DIRECTION_COUNT * height * width) + max_offset + 1
    indices = maps.reshape(2, -1, height, width)[:, :, : counts[0], : counts[1]]
    return KeyGrid(
        rows, columns, indices.astype(np.uint16, casting="same_value"), width, max_offset
    )


def create_pose_table(
    codes: Float32Array, parameters: BlockSndParameters, search: PoseSearch
) -> PoseTable:
    """Sample a probe's (12, H, W) coarse soft `codes` under the poses of `search`."""
    shape = codes.shape[1], codes.shape[2]
    grid = get_key_grid(shape, parameters)
    samples, shift_offsets, poses, penalties = _get_lattice(shape, parameters, search)
    max_index = int(grid.indices[-1, -1, -1, -1])
    size = (max_index + 1 + 2 * grid.max_offset) * LANE_COUNT
    buffer = np.zeros(size + _CACHE_LINE_SIZE, np.int8)
    data = buffer[-buffer.ctypes.data % _CACHE_LINE_SIZE :][:size]
    origin = data[grid.max_offset * LANE_COUNT :]
    _fill_table(codes.ravel(), samples, grid.indices.reshape(2, -1), origin)
    return PoseTable(data, max_index, shift_offsets, poses, penalties)


def _get_shifts(search: PoseSearch) -> Int64Array:
    """Return the (S, 2) offsets of the tiles in grid steps, as (row, column)."""
    window = np.array(search.window)
    tiles = np.indices(search.window).reshape(2, -1).T
    tiles = tiles[np.square((2 * tiles + 1 - window) / window).sum(axis=1) <= 1]
    return (tiles - window // 2) * search.tile * search.stride


@cache
def _get_lattice(
    shape: tuple[int, int], parameters: BlockSndParameters, search: PoseSearch
) -> tuple[Int32Array, Int64Array, Float32Array, Float32Array]:
    """Return where each lane samples the codes, or -1, and the other fields of a `PoseTable`.

    Points are complex numbers, ``column + row * 1j``, about the ROI's center.
    """
    grid, (height, width) = get_key_grid(shape, parameters), shape
    center = complex(width - 1, height - 1) / 2
    steps = (np.arange(-4, 5)[:, None] + np.arange(-4, 5) * 1j).ravel()
    steps = steps[np.lexsort((abs(steps.imag), abs(steps)))][: search.pose_count]
    tile_positions, pose_indices = np.divmod(np.arange(LANE_COUNT), search.pose_count)
    logarithms = steps[pose_indices] * parameters.pose_step
    similarities, shifts = np.exp(logarithms), _get_shifts(search)
    # The shift within the tile, which also centers the whole window on 0.
    tile, is_even = np.array(search.tile), 1 - np.array(search.window) % 2
    within = np.transpose(np.divmod(tile_positions % tile.prod(), tile[1])) - (tile - 1) / 2
    to_pixels = np.multiply(parameters.key_step_px, [1j, 1])
    lane_shifts = ((within + is_even * tile / 2) * search.stride) @ to_pixels

    points = (grid.columns + 1j * grid.rows[:, None] - center).reshape(-1, 1) + lane_shifts
    points = np.rint(points * similarities + center)
    x, y = points.real.astype(int), points.imag.astype(int)
    rotations = np.rint(logarithms.imag * DIRECTION_COUNT / np.pi).astype(int)
    directions = np.arange(0, DIRECTION_COUNT, MAPS_PER_SND_DIRECTION)[:, None, None] + rotations
    samples = (directions % DIRECTION_COUNT * height + y) * width + x
    samples = np.where((x >= 0) & (x < width) & (y >= 0) & (y < height), samples, -1)

    translations = ((shifts @ to_pixels)[:, None] + lane_shifts) * similarities
    scale_sigma, angle_sigma_deg, shift_sigma = parameters.pose_sigmas
    squares = (logarithms.real / scale_sigma) ** 2 + (abs(translations) / shift_sigma) ** 2
    squares += (np.degrees(logarithms.imag) / angle_sigma_deg) ** 2
    origins = translations + center - similarities * center
    columns = np.stack(np.broadcast_arrays(similarities, similarities * 1j, origins), axis=-1)
    return (
        samples.reshape(-1, LANE_COUNT).astype(np.int32),
        (shifts[:, 0] * grid.row_stride + shifts[:, 1] + grid.max_offset) * LANE_COUNT,
        np.stack([columns.real, columns.imag], axis=-2).reshape(-1, 2, 3).astype(np.float32),
        (squares.ravel() / 2).astype(np.float32),
    )


@njit(cache=True, nogil=True, fastmath=True)
def _fill_table(
    codes: Float32Array, samples: Int32Array, indices: KeyCodes, data: Int8Array
) -> None:
    values = np.empty(LANE_COUNT, np.float32)
    for point in range(len(samples)):
        for lane in range(LANE_COUNT):
            sample = samples[point, lane]
            values[lane] = codes[np.uint32(sample)] if sample >= 0 else 0
        for sign in range(2):
            start, factor = np.uint64(indices[sign, point] * LANE_COUNT), np.float32(1 - 2 * sign)
            for lane in range(np.uint64(LANE_COUNT)):
                data[start + lane] = quantize_response(values[lane] * factor)


@njit(cache=True, nogil=True)
def _sort_codes(codes: KeyCodes, max_index: int) -> KeyCodes:
    """Return `codes` in roughly ascending order, by a counting sort."""
    scale = (_BUCKET_COUNT << 16) // (max_index + 1)
    buckets, starts = np.empty(len(codes), np.uint8), np.zeros(_BUCKET_COUNT + 1, np.uint32)
    for i in range(len(codes)):
        buckets[i] = min(codes[i] * scale >> 16, _BUCKET_COUNT - 1)
    for i in range(len(codes)):
        starts[buckets[i] + 1] += 1
    for bucket in range(_BUCKET_COUNT):
        starts[bucket + 1] += starts[bucket]
    ordered = np.empty_like(codes)
    for i in range(len(codes)):
        ordered[starts[buckets[i]]] = codes[i]
        starts[buckets[i]] += 1
    return ordered


@njit(cache=True, nogil=True, inline="always")
def _correlate(table: PoseTable, codes: KeyCodes, start: int, stop: int, sums: Int16Array) -> None:
    """Set `sums` to the correlation of ``codes[start:stop]`` at each pose."""
    data, max_index, offsets = table.data, table.max_index, table.shift_offsets
    for i in range(len(sums)):
        sums[i] = 0
    batched_count = len(offsets) // 8 * 8
    for first in range(start, stop, CHUNK_SIZE):
        last = min(first + CHUNK_SIZE, stop)
        for shift in range(0, batched_count, 8):
            _add_8_shifts(data, codes, first, last, max_index, offsets, shift, sums)
        for shift in range(batched_count, len(offsets)):
            _add_1_shift(data, codes, first, last, max_index, offsets, shift, sums)


@njit(cache=True, nogil=True)
def compute_peaks(
    table: PoseTable, code_table: KeyCodes, code_count: int, rows: Int64Array, peaks: Int16Array
) -> Int64Array:
    """Fill `peaks` with the best correlation of the first `code_count` codes of each of `rows`.

    Returns their histogram, from 0.
    """
    histogram = np.zeros(MAX_RESPONSE * code_count + 1, np.int64)
    codes, sums = code_table.ravel(), np.empty(len(table.penalties), np.int16)
    for index in range(len(rows)):
        start = rows[index] * code_table.shape[1]
        if len(table.shift_offsets) < _MIN_SORTED_SHIFT_COUNT:
            _correlate(table, codes, start, start + code_count, sums)
        else:
            ordered = _sort_codes(codes[start : start + code_count], table.max_index)
            _correlate(table, ordered, 0, code_count, sums)
        peak = np.int16(0)
        for i in range(len(sums)):
            peak = max(peak, sums[i])
        peaks[index] = peak
        histogram[peak] += 1
    return histogram


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", forceinline=True)
def select_poses(table: PoseTable, codes: KeyCodes, count: int) -> Int32Array:
    """Return the indices of the `count` poses with the highest posterior, one for each lane.

    The likelihood is that of the peak-to-sidelobe ratio: the correlation over its root mean
    square at all poses.
    """
    sums, penalties = np.empty(len(table.penalties), np.int16), table.penalties
    _correlate(table, _sort_codes(codes, table.max_index), 0, len(codes), sums)
    square_sum = np.float32(0)
    for i in range(len(sums)):
        square_sum += np.float32(sums[i]) * np.float32(sums[i])
    scale = np.float32(0.5 / (1 + square_sum / len(sums)))
    # Each lane's running maximum, after a vector of initial values.
    maxima = np.full(len(sums) + LANE_COUNT, _MIN_POSTERIOR)
    for i in range(len(sums)):
        posterior = np.float32(sums[i]) * abs(np.float32(sums[i])) * scale - penalties[i]
        maxima[i + LANE_COUNT] = posterior if posterior > maxima[i] else maxima[i]
    indices, lane_maxima = np.empty(count, np.int32), maxima[len(sums) :].copy()
    for rank in range(count):
        index = lane = int(lane_maxima.argmax())
        while maxima[index + LANE_COUNT] < lane_maxima[lane]:
            index += LANE_COUNT
        indices[rank], lane_maxima[lane] = index, _MIN_POSTERIOR
    return indices
