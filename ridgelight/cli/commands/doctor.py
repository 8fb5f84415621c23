"""The ``doctor`` command."""

import itertools
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, Typer

from ridgelight.cli import options
from ridgelight.cli.exit_status import ExitStatus
from ridgelight.cli.output import print_message, print_result
from ridgelight_core.atomic_write import write_bytes_atomically

if TYPE_CHECKING:
    from ridgelight_acquisition.scanner import Scanner

_DEFAULT_PREVIEW_FRAME_COUNT = 900
_DEFAULT_BLINK_COUNT = 4


def register_commands(app: Typer) -> None:
    """Add this module's command to `app`."""
    app.command("doctor", rich_help_panel="Set up")(diagnose_rig)


def diagnose_rig(
    rig: options.Rig = None,
    cti_path: Annotated[
        Path | None, Option("--cti", metavar="FILE", help="Load only this GenTL producer.")
    ] = None,
    serial_number: Annotated[
        str | None, Option("--serial", help="The camera's serial number.")
    ] = None,
    port: Annotated[str | None, Option("--port", help="The ring's serial port.")] = None,
    light_count: Annotated[int, Option("--lights", help="Without --rig: the number of LEDs.")] = 8,
    show_preview: Annotated[
        bool, Option("--preview", help="Show a live image with focus and exposure meters.")
    ] = False,
    blink_channels: Annotated[
        bool, Option("--channels", help="Blink each LED in turn, and print its channel and pin.")
    ] = False,
    frame_count: Annotated[
        int | None,
        Option(
            "--frames",
            min=1,
            help=f"Frames of the preview ({_DEFAULT_PREVIEW_FRAME_COUNT}), "
            f"or blinks per LED ({_DEFAULT_BLINK_COUNT}).",
        ),
    ] = None,
    image_path: Annotated[
        Path | None, Option("--picture", help="With --preview: write the latest frame to this PNG.")
    ] = None,
    new_rig_path: Annotated[
        Path | None,
        Option("--new-rig", metavar="FILE", help="Write --trait's reference rig on these devices."),
    ] = None,
    has_red_lights: Annotated[
        bool, Option("--red-lights", help="With --new-rig: two red LEDs follow the --lights.")
    ] = False,
    trait: options.ScannedTrait = "palm",
    as_json: options.Json = False,
) -> None:
    """Check the camera, the ring and a test scan of a matte card, and report each remedy."""
    from ridgelight.devices.rig_template import write_rig_template
    from ridgelight.devices.selection import DeviceSelection
    from ridgelight.diagnostics.runner import diagnose

    selection = DeviceSelection(rig, cti_path, port, light_count, serial_number)
    if new_rig_path:
        write_rig_template(new_rig_path, trait, selection, has_red_lights=has_red_lights)
        print_result(as_json, {"rig": new_rig_path}, f"Wrote {new_rig_path}")
    elif show_preview or blink_channels:
        with selection.open_scanner() as scanner:
            if blink_channels:
                _blink_lights(scanner, frame_count or _DEFAULT_BLINK_COUNT, as_json)
            if show_preview:
                frame_count = frame_count or _DEFAULT_PREVIEW_FRAME_COUNT
                _run_preview(scanner, frame_count, image_path, as_json)
    else:
        status = ExitStatus.SUCCESS
        for finding in diagnose(rig, cti_path, port, light_count, serial_number):
            print_result(as_json, finding.to_dict(), str(finding))
            if finding.status == "fault":
                status = ExitStatus.DEVICE_FAULT
        raise Exit(status)


def _blink_lights(scanner: Scanner, blink_count: int, as_json: bool) -> None:
    from ridgelight.diagnostics.focus_preview import stream_preview
    from ridgelight.diagnostics.wiring_check import format_light, get_channel

    light_indices = [index for index in range(len(scanner.rig.lights)) for _ in range(blink_count)]
    for frame_index, _ in enumerate(stream_preview(scanner, light_indices)):
        if frame_index % blink_count == 0:
            light_index = light_indices[frame_index]
            record = {"light": light_index, "channel": get_channel(light_index, scanner.rig)}
            print_result(as_json, record, f"Blinking {format_light(light_index, scanner.rig)}")


def _run_preview(
    scanner: Scanner, frame_count: int, image_path: Path | None, as_json: bool
) -> None:
    from rich.live import Live

    from ridgelight.cli.terminal_preview import render_preview
    from ridgelight.diagnostics.focus_preview import stream_preview
    from ridgelight_core.image_io import encode_image

    print_message("Turn the focus ring until the focus meter peaks, with printed paper in view.")
    max_focus = 0.0
    is_interactive = sys.stdout.isatty() and not as_json
    with (
        Live(auto_refresh=False) if is_interactive else nullcontext() as display,
        suppress(KeyboardInterrupt),
    ):
        for frame in stream_preview(scanner, itertools.repeat(0, frame_count)):
            max_focus = max(max_focus, frame.focus_score)
            if image_path:
                write_bytes_atomically(image_path, encode_image(frame.image, ".png"))
            if display:
                display.update(
                    render_preview(frame, max_focus, *display.console.size), refresh=True
                )
            else:
                record = {
                    "focus": frame.focus_score,
                    "peak": frame.peak_level,
                    "clipped": frame.clipped_fraction,
                }
                text = "focus {focus:.2f}, peak {peak:.0%}, clipped {clipped:.1%}"
                print_result(as_json, record, text.format_map(record))
