"""Builds the firmware, the simavr harness and the GenTL producer, once per process."""

import atexit
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from ridgelight.devices.firmware import build_firmware

INSTALL_COMMAND = (
    "apt-get install gcc gcc-avr avr-libc libsimavr-dev libelf-dev avrdude arduino-core-avr"
)
BOOTLOADER_DIRECTORY = Path("/usr/share/arduino/hardware/arduino/avr/bootloaders")


def list_missing_tools():
    missing_tools = [tool for tool in ("cc", "avr-gcc") if not shutil.which(tool)]
    return missing_tools if missing_tools or _find_simavr_headers() else ["libsimavr-dev"]


@cache
def build_firmware_image():
    return build_firmware(_get_build_directory() / "ring.hex")


@cache
def build_harness():
    headers = _find_simavr_headers()
    search_paths = f"-I{headers}", f"-I{headers.parent}", f"-L{headers.parents[1] / 'lib'}"
    return _compile_source("harness.c", "harness", *search_paths, "-lsimavr", "-lelf")


@cache
def build_producer():
    return _compile_source("producer.c", "emulated.cti", "-shared", "-fPIC")


def _find_simavr_headers():
    prefixes = "/usr", "/usr/local", "/opt/homebrew"
    return next(filter(Path.is_dir, (Path(prefix, "include/simavr") for prefix in prefixes)), None)


@cache
def _get_build_directory():
    directory = Path(tempfile.mkdtemp(prefix="ridgelight-emulator-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory


def _compile_source(source_name, output_name, *options):
    source_path = Path(__file__).with_name(source_name)
    output_path = _get_build_directory() / output_name
    subprocess.run(["cc", "-O2", "-o", output_path, source_path, *options], check=True)
    return output_path
