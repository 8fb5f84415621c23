"""The gallery and session commands, at two input sizes that differ by a factor of 10."""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.galleries import create_scratch_directory
from benchmarks.measurement import ProcessCost, Row, measure_command
from tests.support.cluster import start_local_cluster
from tests.support.palms import write_palm_file

SUBJECT_COUNT, SESSION_COUNT = 100, 4


def measure_rows() -> Iterator[Row]:
    with create_scratch_directory() as directory:
        os.environ["RIDGELIGHT_PASSPHRASE"] = "for timing only"
        measure_commands(directory / "warm-up", 2, 1)
        small_costs = measure_commands(directory / "small", SUBJECT_COUNT, SESSION_COUNT)
        large_costs = measure_commands(directory / "large", 10 * SUBJECT_COUNT, 10 * SESSION_COUNT)
        for workload, small_cost in zip(large_costs, small_costs.values(), strict=True):
            yield Row(
                workload,
                large_costs[workload].duration_s,
                "10 runs on a tenth",
                10 * small_cost.duration_s,
                target_speedup=1,
                peak_mb=large_costs[workload].peak_mb,
            )
        yield measure_dask_replay(directory / "large")


def measure_dask_replay(directory: Path) -> Row:
    arguments = "replay", directory / "scans", "--gallery", directory / "gallery.db"
    with start_local_cluster() as address:
        cost = measure_command(*arguments, "--scheduler", address, repeat_count=3)
    return Row(
        f"`replay` on Dask, two workers on this machine, {10 * SESSION_COUNT} sessions",
        cost.duration_s,
        "without Dask",
        measure_command(*arguments).duration_s,
        peak_mb=cost.peak_mb,
    )


def measure_commands(
    directory: Path, subject_count: int, session_count: int
) -> dict[str, ProcessCost]:
    """Return the cost of each command, by workload name."""
    for subject in range(subject_count):
        for sample_index in range(3):
            write_palm_file(directory / "people" / f"person-{subject}", subject, sample_index)
    gallery_option = f"--gallery={directory / 'gallery.db'}"
    gallery_commands: dict[str, tuple[object, ...]] = {
        "gallery import": (directory / "people", gallery_option),
        "enroll": ("new-person", write_palm_file(directory, subject_count), gallery_option),
        "verify": ("person-1", write_palm_file(directory, 1, 5), gallery_option),
        "gallery list": (gallery_option,),
        "gallery backup": (directory / "backup", gallery_option),
        "gallery restore": (directory / "backup", "--gallery", directory / "restored.db"),
        "gallery delete": ("person-0", "--yes", gallery_option),
    }
    if subject_count >= SUBJECT_COUNT:  # The warm-up gallery is too small for a fit.
        gallery_commands["thresholds --fit"] = (gallery_option,)
    session_commands: dict[str, tuple[object, ...]] = {
        "simulate": (directory / "scans", f"--people={session_count}", "--visits=1", "--samples=1"),
        "collect": (directory / "study", "--rig=sim", f"--samples={session_count}"),
        "replay": (directory / "scans", gallery_option),
    }
    return {
        f"`{command}`, {size_label}": measure_command(*command.split(), *arguments)
        for size_label, commands in (
            (f"{subject_count:,} palms", gallery_commands),
            (f"{session_count} sessions", session_commands),
        )
        for command, arguments in commands.items()
    }
