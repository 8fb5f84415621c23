"""The ``demo`` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, Typer

from ridgelight.cli import options
from ridgelight.cli.exit_status import ExitStatus
from ridgelight.cli.formatting import format_decision
from ridgelight.cli.output import print_message, print_result
from ridgelight_core.path_validation import validate_writable_directory


def register_commands(app: Typer) -> None:
    """Add this module's command to `app`."""
    app.command("demo", rich_help_panel="Try it")(show_demo)


def show_demo(
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="The directory for the report.")
    ] = Path("ridgelight-demo"),
    as_json: options.Json = False,
) -> None:
    """Run a simulated station that enrolls people, identifies them and rejects an impostor."""
    from ridgelight.demo import run_demo

    validate_writable_directory(output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    print_message("A simulated station. The first run compiles its kernels, in up to a minute.")
    report_path = (output_directory / "report.html").absolute()
    status = ExitStatus.SUCCESS
    for step in run_demo(report_path):
        decision_fields = asdict(step.decision) if step.decision else {}
        record = {"step": step.description, **decision_fields, "as_expected": step.is_expected}
        outcome = f": {format_decision(step.decision)}" if step.decision else ""
        print_result(as_json, record, step.description + outcome)
        if not step.is_expected:
            status = ExitStatus.NO_MATCH
    print_result(as_json, {"report": report_path}, f"Report: {report_path}")
    raise Exit(status)
