import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from ridgelight_core import parallel
from ridgelight_core.parallel import (
    limit_blas_threads,
    map_in_parallel,
    run_in_parallel,
    start_task,
)


def get_blas_thread_count():
    return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def test_limit_blas_threads_overlapping_contexts_restore_on_last_exit():
    with threadpool_limits(2, "blas"):
        first, second = limit_blas_threads(), limit_blas_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        count_after_first_exit = get_blas_thread_count()
        second.__exit__(None, None, None)
        assert (count_after_first_exit, get_blas_thread_count()) == (1, 2)


@given(st.integers(0, 50), st.integers(1, 9))
def test_run_in_parallel_nested_calls_cover_each_item_once(row_count, min_chunk_size):
    call_counts = np.zeros((row_count, 4), int)

    def process_rows(start, stop):
        for row in call_counts[start:stop]:
            run_in_parallel(lambda first, last, row=row: np.add.at(row, range(first, last), 1), 4)

    run_in_parallel(process_rows, row_count, min_chunk_size=min_chunk_size)
    assert (call_counts == 1).all()


@pytest.mark.timeout(60)
def test_run_in_parallel_busy_pool_does_not_block_caller(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    release_event, chunks = threading.Event(), []
    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(parallel, "_get_pool", lambda process_id: pool)
        pool.submit(release_event.wait)
        try:
            run_in_parallel(lambda start, stop: chunks.append((start, stop)), 6)
        finally:
            release_event.set()
    assert chunks == [(0, 2), (2, 4), (4, 6)]


@given(st.lists(st.integers()))
def test_map_in_parallel_any_items_keeps_order(items):
    assert map_in_parallel(str, items) == list(map(str, items))


@pytest.mark.timeout(60)
def test_start_task_busy_pool_runs_once_in_caller(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    release_event, thread_ids = threading.Event(), []
    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(parallel, "_get_pool", lambda process_id: pool)
        pool.submit(release_event.wait)
        try:
            get_result = start_task(lambda: thread_ids.append(threading.get_ident()) or 7)
            assert (get_result(), get_result()) == (7, 7)
        finally:
            release_event.set()
    assert thread_ids == [threading.get_ident()]


@pytest.mark.parametrize("thread_count", ["1", "2"])
def test_start_task_failure_raises_on_request(monkeypatch, thread_count):
    monkeypatch.setenv("NUMBA_NUM_THREADS", thread_count)
    get_result = start_task(int, "not a number")
    with pytest.raises(ValueError, match="not a number"):
        get_result()
