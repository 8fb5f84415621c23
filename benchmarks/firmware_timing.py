"""The firmware's overhead per frame and its LED shutoff latency, in emulated time.

Usage: ``python -m benchmarks.firmware_timing``
"""

import random
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import pairwise
from typing import Any

from ridgelight_acquisition.drivers.led_ring.protocol import (
    Command,
    RunFlags,
    encode_frame,
    encode_sequence,
)
from tests.support.emulator.board import CYCLES_PER_MS, CYCLES_PER_US, EmulatedBoard

SEQUENCE_COUNT = 30


def start_sequence(board: EmulatedBoard, channels: Sequence[int], **options: Any) -> None:
    board.run_ms(2)
    sequence = encode_sequence(channels, **options)
    board.write_uart(encode_frame(1, Command.HELLO) + encode_frame(2, Command.RUN, sequence))


def measure_overhead_us(rng: random.Random) -> float:
    """Return the maximum trigger interval minus the requested settling and illumination times."""
    settle_us, illumination_us = rng.uniform(100, 1000), rng.uniform(500, 12_000)
    with closing(EmulatedBoard()) as board:
        start_sequence(board, range(9), settle_us=settle_us, illumination_us=illumination_us)
        board.run_ms(150)
        max_cycle_count = max(end - start for start, end in pairwise(board.list_trigger_cycles()))
    return max_cycle_count / CYCLES_PER_US - (settle_us + illumination_us)


def measure_shutoff_ms(send_event: Callable[[EmulatedBoard], None], period_us: float) -> float:
    """Return the time from `send_event` to the end of the last light pulse."""
    with closing(EmulatedBoard()) as board:
        start_sequence(board, (0, 1), settle_us=300, illumination_us=220_000, period_us=period_us)
        board.run_ms(10)
        start_cycle = board.cycle
        send_event(board)
        board.run_ms(700)
        return (board.list_light_pulses()[-1].end_cycle - start_cycle) / CYCLES_PER_MS


def measure_max_on_time_ms() -> float:
    with closing(EmulatedBoard()) as board:
        start_sequence(board, [0], settle_us=300, illumination_us=100, flags=RunFlags.HOLD)
        board.run_ms(300)
        return max(pulse.cycle_count for pulse in board.list_light_pulses()) / CYCLES_PER_MS


def main() -> None:
    rng = random.Random(0)
    overhead_us = max(measure_overhead_us(rng) for _ in range(SEQUENCE_COUNT))
    print(f"overhead per frame, maximum of {SEQUENCE_COUNT} sequences: {overhead_us:.0f} us")

    def send_stop(board: EmulatedBoard) -> None:
        board.write_uart(encode_frame(0, Command.STOP))

    def send_status(board: EmulatedBoard) -> None:
        board.write_uart(encode_frame(0, Command.STATUS))

    def send_status_and_noise(board: EmulatedBoard) -> None:
        send_status(board)
        board.write_uart(rng.randbytes(8000))

    def hang_firmware(board: EmulatedBoard) -> None:
        board.send_harness_command("hang")

    for event_name, send_event, period_us in [
        ("STOP, as on Ctrl-C", send_stop, 0),
        ("the host's last message", send_status, 400_000),
        ("the last valid message before random bytes", send_status_and_noise, 400_000),
        ("a firmware hang", hang_firmware, 0),
    ]:
        print(f"LEDs off after {event_name}: {measure_shutoff_ms(send_event, period_us):.1f} ms")
    print(f"maximum on-time: {measure_max_on_time_ms():.1f} ms")


if __name__ == "__main__":
    main()
