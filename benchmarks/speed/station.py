"""Decision latency at a station, and the start-up time of the command."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.baseline.station import (
    GALLERY_SIZE,
    PRIMARY_LIGHT_COUNT,
    SUBJECT_COUNT,
    iter_decisions,
)
from benchmarks.galleries import FIRST_GALLERY_SUBJECT, create_gallery, create_scratch_directory
from benchmarks.measurement import (
    BASELINE_NAME,
    Row,
    iter_baseline_results,
    measure_command,
    measure_python,
    run_baseline_script,
    unpack_baseline,
)
from ridgelight import Gallery, Rig
from tests.support.palms import write_palm_file

# Eight lights and the ambient frame at 60 Hz. The reference rig's two red lights add 33 ms.
SCAN_S = 0.15
COMMAND_REPEAT_COUNT = 7


def measure_rows() -> Iterator[Row]:
    with create_scratch_directory() as directory:
        gallery = create_gallery(directory / "gallery.db", GALLERY_SIZE - SUBJECT_COUNT)
        yield from measure_decision_latency(gallery)
        yield from measure_startup(directory)


def measure_decision_latency(gallery: Gallery) -> Iterator[Row]:
    results, baseline = defaultdict(list), defaultdict(list)
    with unpack_baseline() as source_directory:
        baseline_scans = itertools.repeat({})
        if source_directory:
            baseline_scans = iter_baseline_results(source_directory, "station")
        for scan_results in zip(iter_decisions(gallery), baseline_scans, strict=False):
            for totals, results_by_workload in zip((results, baseline), scan_results, strict=True):
                for workload, result in results_by_workload.items():
                    totals[workload].append(result)
    baseline_name = f"{BASELINE_NAME}, 8 lights"

    def get_baseline_s(workload: str) -> float | None:
        return compute_quantile(baseline[workload]) if baseline else None

    def format_correct_count(workload: str) -> str:
        outcomes = [is_correct for _, is_correct in results[workload]]
        return f"{sum(outcomes)} of {len(outcomes)} correct"

    live_s = compute_quantile(results["live"])
    yield Row(
        f"Last frame to decision, enrolled hand, {GALLERY_SIZE:,} palms x 3 samples: median",
        live_s,
        "a scan",
        SCAN_S,
        target_speedup=2,
        note=format_correct_count("live"),
    )
    yield Row("The same", live_s, baseline_name, get_baseline_s("live"), target_speedup=2)
    slowest_s = compute_quantile(results["live"], 0.99)
    yield Row("The same: 99th percentile", slowest_s, "a scan", SCAN_S, target_speedup=1)
    yield Row(
        "Last frame to decision, stranger: median",
        compute_quantile(results["stranger"]),
        "two scans",
        2 * SCAN_S,
        target_speedup=1,
        note=format_correct_count("stranger"),
    )
    for light_count in (PRIMARY_LIGHT_COUNT, len(Rig.reference().lights)):
        yield Row(
            f"`extract` and `decide` for a scan in memory, {light_count} lights",
            compute_quantile(results[f"{light_count} lights"]),
            baseline_name,
            get_baseline_s(f"{PRIMARY_LIGHT_COUNT} lights"),
            target_speedup=1.5,
            note=format_correct_count(f"{light_count} lights"),
        )


def compute_quantile(results: Sequence[tuple[float, bool]], quantile: float = 0.5) -> float:
    return float(np.quantile([duration_s for duration_s, _ in results], quantile))


def measure_startup(directory: Path) -> Iterator[Row]:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    numpy_s = measure_python("-c", "import numpy", repeat_count=5).duration_s
    cost = measure_command("--help", repeat_count=5)
    yield Row("`--help`", cost.duration_s, "importing NumPy", numpy_s, peak_mb=cost.peak_mb)
    arguments = "identify", write_palm_file(directory, FIRST_GALLERY_SUBJECT, 5), "--gallery"
    costs, baseline_costs = [], []
    with unpack_baseline() as source_directory:
        baseline_path = directory / "baseline.db"
        if source_directory:
            run_baseline_script(source_directory, "gallery", baseline_path, GALLERY_SIZE)
        for _ in range(1 + COMMAND_REPEAT_COUNT):  # The first run of each compiles.
            costs.append(measure_command(*arguments, directory / "gallery.db"))
            if source_directory:
                cost = measure_command(*arguments, baseline_path, source_directory=source_directory)
                baseline_costs.append(cost)
    yield Row(
        f"A second `identify` of a palm ROI, {GALLERY_SIZE:,} palms x 3 samples",
        median(cost.duration_s for cost in costs[1:]),
        BASELINE_NAME,
        median(cost.duration_s for cost in baseline_costs[1:]) if baseline_costs else None,
        target_speedup=2,
        peak_mb=costs[-1].peak_mb,
    )
