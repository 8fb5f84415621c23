"""The command ``enroll``."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ridgelight.cli import options
from ridgelight.cli.output import print_result, track_progress
from ridgelight.cli.station_factory import NameArgument, SourcesArgument, open_station
from ridgelight_core.errors import InputError, Retake


def register_commands(app: typer.Typer) -> None:
    """Add ``enroll`` to `app`."""
    app.command("enroll", rich_help_panel="Recognize")(enroll_person)


def enroll_person(
    context: typer.Context,
    name: NameArgument,
    sources: SourcesArgument = None,
    *,
    gallery: options.Gallery,
    add: Annotated[
        bool,
        typer.Option("--add", help="Add another hand, finger or trait to the enrolled NAME."),
    ] = False,
    trait: options.Trait = "palm",
    finger: options.Finger = "forefinger",
    method: options.Method = "default",
    gate_limits: options.GateLimits = None,
    pixel_mm: options.PixelMm = None,
    samples: Annotated[
        int, typer.Option(min=1, max=20, metavar="N", help="Scans to capture from --rig.")
    ] = 3,
    rig: options.Rig = None,
    person: options.Person = 0,
    visit: options.Visit = None,
    record: options.Record = None,
    keep_days: options.KeepDays = None,
    keep_count: options.KeepCount = None,
    as_json: options.Json = False,
) -> None:
    """Add one hand or finger of a person to a gallery, which is created if it is missing."""
    _reject_source_as_name(name)
    with open_station(context.params, default_pose_seed=0) as station:
        try:
            enrollment = station.enroll(
                name, sources or None, add=add, samples=samples, progress=track_progress
            )
        except Retake as retake:
            fields = {"name": name, "decision": "retake", "reason": retake.advice}
            print_result(as_json, fields | {"gate": retake.gate}, f"{name}: no sample added")
            raise
    counts = f"{enrollment.added} new, {enrollment.samples} {trait} samples in all"
    print_result(as_json, asdict(enrollment), f"enrolled {enrollment.name}: {counts}")


def _reject_source_as_name(name: str) -> None:
    """Detect an omitted NAME. A bare directory name passes: it is often the person's name."""
    from ridgelight.sources.discovery import is_source

    path = Path(name)
    with suppress(OSError):  # A valid name can be too long for a path.
        if is_source(path) and (path.is_file() or (path.is_dir() and "/" in name)):
            raise InputError(f"{name} is a source: give the person's NAME first")
