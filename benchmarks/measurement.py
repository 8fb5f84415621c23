"""Time and memory measurement, and the row of the ``make bench`` table."""

import gc
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

BASELINE_COMMIT = "d07a67c"
"""Version 0.1.0."""
BASELINE_NAME = f"commit {BASELINE_COMMIT}"
_BASELINE_SCRIPT_DIRECTORY = Path(__file__).with_name("baseline")

# A child's peak RSS starts at its parent's size, so a minimal interpreter launches the command.
_LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start_s = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start_s, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)
"""


@dataclass(frozen=True)
class Row:
    """The duration of a workload, and that of its baseline in the same run, if available."""

    workload: str
    duration_s: float
    baseline: str
    baseline_s: float | None
    target_speedup: float | None = None
    peak_mb: float | None = None
    note: str = ""


class ProcessCost(NamedTuple):
    """Wall time and peak resident set size of a process."""

    duration_s: float
    peak_mb: float


def measure_time(function: Callable[[], object], repeat_count: int = 7) -> float:
    """Return the median wall time of `function` in seconds, after one warm-up call."""
    function()
    durations_s = []
    for _ in range(repeat_count):
        start_s = time.perf_counter()
        function()
        durations_s.append(time.perf_counter() - start_s)
    return median(durations_s)


def measure_peak_mb(function: Callable[[], object]) -> float:
    """Return the peak memory that `function` allocates, including NumPy arrays, in MB."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def run_python(*arguments: object, source_directory: Path | None = None) -> str:
    """Return the output of ``python ARGUMENTS``; raise `RuntimeError` if it fails.

    The packages in `source_directory` take precedence over the installed ones.
    """
    with _start_python(arguments, source_directory, stderr=subprocess.PIPE) as process:
        output, errors = process.communicate()
    if process.returncode:
        raise RuntimeError(errors)
    return output


def _start_python(
    arguments: Sequence[object], source_directory: Path | None, **streams: Any
) -> subprocess.Popen[str]:
    environment = os.environ | ({"PYTHONPATH": str(source_directory)} if source_directory else {})
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE,
        text=True,
        cwd=source_directory,
        env=environment,
        **streams,
    )


def measure_python(
    *arguments: object, repeat_count: int = 1, source_directory: Path | None = None
) -> ProcessCost:
    """Return the median cost of `run_python`."""
    outputs = [
        run_python("-c", _LAUNCHER_SCRIPT, *arguments, source_directory=source_directory)
        for _ in range(repeat_count)
    ]
    costs = [map(float, output.split()) for output in outputs]
    return ProcessCost(*map(median, zip(*costs, strict=True)))


def measure_command(
    *arguments: object, repeat_count: int = 1, source_directory: Path | None = None
) -> ProcessCost:
    """Return the median cost of ``ridgelight ARGUMENTS``."""
    return measure_python(
        "-m", "ridgelight", *arguments, repeat_count=repeat_count, source_directory=source_directory
    )


@contextmanager
def unpack_baseline() -> Iterator[Path | None]:
    """Yield a temporary directory with the source of `BASELINE_COMMIT`; None if Git lacks it."""
    command = ["git", "archive", BASELINE_COMMIT]
    try:
        archive = subprocess.check_output(
            command, cwd=Path(__file__).parents[1], stderr=subprocess.DEVNULL
        )
    except OSError, subprocess.CalledProcessError:
        yield None
        return
    with (
        tempfile.TemporaryDirectory() as directory,
        tarfile.open(fileobj=io.BytesIO(archive)) as tar,
    ):
        tar.extractall(directory, filter="data")
        yield Path(directory)


def run_baseline_script(source_directory: Path, name: str, *arguments: object) -> Any:
    """Run ``benchmarks/baseline/NAME.py`` against `source_directory`, and parse its JSON output."""
    script_path = _BASELINE_SCRIPT_DIRECTORY / f"{name}.py"
    return json.loads(run_python("-P", script_path, *arguments, source_directory=source_directory))


def iter_baseline_results(source_directory: Path, name: str) -> Iterator[Any]:
    """Yield the JSON lines of a baseline script, which is idle until each one is requested.

    Measurements that alternate with these see the same load on a shared machine.
    """
    arguments = "-P", _BASELINE_SCRIPT_DIRECTORY / f"{name}.py"
    with _start_python(arguments, source_directory, stdin=subprocess.PIPE) as process:
        while True:
            print(file=process.stdin, flush=True)
            yield json.loads(process.stdout.readline())


def freeze_heap() -> None:
    """Exclude existing objects from garbage collection, as the ``serve`` command does."""
    gc.collect()
    gc.freeze()
