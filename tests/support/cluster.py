"""A local Dask cluster."""

from contextlib import contextmanager


@contextmanager
def start_local_cluster():
    """Yield the scheduler address of a cluster of two processes on loopback."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster.scheduler_address
