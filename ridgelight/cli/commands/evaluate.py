"""The ``evaluate`` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from ridgelight.cli import options
from ridgelight.cli.output import print_message, print_result, track_progress
from ridgelight_core.errors import InputError
from ridgelight_core.path_validation import validate_empty_directory, validate_writable_directory

if TYPE_CHECKING:
    from ridgelight.evaluation.runner import Evaluation

_MAX_PRINTED_FAILURES = 10


def register_commands(app: Typer) -> None:
    """Add this module's command to `app`."""
    app.command("evaluate", rich_help_panel="Study")(evaluate_dataset)


def evaluate_dataset(
    dataset_directory: Annotated[
        Path,
        Argument(metavar="DIR", help="IDENTITY/VISIT/SOURCE directories, or a known database."),
    ],
    methods: Annotated[
        list[str] | None,
        Option(
            "--method",
            metavar="M",
            help="Repeat for several: default, snd, snd_1 to snd_4, snd_12, snd_34, mdcr, mdcr_st, "
            "crc_stcc, cr_l2, surface_code, binary_feature, mci, gci, st, lc, icp, src, lc_ksvd; "
            "all for the trait's; published for the paper's; package.module:name for your "
            "own. Parameters follow in parentheses: 'snd(shift=[3, 3])'.",
        ),
    ] = None,
    trait: options.DatasetTrait = None,
    finger: options.DatasetFinger = None,
    pixel_mm: options.PixelMm = None,
    protocol: Annotated[
        str | None,
        Option(
            help="visits, polyu-palm, hkpolyu-palm, hkpolyu-knuckle, und-j2-1 to und-j2-4, or "
            "und-j2 for all four; by default inferred from the layout."
        ),
    ] = None,
    report_path: Annotated[
        Path | None, Option("--report", metavar="FILE", help="Write an HTML report.")
    ] = None,
    worst_probe_count: Annotated[
        int, Option("--worst", min=0, metavar="N", help="Show the N worst probes in the report.")
    ] = 0,
    scores_directory: Annotated[
        Path | None,
        Option("--scores", metavar="DIR", help="Write score files for pyeer and bob.measure."),
    ] = None,
    false_match_rate: options.FalseMatchRate = None,
    gate_limits: options.GateLimits = None,
    skip_unreadable: options.SkipUnreadable = False,
    seed: Annotated[int, Option(min=0, help="For resampling and random enrollment.")] = 0,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Measure rank-1 and error rates on a labeled dataset, with the first visit enrolled."""
    from ridgelight.evaluation.protocols import PROTOCOLS
    from ridgelight.evaluation.runner import evaluate
    from ridgelight_core.kernel_cache import defer_compiler_setup

    if not methods:  # A named method can be a user's, with kernels of its own.
        defer_compiler_setup()
    if worst_probe_count and not report_path:
        raise InputError("--worst adds images to the report: add --report FILE")
    _validate_output_paths(dataset_directory, report_path, scores_directory)
    protocol_names: list[str | None] = [protocol]
    if protocol == "und-j2":
        protocol_names = [name for name in PROTOCOLS if name.startswith("und-j2")]
    evaluations: list[Evaluation] = []
    for protocol_name in protocol_names:
        evaluation = evaluate(
            dataset_directory,
            methods or (),
            trait=trait,
            finger=finger,
            pixel_mm=pixel_mm,
            protocol=protocol_name,
            false_match_rate=false_match_rate,
            gate_limits=options.parse_gate_limits(gate_limits),
            seed=seed,
            skip_unreadable=skip_unreadable,
            scheduler=scheduler,
            progress=track_progress,
        )
        _print_evaluation(evaluation, as_json, separator="\n" if evaluations else "")
        evaluations.append(evaluation)
    if scores_directory:
        from ridgelight.evaluation.score_export import export_scores

        export_scores(scores_directory, evaluations)
        print_message(f"Scores: {scores_directory}")
    if report_path:
        from ridgelight.evaluation.report import write_evaluation_report

        write_evaluation_report(report_path, evaluations, worst_probe_count)
        print_message(f"Report: {report_path}")


def _validate_output_paths(
    dataset_directory: Path, report_path: Path | None, scores_directory: Path | None
) -> None:
    """Reject invalid output paths before scoring, which can take hours."""
    from ridgelight.evaluation.datasets import validate_outside_dataset

    if report_path:
        if report_path.is_dir():
            raise InputError(f"{report_path} is a directory: --report takes a file name")
        if scores_directory and scores_directory.resolve().is_relative_to(report_path.resolve()):
            raise InputError(f"--scores would create a directory at {report_path}: change --report")
        validate_outside_dataset(report_path, dataset_directory)
        validate_writable_directory(report_path.resolve().parent)
    if scores_directory:
        validate_outside_dataset(scores_directory, dataset_directory)
        validate_empty_directory(scores_directory)


def _print_evaluation(evaluation: Evaluation, as_json: bool, separator: str) -> None:
    summary = evaluation.build_summary()
    for failure in summary["failures"][:_MAX_PRINTED_FAILURES]:
        print_message("not acquired: {source} ({gate}): {reason}".format_map(failure))
    if as_json and len(evaluation.results) > 1:
        for metrics in summary["methods"].values():
            print_result(as_json, metrics | {"protocol": summary["protocol"]}, "")
    text = "" if as_json else separator + _format_summary(summary, evaluation.protocol.title)
    print_result(as_json, summary, text)


def _format_summary(summary: dict[str, Any], title: str) -> str:
    from ridgelight.cli.formatting import format_table
    from ridgelight.evaluation.text_summary import build_tables, format_counts

    heading = f"{title} ({summary['trait']})"
    notes = (f"Note: {note}" for note in summary["notes"])
    tables = (
        f"{table.title}\n{format_table(table.headers, table.rows)}".lstrip()
        for table in build_tables(summary)
    )
    return "\n\n".join(["\n".join([heading, *format_counts(summary), *notes]), *tables])
