"""Encoding of the ring's serial protocol. ``firmware/protocol.h`` defines the same messages.

Frames are delimited and escaped as in asynchronous HDLC, and end in a CRC-16/CCITT-FALSE.
"""

import binascii
import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import NamedTuple, Self

VERSION = 1
BAUD_RATE = 115_200
TICK_US = 100
NO_CHANNEL = 0xFF
_DELIMITER, _ESCAPED_DELIMITER = b"\x7e", b"\x7d\x5e"
_ESCAPE, _ESCAPED_ESCAPE = b"\x7d", b"\x7d\x5d"
_REPLY_BIT = 0x80
_CRC_INITIAL_VALUE = 0xFFFF
_MIN_REPLY_SIZE = 5
_MAX_FRAME_SIZE = 256
_MAX_TICK_COUNT = 0xFFFF


class Command(IntEnum):
    """Command codes."""

    HELLO = 1
    RUN = 2
    STOP = 3
    STATUS = 4


class ResultCode(IntEnum):
    """Whether the ring accepted a command, or why it did not."""

    OK = 0
    INVALID = 1
    HANDSHAKE_REQUIRED = 2
    BUSY = 3
    DUTY_LIMITED = 4


class SequenceState(IntEnum):
    """State of the current or most recent sequence."""

    DONE = 0
    RUNNING = 1
    HOLDING = 2
    STOPPED = 3
    HOST_TIMEOUT = 4
    ON_TIME_EXCEEDED = 5
    READY_TIMEOUT = 6
    TRIGGER_MISMATCH = 7


class RunFlags(IntFlag):
    """Options of the RUN command."""

    NONE = 0
    USE_READY_LINE = 1
    READY_ACTIVE_HIGH = 2
    HOLD = 4


class Reply(NamedTuple):
    """A decoded reply. `message_id` is that of the command, or 0 for an unsolicited status."""

    message_id: int
    command: int
    result_code: int
    body: bytes


@dataclass(frozen=True)
class FirmwareInfo:
    """The protocol version and the limits that the firmware reports in reply to HELLO."""

    version: int
    channel_count: int
    max_step_count: int
    max_duty_percent: int
    max_on_time_ms: int
    max_burst_ms: int
    host_timeout_ms: int
    reset_flags: int

    @classmethod
    def from_bytes(cls, body: bytes) -> Self:
        """Decode the body of a reply to HELLO."""
        return cls(*struct.unpack_from("<2x4B3HB", body))

    def to_dict(self) -> dict[str, int]:
        """Return the fields under their JSON keys, which are a public interface."""
        return {
            "version": self.version,
            "channels": self.channel_count,
            "most_steps": self.max_step_count,
            "duty_percent": self.max_duty_percent,
            "longest_on_ms": self.max_on_time_ms,
            "burst_ms": self.max_burst_ms,
            "silence_ms": self.host_timeout_ms,
            "reset_flags": self.reset_flags,
        }


class RingStatus(NamedTuple):
    """The reply to every command except HELLO. `cooldown_ms` is the wait for the duty limit."""

    state: SequenceState
    ready_level: int
    trigger_count: int
    cooldown_ms: int
    trigger_intervals_s: tuple[float, ...]

    @classmethod
    def from_bytes(cls, body: bytes) -> Self:
        """Decode the body of a status reply."""
        state, ready_level, trigger_count, cooldown_ms = struct.unpack_from("<3BH", body)
        interval_ticks = struct.iter_unpack("<H", body[5:])
        intervals_s = tuple(ticks * TICK_US / 1e6 for (ticks,) in interval_ticks)
        return cls(SequenceState(state), ready_level, trigger_count, cooldown_ms, intervals_s)


def encode_sequence(
    channels: Sequence[int],
    *,
    settle_us: float,
    illumination_us: float,
    period_us: float = 0,
    tail_us: float = 0,
    grid_us: int = 0,
    flags: RunFlags = RunFlags.NONE,
) -> bytes:
    """Return the body of a RUN command. Durations are rounded up to whole ticks.

    Parameters
    ----------
    channels : sequence of int
        The channel of each step, or `NO_CHANNEL` for a dark step.
    settle_us : float
        Time from switching a light on to the trigger.
    illumination_us : float
        Time from the trigger to switching the light off.
    period_us : float
        Minimum interval between triggers.
    tail_us : float
        Delay after the last step before the sequence is reported as done.
    grid_us : int
        If not 0, each step starts a multiple of this time after the first.
    flags : RunFlags
        Use of the ready line, or hold mode for a software trigger.
    """
    durations_us = settle_us, illumination_us, period_us, tail_us
    # A clamped duration exceeds the firmware's limits, so it is rejected rather than shortened.
    ticks = (min(math.ceil(duration_us / TICK_US), _MAX_TICK_COUNT) for duration_us in durations_us)
    return struct.pack("<B5H", flags, *ticks, grid_us) + bytes(channels)


def encode_frame(message_id: int, command: int, body: bytes = b"") -> bytes:
    """Return a command as a delimited, escaped frame with a checksum."""
    content = bytes([message_id, command]) + body
    content += binascii.crc_hqx(content, _CRC_INITIAL_VALUE).to_bytes(2, "big")
    escaped = content.replace(_ESCAPE, _ESCAPED_ESCAPE).replace(_DELIMITER, _ESCAPED_DELIMITER)
    return _DELIMITER + escaped + _DELIMITER


class ReplyDecoder:
    """Incremental decoder of a byte stream. Corrupt frames are skipped."""

    def __init__(self) -> None:
        self._partial_frame = b""

    def decode_chunk(self, chunk: bytes) -> list[Reply]:
        """Return the replies that `chunk` completes."""
        *frames, partial_frame = (self._partial_frame + chunk).split(_DELIMITER)
        self._partial_frame = partial_frame[-_MAX_FRAME_SIZE:]
        return [reply for frame in frames if (reply := _decode_reply(frame))]


def _decode_reply(frame: bytes) -> Reply | None:
    content = frame.replace(_ESCAPED_DELIMITER, _DELIMITER).replace(_ESCAPED_ESCAPE, _ESCAPE)
    if len(content) < _MIN_REPLY_SIZE or not content[1] & _REPLY_BIT:
        return None
    if binascii.crc_hqx(content, _CRC_INITIAL_VALUE):  # 0 for data followed by its own CRC.
        return None
    return Reply(content[0], content[1] & ~_REPLY_BIT, content[2], content[3:-2])
