"""The firmware image under simavr. All durations are measured in its own cycles."""

import random
from contextlib import closing

import numpy as np
import pytest

from ridgelight_acquisition.drivers.led_ring.protocol import (
    NO_CHANNEL,
    VERSION,
    Command,
    FirmwareInfo,
    ReplyDecoder,
    ResultCode,
    RingStatus,
    RunFlags,
    SequenceState,
    encode_frame,
    encode_sequence,
)
from tests.support.emulator.board import CYCLES_PER_MS, CYCLES_PER_S, CYCLES_PER_US, EmulatedBoard

pytest_plugins = ["tests.support.emulator.fixtures"]

MAX_ON_CYCLES = 250 * CYCLES_PER_MS
HOST_TIMEOUT_CYCLES = 500 * CYCLES_PER_MS


class ProtocolClient:
    def __init__(self, board):
        self._board, self._message_id, self._decoder = board, 0, ReplyDecoder()

    def send_command(self, command, body=b"", message_id=None):
        self._message_id = message_id or self._message_id % 255 + 1
        self._board.write_uart(encode_frame(self._message_id, command, body))
        for _ in range(20):
            self._board.run_ms(1)
            for reply in self._decoder.decode_chunk(self._board.read_uart()):
                if reply.message_id == self._message_id:
                    return reply
        return None

    def start_sequence(self, channels, settle_us=300, illumination_us=5000, **options):
        body = encode_sequence(
            channels, settle_us=settle_us, illumination_us=illumination_us, **options
        )
        return self.send_command(Command.RUN, body)

    def get_status(self):
        return RingStatus.from_bytes(self.send_command(Command.STATUS).body)

    def poll_status(self, duration_ms):
        """Send heartbeats for at least `duration_ms`, and return the last status."""
        for _ in range(0, duration_ms, 50):
            self._board.run_ms(50)
            status = self.get_status()
        return status


@pytest.fixture
def board(avr_toolchain):
    with closing(EmulatedBoard()) as board:
        board.run_ms(2)
        yield board


@pytest.fixture
def client(board):
    client = ProtocolClient(board)
    assert client.send_command(Command.HELLO).result_code == ResultCode.OK
    return client


def test_run_before_handshake_is_rejected(board):
    client = ProtocolClient(board)
    assert client.start_sequence([0]).result_code == ResultCode.HANDSHAKE_REQUIRED
    board.run_ms(200)
    assert board.pin_history == [(0, 0, 0)]
    assert len(board.boot_cycles) == 1
    info = FirmwareInfo.from_bytes(client.send_command(Command.HELLO).body)
    assert info == FirmwareInfo(VERSION, 16, 32, 25, 250, 2000, 500, info.reset_flags)


def test_run_drives_each_channel_pin_in_order(client, board):
    channels = random.Random(1).sample([*range(16), NO_CHANNEL], 17)
    client.start_sequence(channels)
    assert client.poll_status(100).state == SequenceState.DONE
    expected_masks = [1 << channel for channel in channels if channel != NO_CHANNEL]
    assert [pulse.channel_mask for pulse in board.list_light_pulses()] == expected_masks
    assert len(board.list_trigger_cycles()) == 17


@pytest.mark.parametrize(
    ("illumination_us", "period_us"), [(10_001, 16_701), (801, 0), (20_000, 20_001)]
)
def test_run_illuminates_whole_exposure_with_under_500_us_overhead(
    client, board, illumination_us, period_us
):
    settle_us = 301
    client.start_sequence(range(16), settle_us, illumination_us, period_us=period_us)
    status = client.poll_status(400)
    trigger_cycles = board.list_trigger_cycles()
    for channel, cycle in zip(range(16), trigger_cycles, strict=True):
        interval = cycle - settle_us * CYCLES_PER_US, cycle + illumination_us * CYCLES_PER_US
        assert list(board.measure_illumination(*interval)) == [1 << channel]
    min_period_us = max(period_us, settle_us + illumination_us)
    periods_us = np.diff(trigger_cycles) / CYCLES_PER_US
    assert min_period_us <= periods_us.min() <= periods_us.max() < min_period_us + 500
    assert status.trigger_intervals_s == pytest.approx(list(periods_us / 1e6), abs=2e-5)


@pytest.mark.parametrize("active_level", [0, 1])
def test_run_with_ready_line_waits_with_lights_off(client, board, active_level):
    busy_times_ms, ready_cycles = iter([6.03, 31.07, 9.01, 6.0]), []

    def signal_ready():
        board.send_harness_command(f"ready {active_level}")
        ready_cycles.append(board.cycle)

    def signal_busy():
        board.send_harness_command(f"ready {1 - active_level}")
        board.schedule_callback(next(busy_times_ms) * CYCLES_PER_MS, signal_ready)

    board.on_trigger = signal_busy
    board.send_harness_command(f"ready {active_level}")
    flags = RunFlags.USE_READY_LINE | RunFlags.READY_ACTIVE_HIGH * active_level
    client.start_sequence(range(4), flags=flags)
    assert client.poll_status(100).state == SequenceState.DONE
    for ready_cycle, trigger_cycle in zip(
        ready_cycles[:3], board.list_trigger_cycles()[1:], strict=True
    ):
        assert 300 <= (trigger_cycle - ready_cycle) / CYCLES_PER_US < 300 + 500
    assert all(pulse.cycle_count < 5.5 * CYCLES_PER_MS for pulse in board.list_light_pulses())


