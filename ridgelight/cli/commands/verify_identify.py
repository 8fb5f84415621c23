"""The commands ``verify`` and ``identify``."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from ridgelight.cli import options
from ridgelight.cli.exit_status import ExitStatus, get_exit_status
from ridgelight.cli.formatting import format_decision
from ridgelight.cli.output import (
    format_error,
    print_error,
    print_message,
    print_result,
    track_progress,
)
from ridgelight.cli.station_factory import NameArgument, SourcesArgument, open_station
from ridgelight_core.atomic_write import write_bytes_atomically
from ridgelight_core.errors import InputError
from ridgelight_core.path_validation import validate_output_file
from ridgelight_recognition.decision.result import Decision

if TYPE_CHECKING:
    from ridgelight.station.attempts import Attempt
    from ridgelight.station.facade import Station

_EXIT_STATUS_BY_OUTCOME = {
    "match": ExitStatus.SUCCESS,
    "no_match": ExitStatus.NO_MATCH,
    "retake": ExitStatus.RETAKE,
}
# Differs from the seed of an enrollment, so that a simulated probe has another pose.
_DEFAULT_PROBE_POSE_SEED = 100


def register_commands(app: typer.Typer) -> None:
    """Add ``verify`` and ``identify`` to `app`."""
    app.command("verify", rich_help_panel="Recognize")(verify_person)
    app.command("identify", rich_help_panel="Recognize")(identify_person)


def verify_person(
    context: typer.Context,
    name: NameArgument,
    sources: SourcesArgument = None,
    *,
    gallery: options.Gallery,
    trait: options.Trait = "palm",
    finger: options.Finger = "forefinger",
    method: options.Method = "default",
    gate_limits: options.GateLimits = None,
    false_match_rate: options.FalseMatchRate = None,
    pixel_mm: options.PixelMm = None,
    explain: options.Explain = None,
    rig: options.Rig = None,
    person: options.Person = 0,
    visit: options.Visit = None,
    record: options.Record = None,
    keep_days: options.KeepDays = None,
    keep_count: options.KeepCount = None,
    as_json: options.Json = False,
) -> None:
    """Compare a hand with the samples of NAME (1:1)."""
    _run_attempts(context.params, name)


def identify_person(
    context: typer.Context,
    sources: SourcesArgument = None,
    *,
    gallery: options.Gallery,
    trait: options.Trait = "palm",
    finger: options.Finger = "forefinger",
    method: options.Method = "default",
    gate_limits: options.GateLimits = None,
    false_match_rate: options.FalseMatchRate = None,
    pixel_mm: options.PixelMm = None,
    explain: options.Explain = None,
    rig: options.Rig = None,
    person: options.Person = 0,
    visit: options.Visit = None,
    record: options.Record = None,
    keep_days: options.KeepDays = None,
    keep_count: options.KeepCount = None,
    as_json: options.Json = False,
) -> None:
    """Search the gallery for a hand (1:N)."""
    _run_attempts(context.params, None)


def _run_attempts(parameters: Mapping[str, Any], name: str | None) -> None:
    """Print one decision per source, and exit with the highest status."""
    sources = parameters["sources"] or [None]
    is_batch = len(sources) > 1
    image_path = _parse_image_path(parameters["explain"], is_batch)
    exit_status = ExitStatus.SUCCESS
    with (
        nullcontext() if is_batch else _disable_garbage_collection(),
        open_station(parameters, _DEFAULT_PROBE_POSE_SEED) as station,
    ):
        station.validate_enrolled(parameters["trait"], name)
        for source in track_progress(sources, "Deciding") if is_batch else sources:
            try:
                attempt = station.make_attempt(source, name)
            except InputError as error:
                if not is_batch:
                    raise
                _report_source_error(source, error, parameters["as_json"])
                exit_status = max(exit_status, get_exit_status(error))
                continue
            label, decision = source or parameters["rig"], attempt.decision
            text = f"{label}: {format_decision(decision)}"
            print_result(parameters["as_json"], {"source": label, **asdict(decision)}, text)
            exit_status = max(exit_status, _EXIT_STATUS_BY_OUTCOME[decision.decision])
            if image_path:
                _write_agreement_map(station, attempt, image_path)
    raise typer.Exit(exit_status)


def _parse_image_path(value: str | Path | None, is_batch: bool) -> Path | None:
    if not value:
        return None
    path = Path(value).expanduser()
    if is_batch:
        raise InputError("--explain draws one decision: give one source")
    # This also prevents "--explain scan.npy" from overwriting an intended source.
    if path.suffix.lower() != ".png":
        raise InputError(f"--explain needs the name of a .png file, not {path}")
    validate_output_file(path)
    return path


def _report_source_error(source: str | None, error: InputError, as_json: bool) -> None:
    """Print `error`, and a JSON line of nulls, so that the output has one line per source."""
    print_error(error)
    if as_json:
        null_fields = dict.fromkeys(field.name for field in fields(Decision))
        print_result(True, {"source": source, **null_fields, "reason": format_error(error)}, "")


def _write_agreement_map(station: Station, attempt: Attempt, path: Path) -> None:
    from ridgelight_core.image_io import encode_image

    image = station.render_agreement_map(attempt)
    if image is None:
        print_message("no reference was compared, so there is no agreement map")
    else:
        write_bytes_atomically(path, encode_image(image))


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """Skip collections in a run that is mostly imports, whose objects never become garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # Otherwise the next allocation would scan them all.
        gc.enable()
