"""The serial connection to the ring: commands with retransmission, and a heartbeat."""

import errno
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import serial

from ridgelight_acquisition.drivers.led_ring.protocol import (
    BAUD_RATE,
    Command,
    Reply,
    ReplyDecoder,
    encode_frame,
)
from ridgelight_core.errors import DeviceError

_RETRANSMIT_INTERVAL_S = 0.1
_HEARTBEAT_INTERVAL_S = 0.1
_UNTRACKED_MESSAGE_ID = 0
_MAX_MESSAGE_ID = 255


class SerialTransport:
    """An exclusively opened serial port.

    Parameters
    ----------
    port : str
        Device name of the port.
    timeout_s : float
        Maximum wait for a reply.

    Attributes
    ----------
    heartbeat_enabled : bool
        While true, a thread sends STATUS commands, which reset the firmware's host timeout.
    """

    def __init__(self, port: str, timeout_s: float) -> None:
        self.port = port
        self.heartbeat_enabled = False
        self._timeout_s = timeout_s
        self._message_id = 0
        self._decoder = ReplyDecoder()
        self._replies: deque[Reply] = deque()
        self._write_lock = threading.Lock()
        self._closed = threading.Event()
        try:
            self._serial = serial.Serial(
                port,
                BAUD_RATE,
                timeout=_RETRANSMIT_INTERVAL_S / 2,
                write_timeout=timeout_s,
                exclusive=True,
            )
        except Exception as error:  # pyserial also propagates termios.error and ValueError.
            raise _create_open_error(port, error) from None
        threading.Thread(target=self._send_heartbeats, name="ring-heartbeat", daemon=True).start()

    def close(self) -> None:
        """Send STOP without waiting for the reply, and close the port."""
        self._closed.set()
        with suppress(DeviceError):
            self._write_frame(_UNTRACKED_MESSAGE_ID, Command.STOP)
        with self._write_lock, suppress(OSError):
            self._serial.close()

    def send_command(
        self, command: Command, body: bytes = b"", extra_timeout_s: float = 0.0
    ) -> Reply:
        """Send `command` until its reply arrives, and return that. Older replies are discarded."""
        self._message_id = self._message_id % _MAX_MESSAGE_ID + 1
        deadline = time.monotonic() + self._timeout_s + extra_timeout_s
        while True:
            is_last_attempt = time.monotonic() > deadline
            retransmit_time = time.monotonic() + _RETRANSMIT_INTERVAL_S
            self._write_frame(self._message_id, command, body)
            while self._replies or time.monotonic() < retransmit_time:
                reply = self._poll_reply(retransmit_time - time.monotonic())
                if reply and (reply.message_id, reply.command) == (self._message_id, command):
                    return reply
            if is_last_attempt:
                raise self._create_timeout_error()

    def receive_reply(self) -> Reply:
        """Return the next reply, solicited or not."""
        if reply := self._poll_reply(self._timeout_s + _HEARTBEAT_INTERVAL_S):
            return reply
        raise self._create_timeout_error()

    def _poll_reply(self, timeout_s: float) -> Reply | None:
        deadline = time.monotonic() + timeout_s
        is_last_read = False
        while not (self._replies or is_last_read):
            # One read follows the deadline, in case this thread was preempted.
            is_last_read = time.monotonic() > deadline
            with self._translate_errors():
                chunk = self._serial.read(self._serial.in_waiting or 1)
            self._replies.extend(self._decoder.decode_chunk(chunk))
        return self._replies.popleft() if self._replies else None

    def _write_frame(self, message_id: int, command: Command, body: bytes = b"") -> None:
        with self._write_lock, self._translate_errors():
            self._serial.write(encode_frame(message_id, command, body))

    def _send_heartbeats(self) -> None:
        with suppress(DeviceError):  # The reading thread reports the same fault.
            while not self._closed.wait(_HEARTBEAT_INTERVAL_S):
                if self.heartbeat_enabled:
                    self._write_frame(_UNTRACKED_MESSAGE_ID, Command.STATUS)

    def _create_timeout_error(self) -> DeviceError:
        return DeviceError(
            f"the ring on {self.port} does not respond",
            hint="check that the port is the ring's, and run `ridgelight firmware flash`",
        )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            raise DeviceError(
                f"the ring on {self.port} was disconnected", hint="check its cable"
            ) from None


def _create_open_error(port: str, error: Exception) -> DeviceError:
    hint: str | None
    match getattr(error, "errno", None):
        case errno.EAGAIN | errno.EBUSY:
            cause = "is in use"
            hint = "close the other program, such as a station or a serial monitor"
        case errno.EACCES:
            cause = "cannot be opened: permission denied"
            hint = "add your user to the group that owns it (dialout), and log in again"
        case errno.ENOENT:
            cause, hint = "does not exist", "check the cable, or select the ring by usb_serial"
        case _:
            cause, hint = f"cannot be opened: {error}", None
    return DeviceError(f"the ring's port {port} {cause}", hint=hint)
