"""Thread-level parallelism for kernels that release the GIL.

Numba's ``parallel=True`` compiles several times more slowly and, without OpenMP, aborts the
process when two threads enter kernels concurrently, as a server's do.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import pairwise

import numpy as np
from threadpoolctl import ThreadpoolController

_thread_state = threading.local()
_blas_lock, _blas_limit, _blas_reference_count = threading.Lock(), ExitStack(), 0
_get_blas_controller = cache(ThreadpoolController)

# Freeing a large block raises glibc's dynamic mmap threshold. Below it, arrays reuse the heap, so
# threads do not stall each other with page faults and unmapping.
np.empty(30 << 20, np.uint8)


def get_thread_count() -> int:
    """Return ``NUMBA_NUM_THREADS`` if it is set, or else the number of usable cores."""
    return int(os.environ.get("NUMBA_NUM_THREADS") or os.process_cpu_count() or 1)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread while any thread is inside this context.

    After even a small product, idle BLAS threads spin for 0.1 s on the cores that kernels need.
    """
    global _blas_reference_count
    with _blas_lock:
        if not _blas_reference_count:
            _blas_limit.enter_context(_get_blas_controller().limit(limits=1, user_api="blas"))
        _blas_reference_count += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_reference_count -= 1
            if not _blas_reference_count:
                _blas_limit.close()


def run_in_parallel(
    process_range: Callable[[int, int], object], item_count: int, *, min_chunk_size: int = 1
) -> None:
    """Call ``process_range(start, stop)`` on disjoint chunks that cover ``range(item_count)``.

    There is at most one chunk per thread, of at least `min_chunk_size` items. A nested call runs
    serially, so it cannot deadlock on the pool. The calling thread runs any chunk that no worker
    has started, so another caller's long job does not block this one.
    """
    chunk_count = min(get_thread_count(), item_count // min_chunk_size)
    if chunk_count < 2 or _is_in_task():
        process_range(0, item_count)
        return
    process_chunk = partial(_run_task, process_range)
    boundaries = (item_count * index // chunk_count for index in range(chunk_count + 1))
    first_chunk, *other_chunks = pairwise(boundaries)
    with limit_blas_threads():
        futures = [_get_pool(os.getpid()).submit(process_chunk, *chunk) for chunk in other_chunks]
        try:
            process_chunk(*first_chunk)
            for future, chunk in zip(futures, other_chunks, strict=True):
                if future.cancel():
                    process_chunk(*chunk)
        finally:
            # wait() would block on a cancelled future until a worker dequeues it.
            started_futures = [future for future in futures if not future.cancel()]
            wait(started_futures)
    for future in started_futures:
        future.result()


def map_in_parallel[S, T](function: Callable[[S], T], items: Sequence[S]) -> list[T]:
    """Return `function` of each of `items`, of which each thread takes the next when it is idle."""
    results: dict[int, T] = {}
    indices = iter(range(len(items)))

    def process_items(*_: int) -> None:
        for index in indices:
            results[index] = function(items[index])

    run_in_parallel(process_items, len(items))
    return [results[index] for index in range(len(items))]


def start_task[**P, T](
    function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
) -> Callable[[], T]:
    """Queue a call for an idle thread, and return a function that returns or raises its result.

    The caller of that function runs the task itself if no thread has started it. `function` must
    have no side effects, because it may run although its result is never requested.
    """
    task = partial(function, *args, **kwargs)
    if get_thread_count() < 2 or _is_in_task():
        return cache(task)
    future = _get_pool(os.getpid()).submit(_run_task, task)
    return cache(lambda: task() if future.cancel() else future.result())


def _is_in_task() -> bool:
    return getattr(_thread_state, "in_task", False)


def _run_task[T](function: Callable[..., T], *args: object) -> T:
    _thread_state.in_task = True
    try:
        return function(*args)
    finally:
        _thread_state.in_task = False


@cache
def _get_pool(process_id: int) -> ThreadPoolExecutor:
    """Return the pool of `process_id`; threads do not survive a fork."""
    return ThreadPoolExecutor(max(1, get_thread_count() - 1), "kernel")
