"""Stacks of frames, in memory or in a temporary file."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ridgelight_core import limits
from ridgelight_core.array_types import Float32Array
from ridgelight_core.errors import InputError


class FrameStack(Protocol):
    """The subset of an (N, H, W) array's interface that a disk-backed stack also provides.

    A stack may be larger than memory, so process it one frame or one band of rows at a time.
    """

    @property
    def shape(self) -> tuple[int, ...]:
        """Frame count, row count and column count."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """Data type of the pixels."""

    @property
    def ndim(self) -> int:
        """Number of dimensions."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[NDArray[Any]]: ...

    def __getitem__(self, key: Any, /) -> NDArray[Any]: ...


class DiskBackedStack:
    """A `FrameStack` in an anonymous temporary file, from which only the indexed rows are read.

    A memory map would count every page that was read toward the resident size of the process.
    """

    ndim = 3

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[index] for index in range(len(self)))

    def __setitem__(self, index: int, frame: NDArray[Any]) -> None:
        try:
            with self._lock:
                self._seek_row(index, 0)
                self._file.write(np.ascontiguousarray(frame, self.dtype).data)
        except OSError as error:
            raise InputError(
                f"{tempfile.gettempdir()}: {error.strerror}",
                hint="set TMPDIR to a disk with enough free space for the frames",
            ) from None

    def __getitem__(self, key: Any) -> NDArray[Any]:
        frame_key, row_key, column_key = (*np.index_exp[key], slice(None), slice(None))[:3]
        frame_indices = np.arange(len(self))[frame_key]
        if frame_indices.ndim:
            return np.stack([self[index, row_key, column_key] for index in frame_indices])
        rows = np.arange(self.shape[1])[row_key]
        start, stop = (int(rows.min()), int(rows.max()) + 1) if rows.size else (0, 0)
        band = np.empty((stop - start, self.shape[2]), self.dtype)
        with self._lock:
            self._seek_row(int(frame_indices), start)
            self._file.readinto(band.data)
        is_contiguous = isinstance(row_key, slice) and row_key.step in (None, 1)
        band_rows = slice(None) if is_contiguous else rows - start
        return np.ascontiguousarray(band[band_rows, column_key])

    def _seek_row(self, index: int, row: int) -> None:
        self._file.seek((index * self.shape[1] + row) * self.shape[2] * self.dtype.itemsize)


def allocate_frame_stack(
    shape: tuple[int, ...], dtype: np.dtype[Any]
) -> NDArray[Any] | DiskBackedStack:
    """Allocate an uninitialized (N, H, W) stack, on disk if it exceeds the in-memory limit."""
    if np.prod(shape) * dtype.itemsize <= limits.MAX_IN_MEMORY_STACK_BYTES:
        return np.empty(shape, dtype)
    return DiskBackedStack(shape, dtype)


def compute_mean_frame(frames: FrameStack) -> Float32Array:
    """Return the (H, W) mean of `frames`, reading one frame at a time."""
    total = np.zeros(frames.shape[1:], np.float32)
    for frame in frames:
        np.add(total, frame, out=total, dtype=np.float32)
    total /= len(frames)
    return total
