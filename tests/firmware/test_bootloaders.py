"""Watchdog resets of the firmware under Arduino's real bootloaders."""

from contextlib import closing

from ridgelight_acquisition.drivers.led_ring.protocol import (
    Command,
    ReplyDecoder,
    encode_frame,
    encode_sequence,
)
from tests.support.emulator import toolchain
from tests.support.emulator.board import CYCLES_PER_MS, EmulatedBoard

pytest_plugins = ["tests.support.emulator.fixtures"]


def test_watchdog_reset_with_old_bootloader_loops(optiboot_path):
    bootloader_path = toolchain.BOOTLOADER_DIRECTORY / "atmega/ATmegaBOOT_168_atmega328.hex"
    with closing(EmulatedBoard(toolchain.build_firmware_image(), bootloader_path)) as board:
        board.run_ms(1800)
        board.send_harness_command("hang")
        board.run_ms(200)
    assert len(board.boot_cycles) > 5
    assert not board.list_light_pulses()


def test_watchdog_reset_with_optiboot_restarts_firmware(optiboot_path):
    body = encode_sequence([0], settle_us=300, illumination_us=240_000)
    with closing(EmulatedBoard(toolchain.build_firmware_image(), optiboot_path)) as board:
        board.run_ms(5)
        board.write_uart(encode_frame(1, Command.HELLO) + encode_frame(2, Command.RUN, body))
        board.run_ms(20)
        board.send_harness_command("hang")
        board.run_ms(200)
        board.read_uart()
        board.write_uart(encode_frame(3, Command.HELLO))
        board.run_ms(10)
    assert [reply.message_id for reply in ReplyDecoder().decode_chunk(board.read_uart())] == [3]
    assert len(board.boot_cycles) == 2
    (pulse,) = board.list_light_pulses()
    assert pulse.cycle_count < 90 * CYCLES_PER_MS
