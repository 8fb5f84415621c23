"""Candidate search over tables of fixed-size search codes, with one row per reference."""

import math
from collections.abc import Sequence

import numpy as np

from ridgelight_core.array_types import BoolArray, Int64Array, UInt8Array
from ridgelight_core.parallel import run_in_parallel
from ridgelight_recognition.comparison.block_snd.pose_table import KeyCodes, compute_peaks
from ridgelight_recognition.comparison.block_snd.probe import PreparedProbe
from ridgelight_recognition.parameters import BlockSndParameters, Ranking

# Vector additions that outweigh the start of another thread.
_MIN_THREAD_COST = 1_000_000


def get_search_code_sizes(parameters: BlockSndParameters) -> tuple[int, ...]:
    """Return the size in bytes of the short code, which every search scans, and the long one."""
    counts = [ranking.code_count for search in parameters.candidate_searches for ranking in search]
    return 2 * counts[0], 2 * max(counts)


def select_candidate_rows(
    probe: PreparedProbe,
    search: Sequence[Ranking],
    tables: Sequence[UInt8Array],
    is_active: BoolArray,
) -> Int64Array:
    """Return the active rows that pass each ranking of `search` in turn."""
    rows = np.flatnonzero(is_active)
    row_count = len(rows)
    for ranking in search:
        count = int(
            ranking.candidate_count
            + ranking.candidates_per_root * math.sqrt(row_count)
            + ranking.candidate_fraction * row_count
        )
        if len(rows) > count:
            codes = next(each for each in tables if each.shape[1] >= 2 * ranking.code_count)
            rows = _select_best_rows(probe, ranking, codes.view(np.uint16), rows, count)
    return rows


def _select_best_rows(
    probe: PreparedProbe, ranking: Ranking, codes: KeyCodes, rows: Int64Array, count: int
) -> Int64Array:
    """Return the `count` rows with the highest correlation. Ties pass, so order has no effect."""
    table, peaks = probe.get_pose_table(ranking), np.empty(len(rows), np.int16)
    histograms = []

    def rank_chunk(start: int, stop: int) -> None:
        chunk = slice(start, stop)
        histograms.append(
            compute_peaks(table, codes, ranking.code_count, rows[chunk], peaks[chunk])
        )

    row_cost = ranking.code_count * len(table.shift_offsets)
    run_in_parallel(rank_chunk, len(rows), min_chunk_size=_MIN_THREAD_COST // row_cost + 1)
    cutoff = int(np.searchsorted(np.sum(histograms, axis=0).cumsum(), len(rows) - count, "right"))
    # A probe without codes would tie with every reference at 0.
    return rows[peaks >= max(cutoff, 1)]
