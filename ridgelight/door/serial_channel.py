"""A serial port for libosdp that never blocks or raises, and is reopened after a failure."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

import osdp
import serial

from ridgelight_core.errors import DeviceError

_logger = logging.getLogger(__name__)

_REOPEN_INTERVAL_S = 1.0
_WRITE_TIMEOUT_S = 0.1


class ReconnectingChannel(osdp.Channel):
    """The serial port `port_name`, locked against other processes.

    Attributes
    ----------
    has_replied : bool
        Whether a reply has been sent since the port last failed.

    Raises
    ------
    DeviceError
        If the port cannot be opened at first.
    """

    def __init__(self, port_name: str, baud_rate: int) -> None:
        self.has_replied = False
        self._next_open_s = 0.0
        try:
            self._port = serial.Serial(
                port_name, baud_rate, timeout=0, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
            )
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise DeviceError(f"the OSDP port {port_name} cannot be used: {cause}") from None

    def read(self, max_bytes: int) -> bytes:
        """Return the bytes that are waiting, up to `max_bytes`."""
        return self._use_port(lambda: self._port.read(max_bytes), b"")

    def write(self, buf: bytes) -> int:
        """Send `buf`. A failure returns -1, because libosdp would resend it late after a 0."""
        byte_count = self._use_port(lambda: self._port.write(buf), -1)
        self.has_replied = byte_count > 0
        return byte_count

    def flush(self) -> None:
        """Discard the bytes that are waiting."""
        self._use_port(lambda: self._port.read(self._port.in_waiting), b"")

    def close(self) -> None:
        """Close the port."""
        with suppress(OSError):
            self._port.close()

    def _use_port[T](self, operation: Callable[[], T], failure_result: T) -> T:
        try:
            if not self._port.is_open:
                if time.monotonic() < self._next_open_s:
                    return failure_result
                self._port.open()
            return operation()
        except OSError as error:
            if self._port.is_open:
                _logger.warning("the OSDP port has failed: %s", error)
            self.close()
            self.has_replied = False
            self._next_open_s = time.monotonic() + _REOPEN_INTERVAL_S
            return failure_result