@pytest.mark.parametrize(
    ("level", "expected_state", "expected_pulse_count"),
    [(1, SequenceState.READY_TIMEOUT, 0), (0, SequenceState.TRIGGER_MISMATCH, 1)],
)
def test_run_stuck_ready_line_aborts(client, board, level, expected_state, expected_pulse_count):
    board.send_harness_command(f"ready {level}")
    client.start_sequence(range(4), flags=RunFlags.USE_READY_LINE)
    assert client.poll_status(1100).state == expected_state
    assert len(board.list_light_pulses()) == expected_pulse_count


@pytest.mark.parametrize("grid_us", [10_000, 8333])
def test_run_with_grid_aligns_triggers(client, board, grid_us):
    client.start_sequence(range(9), illumination_us=3000, period_us=11_000, grid_us=grid_us)
    client.poll_status(250)
    first_cycle, *later_cycles = board.list_trigger_cycles()
    assert len(later_cycles) == 8
    for step_index, cycle in enumerate(later_cycles, 1):
        assert abs((cycle - first_cycle) / CYCLES_PER_US - 2 * step_index * grid_us) <= 110


def test_hold_with_heartbeats_ends_at_max_on_time(client, board):
    client.start_sequence([5], flags=RunFlags.HOLD)
    assert client.poll_status(300).state == SequenceState.ON_TIME_EXCEEDED
    (pulse,) = board.list_light_pulses()
    assert MAX_ON_CYCLES - CYCLES_PER_MS < pulse.cycle_count <= MAX_ON_CYCLES
    assert not board.list_trigger_cycles()


@pytest.mark.parametrize("with_noise", [False, True])
def test_run_without_valid_host_frames_times_out(client, board, with_noise):
    client.start_sequence([0, 1, 2, 3], illumination_us=110_000, period_us=450_000)
    command_cycle, rng = board.last_write_cycle, random.Random(2)
    for _ in range(100):
        if with_noise:
            board.write_uart(rng.randbytes(100))  # Nearly the capacity of the line.
        board.run_ms(10)
    pulses = board.list_light_pulses()
    assert len(pulses) == 2
    # Transmitting the command takes 2 ms.
    assert pulses[-1].end_cycle - command_cycle < HOST_TIMEOUT_CYCLES + 3 * CYCLES_PER_MS
    assert client.get_status().state == SequenceState.HOST_TIMEOUT
    assert len(board.boot_cycles) == 1


def test_run_corrupt_frame_is_ignored(client, board):
    frame = encode_frame(
        9, Command.RUN, encode_sequence([0, 1], settle_us=300, illumination_us=1000)
    )
    for index in range(1, len(frame) - 1):
        board.write_uart(frame[:index] + frame[index + 1 :])
        for bit in (0, 3, 7):
            board.write_uart(frame[:index] + bytes([frame[index] ^ 1 << bit]) + frame[index + 1 :])
        board.run_ms(10)
    board.write_uart(b"\x00" * 1000)
    board.run_ms(120)
    assert not board.read_uart()
    assert not board.list_light_pulses()
    board.write_uart(frame)
    board.run_ms(10)
    assert len(board.list_light_pulses()) == 2


def test_run_retransmitted_is_acknowledged_but_runs_once(client, board):
    body = encode_sequence([0, 1], settle_us=300, illumination_us=1000)
    for _ in range(3):
        assert client.send_command(Command.RUN, body, message_id=0x7E).result_code == ResultCode.OK
        board.run_ms(20)
    assert len(board.list_light_pulses()) == 2


def test_stop_switches_light_off_within_1_ms(client, board):
    client.start_sequence([0, 1], illumination_us=200_000)
    assert client.start_sequence([2]).result_code == ResultCode.BUSY
    assert (
        RingStatus.from_bytes(client.send_command(Command.STOP).body).state == SequenceState.STOPPED
    )
    (pulse,) = board.list_light_pulses()
    assert pulse.end_cycle - board.last_write_cycle < CYCLES_PER_MS


@pytest.mark.parametrize(
    "arguments",
    [
        {"channels": []},
        {"channels": [16]},
        {"channels": [NO_CHANNEL] * 33},
        {"channels": [0], "illumination_us": 250_000},
        {"channels": [0], "illumination_us": 0},
        {"channels": range(16), "illumination_us": 130_000},
        {"channels": [0, 1], "flags": RunFlags.HOLD},
        {"channels": [0], "grid_us": 50},
    ],
)
def test_run_beyond_limits_is_rejected(client, board, arguments):
    assert client.start_sequence(**arguments).result_code == ResultCode.INVALID
    assert not board.list_light_pulses()


def test_run_requested_continuously_is_limited_to_25_percent_duty(client, board):
    while board.cycle < 4 * CYCLES_PER_S:
        client.start_sequence([0, 1], illumination_us=50_000)
        board.run_ms(20)
    on_cycles = sum(pulse.cycle_count for pulse in board.list_light_pulses())
    assert 0.25 * board.cycle < on_cycles <= 0.25 * board.cycle + 500 * CYCLES_PER_MS


def test_watchdog_after_hang_switches_light_off(client, board):
    client.start_sequence([3], illumination_us=240_000)
    board.send_harness_command("hang")
    hang_cycle = board.cycle
    board.run_ms(400)
    (pulse,) = board.list_light_pulses()
    assert pulse.end_cycle - hang_cycle < 70 * CYCLES_PER_MS
    assert len(board.boot_cycles) == 2
    assert client.send_command(Command.STATUS).result_code == ResultCode.HANDSHAKE_REQUIRED
