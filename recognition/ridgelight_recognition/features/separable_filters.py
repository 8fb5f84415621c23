"""Separable linear filters that a kernel can apply.

Each call of NumPy or OpenCV reacquires the GIL, so threads that make many short calls block each
other. With these filters, a whole stage is one call.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numba import njit
from numba.core import cgutils
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array, Int64Array
from ridgelight_recognition.vector_ir import (
    INDEX,
    broadcast_scalar,
    define_intrinsic,
    load_vector,
    multiply_add,
    store_vector,
)

GAUSSIAN_TRUNCATION_SIGMAS = 2.5
# A tile of outputs fills 12 of the 16 registers of AVX2.
_TILE_HEIGHT, _TILE_WIDTH = 6, 16


class AxisFilter(NamedTuple):
    """A matrix that maps the N inputs along one axis to `size` outputs, in T tiles of 16.

    Attributes
    ----------
    size : int
        Number of outputs.
    weights : (T, N, 16) ndarray
        The transposed matrix, padded with zeros.
    supports : (T, 2) ndarray
        Start and stop of the inputs that have a weight in each tile.
    """

    size: int
    weights: Float32Array
    supports: Int64Array


type SeparableFilter = tuple[AxisFilter, AxisFilter]


def create_filter(vertical: NDArray[Any], horizontal: NDArray[Any]) -> SeparableFilter:
    """Return the filter that computes ``vertical @ image @ horizontal.T``."""
    return _create_axis_filter(vertical), _create_axis_filter(horizontal)


def _create_axis_filter(matrix: NDArray[Any]) -> AxisFilter:
    size, input_size = matrix.shape
    tiles = np.zeros((-(-size // _TILE_WIDTH), _TILE_WIDTH, input_size), np.float32)
    tiles.reshape(-1, input_size)[:size] = matrix
    is_used = tiles.any(axis=1)
    supports = np.column_stack([is_used.argmax(1), input_size - is_used[:, ::-1].argmax(1)])
    return AxisFilter(size, tiles.swapaxes(1, 2).copy(), supports)


def create_blur_matrix(size: int, sigma: float, radius: int | None = None) -> Float32Array:
    """Return the matrix of a Gaussian filter along an axis of `size`, with reflected borders."""
    radius = int(np.ceil(GAUSSIAN_TRUNCATION_SIGMAS * sigma)) if radius is None else radius
    identity = np.eye(size, dtype=np.float32)
    return cv2.GaussianBlur(identity, (1, 2 * radius + 1), sigma, borderType=cv2.BORDER_REFLECT)


@njit(cache=True, nogil=True, fastmath=False)
def apply_filter(images: Float32Array, axis_filters: SeparableFilter) -> Float32Array:
    """Filter each of the contiguous (K, H, W) `images`, by two passes that also transpose them."""
    for axis_filter in axis_filters:
        size, weights, supports = axis_filter
        count, _, width = images.shape
        # The last tile of a row overflows into the next row, which a later tile overwrites.
        out = np.empty(count * width * size + _TILE_WIDTH, np.float32)
        for index in range(count):
            for tile in range(len(weights) - 1, -1, -1):
                image, tile_weights = images[index], weights[tile]
                target = out[index * width * size + tile * _TILE_WIDTH :]
                start, stop = supports[tile, 0], supports[tile, 1]
                for x in range(0, width, _TILE_HEIGHT):
                    _multiply_tile(image, width, x, tile_weights, start, stop, target, size)
        images = out[:-_TILE_WIDTH].reshape(count, width, size)
    return images


@njit(cache=True, nogil=True, fastmath=False)
def subtract_filtered(
    images: Float32Array, sources: Float32Array, axis_filters: SeparableFilter
) -> None:
    """Subtract the filtered `sources` from the contiguous `images`, in place."""
    values, filtered = images.ravel(), apply_filter(sources, axis_filters).ravel()
    for i in range(len(values)):
        values[i] -= filtered[i]


@define_intrinsic
def _multiply_tile(
    builder: Any,
    image: Any,
    width: Any,
    first_column: Any,
    weights: Any,
    start: Any,
    stop: Any,
    out: Any,
    out_stride: Any,
) -> None:
    """Set ``out[x, :16] = image[start:stop, x] @ weights[start:stop]`` for up to 6 columns."""
    last = builder.sub(width, INDEX(1))
    columns = [builder.add(first_column, INDEX(i)) for i in range(_TILE_HEIGHT)]
    columns = [builder.select(builder.icmp_signed("<", x, last), x, last) for x in columns]
    zeros = broadcast_scalar(builder, image.type.pointee(0), _TILE_WIDTH)
    registers = [cgutils.alloca_once_value(builder, zeros) for _ in columns]
    with cgutils.for_range(builder, stop, start) as loop:
        row = builder.gep(image, [builder.mul(loop.index, width)])
        taps = load_vector(
            builder, weights, builder.mul(loop.index, INDEX(_TILE_WIDTH)), _TILE_WIDTH
        )
        for x, register in zip(columns, registers, strict=True):
            pixel = builder.load(builder.gep(row, [x]))
            builder.store(multiply_add(builder, taps, pixel, builder.load(register)), register)
    for x, register in zip(columns, registers, strict=True):
        store_vector(builder, out, builder.mul(x, out_stride), builder.load(register))
