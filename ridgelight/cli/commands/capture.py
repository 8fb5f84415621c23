"""The ``capture`` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ridgelight.cli import options
from ridgelight.cli.output import print_result
from ridgelight_core.path_validation import validate_empty_directory


def register_commands(app: Typer) -> None:
    """Add this module's command to `app`."""
    app.command("capture", rich_help_panel="Surfaces")(capture_session)


def capture_session(
    output_directory: Annotated[
        Path, Argument(metavar="OUT", help="A new directory for the session.")
    ],
    rig: Annotated[str, Option(metavar="FILE|sim", help="A rig.toml; sim:FILE simulates it.")],
    trait: Annotated[str, Option(metavar="NAME", help="With --rig sim: palm or knuckle.")] = "palm",
    finger: options.Finger = "forefinger",
    person: options.Person = 0,
    visit: options.Visit = None,
    as_json: options.Json = False,
) -> None:
    """Capture one scan and record it as a session."""
    from ridgelight.devices.factory import open_rig
    from ridgelight_acquisition.session_io import save_session

    validate_empty_directory(output_directory)
    with open_rig(rig, trait, person, visit, finger) as scanner:
        scan = scanner.scan()
    save_session(scan, output_directory)
    (height, width), light_count = scan.shape, len(scan.frames)
    record = {
        "session": output_directory,
        "lights": light_count,
        "width": width,
        "height": height,
        "order": scan.order,
    }
    text = f"recorded {light_count} lights and an ambient frame, {width} x {height}"
    print_result(as_json, record, f"{text}, in {output_directory}")
