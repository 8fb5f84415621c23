"""Sums of int8 responses, one vector at a time: the inner loop of every correlation."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit
from numba.core import cgutils

from ridgelight_recognition.vector_ir import INDEX, define_intrinsic, load_vector, store_vector

MAX_RESPONSE = 3
CHUNK_SIZE = 127 // MAX_RESPONSE
"""The number of responses whose sum fits in int8."""
# Quantization steps per unit of a soft code. Empirical: about 15% of the codes saturate.
_RESPONSE_GAIN = np.float32(1.7)


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def quantize_response(code: np.float32) -> np.int8:
    """Return the response, from -3 to 3, to a soft code."""
    limit = np.float32(MAX_RESPONSE)
    return np.int8(np.rint(min(max(code * _RESPONSE_GAIN, -limit), limit)))


def create_accumulator(row_count: int, width: int, index_unit: int) -> Any:
    """Return the intrinsic ``add(data, indices, start, stop, max_index, rows, first_row, sums)``.

    For each of `row_count` rows ``r`` from ``first_row``, and each ``i`` of at most `CHUNK_SIZE`
    unsigned ``indices[start:stop]``, it adds the `width` int8 responses at
    ``data[rows[r] + min(i, max_index) * index_unit]`` to the int16 ``sums[r * width]`` and after.

    Numba would not keep the sums in registers.
    """
    int8_vector, int16_vector = (ir.VectorType(ir.IntType(bits), width) for bits in (8, 16))

    @define_intrinsic
    def add_responses(
        builder: Any,
        data: Any,
        indices: Any,
        start: Any,
        stop: Any,
        max_index: Any,
        rows: Any,
        first_row: Any,
        sums: Any,
    ) -> None:
        row_indices = [builder.add(first_row, INDEX(row)) for row in range(row_count)]
        sources = [builder.gep(data, [builder.load(builder.gep(rows, [r]))]) for r in row_indices]
        registers = [cgutils.alloca_once_value(builder, int8_vector(None)) for _ in row_indices]
        with cgutils.for_range(builder, stop, start) as loop:
            index = builder.zext(builder.load(builder.gep(indices, [loop.index])), INDEX)
            index = builder.select(builder.icmp_unsigned("<", index, max_index), index, max_index)
            offset = builder.mul(index, INDEX(index_unit))
            for source, register in zip(sources, registers, strict=True):
                responses = load_vector(builder, source, offset, width)
                builder.store(builder.add(builder.load(register), responses), register)
        for row, register in zip(row_indices, registers, strict=True):
            offset = builder.mul(row, INDEX(width))
            widened = builder.sext(builder.load(register), int16_vector)
            total = builder.add(load_vector(builder, sums, offset, width), widened)
            store_vector(builder, sums, offset, total)

    return add_responses
