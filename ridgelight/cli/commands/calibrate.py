"""The ``calibrate`` command."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from ridgelight.cli import options
from ridgelight.cli.output import print_message, print_result, track_progress
from ridgelight_core.errors import InputError

if TYPE_CHECKING:
    from ridgelight.calibration.fitting import Calibration

_INSTRUCTIONS = """\
To calibrate a camera and its LEDs:
  1. ridgelight calibrate --board board.pdf
     Print it at 100% on matte paper, glue it to a flat surface, and measure a square.
  2. ridgelight calibrate --rig nominal.toml --square-mm 20 --out rig.toml
     It prompts for nine poses of the board. Try it first with --rig sim.
     With saved images, one directory per pose: ridgelight calibrate POSES --out rig.toml
  3. Read rig-report.html.
To estimate distant lights from images of a mirror ball, with its mask.png among them:
     ridgelight calibrate BALL --out rig.toml"""


def register_commands(app: Typer) -> None:
    """Add this module's command to `app`."""
    app.command("calibrate", rich_help_panel="Set up")(calibrate_rig)


def calibrate_rig(
    source: Annotated[
        Path | None,
        Argument(metavar="[IMAGES]", help="One directory per pose of the board, or a mirror ball."),
    ] = None,
    rig: Annotated[
        str | None,
        Option(
            metavar="FILE|sim",
            help="The nominal rig, or sim:FILE. Without IMAGES, capture from it.",
        ),
    ] = None,
    output_path: Annotated[
        Path, Option("--out", metavar="FILE", help="The calibrated rig.")
    ] = Path("rig.toml"),
    board_path: Annotated[
        Path | None,
        Option("--board", metavar="FILE", help="Only write the board to print, as PDF or PNG."),
    ] = None,
    square_mm: Annotated[float, Option(help="The measured width of the board's squares.")] = 20.0,
    ball: Annotated[
        str | None, Option(metavar="COLUMN,ROW,RADIUS", help="The mirror ball, if it has no mask.")
    ] = None,
    response: options.Response = None,
    exposure_us: Annotated[
        float | None, Option(help="A shorter exposure, if the board saturates.")
    ] = None,
    capture_directory: Annotated[
        Path | None,
        Option("--keep", metavar="DIR", help="Save the captured poses in this new directory."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace --out, and keep it as .bak.")] = False,
    as_json: options.Json = False,
) -> None:
    """Calibrate the camera and the lights, and write rig.toml. Without options, list the steps."""
    if board_path:
        _write_board(board_path, square_mm, force, as_json)
        return
    if source is None and rig is None:
        print_result(as_json, {"guide": _INSTRUCTIONS}, _INSTRUCTIONS)
        return
    circle = _parse_circle(ball) if ball else None

    from ridgelight.calibration.board_export import validate_overwrite

    validate_overwrite(output_path, force)
    if source:
        from ridgelight.calibration.from_images import calibrate
        from ridgelight.devices.factory import is_simulated_rig, load_rig_description

        calibration = calibrate(
            source,
            load_rig_description(str(rig)) if is_simulated_rig(rig) else rig,
            square_mm=square_mm,
            ball=circle,
            response=response,
            progress=track_progress,
        )
    elif circle:
        raise InputError("--ball needs IMAGES", hint="record the ball with `ridgelight capture`")
    else:
        calibration = _calibrate_interactively(str(rig), square_mm, capture_directory, exposure_us)
    _print_calibration(calibration, output_path, calibration.save(output_path, force), as_json)


def _write_board(path: Path, square_mm: float, force: bool, as_json: bool) -> None:
    from ridgelight.calibration.board_export import write_board

    write_board(path, square_mm, force)
    text = f"print {path} at 100% on matte paper; its squares should be {square_mm:g} mm wide"
    print_result(as_json, {"board": path, "square_mm": square_mm}, text)


def _calibrate_interactively(
    rig: str, square_mm: float, capture_directory: Path | None, exposure_us: float | None
) -> Calibration:
    from ridgelight.calibration.interactive import calibrate_devices, calibrate_live
    from ridgelight.devices.factory import is_simulated_rig, load_rig_description
    from ridgelight.simulation.calibration_rig import create_calibration_simulation

    if is_simulated_rig(rig):
        print_message("The simulated rig's LEDs are 5 mm and 20% off their nominal values.")
        scanner, set_pose, _ = create_calibration_simulation(
            load_rig_description(rig), square_mm, exposure_us
        )
        return calibrate_live(
            scanner,
            set_pose,
            square_mm=square_mm,
            capture_directory=capture_directory,
            on_message=print_message,
        )
    return calibrate_devices(
        rig,
        _wait_for_pose,
        exposure_us,
        square_mm=square_mm,
        capture_directory=capture_directory,
        on_message=print_message,
    )


def _wait_for_pose(_pose: object) -> None:
    print_message("  Press Enter when the board is still.")
    if not sys.stdin.readline():
        raise InputError("the input ended before the last pose; nothing was calibrated")


def _parse_circle(text: str) -> tuple[float, float, float]:
    error = InputError(f"--ball takes column, row and radius in pixels, not {text!r}")
    try:
        column, row, radius = map(float, text.split(","))
    except ValueError:
        raise error from None
    if not (radius > 0 and math.isfinite(column + row + radius)):
        raise error
    return column, row, radius


def _print_calibration(
    calibration: Calibration, rig_path: Path, report_path: Path, as_json: bool
) -> None:
    light_count = len(calibration.rig.lights)
    record = {
        "rig": rig_path,
        "report": report_path,
        "lights": light_count,
        "checks": [
            {"name": check.gate, "value": check.value, "limit": check.limit}
            for check in calibration.checks
        ],
        "notes": calibration.notes,
    }
    lines = [
        *calibration.notes,
        *map(str, calibration.checks),
        f"wrote {rig_path} ({light_count} lights) and {report_path}",
    ]
    print_result(as_json, record, "\n".join(lines))
