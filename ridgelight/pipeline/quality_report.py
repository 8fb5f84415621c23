"""Statistics of each quality gate over a set of recordings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ridgelight.executor import map_jobs
from ridgelight.pipeline.roi_extraction import inspect_scan
from ridgelight.settings import Settings
from ridgelight.sources.discovery import find_sources
from ridgelight.sources.loading import load_source
from ridgelight_acquisition.scan import Scan
from ridgelight_core.errors import InputError
from ridgelight_core.limit_check import LimitCheck, find_first_failure
from ridgelight_core.progress import Progress, ignore_progress
from ridgelight_recognition.quality.texture_checks import check_relief


@dataclass(frozen=True)
class SourceQualityReport:
    """Every check that could be measured on `source`, or the `error` that prevented loading it."""

    source: Path
    checks: tuple[LimitCheck, ...] = ()
    error: str | None = None

    @property
    def failed_check(self) -> LimitCheck | None:
        """The first check that failed, which is the one that a station reports."""
        return find_first_failure(self.checks)


@dataclass(frozen=True)
class GateSummary:
    """The statistics of one gate. The field names are the keys of the JSON output.

    Attributes
    ----------
    gate, name, limit, upper, unit
        As in `LimitCheck`.
    reached : int
        Number of sources that were measured at this gate.
    failed : int
        Number of sources that failed it.
    refused : int
        Number of sources for which it was the first failure.
    median, worst : float or None
        Statistics of the measured values; None if there are none.
    """

    gate: str
    name: str
    reached: int
    failed: int
    refused: int
    median: float | None
    worst: float | None
    limit: float | None
    upper: bool
    unit: str


def survey_gates(
    paths: str | Path | Iterable[str | Path],
    settings: Settings | None = None,
    progress: Progress = ignore_progress,
) -> Iterator[SourceQualityReport]:
    """Run every measurable check on each source, continuing after failures.

    Parameters
    ----------
    paths : str, Path or iterable of them
        Sources, or directories that are searched recursively.
    settings : Settings, optional
        The trait and finger, and whether to run presentation attack detection.
    progress : Progress, optional
        Wraps the iteration to report progress.

    Returns
    -------
    iterator of SourceQualityReport
        One report for each source. An unreadable source has an `error` and no checks.

    Raises
    ------
    InputError
        If a path does not exist or contains no source.
    """
    sources = []
    for path in map(Path, [paths] if isinstance(paths, str | Path) else paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or directory")
        if not (path_sources := find_sources(path)):
            raise InputError(f"{path} contains no sessions, image directories or ROI files")
        sources += path_sources
    reports = map_jobs(partial(_inspect_source, settings or Settings()), sources)
    return iter(progress(reports, "Checking", len(sources)))


def summarise_gates(results: Iterable[SourceQualityReport]) -> list[GateSummary]:
    """Aggregate the checks of many sources by name and unit.

    Parameters
    ----------
    results : iterable of SourceQualityReport
        The output of `survey_gates`.

    Returns
    -------
    list of GateSummary
        One row for each gate that any source reached, in order of first occurrence.
    """
    checks_by_key: dict[tuple[str, str], list[LimitCheck]] = defaultdict(list)
    first_failure_counts: dict[tuple[str, str], int] = defaultdict(int)
    for report in results:
        # A gate that is reported early as a cause is measured again later, and counts once.
        first_checks: dict[tuple[str, str], LimitCheck] = {}
        for check in report.checks:
            first_checks.setdefault((check.name, check.unit), check)
        for key, check in first_checks.items():
            checks_by_key[key].append(check)
            first_failure_counts[key] += check is report.failed_check
    return [
        _summarize_checks(checks, first_failure_counts[key])
        for key, checks in checks_by_key.items()
    ]


def _inspect_source(settings: Settings, source: Path) -> SourceQualityReport:
    try:
        sample = load_source(source, settings)
        if isinstance(sample, Scan):
            return SourceQualityReport(source, inspect_scan(sample, settings).checks)
        return SourceQualityReport(source, (check_relief(sample),))
    except InputError as error:
        return SourceQualityReport(source, error=str(error))


def _summarize_checks(checks: list[LimitCheck], first_failure_count: int) -> GateSummary:
    first_check = checks[0]
    values = [check.value for check in checks if check.value is not None]
    return GateSummary(
        gate=first_check.gate,
        name=first_check.name,
        reached=len(checks),
        failed=sum(not check.passed for check in checks),
        refused=first_failure_count,
        median=float(np.median(values)) if values else None,
        worst=(max if first_check.upper else min)(values, default=None),
        limit=first_check.limit,
        upper=first_check.upper,
        unit=first_check.unit,
    )
