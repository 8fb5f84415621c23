"""Print the table of ``make bench``. Arguments select areas: ``make bench ARGS=station``."""

import importlib
import multiprocessing
import pkgutil
import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks import speed
from benchmarks.measurement import Row


def measure_area(area: str) -> list[Row]:
    return list(importlib.import_module(f"{speed.__name__}.{area}").measure_rows())


def format_duration(duration_s: float) -> str:
    unit, scale = (
        ("s", 1) if duration_s >= 1 else ("ms", 1e3) if duration_s >= 1e-3 else ("us", 1e6)
    )
    return f"{format_number(duration_s * scale)} {unit}"


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_comparison(row: Row) -> tuple[str, str, str]:
    """Return the cells of the baseline, the ratio and the target."""
    target = row.target_speedup
    if row.baseline_s is None:
        return f"{row.baseline}: not available", "", f"{target:g}x, not measured" if target else ""
    speedup = row.baseline_s / row.duration_s
    return (
        f"{row.baseline}: {format_duration(row.baseline_s)}",
        f"{format_number(speedup)}x",
        f"{target:g}x, {'met' if speedup >= target else 'MISSED'}" if target else "",
    )


def format_row(row: Row) -> str:
    cells = (
        f"{row.workload} ({row.note})" if row.note else row.workload,
        format_duration(row.duration_s),
        *format_comparison(row),
        "" if row.peak_mb is None else f"{format_number(row.peak_mb)} MB",
    )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    areas = sys.argv[1:] or [module.name for module in pkgutil.iter_modules(speed.__path__)]
    print("| Work | Time | Baseline | Ratio | Target | Peak memory |\n|---|--:|---|--:|---|--:|")
    for area in areas:
        # One process per area, so that no area inherits another's memory or caches.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            rows = executor.submit(measure_area, area).result()
            print(*map(format_row, rows), sep="\n", flush=True)


if __name__ == "__main__":
    main()
