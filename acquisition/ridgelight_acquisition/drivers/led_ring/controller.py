"""The `LightRing` implementation for a microcontroller that runs ``firmware/``."""

import time
from collections.abc import Callable, Sequence

from ridgelight_acquisition.device_settings import CHANNEL_COUNT, Devices, RingSettings
from ridgelight_acquisition.drivers.frame_timing import FrameTiming
from ridgelight_acquisition.drivers.led_ring import protocol
from ridgelight_acquisition.drivers.led_ring.port_discovery import find_port
from ridgelight_acquisition.drivers.led_ring.protocol import (
    Command,
    FirmwareInfo,
    Reply,
    ResultCode,
    RingStatus,
    RunFlags,
    SequenceState,
)
from ridgelight_acquisition.drivers.led_ring.transport import SerialTransport
from ridgelight_acquisition.scan import DARK
from ridgelight_core.errors import DeviceError

# Opening the port resets an Arduino, whose bootloader then runs for up to two seconds.
_BOOT_TIMEOUT_S = 2.5
# Time for the last frame to pass through the host's camera driver before frames are counted.
_DRIVER_LATENCY_US = 2000

_ABORT_MESSAGES_AND_HINTS = {
    SequenceState.STOPPED: ("the ring was stopped during a scan", None),
    SequenceState.HOST_TIMEOUT: ("the ring aborted the scan because the host stalled", None),
    SequenceState.ON_TIME_EXCEEDED: (
        "the ring switched a light off at its maximum on-time, before the frame arrived",
        None,
    ),
    SequenceState.READY_TIMEOUT: (
        "the ring timed out waiting for the camera's ready line",
        "check its wire, ready_line and ready_level",
    ),
    SequenceState.TRIGGER_MISMATCH: (
        "the camera's ready line did not follow the triggers",
        "check the trigger wire and the ready wire",
    ),
}


class SerialRing:
    """An LED ring on a serial port. `ridgelight_acquisition.protocols.LightRing` specifies it.

    Parameters
    ----------
    devices : Devices
        The ``[devices]`` table of the rig.
    get_timing : callable
        Returns the camera's timing. Called before each sequence, when the camera is open.
    resolve_port : callable
        Returns the port's device name for the ``[devices.ring]`` table.
    """

    def __init__(
        self,
        devices: Devices,
        get_timing: Callable[[], FrameTiming],
        resolve_port: Callable[[RingSettings], str] = find_port,
    ) -> None:
        self._devices = devices
        self._get_timing = get_timing
        self._resolve_port = resolve_port
        self._software_triggered = devices.camera.trigger == "software"
        self._connection: tuple[SerialTransport, FirmwareInfo] | None = None
        self._sequence_status: RingStatus | None = None

    @property
    def transport(self) -> SerialTransport:
        """The open serial connection."""
        return self._get_connection()[0]

    def open(self) -> None:
        """Open the port and perform the handshake."""
        if self._connection is None:
            port = self._resolve_port(self._devices.ring)
            self._connection = _open_connection(port, self._devices.timeout_s)

    def close(self) -> None:
        """Switch all lights off and close the port."""
        connection, self._connection, self._sequence_status = self._connection, None, None
        if connection:
            connection[0].close()

    def start_sequence(self, light_indices: Sequence[int]) -> None:
        """Start a sequence, first waiting for the duty limit if necessary."""
        transport, body = self.transport, self._encode_sequence(light_indices)
        while True:
            reply = transport.send_command(Command.RUN, body)
            if reply.result_code != ResultCode.DUTY_LIMITED:
                break
            time.sleep(RingStatus.from_bytes(reply.body).cooldown_ms / 1000)
        self._sequence_status = status = self._parse_status(reply)
        transport.heartbeat_enabled = True
        if self._software_triggered:
            self._wait_for_state(SequenceState.HOLDING, status)

    def finish_sequence(self) -> Sequence[float]:
        """Wait for the end of the sequence, and return its trigger intervals in seconds."""
        if (status := self._sequence_status) is None:
            return ()
        try:
            if self._software_triggered:
                status = self._parse_status(self.transport.send_command(Command.STOP))
            return self._wait_for_state(SequenceState.DONE, status).trigger_intervals_s
        finally:
            self.transport.heartbeat_enabled = False
            self._sequence_status = None

    def _get_connection(self) -> tuple[SerialTransport, FirmwareInfo]:
        if self._connection is None:
            raise DeviceError("the ring is not connected")
        return self._connection

    def _wait_for_state(self, expected_state: SequenceState, status: RingStatus) -> RingStatus:
        while status.state == SequenceState.RUNNING:
            status = self._parse_status(self.transport.receive_reply())
        if status.state != expected_state:
            default = _ABORT_MESSAGES_AND_HINTS[SequenceState.STOPPED]
            message, hint = _ABORT_MESSAGES_AND_HINTS.get(status.state, default)
            raise DeviceError(message, hint=hint)
        return status

    def _parse_status(self, reply: Reply) -> RingStatus:
        """Return the status in `reply`, or raise `DeviceError` if the command was rejected."""
        if reply.result_code == ResultCode.HANDSHAKE_REQUIRED:
            raise DeviceError(
                "the ring restarted", hint="check its USB cable and the LED power supply"
            )
        if reply.result_code == ResultCode.BUSY:
            raise DeviceError("the ring is still running the previous sequence")
        if reply.result_code != ResultCode.OK:
            _, firmware = self._get_connection()
            raise DeviceError(
                f"the ring allows {firmware.max_on_time_ms} ms of light per frame and "
                f"{firmware.max_burst_ms} ms per scan",
                hint="reduce exposure_us or the readout time",
            )
        return RingStatus.from_bytes(reply.body)

    def _encode_sequence(self, light_indices: Sequence[int]) -> bytes:
        settings, timing = self._devices.ring, self._get_timing()
        channels = settings.channels or range(CHANNEL_COUNT)
        flags = RunFlags.HOLD if self._software_triggered else RunFlags.NONE
        if self._devices.camera.ready_line and not self._software_triggered:
            flags |= RunFlags.USE_READY_LINE
        if settings.ready_level == "high":
            flags |= RunFlags.READY_ACTIVE_HIGH
        return protocol.encode_sequence(
            [protocol.NO_CHANNEL if index == DARK else channels[index] for index in light_indices],
            settle_us=settings.settle_us,
            illumination_us=timing.illumination_us,
            period_us=0 if RunFlags.USE_READY_LINE in flags else timing.period_us,
            tail_us=timing.period_us - timing.illumination_us + _DRIVER_LATENCY_US,
            grid_us=self._devices.compute_flicker_grid_us(timing.exposure_us),
            flags=flags,
        )


def read_firmware_info(port: str, timeout_s: float) -> FirmwareInfo:
    """Open `port`, perform the handshake and close the port again."""
    transport, firmware = _open_connection(port, timeout_s)
    transport.close()
    return firmware


def _open_connection(port: str, timeout_s: float) -> tuple[SerialTransport, FirmwareInfo]:
    transport = SerialTransport(port, timeout_s)
    try:
        body = transport.send_command(Command.HELLO, extra_timeout_s=_BOOT_TIMEOUT_S).body
        if body[:3] != b"RL%c" % protocol.VERSION:
            raise DeviceError(
                f"the ring's firmware does not implement protocol version {protocol.VERSION}",
                hint="run `ridgelight firmware flash`",
            )
        return transport, FirmwareInfo.from_bytes(body)
    except BaseException:
        transport.close()
        raise
