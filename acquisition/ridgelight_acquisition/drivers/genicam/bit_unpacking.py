"""The kernel for packed pixel formats. It is a separate module so that others do not load Numba."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ridgelight_core.array_types import UInt8Array


@njit(cache=True, nogil=True)
def unpack_rows(
    data: UInt8Array, stride: int, bit_depth: int, gige_packed: bool, output: NDArray[np.uint16]
) -> None:
    """Unpack rows of 10-bit or 12-bit pixels into `output`.

    Parameters
    ----------
    data : (byte_count,) ndarray
        The packed rows.
    stride : int
        Offset between consecutive rows, in bytes.
    bit_depth : {10, 12}
        Bits per pixel.
    gige_packed : bool
        If true, each three bytes hold the high bits of one pixel, the low bits of both, and the
        high bits of the other. Otherwise the pixels form a little-endian bit stream.
    output : (row_count, column_count) ndarray
        Receives the sensor counts.
    """
    low_bit_count, pixel_mask = bit_depth - 8, (1 << bit_depth) - 1
    low_mask = pixel_mask >> 8
    for row_index in range(len(output)):
        source, row = data[row_index * stride :], output[row_index]
        if gige_packed:
            for pair in range(len(row) // 2):
                low_bits = source[3 * pair + 1]
                row[2 * pair] = source[3 * pair] << low_bit_count | low_bits & low_mask
                row[2 * pair + 1] = source[3 * pair + 2] << low_bit_count | low_bits >> 4 & low_mask
            if len(row) % 2:
                offset = 3 * (len(row) // 2)
                row[-1] = source[offset] << low_bit_count | source[offset + 1] & low_mask
            continue
        unpacked_count = 0
        if bit_depth == 12:  # Fast path for the most common format; this loop vectorizes.
            unpacked_count = len(row) // 2 * 2
            for pair in range(len(row) // 2):
                middle_byte = source[3 * pair + 1]
                row[2 * pair] = source[3 * pair] | (middle_byte & 15) << 8
                row[2 * pair + 1] = middle_byte >> 4 | source[3 * pair + 2] << 4
        for column_index in range(unpacked_count, len(row)):
            bit_offset = np.uint64(column_index * bit_depth)
            byte_offset = bit_offset >> np.uint64(3)
            word = source[byte_offset] | source[byte_offset + np.uint64(1)] << 8
            row[column_index] = word >> (bit_offset & np.uint64(7)) & pixel_mask
