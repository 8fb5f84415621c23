"""Fixtures of the hardware tests, which load this module through ``pytest_plugins``."""

import shutil
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from ridgelight_acquisition.drivers.factory import create_drivers
from ridgelight_acquisition.drivers.genicam import camera as camera_driver
from ridgelight_acquisition.scanner import Scanner
from tests.support.emulator import toolchain
from tests.support.emulator.rig import EmulatedRig


@pytest.fixture(autouse=True)
def _hide_installed_producers(monkeypatch):
    """Keep a vendor's GigE producer from broadcasting on the machine's network interfaces."""
    monkeypatch.delenv("GENICAM_GENTL64_PATH", raising=False)


@pytest.fixture(scope="session")
def avr_toolchain():
    if missing_tools := toolchain.list_missing_tools():
        pytest.skip(f"requires {', '.join(missing_tools)}: {toolchain.INSTALL_COMMAND}")


@pytest.fixture
def optiboot_path(avr_toolchain):
    path = toolchain.BOOTLOADER_DIRECTORY / "optiboot/optiboot_atmega328.hex"
    if not (path.exists() and shutil.which("avrdude")):
        pytest.skip(f"requires avrdude and Optiboot: {toolchain.INSTALL_COMMAND}")
    return path


@pytest.fixture(scope="session")
def viky_path():
    """Path of the independent GenTL producer in the genicam wheel."""
    if not (genicam := find_spec("genicam")):
        pytest.skip("genicam has no wheel for this platform")
    return Path(genicam.origin).with_name("viky.cti")


@pytest.fixture
def exit_stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def create_emulator(avr_toolchain, viky_path, tmp_path, monkeypatch, exit_stack):
    """Factory of an `EmulatedRig`.

    The camera driver runs on its emulated clock, so frame timeouts do not depend on machine load.
    """

    def create_instance(*cameras, emulator_type=EmulatedRig, **options):
        emulator = exit_stack.enter_context(closing(emulator_type(tmp_path, *cameras, **options)))
        clock = SimpleNamespace(
            monotonic=emulator.get_time_s,
            sleep=lambda duration_s: emulator.advance_time(1000 * duration_s),
        )
        monkeypatch.setattr(camera_driver, "time", clock)
        return emulator

    return create_instance


@pytest.fixture
def emulator(create_emulator):
    return create_emulator()


@pytest.fixture
def create_scanner(exit_stack):
    """Factory of a `Scanner` on the production drivers.

    `frame_timeout_s` is in emulated time. It leaves the ring's real-time timeout unchanged.
    """

    def create_instance(rig, frame_timeout_s=None):
        camera, ring = create_drivers(rig)
        if frame_timeout_s:
            camera._timeout_s = frame_timeout_s
        return exit_stack.enter_context(Scanner(camera, ring, rig))

    return create_instance
