"""An emulated board on a pseudo-terminal with a camera on its pins, run by a background thread.

Emulated time advances at most as fast as real time and never catches up after a stall.
"""

import os
import random
import select
import threading
import time
import tty
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from ridgelight_acquisition.rig import Rig
from tests.support.emulator.board import CYCLES_PER_MS, CYCLES_PER_S, CYCLES_PER_US, EmulatedBoard
from tests.support.emulator.camera import EmulatedCamera
from tests.support.emulator.producer import EmulatedProducer
from tests.support.emulator.scenes import LightCodedScene, create_small_rig

FRAME_FAULTS = ("lost_frame", "incomplete_frame", "truncated_frame")
FAULTS = (
    *FRAME_FAULTS,
    *("missed_trigger", "stray_trigger", "stale_frame", "camera_unplugged"),
    *("ring_unplugged", "ring_reset", "ring_hang", "serial_noise", "lost_bytes"),
)


class EmulatedRig:
    """The first of `cameras` is wired to the board; the others are only enumerated.

    With `bootloader_ms`, opening the port resets the board, which then ignores input for that long.
    """

    def __init__(self, directory, *cameras, bootloader_ms=None, image_paths=()):
        self.cameras = cameras or (EmulatedCamera(),)
        self.camera, self.board = self.cameras[0], EmulatedBoard(*image_paths)
        self.producer = EmulatedProducer(self.cameras)
        self.directory = Path(directory)
        self.port = self.directory / "ring"
        self.bootloader_ms = bootloader_ms
        self.replug_delay_ms = 30  # None leaves an unplugged device disconnected.
        self.faults_by_trigger_index = {}
        self.trigger_count = 0
        self.is_paused = False
        self.camera.board, self.camera.scene = self.board, LightCodedScene()
        self.board.on_trigger = lambda: self._handle_trigger("Line1")
        self._pty_fd, self._is_host_connected = None, False
        self._drop_input_until_cycle = self._drop_output_until_cycle = 0
        self._handled_software_trigger_count = 0
        self._rng = random.Random(0)
        self._pending_calls, self._loop_result = SimpleQueue(), Future()
        self._is_stopping = False
        self.plug_ring()
        threading.Thread(target=self._run_loop, daemon=True).start()

    def close(self):
        self._is_stopping = True
        try:
            self._loop_result.result()
        finally:
            self.unplug_ring()
            self.board.close()
            self.producer.close()
        assert not self.producer.errors, self.producer.errors[0]

    def create_rig(self, base_rig=None, *, camera=None, ring=None, **devices):
        """Return `base_rig` on these devices, with timeouts that tolerate a slow machine."""
        devices = {"timeout_s": 30, "reconnect_s": 30} | devices
        devices["camera"] = {"cti": str(self.producer.path), "exposure_us": 1000} | (camera or {})
        devices["ring"] = {"port": str(self.port)} | (ring or {})
        content = {**dict(base_rig or create_small_rig()), "devices": devices}
        return Rig.parse(content, "emulated rig")

    def write_rig_file(self, *arguments, **options):
        path = self.directory / "rig.toml"
        path.write_text(self.create_rig(*arguments, **options).to_toml())
        return path

    def set_scene(self, scene):
        self.camera.scene, self.camera.step_index = scene, 0

    def inject_fault(self, fault, trigger_offset=2):
        """Schedule `fault` for a future trigger; offset 0 is the next one."""
        assert fault in FAULTS
        if fault == "stale_frame":
            trigger = self.camera.receive_trigger
            self.call_in_loop(lambda: (trigger("Line1"), trigger("Software")))
        else:
            self.faults_by_trigger_index[self.trigger_count + trigger_offset] = fault

    def call_in_loop(self, function):
        """Call `function` on the emulation thread, and return its result."""
        future = Future()
        self._pending_calls.put((function, future))
        return future.result(timeout=120)

    def get_time_s(self):
        return self.board.cycle / CYCLES_PER_S

    def advance_time(self, duration_ms):
        self.call_in_loop(lambda: self.board.run_ms(duration_ms))

    def plug_ring(self):
        self._pty_fd, host_fd = os.openpty()
        tty.setraw(host_fd)
        os.set_blocking(self._pty_fd, False)
        self.port.symlink_to(os.ttyname(host_fd))
        os.close(host_fd)

    def unplug_ring(self):
        if self._pty_fd is not None:
            self.port.unlink()
            os.close(self._pty_fd)
            self._pty_fd, self._is_host_connected = None, False
            self.board.send_harness_command("reset")

    def _handle_trigger(self, source):
        board, camera = self.board, self.camera
        fault = self.faults_by_trigger_index.pop(self.trigger_count, None)
        self.trigger_count += 1
        if fault in FRAME_FAULTS:
            camera.next_frame_fault = fault
        elif fault == "stray_trigger":
            # A burst of edges, of which the camera accepts the first after its readout.
            busy_us = camera.get_value("ExposureTime") + camera.readout_us
            for delay_us in (50, 150, 250):
                board.schedule_callback(
                    (busy_us + delay_us) * CYCLES_PER_US, camera.receive_trigger
                )
        elif fault == "camera_unplugged":
            camera.unplug_cable()
            self._schedule_replug(lambda: setattr(camera, "is_connected", True))
        elif fault == "ring_unplugged" and self._pty_fd is not None:
            self.unplug_ring()
            self._schedule_replug(self.plug_ring)
        elif fault in ("ring_reset", "ring_hang"):
            board.send_harness_command(fault.removeprefix("ring_"))
        elif fault == "serial_noise":
            board.write_uart(self._rng.randbytes(60))
            self._write_to_host(self._rng.randbytes(60))
        elif fault == "lost_bytes":
            end_cycle = board.cycle + 20 * CYCLES_PER_MS
            self._drop_output_until_cycle = self._drop_input_until_cycle = end_cycle
        if fault != "missed_trigger":
            camera.receive_trigger(source)

    def _schedule_replug(self, plug_device):
        if self.replug_delay_ms is not None:
            self.board.schedule_callback(self.replug_delay_ms * CYCLES_PER_MS, plug_device)

    def _run_loop(self):
        try:
            previous_time = time.monotonic()
            while not self._is_stopping:
                while not self._pending_calls.empty():
                    function, future = self._pending_calls.get()
                    future.set_result(function())
                max_step_s = 0.002 if self.board.is_active else 0.005
                self._forward_host_input(max_step_s / 2)
                self.camera.drive_ready_line()
                if self._handled_software_trigger_count < self.camera.software_trigger_count:
                    self._handled_software_trigger_count += 1
                    self._handle_trigger("Software")
                elapsed_s, previous_time = time.monotonic() - previous_time, time.monotonic()
                if not self.is_paused:
                    self.board.run_cycles(min(elapsed_s, max_step_s) * CYCLES_PER_S)
                self._write_to_host(self.board.read_uart())
            self._loop_result.set_result(None)
        except BaseException as error:
            self._loop_result.set_exception(error)

    def _forward_host_input(self, timeout_s):
        if self._pty_fd is None:
            time.sleep(timeout_s)
            return
        try:
            is_readable = select.select([self._pty_fd], [], [], timeout_s)[0]
            data = os.read(self._pty_fd, 4096) if is_readable else b""
        except BlockingIOError:
            return
        except OSError:  # No process has the port open.
            self._is_host_connected = False
            time.sleep(timeout_s)
            return
        if data:
            self._write_to_board(data)

    def _write_to_board(self, data):
        if self.bootloader_ms is not None and not self._is_host_connected:
            self.board.send_harness_command("reset")
            self._drop_input_until_cycle = self.board.cycle + self.bootloader_ms * CYCLES_PER_MS
        self._is_host_connected = True
        if self.board.cycle >= self._drop_input_until_cycle:
            self.board.write_uart(data)

    def _write_to_host(self, data):
        if data and self._is_host_connected and self.board.cycle >= self._drop_output_until_cycle:
            with suppress(OSError):
                os.write(self._pty_fd, data)
