"""Building of the ring's firmware with avr-gcc, and flashing with avrdude."""

import shutil
import subprocess
import tempfile
import textwrap
from pathlib import Path

from ridgelight_acquisition.device_settings import Devices, RingSettings
from ridgelight_acquisition.drivers.led_ring.controller import read_firmware_info
from ridgelight_acquisition.drivers.led_ring.port_discovery import find_port
from ridgelight_acquisition.drivers.led_ring.protocol import FirmwareInfo
from ridgelight_acquisition.drivers.led_ring.transport import SerialTransport
from ridgelight_core.errors import DeviceError, InputError

_INSTALL_HINT = "on Debian or Ubuntu: sudo apt-get install gcc-avr avr-libc avrdude"
_TARGET_OPTIONS = ["-mmcu=atmega328p", "-DF_CPU=16000000UL"]
_COMPILER_OPTIONS = [*_TARGET_OPTIONS, "-std=gnu11", "-Os", "-Wall", "-Wextra", "-flto"]
_OPTIBOOT_BAUD_RATE = 115_200
_TOOL_TIMEOUT_S = 90
_MAX_TOOL_OUTPUT_LENGTH = 300


class _ToolError(Exception):
    """An external tool failed or timed out."""


def build_firmware(output_path: str | Path) -> Path:
    """Compile the firmware for an ATmega328P at 16 MHz.

    Parameters
    ----------
    output_path : str or Path
        The Intel HEX file to write.

    Returns
    -------
    Path
        `output_path`.

    Raises
    ------
    InputError
        If the AVR toolchain is missing or fails.
    """
    source_paths = sorted(_get_source_directory().glob("*.c"))
    with tempfile.TemporaryDirectory() as directory:
        elf_path, hex_path = Path(directory, "ring.elf"), Path(directory, "ring.hex")
        try:
            _run_tool("avr-gcc", *_COMPILER_OPTIONS, "-o", elf_path, *source_paths)
            _run_tool("avr-objcopy", "-O", "ihex", "-j", ".text", "-j", ".data", elf_path, hex_path)
        except _ToolError as error:
            raise InputError(f"building the firmware failed: {error}", hint=_INSTALL_HINT) from None
        return Path(shutil.copyfile(hex_path, output_path))


def flash_firmware(ring: RingSettings | None = None) -> tuple[str, FirmwareInfo]:
    """Build the firmware, write it through the bootloader, and verify the handshake.

    Parameters
    ----------
    ring : RingSettings, optional
        Selects the serial port; by default the only Arduino-compatible one.

    Returns
    -------
    port : str
        Device name of the port.
    firmware_info : FirmwareInfo
        The protocol version and the limits that the new firmware reports.

    Raises
    ------
    InputError
        If a tool is missing or the build fails.
    DeviceError
        If the port is unavailable, avrdude fails, or the firmware does not respond.
    """
    port, timeout_s = find_port(ring or RingSettings()), Devices().timeout_s
    SerialTransport(port, timeout_s).close()  # Fails if the port is locked, which avrdude ignores.
    target_options = ["-p", "m328p", "-c", "arduino", "-P", port, "-b", str(_OPTIBOOT_BAUD_RATE)]
    with tempfile.TemporaryDirectory() as directory:
        hex_path = build_firmware(Path(directory, "ring.hex"))
        try:
            _run_tool("avrdude", "-qq", *target_options, "-D", "-U", f"flash:w:{hex_path}:i")
        except _ToolError as error:
            raise DeviceError(
                f"flashing {port} failed ({error})",
                hint="a Nano with the old 57600 baud bootloader needs Optiboot first, "
                "because the old one loops after a watchdog reset",
            ) from None
    return port, read_firmware_info(port, timeout_s)


def _get_source_directory() -> Path:
    """Return ``firmware/``, which is inside the package in a wheel and beside it in a checkout."""
    package_directory = Path(__file__).parents[1]
    bundled_directory = package_directory / "firmware"
    return (
        bundled_directory if bundled_directory.is_dir() else package_directory.parent / "firmware"
    )


def _run_tool(program: str, *arguments: str | Path) -> None:
    if not shutil.which(program):
        raise InputError(f"{program} is not installed", hint=_INSTALL_HINT)
    try:
        process = subprocess.run(
            [program, *arguments],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TOOL_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise _ToolError(f"{program} timed out after {_TOOL_TIMEOUT_S} s") from None
    if process.returncode:
        message = f"{program} returned {process.returncode}: {process.stderr}"
        raise _ToolError(textwrap.shorten(message, _MAX_TOOL_OUTPUT_LENGTH))
