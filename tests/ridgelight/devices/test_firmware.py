"""Building the firmware, and flashing it with avrdude through Arduino's real Optiboot."""

from tests.support.commands import assert_bad_input, run_command
from tests.support.emulator import toolchain
from tests.support.emulator.rig import EmulatedRig

pytest_plugins = ["tests.support.emulator.fixtures"]


class BootloaderEmulatedRig(EmulatedRig):
    """Pauses the board in its bootloader, and drops all input, until avrdude's second sync request.

    avrdude discards the first two replies after a fixed delay and then has a real-time timeout. A
    slow emulator would exceed both while Optiboot blinks its LED.
    """

    _SYNC_REQUEST = b"\x30\x20"
    _BLINK_DURATION_MS = 400
    _dropped_data = b""

    def pause_in_bootloader(self):
        self.board.send_harness_command("reset")
        self.board.run_ms(self._BLINK_DURATION_MS)
        self.is_paused = True

    def _write_to_board(self, data):
        while data and self.is_paused:
            self._dropped_data, data = self._dropped_data + data[:1], data[1:]
            self.is_paused = self._dropped_data.count(self._SYNC_REQUEST) < 2
        if data:
            super()._write_to_board(data)


def test_build_command_writes_the_tested_image(avr_toolchain, tmp_path):
    assert run_command("firmware", "build", "--out", tmp_path / "ring.hex").status == 0
    assert (tmp_path / "ring.hex").read_text() == toolchain.build_firmware_image().read_text()


def test_build_command_missing_compiler_names_package(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = run_command("firmware", "build", "--out", tmp_path / "ring.hex")
    assert_bad_input(result, "avr-gcc", "gcc-avr")


def test_build_command_failing_compiler_reports_its_output(tmp_path, monkeypatch):
    (compiler_path := tmp_path / "avr-gcc").write_text(
        "#!/bin/sh\nprintf 'Fehler:\\nio.h' >&2; exit 3\n"
    )
    compiler_path.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    result = run_command("firmware", "build", "--out", tmp_path / "ring.hex")
    assert_bad_input(result, "avr-gcc returned 3: Fehler: io.h")


def test_flash_command_missing_port_reports_device_fault(tmp_path):
    result = run_command("firmware", "flash", "--port", tmp_path / "ttyUSB0")
    assert result.status == 4
    assert "does not exist" in result.stderr


def test_flash_command_blank_board_installs_firmware(create_emulator, optiboot_path):
    emulator = create_emulator(emulator_type=BootloaderEmulatedRig, image_paths=[optiboot_path])
    emulator.call_in_loop(emulator.pause_in_bootloader)
    result = run_command("firmware", "flash", "--rig", emulator.write_rig_file(), "--json")
    assert result.status == 0, result.stderr
    assert result.records[0]["channels"] == 16
    # The bootloader toggles D13, the trigger pin, but no LED pin.
    assert emulator.board.list_trigger_cycles()
    assert not emulator.board.list_light_pulses()
