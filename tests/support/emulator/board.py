"""The firmware under simavr. Time is measured in CPU cycles and advances only in `run_cycles`."""

import bisect
import heapq
import itertools
import subprocess
from typing import NamedTuple

from tests.support.emulator import toolchain

CYCLES_PER_US = 16
CYCLES_PER_MS = 1000 * CYCLES_PER_US
CYCLES_PER_S = 1000 * CYCLES_PER_MS


class PinState(NamedTuple):
    cycle: int
    channel_mask: int
    trigger_level: int


class LightPulse(NamedTuple):
    channel_mask: int
    start_cycle: int
    end_cycle: int

    @property
    def cycle_count(self):
        return self.end_cycle - self.start_cycle


class EmulatedBoard:
    """An ATmega328P with `image_paths` in its flash memory; it boots into the last image."""

    def __init__(self, *image_paths):
        command = [toolchain.build_harness(), *(image_paths or [toolchain.build_firmware_image()])]
        self._harness = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._timers, self._timer_ids = [], itertools.count()
        self._uart_output = bytearray()
        self._last_activity_cycle = 0
        self.cycle = self.last_write_cycle = 0
        self.pin_history = [PinState(0, 0, 0)]
        self.boot_cycles = []
        self.on_trigger = lambda: None

    @property
    def is_active(self):
        return bool(self._timers) or self.cycle - self._last_activity_cycle < 5 * CYCLES_PER_MS

    def close(self):
        self._harness.communicate()

    def send_harness_command(self, line):
        self._harness.stdin.write(line.encode() + b"\n")

    def write_uart(self, data):
        self._last_activity_cycle = self.last_write_cycle = self.cycle
        self.send_harness_command("rx " + data.hex())

    def read_uart(self):
        data, self._uart_output = bytes(self._uart_output), bytearray()
        return data

    def schedule_callback(self, delay_cycles, callback):
        due_cycle = self.cycle + round(delay_cycles)
        heapq.heappush(self._timers, (due_cycle, next(self._timer_ids), callback))

    def run_ms(self, duration_ms):
        self.run_cycles(duration_ms * CYCLES_PER_MS)

    def run_cycles(self, cycle_count):
        end_cycle = self.cycle + round(cycle_count)
        while self.cycle < end_cycle:
            self._run_until(min(end_cycle, self._timers[0][0]) if self._timers else end_cycle)
            while self._timers and self._timers[0][0] <= self.cycle:
                heapq.heappop(self._timers)[2]()

    def list_trigger_cycles(self):
        return [
            current.cycle
            for previous, current in itertools.pairwise(self.pin_history)
            if current.trigger_level > previous.trigger_level
        ]

    def list_light_pulses(self):
        runs = itertools.groupby(self.pin_history, lambda state: state.channel_mask)
        transitions = [next(states) for _, states in runs]
        return [
            LightPulse(start.channel_mask, start.cycle, end.cycle)
            for start, end in itertools.pairwise([*transitions, PinState(self.cycle, 0, 0)])
            if start.channel_mask
        ]

    def measure_illumination(self, start_cycle, end_cycle):
        """Return the cycle count of each channel mask in the interval; mask 0 is dark."""
        start_index = bisect.bisect_right(self.pin_history, start_cycle, key=lambda s: s.cycle) - 1
        states = [*self.pin_history[start_index:], PinState(end_cycle, 0, 0)]
        cycles_by_mask = {}
        for state, next_state in itertools.pairwise(states):
            overlap = min(next_state.cycle, end_cycle) - max(state.cycle, start_cycle)
            if overlap > 0:
                mask = state.channel_mask
                cycles_by_mask[mask] = cycles_by_mask.get(mask, 0) + overlap
        return cycles_by_mask

    def _run_until(self, end_cycle):
        self.send_harness_command(f"run {end_cycle}")
        self._harness.stdin.flush()
        has_rising_edge = False
        while True:
            event, *fields = self._harness.stdout.readline().split()
            cycle, *values = map(int, fields)
            if event == b"paused":
                break
            self._last_activity_cycle = cycle
            if event == b"tx":
                self._uart_output.append(values[0])
            elif event == b"boot":
                self.boot_cycles.append(cycle)
            else:
                state = PinState(cycle, *values)
                has_rising_edge = state.trigger_level > self.pin_history[-1].trigger_level
                self.pin_history.append(state)
        self.cycle = cycle
        if has_rising_edge:
            self.on_trigger()
