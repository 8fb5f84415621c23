"""Ordered parallel map over local threads or a Dask cluster."""

import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import call
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from ridgelight import __version__
from ridgelight_core.errors import DeviceError, InputError
from ridgelight_core.parallel import get_thread_count, limit_blas_threads

_PENDING_JOBS_PER_THREAD = 4
_CLUSTER_TIMEOUT_S = 10


def map_jobs[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], scheduler: str | None = None
) -> Iterator[Result]:
    """Yield ``function(item)`` for each item, in order.

    The number of pending jobs is bounded, so memory use does not grow with `items`. A job's
    exception is raised when its result is due.

    Parameters
    ----------
    function : callable
        On a cluster it is pickled and sent once to each worker, so it can hold large data.
        Modules in the working directory or beside the main script are sent with it.
    items : iterable
        Consumed lazily.
    scheduler : str, optional
        Address of a Dask scheduler. Its workers need this version of Ridgelight, and the same
        files under the same absolute paths. By default, jobs run on local threads.

    Raises
    ------
    InputError
        If Dask is not installed, `scheduler` is malformed, `function` cannot be pickled, or a
        worker has another version or lacks a module.
    DeviceError
        If the cluster is unreachable, has no workers, or loses a job.
    """
    if scheduler is not None:
        yield from _map_on_cluster(function, items, scheduler)
    elif (thread_count := get_thread_count()) == 1:
        yield from map(function, items)
    else:
        with ThreadPoolExecutor(thread_count, "job") as pool:
            buffer_size = _PENDING_JOBS_PER_THREAD * thread_count
            yield from pool.map(limit_blas_threads()(function), items, buffersize=buffer_size)


def _map_on_cluster[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], scheduler: str
) -> Iterator[Result]:
    with _connect_client(scheduler) as client:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        _validate_workers(client, scheduler)
        (function_future,) = client.scatter(
            [_PickledFunction(function)], broadcast=True, hash=False
        )
        buffer_size = _PENDING_JOBS_PER_THREAD * sum(client.nthreads().values())
        futures: deque[Any] = deque()
        try:
            for item in items:
                # Dask would interpret a tuple or string argument as a task key.
                job = partial(_apply_function, item)
                futures.append(client.submit(call, job, function_future, pure=False))
                if len(futures) > buffer_size:
                    yield futures.popleft().result()
            while futures:
                yield futures.popleft().result()
        except (KilledWorker, FutureCancelledError) as error:
            raise DeviceError(f"the Dask cluster at {scheduler} lost a job: {error}") from None
        finally:
            for future in futures:
                future.cancel()


class _PickledFunction:
    """Unpickles as `function`. It includes the code of local modules, which workers may lack."""

    def __init__(self, function: Callable[..., Any]) -> None:
        import cloudpickle

        registered_names = cloudpickle.list_registry_pickle_by_value()
        modules = [each for each in _find_local_modules() if each.__name__ not in registered_names]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            self._content = cloudpickle.dumps(function)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(f"cannot send the job to the Dask workers: {error}") from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[bytes]]:
        return _unpickle_function, (self._content,)


def _find_local_modules() -> Iterator[ModuleType]:
    """Yield the Python modules imported from the working directory or that of the main script."""
    roots = Path.cwd(), Path(sys.path[0]).absolute()
    for name, module in list(sys.modules.items()):
        if name.startswith("ridgelight") or not isinstance(module, ModuleType):
            continue
        path = Path(vars(module).get("__file__") or "")
        stem = path.parent if path.stem == "__init__" else path.parent / path.stem
        is_local = any(stem == root.joinpath(*name.split(".")) for root in roots)
        if is_local and path.suffix == ".py" and module.__name__ == name:
            yield module


def _unpickle_function(content: bytes) -> Any:
    try:
        return pickle.loads(content)
    except ImportError as error:
        # An exception here would only appear in the worker's log.
        return partial(_raise_import_error, str(error))


def _raise_import_error(cause: str, _: object) -> NoReturn:
    raise InputError(
        f"a Dask worker cannot load the job: {cause}", hint="install it on each worker"
    )


def _connect_client(scheduler: str) -> Any:
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port, resolve_address
    except ImportError:
        raise InputError(
            "Dask is not installed",
            hint="for {parameter}, run pip install '.[dask]' in Ridgelight's source directory",
            parameter="scheduler",
        ) from None
    try:
        # Validate first: a client with a malformed address hangs when it is closed.
        get_address_host_port(resolve_address(scheduler))
        return Client(scheduler, timeout=_CLUSTER_TIMEOUT_S, set_as_default=False)
    except ValueError as error:
        raise InputError(f"{scheduler} is not a Dask scheduler's address: {error}") from None
    except OSError:
        raise DeviceError(f"no Dask scheduler responds at {scheduler}") from None


def _validate_workers(client: Any, scheduler: str) -> None:
    # A local function is pickled by value, so it also runs where Ridgelight is not installed.
    def get_installed_version() -> str | None:
        from importlib import import_module, util

        return import_module("ridgelight").__version__ if util.find_spec("ridgelight") else None

    try:
        client.wait_for_workers(1, timeout=_CLUSTER_TIMEOUT_S)
    except TimeoutError:
        raise DeviceError(f"the Dask scheduler at {scheduler} has no workers") from None
    if other_versions := set(client.run(get_installed_version).values()) - {__version__}:
        version = other_versions.pop() or "none"
        raise InputError(f"Dask workers need Ridgelight {__version__}, but one has {version}")


def _apply_function[Item, Result](item: Item, function: Callable[[Item], Result]) -> Result:
    return function(item)
