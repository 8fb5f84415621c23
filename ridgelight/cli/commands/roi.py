"""The ``roi`` command."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from ridgelight.cli import options
from ridgelight.cli.exit_status import ExitStatus
from ridgelight.cli.output import print_result, print_warning, track_progress
from ridgelight_core.atomic_write import write_bytes_atomically
from ridgelight_core.errors import InputError
from ridgelight_core.path_validation import validate_output_file


def register_commands(app: Typer) -> None:
    """Add this module's command to `app`."""
    app.command("roi", rich_help_panel="Surfaces")(locate_roi)


def locate_roi(
    source: Annotated[
        Path,
        Argument(
            metavar="SOURCE|PHOTO", help="A scan or a photograph; with --out, also a dataset."
        ),
    ],
    trait: options.DatasetTrait = None,
    finger: options.DatasetFinger = None,
    overlay_path: Annotated[
        Path | None,
        Option("--draw", metavar="FILE", help="Draw the landmarks and the ROI, as .png or .jpg."),
    ] = None,
    output_directory: Annotated[
        Path | None,
        Option("--out", metavar="DIR", help="Export every ROI and labels.csv to a new directory."),
    ] = None,
    pixel_mm: options.PixelMm = None,
    gate_limits: options.GateLimits = None,
    skip_unreadable: options.SkipUnreadable = False,
    as_json: options.Json = False,
) -> None:
    """Print the corners of a palm's or knuckle's region of interest (ROI), or export ROIs."""
    fields: dict[str, Any] = options.select_specified(trait=trait, finger=finger)
    fields["gate_limits"] = options.parse_gate_limits(gate_limits)
    if output_directory is None:
        if skip_unreadable or pixel_mm is not None:
            raise InputError("--pixel-mm and --skip-unreadable apply to an export: add --out DIR")
        _print_location(source, fields, overlay_path, as_json)
    elif overlay_path:
        raise InputError("give one of --draw and --out")
    else:
        fields |= {"pixel_mm": pixel_mm, "skip_unreadable": skip_unreadable}
        _export_rois(source, output_directory, fields, as_json)


def _export_rois(
    source: Path, output_directory: Path, fields: dict[str, Any], as_json: bool
) -> None:
    from ridgelight.evaluation.roi_export import export_regions

    export = export_regions(source, output_directory, progress=track_progress, **fields)
    if names := export.ignored_names:
        print_warning(f"ignored entries that are not sources: {len(names)}, such as {names[0]}")
    gate_counts = Counter(failure.gate for failure in export.failures)
    record = {"out": output_directory, "regions": export.roi_count, "failures_by_gate": gate_counts}
    sample_count = export.roi_count + len(export.failures)
    text = f"wrote {export.roi_count} of {sample_count} ROIs to {output_directory}"
    if gate_counts:
        text += "; failed: " + ", ".join(f"{gate} {count}" for gate, count in gate_counts.items())
    print_result(as_json, record, text)
    if not export.roi_count:
        raise Exit(ExitStatus.RETAKE)


def _print_location(
    source: Path, fields: dict[str, Any], overlay_path: Path | None, as_json: bool
) -> None:
    from ridgelight.pipeline.roi_localization import locate_region
    from ridgelight.settings import Settings
    from ridgelight_core.image_io import encode_image

    if overlay_path:
        _validate_overlay_path(overlay_path, source)
    settings = Settings.parse(fields, "options")
    location, trait = locate_region(source, settings), settings.trait
    if overlay_path:
        write_bytes_atomically(overlay_path, encode_image(location.drawn(), overlay_path.suffix))
    corners = None if location.corners is None else location.corners.round(2).tolist()
    finger_name = settings.finger if trait == "knuckle" else None
    record = {
        "source": source,
        "trait": trait,
        "corners": corners,
        "hand": location.hand,
        "finger": finger_name,
        "gate": location.gate,
        "reason": location.reason,
    }
    lines = []
    if corners:
        label = " ".join(filter(None, (location.hand, finger_name, trait)))
        lines.append(f"{label}: " + " ".join(f"({x:.0f}, {y:.0f})" for x, y in corners))
    if location.reason:
        lines.append(f"retake: {location.reason}")
    print_result(as_json, record, "\n".join(lines))
    if location.reason:
        raise Exit(ExitStatus.RETAKE)


def _validate_overlay_path(path: Path, source: Path) -> None:
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"{path}: --draw takes the name of a .png or .jpg file")
    validate_output_file(path)
    if source.resolve() in (path.resolve(), path.resolve().parent):
        raise InputError(f"{path}: --draw would change the source", hint="choose another path")
