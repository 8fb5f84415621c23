import itertools
import socket
import sys

import pytest

from ridgelight import executor
from ridgelight.executor import map_jobs
from ridgelight_core.errors import DeviceError, InputError, Retake


@pytest.fixture(params=["threads", "dask"])
def optional_scheduler(request):
    return request.getfixturevalue("scheduler_address") if request.param == "dask" else None


def test_map_jobs_task_like_items_yields_results_in_order(optional_scheduler):
    expected = [str(number) for number in range(30)]
    items = [(len, text) for text in expected]
    assert list(map_jobs(lambda item: item[1], items, optional_scheduler)) == expected


def test_map_jobs_failing_job_raises_its_exception_in_order(optional_scheduler):
    def fail_on_two(number):
        if number == 2:
            raise Retake("blur", "hold still")
        return number

    results = map_jobs(fail_on_two, range(9), optional_scheduler)
    assert [next(results), next(results)] == [0, 1]
    with pytest.raises(Retake, match="hold still"):
        next(results)


def test_map_jobs_infinite_input_consumes_bounded_prefix(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    counter = itertools.count()
    assert list(itertools.islice(map_jobs(abs, counter), 3)) == [0, 1, 2]
    assert next(counter) < 20


def test_map_jobs_unreachable_scheduler_raises_device_error(monkeypatch):
    # The socket never listens, so the result does not depend on this timeout.
    monkeypatch.setattr(executor, "_CLUSTER_TIMEOUT_S", 0.2)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        with pytest.raises(DeviceError, match=address):
            list(map_jobs(abs, [1], address))


def test_map_jobs_dask_not_installed_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"\.\[dask\]"):
        list(map_jobs(abs, [1], "unused"))


def test_map_jobs_worker_version_mismatch_raises_input_error(scheduler_address, monkeypatch):
    monkeypatch.setattr(executor, "__version__", "0.0.0")
    with pytest.raises(InputError, match=r"need Ridgelight 0\.0\.0"):
        list(map_jobs(abs, [1], scheduler_address))


@pytest.mark.parametrize("address", ["bogus://127.0.0.1:1", "tcp://127.0.0.1", "127.0.0.1:port"])
def test_map_jobs_malformed_address_raises_input_error(address):
    with pytest.raises(InputError, match="not a Dask scheduler's address"):
        list(map_jobs(abs, [1], address))
