"""Fixed-size search codes in memory, with one row per reference."""

from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ridgelight_core.array_types import BoolArray, Int64Array, UInt8Array

_GROWTH_FACTOR = 1.5


class CodeRows(NamedTuple):
    """N rows: their sample IDs, which of them are present, and an (N, size) array per code."""

    sample_ids: Int64Array
    is_active: BoolArray
    tables: tuple[UInt8Array, ...]

    def truncate(self, row_count: int) -> CodeRows:
        """Return a view of the first `row_count` rows."""
        tables = tuple(table[:row_count] for table in self.tables)
        return CodeRows(self.sample_ids[:row_count], self.is_active[:row_count], tables)


class _State(NamedTuple):
    buffer: CodeRows
    row_count: int
    is_sorted: bool

    def find_active_rows(self, sample_ids: Collection[int]) -> Int64Array:
        """Return the rows of those of `sample_ids` that are present."""
        stored_ids = self.buffer.sample_ids[: self.row_count]
        requested_ids = np.fromiter(set(sample_ids), np.int64)
        if self.is_sorted and self.row_count:
            rows = np.minimum(stored_ids.searchsorted(requested_ids), self.row_count - 1)
            rows = rows[stored_ids[rows] == requested_ids]
        else:
            rows = np.flatnonzero(np.isin(stored_ids, requested_ids))
        return rows[self.buffer.is_active[rows]]


class CodeTable:
    """An append-only table with tombstones. One thread may change it while others read it.

    While sample IDs are appended in ascending order, a change takes amortized logarithmic time.

    Parameters
    ----------
    code_sizes : sequence of int
        The size in bytes of each search code of a reference.
    """

    def __init__(self, code_sizes: Sequence[int] = ()) -> None:
        self.code_sizes = tuple(code_sizes)
        self._active_count = 0
        # Replaced as a whole, so that a reader needs no lock.
        self._state = _State(self._allocate_rows(0), 0, is_sorted=True)

    def __len__(self) -> int:
        return self._active_count

    def filter_ids(self, sample_ids: Collection[int]) -> list[int]:
        """Return those of `sample_ids` that are present, in ascending order."""
        state = self._state
        return sorted(state.buffer.sample_ids[state.find_active_rows(sample_ids)].tolist())

    def get_rows(self, exclude: Collection[int] = ()) -> CodeRows:
        """Return the current rows, with the sample IDs in `exclude` inactive. No code is copied."""
        state = self._state
        rows = state.buffer.truncate(state.row_count)
        is_active = rows.is_active.copy()
        is_active[state.find_active_rows(exclude)] = False
        return rows._replace(is_active=is_active)

    def reserve(self, added_count: int) -> None:
        """Make room for `added_count` more rows. A reallocation drops the tombstones."""
        buffer, row_count, is_sorted = self._state
        if row_count + added_count <= len(buffer.sample_ids):
            return
        source = buffer.truncate(row_count)
        buffer = self._allocate_rows(int(_GROWTH_FACTOR * (len(self) + added_count)))
        target, rows = buffer.truncate(len(self)), np.flatnonzero(source.is_active)
        target.sample_ids[:], target.is_active[:] = source.sample_ids[rows], True
        for source_table, target_table in zip(source.tables, target.tables, strict=True):
            # The default mode would copy through a temporary array.
            source_table.take(rows, axis=0, out=target_table, mode="clip")
        self._state = _State(buffer, len(self), is_sorted)

    def append(self, sample_ids: ArrayLike, codes: UInt8Array) -> None:
        """Add new `sample_ids`. Each row of `codes` is the concatenated codes of one of them."""
        self.reserve(len(codes))
        buffer, start, is_sorted = self._state
        stop = start + len(codes)
        buffer.sample_ids[start:stop], buffer.is_active[start:stop] = sample_ids, True
        for table, end in zip(buffer.tables, accumulate(self.code_sizes), strict=True):
            table[start:stop] = codes[:, end - table.shape[1] : end]
        is_sorted &= bool((np.diff(buffer.sample_ids[max(start - 1, 0) : stop]) > 0).all())
        self._state = _State(buffer, stop, is_sorted)
        self._active_count += len(codes)

    def remove(self, sample_ids: Collection[int]) -> None:
        """Remove `sample_ids` and overwrite their codes. Unknown IDs are ignored."""
        buffer, rows = self._state.buffer, self._state.find_active_rows(sample_ids)
        buffer.is_active[rows] = False
        for table in buffer.tables:
            table[rows] = 0
        self._active_count -= len(rows)

    def _allocate_rows(self, capacity: int) -> CodeRows:
        """Return zeroed rows, which occupy no physical memory until they are written."""
        tables = tuple(np.zeros((capacity, size), np.uint8) for size in self.code_sizes)
        return CodeRows(np.zeros(capacity, np.int64), np.zeros(capacity, bool), tables)
