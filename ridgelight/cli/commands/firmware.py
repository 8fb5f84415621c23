"""The ``firmware`` commands."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from ridgelight.cli import options
from ridgelight.cli.output import print_message, print_result
from ridgelight_core.errors import InputError


def register_commands(app: Typer) -> None:
    """Add this module's command group to `app`."""
    group = Typer(no_args_is_help=True, help="Build the LED ring's firmware, and flash it.")
    group.command("build")(build_image)
    group.command("flash")(flash_image)
    app.add_typer(group, name="firmware", rich_help_panel="Set up")


def build_image(
    output_path: Annotated[Path, Option("--out", help="The Intel HEX file.")] = Path("ring.hex"),
    as_json: options.Json = False,
) -> None:
    """Compile the firmware for an ATmega328P. Needs avr-gcc."""
    from ridgelight.devices.firmware import build_firmware

    print_result(as_json, {"image": build_firmware(output_path)}, f"Built {output_path}")


def flash_image(
    port: Annotated[
        str | None, Option("--port", help="The board's serial port; by default the only Arduino.")
    ] = None,
    rig_path: Annotated[
        Path | None, Option("--rig", metavar="FILE", help="Flash the ring of this rig.toml.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Build the firmware, overwrite the board's program, and check that it responds."""
    from ridgelight.devices.factory import is_simulated_rig, load_live_rig
    from ridgelight.devices.firmware import flash_firmware
    from ridgelight_acquisition.device_settings import RingSettings

    if is_simulated_rig(str(rig_path)):
        raise InputError("a simulated rig has no board to flash")
    devices = load_live_rig(rig_path).devices if rig_path and not port else None
    print_message("Building and flashing the firmware")
    port, firmware_info = flash_firmware(devices.ring if devices else RingSettings(port=port))
    text = f"The ring on {port} responds with protocol {firmware_info.version}"
    print_result(as_json, {"port": port, **firmware_info.to_dict()}, text)
