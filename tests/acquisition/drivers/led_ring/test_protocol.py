"""Encoding and decoding of the ring's messages."""

from hypothesis import given
from hypothesis import strategies as st

from ridgelight_acquisition.drivers.led_ring.protocol import (
    FirmwareInfo,
    ReplyDecoder,
    encode_frame,
)


@given(st.lists(st.binary(max_size=70), max_size=4), st.binary(max_size=300), st.integers(1, 9))
def test_decode_chunk_after_noise_returns_all_replies(bodies, noise, chunk_size):
    stream = noise + b"".join(encode_frame(0x7D, 0x84, b"\0" + body) for body in bodies)
    decoder = ReplyDecoder()
    chunks = (stream[start : start + chunk_size] for start in range(0, len(stream), chunk_size))
    assert [reply.body for chunk in chunks for reply in decoder.decode_chunk(chunk)] == bodies


def test_firmware_info_to_dict_uses_public_json_keys():
    assert FirmwareInfo(1, 16, 32, 25, 250, 2000, 500, 0).to_dict() == {
        "version": 1,
        "channels": 16,
        "most_steps": 32,
        "duty_percent": 25,
        "longest_on_ms": 250,
        "burst_ms": 2000,
        "silence_ms": 500,
        "reset_flags": 0,
    }
