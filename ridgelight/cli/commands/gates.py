"""The ``gates`` command."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Typer

from ridgelight.cli import options
from ridgelight.cli.exit_status import ExitStatus
from ridgelight.cli.formatting import format_table
from ridgelight.cli.output import format_error, print_error, print_result, track_progress

if TYPE_CHECKING:
    from ridgelight.pipeline.quality_report import GateSummary, SourceQualityReport

_CHECK_KEYS = ("gate", "name", "passed", "value", "limit", "upper", "unit")
_TABLE_HEADERS = ("gate", "reached", "failed", "refused", "median", "worst", "limit", "unit")


def register_commands(app: Typer) -> None:
    """Add this module's command to `app`."""
    app.command("gates", rich_help_panel="Set up")(report_gates)


def report_gates(
    sources: Annotated[
        list[Path], Argument(metavar="SOURCE...", help="Recordings, or directories of them.")
    ],
    trait: options.Trait = "palm",
    finger: options.Finger = "forefinger",
    gate_limits: options.GateLimits = None,
    as_json: options.Json = False,
) -> None:
    """Compare the measured values of recordings with the limit of each quality gate."""
    from ridgelight.pipeline.quality_report import survey_gates
    from ridgelight.settings import Settings

    limits = options.parse_gate_limits(gate_limits)
    settings = Settings.parse({"trait": trait, "finger": finger, "gate_limits": limits}, "options")
    reports, status = [], ExitStatus.SUCCESS
    for report in survey_gates(sources, settings, track_progress):
        if report.error:
            print_error(report.error)
            status = ExitStatus.BAD_INPUT
        else:
            reports.append(report)
        if as_json or not report.error:
            print_result(as_json, _build_record(report), _format_report(report))
    if reports:
        _print_summary(reports, as_json)
    raise Exit(status)


def _build_record(report: SourceQualityReport) -> dict[str, Any]:
    failed_check = report.failed_check
    return {
        "source": report.source,
        "gate": failed_check and failed_check.gate,
        "reason": failed_check and failed_check.advice,
        "error": report.error and format_error(report.error),
        "checks": [{key: getattr(check, key) for key in _CHECK_KEYS} for check in report.checks],
    }


def _format_report(report: SourceQualityReport) -> str:
    failures = [
        check.name + ("" if check.value is None else f" {check.value:.3g} (limit {check.limit:g})")
        for check in report.checks
        if not check.passed
    ]
    return f"{report.source}: " + ("retake: " + ", ".join(failures) if failures else "passes")


def _print_summary(reports: list[SourceQualityReport], as_json: bool) -> None:
    from ridgelight.pipeline.quality_report import summarise_gates

    summaries = summarise_gates(reports)
    retake_count = sum(report.failed_check is not None for report in reports)
    record = {
        "sources": len(reports),
        "retakes": retake_count,
        "gates": [asdict(summary) for summary in summaries],
    }
    table = format_table(_TABLE_HEADERS, map(_format_row, summaries))
    total = f"{retake_count} of {len(reports)} would be retaken ({retake_count / len(reports):.1%})"
    print_result(as_json, record, f"\n{table}\n\n{total}")


def _format_row(summary: GateSummary) -> tuple[object, ...]:
    counts = summary.reached, summary.failed, summary.refused
    values = ("" if value is None else f"{value:.3g}" for value in (summary.median, summary.worst))
    limit = "" if summary.limit is None else f"{'<=' if summary.upper else '>='} {summary.limit:g}"
    return summary.name, *counts, *values, limit, summary.unit
