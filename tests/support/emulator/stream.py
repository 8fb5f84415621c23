"""A camera's buffer queues, and a pixel format encoder that is independent of the driver."""

import ctypes
import re
import threading
from collections import deque
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Buffer:
    address: int
    size: int
    user_pointer: int
    info: dict = field(default_factory=dict)


class DataStream:
    def __init__(self):
        self.buffers = {}
        self.input_queue, self.output_queue = deque(), deque()
        self._condition = threading.Condition()

    def announce_buffer(self, address, size, user_pointer):
        self.buffers[address] = Buffer(address, size, user_pointer)

    def queue_buffer(self, address):
        """Overwrite the buffer, as the next frame would, and queue it."""
        with self._condition:
            ctypes.memset(address, 0xA5, self.buffers[address].size)
            self.input_queue.append(self.buffers[address])

    def fill_buffer(self, data, info):
        """Deliver a frame, or drop it if the input queue is empty."""
        with self._condition:
            if self.input_queue:
                buffer = self.input_queue.popleft()
                ctypes.memmove(buffer.address, data, min(len(data), buffer.size))
                buffer.info = info
                self.output_queue.append(buffer)
                self._condition.notify()

    def take_buffer(self, timeout_s):
        with self._condition:
            self._condition.wait_for(lambda: self.output_queue, timeout_s)
            return self.output_queue.popleft() if self.output_queue else None

    def flush_queues(self):
        with self._condition:
            self.input_queue.clear()
            self.output_queue.clear()

    def revoke_buffer(self, address):
        return self.buffers.pop(address)

    def close(self):
        self.flush_queues()
        self.buffers.clear()


def get_bit_depth(pixel_format):
    return int(re.search(r"\d+", pixel_format)[0])


def apply_bayer_filter(rgb_image, pixel_format):
    """Return the mosaic of `rgb_image`. The first row of BayerRG begins with red, then green."""
    even_row = pixel_format[5:7]
    odd_row = {"RG": "GB", "GR": "BG", "GB": "RG", "BG": "GR"}[even_row]
    counts = np.empty(rgb_image.shape[:2], rgb_image.dtype)
    for row, column in np.ndindex(2, 2):
        channel = "RGB".index((even_row, odd_row)[row][column])
        counts[row::2, column::2] = rgb_image[row::2, column::2, channel]
    return counts


def encode_pixels(counts, pixel_format, row_padding=0):
    if row_padding:
        return b"".join(encode_pixels(row, pixel_format) + b"\xee" * row_padding for row in counts)
    bit_depth, counts = get_bit_depth(pixel_format), counts.ravel().astype("<u2")
    if pixel_format.endswith("Packed"):
        first, second = np.pad(counts, (0, len(counts) % 2)).reshape(-1, 2).T
        low_modulus = 2 ** (bit_depth - 8)
        triples = [
            first // low_modulus,
            first % low_modulus + 16 * (second % low_modulus),
            second // low_modulus,
        ]
        return np.stack(triples, 1).astype(np.uint8).tobytes()[: (3 * len(counts) + 1) // 2]
    if pixel_format.endswith("p"):
        bit_stream = np.unpackbits(counts.view(np.uint8).reshape(-1, 2), 1, bit_depth, "little")
        return np.packbits(bit_stream, bitorder="little").tobytes()
    return counts.astype(np.uint8 if bit_depth == 8 else "<u2").tobytes()
